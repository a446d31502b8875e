"""The posterior of an outcome: trees, a remainder and noise, and what they predict together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.studies.space import Space
from ppltrees.trees.noisy.model.basis import Basis
from ppltrees.trees.noisy.model.draws import TreeDraws, evenly_spaced
from ppltrees.trees.noisy.model.noise import Noise
from ppltrees.trees.noisy.model.remainder import Remainder

# A rate is kept this far from 0 and 1 where its logit or its log is needed.
LEAST_RATE = 1e-12
# With this many inputs at even odds, a rate's interval is twice as wide as its draws. Set on weak, deep trees.
INPUTS_IN_DOUBT = 12


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """Each draw gives a rate or, with `noise`, a score. Settings are codes, as for `TreeDraws.outputs`."""

    space: Space
    name: str
    trees: TreeDraws
    remainder: Remainder | None = None
    noise: Noise | None = None

    def __len__(self) -> int:
        return len(self.trees)

    def take(self, draws: Ints) -> OutcomeModel:
        remainder = self.remainder and replace(self.remainder, picks=self.remainder.picks[draws])
        part = replace(self, trees=self.trees.take(draws), remainder=remainder)
        vars(part)["basis"] = self.basis  # It depends only on the space, and is slow to build for every draw.
        return part

    def thinned(self, most: int) -> OutcomeModel:
        return self.take(evenly_spaced(len(self), most))

    def outputs(self, settings: Ints) -> Floats:
        """(draws, rows) rates or scores."""
        return np.concatenate([outputs for outputs, _ in self._blocks(settings)], axis=1)

    def means(self, settings: Ints) -> Floats:
        """(draws, rows): the rate, or the mean of the number."""
        return self.to_mean(self.outputs(settings))

    def to_mean(self, outputs: Floats) -> Floats:
        return outputs if self.noise is None else np.asarray(self.noise.scale.mean(outputs, self.noise.sizes(outputs)))

    def predict(self, settings: Ints) -> Floats:
        return np.concatenate([self.to_mean(centres) for _, centres in self._blocks(settings)])

    def interval(self, settings: Ints, prob: float, observed: bool = False) -> Floats:
        """(rows, 2): central intervals for the mean or, if `observed`, for one new outcome."""
        levels, ends = [(1 - prob) / 2, (1 + prob) / 2], []
        for outputs, centres in self._blocks(settings):
            if observed and self.noise is None:
                ends.append(np.array([centres > levels[1], centres >= levels[0]], dtype=np.float64))
            elif observed and self.noise is not None:
                news = (
                    centres
                    + self.noise.doubt * (outputs - centres)
                    + self.noise.sizes(centres) * self._deviates[:, None]
                )
                ends.append(self.noise.scale.to_value(np.quantile(news, levels, axis=0)))
            else:
                lower, upper = self.to_mean(np.quantile(outputs, levels, axis=0))
                if self.noise is None:
                    lower, upper = ((centres + self._widening * (end - centres)).clip(0, 1) for end in (lower, upper))
                    # Jeffreys' prior never gives exactly 0 or 1, which a rule without chance does.
                    lower, upper = (
                        np.where(lower < upper / 100, 0.0, lower),
                        np.where(1 - upper < (1 - lower) / 100, 1.0, upper),
                    )
                ends.append(np.array([lower, upper]))
        return np.concatenate(ends, axis=1).T

    @cached_property
    def _deviates(self) -> Floats:
        """For each draw, one of the noise's evenly spaced quantiles."""
        from scipy.special import stdtrit

        assert self.noise is not None
        levels = np.random.default_rng(0).permutation((np.arange(len(self)) + 0.5) / len(self))
        return np.asarray(stdtrit(self.noise.freedom, levels))

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.space.domains)

    @cached_property
    def _widening(self) -> float:
        """Where many inputs are in doubt, they can hide strong interactions that the prior gives too little weight."""
        relevance = self.trees.relevance
        return 1 + min(1.0, float(((4 * relevance * (1 - relevance)) ** 2).sum() / INPUTS_IN_DOUBT) ** 2)

    def _blocks(self, settings: Ints) -> Iterator[tuple[Floats, Floats]]:
        """The draws' outputs, and their centre. A number's takes the trees' median, since a few may stray far."""
        for rows, trees in self.trees.blocks(settings):
            if self.noise is None:
                rates = trees.clip(0, 1)
                if self.remainder is not None:
                    kept = rates.clip(LEAST_RATE, 1 - LEAST_RATE)
                    logits = self.remainder.added(np.log(kept / (1 - kept)), self.basis, settings[rows])
                    rates = np.where(self.remainder.picks[:, None] < 0, rates, (1 + np.tanh(logits / 2)) / 2)
                yield rates, rates.mean(axis=0)
            elif self.remainder is None:
                yield trees, np.median(trees, axis=0)
            else:
                scores = self.remainder.added(trees, self.basis, settings[rows])
                strays = self.remainder.slopes_by_draw @ (trees - np.median(trees, axis=0)) / len(self)
                yield scores, scores.mean(axis=0) - strays
