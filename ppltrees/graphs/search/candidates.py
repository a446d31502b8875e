"""Which parent sets are worth scoring: all the small ones, a beam of larger ones, and those that turn an edge."""

from __future__ import annotations

import numpy as np

from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.progress import report
from ppltrees.graphs.parent_sets import (
    Parents,
    descendants,
    edge_shares,
    family_keys,
    from_membership,
    joined,
    membership,
    toggled,
)
from ppltrees.graphs.search.catalogue import Catalogue

# The arithmetic spent on every pair of parents, since some matter only together, and then on every larger set.
MOST_PAIR_WORK = 2 * 10**11
MOST_DEEPER_WORK = 2**31
# The beam gives up on a variable once its sets have fallen this far below its best.
BEAM_PATIENCE = 12.0
# Its width lies between these, and keeps each step within this much arithmetic.
FEWEST_BEAM_WIDTH, MOST_BEAM_WIDTH, MOST_BEAM_WORK = 3, 12, 10**10
# A variable whose bases cost more than this gets a beam of one.
COSTLY = 10**8


def add_small_sets(catalogue: Catalogue, wanted: Bools) -> None:
    size, budget, costs = catalogue.size, float(MOST_PAIR_WORK), catalogue.weights.costs
    optional, children = catalogue.optional, np.flatnonzero(wanted)
    bases, lowest = catalogue.smallest_graph[children], np.zeros_like(children)
    while True:
        base, added = np.nonzero(optional[children] & (np.arange(size) >= lowest[:, None]))
        work = costs[children[base]].sum()
        if not 0 < work <= budget:
            return
        children, lowest = children[base], added + 1
        bases = toggled(bases[base], added, children)
        catalogue.extend(children, bases, "Scoring parent sets")
        budget = min(budget, MOST_DEEPER_WORK) - work


def add_beam(catalogue: Catalogue, graph: Parents, wanted: Bools) -> None:
    """Grow each variable's best few sets, from among the variables that do not descend from it in `graph`."""
    size, closed, weights = catalogue.size, descendants(graph), catalogue.weights
    widest = min(MOST_BEAM_WIDTH, 3 + size // 25)
    affordable = (MOST_BEAM_WORK / size / weights.costs).clip(FEWEST_BEAM_WIDTH, widest)
    widths = np.where(weights.costs > COSTLY, 1, affordable)
    best = catalogue.scores_of(catalogue.smallest_graph)
    children = np.flatnonzero(wanted)
    bases = catalogue.smallest_graph[children]
    found: list[tuple[Ints, Parents]] = [(children, bases)]
    while len(children):
        report("Growing parent sets", len(found))
        open_to = ~closed[children] & ~membership(bases, size)
        scores = weights.neighbours(children, bases, open_to)
        base, added = np.nonzero(open_to & (scores > best[children, None] - BEAM_PATIENCE))
        children, values = children[base], scores[base, added]
        bases = toggled(bases[base], added, children)
        distinct = np.unique(family_keys(children, bases, size), return_index=True)[1]
        ranked = distinct[np.lexsort((-values[distinct], children[distinct]))]
        ranks = np.arange(len(ranked)) - np.searchsorted(children[ranked], children[ranked])
        ranked = ranked[ranks < widths[children[ranked]]]
        children, bases, values = children[ranked], bases[ranked], values[ranked]
        promising = values > best[children] - BEAM_PATIENCE / 4
        found.append((children[promising], bases[promising]))
        np.maximum.at(best, children, values)
    catalogue.extend(np.concatenate([each[0] for each in found]), joined([each[1] for each in found]))


def add_reversals(catalogue: Catalogue, graphs: Parents) -> None:
    """What a cause might have for parents if an edge were turned: its effect, with its own parents or the effect's."""
    size, weights = catalogue.size, catalogue.weights
    turnable = (edge_shares(graphs) > 0) & catalogue.optional & (weights.costs <= COSTLY)[:, None]
    causes, effects = np.nonzero(turnable)
    held = membership(np.concatenate([graphs[:, causes], graphs[:, effects]]), size)
    held &= (catalogue.optional | weights.constraints.required.T)[causes]
    held[:, np.arange(len(causes)), causes], held[:, np.arange(len(causes)), effects] = False, True
    children, bases = np.tile(causes, len(held)), from_membership(held.reshape(-1, size))
    fit = catalogue.admits(children, bases)
    catalogue.extend(children[fit], bases[fit])
