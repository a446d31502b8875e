"""`compare`: a learned model against the true one."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppltrees.base.seeds import Seed
    from ppltrees.comparison.networks import NetworkComparison
    from ppltrees.comparison.trees import TreeComparison
    from ppltrees.scm.trees.settings import Settings


def compare(
    learned: object, truth: object, *, examples: Settings | None = None, seed: Seed = 0
) -> TreeComparison | NetworkComparison:
    """Compare a model, or a learner's result, with a true model or with only its graph.

    A graph is a list of (cause, effect) pairs, a DiGraph, or an adjacency matrix with a row for each cause.
    For trees, `examples` are the inputs on which the error is measured.
    """
    from ppltrees.base.errors import InputError
    from ppltrees.comparison.networks import compare_networks
    from ppltrees.comparison.structure import graph_of, is_edge_list
    from ppltrees.comparison.trees import compare_trees
    from ppltrees.scm.network import Network
    from ppltrees.scm.trees.tree import CausalTree

    model = Network.of(learned)
    true = graph_of(truth, model) if is_edge_list(truth) else Network.of(truth)
    if isinstance(model, CausalTree):
        return compare_trees(model, true if isinstance(true, Network) else list(true.edges), examples, seed)
    if examples is not None:
        raise InputError("examples apply only when the learned model is a tree")
    return compare_networks(learned, true, seed)
