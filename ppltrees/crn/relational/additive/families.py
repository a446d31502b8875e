"""Each variable regressed on the causes that the network has guessed, and on the noise of those it is confounded with.

That is one sweep of residual iterative conditional fitting (Drton, Eichler and Richardson, 2009). It also settles
which scale, bends and products each family needs.
"""

import math
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.crn.relational.additive.least_squares import (
    NUMBER_FLOOR,
    STATE_FLOOR,
    ZERO,
    Rows,
    Sheet,
    add_to,
    append,
    centre,
    dot,
    fill,
    log_spread,
    new_factor,
    solve,
    surplus,
)

# A variable with more linear features than this has no noise, products or link, which would cost their square.
FEW_FEATURES = 3
MOST_PRODUCT_FEATURES, MOST_PAIRED_CAUSES = 4, 8
# A bend or a product is kept when it gains this many nats more than chance would.
NATS_TO_KEEP = 3.0
# Rows in which a cause is missing are left out, unless that leaves less than this share of them.
LEAST_COMPLETE_SHARE = 1 / 3
NOBODY = -1


class Layout(NamedTuple):
    """Where each variable's features and noise lie among the sheet's columns.

    `present` and `forced` are (variables, rows). `set_rows` lists each variable's forced rows, from its `set_starts`.
    """

    starts: Ints
    noise_starts: Ints
    linear: Ints
    continuous: Bools
    second_scale: Floats
    present: Bools
    forced: Bools
    set_rows: Ints
    set_starts: Ints


class Guess(NamedTuple):
    """`causes` and `siblings` are (effect, other variable); `shifted` and `weights` are (variable, condition)."""

    causes: Bools
    siblings: Bools
    shifted: Bools
    weights: Floats


class Shapes(NamedTuple):
    """What each family needs: the column of its first output, which causes bend, and (effect, cause, cause) products.

    `scale_gain` is by how many nats the second scale beats the first.
    """

    outputs: Ints
    curved: Bools
    products: Ints
    scale_gain: Floats


@compiled
def rows_of(layout: Layout, guess: Guess, child: int) -> tuple[Rows, Bools]:
    """The rows of the child's regression, and those in which its residual can be had, whether it was set or not."""
    present = layout.present
    seen = present[child].copy()
    for cause in range(len(present)):
        for row in range(len(seen) if guess.causes[child, cause] else 0):
            seen[row] &= present[cause, row]
    if np.count_nonzero(seen) < LEAST_COMPLETE_SHARE * np.count_nonzero(present[child]):
        seen = present[child].copy()
    return Rows(seen & ~layout.forced[child], guess.shifted[child], guess.weights[child]), seen


@compiled
def floor_of(layout: Layout, child: int, freedom: float) -> float:
    return freedom * (NUMBER_FLOOR if layout.continuous[child] else STATE_FLOOR)


@compiled
def family_columns(layout: Layout, guess: Guess, child: int, output: int, curved: Bools) -> tuple[Ints, Ints]:
    """The outputs, the causes' lines, the siblings' noises and the bends of the `curved` causes, with their owners."""
    starts, noise_starts = layout.starts, layout.noise_starts
    columns, owners, count = np.empty(noise_starts[-1], np.int64), np.empty(noise_starts[-1], np.int64), 0
    for column in range(output, output + layout.linear[child]):
        columns[count], owners[count], count = column, NOBODY, count + 1
    for part in range(3):
        for other in range(len(curved)):
            first_bend = starts[other] + layout.linear[other]
            if part == 0 and guess.causes[child, other]:
                start, stop = starts[other], first_bend
            elif part == 1 and guess.siblings[child, other]:
                start, stop = noise_starts[other], noise_starts[other + 1]
            elif part == 2 and curved[other]:
                start, stop = first_bend, starts[other + 1]
            else:
                continue
            for column in range(start, stop):
                columns[count], owners[count], count = column, other, count + 1
    return columns[:count], owners[:count]


@compiled
def fit_families(sheet: Sheet, layout: Layout, guess: Guess, fits: Floats, noises: Floats) -> Shapes:
    """Fill `fits`, the causes' part of each variable, and `noises`, the rest. Both lie as the sheet's noises do."""
    size, values = len(layout.linear), sheet.values
    products, found = np.empty((size * MOST_PAIRED_CAUSES**2, 3), np.int64), 0
    shapes = Shapes(layout.starts[:-1].copy(), np.zeros((size, size), np.bool_), products, np.zeros(size))
    for child in range(size):
        rows, outputs = rows_of(layout, guess, child)[0], layout.linear[child]
        if not outputs or not np.count_nonzero(rows.kept):
            continue
        if layout.continuous[child]:
            _choose_scale(sheet, layout, guess, child, rows, shapes)
        columns, weights = _fit_with_bends(sheet, layout, guess, child, rows, shapes)
        first = layout.noise_starts[child] - layout.noise_starts[0]
        for output in range(outputs if outputs <= FEW_FEATURES else 0):
            fit, noise = fits[first + output], noises[first + output]
            for slot in range(outputs, len(columns)):
                if columns[slot] < layout.starts[-1]:
                    add_to(fit, weights[slot, output], values[columns[slot]])
            add_to(noise, 1.0, values[columns[output]])
            add_to(noise, -1.0, fit)
            centre(noise, sheet.bounds, rows)
        if outputs <= FEW_FEATURES and np.count_nonzero(guess.causes[child]) <= MOST_PAIRED_CAUSES:
            found = _find_products(values, layout, guess, child, rows, noises[first : first + outputs], products, found)
    return Shapes(shapes.outputs, shapes.curved, products[:found], shapes.scale_gain)


@compiled
def _choose_scale(sheet: Sheet, layout: Layout, guess: Guess, child: int, rows: Rows, shapes: Shapes) -> None:
    """The scale on which the child has the greater likelihood, with normal noise."""
    gain = layout.second_scale[child]
    for scale in range(2):
        columns, _ = family_columns(layout, guess, child, layout.starts[child] + scale, guess.causes[child])
        taken, freedom = surplus(sheet, columns, rows)
        factor = new_factor(len(columns), len(columns[:1]))
        fill(factor, sheet.gram, columns, taken, np.arange(len(columns)), ZERO, len(columns))
        length = append(factor, ZERO, len(factor.residual), len(columns))
        gain += (1 - 2 * scale) * log_spread(factor, length, floor_of(layout, child, freedom))
    shapes.scale_gain[child] = gain * freedom
    shapes.outputs[child] += gain > 0


@compiled
def _fit_with_bends(
    sheet: Sheet, layout: Layout, guess: Guess, child: int, rows: Rows, shapes: Shapes
) -> tuple[Ints, Floats]:
    """The family's columns and their weights, (columns, outputs). Each cause's bends are tried beside all the lines."""
    columns, owners = family_columns(layout, guess, child, shapes.outputs[child], guess.causes[child])
    taken, freedom = surplus(sheet, columns, rows)
    outputs, floor, curved = layout.linear[child], floor_of(layout, child, freedom), shapes.curved[child]
    factor, weights = new_factor(len(columns), outputs), np.zeros((len(columns), outputs))
    fill(factor, sheet.gram, columns, taken, np.arange(len(columns)), ZERO, len(columns))
    first_bend = len(family_columns(layout, guess, child, shapes.outputs[child], curved)[0])
    length = append(factor, ZERO, outputs, first_bend)
    straight, slot = log_spread(factor, length, floor), first_bend
    while slot < len(columns):
        cause = owners[slot]
        bends = layout.starts[cause + 1] - layout.starts[cause] - layout.linear[cause]
        bent = log_spread(factor, append(factor, length, slot, slot + bends), floor)
        curved[cause] = (freedom - length - bends) * (straight - bent) > bends * outputs / 2 + NATS_TO_KEEP
        slot += bends
    for slot in range(first_bend, len(columns)):
        if curved[owners[slot]]:
            length = append(factor, length, slot, slot + 1)
    solve(factor, ZERO, length, weights)
    return columns, weights


@compiled
def _find_products(
    values: Floats, layout: Layout, guess: Guess, child: int, rows: Rows, noises: Floats, products: Ints, found: int
) -> int:
    """A score test of each pair of causes against the noise. Returns how many `products` there now are."""
    starts, linear, kept = layout.starts, layout.linear, rows.kept
    product, variance = np.empty(len(kept)), 1e-9
    for noise in noises:
        variance += dot(noise, noise) / (len(noises) * np.count_nonzero(kept))
    for first in range(len(linear)):
        for second in range(first if guess.causes[child, first] else 0):
            width = linear[first] * linear[second]
            if not guess.causes[child, second] or not 0 < width <= MOST_PRODUCT_FEATURES:
                continue
            shared, length = 0.0, 1e-9
            for each in range(width):
                one, other = starts[first] + each // linear[second], starts[second] + each % linear[second]
                for row in range(len(kept)):
                    product[row] = values[one, row] * values[other, row] * kept[row]
                length += dot(product, product) / width
                for noise in noises:
                    shared += dot(product, noise) ** 2
            if shared / length / variance / 2 > width * len(noises) / 2 + NATS_TO_KEEP:
                products[found, 0], products[found, 1], products[found, 2] = child, first, second
                found += 1
    return found


@compiled
def extra_columns(values: Floats, layout: Layout, guess: Guess, products: Ints, fits: Floats) -> tuple[Floats, Ints]:
    """The columns of the products and links, and for each its (effect, cause, cause). A link has NOBODY as causes.

    A link is a curve of the whole fit (Pregibon, 1980). It takes up what a saturating sum leaves to other variables.
    """
    starts, linear, rows = layout.starts, layout.linear, values.shape[1]
    most = 2 * MOST_PRODUCT_FEATURES * len(products) + len(fits) + len(linear)
    columns, roles, count = np.empty((most, rows)), np.full((most, 3), NOBODY), 0
    for child, first, second in products:
        # A number also enters flattened, since real products seldom grow without bound.
        for one in range(linear[first] + layout.continuous[first]):
            for other in range(linear[second] + layout.continuous[second]):
                left, right = (
                    values[starts[first] + one % linear[first]],
                    values[starts[second] + other % linear[second]],
                )
                flat_left, flat_right = one // linear[first], other // linear[second]
                for row in range(rows):
                    flattening = (1 + flat_left * left[row] ** 2) * (1 + flat_right * right[row] ** 2)
                    columns[count, row] = left[row] * right[row] / math.sqrt(flattening)
                roles[count, 0], roles[count, 1], roles[count, 2] = child, first, second
                count += 1
    for child in range(len(linear)):
        offset = layout.noise_starts[0]
        own = fits[layout.noise_starts[child] - offset : layout.noise_starts[child + 1] - offset]
        if len(own) and np.count_nonzero(guess.causes[child]) > 1:
            _link(own, columns[count : count + len(own) + 1])
            for _ in range(len(own) + 1):
                roles[count, 0], count = child, count + 1
    return columns[:count], roles[:count]


@compiled
def _link(fit: Floats, out: Floats) -> None:
    """An even curve of the fit, and an odd one for each output."""
    rows, variance = fit.shape[1], 1e-12
    for output in fit:
        variance += dot(output, output) / rows
    for row in range(rows):
        square = 0.0
        for each in range(len(fit)):
            square += fit[each, row] ** 2
        out[-1, row] = math.sqrt(1 + square / variance)
        for each in range(len(fit)):
            out[each, row] = fit[each, row] / math.sqrt(variance + square)
