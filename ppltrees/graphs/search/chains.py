"""A chain's state, and how blocks of related variables are chosen for it."""

from dataclasses import dataclass

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.graphs.draws import CHAINS
from ppltrees.graphs.parent_sets import Parents
from ppltrees.graphs.search.blocks import run_blocks
from ppltrees.graphs.search.catalogue import Catalogue, Choices


@dataclass
class Chain:
    graph: Parents
    scores: Floats
    random: np.random.Generator

    def run(
        self, choices: Choices, partners: Floats, block_size: int, temperatures: Floats, moves: int
    ) -> tuple[Parents, Floats]:
        """The graph and its score after `moves` moves at each temperature."""
        visited = np.empty((len(temperatures), *self.graph.shape), dtype=np.int16)
        totals = np.empty(len(temperatures))
        block_size = min(block_size, len(self.graph))
        run_blocks(
            self.graph, self.scores, choices, partners, block_size, temperatures, moves, self.random, visited, totals
        )
        return visited, totals


def new_chains(catalogue: Catalogue, random: np.random.Generator) -> list[Chain]:
    graph = catalogue.smallest_graph
    return [Chain(graph.copy(), catalogue.scores_of(graph), each) for each in random.spawn(CHAINS)]


def block_partners(improving: Choices, shares: Floats, unsettled: Floats | None = None) -> Floats:
    """Cumulative odds for `run_blocks`: likely neighbours, those who share a child, and rivals for either place.

    `shares` and `unsettled` are (cause, effect): how often an edge is held, and how far the chains disagree on it.
    """
    size = len(shares)
    children = np.repeat(np.arange(size), np.diff(improving.starts))
    rank = np.arange(len(children)) - improving.starts[children]
    weights = np.repeat(1 / (rank + 2.0), improving.parents.shape[1])
    cells = (children[:, None] * (size + 1) + improving.parents + 1).ravel()
    rivals = np.bincount(cells, weights, size * (size + 1)).reshape(size, size + 1)[:, 1:]
    odds = np.sqrt(shares) + 0.2 * shares @ shares.T + rivals / (rivals.sum(axis=1, keepdims=True) + 1e-9)
    first = np.ones(size)
    if unsettled is not None:
        odds += 6 * unsettled
        touched = unsettled.max(axis=0) + unsettled.max(axis=1)
        first += size * touched / (touched.sum() + 1e-9)
    odds = odds + odds.T + 0.1 / size
    np.fill_diagonal(odds, 1e-9)
    return np.cumsum(np.vstack([odds, first]), axis=1)
