"""A discrete mechanism whose states stand for another variable's values, as an intervention may need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import ContinuousMechanism, DiscreteMechanism, agree

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class StateChoice(DiscreteMechanism):
    """`meanings` is (states of `picks`, states of the variable), with one 1 in each row."""

    kind = "choice"
    picks: DiscreteMechanism
    meanings: Floats

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> StateChoice:
        return self

    def probabilities(self, parents: Sequence[Codes]) -> Floats:
        return self.picks.probabilities(parents) @ self.meanings


@dataclass(frozen=True, eq=False)
class NumberChoice(ContinuousMechanism):
    """Each state of `picks` stands for one of `values`, which rise."""

    kind = "choice"
    picks: DiscreteMechanism
    values: Floats

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> NumberChoice:
        return self

    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        import torch

        from ppltrees.scm.mechanisms.distributions import Labelled

        return Labelled(self.picks.distribution(parents), torch.tensor(self.values))

    def log_prob(self, value: Codes, parents: Sequence[Codes]) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(
                np.log((self.picks.probabilities(parents) * agree(value[..., None], self.values)).sum(-1))
            )

    def quantile(self, level: Floats, parents: Sequence[Codes]) -> Floats:
        return np.asarray(self.values[self.picks.quantile(level, parents)])

    def level_of(self, value: Floats, parents: Sequence[Codes]) -> Floats:
        below = (1 + np.sign(value[..., None] - self.values)) / 2
        return np.asarray((self.picks.probabilities(parents) * below).sum(axis=-1).clip(0, 1))
