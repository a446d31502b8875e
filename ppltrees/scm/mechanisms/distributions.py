"""The Pyro distributions behind the mechanisms."""

from __future__ import annotations

from typing import Any, Protocol

import pyro.distributions as dist
import torch
from pyro.distributions.torch import Categorical
from torch.distributions import Transform, constraints


class States(Categorical):
    """A Categorical drawn by inverting its CDF: one uniform a draw, where torch spends one a state."""

    def sample(self, sample_shape: torch.Size | list[int] | tuple[int, ...] = ()) -> torch.Tensor:
        cumulative = self.probs.cumsum(-1)
        shape = (*sample_shape, *self.batch_shape, 1)
        point = torch.rand(shape, dtype=cumulative.dtype, device=cumulative.device) * cumulative[..., -1:]
        return (cumulative[..., :-1] <= point).sum(-1)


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
