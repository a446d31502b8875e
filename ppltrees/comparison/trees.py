"""A learned tree against the truth: its canonical structure, its latent nodes and its predictions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import networkx as nx
import numpy as np
import pandas as pd

from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.seeds import Seed, generator
from ppltrees.comparison.structure import Edge, check_same_names
from ppltrees.scm.domain import Codes, State
from ppltrees.scm.network import Network
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.logic.diagram import OFF, Diagram
from ppltrees.scm.trees.normal_form import Group, canonical, groups
from ppltrees.scm.trees.probes import boundary_settings
from ppltrees.scm.trees.settings import Settings, code_type, decoded, every_setting, settings_matrix
from ppltrees.scm.trees.shape import tree_of_shape
from ppltrees.scm.trees.tree import CausalTree

MOST_ENUMERATED_SETTINGS = 2**16
SAMPLED_SETTINGS = 10_000
# Loose enough that answers rounded to six decimals leave a wide gate wide.
SAME_GATE = 1e-5


class Nesting:
    """Which inputs lie under each gate, as a bit for each position in `names`."""

    def __init__(self, tree: CausalTree, names: list[str], canonically: bool) -> None:
        wiring = tree.wiring
        if canonically and not wiring.shared_gates:
            draft = canonical(wiring.flat, SAME_GATE)
            gates = groups(draft, SAME_GATE)
        else:
            draft = Draft.from_flat(wiring.flat)
            gates = [Group(*each) for each in draft.parents.items()]
        position = {name: index for index, name in enumerate(names)}
        self.under = {node: 1 << position[tree.inputs[leaf.input]] for node, leaf in enumerate(wiring.leaves)}
        for top, operands in gates:
            self.under[top] = self._under_any(operands)
        self.operands = dict(gates)
        self.wide = {top for top, operands in gates if len(operands) > len(draft.parents[top])}
        self.active = self.under[draft.root]
        self.subtrees = {self.under[top] for top in self.operands}

    def _under_any(self, nodes: Iterable[int]) -> int:
        return reduce(or_, (self.under[node] for node in nodes), 0)

    def separates(self, inputs: int) -> bool:
        """Whether one node d-separates just these inputs from the target. A wide gate is regrouped to suit."""
        from ppltrees.scm.pgmpy_bridge import pgmpy_graph

        inputs &= self.active
        if inputs.bit_count() < 2:
            return True
        top = next(gate for gate in self.operands if self.under[gate] & inputs == inputs)
        edges = [("node", "target")]
        for operand in self.operands[top]:
            outside = top in self.wide and not self.under[operand] & inputs
            edges.append((str(operand), "target" if outside else "node"))
        open_paths = pgmpy_graph([], edges).active_trail_nodes("target", observed=["node"])["target"]
        return inputs == self._under_any(each for each in self.operands[top] if str(each) not in open_paths)


@dataclass(frozen=True, repr=False, eq=False)
class TreeComparison(Described):
    """Errors are absolute differences in P(target = 1). They are None when the truth is a bare edge list."""

    kind = "tree-comparison"
    learned: CausalTree
    truth: CausalTree
    predictions: pd.DataFrame | None = None
    mean_error: float | None = None
    worst_error: float | None = None
    worst_input: dict[str, State] | None = None
    measured_on: str | None = None

    @cached_property
    def same_structure(self) -> bool:
        """Whether the canonical structures match: the same inputs under each gate, whatever the latent nodes' signs.

        Trees that share inputs have no canonical structure, so there the same predictions are enough.
        """
        if not self._read_once and self.worst_error is not None and self.worst_error <= SAME_GATE:
            return True
        found, real = self._nesting(self.learned, canonically=True), self._true_nesting
        if self.predictions is not None:
            return found.subtrees == real.subtrees
        return (
            found.subtrees <= real.subtrees and found.active == real.active and all(map(found.separates, real.subtrees))
        )

    @cached_property
    def latent_nodes(self) -> pd.DataFrame:
        """For each learned latent node, whether its d-separation of its inputs from the target holds in the truth.

        It is empty if either tree shares inputs, since a gate then claims no d-separation.
        """
        nesting, rows = self._nesting(self.learned, canonically=False), []
        for node, name in enumerate(
            self.learned.gates[:-1] if self._read_once else (), self.learned.wiring.flat.inputs
        ):
            inputs = [each for bit, each in enumerate(self.learned.inputs) if nesting.under[node] >> bit & 1]
            rows.append((name, listed(inputs), self._true_nesting.separates(nesting.under[node])))
        return pd.DataFrame(rows, columns=["node", "inputs", "holds"])

    @property
    def d_separations_hold(self) -> bool:
        return bool(self.latent_nodes["holds"].all())

    def describe(self) -> Description:
        names = ["same_structure", *["d_separations_hold"] * self._read_once]
        if self.predictions is not None:
            names += ["mean_error", "worst_error", "measured_on"]
        if self.worst_error and self.worst_error > SAME_GATE:
            names.append("worst_input")
        false_nodes = self.latent_nodes.loc[~self.latent_nodes["holds"].astype(bool), ["node", "inputs"]]
        facts = {name: getattr(self, name) for name in names}
        return Description("Learned against true tree", facts, tables={"nodes_not_in_the_truth": false_nodes})

    @property
    def _read_once(self) -> bool:
        return self.learned.wiring.read_once and self.truth.wiring.read_once

    @cached_property
    def _true_nesting(self) -> Nesting:
        return self._nesting(self.truth, canonically=self.predictions is not None)

    def _nesting(self, tree: CausalTree, canonically: bool) -> Nesting:
        return Nesting(tree, list(self.learned.inputs), canonically)


def compare_trees(
    learned: CausalTree, truth: Network | list[Edge], examples: Settings | None, seed: Seed
) -> TreeComparison:
    if not isinstance(truth, Network):
        shape = tree_of_shape(nx.DiGraph(truth))
        check_same_names("input", learned.inputs, {*shape.inputs, *learned.inputs})
        return TreeComparison(learned, shape)
    true = truth if isinstance(truth, CausalTree) else _as_tree(truth)
    check_same_names("input", learned.inputs, true.inputs)
    domains, random = learned.domains, generator(seed)
    sizes = [domain.size for domain in domains.values()]
    sampled = examples is None and math.prod(sizes) > MOST_ENUMERATED_SETTINGS
    if examples is not None:
        rows, where = settings_matrix(examples, domains), "the examples"
        if not len(rows):
            raise InputError("examples has no rows")
    elif sampled:
        rows = random.integers(sizes, size=(SAMPLED_SETTINGS, len(sizes)), dtype=code_type(domains))
        where = "uniform settings; the worst also at both trees' decision boundaries"
    else:
        rows, where = every_setting(domains), "every setting"
    typical = len(rows)
    if sampled:
        rows = np.vstack([rows, _boundary(learned, random), _recoded(_boundary(true, random), true, learned)])
        rows = np.vstack([rows, *_disagreement(learned, true)])
    found, real = learned.wiring.predict(rows), true.wiring.predict(_recoded(rows, learned, true))
    errors, predictions = np.abs(found - real), pd.DataFrame({"learned": found, "true": real})
    worst = decoded(rows[errors.argmax()], domains)
    return TreeComparison(learned, true, predictions, float(errors[:typical].mean()), float(errors.max()), worst, where)


def _level_maps(source: CausalTree, wanted: CausalTree) -> dict[str, Codes]:
    """For each input, the code in `wanted` of each of its levels in `source`."""
    return {
        name: np.array([domain.code(level, name) for level in source.domains[name].states or ()])
        for name, domain in wanted.domains.items()
    }


def _recoded(rows: Codes, source: CausalTree, wanted: CausalTree) -> Codes:
    """The same settings for a tree that may list its inputs and their levels in another order."""
    recoded = rows[:, pd.Index(source.inputs).get_indexer(pd.Index(wanted.inputs))]
    for position, (name, codes) in enumerate(_level_maps(source, wanted).items()):
        if source.domains[name] != wanted.domains[name]:
            recoded[:, position] = codes[recoded[:, position]]
    return recoded


def _boundary(tree: CausalTree, random: np.random.Generator) -> Codes:
    """Settings that expose each gate in turn. Where the leaves of one input ask for different levels, one prevails."""
    wiring = tree.normalize().wiring
    rows = np.zeros((0 if wiring.shared_gates else SAMPLED_SETTINGS // 2, len(tree.inputs)), code_type(tree.domains))
    if len(rows):
        wished = boundary_settings(wiring.flat, len(rows), random)
        for node in wiring.leaves_read:
            number, values = wiring.leaves[node]
            rows[:, number] = np.where(wished[:, node], np.argmax(values), np.argmin(values))
    return rows


def _disagreement(learned: CausalTree, true: CausalTree) -> list[Codes]:
    """A setting at which two trees of exact logic differ, if there is one, however rare."""
    if not (learned.wiring.is_logical and true.wiring.is_logical):
        return []
    number, maps = {name: position for position, name in enumerate(learned.inputs)}, _level_maps(learned, true)
    names = [true.inputs[leaf.input] for leaf in true.wiring.leaves]
    leaves = [
        Leaf(number[name], tuple(np.array(leaf.values)[maps[name]]))
        for name, leaf in zip(names, true.wiring.leaves, strict=True)
    ]
    renumbered = replace(true.wiring, domains=learned.domains, leaves=tuple(leaves))
    diagram = Diagram.for_tree(renumbered)
    try:
        differing = diagram.differing(diagram.of_nodes(learned.wiring)[-1], diagram.of_nodes(renumbered)[-1])
    except LimitError:
        return []
    levels = diagram.example(differing)
    row = np.array([levels.get(position, 0) for position in number.values()], code_type(learned.domains))
    return [] if differing == OFF else [row]


def _as_tree(network: Network) -> CausalTree:
    try:
        return CausalTree(network.variables.values())
    except InputError as error:
        raise InputError(f"a learned tree is compared with a tree, but in the truth {error}") from error
