"""The learner for logic that shares inputs: a box with only a few different answers.

The rules for a high answer and those for a low one are learned side by side, since either may be far fewer.
A side is tested where it is only just low and only just high. For a monotone box that is the dualise and advance
algorithm (Gunopulos and others 1997), and a proof.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.base.errors import LimitError
from ppltrees.base.progress import report
from ppltrees.scm.trees.logic.diagram import OFF, ON, Diagram
from ppltrees.scm.trees.logic.families import Families
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.oracle import Oracle
from ppltrees.trees.exact.relevance import Relevance
from ppltrees.trees.exact.search import search_budget
from ppltrees.trees.exact.sharing.cover import Cover, Rule
from ppltrees.trees.exact.sharing.expressions import Expression, Gate, any_of, as_tree

MOST_VALUES = 12
# Logic with more rules than this for each input is no explanation, and is given up unless the run is patient.
RULES_AN_INPUT, RULES_IF_PATIENT = 4, 100
# All the settings that are only just low are tried if they are no more than this for each rule allowed.
BOUNDARY_FOR_EACH_RULE = 10
# People write rules for the high answer, so that side gets this many times the experiments of the other.
HEAD_START = 2
# Each rule is tested in this many random settings, and each is the best of so many drawn.
TESTS_OF_A_RULE, DRAWS_FOR_EACH_TEST = 4, 8


class RuleLearner:
    def __init__(
        self, oracle: Oracle, relevance: Relevance, examples: Bits, patient: bool, random: np.random.Generator
    ) -> None:
        self.oracle, self.relevance, self.examples, self.random = oracle, relevance, examples, random
        self._rules_an_input = RULES_IF_PATIENT if patient else RULES_AN_INPUT
        self._sides = [Cover(oracle, relevance, sign) for sign in (1, -1)]
        self._side = self._sides[0]

    def learn(self, counterexample: int | None = None) -> bool:
        """A counterexample is among the oracle's answers, where each side finds it."""
        while len(self.oracle.distinct_values()) <= MOST_VALUES:
            # A side that keeps replacing its rules gets no further than one that has too many.
            most = self._most_rules
            if not (sides := [each for each in self._sides if len(each.rules) <= most and each.rules_made <= 3 * most]):
                return False
            side = self._side = min(sides, key=lambda each: each.spent * (1 if each.sign > 0 else HEAD_START))
            report("learning rules", len(side.rules), None, f"{len(self.oracle):,} experiments")
            before = len(self.oracle)
            try:
                if not side.mend() and self._passes(side):
                    return True
            except LimitError:
                self._sides.remove(side)
            side.spent += len(self.oracle) - before + 1
        return False

    def tree(self) -> Hypothesis:
        """Each higher value overrides the lower ones."""
        side = self._side
        tree: Expression = Gate((), (side.sign * side.values.min(),))
        for value, rules in self._by_value(side):
            answer = side.sign * value
            tree = Gate((any_of([rule.cube for rule in rules]), tree), (0.0, 1.0, answer, answer))
        return as_tree(tree)

    @property
    def _most_rules(self) -> int:
        return self._rules_an_input * (int((self.oracle.sizes[self.relevance.inputs] - 1).sum()) + 4)

    def _by_value(self, side: Cover) -> Iterator[tuple[float, list[Rule]]]:
        tolerance = self.oracle.precision.tolerance
        for value in np.sort(side.sign * self.oracle.distinct_values()).tolist():
            if rules := [rule for rule in side.rules if abs(rule.value - value) <= tolerance]:
                yield value, rules

    def _passes(self, side: Cover) -> bool:
        """Several faults are gathered at a time, since finding the boundary is slow for a large side."""
        faults = 0
        for rows in self._tests(side):
            for row, predicted in zip(rows, side.predict(rows), strict=True):
                faults += abs(side.sign * self.oracle.try_asking(row) - predicted) > self.oracle.precision.tolerance
                if faults > len(side.rules) // 8:
                    return False
            if faults:
                return False
        return True

    def _tests(self, side: Cover) -> Iterator[Bits]:
        oracle, random, lows = self.oracle, self.random, self._only_just_low(side)
        usage = side.usage()
        toward, away = (choose(usage, axis=1).astype(np.uint8) for choose in (np.nanargmax, np.nanargmin))
        yield np.where(lows < 0, toward, lows).astype(np.uint8)
        yield self._inside(side.rules, np.tile(away, (len(side.rules), 1)))
        yield self.examples
        rules = side.rules * (TESTS_OF_A_RULE * DRAWS_FOR_EACH_TEST)
        inside = self._inside(rules, oracle.draw(len(rules), random))
        # Where no other rule holds, a missing condition shows.
        best = side.rules_holding(inside).reshape(DRAWS_FOR_EACH_TEST, -1).argmin(axis=0)
        yield inside.reshape(DRAWS_FOR_EACH_TEST, len(best), oracle.count)[best, np.arange(len(best))]
        yield self._search(side, lows)[: max(0, oracle.budget - len(oracle))]

    def _only_just_low(self, side: Cover) -> Bits:
        """Partial settings, with -1 for a free input, that keep under some value with nothing to spare.

        Rules that the others imply are dropped on the way.
        """
        diagram = Diagram(self.relevance.inputs.tolist())
        families, reached, needed, found = Families(diagram), OFF, list[Rule](), list[dict[int, int]]()

        def either(one: int, other: int) -> int:
            return diagram.blend(one, other, ON)

        for _, rules in reversed(list(self._by_value(side))):
            rules = sorted(rules, key=lambda rule: -len(rule.conditions))
            leaves = ([diagram.leaf(*leaf) for leaf in rule.cube] for rule in rules)
            cubes = [reduce(lambda one, other: diagram.blend(one, OFF, other), each, ON) for each in leaves]
            later = list(accumulate(reversed(cubes), either, initial=OFF))[-2::-1]
            for rule, cube, rest in zip(rules, cubes, later, strict=True):
                if either(others := either(reached, rest), cube) != others:
                    reached = either(reached, cube)
                    needed.append(rule)
            primes = families.prime_implicants(diagram.negated(reached))
            found += families.some(primes, BOUNDARY_FOR_EACH_RULE * self._most_rules, self.random)
        side.keep(needed)
        rows = np.full((max(len(found), 1), self.oracle.count), -1, dtype=np.int16)
        for row, levels in zip(rows, found, strict=False):
            row[list(levels)] = list(levels.values())
        return rows  # type: ignore[return-value]

    def _inside(self, rules: list[Rule], rows: Bits) -> Bits:
        """Each row, changed as little as it takes to satisfy its rule."""
        for rule, row in zip(rules, rows, strict=True):
            for number, levels in rule.conditions.items():
                if not levels[row[number]]:
                    choices = np.flatnonzero(levels)
                    row[number] = choices[int(len(choices) * self.random.random())]
        return rows

    def _search(self, side: Cover, lows: Bits) -> Bits:
        """Random settings, those first that are new in the known inputs and would show a wrong or missing rule."""
        oracle, random, known = self.oracle, self.random, self.relevance.inputs
        budget = search_budget(len(known), oracle.count - len(known), smooth=False, rising=False)
        rows = oracle.draw(DRAWS_FOR_EACH_TEST * budget, random)
        # Low settings may be too rare to be drawn, so some are completed from the boundary.
        partial = lows[random.integers(len(lows), size=len(rows) // 2)]
        rows[1::2] = np.where(partial < 0, rows[1::2], partial)
        rows = rows[oracle.permits(rows)]
        seen = {row.tobytes() for row in oracle.settings()[:, known]}
        is_new = [not (key in seen or seen.add(key)) for key in map(np.ndarray.tobytes, rows[:, known])]  # type: ignore[func-returns-value]
        # Where two rules hold, a fault of either is hidden.
        is_hidden = side.rules_holding(rows) > 1
        return np.asarray(rows[np.lexsort((is_hidden, np.logical_not(is_new)))[:budget]])
