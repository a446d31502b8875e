"""The differences between a failing and a passing setting, and the settings that lie between the two.

Such a setting is written as its `progress`: for each input that differs, how many steps it has taken from its passing
level toward its failing one. An ordered input takes a step for each level on the way, and any other takes one.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.errors import InputError, LimitError
from ppltrees.scm.domain import State
from ppltrees.studies.rules import Rules

# The steps that a failure needs, in rising order.
Cause = tuple[int, ...]

# Choosing a run takes time in proportion to the steps times the runs so far.
MAX_STEPS = 100_000


class Differences:
    """`failing` and `passing` are codes. Step s takes the difference `owner[s]` to the progress `height[s]`."""

    def __init__(self, rules: Rules, failing: Ints, passing: Ints) -> None:
        self.rules, self.space, self.failing, self.passing = rules, rules.space, failing, passing
        self.inputs = np.flatnonzero(failing != passing)
        if not len(self.inputs):
            raise InputError("the failing and passing settings are the same, so there is no difference to isolate")
        gaps = failing[self.inputs].astype(np.int64) - passing[self.inputs]
        heights = np.where([self.space.domains[each].ordered for each in self.inputs], np.abs(gaps), 1)
        if heights.sum() > MAX_STEPS:
            raise LimitError(f"the two settings are {heights.sum():,} steps apart, past the limit of {MAX_STEPS:,}")
        self.full: Ints = heights.astype(np.min_scalar_type(heights.max()))
        self.none: Ints = np.zeros_like(self.full)
        self.owner = np.repeat(np.arange(len(heights)), heights)
        self.first_step = np.concatenate([[0], heights.cumsum()])
        self.height = (np.arange(len(self.owner)) - self.first_step[self.owner] + 1).astype(self.full.dtype)
        self._strides = gaps // heights

    @property
    def steps(self) -> int:
        return len(self.owner)

    def codes(self, progress: Ints) -> Ints:
        """(rows, inputs) from (rows, differences)."""
        codes = np.tile(self.passing, (len(progress), 1))
        codes[:, self.inputs] = self.passing[self.inputs] + progress * self._strides
        return codes

    def progress(self, codes: Ints) -> Ints | None:
        """Of one setting, or None if it does not lie between the two."""
        steps = (codes[self.inputs].astype(np.int64) - self.passing[self.inputs]) // self._strides
        progress: Ints = steps.clip(0, self.full).astype(self.full.dtype)
        return progress if np.array_equal(self.codes(progress[None])[0], codes) else None

    def permits(self, progress: Ints) -> bool:
        return not self.rules or bool(self.rules.permits(self.codes(progress[None]))[0])

    def taken(self, progress: Ints) -> Bools:
        """(rows, steps): which steps each setting has taken."""
        return progress > 0 if self.steps == len(self.full) else progress[:, self.owner] >= self.height

    def with_only(self, cause: Sequence[int]) -> Ints:
        progress = self.none.copy()
        progress[self.owner[list(cause)]] = self.height[list(cause)]
        return progress

    def cause_of(self, progress: Ints) -> Cause:
        """The inverse of `with_only`."""
        return tuple((self.first_step[:-1] + progress - 1)[progress > 0].tolist())

    def short_of(self, steps: Ints | Sequence[int], progress: Ints) -> Ints:
        """The nearest setting to `progress` that has taken none of these steps."""
        lowered, steps = progress.copy(), np.asarray(steps, dtype=np.int64)
        np.minimum.at(lowered, self.owner[steps], self.height[steps] - 1)
        return lowered

    def without(self, progress: Ints) -> Ints:
        """The failing setting, with every input that has moved in `progress` put back to its passing level."""
        return np.where(progress > 0, self.none, self.full)

    def levels(self, progress: Ints) -> dict[str, State]:
        """The levels of the inputs that have moved."""
        codes, space = self.codes(progress[None])[0], self.space
        return {space.names[at]: (space.domains[at].states or ())[codes[at]] for at in self.inputs[progress > 0]}
