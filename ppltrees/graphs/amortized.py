"""Acyclic graphs drawn from the relational network's edge probabilities, behind `discover(method="crn")`."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ppltrees.base.arrays import Bools, Floats, Ints, compiled
from ppltrees.base.storage import PathLike
from ppltrees.crn.relational import RelationalNetwork
from ppltrees.crn.scoring import edge_scores, pack_encoded
from ppltrees.crn.weights import Model, chosen_model
from ppltrees.graphs.prior import MAX_FAMILY_CELLS
from ppltrees.tables.encoded import EncodedTable

# The network cannot be told that a direction is ruled out, and the dependence behind it still needs an edge.
LOG_ODDS_LOST_BY_TURNING = 2.0


def draw_graphs(
    table: EncodedTable,
    allowed: Bools,
    required: Bools,
    draws: int,
    random: np.random.Generator,
    weights: Model | PathLike | None = None,
) -> Bools:
    """Adjacency matrices, (draws, cause, effect), that are acyclic, lie inside `allowed` and hold `required`."""
    network = chosen_model(weights, RelationalNetwork, "relational")
    # A variable that can have no cause is, to the others, one that was set in every row.
    exogenous = ~allowed.any(axis=0) & (table.sizes > 1)
    (scores,) = edge_scores([pack_encoded(replace(table, intervened=table.intervened | exogenous))], network)
    turned = np.logaddexp(scores, np.where(allowed, -np.inf, scores - LOG_ODDS_LOST_BY_TURNING).T)
    return acyclic_draws(
        np.where(allowed & ~required & ~required.T, turned, -np.inf), required, table.sizes, draws, random
    )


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
    for graph, point in zip(graphs, points.T, strict=True):
        linked = np.flatnonzero(point < cases[:, 0] + cases[:, 1])
        backward = (point[linked] >= cases[linked, 0]).astype(int)
        jitter, second_point = random.random((2, len(linked)))
        other = cases[linked, 1 - backward]
        may_turn = second_point * (other + cases[linked, 2]) < other
        edges = np.where(backward[:, None], pairs[linked, ::-1], pairs[linked])
        order = np.argsort(0.05 * jitter - cases[linked, backward])
        _insert(graph, edges[order], may_turn[order], sizes, cells.copy(), MAX_FAMILY_CELLS)
    return graphs


@compiled
def _insert(graph: Bools, edges: Ints, may_turn: Bools, sizes: Ints, cells: Floats, most_cells: int) -> None:
    for position in range(len(edges)):
        for turn in range(1 + may_turn[position]):
            cause, effect = edges[position, turn], edges[position, 1 - turn]
            if cells[effect] * sizes[cause] <= most_cells and not _reaches(graph, effect, cause):
                graph[cause, effect] = True
                cells[effect] *= sizes[cause]
                break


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
