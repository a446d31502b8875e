"""All that the moves know of the outcomes: sums over cells, written to compile to vector instructions.

Every move changes the tree's output linearly, to `fitted + step * shape`, so none needs a pass over the whole tree.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.trees.noisy.mcmc.kernels import Reals, kernel

# Student's t with this many degrees of freedom shrugs off outliers, and its weights are sums of two exponentials.
FREEDOM = 3
# The least noise, in scores that span about 1. An exact system would otherwise freeze its chain.
LEAST_NOISE = 3e-4
# The least chance of what was seen: ten roundings of a rate near 1, in single and in double precision.
LEAST_CHANCES = (6e-7, 1e-15)
_ROOT_HALF_BITS = int(np.float32(np.sqrt(0.5)).view(np.int32))


class Likelihood(NamedTuple):
    """Verdicts: a cell is an outcome, 0 or 1, and its weight is how many trials of one setting had it.

    Numbers: a cell is a score with Student's t noise, whose scale is `noise[0]` times the cell's factor and stays
    above `least_noise`. That is normal noise with a precision for each cell, which is its weight and is drawn anew in
    each round (Geweke, 1993).
    """

    is_numeric: bool
    outcomes: Reals
    weights: Reals
    noise: Floats
    factors: Reals
    least_noise: float = LEAST_NOISE


@kernel
def _log(ratio: Any) -> Any:
    """The library's log does not vectorise. This is the exponent plus the series of artanh, in single precision."""
    real, bits = np.float32, np.float32(ratio).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - np.int32(exponent << 23)).view(np.float32)
    root = (mantissa - real(1)) / (mantissa + real(1))
    square = root * root
    series = real(2) + square * (real(2 / 3) + square * (real(2 / 5) + square * real(2 / 7)))
    return root * series + real(exponent) * real(math.log(2))


@kernel
def gain(likelihood: Likelihood, fitted: Reals, shape: Reals, step: float) -> float:
    """The change in the log likelihood."""
    real, outcomes, weights = fitted.dtype.type, likelihood.outcomes, likelihood.weights
    total, size, one, least = real(0), real(step), real(1), real(LEAST_CHANCES[fitted.itemsize // 8])
    if likelihood.is_numeric:
        for cell in range(len(fitted)):
            change = size * shape[cell]
            total += weights[cell] * change * (outcomes[cell] - fitted[cell] - real(0.5) * change)
        return float(total)
    for cell in range(len(fitted)):
        sign = outcomes[cell] + outcomes[cell] - one
        chance = one - outcomes[cell] + sign * fitted[cell]
        ratio = max(chance + sign * size * shape[cell], least) / max(chance, least)
        total += weights[cell] * (_log(ratio) if fitted.itemsize == 4 else real(math.log(ratio)))
    return float(total)


@kernel
def slope_and_curvature(likelihood: Likelihood, fitted: Reals, shape: Reals, step: float) -> tuple[float, float]:
    """The first derivative of `gain` by `step`, and minus the second."""
    real, outcomes, weights = fitted.dtype.type, likelihood.outcomes, likelihood.weights
    slope, curvature, size, one = real(0), real(0), real(step), real(1)
    if likelihood.is_numeric:
        for cell in range(len(fitted)):
            slope += weights[cell] * shape[cell] * (outcomes[cell] - fitted[cell] - size * shape[cell])
            curvature += weights[cell] * shape[cell] * shape[cell]
        return float(slope), float(curvature)
    least = real(LEAST_CHANCES[fitted.itemsize // 8])
    for cell in range(len(fitted)):
        sign = outcomes[cell] + outcomes[cell] - one
        score = sign * shape[cell] / max(one - outcomes[cell] + sign * (fitted[cell] + size * shape[cell]), least)
        slope += weights[cell] * score
        curvature += weights[cell] * score * score
    return float(slope), float(curvature)


@kernel
def weighted_mean(likelihood: Likelihood, values: Reals) -> float:
    total = weight = values.dtype.type(0)
    for cell in range(len(values)):
        total += likelihood.weights[cell] * values[cell]
        weight += likelihood.weights[cell]
    return float(total) / float(weight)


@kernel
def linearise(
    likelihood: Likelihood, fitted: Reals, newcomer: Reals, centre: float, weights: Reals, pulls: Reals
) -> None:
    """The weights and weighted residuals of least squares on `newcomer - centre` times anything."""
    real, overall = fitted.dtype.type, weighted_mean(likelihood, fitted)
    # A rate near 0 or 1 has almost no variance, and one surprise there would drown all the other cells.
    middle, one, floor = real(centre), real(1), real(0.02 * abs(overall * (1 - overall)) + 1e-12)
    for cell in range(len(fitted)):
        centred = newcomer[cell] - middle
        variance = one if likelihood.is_numeric else abs(fitted[cell] * (one - fitted[cell])) + floor
        weight = likelihood.weights[cell] * centred / variance
        weights[cell] = weight * centred
        pulls[cell] = weight * (likelihood.outcomes[cell] - fitted[cell])


@kernel
def update_noise(likelihood: Likelihood, fitted: Reals, random: np.random.Generator) -> None:
    """Gibbs steps for each cell's precision, and then for the scale of the noise, whose prior is flat in its log."""
    weights, variance, squares = likelihood.weights, likelihood.noise[0] ** 2, 0.0
    for cell in range(len(fitted)):
        square = ((likelihood.outcomes[cell] - fitted[cell]) / likelihood.factors[cell]) ** 2
        weights[cell] = -2 * math.log((1 - random.random()) * (1 - random.random())) / (FREEDOM + square / variance)
        squares += weights[cell] * square + (likelihood.least_noise / likelihood.factors[cell]) ** 2
    variance = squares / (2 * random.standard_gamma(len(fitted) / 2))
    for cell in range(len(fitted)):
        weights[cell] /= variance * likelihood.factors[cell] ** 2
    likelihood.noise[0] = math.sqrt(variance)


def log_likelihood(likelihood: Likelihood, fitted: Reals) -> float:
    """Up to a constant, with a number's weights integrated out."""
    misses = likelihood.outcomes.astype(np.float64) - fitted
    if likelihood.is_numeric:
        sizes = likelihood.noise[0] * likelihood.factors[: len(misses)]
        squares = (misses**2 + LEAST_NOISE**2) / sizes**2 / FREEDOM
        return float(-len(misses) * np.log(likelihood.noise[0]) - (FREEDOM + 1) / 2 * np.log1p(squares).sum())
    return float(likelihood.weights @ np.log(np.maximum(1 - np.abs(misses), LEAST_CHANCES[fitted.itemsize // 8])))
