"""A learned tree against the truth: its canonical structure, its latent nodes and its predictions."""

from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bits
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError, listed
from ppltrees.base.seeds import Seed, generator
from ppltrees.comparison.structure import Edge, check_same_names
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.network import Network
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.normal_form import Group, canonical, groups
from ppltrees.scm.trees.probes import boundary_settings
from ppltrees.scm.trees.propagation import target_probability
from ppltrees.scm.trees.settings import Settings, settings_matrix
from ppltrees.scm.trees.shape import tree_of_shape
from ppltrees.scm.trees.tree import CausalTree

MOST_ENUMERATED_INPUTS = 16
SAMPLED_SETTINGS = 10_000
# Loose enough that answers rounded to six decimals leave a wide gate wide.
SAME_GATE = 1e-5


class Nesting:
    """Which inputs lie under each gate, as a bit for each position in `names`."""

    def __init__(self, tree: CausalTree, names: list[str], canonically: bool) -> None:
        draft = canonical(tree.flat, SAME_GATE) if canonically else Draft.from_flat(tree.flat)
        gates = (
            groups(draft, SAME_GATE) if canonically else [Group(each, draft.parents[each]) for each in draft.order()]
        )
        position = {name: index for index, name in enumerate(names)}
        self.under = {node: 1 << position[name] for node, name in enumerate(tree.inputs)}
        for top, operands in gates:
            self.under[top] = sum(self.under[operand] for operand in operands)
        self.operands = dict(gates)
        self.wide = {top for top, operands in gates if len(operands) > len(draft.parents[top])}
        self.active = self.under[draft.root]
        self.subtrees = {self.under[top] for top in self.operands}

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
        return inputs == sum(self.under[each] for each in self.operands[top] if str(each) not in open_paths)


@dataclass(frozen=True, repr=False, eq=False)
class TreeComparison(Described):
    """Errors are absolute differences in P(target = 1). They are None when the truth is a bare edge list."""

    kind = "tree-comparison"
    learned: CausalTree
    truth: CausalTree
    predictions: pd.DataFrame | None = None
    mean_error: float | None = None
    worst_error: float | None = None
    worst_input: dict[str, int] | None = None
    measured_on: str | None = None

    @cached_property
    def same_structure(self) -> bool:
        """Whether the canonical structures match: the same inputs under each gate, whatever the latent nodes' signs."""
        found, real = self._nesting(self.learned, canonically=True), self._true_nesting
        if self.predictions is not None:
            return found.subtrees == real.subtrees
        return (
            found.subtrees <= real.subtrees and found.active == real.active and all(map(found.separates, real.subtrees))
        )

    @cached_property
    def latent_nodes(self) -> pd.DataFrame:
        """For each learned latent node, whether its d-separation of its inputs from the target holds in the truth."""
        nesting, rows = self._nesting(self.learned, canonically=False), []
        for node, name in enumerate(self.learned.gates[:-1], len(self.learned.inputs)):
            inputs = [each for bit, each in enumerate(self.learned.inputs) if nesting.under[node] >> bit & 1]
            rows.append((name, listed(inputs), self._true_nesting.separates(nesting.under[node])))
        return pd.DataFrame(rows, columns=["node", "inputs", "holds"])

    @property
    def d_separations_hold(self) -> bool:
        return bool(self.latent_nodes["holds"].all())

    def describe(self) -> Description:
        names = ["same_structure", "d_separations_hold"]
        if self.predictions is not None:
            names += ["mean_error", "worst_error", "measured_on"]
        if self.worst_error and self.worst_error > SAME_GATE:
            names.append("worst_input")
        false_nodes = self.latent_nodes.loc[~self.latent_nodes["holds"].astype(bool), ["node", "inputs"]]
        facts = {name: getattr(self, name) for name in names}
        return Description("Learned against true tree", facts, tables={"nodes_not_in_the_truth": false_nodes})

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
    random, count = generator(seed), len(learned.inputs)
    order = pd.Index(learned.inputs).get_indexer(pd.Index(true.inputs))
    if examples is not None:
        rows, where = settings_matrix(examples, learned.inputs), "the examples"
        if not len(rows):
            raise InputError("examples has no rows")
    elif count <= MOST_ENUMERATED_INPUTS:
        rows, where = parent_settings(count), "every setting"
    else:
        rows = random.integers(2, size=(SAMPLED_SETTINGS, count), dtype=np.uint8)
        where = "uniform settings; the worst also at both trees' decision boundaries"
    typical = len(rows)
    if examples is None and count > MOST_ENUMERATED_INPUTS:
        rows = np.vstack([rows, _boundary(learned, random), _boundary(true, random)[:, order.argsort()]])
    found, real = target_probability(learned.flat, rows), target_probability(true.flat, rows[:, order])
    errors = np.abs(found - real)
    worst = dict(zip(learned.inputs, rows[errors.argmax()].tolist(), strict=True))
    predictions = pd.DataFrame({"learned": found, "true": real})
    return TreeComparison(learned, true, predictions, float(errors[:typical].mean()), float(errors.max()), worst, where)


def _boundary(tree: CausalTree, random: np.random.Generator) -> Bits:
    return boundary_settings(tree.normalize().flat, SAMPLED_SETTINGS // 2, random)


def _as_tree(network: Network) -> CausalTree:
    try:
        return CausalTree(network.variables.values())
    except InputError as error:
        raise InputError(f"a learned tree is compared with a tree, but in the truth {error}") from error
