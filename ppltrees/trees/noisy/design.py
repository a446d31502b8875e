"""Which settings to try next: those whose outcomes would shrink the posterior's uncertainty most."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.studies.rules import Rules
from ppltrees.studies.space import distinct
from ppltrees.trees.noisy.boosting import boosted_rates
from ppltrees.trees.noisy.draws import rates_of
from ppltrees.trees.noisy.trials import Trials, bitstrings

CANDIDATES = 1024
DIRECTIONS = 96
# Random settings find what the posterior has not thought of, and let `adequate` see the whole space.
RANDOM_SHARE = 0.05
# A few hundred draws cannot hold every explanation of a handful of failures, so until there are this many,
# settings are also bred from the failing ones.
FEW = 16
RELATIVES, MUTATION = 4, 0.15
MOST_ROWS_FOR_SKIPS = 4000


def first_settings(trials: Trials, rules: Rules, count: int, others: Ints, random: np.random.Generator) -> Ints:
    """Settings for while every outcome has been the same: the least tried first, some nearly all on or all off."""
    extremes = np.repeat(np.array([[0], [1]], dtype=np.uint8), len(rules.space), axis=1)
    drawn = [rules.draw(max(2 * count, 256), random), rules.vary(extremes, max(count // 2, 64), random)]
    candidates = random.permutation(distinct(*drawn))
    tried = Counter(bitstrings(np.concatenate([trials.settings, others])))
    order = np.argsort([tried[setting] for setting in bitstrings(candidates)], kind="stable")
    return candidates[np.resize(order, count)]


def informative_settings(
    trees: Sequence[FlatTree],
    trials: Trials,
    rules: Rules,
    count: int,
    pending: Ints,
    skipped: Ints,
    random: np.random.Generator,
) -> Ints:
    """`count` allowed settings, given that the `pending` ones will be answered anyway."""
    failures_are_rarer = trials.rarer == trials.failures.sum()
    rare = trials.settings[trials.failures > 0 if failures_are_rarer else trials.failures < trials.counts]
    rare = random.permutation(rare)[: CANDIDATES // 8]
    reference = distinct(rules.draw(CANDIDATES, random))
    reference_rates = rates_of(trees, reference) * _chance_to_run(trials, skipped, reference, random)

    def best(candidates: Ints, count: int) -> Ints:
        runs = _chance_to_run(trials, skipped, candidates, random)
        belief = _Belief(rates_of(trees, np.concatenate([pending, candidates])), reference_rates)
        for position in range(len(pending)):
            belief.observe(position)
        return candidates[belief.choose(count, runs**2, trials.is_rich)]

    candidates = distinct(reference, rare[rules.permits(rare)], rules.vary(rare, CANDIDATES // 2, random))
    if len(candidates) >= CANDIDATES // 2:
        candidates = distinct(candidates, rules.vary(best(candidates, min(count, 32) + 16), CANDIDATES, random))
    blind = rules.draw(random.binomial(count, RANDOM_SHARE), random)
    bred = _bred(rare, rules, random.binomial(count - len(blind), np.clip(2 - 2 * trials.rarer / FEW, 0, 0.9)), random)
    return random.permutation(np.concatenate([blind, bred, best(candidates, count - len(blind) - len(bred))]))


class _Belief:
    """The draws as a Gaussian over the candidates' rates, in which an observation's worth is known in advance."""

    def __init__(self, rates: Floats, reference: Floats) -> None:
        self.noise = (rates * (1 - rates)).mean(axis=0) + 1e-12
        spread, wanted = ((each - each.mean(axis=0)) / np.sqrt(len(rates)) for each in (rates, reference))
        scaled = spread / np.sqrt(self.noise)
        strongest = np.linalg.eigh(scaled @ scaled.T)[1][:, -DIRECTIONS:].T
        self.loadings, wanted = strongest @ spread, strongest @ wanted
        self.covariance, self.metric = np.eye(len(strongest)), wanted @ wanted.T
        # For each candidate: its variance, and the sum of its squared covariances with the reference settings.
        self.variance = (self.loadings**2).sum(axis=0)
        self.reach = (self.loadings * (self.metric @ self.loadings)).sum(axis=0)

    def observe(self, position: int) -> None:
        direction = self.covariance @ self.loadings[:, position]
        direction /= np.sqrt(max(self.variance[position], 0.0) + self.noise[position])
        weighted = self.metric @ direction
        shared, crossed = direction @ self.loadings, (self.covariance @ weighted) @ self.loadings
        self.reach += shared * (shared * (direction @ weighted) - 2 * crossed)
        self.variance -= shared**2
        self.covariance -= np.outer(direction, direction)

    def choose(self, count: int, weights: Floats, to_predict: bool) -> Ints:
        """Among the last candidates, which have `weights`: to cut the error of predictions, or else to learn most."""
        chosen, first = np.empty(count, dtype=np.int64), len(self.noise) - len(weights)
        for turn in range(count):
            worth = self.reach / (self.variance + self.noise) if to_predict else self.variance / self.noise
            chosen[turn] = (worth[first:] * weights).argmax()
            self.observe(first + chosen[turn])
        return chosen


def _bred(rare: Ints, rules: Rules, count: int, random: np.random.Generator) -> Ints:
    """Up to `count` settings that keep most of what a few of the `rare` ones share, and leave the rest to chance."""
    relatives = rare[random.integers(len(rare), size=(RELATIVES, 4 * count))]
    mutation = min(0.5, max(MUTATION, 1 / len(rules.space)))
    chance = np.where((relatives == relatives[0]).all(axis=0), mutation, 0.5)
    return rules.repaired(relatives[0] ^ (random.random(chance.shape) < chance), random)[:count]


def _chance_to_run(trials: Trials, skipped: Ints, settings: Ints, random: np.random.Generator) -> Floats:
    """Where trials are skipped the posterior stays wide, and without this the whole budget would go there."""
    if not len(skipped):
        return np.ones(len(settings))
    tried = np.concatenate([trials.settings, skipped])
    rows = random.permutation(len(tried))[:MOST_ROWS_FOR_SKIPS]
    unknown = np.zeros(len(settings))
    ran, counts = (
        np.append((rows < len(trials.counts)).astype(np.float64), unknown),
        np.append(np.ones(len(rows)), unknown),
    )
    start = np.full(len(ran), (ran.sum() + 1) / (len(rows) + 2))
    return boosted_rates(np.concatenate([tried[rows], settings]), start, ran, counts, random)[-1, len(rows) :]
