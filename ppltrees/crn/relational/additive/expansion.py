"""Each column as the features that a regression sums. All have mean 0 and variance 1, and are 0 in a missing cell."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ppltrees.base.arrays import Floats, Ints

SPLINE_QUANTILES = (0.02, 0.2, 0.4, 0.6, 0.8, 0.98)
# A number is wild if its values reach this many times as far as its normal scores do.
WILD_REACH = 2.0
# A direction with less than this share of the largest one's variance is rounding error.
NEGLIGIBLE = 1e-10


class Expansion(NamedTuple):
    """`features` is (features, rows), and the first `linear` of them make up a straight-line effect.

    A number has itself on two scales, its value and its normal score, and then its bends. `second_scale` is the log
    Jacobian, for one row, from the first scale to the second. `largest_share` is that of the commonest value.
    """

    features: Floats
    linear: int
    second_scale: float = 0.0
    largest_share: float = 1.0


def of_states(codes: Ints) -> Expansion:
    """Uncorrelated indicators. Relabelling the states only rotates them, which changes no statistic."""
    counts = np.bincount(codes + 1)[1:]
    states = np.flatnonzero(counts)
    if len(states) < 2:
        return Expansion(np.zeros((0, len(codes))), 0)
    roots = np.sqrt(counts[states] / counts.sum())
    # The Householder reflection that takes the first axis to the constant takes the others to the rest.
    mirror = np.append(roots[0] + 1, roots[1:])
    reflection = np.eye(len(states)) - mirror[:, None] * (mirror / mirror[0])
    coding = np.zeros((len(states) - 1, len(counts) + 1))
    coding[:, states] = reflection[1:] / roots
    return Expansion(coding.take(codes, axis=1), len(coding), largest_share=float(roots.max() ** 2))


def of_numbers(numbers: Floats) -> Expansion:
    present = ~np.isnan(numbers)
    levels, level_of, counts = np.unique(numbers[present], return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return Expansion(np.zeros((0, len(numbers))), 0)
    shares = counts / len(level_of)
    ranks = shares.cumsum() - shares / 2
    first = _standardised(levels / np.abs(levels).max(), shares)
    second = _standardised(ndtri(ranks), shares)
    log_jacobian = _mean_log_slope(first, second, shares, len(level_of))
    if np.abs(first).max() > WILD_REACH * np.abs(second).max():
        first, second, log_jacobian = second, first, -log_jacobian
    by_level = np.vstack([first, second, _bends(first, ranks, shares)])
    features = np.zeros((len(by_level), len(numbers)))
    features[:, present] = by_level.take(level_of, axis=1)
    return Expansion(features, 1, log_jacobian, float(shares.max()))


def _standardised(values: Floats, shares: Floats) -> Floats:
    centred = values - shares @ values
    return np.asarray(centred / np.sqrt(shares @ centred**2))


def _mean_log_slope(values: Floats, scores: Floats, shares: Floats, rows: int) -> float:
    """Of the scores against the values, in as many pieces as a histogram would have bins, less a nat for each."""
    grid = np.linspace(scores[0], scores[-1], max(4, int(rows ** (1 / 3))))
    rises = np.diff(np.interp(grid, scores, values)).clip(1e-12)
    slopes = np.interp(scores, (grid[1:] + grid[:-1]) / 2, np.log((grid[1] - grid[0]) / rises))
    return float(shares @ slopes - len(grid) / rows)


def _bends(points: Floats, ranks: Floats, shares: Floats) -> Floats:
    """The natural cubic splines beyond the line (Hastie, Tibshirani and Friedman, 2009, equation 5.5), uncorrelated."""
    knots = np.unique(np.interp(SPLINE_QUANTILES, ranks, points))
    past = np.maximum(points - knots[:, None], 0)
    cubes = past * past * past
    ramps = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    bends = ramps[:-1] - ramps[-1:]
    bends -= (bends @ shares)[:, None] + (bends @ (shares * points))[:, None] * points
    variances, directions = np.linalg.eigh((bends * shares) @ bends.T)
    kept = variances > NEGLIGIBLE * variances.max(initial=1.0)
    return np.asarray((directions[:, kept] / np.sqrt(variances[kept])).T @ bends)
