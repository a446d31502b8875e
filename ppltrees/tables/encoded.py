"""A table of experiments as the learners take it: state indices, and which cells were set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.scm.domain import State

MISSING = -1
MAX_STATES = 100


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """`codes` and `intervened` are (rows, variables). A code is a position in the variable's states, or MISSING."""

    names: tuple[str, ...]
    states: tuple[tuple[State, ...], ...]
    codes: NDArray[np.int8]
    intervened: Bools

    @cached_property
    def sizes(self) -> Ints:
        return np.array([len(states) for states in self.states], dtype=np.int64)

    @cached_property
    def state_counts(self) -> list[Ints]:
        """For each variable, (2, states): how often each state was observed, and how often it was set."""
        cells = (self.codes + 1).view(np.uint8).T.copy() | self.intervened.view(np.uint8).T << 7
        counts = [np.bincount(column, minlength=256).reshape(2, 128) for column in cells]
        return [each[:, 1 : size + 1] for each, size in zip(counts, self.sizes, strict=True)]

    @cached_property
    def frequencies(self) -> list[Floats]:
        """Each variable's distribution where it was not set, with one extra count for each state."""
        return [(observed + 1) / (observed + 1).sum() for observed, _ in self.state_counts]

    @property
    def missing_cells(self) -> int:
        return self.codes.size - sum(int(counts.sum()) for counts in self.state_counts)

    def varying(self, unless_set: bool = False) -> Bools:
        """Which variables show two states or more; with `unless_set`, in the rows that left them alone."""
        seen = [counts[0] if unless_set else counts.sum(axis=0) for counts in self.state_counts]
        return np.array([np.count_nonzero(counts) > 1 for counts in seen])
