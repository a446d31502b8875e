"""Finding where the posterior lies: annealed chains that pool their gains while the catalogue grows around them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ppltrees.base.arrays import Bools
from ppltrees.base.progress import report
from ppltrees.base.threads import in_parallel
from ppltrees.graphs.parent_sets import Parents, causal_order, edge_shares, joined, membership
from ppltrees.graphs.search.blocks import Schedule
from ppltrees.graphs.search.candidates import add_beam, add_reversals
from ppltrees.graphs.search.catalogue import Catalogue
from ppltrees.graphs.search.chains import Chain, block_partners, graphs_of

BLOCK_SIZE = 7
MOST_ROUNDS = 60
# Evidence grows with the rows, so a round starts at a temperature of the rows over one of these, in turn.
ROWS_A_DEGREE = (100, 400)
COOLING_STEPS, COLDEST = 8, 0.05
# Chains search alone for these rounds, and the search ends after these without gaining a nat (more, if it is large).
ROUNDS_APART, PATIENCE = 2, 3
# A chain keeps its own answer unless another's is better by this much, so that close rivals reach the diagnostics.
DECISIVE_GAIN = 4.0


def search(catalogue: Catalogue, chains: list[Chain], fresh: Bools) -> Parents:
    """Move each chain to the best graph that it can find, and return the best of all.

    `fresh` marks the variables whose sets have yet to be grown. The catalogue is left filled around the chains.
    """
    add_beam(catalogue, catalogue.smallest_graph, fresh)
    _surround(catalogue, chains)
    best, idle = -np.inf, 0
    for attempt in range(MOST_ROUNDS):
        report("Searching graphs", attempt, detail=f"{len(catalogue.entries.keys):,} parent sets")
        trials = _annealed(catalogue, chains, ROWS_A_DEGREE[attempt % len(ROWS_A_DEGREE)])
        _surround(catalogue, [*chains, *trials])
        for position, trial in enumerate(trials):
            worse, better = sorted((chains[position], trial), key=_total)
            _adopt(better, worse, 1e-6)
            chains[position] = better
        if attempt >= ROUNDS_APART:
            _pool(chains)
        add_reversals(catalogue, graphs_of(chains))
        leader = max(chains, key=_total)
        idle = idle + 1 if _total(leader) < best + 1 else 0
        best = max(best, _total(leader))
        if idle == 1:
            add_beam(catalogue, leader.graph, fresh)
        if idle >= PATIENCE + catalogue.size // 50:
            break
    return leader.graph


def _total(chain: Chain) -> float:
    return float(chain.scores.sum())


def _surround(catalogue: Catalogue, chains: Sequence[Chain]) -> None:
    """This also replaces any estimate among the chains' scores by the exact one."""
    catalogue.surround(graphs_of(chains))
    for chain in chains:
        chain.scores = catalogue.scores_of(chain.graph)


def _annealed(catalogue: Catalogue, chains: Sequence[Chain], rows_a_degree: float) -> list[Chain]:
    choices, hottest = catalogue.choices(improving_only=True), max(2.0, catalogue.weights.data.rows / rows_a_degree)
    temperatures = np.append(np.geomspace(hottest, 1.0, COOLING_STEPS), COLDEST)
    partners = block_partners(choices, edge_shares(graphs_of(chains)))
    schedule, trials = Schedule(temperatures, catalogue.size // 4 + 1, BLOCK_SIZE, partners), list(map(replace, chains))
    in_parallel(lambda trial: trial.run(choices, schedule), trials)
    return trials


def _pool(chains: list[Chain]) -> None:
    leader, *others = sorted(chains, key=_total, reverse=True)
    for other in others:
        _adopt(leader, other, DECISIVE_GAIN)
    for other in others:
        _adopt(other, leader, DECISIVE_GAIN)
        if _total(other) < _total(leader) - 3 * DECISIVE_GAIN:
            other.graph, other.scores = leader.graph, leader.scores


def _adopt(chain: Chain, donor: Chain, least_gain: float) -> None:
    """Take over each connected group of the donor's differing families that gains enough and makes no cycle."""
    if not (donor.scores > chain.scores).any():
        return
    own, offered = joined([chain.graph[None], donor.graph[None]])
    unshared = membership(own, len(own)) ^ membership(offered, len(own))
    _, groups = connected_components(coo_array(unshared & unshared.any(axis=1)), directed=False)
    gains = np.bincount(groups, donor.scores - chain.scores)
    for group in np.flatnonzero(gains > least_gain):
        graph = np.where((groups == group)[:, None], offered, own)
        if causal_order(graph) is not None:
            own = chain.graph = graph
            chain.scores = np.where(groups == group, donor.scores, chain.scores)
