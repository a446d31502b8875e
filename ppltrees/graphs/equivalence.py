"""Directions that no amount of such data could tell: those that Markov-equivalent graphs differ in."""

import numpy as np

from ppltrees.base.arrays import Bools
from ppltrees.base.compiling import compiled

SWEEPS = 30


def reversible_edges(graph: Bools, unorientable: Bools) -> Bools:
    """The edges of `graph`, (cause, effect), that are turned in some graph that the design cannot tell from it.

    An arrow stays only while a collider, a cycle or an intervention protects it: this is the essential graph.
    """
    linked, arrows = graph | graph.T, graph.copy()
    apart = ~linked & ~np.eye(len(graph), dtype=bool)
    while True:
        loose = []
        for cause, effect in np.argwhere(arrows & unorientable):
            others = arrows[:, effect]
            beside = np.flatnonzero(others & linked[cause] & ~arrows[cause] & ~arrows[:, cause])
            protected = (
                (arrows[:, cause] & apart[effect]).any()
                or (others & (apart[cause] | arrows[cause])).any()
                or apart[np.ix_(beside, beside)].any()
            )
            if not protected:
                loose.append((cause, effect))
        if not loose:
            return graph & ~arrows
        arrows[tuple(np.transpose(loose))] = False


@compiled
def even_out(graphs: Bools, unorientable: Bools, random: np.random.Generator) -> None:
    """Replace each of `graphs`, (draws, cause, effect), by a random equivalent one, by reversing covered edges."""
    size = len(unorientable)
    ends = np.empty((size * size, 2), np.int64)
    for graph in graphs:
        count = 0
        for cause in range(size):
            for effect in range(size):
                if graph[cause, effect] and unorientable[cause, effect]:
                    ends[count, 0], ends[count, 1] = cause, effect
                    count += 1
        for _ in range(SWEEPS * count):
            edge = int(random.random() * count)
            cause, effect, covered = ends[edge, 0], ends[edge, 1], random.random() < 0.75
            for other in range(size):
                covered = covered and (other == cause or graph[other, cause] == graph[other, effect])
            if covered:
                graph[cause, effect], graph[effect, cause] = False, True
                ends[edge, 0], ends[edge, 1] = effect, cause
