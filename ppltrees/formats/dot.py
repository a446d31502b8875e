"""DOT, for drawing with Graphviz. Names appear only inside quoted labels."""

from ppltrees.base.description import printable
from ppltrees.scm.network import Network
from ppltrees.scm.trees.logic.gates import read_logic
from ppltrees.scm.trees.tree import CausalTree

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


def dot_text(network: Network) -> str:
    number = {name: position for position, name in enumerate(network.names)}
    nodes, edges = [], []
    for name, variable in network.variables.items():
        label, negated = name, (False,) * len(variable.parents)
        if isinstance(network, CausalTree) and set(variable.parent_sizes) == {2}:
            kind, negated = read_logic(variable.known_table()[..., 1])
            label = f"{name}\n{kind}".strip()
        style = ", style=dashed" if variable.latent else ""
        nodes.append(f'  n{number[name]} [label="{printable(label).translate(_ESCAPES)}"{style}];')
        for parent, inverted in zip(variable.parents, negated, strict=True):
            edges.append(f"  n{number[parent]} -> n{number[name]}{' [arrowhead=odot]' if inverted else ''};")
    return "\n".join(["digraph model {", *nodes, *edges, "}", ""])
