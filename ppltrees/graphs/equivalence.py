"""Directions that no amount of such data could tell: those that Markov-equivalent graphs differ in."""

import numpy as np

from ppltrees.base.arrays import Bools
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.parent_sets import adjacency_of, from_adjacency, joined
from ppltrees.simulation.equivalence import HINTS_MISLEAD, Turns, walk_equivalents


def evened_out(
    draws: GraphDraws, unorientable: Bools, hinted: Bools, random: np.random.Generator, turns: Turns | None = None
) -> GraphDraws:
    """Each draw replaced by a random one that the design cannot tell from it.

    A direction that is only `hinted` at, as by the shape of a regression, is evened out in just some of the draws:
    that may make it likely, but never sure. The pairs of the `turns` are turned by their odds.
    """
    before, linked = draws.flat, draws.edge_probabilities + draws.edge_probabilities.T
    loose = unorientable if turns is None else unorientable | turns.pairs
    if not (loose & (linked > 0)).any():
        return draws
    by_tables = unorientable & ~hinted
    distrusted = random.permutation(len(before)) < HINTS_MISLEAD * len(before)
    after, shares = [], np.zeros(linked.shape)
    for parents, free in zip(before, distrusted, strict=True):
        graph = np.ascontiguousarray(adjacency_of(parents))
        shares += walk_equivalents(graph, unorientable if free else by_tables, random, turns)
        after.append(from_adjacency(graph)[None])
    # A link's probability is known better than from these draws, so only the way that it points is taken from them.
    turned = loose & (shares + shares.T > 0)
    pointed = linked * shares / np.where(turned, shares + shares.T, 1)
    return draws.with_graphs(joined(after), np.where(turned, pointed, draws.edge_probabilities))
