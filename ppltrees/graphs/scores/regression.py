"""The evidence for a continuous variable's parents: a regression, straight or smooth, on the scale that suits it.

A shifted condition keeps the slopes, and has an intercept and a noise of its own.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ppltrees.base.arrays import Bools, Floats, Ints, sums_by
from ppltrees.graphs.parent_sets import Parents, members
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.scores.base import (
    CUT,
    SHIFTED,
    USUAL,
    Family,
    FamilyScore,
    Prediction,
    Refinement,
    Regimes,
    Review,
)
from ppltrees.graphs.scores.misfit import WorkingFit, borrowed_evidence
from ppltrees.graphs.scores.screening import likely_parents, needed_products, needed_spreaders, some_rows
from ppltrees.graphs.scores.terms.features import (
    NORMAL_SCORE,
    VALUE,
    Features,
    Outcome,
    Term,
    has_atoms,
    kept_positive,
    outcomes,
)
from ppltrees.graphs.scores.terms.moments import Design, Extras, centred, natural_sums
from ppltrees.graphs.scores.terms.selection import EXACT_FIT, SCALES, Moments, Sample, score_toggles, select
from ppltrees.scm.mechanisms.predictor import Predictor
from ppltrees.scm.mechanisms.regression import Regression, RegressionPosterior
from ppltrees.tables.dataset import Dataset

# Each child has a Gram matrix over its candidates. These keep all of them within about 250 MB.
FEWEST_CANDIDATES, MOST_CANDIDATES, CANDIDATES_SQUARED_TIMES_CHILDREN = 28, 64, 160_000
ROWS_FOR_THE_NOISES_SHAPE = 2000
# Beyond this, a fit's error is the model's misfit and not the rows' noise.
MOST_FITTED_ROWS = 50_000
# Priors, in units of the child's spread: of a weight, and of an intercept or a shift.
WEIGHT_SPREAD, SHIFT_SPREAD = 1.0, 2.0
# The rows' worth of belief that a condition has the usual noise and intercept: if it is shifted, and if it is not.
# The second is not infinite, because no model is so exact that a tenth of a deviation shows a change.
SHIFTED_WEIGHT, USUAL_WEIGHT = 3.0, 100.0
FEWEST_DEGREES = 5
# A few bends and products follow a curved mechanism only to about this share of its curvature, whatever the rows.
MISFIT_SHARE = 0.04
# In mean absolute deviations, which is four standard deviations of a normal.
WILD = 5.0


class Spread(NamedTuple):
    """Of some values, in each condition."""

    rows: Floats
    means: Floats
    squares: Floats  # About the mean.
    kurtoses: Floats


class Residuals(NamedTuple):
    """A fit's residuals in every row, about the usual rows' intercept."""

    scale: int
    terms: list[Term]
    values: Floats
    by_condition: Spread
    usual_variance: float


class RegressionScore(FamilyScore):
    def __init__(self, data: Dataset, prior: GraphPrior, extras: Mapping[int, Extras] | None = None) -> None:
        super().__init__(data, prior)
        self._extras = dict(extras or {})
        self._sums: dict[int, Floats] = {}
        self._summing = threading.Lock()
        self._usual = lru_cache(len(data.names) + 64)(self._pooled)
        self._condition_sums = lru_cache(256)(lambda design, condition: design.sums(self._rows_of(condition)))
        self._cut_by_scale, self._jacobians = cache(self._cut_on_each_scale), cache(self._jacobians_by_condition)
        self._last_fit = lru_cache(8)(self._reweighted)

    def serves(self, child: int) -> bool:
        return child in self._children

    def evidence(self, family: Family, rows: Bools) -> float:
        return select(*self._alone(family, np.flatnonzero(rows))[1:], np.array(family.parents, np.int64)).evidence

    def extensions(self, child: int, bases: Parents, wanted: Bools, regimes: Regimes) -> Floats:
        self._admit(child, np.unique(bases[bases >= 0]).tolist())
        moments, sample = self._usual(self._designs[child], child, regimes.tobytes())
        if SHIFTED not in regimes:
            return score_toggles(moments, sample, child, bases, wanted)
        evidence = []
        for position, base in enumerate(bases):
            moments = self._last_fit(self._designs[child], Family(child, members(base)), regimes.tobytes())[0]
            evidence.append(score_toggles(moments, sample, child, base[None], wanted[position : position + 1]))
        return np.vstack(evidence)

    def shift_evidence(self, family: Family, regimes: Regimes, conditions: Bools) -> Floats:
        self._admit(family.child, family.parents)
        residuals = self._last_fit(self._designs[family.child], family, regimes.tobytes())[1]
        spread, variance = residuals.by_condition, residuals.usual_variance
        # Heavy tails make a condition's variance stray further by chance.
        excess_kurtosis = max(0.0, np.average(spread.kurtoses, weights=spread.rows * (regimes == USUAL) + 1e-9) - 3)
        belief = 1 / (1 / USUAL_WEIGHT + excess_kurtosis / (2 * np.maximum(spread.rows, 1)))
        evidence = np.column_stack(
            [_normal_evidence(spread, variance, belief, USUAL_WEIGHT), _shifted_evidence(spread, variance)]
        )
        # Rows that are cut off get the better scale, which must not be what decides that they are.
        cut = self._cut_by_scale(family.child)
        return np.asarray(
            evidence
            + (cut.max(axis=0) - cut[residuals.scale] + self._jacobians(family.child)[residuals.scale])[:, None]
        )

    def cut_evidence(self, child: int) -> Floats:
        return np.asarray(self._cut_by_scale(child).max(axis=0))

    def fit(self, family: Family, rows: Bools) -> RegressionPosterior:
        design, moments, sample = self._alone(family, chosen := some_rows(np.flatnonzero(rows), MOST_FITTED_ROWS))
        if not family.parents:  # The fitted noise is normal, so a skewed root must get its shape from its scale.
            sample = sample._replace(rows=sample.rows[:0])
        evidence, scale, columns = select(moments, sample, np.array(family.parents, np.int64))
        if evidence == -np.inf:  # Too few rows to choose by, so the prior will have to speak.
            scale = VALUE
            columns = SCALES + np.flatnonzero([term in self.features.leading for term in design.terms])
        terms = [design.terms[column - SCALES] for column in columns]
        curved = np.array([False, *(len(term) > 1 or self.features.is_bend(term) for term in terms)])
        outcome = design.outcomes[scale]
        assert outcome is not None
        matrix = np.vstack([np.ones(len(chosen)), self.features.matrix(terms, chosen)])
        weights, spread, noise, freedom = _posterior(matrix, outcome.scores[chosen])
        if curved.any():
            misfit = MISFIT_SHARE * np.linalg.norm(weights[curved]) * (np.arange(len(weights)) > 0)
            spread = np.linalg.cholesky(spread @ spread.T + np.diag(misfit**2))
        curves = self.features.curves_of(terms, family.parents)
        positive = kept_positive(outcome.scale, self.data.columns[family.child])
        if scale == NORMAL_SCORE or positive:
            centre_on_scale = Regression(Predictor(curves, weights[:, None]), noise, positive or outcome.scale)
            return RegressionPosterior(centre_on_scale, spread, freedom)
        centre, stretch = outcome.scale.values[0], np.ptp(outcome.scale.values)
        weights = stretch * weights + centre * (np.arange(len(weights)) == 0)
        return RegressionPosterior(
            Regression(Predictor(curves, weights[:, None]), stretch * noise), stretch * spread, freedom
        )

    def predict(self, family: Family, regimes: Regimes) -> Prediction:
        """On the scale where the parents add up."""
        self._admit(family.child, family.parents)
        design = self._designs[family.child]
        residuals = self._last_fit(design, family, regimes.tobytes())[1]
        seen = design.scores(np.arange(self.data.rows))[[residuals.scale]]
        shifts = residuals.by_condition.means * (regimes == SHIFTED)
        return Prediction(seen, seen - residuals.values + shifts[self.data.conditions.of_row])

    def refine(self, review: Review) -> Refinement:
        found = Refinement([], {})
        for child in self._children:
            family, regimes = Family(child, members(review.graph[child])), review.regimes[child]
            design, rows = self._designs[child], np.flatnonzero(self.rows_in(regimes != CUT))
            if len(rows) < FEWEST_DEGREES:
                continue
            # Before the first search, this must not need the Gram matrices, which it may yet change.
            values = [each.scores for each in design.outcomes if each][-1]
            if family.parents:
                values = np.subtract(*self.predict(family, regimes))[0]
            found.hints.extend(self._take_on(family, values, some := some_rows(rows)))
            if family.parents:
                working = self._working(design, self._last_fit(design, family, regimes.tobytes())[1], regimes, rows)
                uneven = bool(needed_spreaders(self.features, family.parents, values[some], some))
                found.borrowed[child] = borrowed_evidence(self.features, family, design.candidates, working, uneven)
        return found

    def with_cells(self, data: Dataset) -> RegressionScore:
        twin = RegressionScore(data, self.prior, self._extras)
        twin._children = self._children
        if self._children:
            twin.features = Features(data, self.features.curves)
            twin._candidates = {child: list(design.candidates) for child, design in self._designs.items()}
        return twin

    def cost(self, child: int) -> float:
        return 2e5 * len(self.data.names)

    @cached_property
    def features(self) -> Features:
        return Features(self.data)

    @cached_property
    def _children(self) -> list[int]:
        return [each for each in np.flatnonzero(self.data.sizes == 0).tolist() if not has_atoms(self.data, each)]

    @cached_property
    def _outcomes(self) -> dict[int, list[Outcome | None]]:
        return {child: outcomes(self.data, child) for child in self._children}

    @cached_property
    def _candidates(self) -> Mapping[int, list[int]]:
        affordable = math.isqrt(CANDIDATES_SQUARED_TIMES_CHILDREN // len(self._outcomes))
        return dict(enumerate(likely_parents(self.features, min(max(affordable, FEWEST_CANDIDATES), MOST_CANDIDATES))))

    @cached_property
    def _designs(self) -> dict[int, Design]:
        return {
            child: Design(self.features, each, tuple(self._candidates[child]), self._extras.get(child, Extras()))
            for child, each in self._outcomes.items()
        }

    def _take_on(self, family: Family, residuals: Floats, rows: Ints) -> list[Family]:
        design, (products, spreaders) = self._designs[family.child], self._designs[family.child].extras
        more_products = needed_products(self.features, family, design.candidates, products, residuals[None, rows], rows)
        more_spreaders = [
            each
            for each in needed_spreaders(self.features, design.candidates, residuals[rows], rows)
            if each not in spreaders
        ]
        if more_products or more_spreaders:
            self._extras[family.child] = Extras((*products, *more_products), (*spreaders, *more_spreaders))
            self._redesign(family.child, replace(design, extras=self._extras[family.child]))
        return [family.joined_by(term) for term in (*more_products, *(((each, 0),) for each in more_spreaders))]

    def _admit(self, child: int, parents: Sequence[int]) -> None:
        """A variable that the screen left out becomes a candidate once it is asked for, as a required parent is."""
        design = self._designs[child]
        if not set(parents) <= set(design.candidates):
            self._redesign(child, replace(design, candidates=tuple(sorted({*design.candidates, *parents}))))

    def _redesign(self, child: int, design: Design) -> None:
        with self._summing:
            self._designs[child] = design
            self._sums.pop(child, None)

    def _alone(self, family: Family, rows: Ints) -> tuple[Design, Moments, Sample]:
        """One family's own design, summed over any rows."""
        products, spreaders = self._extras.get(family.child, Extras())
        within = tuple(term for term in products if all(variable in family.parents for variable, _ in term))
        design = Design(self.features, self._outcomes[family.child], family.parents, Extras(within, spreaders))
        return design, design.moments(centred(design.sums(rows)), rows), _sample(design, rows)

    def _pooled(self, design: Design, child: int, key: bytes) -> tuple[Moments, Sample]:
        """The moments with each shifted condition about its own means, all equally weighted."""
        regimes = np.frombuffer(key, np.int8)
        with self._summing:
            if child not in self._sums:
                self._sums |= natural_sums({at: each for at, each in self._designs.items() if at not in self._sums})
            usual = self._sums[child]
        for condition in np.flatnonzero((regimes != USUAL) & ~self.data.set_by[:, child]):
            usual = usual - self._condition_sums(design, condition)
        shifted = (centred(self._condition_sums(design, each)) for each in np.flatnonzero(regimes == SHIFTED))
        moments = design.moments(sum(shifted, centred(usual)), np.flatnonzero(self.rows_in(regimes != CUT)))
        values, position = self._sampled
        shared = (*((child, scale) for scale in range(SCALES)), *self.features.terms_of(design.candidates))
        columns = np.array([position.get(each, 0) for each in shared])
        products = self.features.matrix(design.products, self._sampled_rows)
        rows = np.flatnonzero((regimes == USUAL)[self.data.conditions.of_row[self._sampled_rows]])
        return moments, Sample.of(values, columns, products, self._sampled_steps, rows)

    def _reweighted(self, design: Design, family: Family, key: bytes) -> tuple[Moments, Residuals]:
        """The moments with each shifted condition weighted by its own noise, and the residuals of the fit to them."""
        regimes = np.frombuffer(key, np.int8)
        moments, sample = self._usual(design, family.child, key)
        residuals = self._residuals(design, family, moments, sample, regimes)
        shifted = np.flatnonzero(regimes == SHIFTED)
        if not len(shifted):
            return moments, residuals
        spread, usual = residuals.by_condition, residuals.usual_variance
        variances = _own_variances(spread, usual)
        gram = moments.gram.copy()
        for condition in shifted:
            gram += (usual / variances[condition] - 1) * centred(self._condition_sums(design, condition))
        # The weights' Jacobian, then each condition's evidence in place of its likelihood at the fitted noise and mean.
        fitted = -spread.rows / 2 * np.log(math.tau * variances) - spread.squares / (2 * variances)
        change = spread.rows / 2 * np.log(usual / variances) + _shifted_evidence(spread, usual) - fitted
        constants = np.where(np.arange(SCALES) == residuals.scale, moments.constants + change[shifted].sum(), -np.inf)
        moments = moments._replace(gram=gram, constants=constants)
        return moments, self._residuals(design, family, moments, sample, regimes)

    def _residuals(
        self, design: Design, family: Family, moments: Moments, sample: Sample, regimes: Regimes
    ) -> Residuals:
        evidence, scale, columns = select(moments, sample, np.array(family.parents, np.int64))
        scale = scale if evidence > -np.inf else int(moments.constants.argmax())
        outcome = design.outcomes[scale]
        assert outcome is not None
        weights = np.linalg.solve(moments.gram[np.ix_(columns, columns)], moments.gram[columns, scale])
        terms = [design.terms[column - SCALES] for column in columns]
        values = outcome.scores - weights.astype(np.float32) @ self.features.matrix(terms)
        spread, usual = self._spread(values), regimes == USUAL
        rows = max(spread.rows[usual].sum(), 1)
        intercept = spread.rows[usual] @ spread.means[usual] / rows
        spread = spread._replace(means=spread.means - intercept)
        squares = (spread.squares + spread.rows * spread.means**2)[usual].sum()
        return Residuals(scale, terms, values - intercept, spread, max(squares / rows, EXACT_FIT))

    def _working(self, design: Design, residuals: Residuals, regimes: Regimes, rows: Ints) -> WorkingFit:
        of_row, spread = self.data.conditions.of_row[rows], residuals.by_condition
        shifted = regimes == SHIFTED
        weights = np.where(shifted, residuals.usual_variance / _own_variances(spread, residuals.usual_variance), 1.0)
        intercepts = np.vstack([np.ones(len(rows)), np.flatnonzero(shifted)[:, None] == of_row])
        return WorkingFit(
            residuals.terms, rows, design.scores(rows)[[residuals.scale]], weights[of_row], intercepts, None
        )

    def _spread(self, values: Floats) -> Spread:
        """Wild values are pulled in, so that one of them cannot pass for a change in its condition."""
        of_row, sizes = self.data.conditions.of_row, self.data.conditions.sizes.astype(np.float64)

        def mean_of(each: Floats) -> Floats:
            return np.bincount(of_row, each, len(sizes)) / np.maximum(sizes, 1)

        centres = mean_of(values)
        deviations = values - centres[of_row]
        reach = WILD * mean_of(np.abs(deviations))[of_row]
        deviations = deviations.clip(-reach, reach)
        offsets, squares = mean_of(deviations), np.square(deviations)
        variances = mean_of(squares)
        kurtoses = mean_of(np.square(squares)) / (variances**2 + 1e-30)
        return Spread(sizes, centres + offsets, sizes * (variances - offsets**2).clip(0), kurtoses)

    def _cut_on_each_scale(self, child: int) -> Floats:
        evidence = np.full((SCALES, len(self.data.conditions)), -np.inf)
        for scale, outcome in enumerate(self._outcomes[child]):
            if outcome is not None:
                evidence[scale] = _shifted_evidence(self._spread(outcome.scores), 1.0) + self._jacobians(child)[scale]
        return evidence

    def _jacobians_by_condition(self, child: int) -> list[Floats]:
        """For each scale, the log Jacobian of each condition's rows."""
        of_row, count = self.data.conditions.of_row, len(self.data.conditions)
        return [
            sums_by(of_row, each.log_jacobians, count) if each else np.zeros(count) for each in self._outcomes[child]
        ]

    def _rows_of(self, condition: int) -> Ints:
        return np.flatnonzero(self.data.conditions.of_row == condition)

    @cached_property
    def _sampled_rows(self) -> Ints:
        return some_rows(np.arange(self.data.rows), ROWS_FOR_THE_NOISES_SHAPE)

    @cached_property
    def _sampled_steps(self) -> np.ndarray:
        return self.features.steps(range(len(self.data.names)), self._sampled_rows)

    @cached_property
    def _sampled(self) -> tuple[np.ndarray, dict[object, int]]:
        """Every feature and every child's scores in the sampled rows, and where each is."""
        terms, rows = self.features.terms_of(range(len(self.data.names))), self._sampled_rows
        scores = {
            (child, at): each.scores[rows]
            for child, own in self._outcomes.items()
            for at, each in enumerate(own)
            if each
        }
        values = np.vstack([self.features.matrix(terms, rows), *scores.values()], dtype=np.float32)
        return values, {name: at for at, name in enumerate((*terms, *scores))}


def _sample(design: Design, rows: Ints) -> Sample:
    some = some_rows(rows, ROWS_FOR_THE_NOISES_SHAPE)
    values, steps = design.matrix(some).astype(np.float32), design.features.steps(design.extras.spreaders, some)
    return Sample.of(values, np.arange(len(values)), values[:0], steps, np.arange(len(some)))


def _normal_evidence(spread: Spread, variance: float, variance_weight: Floats | float, mean_weight: float) -> Floats:
    """Under the conjugate prior about mean 0 and this variance, with these rows' worth of belief in each."""
    prior_squares, freedom = variance_weight * variance, variance_weight + spread.rows
    off_centre = mean_weight * spread.rows / (mean_weight + spread.rows) * spread.means**2
    return np.asarray(
        gammaln(freedom / 2)
        - gammaln(variance_weight / 2)
        + variance_weight / 2 * np.log(prior_squares)
        - freedom / 2 * np.log(prior_squares + spread.squares + off_centre)
        - np.log1p(spread.rows / mean_weight) / 2
        - spread.rows / 2 * math.log(math.pi)
    )


def _own_variances(spread: Spread, usual: float) -> Floats:
    return (SHIFTED_WEIGHT * usual + spread.squares) / (SHIFTED_WEIGHT + spread.rows)


def _shifted_evidence(spread: Spread, variance: float) -> Floats:
    return _normal_evidence(spread, variance, SHIFTED_WEIGHT, variance / SHIFT_SPREAD**2)


def _posterior(matrix: Floats, scores: Floats) -> tuple[Floats, Floats, float, float]:
    """The weights, a root of their covariance, the noise and its degrees of freedom. `matrix` leads with its ones."""
    gram, shared = matrix @ matrix.T, matrix @ scores
    freedom = max(len(scores) - len(matrix), 0)
    squares = np.square(scores - np.linalg.lstsq(gram, shared)[0] @ matrix).sum()
    # With too few rows to measure the noise, the child's whole spread makes up the missing degrees of freedom.
    variance = max((squares + max(FEWEST_DEGREES - freedom, 0)) / max(freedom, FEWEST_DEGREES), EXACT_FIT)
    prior = np.append(SHIFT_SPREAD, np.full(len(matrix) - 1, WEIGHT_SPREAD)) ** -2.0
    # A weight that the rows show to be larger than the prior expects widens its own prior, and is not shrunk.
    rough = np.linalg.solve(gram / variance + np.diag(prior), shared / variance)
    precision = gram / variance + np.diag(1 / (1 / prior + rough**2))
    spread = np.linalg.inv(np.linalg.cholesky(precision)).T
    return spread @ (spread.T @ shared) / variance, spread, math.sqrt(variance), float(max(freedom, FEWEST_DEGREES))
