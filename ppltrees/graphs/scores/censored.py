"""The evidence for a number that piles up on some values, as a count or a concentration does on zero.

Its normal score is a regression, and is seen only as a range wherever the value is such an atom (Tobin, 1958).
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtri

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.scores.base import Family, Regimes
from ppltrees.graphs.scores.laplace import INTERCEPT_SPREAD, LaplaceScore, Slopes
from ppltrees.graphs.scores.terms.features import Singles, at_scores, even_scores, has_atoms, scale_knots
from ppltrees.scm.mechanisms.predictor import Predictor
from ppltrees.scm.mechanisms.regression import LOG_ROOT_TAU, Regression, RegressionPosterior, Scale

# In a column that has atoms, any value with this share of the rows is one.
ATOM_SHARE = 0.01
# No row has a score beyond this, so it serves as the open end of a range.
OPEN_END = 30.0
# Keeps the noise above a thousandth of the spread, where nothing else would.
MOST_LOG_PRECISION = 7.0
NEWTON_STEPS = 6


class Intervals:
    """Each row's score lies between `lows` and `highs`, which are equal where it is seen.

    The one output is the score's mean over the noise, and the own parameter is the log of one over the noise.
    """

    own_parameters, null_outputs, null_curvature = 1, np.zeros(1), np.ones((1, 1))

    def __init__(self, lows: Floats, highs: Floats) -> None:
        self.lows, self.highs, self.ranged = lows, highs, np.flatnonzero(lows < highs)

    def by_row(self, outputs: Singles, own: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The log likelihood, its derivatives by the output and by the own parameter, and its curvature."""
        log_precision = min(float(own[0]), MOST_LOG_PRECISION)
        lows = math.exp(log_precision) * self.lows
        slopes = lows - outputs[0]
        values, by_own, curvatures = log_precision - slopes**2 / 2 - LOG_ROOT_TAU, 1 - slopes * lows, np.ones(len(lows))
        low, high = lows[self.ranged], math.exp(log_precision) * self.highs[self.ranged]
        below, above = slopes[self.ranged], high - outputs[0, self.ranged]
        # The mass is taken in whichever tail keeps its digits.
        near, far = log_ndtr(np.where(below > 0, -below, above)), log_ndtr(np.where(below > 0, -above, below))
        mass = near + np.log1p(-np.exp(np.minimum(far - near, -1e-12)))
        at_low, at_high = (np.exp(-(end**2) / 2 - LOG_ROOT_TAU - mass) for end in (below, above))
        values[self.ranged], slopes[self.ranged], by_own[self.ranged] = (
            mass,
            at_low - at_high,
            at_high * high - at_low * low,
        )
        curvatures[self.ranged] = ((at_low - at_high) ** 2 + above * at_high - below * at_low).clip(0, 1)
        return values, slopes, by_own * (own[0] < MOST_LOG_PRECISION), curvatures

    def __call__(self, outputs: Singles, own: Floats) -> Slopes:
        values, slopes, by_own, _ = self.by_row(outputs, own)
        return Slopes(values.sum(), slopes[None].astype(np.float32), by_own.sum(keepdims=True))

    def curvature(self, outputs: Singles, own: Floats) -> tuple[Singles, Floats]:
        return self.by_row(outputs, own)[-1].astype(np.float32), self.null_curvature


class CensoredScore(LaplaceScore):
    def serves(self, child: int) -> bool:
        return child in self._scales

    def likelihood(self, child: int, rows: Ints) -> Intervals:
        _, lows, highs = self._scales[child]
        return Intervals(lows[rows], highs[rows])

    def fit(self, family: Family, rows: Bools) -> RegressionPosterior:
        fit = self._fit(family, np.flatnonzero(rows))
        noise = math.exp(-min(fit.own[0], MOST_LOG_PRECISION))
        spreads = noise * np.append(INTERCEPT_SPREAD, self._spreads(fit.terms))[:, None]
        predictor = Predictor(self.features.curves_of(fit.terms, family.parents), spreads * fit.weights)
        mechanism = Regression(predictor, noise, self._scales[family.child][0])
        return RegressionPosterior(mechanism, spreads * fit.by_feature[1] * fit.precisions.T**-0.5, len(fit.rows) + 5.0)

    def shift_evidence(self, family: Family, regimes: Regimes, conditions: Bools) -> Floats:
        fit = self._fitted(family, regimes.tobytes())
        return self._with_intercepts(family.child, self._usual_outputs(fit), fit.own)

    def cut_evidence(self, child: int) -> Floats:
        return self._with_intercepts(child, np.zeros((1, self.data.rows), np.float32), np.zeros(1))[:, 1]

    def _with_intercepts(self, child: int, outputs: Singles, own: Floats) -> Floats:
        """(conditions, 2): the log likelihood at these outputs, and the evidence with an intercept of its own."""
        of_row, count = self.data.conditions.of_row, len(self.data.conditions)
        likelihood, shifts, totals = self.likelihood(child, np.arange(self.data.rows)), np.zeros(count), []
        for _ in range(NEWTON_STEPS):
            value, slope, _, curvature = (
                np.bincount(of_row, each, count)
                for each in likelihood.by_row((outputs + shifts[of_row]).astype(np.float32), own)
            )
            precision = curvature + INTERCEPT_SPREAD**-2
            totals.append(
                (value, value - (shifts / INTERCEPT_SPREAD) ** 2 / 2 - np.log(precision * INTERCEPT_SPREAD**2) / 2)
            )
            shifts += (slope - shifts / INTERCEPT_SPREAD**2) / precision
        return np.column_stack([totals[0][0], totals[-1][1]])

    @cached_property
    def _scales(self) -> dict[int, tuple[Scale, Floats, Floats]]:
        children = [child for child in range(len(self.data.names)) if has_atoms(self.data, child)]
        return {child: _scored(self.data.columns[child], self.data.natural(child)) for child in children}


def _scored(column: Floats, natural: Bools) -> tuple[Scale, Floats, Floats]:
    """The map from normal scores to the column, and each row's range of scores."""
    ordered = np.sort(column[natural])
    levels, repeats = np.unique(ordered, return_counts=True)
    is_atom = repeats >= max(2, ATOM_SHARE * len(ordered))
    is_knot = ~is_atom & np.isin(levels, at_scores(ordered, even_scores(len(ordered), scale_knots(len(ordered)))))
    through = np.cumsum(repeats)
    # A tenth of a row keeps the scores of neighbouring atoms apart.
    starts, ends = (through - repeats + 0.1) / len(ordered), (through - 0.1) / len(ordered)
    shares = np.concatenate([starts[is_atom], ends[is_atom], (starts + ends)[is_knot] / 2])
    scale = Scale(ndtri(np.sort(shares)), np.sort(np.concatenate([levels[is_atom], levels[is_atom], levels[is_knot]])))
    level = np.searchsorted(levels, column).clip(max=len(levels) - 1)
    ranged, seen = is_atom[level] & (levels[level] == column), scale.to_score(column)[0]
    lows = np.where(level == 0, -OPEN_END, ndtri(starts)[level])
    highs = np.where(level == len(levels) - 1, OPEN_END, ndtri(ends)[level])
    return scale, np.where(ranged, lows, seen), np.where(ranged, highs, seen)
