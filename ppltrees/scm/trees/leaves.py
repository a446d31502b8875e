"""The leaves of a tree: conditions on one input, such as "threads ≥ 8" or "allocator is jemalloc"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes, Domain

# A computed value this near 0 or 1 is just that.
ROUNDING = 1e-11


class Leaf(NamedTuple):
    """`values` is P(on) at each level of the input with the number `input`."""

    input: int
    values: tuple[float, ...]

    @classmethod
    def rank(cls, input: int, levels: int = 2) -> Leaf:
        """From 0 at the first level to 1 at the last, which for an on/off input is its own value."""
        return cls(input, tuple(level / max(levels - 1, 1) for level in range(levels)))

    @classmethod
    def equal(cls, input: int, levels: int, code: int) -> Leaf:
        return cls(input, tuple(float(level == code) for level in range(levels)))

    @classmethod
    def at_least(cls, input: int, levels: int, code: int) -> Leaf:
        return cls(input, tuple(float(level >= code) for level in range(levels)))

    @classmethod
    def spanning(cls, input: int, values: Floats, near_off: float) -> tuple[Leaf, float, float]:
        """The leaf that has these values stretched from 0 to 1, and the values that its 0 and its 1 stand for."""
        off, on = sorted((float(values.min()), float(values.max())), key=lambda end: abs(end - near_off))
        shares = (values - off) / ((on - off) or 1.0)
        shares = np.where(np.abs(shares - shares.round()) < ROUNDING, shares.round(), shares) + 0.0
        return cls(input, tuple(shares.tolist())), off, on

    @property
    def opposite(self) -> Leaf:
        return Leaf(self.input, tuple(1 - value for value in self.values))

    @property
    def is_logical(self) -> bool:
        return set(self.values) <= {0, 1}

    @property
    def is_rank(self) -> bool:
        return self == Leaf.rank(self.input, len(self.values))

    def words(self, name: str, domain: Domain, negated: bool = False) -> str:
        """The condition, or its opposite, for an input of this name and domain."""
        if not self.is_logical or len(set(self.values)) == 1:
            return f"{'NOT ' * negated}{'rank' if self.is_rank else 'level'} of {name}"
        holds = [bool(value) != negated for value in self.values]
        if domain.on_state is not None:
            return name if holds[domain.on_state] else f"NOT {name}"
        levels = [str(level) for level in domain.states or ()]
        if domain.ordered and holds == sorted(holds):
            return f"{name} ≥ {levels[holds.index(True)]}"
        if domain.ordered and holds == sorted(holds, reverse=True):
            return f"{name} < {levels[holds.index(False)]}"
        chosen = [level for level, held in zip(levels, holds, strict=True) if held]
        if len(chosen) == len(levels) - 1 > 1:
            return f"{name} is not {levels[holds.index(False)]}"
        return f"{name} is {' or '.join(chosen)}"


def conditions_on(input: int, domain: Domain) -> list[Leaf]:
    """That an input is each of its levels or, if it is ordered, at least each, and also its rank."""
    if domain.size == 2:
        return [Leaf.rank(input)]
    if not domain.ordered:
        return [Leaf.equal(input, domain.size, code) for code in range(domain.size)]
    return [*(Leaf.at_least(input, domain.size, code) for code in range(1, domain.size)), Leaf.rank(input, domain.size)]


class LeafReader:
    """Turns (rows, inputs) codes into the (leaves, rows) values that propagation takes."""

    def __init__(self, leaves: Sequence[Leaf]) -> None:
        self._inputs = np.array([leaf.input for leaf in leaves], dtype=np.int64)
        self._starts = np.cumsum([0, *(len(leaf.values) for leaf in leaves)])[:-1, None]
        self._values = np.array([value for leaf in leaves for value in leaf.values])
        self._plain = all(leaf == (position, (0, 1)) for position, leaf in enumerate(leaves))

    def __call__(self, codes: Codes) -> Floats:
        if self._plain and codes.shape[1] == len(self._inputs):
            return np.ascontiguousarray(codes.T, dtype=np.float64)
        return np.ascontiguousarray(self._values[self._starts + codes.T[self._inputs]])
