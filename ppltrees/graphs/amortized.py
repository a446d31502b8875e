"""Acyclic graphs drawn from the relational network's edge probabilities, behind `discover(method="crn")`."""

import numpy as np
from scipy.special import softmax

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.base.storage import PathLike
from ppltrees.crn.relational.network import RelationalNetwork
from ppltrees.crn.scoring import edge_scores, pack_encoded
from ppltrees.crn.weights import Model, chosen_model
from ppltrees.graphs.constraints import Constraints
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.parent_sets import from_adjacency
from ppltrees.graphs.scores.tables import MAX_FAMILY_CELLS
from ppltrees.tables.dataset import Dataset

# The network cannot be told that a direction is ruled out, and the dependence behind it still needs an edge.
LOG_ODDS_LOST_BY_TURNING = 2.0
SURELY_LINKED = 0.9
MOST_SWEEPS = 40


def amortized_graphs(
    data: Dataset, constraints: Constraints, random: np.random.Generator, weights: Model | PathLike | None = None
) -> GraphDraws:
    """Graphs that are acyclic and keep to the constraints."""
    network, allowed, required = (
        chosen_model(weights, RelationalNetwork, "relational"),
        constraints.allowed,
        constraints.required,
    )
    (scores,) = edge_scores([pack_encoded(data, ~allowed.any(axis=0) & (data.sizes != 1))], network)
    turned = np.logaddexp(scores, np.where(allowed, -np.inf, scores - LOG_ODDS_LOST_BY_TURNING).T)
    scores = np.where(allowed & ~required & ~required.T, turned, -np.inf)
    graphs = acyclic_draws(scores, required, data.sizes, CHAINS * DRAWS_PER_CHAIN, random)
    parents = from_adjacency(graphs)
    return GraphDraws("crn", parents.reshape(CHAINS, DRAWS_PER_CHAIN, *parents.shape[1:]), graphs.mean(axis=0))


def acyclic_draws(scores: Floats, required: Bools, sizes: Ints, draws: int, random: np.random.Generator) -> Bools:
    """Each pair draws one edge, the other or neither. `scores` are an edge's log-odds against neither.

    The surest edges go in first. One that would close a cycle or overfill a table is drawn again from the other
    two cases.
    """
    chances = softmax(np.stack([scores, scores.T, np.zeros_like(scores)], axis=-1), axis=-1)
    # Pairs are listed and pointed by their scores, so that the columns' order does not decide who gets which draws.
    likelier = (scores > scores.T) | np.triu(scores == scores.T)
    pairs = np.argwhere(likelier & (chances[..., 2] < 1 - 0.5 / draws))
    pairs = pairs[np.argsort(-scores[tuple(pairs.T)], kind="stable")]
    # Evenly spaced points keep each edge's share of the draws within 1 / draws of its probability.
    points = random.permuted(np.tile((np.arange(draws, dtype=np.float32) + 0.5) / draws, (len(pairs), 1)), axis=1)
    graphs, cases = np.tile(required, (draws, 1, 1)), chances[tuple(pairs.T)]
    cells = sizes * np.where(required, sizes[:, None].astype(float), 1).prod(axis=0)
    linked_chance = 1 - chances[..., 2]
    shares = np.where(linked_chance > SURELY_LINKED, chances[..., 0] / np.maximum(linked_chance, SURELY_LINKED), np.inf)
    for graph, point in zip(graphs, points.T, strict=True):
        linked = np.flatnonzero(point < cases[:, 0] + cases[:, 1])
        backward = (point[linked] >= cases[linked, 0]).astype(int)
        jitter, second_point = random.random((2, len(linked)))
        other = cases[linked, 1 - backward]
        may_turn = second_point * (other + cases[linked, 2]) < other
        edges = np.where(backward[:, None], pairs[linked, ::-1], pairs[linked])
        order = np.argsort(0.05 * jitter - cases[linked, backward])
        filled = cells.copy()
        _insert(graph, edges[order], may_turn[order], sizes, filled, MAX_FAMILY_CELLS)
        _undo_chance_colliders(graph, edges[order], shares, sizes, filled, MAX_FAMILY_CELLS, random)
    return graphs


@compiled
def _insert(graph: Bools, edges: Ints, may_turn: Bools, sizes: Ints, cells: Floats, most_cells: int) -> None:
    for position in range(len(edges)):
        for turn in range(1 + may_turn[position]):
            if _add(graph, edges[position, turn], edges[position, 1 - turn], sizes, cells, most_cells):
                break


@compiled
def _undo_chance_colliders(
    graph: Bools, pairs: Ints, shares: Floats, sizes: Ints, cells: Floats, most_cells: int, random: np.random.Generator
) -> None:
    """Pairs drawn apart can meet head to head where the rows say that they do not, as in the middle of a chain.

    `shares` is each direction's part of a sure link. Rows that show a collider raise both of its edges' shares,
    so two edges whose shares sum to about 1 or less met by chance, and one of them is turned.
    """
    for _ in range(MOST_SWEEPS):
        settled = True
        for position in range(len(pairs)):
            cause, effect = pairs[position, 0], pairs[position, 1]
            if not graph[cause, effect]:
                cause, effect = effect, cause
            if not graph[cause, effect] or shares[cause, effect] > 0.95:
                continue
            by_chance = False
            for other in range(len(graph)):
                if graph[other, effect] and other != cause and not (graph[other, cause] or graph[cause, other]):
                    by_chance |= shares[cause, effect] + shares[other, effect] < 1.1
            settled &= not by_chance
            if by_chance and random.random() < shares[effect, cause]:
                graph[cause, effect] = False
                if _add(graph, effect, cause, sizes, cells, most_cells):
                    cells[effect] /= sizes[cause]
                else:
                    graph[cause, effect] = True
        if settled:
            return


@compiled
def _add(graph: Bools, cause: int, effect: int, sizes: Ints, cells: Floats, most_cells: int) -> bool:
    if cells[effect] * sizes[cause] > most_cells or _reaches(graph, effect, cause):
        return False
    graph[cause, effect] = True
    cells[effect] *= sizes[cause]
    return True


@compiled
def _reaches(graph: Bools, start: int, goal: int) -> bool:
    seen, waiting = np.zeros(len(graph), dtype=np.bool_), [start]
    while waiting:
        variable = waiting.pop()
        for child in range(len(graph)):
            if graph[variable, child] and not seen[child]:
                seen[child] = True
                waiting.append(child)
    return bool(seen[goal])
