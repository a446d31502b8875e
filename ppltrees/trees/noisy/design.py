"""Which settings to try next: those whose outcomes would shrink the posterior's uncertainty most."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.scm.propagation import FlatTree
from ppltrees.trees.noisy.draws import rates_of
from ppltrees.trees.noisy.rules import Rules
from ppltrees.trees.noisy.trials import Trials, bitstrings, setting_keys

CANDIDATES = 1024
GENERATIONS = int(os.environ.get("GEN", 3))
DIRECTIONS = 80
# Random settings find what the posterior has not thought of, and let `adequate` see the whole space.
RANDOM_SHARE = float(os.environ.get("RS", 0.15))
INFO = float(os.environ.get("INFO", 0.5))


def first_settings(trials: Trials, rules: Rules, count: int, pending: Bits, random: np.random.Generator) -> Bits:
    """Settings for while every outcome has been the same: untried ones first, some nearly all on or all off."""
    extremes = np.repeat(np.array([[0], [1]], dtype=np.uint8), len(rules.inputs), axis=1)
    drawn = [rules.draw(max(2 * count, 256), random), rules.vary(extremes, max(count // 2, 64), random)]
    candidates = random.permutation(_distinct(*drawn))
    tried = Counter(bitstrings(np.concatenate([trials.settings, pending])))
    order = np.argsort([tried[setting] for setting in bitstrings(candidates)], kind="stable")
    return candidates[np.resize(order, count)]


def informative_settings(
    trees: Sequence[FlatTree],
    trials: Trials,
    rules: Rules,
    count: int,
    pending: Bits,
    skipped: Sequence[str],
    random: np.random.Generator,
) -> Bits:
    """`count` allowed settings, given that the `pending` ones will be answered anyway."""
    failures_are_rarer = 2 * trials.failures.sum() <= trials.total
    rare = trials.settings[trials.failures > 0 if failures_are_rarer else trials.failures < trials.counts]
    rare = random.permutation(_distinct(rare))[: CANDIDATES // 8]
    reference = rules.draw(CANDIDATES, random)
    candidates = _distinct(reference, rare[rules.permits(rare)], rules.vary(rare, CANDIDATES // 2, random))
    reference_rates = rates_of(trees, _distinct(reference))
    for _ in range(GENERATIONS if len(candidates) >= CANDIDATES // 2 else 0):
        chosen = _Belief(rates_of(trees, candidates), reference_rates).choose(min(count, 32) + 16, random)
        elite, others = candidates[np.unique(chosen)], random.permutation(candidates)[:CANDIDATES]
        candidates = _distinct(elite, rules.vary(elite, CANDIDATES, random), others)
    belief = _Belief(rates_of(trees, np.concatenate([pending, candidates])), reference_rates)
    for position in range(len(pending)):
        belief.observe(position)
    blind = random.binomial(count, RANDOM_SHARE)
    chosen = belief.choose(count - blind, random, len(pending)) - len(pending)
    return random.permutation(np.concatenate([candidates[chosen], rules.draw(blind, random)]))


class _Belief:
    """The draws as a Gaussian over the candidates' rates, in which an observation's worth is known in advance."""

    def __init__(self, rates: Floats, reference: Floats) -> None:
        self.noise = (rates * (1 - rates)).mean(axis=0) + 1e-9
        spread, wanted = ((each - each.mean(axis=0)) / np.sqrt(len(rates)) for each in (rates, reference))
        scaled = spread / np.sqrt(self.noise)
        strongest = np.linalg.eigh(scaled @ scaled.T)[1][:, -DIRECTIONS:].T
        self.spread, wanted = strongest @ spread, strongest @ wanted
        self.weighted = (wanted @ wanted.T) @ self.spread

        self.metric = wanted @ wanted.T
        self.prior = self.spread.copy()

    def observe(self, position: int) -> None:
        column = self.spread[:, position].copy()
        covariance = self.prior[:, position] @ self.spread
        gain = covariance / (covariance[position] + self.noise[position])
        self.spread -= np.outer(column, gain)
        self.weighted -= np.outer(self.metric @ column, gain)

    def choose(self, count: int, random: np.random.Generator, first: int = 0) -> Ints:
        chosen = np.empty(count, dtype=np.int64)
        for turn in range(count):
            variance = np.einsum("dc,dc->c", self.prior, self.spread)
            if random.random() < INFO:
                worth = variance / self.noise
            else:
                worth = np.einsum("dc,dc->c", self.spread, self.weighted) / (variance + self.noise)
            chosen[turn] = first + worth[first:].argmax()
            self.observe(chosen[turn])
        return chosen


def _distinct(*settings: Bits) -> Bits:
    joined = np.concatenate(settings)
    return joined[np.unique(setting_keys(joined), return_index=True)[1]]
