"""Naming a gate from its table."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.scm.builders import parent_settings

# A table whose entries are all this near its two ends, as a share of its range, has its logic read off directly.
NEAR_AN_END = 0.3
# An operand that moves a gate by less than this share is not said to be needed, nor to be enough.
WEAKEST_NAMED_CAUSE = 0.2
# A named form has to give each entry to within this share of the range.
CLOSE_FIT = 0.02
# Wider tables have too many conjunctions to search, or to read.
WIDEST_SPELLED_OUT = 6
# What each kind of gate becomes when it and its operands are negated. These are the kinds that chain into wide gates.
DUAL = {"AND": "OR", "OR": "AND", "XOR": "XOR", "sum": "sum", "product": "product"}


class Logic(NamedTuple):
    kind: str  # "AND", "OR", "XOR", "2 of 3", "sum", "product", "" for one parent, or "table"
    negated: tuple[bool, ...]


def read_logic(table: Floats, numeric: bool = False) -> Logic:
    """Name the gate whose P(on) is `table`, shaped (2, ..., 2). In a `numeric` tree, nothing is a noisy OR or AND."""
    degree, unnamed = table.ndim, Logic("table", (False,) * table.ndim)
    if degree == 0 or not np.ptp(table):
        return unnamed if degree else Logic("", ())
    scaled = stretched(table)
    negated = tuple(bool(np.diff(scaled, axis=axis).sum() < 0) for axis in range(degree))
    if degree == 1:
        return Logic("", negated)
    rising = np.flip(scaled, tuple(axis for axis in range(degree) if negated[axis]))
    counts = parent_settings(degree).sum(axis=1).reshape(table.shape)
    if is_near_logic(table):
        on = scaled > 0.5
        if np.array_equal(on ^ on.flat[0], counts % 2):
            return Logic("XOR", (bool(on.flat[0]), *(False,) * (degree - 1)))
        needed = int(counts[rising > 0.5].min())
        if np.array_equal(rising > 0.5, counts >= needed):
            return Logic({1: "OR", degree: "AND"}.get(needed, f"{needed} of {degree}"), negated)
    if _is_sum(rising):
        return Logic("sum", negated)
    if numeric:
        return Logic("product", (False, False)) if degree == 2 else unnamed
    if _weakest_cause(rising) > 0:
        return Logic("OR", negated)
    return Logic("AND", negated) if _weakest_cause(1 - np.flip(rising)) >= WEAKEST_NAMED_CAUSE else unnamed


def stretched(table: Floats) -> Floats:
    return (table - float(table.min())) / float(np.ptp(table))


def is_near_logic(table: Floats) -> bool:
    scaled = stretched(table)
    return bool(np.minimum(scaled, 1 - scaled).max() <= NEAR_AN_END)


def _single_effects(table: Floats) -> Floats:
    """What each operand adds while the others are off."""
    return np.asarray(table.flat[1 << np.arange(table.ndim)[::-1]] - table.flat[0])


def _is_sum(table: Floats) -> bool:
    singles = _single_effects(table)
    interaction = np.abs(table.flat[0] + parent_settings(table.ndim) @ singles - table.ravel()).max()
    # A noisy OR of weak causes is nearly a sum, and should keep the name that the rest of its chain has.
    return bool(singles.min() > 0 and interaction <= CLOSE_FIT * singles.min() / table.ndim)


def _weakest_cause(table: Floats) -> float:
    """In a rescaled noisy OR each cause closes its own share of the gap to a ceiling. The least share, or 0 if none."""
    singles = _single_effects(table)
    overlap = singles[-1] + singles[-2] - (table.flat[3] - table.flat[0])
    if overlap <= 0 or singles.min() <= 0:
        return 0.0
    gap = singles[-1] * singles[-2] / overlap
    strengths = singles / gap
    rebuilt = table.flat[0] + gap * (1 - np.prod(1 - parent_settings(table.ndim) * strengths, axis=1))
    fits = np.abs(rebuilt - table.ravel()).max() < CLOSE_FIT and strengths.max() <= 1 + CLOSE_FIT
    return float(strengths.min()) if fits else 0.0


def conjunctions(on: Bools) -> list[dict[int, int]]:
    """Prime implicants, each from operand to value, that cover the truth table with none to spare."""
    free = slice(None)
    cubes: list[tuple[Any, ...]] = sorted(product((free, 1, 0), repeat=on.ndim), key=lambda cube: -cube.count(free))
    implicants, covers, chosen = [cube for cube in cubes if on[cube].all()], np.zeros(on.shape, dtype=int), []
    while (uncovered := on & (covers == 0)).any():
        chosen.append(implicants[np.argmax([uncovered[cube].sum() for cube in implicants])])
        covers[chosen[-1]] += 1
    needed = []
    for cube in chosen:
        if covers[cube].min() > 1:
            covers[cube] -= 1
        else:
            needed.append({axis: value for axis, value in enumerate(cube) if value != free})
    return sorted(needed, key=lambda each: (len(each), list(each)))
