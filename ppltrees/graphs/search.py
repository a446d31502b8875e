"""Finding where the posterior lies: a beam over parent sets, then annealed chains that pool their gains."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ppltrees.base.progress import report
from ppltrees.graphs.catalogue import Catalogue, with_parent
from ppltrees.graphs.chains import Chain, block_partners
from ppltrees.graphs.parent_sets import NO_PARENT, causal_order, edge_shares
from ppltrees.graphs.threads import in_parallel

BEAM_WIDTHS = (6, 4, 2)
# Cells counted to try every pair of parents, which finds those that matter only together.
MOST_PAIR_WORK = 10**11
BLOCK_SIZE = 7
COOLING_STEPS = 8
MOST_ROUNDS = 40
# A chain keeps its own answer unless another's is better by this much, so that close rivals reach the diagnostics.
DECISIVE_GAIN = 4.0


def seed_catalogue(catalogue: Catalogue) -> None:
    size = catalogue.size
    if size**2 * catalogue.rows.indicators.size <= MOST_PAIR_WORK:
        children, added = np.nonzero(catalogue.model.allowed & ~catalogue.required.T)
        free = ~catalogue.required.any(axis=0)[children]
        children, added = children[free], added[free]
        catalogue.extend(children, with_parent(catalogue.smallest_graph[children], added, children))
    for level, width in enumerate(BEAM_WIDTHS, start=1):
        report("Scoring parent sets", level, len(BEAM_WIDTHS))
        choices = catalogue.choices(improving_only=True)
        children = np.repeat(np.arange(size), np.diff(choices.starts))
        optional = (choices.parents != NO_PARENT).sum(axis=1) - catalogue.required.sum(axis=0)[children]
        at_level = np.flatnonzero(optional == level)
        rank = np.arange(len(at_level)) - np.searchsorted(children[at_level], children[at_level])
        catalogue.extend(children[at_level[rank < width]], choices.parents[at_level[rank < width]])


def search(catalogue: Catalogue, chains: list[Chain]) -> None:
    """Move each chain to the best graph that it can find."""
    size, rows = catalogue.size, int(catalogue.rows.repeats.sum())
    graphs = np.stack([chain.graph for chain in chains])
    catalogue.surround(graphs)
    for chain in chains:
        chain.scores = catalogue.scores_of(chain.graph)
    best, idle = -np.inf, 0
    for attempt in range(MOST_ROUNDS):
        report("Searching graphs", attempt, detail=f"{len(catalogue.scores):,} parent sets")
        choices = catalogue.choices(improving_only=True)
        partners = block_partners(choices, edge_shares(graphs))
        temperatures = np.append(np.geomspace(max(2.0, rows / (100, 400)[attempt % 2]), 1.0, COOLING_STEPS), 0.05)

        def anneal(chain: Chain, choices=choices, partners=partners, temperatures=temperatures):
            trial = Chain(chain.graph.copy(), chain.scores.copy(), chain.random)
            visited, _ = trial.run(choices, partners, BLOCK_SIZE, temperatures, size // 4 + 1)
            return trial, visited

        trials, visited = zip(*in_parallel(anneal, chains), strict=True)
        for position, trial in enumerate(trials):
            worse, better = sorted((chains[position], trial), key=lambda chain: chain.scores.sum())
            _adopt(better, worse, 1e-6)
            chains[position] = better
        if attempt >= 2:
            _pool(chains)
        graphs = np.stack([chain.graph for chain in chains])
        catalogue.surround(np.concatenate([graphs, np.stack(visited)[:, -1]]))
        reached = max(chain.scores.sum() for chain in chains)
        best, idle = max(best, reached), idle + 1 if reached < best + 1 else 0
        if idle >= 2 + size // 50:
            break


def _pool(chains: list[Chain]) -> None:
    leader, *others = sorted(chains, key=lambda chain: -chain.scores.sum())
    for other in others:
        _adopt(leader, other, DECISIVE_GAIN)
    for other in others:
        _adopt(other, leader, DECISIVE_GAIN)
        if other.scores.sum() < leader.scores.sum() - 3 * DECISIVE_GAIN:
            other.graph, other.scores = leader.graph.copy(), leader.scores.copy()


def _adopt(chain: Chain, donor: Chain, least_gain: float) -> None:
    """Take over each connected group of the donor's differing families that gains enough and makes no cycle."""
    differs = np.append((chain.graph != donor.graph).any(axis=1), False)
    if not (donor.scores > chain.scores).any():
        return
    both = np.hstack([chain.graph, donor.graph])
    unshared = (both[:, :, None] == both[:, None, :]).sum(axis=2) == 1
    children, position = np.nonzero(unshared & differs[both])
    links = coo_array((np.ones(len(children)), (children, both[children, position])), shape=(len(both),) * 2)
    _, groups = connected_components(links, directed=False)
    gains = np.bincount(groups, donor.scores - chain.scores)
    for group in np.flatnonzero(gains > least_gain):
        graph = np.where((groups == group)[:, None], donor.graph, chain.graph)
        if causal_order(graph) is not None:
            chain.graph, chain.scores = graph, np.where(groups == group, donor.scores, chain.scores)
