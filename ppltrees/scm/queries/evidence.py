"""What is known in one world, and the weighted points that stand for the rest of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes
from ppltrees.scm.queries.batches import Node, Values, is_noiseless


class Between(NamedTuple):
    """Evidence that a continuous variable is above `low` and at most `high`."""

    low: float
    high: float


@dataclass(frozen=True)
class Known:
    """The codes that were `set`, and those that were `seen`. Either may instead be an array, of one for each point."""

    set: Mapping[str, Any] = field(default_factory=dict)
    seen: Mapping[str, Any] = field(default_factory=dict)

    def values(self, axes: int = 2) -> dict[str, Codes]:
        exact = {name: code for name, code in {**self.seen, **self.set}.items() if not isinstance(code, Between)}
        return {name: code if np.ndim(code) else np.full((1,) * axes, code) for name, code in exact.items()}


class Points(NamedTuple):
    """Joint values, with `weights` of shape (rows, points) that sum to one in each row that the evidence allows."""

    values: dict[str, Codes]
    weights: Floats
    log_evidence: Floats


def log_likelihood(node: Node, values: Values) -> Floats:
    """Of a variable's own value. An unknown rate cancels when its input is itself the evidence."""
    value = values[node.name]
    return np.zeros(value.shape) if node.variable.mechanism is None else node.log_prob(value, values)


def drawn_between(node: Node, limits: Between, noise: Floats, values: Values) -> tuple[Floats, Floats]:
    """A value within the limits, and the log of their probability."""
    from scipy.special import ndtr, ndtri

    if is_noiseless(node.variable):
        value = node.value_at(noise, values)
        return value, np.where((limits.low < value) & (value <= limits.high), 0.0, -np.inf)
    # Just above a limit, so that an atom at the limit falls below it.
    low, high = (
        ndtr(node.noise_of(np.full((1, 1), np.nextafter(limit, np.inf)), values)) if np.isfinite(limit) else limit > 0
        for limit in limits
    )
    level = (low + ndtr(noise) * (1.0 * high - low)).clip(1e-300, 1 - 1e-16)
    with np.errstate(divide="ignore"):
        return node.value_at(ndtri(level), values), np.log(1.0 * high - low)


def normalised(log_weights: Floats) -> tuple[Floats, Floats]:
    """Weights that sum to one along the last axis, or are all zero, and the log of their sum."""
    peak = np.maximum(log_weights.max(axis=-1, keepdims=True), -1e300)
    weights = np.exp(log_weights - peak)
    total = weights.sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore"):
        return weights / np.maximum(total, 1.0), (np.log(total) + peak)[..., 0]
