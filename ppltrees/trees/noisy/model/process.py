"""Gaussian process regression in weight space (Rasmussen and Williams, 2006), with a weight for each input."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.model.basis import Basis

# The inputs' log weights have a normal prior of this deviation about their own mean.
WEIGHT_SPREAD = 1.5
ROWS_AT_ONCE = 4096


class Kernel(NamedTuple):
    """The logs of the process's variance, of a factor on the noise's, and of each input's weight."""

    variance: float
    noise: float
    weights: Floats


class Regression:
    """Of `responses` with these `precisions`, on the `terms` and on `fixed` features with standard normal weights.

    The rows are boiled down to as many as there are features, at most, so that trying another kernel is cheap.
    """

    def __init__(
        self, basis: Basis, terms: Ints, settings: Ints, responses: Floats, precisions: Floats, fixed: Floats
    ) -> None:
        self.terms, self._basis, self._settings, self._fixed = terms, basis, settings, fixed
        self._reads, self.responses, self.precisions = basis.membership(terms), responses, precisions
        roots, size = np.sqrt(precisions), len(terms) + len(fixed)
        if len(responses) <= size:
            self.design, self.target = self.features(slice(None)).T * roots[:, None], responses * roots
        else:
            gram, pull = np.zeros((size, size)), np.zeros(size)
            for rows in self.blocks:
                block = self.features(rows) * roots[rows]
                gram, pull = gram + block @ block.T, pull + block @ (responses * roots)[rows]
            factor = np.linalg.cholesky(gram + 1e-10 * gram.diagonal().max() * np.eye(size))
            self.design, self.target = np.asarray(factor.T, np.float64), _solve_lower(factor, pull)
        self._rows_left = len(responses) - len(self.target)
        self._squares_left = max(0.0, float(precisions @ responses**2 - self.target @ self.target))

    def features(self, rows: slice) -> Floats:
        return np.vstack([self._basis.features(self.terms, self._settings[rows]), self._fixed[:, rows]])

    def variances(self, kernel: Kernel) -> Floats:
        """Each feature's prior variance. Those of all possible terms would add up to the process's."""
        shares = self._reads @ kernel.weights - np.logaddexp(0, kernel.weights).sum()
        return np.append(np.exp(kernel.variance + shares), np.ones(len(self._fixed)))

    def log_evidence(self, kernel: Kernel) -> float:
        """Against a mean of 0 with the noise as given."""
        factor = np.linalg.cholesky(self.covariance(kernel))
        whitened, noise = _solve_lower(factor, self.target), np.exp(kernel.noise)
        left = self._squares_left * (1 / noise - 1) + self._rows_left * kernel.noise
        return float((self.target @ self.target - whitened @ whitened - left) / 2 - np.log(factor.diagonal()).sum())

    def tuned(self, start: Kernel, learns_noise: bool, steps: int) -> Kernel:
        """The kernel of greatest posterior density near `start`."""
        from scipy.optimize import minimize

        def loss(flat: Floats) -> tuple[float, Floats]:
            kernel = Kernel(flat[0], flat[1], flat[2:])
            factor = np.linalg.cholesky(self.covariance(kernel))
            whitening, noise = _solve_lower(factor, np.eye(len(factor))), np.exp(kernel.noise)
            design, target, apart = whitening @ self.design, whitening @ self.target, flat[2:] - flat[2:].mean()
            value = target @ target + self._squares_left / noise + self._rows_left * kernel.noise
            by_term = (self.variances(kernel) * ((design**2).sum(axis=0) - (target @ design) ** 2))[: len(self.terms)]
            by_noise = noise * ((whitening**2).sum() - ((target @ whitening) ** 2).sum())
            by_weight = by_term @ self._reads - by_term.sum() / (1 + np.exp(-kernel.weights))
            slopes = [by_term.sum(), by_noise + self._rows_left - self._squares_left / noise]
            value += apart @ apart / WEIGHT_SPREAD**2 + 2 * np.log(factor.diagonal()).sum()
            return value / 2, np.append(slopes, by_weight + 2 * apart / WEIGHT_SPREAD**2) / 2

        bounds = [(-12, 7), (-13, 2) if learns_noise else (start.noise,) * 2, *[(-12, 0)] * len(start.weights)]
        flat = np.concatenate([start[:2], start.weights])
        flat = minimize(
            loss, flat, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": steps, "ftol": 1e-4}
        ).x
        return Kernel(flat[0], flat[1], flat[2:])

    def posterior(self, kernel: Kernel) -> Weights:
        return Weights(self, kernel)

    def covariance(self, kernel: Kernel) -> Floats:
        scaled = self.design * np.sqrt(self.variances(kernel))
        covariance = scaled @ scaled.T
        covariance[np.diag_indices_from(covariance)] += np.exp(kernel.noise) + 1e-12 * covariance.diagonal().max()
        return covariance

    @property
    def blocks(self) -> list[slice]:
        return [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(self.responses), ROWS_AT_ONCE)]


class Weights:
    """The normal posterior of a regression's weights."""

    def __init__(self, regression: Regression, kernel: Kernel) -> None:
        self._regression, self.kernel, self._variances = regression, kernel, regression.variances(kernel)
        self._factor = np.linalg.cholesky(regression.covariance(kernel))
        self._gain = _solve_lower(self._factor, regression.design) * self._variances
        self.mean: Floats = _solve_lower(self._factor, regression.target) @ self._gain

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """(count, features), in opposite pairs about the mean: draws from the prior, corrected by Matheron's rule."""
        prior = np.sqrt(self._variances) * random.standard_normal((-(-count // 2), len(self.mean)))
        noise = np.exp(self.kernel.noise / 2) * random.standard_normal((len(self._factor), len(prior)))
        deviations = prior - _solve_lower(self._factor, self._regression.design @ prior.T + noise).T @ self._gain
        return np.asarray(self.mean + np.vstack([deviations, -deviations])[:count])

    @cached_property
    def fitted(self) -> Floats:
        return np.concatenate([self.mean @ self._regression.features(rows) for rows in self._regression.blocks])

    @cached_property
    def leverages(self) -> Floats:
        """Each row's share in its own fitted value."""
        blocks = map(self._regression.features, self._regression.blocks)
        doubts = np.concatenate([self._variances @ each**2 - ((self._gain @ each) ** 2).sum(axis=0) for each in blocks])
        return np.asarray((doubts * self._regression.precisions / np.exp(self.kernel.noise)).clip(0, 1 - 1e-9))

    @property
    def held_out(self) -> Floats:
        """What each row's fitted value would be without it."""
        responses = self._regression.responses
        return responses - (responses - self.fitted) / (1 - self.leverages)


def _solve_lower(factor: Any, right: Any) -> Floats:
    from scipy.linalg import solve_triangular

    return np.asarray(solve_triangular(factor, right, lower=True, check_finite=False))
