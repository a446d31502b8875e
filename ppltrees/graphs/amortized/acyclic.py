"""Acyclic graphs drawn from a probability for each edge."""

import numpy as np
from scipy.special import softmax

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled

# Only links this probable are checked for colliders, and a direction with the second share of its link is never turned.
SURELY_LINKED, SURELY_POINTED = 0.9, 0.95
# Without a collider, two edges into one variable exclude each other, so their shares sum to about 1 at most.
MOST_SHARES_WITHOUT_A_COLLIDER = 1.1
# Edges whose probabilities are closer than this go in in either order.
JITTER = 0.05
MOST_SWEEPS = 40


def acyclic_draws(scores: Floats, required: Bools, draws: int, random: np.random.Generator) -> Bools:
    """(draws, cause, effect). Each pair draws one edge, the other or neither. `scores` are log odds against neither.

    The surest edges go in first. One that would close a cycle is drawn again from the other two cases.
    """
    chances = softmax(np.stack([scores, scores.T, np.zeros_like(scores)], axis=-1), axis=-1)
    # Pairs are listed and pointed by their scores, so that the columns' order does not decide who gets which draws.
    likelier = (scores > scores.T) | np.triu(scores == scores.T)
    pairs = np.argwhere(likelier & (chances[..., 2] < 1 - 0.5 / draws))
    pairs = pairs[np.argsort(-scores[tuple(pairs.T)], kind="stable")]
    graphs, cases = np.tile(required, (draws, 1, 1)), chances[tuple(pairs.T)]
    linked_chance = 1 - chances[..., 2]
    shares = np.where(linked_chance > SURELY_LINKED, chances[..., 0] / np.maximum(linked_chance, SURELY_LINKED), np.inf)
    for graph, point in zip(graphs, even_points(len(pairs), draws, random).T, strict=True):
        linked = np.flatnonzero(point < cases[:, 0] + cases[:, 1])
        backward = (point[linked] >= cases[linked, 0]).astype(int)
        jitter, second_point = random.random((2, len(linked)))
        other = cases[linked, 1 - backward]
        may_turn = second_point * (other + cases[linked, 2]) < other
        edges = np.where(backward[:, None], pairs[linked, ::-1], pairs[linked])
        order = np.argsort(JITTER * jitter - cases[linked, backward])
        _insert(graph, edges[order], may_turn[order])
        _undo_chance_colliders(graph, edges[order], shares, random)
    return graphs


def even_points(count: int, draws: int, random: np.random.Generator) -> Floats:
    """(count, draws): evenly spaced from 0 to 1 and shuffled, so that any share is within 1 / draws of its aim."""
    return random.permuted(np.tile((np.arange(draws, dtype=np.float32) + 0.5) / draws, (count, 1)), axis=1)


@compiled
def _insert(graph: Bools, edges: Ints, may_turn: Bools) -> None:
    for position in range(len(edges)):
        cause, effect = edges[position, 0], edges[position, 1]
        if not _reaches(graph, effect, cause):
            graph[cause, effect] = True
        elif may_turn[position]:
            graph[effect, cause] = True


@compiled
def _undo_chance_colliders(graph: Bools, pairs: Ints, shares: Floats, random: np.random.Generator) -> None:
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
            if (
                graph[cause, effect]
                and shares[cause, effect] <= SURELY_POINTED
                and _by_chance(graph, cause, effect, shares)
            ):
                settled = False
                if random.random() < shares[effect, cause]:
                    graph[cause, effect] = False
                    closes_a_cycle = _reaches(graph, cause, effect)
                    graph[cause, effect], graph[effect, cause] = closes_a_cycle, not closes_a_cycle
        if settled:
            return


@compiled
def _by_chance(graph: Bools, cause: int, effect: int, shares: Floats) -> bool:
    for other in range(len(graph)):
        collides = graph[other, effect] and other != cause and not (graph[other, cause] or graph[cause, other])
        if collides and shares[cause, effect] + shares[other, effect] < MOST_SHARES_WITHOUT_A_COLLIDER:
            return True
    return False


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
