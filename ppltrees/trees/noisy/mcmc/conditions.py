"""What a leaf may ask of its input, and the prior on that.

A leaf has two levels, `low` and `high`. If they are equal it is on at that level alone. Otherwise it is 0 up to `low`
and 1 from `high` on, and rises evenly between them: a threshold if they are neighbours, and else a ramp.
"""

import math
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.trees.noisy.mcmc.kernels import Reals, kernel

# The prior chances of a threshold, of a ramp over all the levels, and of a ramp between any two.
THRESHOLD, WHOLE_RAMP, ANY_RAMP = 0.5, 0.3, 0.2


class Columns(NamedTuple):
    """The inputs, with the time last. `marks[input, level]` places each level on a line, and `cells` holds marks."""

    cells: Reals
    marks: Floats
    levels: Ints
    is_ordered: Bools


@kernel
def fill_leaf(columns: Columns, input: int, low: int, high: int, out: Reals) -> None:
    real, cells = out.dtype.type, columns.cells[input]
    start, zero, one = real(columns.marks[input, low]), real(0), real(1)
    if low == high:
        for cell in range(len(out)):
            out[cell] = one if cells[cell] == start else zero
        return
    width = real(columns.marks[input, high]) - start
    for cell in range(len(out)):
        out[cell] = min(max((cells[cell] - start) / width, zero), one)


@kernel
def draw_condition(columns: Columns, input: int, random: np.random.Generator) -> tuple[int, int]:
    levels, kind = columns.levels[input], random.random()
    first, second = int(random.random() * levels), int(random.random() * (levels - 1))
    if levels > 2 and not columns.is_ordered[input]:
        return first, first
    if kind < THRESHOLD:
        return second, second + 1
    if kind < THRESHOLD + WHOLE_RAMP:
        return 0, levels - 1
    return (first, second + 1) if second >= first else (second, first)


@kernel
def ramp_log_prior(levels: int, low: int, high: int) -> float:
    if not 0 <= low < high < levels:
        return -math.inf
    chance = ANY_RAMP / (levels * (levels - 1) / 2) + THRESHOLD * (high == low + 1) / (levels - 1)
    return math.log(chance + WHOLE_RAMP * (high - low == levels - 1))
