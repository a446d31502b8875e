"""A discrete variable whose log odds are weighted sums of its parents' features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ppltrees.base.arrays import Floats, Stored
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import DiscreteMechanism, MechanismPosterior
from ppltrees.scm.mechanisms.predictor import Array, Predictor, in_library, library_of

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class Logits(DiscreteMechanism):
    """The predictor has an output for each state, and the probabilities are their softmax."""

    kind = "logits"
    predictor: Predictor

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> Logits:
        self.predictor.check(name, parents, domain.size)
        return self

    def probabilities(self, parents: Sequence[Codes]) -> Floats:
        return _softmax(self.predictor(parents))

    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        """In torch throughout, so that gradients reach the weights and continuous parents."""
        import torch

        from ppltrees.scm.mechanisms.distributions import States

        return States(logits=torch.as_tensor(self.predictor(parents)), validate_args=False)


@dataclass(frozen=True, eq=False)
class LogitsPosterior(MechanismPosterior):
    """The weights are those of `centre` plus `across_features @ (scales * normal noise) @ across_states.T`."""

    kind = "logits"
    centre: Logits
    across_features: Stored
    scales: Stored
    across_states: Stored

    def mean(self) -> Logits:
        return self.centre

    def draw(self, random: np.random.Generator) -> Logits:
        return Logits(replace(self.centre.predictor, weights=self._weights(random.standard_normal(self.scales.shape))))

    def tables(self, draws: int, parent_sizes: Sequence[int], random: np.random.Generator) -> Floats:
        # One predictor with an output for each draw and state computes the features once.
        weights = np.hstack(list(self._weights(random.standard_normal((draws, *self.scales.shape)))))
        logits = replace(self.centre.predictor, weights=weights)(np.indices(parent_sizes, sparse=True))
        by_draw = np.broadcast_to(logits, (*parent_sizes, weights.shape[1])).reshape(*parent_sizes, draws, -1)
        return _softmax(np.moveaxis(by_draw, -2, 0))

    def sampled(self, name: str) -> Logits:
        from ppltrees.scm.mechanisms.distributions import normal_weights

        weights = normal_weights(name, self.scales.shape, self._weights)
        return Logits(replace(self.centre.predictor, weights=weights))

    def _weights(self, noise: Array) -> Array:
        parts = self.centre.predictor.weights, self.across_features, self.scales, self.across_states
        centre, across_features, scales, across_states = (in_library(library_of(noise), each) for each in parts)
        return centre + across_features @ (scales * noise) @ across_states.T


def _softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds
