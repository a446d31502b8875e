"""Experiments at the tree's own decision boundaries, where its rare faults are and where unplaced inputs may act.

A smooth table, with no two entries alike, lets a fault show in most rows, so a few are enough. Logic gates and rounded
answers hide faults, so there the entries are tested one by one. Each row tests the unplaced inputs too.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Bits, Floats
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.trees.probes import boundary_settings
from ppltrees.trees.exact.insertion.coverage import ANY_PATTERN, Aim, Coverage
from ppltrees.trees.exact.insertion.partial import Partial
from ppltrees.trees.exact.insertion.regrouping import likeness
from ppltrees.trees.exact.insertion.rivals import NEGLIGIBLE, SOME_FLIPPED, Rivals
from ppltrees.trees.exact.oracle import Answers
from ppltrees.trees.exact.search import search_budget, search_patterns

# A row is asked for if the aims that it meets weigh this much. Plain rising ANDs and ORs, as in a fault tree, seldom
# stand beside an odd table, so there only the simplest aims are worth a row.
LEAST_GAIN, LEAST_GAIN_IF_RISING = 0.15, 0.9
# The most rows for each logic gate, which matters only in very wide ones.
ROWS_A_GATE, ROWS_A_GATE_IF_RISING = 64, 4
# Random rows at the boundaries for each logic gate, for the faults that no aim foresees.
SPARE_ROWS_A_GATE = 2
# Up to this many unplaced inputs are tried in every pattern. More are tried all flipped, and then at random.
MOST_ENUMERATED = 3
# Rows with every unplaced input flipped that go first, since most of the time some input is still to be found.
QUICK_ROWS = 4
ROWS_AT_ONCE = 64


class Challenges:
    def __init__(self, partial: Partial, oracle: Answers, degree: int, random: np.random.Generator) -> None:
        self.partial, self.oracle, self.degree, self.random = partial, oracle, degree, random
        self.flat, draft, alike = partial.layout.flat, partial.draft, likeness(oracle)
        gates = draft.order()[:-1]
        tied = [gate for gate in gates if np.diff(np.sort(draft.tables[gate][0], None)).min() <= alike]
        self.smooth, self.hiding_gates = not tied, set(gates if oracle.precision.rounded else tied)

    def batches(self, upcoming: Bits, shape_unknown: bool) -> Iterator[Bits]:
        """Rows to ask, those likeliest to show a fault first. The `upcoming` examples test some nodes anyway."""
        partial, unplaced = self.partial, len(self.partial.unplaced)
        patterns = (
            parent_settings(unplaced)[:0:-1] if 0 < unplaced <= MOST_ENUMERATED else np.ones((1, unplaced), np.uint8)
        )
        if unplaced:
            yield np.where(partial.placed, boundary_settings(self.flat, QUICK_ROWS, self.random), 1 - partial.base)
        if unplaced or shape_unknown:
            yield from self._each_node(patterns, upcoming)
        # Part of the search goes first, since the entries are best tested once every input is in the tree.
        early = 2 * (partial.size + unplaced.bit_length())
        if unplaced > MOST_ENUMERATED:
            yield from self._search(early)
        if shape_unknown:
            yield from self._each_entry(patterns)
        if unplaced > MOST_ENUMERATED:
            smooth = self.smooth and len(self.oracle.distinct_values()) > 2
            yield from self._search(max(search_budget(partial.size, unplaced, smooth, self._rising) - early, 0))

    def of_placed(self) -> Iterator[Bits]:
        """Tests of the placed inputs alone."""
        at_base = np.zeros((1, len(self.partial.unplaced)), np.uint8)
        yield from self._each_node(at_base, self.oracle.settings(slice(0)))
        yield from self._each_entry(at_base)

    def _each_node(self, patterns: Bits, upcoming: Bits) -> Iterator[Bits]:
        """Every node exposed while it is on and while it is off. A tree with none has only its root."""
        root, flipping = len(self.partial.layout.nodes) - 1, patterns.any()
        sites = [(node, frozenset([(node, value)])) for node in self.flat.parents.tolist() for value in (0, 1)]
        numbers = range(len(patterns)) if flipping else [ANY_PATTERN]
        aims = [
            Aim(*site, SOME_FLIPPED if number > 0 else 1.0, number)
            for site in sites or [(root, frozenset())]
            for number in numbers
        ]
        coverage = Coverage(self.partial, aims, patterns, self.oracle.precision.error)
        # The answers that a smooth table was fitted to cannot also test it.
        fitted = [number for step in self.partial.steps() for number in step.evidence.tolist()] if self.smooth else []
        coverage.credit(np.vstack([upcoming, self.oracle.settings(np.setdiff1d(np.arange(len(self.oracle)), fitted))]))
        return coverage.rows(SOME_FLIPPED / 2, self.random)

    def _each_entry(self, patterns: Bits) -> Iterator[Bits]:
        if not self.hiding_gates:
            return
        plain, flipping, gates = self.smooth or self._rising, bool(patterns.any()), len(self.hiding_gates)
        spare = self.partial.at_base(boundary_settings(self.flat, SPARE_ROWS_A_GATE * gates * (not plain), self.random))
        spare[:, self.partial.unplaced] ^= self.random.choice(patterns, len(spare))
        yield spare
        rivals = Rivals(self.partial, likeness(self.oracle), self.degree)
        aims = rivals.aims(self.hiding_gates, len(patterns) * flipping, LEAST_GAIN if plain else NEGLIGIBLE)
        coverage = Coverage(self.partial, aims, patterns, self.oracle.precision.error)
        coverage.credit(self.oracle.settings())
        left = (gates + 2) * (ROWS_A_GATE_IF_RISING if plain else ROWS_A_GATE) * (1 + flipping)
        for rows in coverage.rows(LEAST_GAIN_IF_RISING if plain else LEAST_GAIN, self.random):
            yield rows[:left]
            if (left := left - len(rows)) <= 0:
                return

    def _search(self, budget: int) -> Iterator[Bits]:
        """Random patterns of the unplaced inputs, for any that act only together."""
        unplaced = self.partial.unplaced
        # Past a few times the number of settings, every row would be a repeat.
        patterns = search_patterns(min(budget, 8 << min(self.oracle.count, 32)), len(unplaced), self.random)
        for start in range(0, len(patterns), ROWS_AT_ONCE):
            block = patterns[start : start + ROWS_AT_ONCE]
            rows = boundary_settings(self.flat, len(block), self.random)
            rows[:, unplaced] = block
            # This search has no natural end, so it gives way to the user's budget.
            yield rows[: max(0, self.oracle.budget - len(self.oracle))]

    @cached_property
    def _rising(self) -> bool:
        """Whether the tree has only two-parent gates, and every input only ever raises the answer."""
        draft, alike = self.partial.draft, likeness(self.oracle)
        if np.diff(self.flat.parent_start).max() > 2:
            return False
        direction: dict[int, float] = {draft.root: 1.0}
        for gate in reversed(draft.order()):
            for axis, parent in enumerate(draft.parents[gate]):
                slopes: Floats = np.diff(draft.tables[gate][0], axis=axis) / np.ptp(draft.tables[gate][0])
                direction[parent] = direction[gate] * np.sign(slopes.sum())
                if slopes.min() < -alike and slopes.max() > alike:
                    return False
        return all(sign > 0 for node, sign in direction.items() if node < draft.inputs)
