"""Sums over trials, written so that the compiler turns them into vector instructions.

`cells` is (2, cells): an outcome, 0 or 1, and how many trials of one setting had it. Every move of the sampler
changes P(outcome) linearly, to `rates + step * effect * shape`, so no move needs a pass over the whole tree.
"""

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.compiling import compiled_summing

SMALLEST_CHANCE = 1e-14
_ROOT_HALF_BITS = int(np.float64(np.sqrt(0.5)).view(np.int64))
_LOG_TWO = float(np.log(2))


@compiled_summing
def log_likelihood(cells: Floats, rates: Floats, effect: Floats, shape: Floats, step: float) -> float:
    outcomes, counts, total = cells[0], cells[1], 0.0
    for cell in range(len(rates)):
        rate = rates[cell] + step * effect[cell] * shape[cell]
        chance = max(1 - outcomes[cell] + (2 * outcomes[cell] - 1) * rate, SMALLEST_CHANCE)
        # The library's log does not vectorise. This is the exponent plus the series of artanh, good to 1e-13.
        bits = np.float64(chance).view(np.int64)
        exponent = (bits - _ROOT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
        ratio = (mantissa - 1) / (mantissa + 1)
        square = ratio * ratio
        tail = 1 / 9 + square * (1 / 11 + square * (1 / 13 + square * (1 / 15)))
        series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square * tail)))
        total += counts[cell] * (2 * ratio * series + exponent * _LOG_TWO)
    return total


@compiled_summing
def slope_and_curvature(
    cells: Floats, rates: Floats, effect: Floats, shape: Floats, step: float
) -> tuple[float, float]:
    """The first derivative of `log_likelihood` by `step`, and minus the second."""
    outcomes, counts, slope, curvature = cells[0], cells[1], 0.0, 0.0
    for cell in range(len(rates)):
        sign, change = 2 * outcomes[cell] - 1, effect[cell] * shape[cell]
        score = sign * change / max(1 - outcomes[cell] + sign * (rates[cell] + step * change), SMALLEST_CHANCE)
        slope += counts[cell] * score
        curvature += counts[cell] * score * score
    return slope, curvature


@compiled_summing
def mean_over_trials(cells: Floats, values: Floats) -> float:
    counts, total, trials = cells[1], 0.0, 0.0
    for cell in range(len(values)):
        total += counts[cell] * values[cell]
        trials += counts[cell]
    return total / trials


@compiled_summing
def working_residuals(cells: Floats, rates: Floats, newcomer: Floats, centre: float, out: Floats) -> None:
    """Weights (row 0) and weighted residuals (row 1) of least squares on `newcomer - centre` times anything."""
    outcomes, counts, weights, residuals = cells[0], cells[1], out[0], out[1]
    overall = mean_over_trials(cells, rates)
    floor = 0.02 * overall * (1 - overall) + SMALLEST_CHANCE
    for cell in range(len(rates)):
        centred = newcomer[cell] - centre
        weight = counts[cell] * centred / (rates[cell] * (1 - rates[cell]) + floor)
        weights[cell] = weight * centred
        residuals[cell] = weight * (outcomes[cell] - rates[cell])


@compiled_summing
def normal_equations(working: Floats, basis: Floats, size: int, out: Floats) -> None:
    """The lower triangle of the Gram matrix of `basis[:size]`, with the right-hand side in row `size`."""
    for row in range(size + 1):
        for column in range(min(row + 1, size)):
            first, second, weights, total = basis[min(row, size - 1)], basis[column], working[0], 0.0
            if row < size:
                for cell in range(len(first)):
                    total += weights[cell] * first[cell] * second[cell]
            else:
                residuals = working[1]
                for cell in range(len(first)):
                    total += residuals[cell] * second[cell]
            out[row, column] = total


@compiled_summing
def paired_equations(working: Floats, effect: Floats, node: Floats, out: Floats) -> None:
    """`normal_equations` for the basis `effect * (1 - node)`, `effect * node`, in one pass."""
    weights, residuals = working[0], working[1]
    off_off = off_on = on_on = off_side = on_side = 0.0
    for cell in range(len(node)):
        on = effect[cell] * node[cell]
        off = effect[cell] - on
        off_off += weights[cell] * off * off
        off_on += weights[cell] * off * on
        on_on += weights[cell] * on * on
        off_side += residuals[cell] * off
        on_side += residuals[cell] * on
    out[0, 0], out[1, 0], out[1, 1], out[2, 0], out[2, 1] = off_off, off_on, on_on, off_side, on_side
