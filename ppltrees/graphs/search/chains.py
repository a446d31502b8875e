"""A chain's state, and how blocks of related variables are chosen for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.graphs.draws import CHAINS
from ppltrees.graphs.parent_sets import Parents, joined, padded, trimmed
from ppltrees.graphs.search import blocks
from ppltrees.graphs.search.catalogue import Catalogue, Choices

# Beside the root of a link's probability, the odds of joining a block that a shared child and a disputed link give,
# and that all strangers get together. They change how fast the chains mix, and not what they sample.
SHARED_CHILD, DISPUTED, STRANGERS = 0.2, 6.0, 0.1


@dataclass
class Chain:
    graph: Parents
    scores: Floats
    random: np.random.Generator

    def run(self, choices: Choices, schedule: blocks.Schedule) -> tuple[Parents, Floats]:
        """The graph and its score after the moves at each temperature."""
        self.graph, self.scores = padded(self.graph, choices.parents.shape[1]).copy(), self.scores.copy()
        schedule = schedule._replace(block_size=min(schedule.block_size, len(self.graph)))
        graphs, totals = blocks.run(blocks.State(self.graph, self.scores), choices, schedule, self.random)
        return trimmed(graphs), totals


def new_chains(catalogue: Catalogue, random: np.random.Generator) -> list[Chain]:
    graph = catalogue.smallest_graph
    return [Chain(graph, catalogue.scores_of(graph), each) for each in random.spawn(CHAINS)]


def graphs_of(chains: Sequence[Chain]) -> Parents:
    return trimmed(joined([chain.graph[None] for chain in chains]))


def block_partners(improving: Choices, shares: Floats, unsettled: Floats | None = None) -> Floats:
    """The `partners` of a schedule: likely neighbours, those who share a child, and rivals for either place.

    `shares` and `unsettled` are (cause, effect): how often an edge is held, and how far the chains disagree on it.
    """
    size = len(shares)
    children = np.repeat(np.arange(size), np.diff(improving.starts))
    rank = np.arange(len(children)) - improving.starts[children]
    choice, position = np.nonzero(improving.parents >= 0)
    cells = children[choice] * size + improving.parents[choice, position]
    rivals = np.bincount(cells, 1 / (rank[choice] + 2.0), size * size).reshape(size, size)
    odds = np.sqrt(shares) + SHARED_CHILD * shares @ shares.T + rivals / (rivals.sum(axis=1, keepdims=True) + 1e-9)
    first = np.ones(size)
    if unsettled is not None:
        odds += DISPUTED * unsettled
        touched = unsettled.max(axis=0) + unsettled.max(axis=1)
        first += size * touched / (touched.sum() + 1e-9)
    odds = odds + odds.T + STRANGERS / size
    np.fill_diagonal(odds, 1e-9)
    return np.cumsum(np.vstack([odds, first]), axis=1)
