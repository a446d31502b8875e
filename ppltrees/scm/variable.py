"""One variable of a causal model: its states, its parents and its table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, LimitError, unknown_name

State = str | int | float | bool

MAX_TABLE_CELLS = 2**22
MAX_PARENTS = 30
# Published tables are printed to a few decimals; anything further off is a mistake.
SUM_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Variable:
    """`table` has an axis for each parent, in order, then one for the variable's own states.

    It is None only for a tree's input whose rate is unknown.
    """

    name: str
    states: tuple[State, ...]
    parents: tuple[str, ...]
    table: Floats | None
    latent: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variable) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        cells = None if self.table is None else self.table.tobytes()
        return self.name, repr(self.states), self.parents, self.latent, cells

    def known_table(self) -> Floats:
        if self.table is None:
            raise InputError(
                f"this needs the rate of input {self.name!r}, which is unknown; "
                "set the input with do, or give its rate (with_inputs, or --rate on the command line)"
            )
        return self.table

    def index_of(self, state: object) -> int:
        """A state's position. Text such as "1" also finds the state 1, as a command line needs."""
        if np.ndim(state) == 0:  # type: ignore[arg-type]
            if state in self.states:
                return self.states.index(state)
            spellings = [str(known) for known in self.states]
            if str(state) in spellings:
                return spellings.index(str(state))
        raise unknown_name("state", state, self.states, f"of {self.name!r}")


def categorical(
    name: str, states: Sequence[State], parents: Sequence[str], table: ArrayLike, latent: bool = False
) -> Variable:
    """A variable with any states. `table` has a row for each setting of the parents, the last one fastest."""
    return Variable(name, tuple(states), distinct_names("parent", parents), _numbers(name, table), latent)


def binary(name: str, parents: Sequence[str] = (), table: ArrayLike = 0.5, latent: bool = False) -> Variable:
    """A variable with states 0 and 1. `table` lists P(1) for the parent settings 00, 01, 10, 11 and so on."""
    on = _numbers(name, table).reshape(-1)
    return categorical(name, (0, 1), parents, np.stack([1 - on, on], axis=-1), latent)


def check_table_size(name: str, shape: Sequence[int]) -> None:
    """Refuse a table before it is built. `shape` counts each parent's states, then the variable's."""
    if math.prod(shape) > MAX_TABLE_CELLS or len(shape) - 1 > MAX_PARENTS:
        raise LimitError(
            f"{name!r} has {len(shape) - 1} parents and needs a table of {math.prod(shape):,} cells; "
            f"the limits are {MAX_PARENTS} and {MAX_TABLE_CELLS:,}. Split it into nested variables"
        )


def checked(variable: Variable, parent_sizes: Sequence[int]) -> Variable:
    """The variable with plain states and a read-only table of the right shape, or an error that names it."""
    name, states = variable.name, _checked_states(variable)
    shape = (*parent_sizes, len(states))
    check_table_size(name, shape)
    if variable.table is None:
        if variable.parents:
            raise InputError(f"{name!r} has parents but no table")
        return Variable(name, states, (), None, variable.latent)
    table = _numbers(name, variable.table)
    rows = math.prod(parent_sizes)
    if table.shape not in (shape, (rows, len(states)), (rows * len(states),)):
        raise InputError(
            f"the table of {name!r} needs {rows:,} rows of {len(states)} probabilities, but its shape is {table.shape}"
        )
    table = table.reshape(shape)
    if not ((table >= 0) & (table <= 1)).all():
        raise InputError(f"the table of {name!r} has an entry that is not a probability from 0 to 1")
    sums = table.sum(axis=-1, keepdims=True)
    gaps = np.abs(sums - 1)
    if gaps.max() > SUM_TOLERANCE:
        worst = int(gaps.argmax())
        raise InputError(f"row {worst + 1} of the table of {name!r} sums to {sums.flat[worst]:.6g}, not 1")
    # Rows that are right to rounding are left alone, so that saving and loading changes no bit.
    table = np.where(gaps > 1e-13, table / sums, table) + 0.0
    table.setflags(write=False)
    return Variable(name, states, distinct_names("parent", variable.parents), table, variable.latent)


def _checked_states(variable: Variable) -> tuple[State, ...]:
    states = tuple(state.item() if isinstance(state, np.generic) else state for state in variable.states)
    for state in states:
        if not isinstance(state, State) or (isinstance(state, float) and not math.isfinite(state)):
            raise InputError(f"state {state!r} of {variable.name!r} is not text, a finite number or a boolean")
    if not states or len(set(states)) < len(states):
        raise InputError(f"{variable.name!r} needs one or more distinct states, not {list(states)}")
    return states


def _numbers(name: str, table: ArrayLike) -> Floats:
    try:
        return np.array(table, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the table of {name!r} is not a rectangular array of numbers") from error
