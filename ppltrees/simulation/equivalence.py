"""A random walk among Markov-equivalent graphs, which reversals of covered edges connect (Chickering, 1995)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.base.hashing import hashed

# The walk forgets its start in the first sweeps, and is averaged over the rest.
FIRST_SWEEPS, SWEEPS = 20, 60
# Some picks do nothing, so that a lone edge does not flip in step with the sweeps.
TURNED = 0.6
# The prior chance that hints, such as a mechanism's shape, say nothing of directions. A lone edge then reaches 0.85.
HINTS_MISLEAD = 0.3


class Turns(NamedTuple):
    """Covered edges that some rows do test: their `turn_key`s in rising order, and the log odds for turning each."""

    pairs: Bools
    keys: NDArray[np.uint64]
    log_odds: Floats


@compiled
def set_key(variables: Ints) -> np.uint64:
    key = np.uint64(0)
    for variable in variables:
        key += hashed(3 * variable)
    return key


@compiled
def turn_key(cause: int, effect: int, shared_parents: np.uint64) -> np.uint64:
    """`shared_parents` is their `set_key`."""
    return hashed(3 * cause + 1) + hashed(3 * effect + 2) + shared_parents


@compiled
def walk_equivalents(
    graph: Bools, unorientable: Bools, random: np.random.Generator, turns: Turns | None = None
) -> Floats:
    """Moves `graph`, (cause, effect), in place, and returns each edge's share.

    An `unorientable` pair turns freely, and one of the `turns` by the Metropolis rule.
    """
    causes, effects = np.nonzero(graph)
    shares, parents, count = np.zeros(graph.shape), np.zeros(len(graph), np.uint64), 0
    for edge in range(len(causes)):
        cause, effect = causes[edge], effects[edge]
        parents[effect] += hashed(3 * cause)
        if unorientable[cause, effect] or _is_tested(turns, cause, effect):
            causes[count], effects[count] = cause, effect
            count += 1
        else:
            shares[cause, effect] = 1.0
    for sweep in range(FIRST_SWEEPS + SWEEPS):
        for _ in range(count):
            edge = int(random.random() * count)
            cause, effect, level = causes[edge], effects[edge], random.random() / TURNED
            shared = parents[cause]
            if level >= 1 or parents[effect] != shared + hashed(3 * cause):  # The edge is not covered.
                continue
            if unorientable[cause, effect] or level < _odds(turns, turn_key(cause, effect, shared)):
                graph[cause, effect], graph[effect, cause] = False, True
                parents[cause], parents[effect] = shared + hashed(3 * effect), shared
                causes[edge], effects[edge] = effect, cause
        for edge in range(count if sweep >= FIRST_SWEEPS else 0):
            shares[causes[edge], effects[edge]] += 1 / SWEEPS
    return shares


@compiled
def _is_tested(turns: Turns | None, cause: int, effect: int) -> bool:
    if turns is None:
        return False
    return bool(turns.pairs[cause, effect])


@compiled
def _odds(turns: Turns | None, key: np.uint64) -> float:
    """0 for a turn that is not listed. Nor is the turn back, so the walk stays in balance."""
    if turns is None:
        return 0.0
    at = np.searchsorted(turns.keys, key)
    return float(np.exp(turns.log_odds[at])) if at < len(turns.keys) and turns.keys[at] == key else 0.0
