"""The paper's EXP oracle: a black box whose answers are remembered and counted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ppltrees.base.arrays import Bits, Bools, Floats, Ints
from ppltrees.base.errors import InputError, OracleError
from ppltrees.studies.rules import Rules
from ppltrees.trees.exact.box import ARITHMETIC_SLACK, Box
from ppltrees.trees.exact.precision import Precision

# Experiments that are run again when a box may be random, and when answers come from an earlier run.
REPEATS, RECHECKED = 12, 4


class OutOfQueries(Exception):
    """The learner asked for an experiment that the budget does not allow."""


class Refused(Exception):
    """The learner asked for a setting that is against the rules, or that the box skips."""


class Answers:
    """Answers by setting, numbered in the order received. A setting is a row of codes, one for each of `sizes`.

    `experiment` gives a new answer, or raises. This is all that a learner needs, so one may be given a view of a box.
    """

    def __init__(self, experiment: Callable[[Bits], float], sizes: Ints, budget: int, precision: Precision) -> None:
        self.sizes, self.budget, self.precision = sizes, budget, precision
        self.count = len(sizes)
        self._experiment, self._numbers = experiment, dict[bytes, int]()
        # On/off inputs take a bit each, and others a byte.
        self._packed = bool(sizes.max() <= 2)
        self._words = np.empty((64, -(-self.count // (64 if self._packed else 8))), dtype=np.uint64)
        self._answers = np.empty(64)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def answers(self) -> Floats:
        return self._answers[: len(self)]

    def settings(self, numbers: Ints | Sequence[int] | slice = slice(None)) -> Bits:
        return self._unpacked(self._words[: len(self)][numbers].view(np.uint8))

    def key(self, setting: Bits) -> bytes:
        packed = np.packbits(setting) if self._packed else setting.astype(np.uint8)
        return packed.tobytes().ljust(8 * self._words.shape[1], b"\0")

    def known_number(self, setting: Bits) -> int:
        """The number of this setting's answer, or -1 if it has not been asked."""
        return self._numbers.get(self.key(setting), -1)

    def number(self, setting: Bits) -> int:
        """The number of this setting's answer, running the experiment if it is new."""
        key = self.key(setting)
        if key not in self._numbers:
            if (count := len(self)) >= self.budget:
                raise OutOfQueries
            answer = self._experiment(setting)
            if count == len(self._answers):
                self._words, self._answers = np.tile(self._words, (2, 1)), np.tile(self._answers, 2)
            self._words[count], self._answers[count] = np.frombuffer(key, dtype=np.uint64), answer
            self._numbers[key] = count
        return self._numbers[key]

    def ask(self, setting: Bits) -> float:
        number = self.number(setting)
        return float(self._answers[number])

    def try_asking(self, setting: Bits) -> float:
        """NaN if the setting is refused, so that any comparison with the answer is false."""
        try:
            return self.ask(setting)
        except Refused:
            return math.nan

    def origin(self) -> Bits:
        """Every input at its first level or, if that is refused, the nearest setting that has been run."""
        first = np.zeros(self.count, np.uint8)
        if math.isnan(self.try_asking(first)) and len(self):
            return np.asarray(self.settings([int(self.settings().sum(axis=1).argmin())])[0])
        return first

    def matching(self, setting: Bits, among: Bits) -> Ints:
        """The numbers of the answers whose settings equal `setting` on the inputs marked in `among`."""
        wanted, mask = (np.frombuffer(self.key(each), dtype=np.uint64) for each in (setting, among * np.uint8(255)))
        return np.flatnonzero(~((self._words[: len(self)] ^ wanted) & mask).any(axis=1))

    def distinct_values(self) -> Floats:
        """The answers in rising order, less those that only rounding sets apart."""
        values = np.unique(self.answers)
        return values[np.diff(values, prepend=-np.inf) > self.precision.tolerance]

    def _unpacked(self, stored: Bits) -> Bits:
        return np.unpackbits(stored, axis=1, count=self.count) if self._packed else stored[:, : self.count].copy()


class Oracle(Answers):
    """The answers of the box itself. Those of an earlier run spare it, and repeats find out whether it is random."""

    def __init__(self, box: Box, rules: Rules, budget: int, precision: Precision) -> None:
        super().__init__(self._new_answer, rules.space.sizes, budget, precision)
        self.box, self.rules, self.space = box, rules, rules.space
        self.skipped: set[bytes] = set()
        self._remembered: dict[bytes, float] = {}
        self._gave_a_fraction = False

    @property
    def is_restricted(self) -> bool:
        return bool(self.rules or self.skipped)

    @property
    def every_setting_tried(self) -> bool:
        possible = (
            math.prod(self.sizes.tolist()) if not self.rules or self.rules.listed is None else len(self.rules.listed)
        )
        return len(self) + len(self.skipped) == possible

    def permits(self, settings: Bits) -> Bools:
        return self.rules.permits(settings) if self.rules else np.ones(len(settings), dtype=bool)

    def draw(self, count: int, random: np.random.Generator) -> Bits:
        """Uniformly random settings, among those that the rules allow."""
        if not self.rules:
            return random.integers(self.sizes, size=(count, self.count), dtype=np.uint8)
        listed = self.rules.listed
        return np.asarray(self.rules.draw(count, random) if listed is None else random.choice(listed, count), np.uint8)

    def repeat(self, numbers: Iterable[int]) -> None:
        """Run experiments again, which is not counted, to find out whether the box is random."""
        for number in () if self.box.exact else numbers:
            self._compare(self.settings([number])[0], self._answers[number])

    def remember(self, settings: Bits, answers: Floats) -> None:
        """Take over the answers of an earlier run, if a few from lowest to highest show that the box is the same."""
        answers = np.array([self.box.read(answer, row) for answer, row in zip(answers.tolist(), settings, strict=True)])
        ranks = np.unique(np.linspace(0, len(answers) - 1, min(len(answers), RECHECKED)).astype(int))
        slack = max(ARITHMETIC_SLACK * np.abs(answers).max(initial=0), self.precision.stated_tolerance)
        for row in np.argsort(answers, kind="stable")[ranks]:
            if (now := self.box(settings[row])) is not None and abs(now - answers[row]) > slack:
                raise InputError(
                    f"the earlier answers are from another oracle: for {self.box.shown(settings[row])} "
                    f"they have {answers[row]:.10g}, and it now gives {now:.10g}"
                )
        self._remembered |= zip(map(self.key, settings), answers.tolist(), strict=True)

    def paid_for(self) -> tuple[Bits, Floats]:
        """Every experiment, of this run or an earlier one, and its answer."""
        spare = {key: answer for key, answer in self._remembered.items() if key not in self._numbers}
        stored = np.frombuffer(b"".join([*self._numbers, *spare]), np.uint8).reshape(-1, 8 * self._words.shape[1])
        return self._unpacked(stored), np.array([*self.answers, *spare.values()])

    def _new_answer(self, setting: Bits) -> float:
        key = self.key(setting)
        if key in self.skipped or (self.rules and not self.rules.permits(setting[None])[0]):
            raise Refused
        if (answer := self._remembered[key] if key in self._remembered else self.box(setting)) is None:
            self.skipped.add(key)
            if len(self.skipped) > self.budget:
                raise OutOfQueries
            raise Refused
        self.precision.see(answer)
        if answer not in (0, 1) and not self._gave_a_fraction:
            self._gave_a_fraction = True
            if key not in self._remembered and not self.box.exact:
                self._remembered[key] = answer  # So that it is kept if the repeat is stopped.
                self._compare(setting, answer)
        return answer

    def _compare(self, setting: Bits, first: float) -> None:
        if (second := self.box(setting)) is None:
            return
        if abs(second - first) > max(self.precision.tolerance, ARITHMETIC_SLACK * abs(first)):
            raise OracleError(
                f"the oracle answered {first:.10g} and then {second:.10g} for {self.box.shown(setting)}. "
                "learn_tree needs exact answers; for random outcomes use explore"
            )
        self.precision.allow(abs(second - first))
