"""For simulation, a mechanism that no learner fits exactly: its noise has any shape, and its size follows parents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import ContinuousMechanism
from ppltrees.scm.mechanisms.predictor import Predictor
from ppltrees.scm.mechanisms.regression import LOG_ROOT_TAU, Scale

if TYPE_CHECKING:
    import torch

# Keeps the noise finite where a parent is far out.
MOST_LOG_SPREAD = 6.0


@dataclass(frozen=True, eq=False)
class Uneven(ContinuousMechanism):
    """The predictor gives a centre and a log spread. `shape` bends the normal noise, and `scale` the whole sum."""

    kind = "uneven"
    predictor: Predictor
    shape: Scale | None = None
    scale: Scale | None = None

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> Uneven:
        self.predictor.check(name, parents, 2)
        return self

    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        import torch

        from ppltrees.scm.mechanisms.distributions import scaled_normal

        given = _Given(self, [parent.detach().numpy() for parent in parents])
        return scaled_normal(torch.zeros(given.centre.shape, dtype=torch.float64), torch.ones(()).double(), given)

    def log_prob(self, value: Codes, parents: Sequence[Codes]) -> Floats:
        noise, log_jacobian = _Given(self, parents).noise_of(value)
        return np.asarray(log_jacobian - noise**2 / 2 - LOG_ROOT_TAU)

    def quantile(self, level: Floats, parents: Sequence[Codes]) -> Floats:
        from scipy.special import ndtri

        return _Given(self, parents).value_at(ndtri(level))

    def level_of(self, value: Floats, parents: Sequence[Codes]) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr(_Given(self, parents).noise_of(value)[0]))


class _Given:
    """The rising map from a standard normal score to the value, at these parents."""

    def __init__(self, mechanism: Uneven, parents: Sequence[Codes]) -> None:
        outputs = mechanism.predictor(parents)
        self.shape, self.scale = mechanism.shape, mechanism.scale
        self.centre, self.log_spread = outputs[..., 0], np.clip(outputs[..., 1], -MOST_LOG_SPREAD, MOST_LOG_SPREAD)

    def value_at(self, noise: Floats) -> Floats:
        total = self.centre + np.exp(self.log_spread) * (noise if self.shape is None else self.shape.to_value(noise))
        return np.asarray(total if self.scale is None else self.scale.to_value(total))

    def noise_of(self, value: Floats) -> tuple[Floats, Floats]:
        total, of_scale = (value, 0.0) if self.scale is None else self.scale.to_score(value)
        shaped = (total - self.centre) * np.exp(-self.log_spread)
        noise, of_shape = (shaped, 0.0) if self.shape is None else self.shape.to_score(shaped)
        return np.asarray(noise), np.asarray(of_scale + of_shape - self.log_spread)

    def to_value(self, score: torch.Tensor) -> torch.Tensor:
        return score.new_tensor(self.value_at(score.numpy()))

    def to_score(self, value: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        noise, log_jacobian = self.noise_of(value.numpy())
        return value.new_tensor(noise), value.new_tensor(log_jacobian)
