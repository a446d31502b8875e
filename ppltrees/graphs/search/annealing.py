"""Finding where the posterior lies: annealed chains that pool their gains while the catalogue grows around them."""

from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ppltrees.base.arrays import Floats
from ppltrees.base.progress import report
from ppltrees.base.threads import in_parallel
from ppltrees.graphs.parent_sets import causal_order, edge_shares
from ppltrees.graphs.search.candidates import add_beam, add_reversals
from ppltrees.graphs.search.catalogue import Catalogue, Choices
from ppltrees.graphs.search.chains import Chain, block_partners

BLOCK_SIZE = 7
COOLING_STEPS = 8
MOST_ROUNDS = 40
# A chain keeps its own answer unless another's is better by this much, so that close rivals reach the diagnostics.
DECISIVE_GAIN = 4.0


def search(catalogue: Catalogue, chains: list[Chain]) -> None:
    """Move each chain to the best graph that it can find, and leave the catalogue filled around them."""
    size, rows = catalogue.size, int(catalogue.rows.repeats.sum())
    graphs = np.stack([chain.graph for chain in chains])
    add_beam(catalogue, catalogue.smallest_graph)
    catalogue.surround(graphs)
    for chain in chains:
        chain.scores = catalogue.scores_of(chain.graph)
    best, idle = -np.inf, 0
    for attempt in range(MOST_ROUNDS):
        report("Searching graphs", attempt, detail=f"{len(catalogue.scores):,} parent sets")
        choices = catalogue.choices(improving_only=True)
        temperatures = np.append(np.geomspace(max(2.0, rows / (100, 400)[attempt % 2]), 1.0, COOLING_STEPS), 0.05)
        partners = block_partners(choices, edge_shares(graphs))
        trials = in_parallel(partial(_anneal, choices=choices, partners=partners, temperatures=temperatures), chains)
        ends = [trial.graph for trial in trials]
        for position, trial in enumerate(trials):
            worse, better = sorted((chains[position], trial), key=lambda chain: chain.scores.sum())
            _adopt(better, worse, 1e-6)
            chains[position] = better
        if attempt >= 2:
            _pool(chains)
        graphs, leader = np.stack([chain.graph for chain in chains]), max(chains, key=lambda chain: chain.scores.sum())
        catalogue.surround(np.concatenate([graphs, ends]))
        add_reversals(catalogue, graphs)
        best, idle = max(best, leader.scores.sum()), idle + 1 if leader.scores.sum() < best + 1 else 0
        if idle == 1:
            add_beam(catalogue, leader.graph)
        if idle >= 3 + size // 50:
            break


def _anneal(chain: Chain, choices: Choices, partners: Floats, temperatures: Floats) -> Chain:
    trial = Chain(chain.graph.copy(), chain.scores.copy(), chain.random)
    trial.run(choices, partners, BLOCK_SIZE, temperatures, len(chain.graph) // 4 + 1)
    return trial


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
