"""A continuous variable: a weighted sum of its parents' features plus normal noise, on some rising scale."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppltrees.base.arrays import Floats, Stored
from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import ContinuousMechanism, MechanismPosterior, agree
from ppltrees.scm.mechanisms.predictor import Array, Predictor, in_library, interpolate, library_of

if TYPE_CHECKING:
    import torch

LOG_ROOT_TAU = math.log(math.tau) / 2


@dataclass(frozen=True, eq=False)
class Scale:
    """A piecewise linear map from normal `scores` to a variable's `values`.

    Two knots with one value make it an atom, such as the zeros of a count: a whole range of scores gives it.
    """

    scores: Stored
    values: Stored

    def to_value(self, score: Array) -> Array:
        return interpolate(score, self.scores, self.values[:, None])[..., 0]

    def to_score(self, value: Array) -> tuple[Array, Array]:
        """The score, and the log Jacobian that turns its density into the value's density or, at an atom, mass."""
        library = library_of(value)
        value, values, scores = (in_library(library, each) for each in (value, self.values, self.scores))
        centres, log_jacobians = (in_library(library, each) for each in self._segments)
        above = library.searchsorted(values, value + 0.0, side="right")
        first_equal = library.searchsorted(values, value + 0.0)
        segment = (library.where(above - first_equal > 1, first_equal + 1, above) - 1).clip(0, len(values) - 2)
        along = scores[segment] + (value - values[segment]) * library.exp(log_jacobians[segment])
        return library.where(values[segment] == values[segment + 1], centres[segment], along), log_jacobians[segment]

    @cached_property
    def _segments(self) -> tuple[Floats, Floats]:
        """For each segment, the mean of a standard normal score within it, and its log Jacobian."""
        from scipy.special import ndtr

        masses, rises = np.diff(ndtr(self.scores)), np.diff(self.values)
        centres = -np.diff(np.exp(-(self.scores**2) / 2 - LOG_ROOT_TAU)) / masses
        # An atom counts as a segment of the width that, at its centre's density, has the atom's mass.
        widths = np.log(masses) + centres**2 / 2 + LOG_ROOT_TAU
        return centres, np.where(rises > 0, np.log(np.diff(self.scores) / np.where(rises > 0, rises, 1)), widths)


@dataclass(frozen=True, eq=False)
class Regression(ContinuousMechanism):
    """`noise` is a standard deviation. With a `scale`, the sum and the noise give the score, not the value."""

    kind = "regression"
    predictor: Predictor
    noise: float
    scale: Scale | None = None

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> Regression:
        if domain.is_discrete or not 0 <= self.noise < math.inf:
            raise InputError(f"the regression of {name!r} needs a continuous variable and a finite noise of at least 0")
        self.predictor.check(name, parents, 1)
        return self

    @property
    def noiseless(self) -> bool:
        return bool(self.noise == 0)

    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        import torch

        from ppltrees.scm.mechanisms.distributions import point_mass, scaled_normal

        centre = torch.as_tensor(self.predictor(parents)[..., 0])
        if self.noiseless:
            return point_mass(centre if self.scale is None else self.scale.to_value(centre))
        return scaled_normal(centre, torch.as_tensor(self.noise, dtype=torch.float64), self.scale)

    def log_prob(self, value: Codes, parents: Sequence[Codes]) -> Floats:
        if self.noiseless:
            return np.where(agree(value, self.value_at(np.zeros(()), parents)), 0.0, -np.inf)
        deviations, log_jacobian = self._deviations(value, parents)
        return log_jacobian - deviations**2 / 2 - np.log(self.noise) - LOG_ROOT_TAU  # type: ignore[no-any-return]

    def quantile(self, level: Floats, parents: Sequence[Codes]) -> Floats:
        from scipy.special import ndtri

        return self.value_at(ndtri(level), parents)

    def level_of(self, value: Floats, parents: Sequence[Codes]) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr(self.noise_of(value, parents)))

    def value_at(self, noise: Floats, parents: Sequence[Codes]) -> Floats:
        score = self.predictor(parents)[..., 0] + self.noise * noise
        return np.asarray(score if self.scale is None else self.scale.to_value(score))

    def noise_of(self, value: Floats, parents: Sequence[Codes]) -> Floats:
        return np.zeros(np.shape(value)) if self.noiseless else np.asarray(self._deviations(value, parents)[0])

    def _deviations(self, value: Floats, parents: Sequence[Codes]) -> tuple[Floats, Any]:
        score, log_jacobian = (value, 0.0) if self.scale is None else self.scale.to_score(value)
        return (score - self.predictor(parents)[..., 0]) / self.noise, log_jacobian


@dataclass(frozen=True, eq=False)
class RegressionPosterior(MechanismPosterior):
    """The weights are normal about those of `centre`, with covariance `spread @ spread.T`.

    The noise's variance is scaled inverse chi-square about the centre's, with `freedom` degrees of freedom.
    """

    kind = "regression"
    centre: Regression
    spread: Stored
    freedom: float

    def mean(self) -> Regression:
        return self.centre

    def draw(self, random: np.random.Generator) -> Regression:
        predictor, stretch = self.centre.predictor, math.sqrt(self.freedom / random.chisquare(self.freedom))
        weights = predictor.weights + stretch * self.spread @ random.standard_normal((self.spread.shape[1], 1))
        return replace(self.centre, predictor=replace(predictor, weights=weights), noise=stretch * self.centre.noise)

    def sampled(self, name: str) -> Regression:
        from ppltrees.scm.mechanisms.distributions import noise_stretch, normal_weights

        predictor, stretch = self.centre.predictor, noise_stretch(name, self.freedom, self.centre.noise)
        centre, spread = (in_library(library_of(stretch), each) for each in (predictor.weights, self.spread))
        weights = normal_weights(name, (spread.shape[1], 1), lambda noise: centre + stretch * spread @ noise)
        return replace(self.centre, predictor=replace(predictor, weights=weights), noise=stretch * self.centre.noise)
