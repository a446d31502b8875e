"""A random walk among Markov-equivalent graphs, which reversals of covered edges connect (Chickering, 1995)."""

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.compiling import compiled

# The walk forgets its start in the first sweeps, and is averaged over the rest.
FIRST_SWEEPS, SWEEPS = 20, 60
# Some picks do nothing, so that a lone edge does not flip in step with the sweeps.
TURNED = 0.6


@compiled
def walk_equivalents(graph: Bools, unorientable: Bools, random: np.random.Generator) -> Floats:
    """Moves `graph`, (cause, effect), in place, turning only `unorientable` pairs. Returns each edge's share."""
    causes, effects = np.nonzero(graph & unorientable)
    shares = (graph & ~unorientable) * 1.0
    for sweep in range(FIRST_SWEEPS + SWEEPS):
        for _ in range(len(causes)):
            edge = int(random.random() * len(causes))
            cause, effect = causes[edge], effects[edge]
            if random.random() < TURNED and _is_covered(graph, cause, effect):
                graph[cause, effect], graph[effect, cause] = False, True
                causes[edge], effects[edge] = effect, cause
        for edge in range(len(causes) if sweep >= FIRST_SWEEPS else 0):
            shares[causes[edge], effects[edge]] += 1 / SWEEPS
    return np.asarray(shares, np.float64)


@compiled
def _is_covered(graph: Bools, cause: int, effect: int) -> bool:
    """Whether the two have the same other parents."""
    for other in range(len(graph)):  # noqa: SIM110, as numba compiles no generator here
        if other != cause and graph[other, cause] != graph[other, effect]:
            return False
    return True
