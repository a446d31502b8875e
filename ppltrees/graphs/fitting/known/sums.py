"""Bayesian linear and logistic regression on features that are named by their variables.

Each weight's prior is normal, with a deviation that lets its feature move the outcome by its whole spread.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.predictor import Curve, Predictor
from ppltrees.scm.mechanisms.regression import Regression
from ppltrees.scm.variable import Variable

# One feature: a product of curves, each of one named variable.
Term = tuple[tuple[str, Curve], ...]

# The spread of a log odds, which plays the part of an outcome's deviation.
LOG_ODDS_SPREAD = 2.0
# Products of discrete parents are taken while there are this many rows for each feature.
ROWS_A_FEATURE = 50


class Fit(NamedTuple):
    """Weights are (1 + features, outputs), about `centre` with covariance `root @ root.T` over all their cells."""

    centre: Floats
    root: Floats

    def draw(self, random: np.random.Generator) -> Floats:
        return self.centre + (self.root @ random.standard_normal(len(self.root))).reshape(self.centre.shape)


def plain_terms(name: str, domain: Domain) -> list[Term]:
    """A number itself, or whether a variable has each state but its first."""
    knots = np.arange(max(domain.size, 2), dtype=np.float64)
    return [((name, Curve(0, knots, np.eye(len(knots))[:, [state]])),) for state in range(1, domain.size or 2)]


def terms_for(variable: Variable, domains: Mapping[str, Domain], rows: int) -> list[Term]:
    """Each parent's plain terms, and the curves and products that the variable's fitted mechanism found it needs."""
    own = [plain_terms(parent, domains[parent]) for parent in variable.parents]
    terms, fitted = [term for each in own for term in each], variable.bound(domains).mechanism
    if isinstance(fitted, Regression | Logits):
        found = [tuple((variable.parents[curve.parent], curve) for curve in term) for term in fitted.predictor.terms]
        return terms + [each for term in found for each in _single(term) if _is_bent(each, domains)]
    products = [one + other for first, second in combinations(own, 2) for one in first for other in second]
    return terms + products if (len(terms) + len(products)) * ROWS_A_FEATURE <= rows else terms


def _single(term: Term) -> list[Term]:
    features = range(term[0][1].values.shape[1])
    return [tuple((name, replace(curve, values=curve.values[:, [at]])) for name, curve in term) for at in features]


def _is_bent(term: Term, domains: Mapping[str, Domain]) -> bool:
    """Whether the plain terms cannot make it."""
    (name, curve), *others = term
    slopes = np.diff(curve.values[:, 0]) / np.diff(curve.knots)
    return bool(others) or (not domains[name].is_discrete and not np.allclose(slopes, slopes[0], rtol=1e-6, atol=0))


def distinct(terms: Iterable[Term]) -> list[Term]:
    return list({tuple((name, curve.values.tobytes()) for name, curve in term): term for term in terms}.values())


def placed(terms: Sequence[Term], parents: Sequence[str]) -> tuple[tuple[Curve, ...], ...]:
    """The terms as a mechanism with these parents holds them."""
    return tuple(tuple(replace(curve, parent=parents.index(name)) for name, curve in term) for term in terms)


def features(terms: Sequence[Term], columns: Mapping[str, Codes], rows: int) -> Floats:
    """(rows, 1 + terms), with the intercept's column first."""
    matrix = Predictor(placed(terms, list(columns)), np.eye(len(terms) + 1))(list(columns.values()))
    return np.array(np.broadcast_to(matrix, (rows, len(terms) + 1)))


def _prior(matrix: Floats, spread: float) -> Floats:
    """The precision of the weights. The intercept's prior is on the mean output, and is ten times as wide."""
    means, variances = matrix.mean(axis=0), matrix.var(axis=0)
    variances[1:] = np.where(variances[1:] > 1e-12 * means[1:] ** 2, variances[1:], 1 + means[1:] ** 2)
    return np.asarray((np.diag(variances) + np.outer(means, means) / 100) / spread**2)


def _root_of_inverse(precision: Floats) -> Floats:
    """Scaled first, since features come in any units."""
    scales = np.sqrt(np.diag(precision))
    root = np.linalg.cholesky(precision / np.outer(scales, scales) + 1e-13 * np.eye(len(scales)))
    return np.asarray(np.linalg.inv(root).T / scales[:, None])


def linear_fit(matrix: Floats, outcome: Floats, variances: Floats | float) -> Fit:
    """One output, whose noise has these variances in the rows."""
    weighted = matrix / np.reshape(variances, (-1, 1))
    root = _root_of_inverse(weighted.T @ matrix + _prior(matrix, outcome.std() or 1.0))
    centre = root @ (root.T @ (weighted.T @ (outcome - outcome.mean())))
    centre[0] += outcome.mean()
    return Fit(centre[:, None], root)


def logit_fit(matrix: Floats, indicators: Floats, start: Floats | None, steps: int) -> Fit:
    """Newton's steps toward the mode, with an output for each column of `indicators`: every state but the first."""
    outputs, prior = indicators.shape[1], np.kron(_prior(matrix, LOG_ODDS_SPREAD), np.eye(indicators.shape[1]))
    weights = np.zeros((matrix.shape[1], outputs)) if start is None else start
    for _ in range(steps):
        logits = matrix @ weights
        odds = np.exp(logits - (peak := logits.max(axis=1, keepdims=True).clip(0)))
        chances = odds / (odds.sum(axis=1, keepdims=True) + np.exp(-peak))
        spread = (matrix[:, :, None] * chances[:, None, :]).reshape(len(matrix), -1)
        own = (matrix.T @ spread).reshape(matrix.shape[1], -1, outputs)
        curvature = np.einsum("fgo,op->fogp", own, np.eye(outputs)).reshape(prior.shape) - spread.T @ spread
        root = _root_of_inverse(curvature + prior)
        slope = (matrix.T @ (indicators - chances)).ravel() - prior @ weights.ravel()
        step = (root @ (root.T @ slope)).reshape(weights.shape)
        # A full step from far off can overshoot, so none moves a typical row's log odds by more than 2.
        weights = weights + step / max(1.0, float(np.sqrt(np.mean((matrix @ step) ** 2))) / 2)
    return Fit(weights, root)


def mechanism_of(terms: tuple[tuple[Curve, ...], ...], weights: Floats, noise: float | None) -> Regression | Logits:
    """Logits if there is no `noise`."""
    if noise is not None:
        return Regression(Predictor(terms, weights), noise)
    return Logits(Predictor(terms, np.hstack([np.zeros((len(weights), 1)), weights])))
