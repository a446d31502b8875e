"""The distribution of some variables under an intervention, and the difference that an intervention makes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.draws import Draw, ancestry, by_name
from ppltrees.scm.interventions import Intervention
from ppltrees.scm.queries.answers import Effort, Question, Reply, weighted_quantiles
from ppltrees.scm.queries.batches import Node, Worlds
from ppltrees.scm.queries.evidence import Known
from ppltrees.scm.queries.exact import exact_points, exact_work
from ppltrees.scm.queries.sampling import Noise, sampled_points

LEVELS = (0.05, 0.5, 0.95)
STATISTICS = ("mean", "sd", "5%", "50%", "95%")


@dataclass
class Distribution(Question):
    """The probability of each joint state of `asked`, or the STATISTICS of one continuous variable.

    `asked` has the domain of each answer, whose cuts may divide a continuous variable.
    """

    asked: Mapping[str, Domain]
    intervention: Intervention
    seen: Mapping[str, object]
    evidence: str
    mean_only: bool = False

    def __post_init__(self) -> None:
        self.interventions = (self.intervention,)
        values = self.intervention.values
        self.known = Known(values, {name: code for name, code in self.seen.items() if name not in values})

    def needed(self, draws: Sequence[Draw]) -> Worlds:
        return (ancestry(by_name(draws[0], self.intervention), [*self.seen, *self.asked], cut=self.known.set),)

    def exact_cells(self, worlds: Worlds) -> float:
        return exact_work(worlds[0], self.known, list(self.asked)).cells

    def reply(self, worlds: list[list[Node]], noise: Noise | None, effort: Effort) -> Reply:
        (nodes,), (name, *others) = worlds, self.asked
        if noise is None:
            values, weights, log_evidence = exact_points(nodes, self.known, list(self.asked))
        elif not others and name not in self.known.values() and nodes[-1].name == name and nodes[-1].domain.size:
            # No evidence lies below it, so its probabilities serve in place of a sample of its states.
            values, weights, log_evidence = sampled_points(nodes[:-1], self.known, noise)
            return Reply((weights[..., None] * nodes[-1].probabilities(values)).sum(axis=1), log_evidence, weights)
        else:
            values, weights, log_evidence = sampled_points(nodes, self.known, noise)
        if self.asked[name].is_discrete:
            return Reply(self._probabilities(values, weights), log_evidence, weights)
        mean = (weights * values[name]).sum(axis=1, keepdims=True)
        if self.mean_only:
            return Reply(mean, log_evidence, weights)
        deviation = np.sqrt((weights * (values[name] - mean) ** 2).sum(axis=1, keepdims=True))
        statistics = np.hstack([mean, deviation, weighted_quantiles(values[name], weights, LEVELS)])
        return Reply(statistics, log_evidence, weights, (values[name],))

    def _probabilities(self, values: Mapping[str, Codes], weights: Floats) -> Floats:
        cell = np.arange(len(weights))[:, None]
        for name, domain in self.asked.items():
            cell = cell * domain.size + state_codes(domain, values[name])
        cells = len(weights) * math.prod(domain.size for domain in self.asked.values())
        totals = np.bincount(np.broadcast_to(cell, weights.shape).ravel(), weights.ravel(), cells)
        return np.asarray(totals.reshape(len(weights), -1), dtype=np.float64)


def state_codes(domain: Domain, values: Codes) -> Codes:
    """The codes themselves, or the bins of a continuous variable's values."""
    return np.searchsorted(domain.cuts, values) if values.dtype.kind == "f" else values


@dataclass
class Effect(Question):
    """The mean of `scores`, one for each quantity of the distributions, in the first less that in the second."""

    treated: Distribution
    untreated: Distribution
    scores: Floats

    def __post_init__(self) -> None:
        self.arms = self.treated, self.untreated
        self.interventions = tuple(arm.intervention for arm in self.arms)
        self.asked, self.seen, self.evidence = self.treated.asked, self.treated.seen, self.treated.evidence

    def needed(self, draws: Sequence[Draw]) -> Worlds:
        return tuple(arm.needed([draw])[0] for arm, draw in zip(self.arms, draws, strict=True))

    def exact_cells(self, worlds: Worlds) -> float:
        return sum(arm.exact_cells((world,)) for arm, world in zip(self.arms, worlds, strict=True))

    def reply(self, worlds: list[list[Node]], noise: Noise | None, effort: Effort) -> Reply:
        first, second = (arm.reply([nodes], noise, effort) for arm, nodes in zip(self.arms, worlds, strict=True))
        difference = (first.values - second.values) @ self.scores
        return Reply(difference[:, None], (first.log_evidence + second.log_evidence) / 2, first.weights)
