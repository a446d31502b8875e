"""The Pyro distributions behind the mechanisms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions.torch import Categorical
from pyro.distributions.torch_distribution import TorchDistribution
from torch.distributions import Transform, constraints


class States(Categorical):
    """A Categorical drawn by inverting its CDF: one uniform a draw, where torch spends one a state."""

    def sample(self, sample_shape: torch.Size | list[int] | tuple[int, ...] = ()) -> torch.Tensor:
        cumulative = self.probs.cumsum(-1)
        shape = (*sample_shape, *self.batch_shape, 1)
        point = torch.rand(shape, dtype=cumulative.dtype, device=cumulative.device) * cumulative[..., -1:]
        return (cumulative[..., :-1] <= point).sum(-1)


class _Listed(constraints.Constraint):
    is_discrete = True

    def __init__(self, labels: torch.Tensor) -> None:
        self.labels = labels

    def check(self, value: torch.Tensor) -> torch.Tensor:
        return matching(value, self.labels).any(-1)


class Labelled(TorchDistribution):
    """A distribution over positions, with a number standing for each."""

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012
    has_enumerate_support = True

    def __init__(self, positions: Any, labels: torch.Tensor) -> None:
        self.positions, self.labels = positions, labels
        super().__init__(positions.batch_shape, validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        return _Listed(self.labels)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Labelled:
        return Labelled(self.positions.expand(batch_shape), self.labels)

    def sample(self, sample_shape: torch.Size | list[int] | tuple[int, ...] = ()) -> torch.Tensor:
        return self.labels[self.positions.sample(sample_shape)]

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        known, position = matching(value, self.labels).max(-1)
        return torch.where(known, self.positions.log_prob(position), -torch.inf)

    def enumerate_support(self, expand: bool = True) -> torch.Tensor:
        return self.labels[self.positions.enumerate_support(expand)]


def matching(value: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """A last axis that marks the label of each value. `pyro.do` turns a Python float into single precision."""
    return value[..., None] == (labels.to(value.dtype) if value.is_floating_point() else labels)


def point_mass(value: torch.Tensor) -> Any:
    return dist.Delta(value, validate_args=False)


def dirichlet_table(name: str, concentration: Any) -> Any:
    rows = dist.Dirichlet(torch.as_tensor(concentration, dtype=torch.float64))
    return pyro.sample(f"table:{name}", rows.to_event(len(rows.batch_shape)))


def normal_weights(name: str, shape: Sequence[int], weights_of: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Weights as a function of independent standard normal scores, which is the form that NUTS and SVI do best on."""
    scores = dist.Normal(torch.zeros(tuple(shape), dtype=torch.float64), 1.0).to_event(len(shape))
    return pyro.deterministic(f"weights:{name}", weights_of(pyro.sample(f"scores:{name}", scores)))


def noise_stretch(name: str, freedom: float, noise: float) -> Any:
    """By how much the noise exceeds `noise`, when its variance is scaled inverse chi-square."""
    half = torch.tensor(freedom / 2, dtype=torch.float64)
    stretch = pyro.sample(f"precision:{name}", dist.Gamma(half, half)).rsqrt()
    pyro.deterministic(f"noise:{name}", stretch * noise)
    return stretch


class RisingMap(Protocol):
    def to_value(self, score: Any) -> Any: ...

    def to_score(self, value: Any) -> tuple[Any, Any]: ...


class _ToValues(Transform):
    domain = codomain = constraints.real
    bijective, sign = True, 1

    def __init__(self, scale: RisingMap) -> None:
        super().__init__()
        self.scale = scale

    def _call(self, score: torch.Tensor) -> Any:
        return self.scale.to_value(score)

    def _inverse(self, value: torch.Tensor) -> Any:
        return self.scale.to_score(value)[0]

    def log_abs_det_jacobian(self, score: torch.Tensor, value: torch.Tensor) -> Any:
        return -self.scale.to_score(value)[1]


def scaled_normal(centre: torch.Tensor, noise: torch.Tensor, scale: RisingMap | None) -> Any:
    normal = dist.Normal(centre, noise, validate_args=False)
    return normal if scale is None else dist.TransformedDistribution(normal, _ToValues(scale), validate_args=False)
