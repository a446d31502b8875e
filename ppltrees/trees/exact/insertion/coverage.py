"""Few settings that between them meet many aims, by greedy weighted set cover.

An aim is a node to expose at the target, with values for some nodes under it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bits, Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.scm.trees.probes import no_wishes, steer
from ppltrees.scm.trees.propagation import backward, forward
from ppltrees.trees.exact.insertion.partial import Partial, columns

# A node counts as exposed where its effect is this many times the answers' rounding, or half of its largest.
CLEAR_EFFECT = 1e6
# Rows that are compared at once, and how many of them are steered at each aim.
POOL, TRIES = 256, 4
# A row gets credit only for so many of the aims next in line, so that a large tree costs no more for each row.
MOST_COMPETING = 2048
# In `Aim.unplaced`: whatever the unplaced inputs are. Other values number their patterns.
ANY_PATTERN = -1


class Aim(NamedTuple):
    """Nodes are known by their place in the layout. `weight` is how likely a fault is there, and nowhere simpler."""

    top: int
    wishes: frozenset[tuple[int, int]]
    weight: float = 1.0
    unplaced: int = ANY_PATTERN


class Coverage:
    """`patterns` has a row of flips of the unplaced inputs for each number that an aim may name."""

    def __init__(self, partial: Partial, aims: Sequence[Aim], patterns: Bits, error: float) -> None:
        self.partial, self.aims, self.patterns = partial, aims, patterns
        self._clear = np.minimum(CLEAR_EFFECT * error, partial.peaks / 2)
        self._tops = np.array([aim.top for aim in aims], dtype=np.int64)
        self._wanted = np.array([aim.unplaced for aim in aims], dtype=np.int64)
        self._starts = np.cumsum([0, *(len(aim.wishes) for aim in aims)])
        self._wishes = np.array(list(chain.from_iterable(aim.wishes for aim in aims)), dtype=np.int64).reshape(-1, 2)
        self._left = np.array([aim.weight for aim in aims], dtype=np.float64)

    def credit(self, rows: Bits) -> None:
        """Count these rows as asked."""
        for start in range(0, len(rows), POOL):
            if not len(unmet := np.flatnonzero(self._left)):
                return
            self._left[unmet[self._hits(unmet, rows[start : start + POOL]).any(axis=1)]] = 0

    def rows(self, least_gain: float, random: np.random.Generator) -> Iterator[Bits]:
        """Batches, the most telling rows first, for as long as a row meets aims of this total weight."""
        queue = np.lexsort((random.random(len(self._left)), -self._left))
        tries = TRIES if len(queue) <= MOST_COMPETING else 1
        while len(queue := queue[self._left[queue] > 0]):
            wanted, unmet, queue = queue[: POOL // tries], queue[:MOST_COMPETING], queue[POOL // tries :]
            pool = self._steered(wanted.repeat(tries), random)
            hits, chosen = self._hits(unmet, pool), []
            gains = self._left[unmet] @ hits
            while gains[best := int(gains.argmax())] >= least_gain:
                chosen.append(best)
                met = np.flatnonzero(hits[:, best])
                gains -= self._left[unmet[met]] @ hits[met]
                self._left[unmet[met]] = 0
            if not chosen and self._left[wanted].max() < least_gain:
                return
            yield pool[chosen]

    def _steered(self, numbers: Ints, random: np.random.Generator) -> Bits:
        flat = self.partial.layout.flat
        wishes = no_wishes(flat, len(numbers))
        for row, number in enumerate(numbers):
            nodes, values = self._wishes[self._starts[number] : self._starts[number + 1]].T
            wishes[row, nodes] = values
        rows = self.partial.at_base(steer(flat, self._tops[numbers], wishes, 0.5, 0.7, random))
        free = random.integers(len(self.patterns), size=len(numbers))
        rows[:, self.partial.unplaced] ^= self.patterns[
            np.where(self._wanted[numbers] < 0, free, self._wanted[numbers])
        ]
        return rows

    def _hits(self, numbers: Ints, rows: Bits) -> Bools:
        """(aims, rows)"""
        flat, unplaced = self.partial.layout.flat, self.partial.unplaced
        values = forward(flat, columns(rows))
        exposed = np.abs(backward(flat, values)) >= self._clear[:, None]
        flips = rows[:, unplaced] ^ self.partial.base[unplaced]
        alike = (flips[:, None] == self.patterns).all(axis=2)
        pattern = np.where(alike.any(axis=1), alike.argmax(axis=1), len(self.patterns))
        return _hits(numbers, self._tops, self._starts, self._wishes, self._wanted, exposed, values, pattern)


@compiled
def _hits(
    numbers: Ints, tops: Ints, starts: Ints, wishes: Ints, wanted: Ints, exposed: Bools, values: Floats, pattern: Ints
) -> Bools:
    hits = np.zeros((len(numbers), len(pattern)), dtype=np.bool_)
    for position, aim in enumerate(numbers):
        for row in range(len(pattern)):
            met = exposed[tops[aim], row] and (wanted[aim] == ANY_PATTERN or wanted[aim] == pattern[row])
            wish = starts[aim]
            while met and wish < starts[aim + 1]:
                met = abs(values[wishes[wish, 0], row] - wishes[wish, 1]) < 0.5
                wish += 1
            hits[position, row] = met
    return hits
