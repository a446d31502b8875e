"""The evidence for a generalised linear model, by Laplace's approximation under a normal prior.

A base is fitted exactly. Its neighbours get the score test and Wald's test at that fit. The curvature is taken as one
matrix over features times one over outputs, which is exact for one output. A shifted condition has its own intercept.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.optimize import minimize

from ppltrees.base.arrays import Bools, Floats, Ints, sums_by
from ppltrees.graphs.parent_sets import Parents, members
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.scores.base import CUT, SHIFTED, Family, FamilyScore, Refinement, Regimes, Review
from ppltrees.graphs.scores.misfit import WorkingFit, borrowed_evidence
from ppltrees.graphs.scores.screening import needed_products, some_rows
from ppltrees.graphs.scores.terms.features import FIRST_BEND, Features, Singles, Term
from ppltrees.tables.dataset import Dataset

# Prior deviations of a weight, in deviations of the noise for one of the feature.
# A parent's indicators share the first.
PARENT_SPREAD, BEND_SPREAD, PRODUCT_SPREAD, INTERCEPT_SPREAD = 1.0, 0.25, 0.5, 2.0
# Waves are offered only where the residuals show a curve, and shrinking it would leave part of it to the other parents.
WAVE_SPREAD = 0.5
BENDS = 2
# With more leading features than this, products are looked for only among the parents.
MOST_PRODUCT_FEATURES = 80


class Slopes(NamedTuple):
    """A log likelihood, with its derivatives by each output in each row, and by its own parameters."""

    value: float
    residuals: Singles  # (outputs, rows)
    by_own: Floats


class Likelihood(Protocol):
    """Of one column's cells, given the predictor's outputs, (outputs, rows), and any parameters of its own."""

    # The outputs and their curvature in one row, with no parents.
    null_outputs: Floats
    null_curvature: Floats
    own_parameters: int

    def __call__(self, outputs: Singles, own: Floats) -> Slopes: ...

    def curvature(self, outputs: Singles, own: Floats) -> tuple[Singles, Floats]:
        """A weight for each row, and the matrix over outputs that it multiplies."""


class Fit(NamedTuple):
    """Weights are over features of unit prior variance."""

    terms: list[Term]
    rows: Ints
    matrix: Singles  # (features, rows): the intercepts, then the terms
    weights: Floats  # (features, outputs)
    own: Floats
    slopes: Slopes
    row_weights: Singles
    # The curvature's two factors, each as its eigenvalues and eigenvectors.
    by_feature: tuple[Floats, Floats]
    by_output: tuple[Floats, Floats]

    @property
    def precisions(self) -> Floats:
        return 1 + np.outer(self.by_feature[0], self.by_output[0])

    @property
    def evidence(self) -> float:
        own_price = len(self.own) * math.log(1 + len(self.rows)) / 2
        return float(
            self.slopes.value - np.square(self.weights).sum() / 2 - np.log(self.precisions).sum() / 2 - own_price
        )

    @property
    def working(self) -> WorkingFit:
        """The least-squares problem of one more step of Newton's method."""
        curvatures, rotation = self.by_output
        roots, weights = np.sqrt(curvatures + 1e-12)[:, None], self.row_weights + 1e-6
        response = roots * ((self.weights @ rotation).T @ self.matrix) + rotation.T @ self.slopes.residuals / (
            roots * weights
        )
        return WorkingFit(
            self.terms, self.rows, response, weights, self.matrix[: len(self.matrix) - len(self.terms)], 1.0
        )


class LaplaceScore(FamilyScore):
    exact = False

    def __init__(
        self, data: Dataset, prior: GraphPrior, products: Mapping[int, tuple[Term, ...]] | None = None
    ) -> None:
        super().__init__(data, prior)
        self._products = dict(products or {})
        self._fitted = lru_cache(8)(self._fit_under)

    @abstractmethod
    def likelihood(self, child: int, rows: Ints) -> Likelihood: ...

    def evidence(self, family: Family, rows: Bools) -> float:
        return self._fit(family, np.flatnonzero(rows)).evidence

    def extensions(self, child: int, bases: Parents, wanted: Bools, regimes: Regimes) -> Floats:
        evidence = np.full(wanted.shape, -np.inf)
        for position in np.flatnonzero(wanted.any(axis=1)):
            family = Family(child, members(bases[position]))
            fit, adding = self._fitted(family, regimes.tobytes()), wanted[position].copy()
            adding[[child, *family.parents]] = False
            gains = self._removal_gains(fit)
            gains = np.where(adding, self._addition_gains(fit), gains) if adding.any() else gains
            evidence[position] = np.where(wanted[position], fit.evidence + gains, -np.inf)
        return evidence

    def refine(self, review: Review) -> Refinement:
        found, size = Refinement([], {}), len(self.data.names)
        for child in filter(self.serves, range(size)):
            family = Family(child, members(review.graph[child]))
            if self.data.sizes[[child, *family.parents]].all():  # A table has every product already.
                continue
            fit = self._fitted(family, review.regimes[child].tobytes())
            others = [each for each in range(size) if each != child]
            candidates = others if len(self.features.leading) <= MOST_PRODUCT_FEATURES else family.parents
            known, some = self._products.get(child, ()), some_rows(np.arange(len(fit.rows)))
            new = needed_products(
                self.features, family, candidates, known, fit.slopes.residuals[:, some].astype(float), fit.rows[some]
            )
            if new:
                self._products[child] = (*known, *new)
                found.hints.extend(family.joined_by(term) for term in new)
            elif family.parents:
                found.borrowed[child] = borrowed_evidence(self.features, family, others, fit.working)
        self._fitted.cache_clear()
        return found

    def with_cells(self, data: Dataset) -> Self:
        twin = type(self)(data, self.prior, self._products)
        if "features" in vars(self):
            twin.features = Features(data, self.features.curves)
        return twin

    def cost(self, child: int) -> float:
        return float(2e7 + 40.0 * self.data.rows * max(self.data.sizes[child], 4) * self.features.counts.sum())

    @cached_property
    def features(self) -> Features:
        return Features(self.data)

    def _usual_outputs(self, fit: Fit) -> Singles:
        """In every row of the table, without the shifted conditions' intercepts."""
        of_terms = fit.weights[len(fit.weights) - len(fit.terms) :].T @ self._matrix(fit.terms, None)
        return np.asarray(INTERCEPT_SPREAD * fit.weights[:1].T + of_terms, dtype=np.float32)

    def _spreads(self, terms: Sequence[Term]) -> Floats:
        def spread(term: Term) -> float:
            (variable, feature), *others = term
            if others:
                return PRODUCT_SPREAD
            if self.data.sizes[variable]:
                return PARENT_SPREAD / math.sqrt(self.features.counts[variable])
            if feature < FIRST_BEND:
                return PARENT_SPREAD
            return WAVE_SPREAD if self.features.has_waves(variable) else BEND_SPREAD

        return np.array([spread(term) for term in terms])

    @cached_property
    def _terms(self) -> dict[Term, int]:
        """Every variable's terms, with their positions."""
        numbers = np.flatnonzero(self.data.sizes == 0).tolist()
        bends = [term for term in self.features.terms_of(numbers) if FIRST_BEND <= term[0][1] < FIRST_BEND + BENDS]
        # Waves hold only what a number's other features leave, so they need all of those.
        wavy = self.features.terms_of([each for each in numbers if self.features.has_waves(each)])
        return {term: position for position, term in enumerate(sorted({*self.features.leading, *bends, *wavy}))}

    @cached_property
    def _columns(self) -> Singles:
        """Every term's values, at unit prior variance."""
        terms = list(self._terms)
        return self.features.matrix(terms) * self._spreads(terms)[:, None].astype(np.float32)

    def _matrix(self, terms: Sequence[Term], rows: Ints | None) -> Singles:
        products = [term for term in terms if len(term) > 1]
        plain = self._columns[[self._terms[term] for term in terms if len(term) == 1]]
        plain = plain if rows is None or len(rows) == self.data.rows else plain.take(rows, axis=1)
        return np.vstack([plain, PRODUCT_SPREAD * self.features.matrix(products, rows)]) if products else plain

    def _fit_under(self, family: Family, key: bytes) -> Fit:
        regimes = np.frombuffer(key, np.int8)
        return self._fit(family, np.flatnonzero(self.rows_in(regimes != CUT)), np.flatnonzero(regimes == SHIFTED))

    def _fit(self, family: Family, rows: Ints, shifted: Ints | Sequence[int] = ()) -> Fit:
        parents = set(family.parents)
        terms = [
            term
            for term in (*self._terms, *self._products.get(family.child, ()))
            if {term[0][0], term[-1][0]} <= parents
        ]
        intercepts = np.vstack([np.ones(len(rows)), np.array(shifted)[:, None] == self.data.conditions.of_row[rows]])
        matrix = np.vstack([INTERCEPT_SPREAD * intercepts, self._matrix(terms, rows)], dtype=np.float32)
        likelihood = self.likelihood(family.child, rows)
        weights, own = most_probable(matrix, likelihood)
        outputs = weights.T.astype(np.float32) @ matrix
        row_weights, by_output = likelihood.curvature(outputs, own)
        by_feature = _eigen((matrix * row_weights) @ matrix.T)
        return Fit(
            terms, rows, matrix, weights, own, likelihood(outputs, own), row_weights, by_feature, _eigen(by_output)
        )

    def _addition_gains(self, fit: Fit) -> Floats:
        """For each variable. Its own features are nearly uncorrelated, so they are tested one by one."""
        matrix = self._columns if len(fit.rows) == self.data.rows else self._columns.take(fit.rows, axis=1)
        curvatures, rotation = fit.by_output
        slopes = (matrix @ fit.slopes.residuals.T) @ rotation
        weighted = matrix * fit.row_weights
        shared = (weighted @ fit.matrix.T) @ fit.by_feature[1]
        whole = np.einsum("fr,fr->f", weighted, matrix)[:, None]
        precisions = 1 + ((whole - shared**2 @ (curvatures / fit.precisions)) * curvatures).clip(0)
        gains = (slopes**2 / precisions - np.log(precisions)).sum(axis=1) / 2
        return sums_by([term[0][0] for term in self._terms], gains, len(self.data.names))

    def _removal_gains(self, fit: Fit) -> Floats:
        offset = len(fit.weights) - len(fit.terms)
        variances = (fit.by_feature[1] ** 2 @ (1 / fit.precisions))[offset:]
        weights = (fit.weights @ fit.by_output[1])[offset:]
        by_term = -(weights**2 / variances + np.log(variances)).sum(axis=1) / 2
        gains = np.zeros(len(self.data.names))
        for term, gain in zip(fit.terms, by_term.tolist(), strict=True):
            for variable, _ in term:
                gains[variable] += gain
        return gains


def most_probable(matrix: Singles, likelihood: Likelihood) -> tuple[Floats, Floats]:
    """The weights under a standard normal prior, and the likelihood's own parameters."""
    # In these coordinates the curvature with no parents is the identity, so the optimiser needs few steps.
    sizes, directions = _eigen(matrix @ matrix.T)
    curvatures, rotation = _eigen(likelihood.null_curvature)
    steps, own_step = (1 + np.outer(sizes, curvatures)) ** -0.5, (1 + matrix.shape[1]) ** -0.5
    start = np.zeros(steps.shape)
    start[0] = likelihood.null_outputs / INTERCEPT_SPREAD

    def parameters(point: Floats) -> tuple[Floats, Floats]:
        moved = directions @ (steps * point[: steps.size].reshape(steps.shape)) @ rotation.T
        return start + moved, own_step * point[steps.size :]

    def loss(point: Floats) -> tuple[float, Floats]:
        weights, own = parameters(point)
        value, residuals, by_own = likelihood(weights.T.astype(np.float32) @ matrix, own)
        by_weights = steps * (directions.T @ (weights - matrix @ residuals.T) @ rotation)
        return np.square(weights).sum() / 2 - value, np.append(by_weights, -own_step * by_own)

    # The loss then ends within a few hundredths of a nat of its least.
    options = {"gtol": 0.1 / math.sqrt(steps.size), "ftol": 1e-7}
    origin = np.zeros(steps.size + likelihood.own_parameters)
    return parameters(minimize(loss, origin, jac=True, method="L-BFGS-B", options=options).x)


def _eigen(matrix: Floats | Singles) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix.astype(np.float64))
    return values.clip(0), vectors
