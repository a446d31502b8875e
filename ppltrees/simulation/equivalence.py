"""A random walk among Markov-equivalent graphs, which reversals of covered edges connect (Chickering, 1995)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.compiling import compiled

# The walk forgets its start in the first sweeps, and is averaged over the rest.
FIRST_SWEEPS, SWEEPS = 20, 60
# Some picks do nothing, so that a lone edge does not flip in step with the sweeps.
TURNED = 0.6


class Turns(NamedTuple):
    """Covered edges that some rows do test: their `turn_key`s in rising order, and the log odds for turning each."""

    pairs: Bools
    variable_keys: NDArray[np.uint64]  # (3, variables)
    keys: NDArray[np.uint64]
    log_odds: Floats


@compiled
def turn_key(variable_keys: NDArray[np.uint64], cause: int, effect: int, shared_parents: Bools) -> np.uint64:
    return np.uint64(variable_keys[0, cause] + variable_keys[1, effect] + variable_keys[2][shared_parents].sum())


@compiled
def walk_equivalents(
    graph: Bools, unorientable: Bools, random: np.random.Generator, turns: Turns | None = None
) -> Floats:
    """Moves `graph`, (cause, effect), in place, and returns each edge's share.

    An `unorientable` pair turns freely, and one of the `turns` by the Metropolis rule.
    """
    loose = unorientable if turns is None else unorientable | turns.pairs
    causes, effects = np.nonzero(graph & loose)
    shares = (graph & ~loose) * 1.0
    for sweep in range(FIRST_SWEEPS + SWEEPS):
        for _ in range(len(causes)):
            edge = int(random.random() * len(causes))
            cause, effect = causes[edge], effects[edge]
            level = random.random() / TURNED
            if level >= 1 or not _is_covered(graph, cause, effect):
                continue
            if turns is None or unorientable[cause, effect] or level < _odds(turns, graph, cause, effect):
                graph[cause, effect], graph[effect, cause] = False, True
                causes[edge], effects[edge] = effect, cause
        for edge in range(len(causes) if sweep >= FIRST_SWEEPS else 0):
            shares[causes[edge], effects[edge]] += 1 / SWEEPS
    return np.asarray(shares, np.float64)


@compiled
def _odds(turns: Turns, graph: Bools, cause: int, effect: int) -> float:
    """0 for a turn that is not listed. Nor is the turn back, so the walk stays in balance."""
    key = turn_key(turns.variable_keys, cause, effect, graph[:, cause])
    at = np.searchsorted(turns.keys, key)
    return float(np.exp(turns.log_odds[at])) if at < len(turns.keys) and turns.keys[at] == key else 0.0


@compiled
def _is_covered(graph: Bools, cause: int, effect: int) -> bool:
    """Whether the two have the same other parents."""
    for other in range(len(graph)):  # noqa: SIM110, as numba compiles no generator here
        if other != cause and graph[other, cause] != graph[other, effect]:
            return False
    return True
