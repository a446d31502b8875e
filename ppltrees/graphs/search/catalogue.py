"""The parent sets scored so far. It grows around the sets that a search or a chain visits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.progress import report
from ppltrees.base.threads import in_parallel
from ppltrees.graphs.parent_sets import NO_PARENT, Parents, distinct_families, family_keys, from_adjacency, in_order
from ppltrees.graphs.prior import MAX_FAMILY_CELLS, MAX_PARENTS
from ppltrees.graphs.scores.tables import Model, Rows, score_extensions

# A set whose log weight is this far below a subset's is dropped. With few variables, far more can be kept.
LOG_MARGIN = 7.5
FEW_VARIABLES = 14
CELLS_PER_TASK = 2**26
SCORES_AT_ONCE = 2**22
GROWTH_WORK = 2**26
USUAL_SHARE = 0.01


class Choices(NamedTuple):
    """Variable v's parent sets are rows starts[v] to starts[v + 1], best first."""

    starts: Ints
    parents: Parents
    scores: Floats


class Catalogue:
    def __init__(self, rows: Rows, model: Model, required: Bools) -> None:
        self.rows, self.model, self.required = rows, model, required
        self.size = len(model.sizes)
        self.smallest_graph = from_adjacency(required)
        self.children: Ints = np.empty(0, dtype=np.int64)
        self.parents: Parents = np.empty((0, MAX_PARENTS), dtype=np.int16)
        self.scores = np.empty(0)
        self._keys = self._extended = np.empty(0, dtype=np.uint64)
        self._improves = np.empty(0, dtype=bool)
        self._sorted: dict[bool, Choices] = {}
        self._usual: tuple[Ints, Parents] = self.children, self.parents
        self._floors = np.full(self.size, -np.inf)
        self.extend(np.arange(self.size), self.smallest_graph)
        self._floors = self.scores_of(self.smallest_graph)

    def extend(self, children: Ints, bases: Parents, stage: str = "") -> None:
        """Add each base, and each base with one more parent."""
        keys, first = np.unique(family_keys(children, bases, self.size), return_index=True)
        fresh = ~np.isin(keys, self._extended, assume_unique=True)
        self._extended = np.concatenate([self._extended, keys[fresh]])
        children, bases = children[first[fresh]], bases[first[fresh]]
        step = max(1, SCORES_AT_ONCE // self.size)
        for start in range(0, len(children), step):
            if stage:
                report(stage, start, len(children))
            self._add(children[start : start + step], bases[start : start + step])

    def surround(self, graphs: Parents) -> None:
        """Add every set that is one addition, removal or swap away from a family in `graphs`."""
        self.extend(*self._with_subsets(*distinct_families(graphs)[:2]))

    def surround_commonest(self, graphs: Parents) -> None:
        """As `surround`, for as many families as a fixed amount of counting pays for."""
        children, parents, positions = distinct_families(graphs)
        affordable = max(3 * self.size, GROWTH_WORK // (self.rows.indicators.size + 2**15))
        visits = np.bincount(positions.ravel())
        commonest = np.argsort(-visits, kind="stable")[:affordable]
        self.extend(*self._with_subsets(children[commonest], parents[commonest]))
        usual = commonest[visits[commonest] * self.size >= USUAL_SHARE * positions.size]
        self._usual = children[usual], parents[usual]

    def rescored(self, rows: Rows, graph: Parents) -> Catalogue:
        """The surroundings of the usual families and of `graph`, scored on other rows."""
        fresh = Catalogue(rows, self.model, self.required)
        children, parents = self._usual
        fresh.extend(*self._with_subsets(np.append(children, np.arange(self.size)), np.vstack([parents, graph])))
        return fresh

    def choices(self, improving_only: bool = False) -> Choices:
        """`improving_only` leaves out sets known to be worse than a subset, which no best graph holds."""
        if improving_only not in self._sorted:
            kept = np.flatnonzero(self._improves | (not improving_only))
            kept = kept[np.argsort(-self.scores[kept])]
            kept = kept[np.argsort(self.children[kept].astype(np.int16), kind="stable")]
            starts = np.searchsorted(self.children[kept], np.arange(self.size + 1))
            self._sorted[improving_only] = Choices(starts, self.parents.take(kept, axis=0), self.scores[kept])
        return self._sorted[improving_only]

    def admits(self, children: Ints, parents: Parents) -> Bools:
        """Which families keep to the constraints and the limit on cells."""
        absent, sizes = parents == NO_PARENT, self.model.sizes
        allowed = (self.model.allowed[children[:, None], parents] | absent).all(axis=1)
        held = (self.required[parents, children[:, None]] & ~absent).sum(axis=1)
        cells = np.where(absent, 1.0, sizes[parents]).prod(axis=1) * sizes[children]
        return allowed & (held == self.required.sum(axis=0)[children]) & (cells <= MAX_FAMILY_CELLS)  # type: ignore[no-any-return]

    def scores_of(self, graph: Parents) -> Floats:
        """The score of each family, all of which must have been added."""
        return self.scores[np.searchsorted(self._keys, family_keys(np.arange(self.size), graph, self.size))]

    def _with_subsets(self, children: Ints, parents: Parents) -> tuple[Ints, Parents]:
        family, position = np.nonzero((parents != NO_PARENT) & ~self.required[parents, children[:, None]])
        smaller = parents[family]
        smaller[np.arange(len(family)), position] = NO_PARENT
        return np.concatenate([children, children[family]]), np.concatenate([parents, in_order(smaller)])

    def _add(self, children: Ints, bases: Parents) -> None:
        self._sorted.clear()
        scores = extension_scores(self.rows, self.model, children, bases, np.zeros_like(children))
        own = scores[np.arange(len(children)), children]
        least = np.maximum(own, self._floors[children]) - LOG_MARGIN * (1 + (self.size <= FEW_VARIABLES))
        wanted = scores > least[:, None]
        wanted[np.arange(len(children)), children] = True
        base, added = np.nonzero(wanted)
        parents = with_parent(bases[base], added, children[base])
        keys = np.concatenate([self._keys, family_keys(children[base], parents, self.size)])
        self._keys, first = np.unique(keys, return_index=True)
        self.children = np.concatenate([self.children, children[base]])[first]
        self.parents = np.concatenate([self.parents, parents]).take(first, axis=0)
        self.scores = np.concatenate([self.scores, scores[base, added]])[first]
        self._improves = np.concatenate([self._improves, scores[base, added] >= own[base]])[first]


def extension_scores(rows: Rows, model: Model, children: Ints, bases: Parents, lowest: Ints) -> Floats:
    scores = np.empty((len(children), len(model.sizes)))
    step = max(1, CELLS_PER_TASK // (rows.indicators.size + 2**14))

    def fill(start: int) -> None:
        part = slice(start, start + step)
        score_extensions(rows, model, children[part], bases[part], lowest[part], scores[part])

    in_parallel(fill, range(0, len(children), step))
    return scores


def with_parent(bases: Parents, added: Ints, children: Ints) -> Parents:
    """Each base with its added parent. Adding the child itself stands for adding nothing."""
    grown = bases.copy()
    grown[added != children, -1] = added[added != children]
    return in_order(grown)
