"""The values that a variable or an input can take, and the one place where their spellings are matched."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.base.names import tidied

State = str | int | float | bool
# A column as the package computes with it: positions among the states, or the numbers themselves.
Codes = NDArray[Any]

# The code of a missing state. A missing number is NaN.
MISSING = -1
_OFF = ("0", "0.0", "0,0", "false", "off", "no")
_ON = ("1", "1.0", "1,0", "true", "on", "yes")
SPELLINGS = {**dict.fromkeys(_OFF, 0), **dict.fromkeys(_ON, 1)}


@dataclass(frozen=True)
class Domain:
    """Unordered `states`, `ordered` levels or, with no states, any number.

    With `cuts` the states are ranges of numbers, each including its upper end, and a number finds its range.
    """

    states: tuple[State, ...] | None = None
    ordered: bool = False
    cuts: tuple[float, ...] = ()

    @classmethod
    def of(cls, states: Domain | Iterable[State], name: str, ordered: bool = False) -> Domain:
        """A domain of plain and distinct states, or an error that names the variable."""
        if isinstance(states, Domain):
            return states
        if not isinstance(states, Iterable):
            raise InputError(f"the states of {name!r} must be a list, not {states!r}")
        plain = tuple(state.item() if isinstance(state, np.generic) else state for state in states)
        for state in plain:
            if not isinstance(state, State) or (isinstance(state, float) and not math.isfinite(state)):
                raise InputError(f"state {state!r} of {name!r} is not text, a finite number or a boolean")
        if not plain or len(set(plain)) < len(plain):
            raise InputError(f"{name!r} needs one or more distinct states, not {list(plain)}")
        return cls(plain, ordered)

    @classmethod
    def binned(cls, cuts: Sequence[float]) -> Domain:
        shown = [f"{cut:.15g}" for cut in cuts]
        between = (f"{low} to {high}" for low, high in pairwise(shown))
        return cls((f"up to {shown[0]}", *between, f"above {shown[-1]}"), True, tuple(map(float, cuts)))

    @property
    def is_discrete(self) -> bool:
        return self.states is not None

    @property
    def size(self) -> int:
        """How many states there are, which is 0 for numbers."""
        return len(self.states or ())

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """What each state counts for in a sum: its own number, or 0 and 1 for off and on. None for other text."""
        spelled = [number for state in self.states or () if (number := as_number(state)) is not None]
        if self.states is not None and len(spelled) == self.size:
            return tuple(spelled)
        return None if self.on_state is None else (float(self.on_state == 0), float(self.on_state == 1))

    @cached_property
    def on_state(self) -> int | None:
        """Of two states that are spelled as on and off, the position of the one that is on."""
        meanings = [SPELLINGS.get(_folded(state)) for state in self.states or ()]
        return meanings.index(1) if meanings in ([0, 1], [1, 0]) else None

    def code(self, value: object, name: str) -> Any:
        """A state's position, or the number itself."""
        if (code := self._code(value)) is not None:
            return code
        if self.states is None:
            raise InputError(f"{name!r} takes a finite number, not {value!r}")
        raise unknown_name("state", value, self.states, f"of {name!r}")

    def encode(self, column: pd.Series[Any], missing: bool = False) -> Codes:
        """The code of each cell. A blank one is an error, unless it may be `missing`."""
        rows, distinct = pd.factorize(column if column.dtype.kind in "biuf" else column.astype(object))
        codes = [self._code(value) for value in distinct.tolist()]
        wrong = np.array([*(code is None for code in codes), not missing])[rows]
        if wrong.any():
            row = int(wrong.argmax())
            found = "is blank" if rows[row] < 0 else f"holds {str(distinct[rows[row]])!r}"
            raise InputError(f"row {row + 1} of column {column.name!r} {found}; use {self._accepted}")
        return np.array([*codes, MISSING if self.is_discrete else np.nan], dtype=self.dtype)[rows]

    def decode(self, codes: Codes) -> Any:
        """Numbers and booleans as a plain array; text as a categorical, which keeps the declared order."""
        if self.states is None:
            return codes
        if len(set(map(type, self.states))) == 1 and not isinstance(self.states[0], str):
            return np.array(self.states)[codes]
        return pd.Categorical.from_codes(codes, categories=pd.Index(self.states), ordered=self.ordered)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The smallest type that holds every code."""
        return np.min_scalar_type(-self.size) if self.is_discrete else np.dtype(np.float64)

    def _code(self, value: Any) -> int | float | None:
        if hasattr(value, "item") and np.ndim(value) == 0:  # A NumPy or torch scalar.
            value = value.item()
        if not isinstance(value, State):
            return None
        number = as_number(value)
        if self.states is None:
            return number
        for spelling in (value, str(value), _folded(value), number):
            if len(positions := self._positions.get(spelling, [])) == 1:
                return positions[0]
        if self.cuts and number is not None:
            return int(np.searchsorted(self.cuts, number))
        if self.on_state is not None and _folded(value) in SPELLINGS:
            return self.on_state if SPELLINGS[_folded(value)] else 1 - self.on_state
        return None

    @cached_property
    def _positions(self) -> dict[object, list[int]]:
        """The states that each spelling could mean. A state's own spelling means it alone."""
        positions: dict[object, list[int]] = defaultdict(list)
        for position, state in enumerate(self.states or ()):
            positions[_folded(state)].append(position)
        for spell in (str, lambda state: state):
            positions.update({spell(state): [position] for position, state in enumerate(self.states or ())})
        return dict(positions)

    @property
    def _accepted(self) -> str:
        if self.states is None:
            return "finite numbers"
        return "0/1, true/false, on/off or yes/no" if self.on_state is not None else f"one of {listed(self.states)}"


NUMBERS = Domain()
ON_OFF = Domain((0, 1))


def ordered(levels: Iterable[State]) -> Domain:
    """Levels in rising order, such as versions."""
    return Domain.of(levels, "ordered levels", ordered=True)


def _folded(value: object) -> str:
    return tidied(str(value)).casefold()


def as_number(value: State) -> float | None:
    """The finite number that a value is or spells."""
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
