"""Least squares from one Gram matrix for the whole table, by a Cholesky factor that grows a column at a time.

A child's regression leaves out some rows and centres others. Both are taken off the Gram matrix, so its cost follows
the number of rows left out, which is small, and not the number of rows.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled, compiled_summing

# A hundredth of a row. It shares a weight evenly among copies of a column, and shrinks nothing else.
RIDGE = 0.01
# The least share of its variance that a fit leaves. A state's is larger, as indicators say less than numbers.
NUMBER_FLOOR, STATE_FLOOR = 1e-5, 0.02
# For a plain 0, numba would compile each function that takes it a second time.
ZERO = cast(int, np.int64(0))


class Sheet(NamedTuple):
    """`values` is (columns, rows), and `sums` (columns, conditions). Condition c has the rows from `bounds[c]` on."""

    values: Floats
    gram: Floats
    sums: Floats
    bounds: Ints


class Rows(NamedTuple):
    """One child's `kept` rows. A `shifted` condition has an intercept of its own, and a weight that may be below 1."""

    kept: Bools
    shifted: Bools
    weights: Floats


class Factor(NamedTuple):
    """`moments` holds the products of some columns, each in a slot, with the outputs in the first slots.

    `lower` factors the slots in `order`, and `projections` is (outputs, positions in that order).
    """

    moments: Floats
    lower: Floats
    projections: Floats
    order: Ints
    residual: Floats


@compiled
def surplus(sheet: Sheet, columns: Ints, rows: Rows) -> tuple[Floats, float]:
    """The matrix whose own Gram matrix is to be taken off that of `columns`, and the degrees of freedom left."""
    values, sums, bounds = sheet.values, sheet.sums, sheet.bounds
    conditions = len(bounds) - 1
    group_of, groups = np.zeros(conditions, np.int64), 1
    sizes, weights = np.zeros(conditions + 1), np.ones(conditions + 1)
    # The rows that count for less than 1, each with the group that loses it or with -1 if it is only lighter.
    lost, losers, roots = np.empty(bounds[-1], np.int64), np.empty(bounds[-1], np.int64), np.empty(bounds[-1])
    count = 0
    for condition in range(conditions):
        if rows.shifted[condition]:
            group_of[condition], weights[groups] = groups, rows.weights[condition]
            groups += 1
        group = group_of[condition]
        for row in range(bounds[condition], bounds[condition + 1]):
            sizes[group] += rows.kept[row]
            if not rows.kept[row]:
                lost[count], losers[count], roots[count] = row, group, 1.0
                count += 1
            elif weights[group] < 1:
                lost[count], losers[count], roots[count] = row, -1, math.sqrt(1 - weights[group])
                count += 1
    freedom = 0.0
    for group in range(groups):
        freedom += max(sizes[group] - 1, 0)
        weights[group] = math.sqrt(weights[group] / sizes[group]) if sizes[group] else 0.0
    taken = np.zeros((len(columns), count + groups))
    for at in range(len(columns)):
        for condition in range(conditions):
            taken[at, count + group_of[condition]] += sums[columns[at], condition]
        for each in range(count):
            taken[at, each] = roots[each] * values[columns[at], lost[each]]
            if losers[each] >= 0:
                taken[at, count + losers[each]] -= taken[at, each]
        for group in range(groups):
            taken[at, count + group] *= weights[group]
    return taken, freedom


@compiled
def new_factor(slots: int, outputs: int) -> Factor:
    return Factor(
        np.empty((slots, slots)),
        np.empty((slots, slots)),
        np.empty((outputs, slots)),
        np.empty(slots, np.int64),
        np.empty((outputs, outputs)),
    )


@compiled_summing
def fill(factor: Factor, gram: Floats, columns: Ints, taken: Floats, places: Ints, start: int, stop: int) -> None:
    """The moments of the slots from `start` to `stop`. Slot s is the row `places[s]` of `columns` and of `taken`."""
    moments = factor.moments
    for slot in range(start, stop):
        own = places[slot]
        for earlier in range(slot + 1):
            other, total = places[earlier], 0.0
            for each in range(taken.shape[1]):
                total += taken[own, each] * taken[other, each]
            moments[slot, earlier] = moments[earlier, slot] = gram[columns[other], columns[own]] - total
        moments[slot, slot] += RIDGE


@compiled_summing
def append(factor: Factor, length: int, start: int, stop: int) -> int:
    """Put the slots from `start` to `stop` after the first `length` of the order. Returns the new length."""
    moments, lower, projections, order, _ = factor
    for slot in range(start, stop):
        order[length] = slot
        for position in range(length + 1):
            total = moments[slot, order[position]]
            for earlier in range(position):
                total -= lower[length, earlier] * lower[position, earlier]
            if position < length:
                lower[length, position] = total / lower[position, position]
            else:
                lower[length, position] = math.sqrt(max(total, RIDGE))
        for output in range(len(projections)):
            total = moments[slot, output]
            for earlier in range(length):
                total -= lower[length, earlier] * projections[output, earlier]
            projections[output, length] = total / lower[length, length]
        length += 1
    return length


@compiled_summing
def log_spread(factor: Factor, length: int, floor: float) -> float:
    """Half the log determinant of what the first `length` leave of the outputs. `residual` becomes its factor."""
    moments, _, projections, _, residual = factor
    log_root = 0.0
    for output in range(len(residual)):
        for other in range(output + 1):
            total = moments[output, other]
            for position in range(length):
                total -= projections[output, position] * projections[other, position]
            for earlier in range(other):
                total -= residual[output, earlier] * residual[other, earlier]
            if other < output:
                residual[output, other] = total / residual[other, other]
            else:
                residual[output, other] = math.sqrt(max(total + floor, RIDGE))
        log_root += math.log(residual[output, output])
    return log_root


@compiled
def solve(factor: Factor, start: int, stop: int, weights: Floats) -> None:
    """Fill `weights`, (slots, outputs), for the positions from `start` on, in the regression on the first `stop`."""
    _, lower, projections, order, _ = factor
    for output in range(len(projections)):
        for position in range(stop - 1, start - 1, -1):
            total = projections[output, position]
            for later in range(position + 1, stop):
                total -= lower[later, position] * weights[order[later], output]
            weights[order[position], output] = total / lower[position, position]


@compiled
def whiten(root: Floats, scale: float, vectors: Floats) -> None:
    """Divide `vectors`, (outputs, any), by the triangular factor `root`, and multiply them by `scale`."""
    for output in range(len(root)):
        for earlier in range(output):
            add_to(vectors[output], -root[output, earlier] / scale, vectors[earlier])
        for each in range(vectors.shape[1]):
            vectors[output, each] *= scale / root[output, output]


@compiled_summing
def add_to(total: Floats, weight: float, values: Floats) -> None:
    for each in range(len(total)):
        total[each] += weight * values[each]


@compiled_summing
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for each in range(len(first)):
        total += first[each] * second[each]
    return total


@compiled_summing
def centre(values: Floats, bounds: Ints, rows: Rows) -> None:
    """Take each intercept off its rows, and put 0 in those that are not kept."""
    kept, means, usual_sum, usual_count = rows.kept, np.zeros(len(bounds) - 1), 0.0, 0
    for condition in range(len(means)):
        total, count = 0.0, 0
        for row in range(bounds[condition], bounds[condition + 1]):
            total, count = total + values[row] * kept[row], count + kept[row]
        means[condition] = total / max(count, 1)
        if not rows.shifted[condition]:
            usual_sum, usual_count = usual_sum + total, usual_count + count
    for condition in range(len(means)):
        mean = means[condition] if rows.shifted[condition] else usual_sum / max(usual_count, 1)
        for row in range(bounds[condition], bounds[condition + 1]):
            values[row] = (values[row] - mean) * kept[row]
