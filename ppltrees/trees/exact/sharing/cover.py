"""A box as the highest of its rules: each is an AND of conditions, under which the answer is at least some value.

With two values that is a DNF. An answer that no rule accounts for is generalised to a prime implicant, as in Angluin's
learner for monotone DNF (1988). With the `sign` reversed the same learns the rules under which the answer is low.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bits, Bools, Floats
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.trees.exact.oracle import Oracle
from ppltrees.trees.exact.relevance import Relevance, Test, boundary

# For each input that a rule reads, the levels that satisfy it.
Conditions = dict[int, Bools]


class Rule(NamedTuple):
    conditions: Conditions
    value: float

    @property
    def cube(self) -> frozenset[Leaf]:
        return frozenset(Leaf(number, tuple(map(float, levels))) for number, levels in self.conditions.items())


def satisfying(conditions: Conditions, rows: Bits) -> Bools:
    holds = np.ones(len(rows), dtype=bool)
    for number, levels in conditions.items():
        holds &= levels[rows[:, number]]
    return holds


class Cover:
    """Values here are the answers times `sign`. `spent` counts the experiments that this side has asked for."""

    def __init__(self, oracle: Oracle, relevance: Relevance, sign: int) -> None:
        self.oracle, self.relevance, self.sign = oracle, relevance, sign
        self.rules: list[Rule] = []
        self.spent = self.rules_made = 0
        self._known = np.empty(0)

    @property
    def values(self) -> Floats:
        return self.sign * self.oracle.answers

    def predict(self, rows: Bits) -> Floats:
        return self._highest(self.rules, rows).clip(float(self.values.min()))

    def rules_holding(self, rows: Bits) -> Floats:
        return sum((satisfying(rule.conditions, rows).astype(float) for rule in self.rules), np.zeros(len(rows)))

    def mend(self) -> bool:
        """Drop the rules that an answer refutes, or add one for an answer that has none. False if all answers fit."""
        oracle, tolerance = self.oracle, self.oracle.precision.tolerance
        self._known = np.append(self._known, self._highest(self.rules, oracle.settings(slice(len(self._known), None))))
        errors = np.maximum(self._known, self.values.min()) - self.values
        if len(refuting := np.flatnonzero(errors > tolerance)):
            rows, values = oracle.settings(refuting), self.values[refuting] + tolerance
            self.keep(rule for rule in self.rules if not satisfying(rule.conditions, rows)[values < rule.value].any())
        elif errors.min() < -tolerance:
            # The highest first, since its rule may account for lower ones' settings too.
            number = int(np.where(errors < -tolerance, self.values, -np.inf).argmax())
            rows, rule = oracle.settings(), self._generalised(oracle.settings([number])[0], self.values[number])
            self.rules.append(rule)
            self._known, self.rules_made = np.maximum(self._known, self._highest([rule], rows)), self.rules_made + 1
        return bool(np.abs(errors).max() > tolerance)

    def keep(self, rules: Iterable[Rule]) -> None:
        self.rules, self._known = list(rules), np.empty(0)

    def usage(self) -> Floats:
        """(inputs, levels): how many rules each level helps to satisfy. Levels that an input lacks have NaN."""
        sizes = self.oracle.sizes
        counts = np.where(np.arange(sizes.max()) < sizes[:, None], 0.0, np.nan)
        for rule in self.rules:
            for number, levels in rule.conditions.items():
                counts[number, : len(levels)] += levels
        # All else equal, a higher level is taken to raise the answer.
        return np.asarray(counts + self.sign * np.arange(sizes.max()) / (4 * sizes.max()))

    def _highest(self, rules: list[Rule], rows: Bits) -> Floats:
        highest = np.full(len(rows), -np.inf)
        for rule in rules:
            highest[satisfying(rule.conditions, rows) & (highest < rule.value)] = rule.value
        return highest

    def _generalised(self, setting: Bits, value: float) -> Rule:
        oracle, least = self.oracle, value - self.oracle.precision.tolerance

        def holds(row: Bits) -> bool:
            return self.sign * oracle.try_asking(row) >= least

        setting, usage = self.relevance.simplified(setting, holds), self.usage()
        setting, moved, needed = self._walk(setting, np.nanargmin(usage, axis=1).astype(np.uint8), least, holds)
        conditions: Conditions = {}
        for number in self.relevance.inputs.tolist():
            level, counts = setting[number], usage[number, : oracle.sizes[number]].round()
            if len(counts) > 2:
                conditions[number] = self._levels_that_hold(setting, number, holds)
            elif number in needed:
                conditions[number] = np.arange(2) == level
            # An input that has only ever been needed the other way round is tested only if some answer calls for it.
            elif number not in moved and (counts[level] or not counts.any()):
                conditions[number] = self._levels_that_hold(setting, number, holds)
        conditions = {number: levels for number, levels in conditions.items() if not levels.all()}
        return Rule(self._consistent(conditions, setting, least, holds), value)

    def _walk(self, setting: Bits, away: Bits, least: float, holds: Test) -> tuple[Bits, set[int], set[int]]:
        """Move inputs `away` from where rules hold, until one rule is left. Also those that moved, or could not."""
        pending, size = [each for each in self.relevance.inputs.tolist() if setting[each] != away[each]], 1
        moved, needed = set[int](), set[int]()
        while pending:
            group, trial = pending[:size], setting.copy()
            trial[group] = away[group]
            is_covered = self._highest(self.rules, trial[None])[0] >= least
            if not is_covered and holds(trial):
                moved.update(group)
                setting, pending, size = trial, pending[size:], 2 * size
            elif len(group) > 1:
                size = 1
            else:
                needed.update(() if is_covered else group)
                pending = pending[1:]
        return setting, moved, needed

    def _levels_that_hold(self, setting: Bits, number: int, holds: Test) -> Bools:
        """Those of an ordered input are taken to be a range, whose ends are bisected."""
        levels, own = np.arange(self.oracle.sizes[number]), int(setting[number])

        def fails(level: int) -> bool:
            row = np.where(np.arange(len(setting)) == number, level, setting).astype(np.uint8)
            return level != own and not holds(row) and not np.isnan(self.oracle.try_asking(row))

        if not self.oracle.space.domains[number].ordered:
            return ~np.array(list(map(fails, levels.tolist())))
        down, up = range(own, -1, -1), range(own, len(levels))
        below, above = (bisect_left(way, True, key=fails) if fails(way[-1]) else len(way) for way in (down, up))
        return (levels > own - below) & (levels < own + above)

    def _consistent(self, conditions: Conditions, setting: Bits, least: float, holds: Test) -> Conditions:
        """Narrowed until no answer refutes them, and then without any that no answer calls for."""
        while True:
            low = self.oracle.settings(np.flatnonzero(self.values < least))
            if not len(refuting := low[satisfying(conditions, low)]):
                break
            nearest = refuting[(refuting != setting).sum(axis=1).argmin()]
            number = boundary(setting, nearest, holds)[0]
            levels, own, wrong = np.arange(self.oracle.sizes[number]), int(setting[number]), int(nearest[number])
            beyond = (
                (levels - wrong) * (wrong - own) >= 0 if self.oracle.space.domains[number].ordered else levels == wrong
            )
            conditions[number] = conditions.get(number, True) & ~beyond
            self.relevance.add([number])
        broken = {number: ~levels[low[:, number]] for number, levels in conditions.items()}
        count = sum(broken.values(), np.zeros(len(low), dtype=np.int64))
        for number in list(conditions):
            if not (broken[number] & (count == 1)).any():
                count -= broken[number]
                del conditions[number]
        return conditions
