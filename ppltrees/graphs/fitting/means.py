"""Keeping a regression on a transformed scale honest about its variable's mean.

Its likelihood fits the bulk of the rows. The mean can move otherwise, as when a cause acts only on rare large values,
or makes a zero rarer and the other values smaller. So the weights are also fitted to the mean alone, by
quasi-likelihood. Where the two fits plainly differ, the posterior is stretched over both.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, softmax

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.screening import some_rows
from ppltrees.scm.mechanisms.base import MechanismPosterior
from ppltrees.scm.mechanisms.regression import Regression, RegressionPosterior, Scale
from ppltrees.tables.dataset import Dataset

FALSE_ALARMS = 1e-3
MOST_ROWS = 50_000
# Means are tabulated at these scores, and averaged over these values of a standard normal noise.
SCORES, NOISES = np.linspace(-8, 8, 161), np.linspace(-5, 5, 101)
NEWTON_STEPS = 6


def allowing_for_the_mean(fitted: MechanismPosterior, data: Dataset, family: Family, rows: Bools) -> MechanismPosterior:
    if not isinstance(fitted, RegressionPosterior) or fitted.centre.scale is None or not family.parents:
        return fitted
    chosen, predictor = some_rows(np.flatnonzero(rows), MOST_ROWS), fitted.centre.predictor
    *parents, values = (data.columns[each][chosen] for each in (*family.parents, family.child))
    features = replace(predictor, weights=np.eye(len(predictor.weights)))(parents)
    features = np.broadcast_to(features, (len(values), len(predictor.weights)))
    change, covariance = _fit_to_the_mean(fitted.centre, fitted.centre.scale, features, values)
    if not change.any():
        return fitted
    covariance = fitted.spread @ fitted.spread.T + change @ change.T / 4 + covariance / 2
    spread = np.asarray(np.linalg.cholesky(covariance), np.float64)
    halfway = replace(predictor, weights=predictor.weights + change / 2)
    return replace(fitted, centre=replace(fitted.centre, predictor=halfway), spread=spread)


def _fit_to_the_mean(fitted: Regression, scale: Scale, features: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The change in the weights, which is 0 if the mean fits already, and its sandwich covariance."""
    outcomes, chances = scale.to_value(SCORES[:, None] + fitted.noise * NOISES), softmax(-(NOISES**2) / 2)
    means = outcomes @ chances
    slopes, variances = np.gradient(means, SCORES), np.square(outcomes - means[:, None]) @ chances

    def equations(change: Floats) -> tuple[Floats, Floats, Floats]:
        """Their values, their derivatives and their covariance."""
        scores = features @ (fitted.predictor.weights + change)[:, 0]
        misses = values - np.interp(scores, SCORES, means)
        # A group of equal values shows no noise, and must not seem the surer for it.
        noise = (misses**2 + np.interp(scores, SCORES, variances)) / 2
        # As much as one more row would tell, which keeps the weight of a rare feature finite.
        row_slopes = np.interp(scores, SCORES, slopes)
        derivatives = (features.T * row_slopes) @ features + row_slopes.mean() * np.eye(len(change))
        return features.T @ misses[:, None], derivatives, (features.T * noise) @ features

    change = np.zeros(fitted.predictor.weights.shape)
    sums, derivatives, covariance = equations(change)
    if (sums * (np.linalg.pinv(covariance) @ sums)).sum() < chdtri(len(change), FALSE_ALARMS):
        return change, covariance
    for _ in range(NEWTON_STEPS):
        step = np.linalg.pinv(derivatives) @ sums
        change += step / max(1.0, np.sqrt(np.square(features @ step).mean()))
        sums, derivatives, covariance = equations(change)
    inverse = np.linalg.pinv(derivatives)
    return change, inverse @ covariance @ inverse
