"""What a fitted family says of every other variable, as a cause or a sharer of a hidden one, and of every condition.

A cause acts through its value and a confounded variable through its noise (Heckman and Robb, 1985). The two differ
where the variable was set or has causes of its own. Gains are log likelihood ratios, less what chance would give.
"""

import math
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.crn.relational.additive.families import NOBODY, Guess, Layout, Shapes, family_columns, floor_of, rows_of
from ppltrees.crn.relational.additive.least_squares import (
    ZERO,
    Factor,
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
    whiten,
)

# Of a pair, given the effect's other causes. The gains of the cause's line, of its bends beside that, and of both
# again beside the family's link; of its noise alone and beside its value; and of its line beside its noise.
LINE, BENDS, LINKED_LINE, LINKED_BENDS, NOISE, NOISE_GIVEN_VALUE, LINE_GIVEN_NOISE = range(7)
# The degrees of freedom of the line and the bends, and the log share of the line and the noise that is left to test.
LINE_FREEDOM, BEND_FREEDOM, LINE_ROOM, NOISE_ROOM = range(7, 11)
# In the rows that set the cause: their number; the gain of the effect fitted to all rows, its z-score, and the gain
# that it would have if it were real; and the gains of a line, a mean and a variance of their own.
SET_ROWS, SET_GAIN, SET_SCORE, SET_EXPECTED, SET_LINE, SET_MEAN, SET_VARIANCE = range(11, 18)
# The nats of the conditions' shifts that the cause explains. Then what the effect's residuals share with it:
# their size with its features and with its own residuals' size, and their product with the fit with its line.
SHIFTS_EXPLAINED, UNEVEN_NOISE, SHARED_UNEVENNESS, INTERACTION = range(18, 22)
PAIR_STATISTICS = 22

# Of a variable in a condition: the rows; the gain of a mean of its own, against the usual rows and against the anchor;
# of a variance and a slope of its own; how far the fit moved; whether it still follows its fit; and two effect sizes.
CELL_ROWS, MEAN, MEAN_BY_ANCHOR, VARIANCE, SLOPE, FIT_MOVED, FOLLOWS, WOULD_FOLLOW, SHIFT, LOG_VARIANCE = range(10)
CONDITION_STATISTICS = 10

# Of a variable: its regression's rows, the nats a row that its family gains, the gain of its link and of its second
# scale, and its residuals' squared skewness and excess kurtosis.
FITTED_ROWS, EXPLAINED, LINK_GAIN, SCALE_GAIN, SKEWNESS, KURTOSIS = range(6)
VARIABLE_STATISTICS = 6

# What it costs, in nats, to call a condition shifted. No misfit of its mean can count for more.
PRICE_OF_A_SHIFT = 6.0
# A variance is estimated as if this many further rows had the usual one.
PRIOR_ROWS = 2.0


class Statistics(NamedTuple):
    """`pairs` is (cause, effect, statistics), and `conditions` (condition, variable, statistics)."""

    pairs: Floats
    conditions: Floats
    variables: Floats


class _Family(NamedTuple):
    """The slots are the outputs, the terms up to `first_link`, the links up to `spare`, and room for one variable."""

    child: int
    factor: Factor
    columns: Ints
    taken: Floats
    places: Ints
    owners: Ints
    first_link: int
    spare: int
    freedom: float
    floor: float


@compiled
def measure_families(
    sheet: Sheet,
    layout: Layout,
    guess: Guess,
    shapes: Shapes,
    roles: Ints,
    anchors: Ints,
    out: Statistics,
    probes: Floats,
) -> None:
    """`roles` describes the sheet's last columns. `anchors` is the condition in which each variable is surely usual.

    `probes`, (2, variables, rows), gets each residual's length and its product with the fit, both standardised.
    """
    for child in range(len(layout.linear)):
        rows, seen = rows_of(layout, guess, child)
        if layout.linear[child] and np.count_nonzero(rows.kept):
            family = _family(sheet, layout, guess, shapes, roles, child, rows)
            weights, root, fits, residuals = _fitted(sheet, layout, family, rows, out.variables[child])
            shifts = _measure_conditions(sheet.bounds, rows, seen, anchors[child], fits, residuals, out, child)
            _measure_others(sheet, layout, guess, family, rows, weights, root, residuals, shifts, out.pairs)
            _measure_residuals(
                sheet.bounds, rows, fits, residuals, probes[0, child], probes[1, child], out.variables[child]
            )
            out.variables[child, SCALE_GAIN] = shapes.scale_gain[child]


@compiled
def _family(sheet: Sheet, layout: Layout, guess: Guess, shapes: Shapes, roles: Ints, child: int, rows: Rows) -> _Family:
    terms, term_owners = family_columns(layout, guess, child, shapes.outputs[child], shapes.curved[child])
    shared, extras = layout.noise_starts[-1], np.flatnonzero(roles[:, 0] == child)
    slots = len(terms) + len(extras) + np.diff(layout.starts).max() + np.diff(layout.noise_starts).max()
    columns, places, owners = np.arange(shared + len(extras)), np.empty(slots, np.int64), np.full((slots, 2), NOBODY)
    for slot in range(len(terms)):
        places[slot], owners[slot, 0] = terms[slot], term_owners[slot]
    first_link = spare = len(terms)
    for at in range(len(extras)):
        columns[shared + at], places[spare] = shared + extras[at], shared + at
        owners[spare, 0], owners[spare, 1] = roles[extras[at], 1], roles[extras[at], 2]
        first_link, spare = first_link + (owners[spare, 0] != NOBODY), spare + 1
    taken, freedom = surplus(sheet, columns, rows)
    factor = new_factor(slots, layout.linear[child])
    fill(factor, sheet.gram, columns, taken, places, ZERO, spare)
    floor = floor_of(layout, child, freedom)
    return _Family(child, factor, columns, taken, places, owners, first_link, spare, freedom, floor)


@compiled
def _fitted(
    sheet: Sheet, layout: Layout, family: _Family, rows: Rows, out: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The weights, the factor of the noise's covariance, and the fit and residuals in units of that noise."""
    factor, outputs, values = family.factor, layout.linear[family.child], sheet.values
    weights, alone = np.zeros((len(family.places), outputs)), log_spread(factor, ZERO, family.floor)
    length = append(factor, ZERO, outputs, family.first_link)
    solve(factor, ZERO, length, weights)
    linked = log_spread(factor, append(factor, length, family.first_link, family.spare), family.floor)
    spread, freedom = log_spread(factor, length, family.floor), max(family.freedom - length, 1.0)
    root = factor.residual / math.sqrt(freedom)
    out[FITTED_ROWS], out[EXPLAINED] = family.freedom, alone - spread
    out[LINK_GAIN] = freedom * (spread - linked) - (family.spare - family.first_link) * outputs / 2
    fits, residuals = np.zeros((outputs, values.shape[1])), np.zeros((outputs, values.shape[1]))
    for output in range(outputs):
        add_to(residuals[output], 1.0, values[family.places[output]])
        for slot in range(outputs, family.first_link):
            column = family.columns[family.places[slot]]
            is_noise = layout.noise_starts[0] <= column < layout.noise_starts[-1]
            add_to(residuals[output], -weights[slot, output], values[column])
            add_to(fits[output], 0.0 if is_noise else weights[slot, output], values[column])
        _take_off_usual_mean(residuals[output], sheet.bounds, rows)
        _take_off_usual_mean(fits[output], sheet.bounds, rows)
    whiten(root, 1.0, fits)
    whiten(root, 1.0, residuals)
    return weights, root, fits, residuals


@compiled
def _take_off_usual_mean(values: Floats, bounds: Ints, rows: Rows) -> None:
    kept, total, count = rows.kept, 0.0, 0
    for condition in range(len(bounds) - 1):
        for row in range(bounds[condition], bounds[condition + (not rows.shifted[condition])]):
            total, count = total + values[row] * kept[row], count + kept[row]
    for row in range(len(values)):
        values[row] -= total / max(count, 1)


@compiled
def _measure_conditions(
    bounds: Ints, rows: Rows, seen: Bools, anchor: int, fits: Floats, residuals: Floats, out: Statistics, child: int
) -> Floats:
    """Returns each condition's mean residual, and last the precision of that mean, which is 0 if the child was set."""
    count, outputs = len(bounds) - 1, len(fits)
    shifts, fit_moved = np.zeros((count, outputs + 1)), np.zeros(count)
    # Each condition's rows, and its centred sums of residual squared, residual times fit, and fit squared.
    sums, usual_rows = np.zeros((count, 4)), 0.0
    for condition in range(count):
        start, stop, size, natural = bounds[condition], bounds[condition + 1], 0, 0
        for row in range(start, stop):
            size, natural = size + seen[row], natural + rows.kept[row]
        sums[condition, 0], shifts[condition, outputs] = size, natural
        usual_rows += 0 if rows.shifted[condition] else natural
        for output in range(outputs if size else 0):
            residual_sum = fit_sum = squares = products = fit_squares = 0.0
            for row in range(start, stop):
                residual, fit = residuals[output, row] * seen[row], fits[output, row] * seen[row]
                residual_sum, fit_sum = residual_sum + residual, fit_sum + fit
                squares, products = squares + residual * residual, products + residual * fit
                fit_squares += fit * fit
            shifts[condition, output] = residual_sum / size
            fit_moved[condition] += fit_sum**2 / size / 2
            sums[condition, 1] += squares - residual_sum**2 / size
            sums[condition, 2] += products - residual_sum * fit_sum / size
            sums[condition, 3] += fit_squares - fit_sum**2 / size
    anchor_rows = sums[anchor, 0]
    anchor_variance = (sums[anchor, 1] / outputs + PRIOR_ROWS) / (max(anchor_rows - 1, 0) + PRIOR_ROWS)
    for condition in range(count):
        size, squares, products, fit_squares = sums[condition]
        if not size:
            continue
        shift = from_anchor = 0.0
        for output in range(outputs):
            shift += shifts[condition, output] ** 2
            from_anchor += (shifts[condition, output] - shifts[anchor, output]) ** 2
        # A condition that is among the usual rows has drawn their mean towards its own.
        if shifts[condition, outputs] and not rows.shifted[condition]:
            precision = size * usual_rows / (usual_rows - size) if usual_rows > size else 0.0
        else:
            precision = size * usual_rows / (usual_rows + size)
        shifts[condition, outputs] = precision if shifts[condition, outputs] else 0.0
        variance = (squares / outputs + PRIOR_ROWS * anchor_variance) / (size - 1 + PRIOR_ROWS) / anchor_variance
        own_variance = (max(squares + 2 * products + fit_squares, 0) / outputs + PRIOR_ROWS) / (size - 1 + PRIOR_ROWS)
        cell, anchored = out.conditions[condition, child], size * anchor_rows / (size + anchor_rows)
        cell[CELL_ROWS], cell[SHIFT], cell[LOG_VARIANCE] = size, 10 * math.sqrt(shift), 10 * math.log(variance)
        cell[MEAN] = (precision * shift - outputs) / 2
        cell[MEAN_BY_ANCHOR] = (anchored * from_anchor / anchor_variance - outputs) / 2
        cell[VARIANCE] = anchored * outputs * (variance - 1 - math.log(variance)) / 2
        cell[SLOPE] = products**2 / (fit_squares + 1) / (variance * anchor_variance) / 2
        cell[FIT_MOVED], cell[WOULD_FOLLOW] = fit_moved[condition], fit_squares / 2
        cell[FOLLOWS] = (products + fit_squares) / math.sqrt((fit_squares + 1) * own_variance)
    return shifts


@compiled
def _measure_others(
    sheet: Sheet,
    layout: Layout,
    guess: Guess,
    family: _Family,
    rows: Rows,
    weights: Floats,
    root: Floats,
    residuals: Floats,
    shifts: Floats,
    pairs: Floats,
) -> None:
    child, factor, places, spare = family.child, family.factor, family.places, family.spare
    starts, noise_starts, linear = layout.starts, layout.noise_starts, layout.linear
    outputs, lines, whole, length = linear[child], weights.copy(), False, ZERO
    for other in range(len(linear)):
        if other == child or not linear[other]:
            continue
        held = guess.causes[child, other] or guess.siblings[child, other]
        if held or not whole:
            length, whole = ZERO, not held
            for slot in range(outputs, family.first_link):
                if family.owners[slot, 0] != other and family.owners[slot, 1] != other:
                    length = append(factor, length, slot, slot + 1)
        width, noises = starts[other + 1] - starts[other], noise_starts[other + 1] - noise_starts[other]
        for at in range(width + noises):
            places[spare + at] = starts[other] + at if at < width else noise_starts[other] + at - width
        fill(factor, sheet.gram, family.columns, family.taken, places, spare, spare + width + noises)
        out = pairs[other, child]
        _measure_gains(family, other, length, linear[other], width, noises, lines, out)
        # The other variable's effect: as fitted if it is held to be a cause, and else the line that it would get.
        is_cause = guess.causes[child, other]
        effect = np.zeros((outputs, width if is_cause else linear[other]))
        for output in range(outputs):
            for slot in range(outputs, family.first_link if is_cause else 0):
                if starts[other] <= places[slot] < starts[other + 1]:
                    effect[output, places[slot] - starts[other]] = weights[slot, output]
            for at in range(0 if is_cause else linear[other]):
                effect[output, at] = lines[spare + at, output]
        whiten(root, 1.0, effect)
        _measure_set_rows(sheet, layout, other, rows.kept, effect, is_cause, residuals, family.freedom, out)
        out[SHIFTS_EXPLAINED] = _shifts_explained(sheet, starts[other], effect, is_cause, shifts)


@compiled
def _measure_gains(
    family: _Family, other: int, length: int, linear: int, width: int, noises: int, lines: Floats, out: Floats
) -> None:
    """The first `length` of the factor are the family without `other`, whose columns are in the spare slots."""
    factor, floor, line, outputs = family.factor, family.floor, family.spare, len(family.factor.residual)
    bends, noise, end = line + linear, line + width, line + width + noises
    rows, chance = max(family.freedom - length - (width + 1) / 2, 1.0), outputs / 2
    without, with_line = log_spread(factor, length, floor), append(factor, length, line, bends)
    solve(factor, length, with_line, lines)
    straight = log_spread(factor, with_line, floor)
    out[LINE_ROOM] = _room(factor, length, with_line, family.freedom)
    with_bends = append(factor, with_line, bends, noise)
    for slot in range(outputs, family.first_link):
        if family.owners[slot, 1] != NOBODY and (family.owners[slot, 0] == other or family.owners[slot, 1] == other):
            with_bends = append(factor, with_bends, slot, slot + 1)
    bent = log_spread(factor, with_bends, floor) if with_bends > with_line else straight
    out[LINE_FREEDOM], out[BEND_FREEDOM] = linear * outputs, (with_bends - with_line) * outputs
    out[LINE] = out[LINKED_LINE] = rows * (without - straight) - linear * chance
    out[BENDS] = out[LINKED_BENDS] = rows * (straight - bent) - (with_bends - with_line) * chance
    if noises:
        with_both = append(factor, with_bends, noise, end)
        out[NOISE_GIVEN_VALUE] = rows * (bent - log_spread(factor, with_both, floor)) - noises * chance
        out[NOISE_ROOM] = _room(factor, with_bends, with_both, family.freedom)
        with_noise = append(factor, length, noise, end)
        noisy, both = log_spread(factor, with_noise, floor), append(factor, with_noise, line, bends)
        out[NOISE] = rows * (without - noisy) - noises * chance
        out[LINE_GIVEN_NOISE] = rows * (noisy - log_spread(factor, both, floor)) - linear * chance
    if family.first_link < line:
        with_link = append(factor, length, family.first_link, line)
        linked, with_line = log_spread(factor, with_link, floor), append(factor, with_link, line, bends)
        straight = log_spread(factor, with_line, floor)
        bent = log_spread(factor, append(factor, with_line, bends, noise), floor) if width > linear else straight
        out[LINKED_LINE] = rows * (linked - straight) - linear * chance
        out[LINKED_BENDS] = rows * (straight - bent) - (width - linear) * chance


@compiled
def _room(factor: Factor, start: int, stop: int, rows: float) -> float:
    """The log of the share of their variance that the earlier columns leave these."""
    total = 0.0
    for position in range(start, stop):
        total += math.log(factor.lower[position, position] ** 2 / (rows + 1))
    return total / (stop - start)


@compiled
def _measure_set_rows(
    sheet: Sheet,
    layout: Layout,
    other: int,
    kept: Bools,
    effect: Floats,
    fitted: bool,
    residuals: Floats,
    freedom: float,
    out: Floats,
) -> None:
    """`effect` is (outputs, features of `other`). If it was `fitted`, the residuals are already without it."""
    values, first, linear, outputs = sheet.values, layout.starts[other], layout.linear[other], len(effect)
    set_rows = layout.set_rows[layout.set_starts[other] : layout.set_starts[other + 1]]
    if not len(set_rows):
        return
    # Sums of each line feature's products with what the other causes leave, with a last row and column of plain sums.
    sums, count = np.zeros((linear + 1, outputs + 1)), 0
    agreement = expected = squares = left_squares = line_squares = mean_square = 0.0
    for output in range(outputs):
        residual_sum, count = 0.0, 0
        for row in set_rows:
            if kept[row]:
                part, residual = 0.0, residuals[output, row]
                for at in range(effect.shape[1]):
                    part += effect[output, at] * values[first + at, row]
                left = residual + part * fitted
                agreement, expected = agreement + part * left, expected + part * part
                count, residual_sum, squares = count + 1, residual_sum + residual, squares + residual * residual
                sums[linear, output], left_squares = sums[linear, output] + left, left_squares + left * left
                for at in range(linear):
                    sums[at, output] += values[first + at, row] * left
                    sums[at, outputs] += values[first + at, row] / outputs
                    line_squares += values[first + at, row] ** 2 / outputs
        mean_square += residual_sum**2 / max(count, 1)
    if not count:
        return
    shared = 0.0
    for at in range(linear):
        line_squares -= sums[at, outputs] ** 2 / count
        for output in range(outputs):
            shared += (sums[at, output] - sums[at, outputs] * sums[linear, output] / count) ** 2
    for output in range(outputs):
        left_squares -= sums[linear, output] ** 2 / count
    left_variance = (max(left_squares, 0) / outputs + PRIOR_ROWS) / (count - 1 + PRIOR_ROWS)
    variance = ((squares - mean_square) / outputs + PRIOR_ROWS) / (count - 1 + PRIOR_ROWS)
    out[SET_ROWS], out[SET_GAIN], out[SET_EXPECTED] = count, agreement - expected / 2, expected / 2
    out[SET_SCORE] = agreement / math.sqrt(expected * left_variance + 1e-3)
    if line_squares > 1e-3:
        explained = shared / (line_squares / linear) / (left_variance * (count - 1 + PRIOR_ROWS) * outputs)
        out[SET_LINE] = -(count - 1) * outputs / 2 * math.log(max(1 - explained, 1e-3)) - linear * outputs / 2
    if count < freedom:
        out[SET_MEAN] = (mean_square * freedom / (freedom - count + 1) - outputs) / 2
        out[SET_VARIANCE] = (count - 1) * outputs * (variance - 1 - math.log(variance)) / 2


@compiled
def _shifts_explained(sheet: Sheet, first: int, effect: Floats, fitted: bool, shifts: Floats) -> float:
    """What the conditions' means cost without the effect, less what they cost with it."""
    sums, bounds, outputs, nats = sheet.sums, sheet.bounds, len(effect), 0.0
    for condition in range(len(shifts)):
        precision, without, with_it = shifts[condition, outputs], 0.0, 0.0
        for output in range(outputs if precision else 0):
            part = 0.0
            for at in range(effect.shape[1]):
                part += effect[output, at] * sums[first + at, condition]
            part /= bounds[condition + 1] - bounds[condition]
            left = shifts[condition, output] + part * fitted
            without, with_it = without + left**2, with_it + (left - part) ** 2
        most = PRICE_OF_A_SHIFT + outputs / 2
        nats += min(precision * without / 2, most) - min(precision * with_it / 2, most)
    return nats


@compiled
def _measure_residuals(
    bounds: Ints, rows: Rows, fits: Floats, residuals: Floats, sizes: Floats, products: Floats, out: Floats
) -> None:
    count = np.count_nonzero(rows.kept)
    for output in range(len(fits)):
        centre(residuals[output], bounds, rows)
        for row in range(len(sizes)):
            sizes[row] += residuals[output, row] ** 2
            products[row] += residuals[output, row] * fits[output, row]
    variance = sizes.sum() / count + 1e-9
    out[KURTOSIS] = dot(sizes, sizes) / count / variance**2 - 1 - 2 / len(fits)
    for residual in residuals:
        out[SKEWNESS] += (dot(sizes, residual) / count) ** 2 / variance**3
    for row in range(len(sizes)):
        sizes[row] = math.sqrt(sizes[row])
    for probe in (sizes, products):
        centre(probe, bounds, rows)
        length = math.sqrt(dot(probe, probe) + 1e-6)
        for row in range(len(probe)):
            probe[row] /= length
