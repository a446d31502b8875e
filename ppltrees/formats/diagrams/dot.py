"""DOT, for drawing with Graphviz. Names appear only inside quoted labels."""

from textwrap import fill

from ppltrees.base.description import PROBLEM, printable
from ppltrees.scm.network import Network
from ppltrees.scm.trees.logic.gates import read_logic
from ppltrees.scm.trees.tree import CausalTree

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


def dot_text(network: Network) -> str:
    """A latent variable is dashed, an edge of unknown direction has no head, and the problems are the title."""
    number = {name: position for position, name in enumerate(network.names)}
    title = "\n".join(fill(f"{PROBLEM}{problem}", 80) for problem in network.problems)
    nodes, edges = [f"  graph [label={_quoted(title)}, labelloc=t, fontcolor=red];"] if title else [], []
    for name, variable in network.variables.items():
        label, negated = name, (False,) * len(variable.parents)
        if isinstance(network, CausalTree) and set(variable.parent_sizes) == {2} and variable.domain.size == 2:
            kind, negated = read_logic(variable.known_table()[..., 1])
            label = f"{name}\n{kind}".strip()
        nodes.append(f"  n{number[name]} [label={_quoted(label)}{', style=dashed' * variable.latent}];")
        for parent, inverted in zip(variable.parents, negated, strict=True):
            style = " [dir=none]" if (parent, name) in network.unoriented else " [arrowhead=odot]" * bool(inverted)
            edges.append(f"  n{number[parent]} -> n{number[name]}{style};")
    return "\n".join(["digraph model {", *nodes, *edges, "}", ""])


def _quoted(text: str) -> str:
    return f'"{printable(text).translate(_ESCAPES)}"'
