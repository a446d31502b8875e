"""A discrete variable whose log odds are weighted sums of its parents' features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ppltrees.base.arrays import Floats, Stored
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import DiscreteMechanism, MechanismPosterior
from ppltrees.scm.mechanisms.predictor import Predictor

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
        logits = self.predictor(parents)
        odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
        odds /= odds.sum(axis=-1, keepdims=True)
        return odds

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
        noise = self.scales * random.standard_normal(self.scales.shape)
        weights = self.centre.predictor.weights + self.across_features @ noise @ self.across_states.T
        return Logits(replace(self.centre.predictor, weights=weights))
