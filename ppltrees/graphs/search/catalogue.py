"""The parent sets scored so far. It grows around the sets that a search or a chain visits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.progress import report
from ppltrees.graphs.parent_sets import (
    NO_PARENT,
    Parents,
    distinct_families,
    family_keys,
    from_adjacency,
    joined,
    membership,
    toggled,
    trimmed,
)
from ppltrees.graphs.scores.weights import FamilyWeights

# A set whose log weight is this far below a subset's is dropped. With few variables, twice as far.
LOG_MARGIN = 7.5
FEW_VARIABLES = 14
# Trying every swap of one parent for another takes a base for each parent, so larger families only gain and lose one.
MOST_PARENTS_SWAPPED = 5
SCORES_AT_ONCE = 2**21
# The arithmetic that one round of warm-up may spend on growth.
GROWTH_WORK = 2**27
# A family in this share of the warm-up's graphs is scored again whenever the missing cells are redrawn.
USUAL_SHARE = 0.01
LEAST_BLANKET_SHARE = 0.05


class Choices(NamedTuple):
    """Variable v's parent sets are rows starts[v] to starts[v + 1], best first."""

    starts: Ints
    parents: Parents
    scores: Floats


class Entries(NamedTuple):
    """A row for each set. `improves` is False for one known to be worse than a subset, which no best graph holds."""

    keys: NDArray[np.uint64]
    children: Ints
    parents: Parents
    scores: Floats
    improves: Bools
    is_estimate: Bools

    def take(self, rows: Ints | Bools) -> Entries:
        return Entries(*(column[rows] for column in self))  # type: ignore[arg-type]

    def merged(self, newer: Entries) -> Entries:
        """In the order of the keys. An exact score stands, and of two estimates the newer does."""
        pairs: list[Any] = list(zip(newer, self, strict=True))
        columns: list[Any] = [joined(pair) if pair[0].ndim == 2 else np.concatenate(pair) for pair in pairs]
        both = Entries(*columns)
        order = np.lexsort((both.is_estimate, both.keys))
        firsts = np.flatnonzero(np.diff(both.keys[order], prepend=~both.keys[order[:1]]))
        return both.take(order[firsts])._replace(improves=np.logical_and.reduceat(both.improves[order], firsts))


class Catalogue:
    def __init__(self, weights: FamilyWeights) -> None:
        self.weights, self.size = weights, weights.size
        self.smallest_graph = from_adjacency(weights.constraints.required)
        none = np.empty(0, dtype=np.int64)
        self.entries = Entries(none.astype(np.uint64), none, self.smallest_graph[:0], np.empty(0), none > 0, none > 0)
        self._extended = self.entries
        self._sorted: dict[bool, Choices] = {}
        self._usual: tuple[Ints, Parents] = none, self.entries.parents
        self._floors = np.full(self.size, -np.inf)
        self._focus: tuple[Bools, Floats] | None = None
        self._optional: Bools | None = None
        self.forget(np.ones(self.size, dtype=bool))

    def forget(self, children: Bools) -> None:
        """Start again for these variables, whose weights have changed."""
        self.entries, self._extended = (each.take(~children[each.children]) for each in (self.entries, self._extended))
        self._floors[children], self._focus, self._optional = -np.inf, None, None
        self.extend(np.flatnonzero(children), self.smallest_graph[children])
        self._floors = self.scores_of(self.smallest_graph)

    @property
    def optional(self) -> Bools:
        """(child, parent): the variables that may join its required parents, and that no score has screened out."""
        if self._optional is None:
            free = ~membership(self.smallest_graph, self.size)
            weights = self.weights.neighbours(np.arange(self.size), self.smallest_graph, free)
            self._optional = np.isfinite(weights) & ~np.eye(self.size, dtype=bool)
        return self._optional

    def extend(self, children: Ints, bases: Parents, stage: str = "") -> None:
        """Add each base, each with one more parent and, if it is large, each with one less."""
        keys, first = np.unique(family_keys(children, bases, self.size), return_index=True)
        fresh = first[~np.isin(keys, self._extended.keys, assume_unique=True)]
        fresh = fresh[np.argsort(children[fresh], kind="stable")]
        step = max(1, SCORES_AT_ONCE // self.size)
        for start in range(0, len(fresh), step):
            if stage:
                report(stage, start, len(fresh))
            self._add(children[fresh[start : start + step]], trimmed(bases[fresh[start : start + step]]))

    def surround(self, graphs: Parents) -> None:
        """Add every set that is one addition, removal or swap away from a family in `graphs`."""
        self.extend(*self._with_subsets(*distinct_families(graphs)[:2]))

    def surround_commonest(self, graphs: Parents) -> None:
        """As `surround`, for as many families as a fixed amount of work pays for."""
        children, parents, positions = distinct_families(graphs)
        visits = np.bincount(positions.ravel())
        commonest = np.argsort(-visits, kind="stable")
        affordable = np.searchsorted(np.cumsum(self.weights.costs[children[commonest]]), GROWTH_WORK)
        commonest = commonest[: max(3 * self.size, int(affordable))]
        self.extend(*self._with_subsets(children[commonest], parents[commonest]))
        usual = commonest[visits[commonest] >= USUAL_SHARE * len(positions.reshape(-1, self.size))]
        self._usual = children[usual], parents[usual]

    def verify(self, graphs: Parents, most: int) -> float:
        """Score exactly the `most` commonest families of `graphs` that had only estimates.

        Returns the largest share of the graphs that any variable's corrections would move.
        """
        children, parents, positions = distinct_families(graphs)
        rows, shares = self._rows_of(children, parents), np.bincount(positions.ravel()) * self.size / positions.size
        doubtful = np.flatnonzero(self.entries.is_estimate[rows])
        doubtful = doubtful[np.argsort(-shares[doubtful], kind="stable")[:most]]
        if not len(doubtful):
            return 0.0
        exact = self.weights.of(children[doubtful], parents[doubtful])
        moved = shares[doubtful] * -np.expm1(-np.abs(exact - self.entries.scores[rows[doubtful]]))
        self.entries.scores[rows[doubtful]], self.entries.is_estimate[rows[doubtful]] = exact, False
        self._sorted.clear()
        return float(np.bincount(children[doubtful], moved).max())

    def rescored(self, weights: FamilyWeights, graph: Parents) -> Catalogue:
        """The surroundings of the usual families and of `graph`, under other weights."""
        fresh, (children, parents) = Catalogue(weights), self._usual
        fresh.extend(*self._with_subsets(np.append(children, np.arange(self.size)), joined([parents, graph])))
        return fresh

    def focus(self, shares: Floats, scores: Floats) -> None:
        """Stop offering sets that beat each variable's present `scores` by far, yet reach outside its Markov blanket.

        Such a set holds effects of the variable. Turning those edges brings it only parents from the blanket, and
        passing over the rest is most of a move's work. `shares`, (cause, effect), is how often each edge is held.
        """
        linked = shares + shares.T + shares @ shares.T > LEAST_BLANKET_SHARE
        self._focus = np.column_stack([linked, np.ones(self.size, dtype=bool)]), scores + 2 * LOG_MARGIN
        self._sorted.clear()

    def choices(self, improving_only: bool = False) -> Choices:
        if improving_only not in self._sorted:
            _, children, parents, scores, improves, _ = self.entries
            kept = np.flatnonzero((improves | (not improving_only)) & (scores > -np.inf))
            if self._focus is not None:
                blankets, ceilings = self._focus
                high = kept[scores[kept] > ceilings[children[kept]]]
                strange = high[~blankets[children[high, None], parents[high]].all(axis=1)]
                kept = np.setdiff1d(kept, strange, assume_unique=True)
            kept = kept[np.argsort(-scores[kept])]
            kept = kept[np.argsort(children[kept].astype(np.int16), kind="stable")]
            starts = np.searchsorted(children[kept], np.arange(self.size + 1))
            self._sorted[improving_only] = Choices(starts, parents.take(kept, axis=0), scores[kept])
        return self._sorted[improving_only]

    def admits(self, children: Ints, parents: Parents) -> Bools:
        """Which families keep to the constraints."""
        absent, constraints = parents == NO_PARENT, self.weights.constraints
        allowed = (constraints.allowed[parents, children[:, None]] | absent).all(axis=1)
        held = (constraints.required[parents, children[:, None]] & ~absent).sum(axis=1)
        return np.asarray(allowed & (held == constraints.required.sum(axis=0)[children]))

    def scores_of(self, graph: Parents) -> Floats:
        """The score of each family, all of which must have been added."""
        return self.entries.scores[self._rows_of(np.arange(self.size), graph)]

    def _rows_of(self, children: Ints, parents: Parents) -> Ints:
        return np.searchsorted(self.entries.keys, family_keys(children, parents, self.size))

    def _with_subsets(self, children: Ints, parents: Parents) -> tuple[Ints, Parents]:
        held = parents != NO_PARENT
        small = held.sum(axis=1, keepdims=True) <= MOST_PARENTS_SWAPPED
        family, position = np.nonzero(held & small & ~self.weights.constraints.required[parents, children[:, None]])
        smaller = toggled(parents[family], parents[family, position], children[family])
        return np.concatenate([children, children[family]]), joined([parents, smaller])

    def _add(self, children: Ints, bases: Parents) -> None:
        held, rows = membership(bases, self.size), np.arange(len(children))
        large = held.sum(axis=1, keepdims=True) > MOST_PARENTS_SWAPPED
        scores = self.weights.neighbours(children, bases, large | ~held)
        own = scores[rows, children]
        least = np.maximum(own, self._floors[children]) - LOG_MARGIN * (1 + (self.size <= FEW_VARIABLES))
        # A subset is kept however poor, because an order that turns an edge round has to make do with it.
        wanted = (scores > least[:, None]) | (held & (scores > -np.inf))
        wanted[rows, children] = True
        base, change = np.nonzero(wanted)
        parents, is_own = toggled(bases[base], change, children[base]), change == children[base]
        is_estimate = ~is_own & self.weights.estimated[children[base]]
        improves = (scores[base, change] >= own[base]) | held[base, change]
        keys = family_keys(children[base], parents, self.size)
        added = Entries(keys, children[base], parents, scores[base, change], improves, is_estimate)
        self.entries, self._extended = self.entries.merged(added), self._extended.merged(added.take(is_own))
        self._sorted.clear()
