"""One graph to stand for the posterior: the links that are more likely than not, each as its likeliest kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.parent_sets import causal_order, descendants, from_adjacency, most_typical

if TYPE_CHECKING:
    from ppltrees.graphs.scores.weights import FamilyWeights

CLEAR_DIRECTION = 0.9
# Rivals that copy one another share a link's probability. An edge with this gain in log score restores the link.
DECISIVE_GAIN = 5.0
LEAST_RIVAL = 0.02


@dataclass(frozen=True, eq=False)
class BestGraph:
    """`causes` is (cause, effect), and `confounded` is symmetric."""

    causes: Bools
    confounded: Bools

    @classmethod
    def of(cls, links: Bools, before: GraphDraws, read: GraphDraws) -> BestGraph:
        """`links` is a graph of dependence, and `read` the draws `before` with their links read."""
        causal = read.edge_probabilities + read.edge_probabilities.T
        turned = (before.edge_probabilities > 0.5) & (read.edge_probabilities.T > 0.5)
        causes = links & (2 * causal >= before.linked) & ~turned
        reaches = descendants(from_adjacency(causes))
        for cause, effect in np.argwhere(
            (read.edge_probabilities > 0.5) & ((before.linked <= 0.5) | turned.T) & ~links
        ):
            if not reaches[effect, cause]:
                _link(causes, reaches, cause, effect)
        return cls(causes, (links | links.T) & (2 * read.confounded > before.linked))

    def hidden_causes(self) -> list[list[int]]:
        """The children of each: a group in which every two are confounded. The largest groups come first."""
        left, groups = self.confounded.copy(), []
        while left.any():
            common = (self.confounded * 1.0) @ self.confounded
            group = [int(each) for each in np.unravel_index(np.where(left, common, -1).argmax(), left.shape)]
            while (joining := self.confounded[group].all(axis=0)).any():
                group.append(int(np.where(joining, self.confounded @ (joining * 1.0), -1).argmax()))
            left[np.ix_(group, group)] = False
            groups.append(sorted(group))
        return groups


def median_graph(draws: GraphDraws, required: Bools) -> Bools:
    """(cause, effect). Unclear directions follow the most typical draw, so that together they add no collider."""
    probabilities, size = draws.edge_probabilities, len(required)
    rank = np.argsort(causal_order(most_typical(draws.flat, probabilities)) or [])
    linked = probabilities + probabilities.T
    clear = probabilities > CLEAR_DIRECTION * linked
    follows = (rank[:, None] < rank) & ~clear.T
    wanted = np.argwhere((linked > 0.5) & (clear | follows)).tolist()
    graph, reaches = np.zeros((size, size), dtype=bool), np.eye(size, dtype=bool)
    for edge in sorted(wanted, key=lambda edge: (not required[*edge], not clear[*edge], -linked[*edge])):
        for cause, effect in (edge, edge[::-1]):
            if not reaches[effect, cause] and probabilities[cause, effect] > 0:
                _link(graph, reaches, cause, effect)
                break
    return graph


def mended(graph: Bools, probabilities: Floats, weights: FamilyWeights) -> Bools:
    """`graph` after the removals that the score favours, and the additions that it favours decisively."""
    graph, pending = graph.copy(), np.arange(len(graph))
    # An edge that the draws are sure of stays: an estimate of its removal is not to be trusted against them.
    open_question = (probabilities >= LEAST_RIVAL) & (probabilities <= 1 - LEAST_RIVAL)
    for _ in range(len(graph)):
        parents = from_adjacency(graph)
        around = np.nan_to_num(weights.neighbours(pending, parents[pending], open_question.T[pending]), neginf=-1e300)
        gains = around - around[np.arange(len(pending)), pending, None] - DECISIVE_GAIN * ~graph.T[pending]
        reaches, changed = descendants(parents), []
        for effect, gain in zip(pending.tolist(), gains, strict=True):
            cause = int(np.where(reaches[effect], -np.inf, gain).argmax())
            if gain[cause] > 1e-6 and not reaches[effect, cause]:
                changed.append(effect)
                if graph[cause, effect]:
                    graph[cause, effect] = False
                else:
                    _link(graph, reaches, cause, effect)
        if not len(pending := np.array(changed, dtype=np.int64)):
            break
    return graph


def _link(graph: Bools, reaches: Bools, cause: int, effect: int) -> None:
    graph[cause, effect] = True
    reaches[reaches[:, cause]] |= reaches[effect]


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
