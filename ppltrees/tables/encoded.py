"""A table of experiments as the learners take it: state indices, and which cells were set."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Ints
from ppltrees.scm.variable import State

MISSING = -1
MAX_STATES = 100


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """`codes` and `intervened` are (rows, variables). A code is a position in the variable's states, or MISSING."""

    names: tuple[str, ...]
    states: tuple[tuple[State, ...], ...]
    codes: NDArray[np.int8]
    intervened: Bools

    @property
    def sizes(self) -> Ints:
        return np.array([len(states) for states in self.states], dtype=np.int64)
