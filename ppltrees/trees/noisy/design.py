"""Which settings to try next: those that would teach most or, given a goal, those likely to improve on the best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.studies.rules import Rules
from ppltrees.studies.runs import Runs
from ppltrees.studies.space import distinct, setting_keys
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.result.contenders import climbed

# For each of some settings, the chance that a run of it is not skipped.
RunChance = Callable[[Ints], Floats]
# (draws, settings): how good each setting is in each draw of a posterior, the higher the better.
Merits = Callable[[Ints], Floats]

CANDIDATES, DIRECTIONS, MOST_PENDING_HEEDED = 1024, 96, 256
# Some settings ignore the posterior. Even ones find what it has not thought of, lopsided ones what needs many inputs
# off or on at once, and repeats whether the system has changed.
EVEN_SHARE, LOPSIDED_SHARE, REPEAT_SHARE = 0.04, 0.12, 0.03
# Lopsided settings are mostly wasted on a system that has none of those, so their share is halved by this many trials.
LOPSIDED_TRIALS = 300
# A few hundred draws cannot hold every explanation of a handful of failures, so until there are this many,
# settings are also bred from the failing ones.
FEW = 16
RELATIVES, MUTATION = 4, 0.15


def first_settings(runs: Runs, count: int, random: np.random.Generator) -> Ints:
    """Settings for while every outcome has been the same: the least tried first, and some of them lopsided."""
    drawn = [runs.rules.draw(max(2 * count, 256), random), _lopsided(runs.rules, max(count // 2, 64), random)]
    candidates = random.permutation(distinct(*drawn))
    tried = Counter(setting_keys(_taken(runs)).tolist())
    order = np.argsort([tried[key] for key in setting_keys(candidates).tolist()], kind="stable")
    return candidates[np.resize(order, count)]


def spread_settings(runs: Runs, count: int, random: np.random.Generator) -> Ints:
    """Settings that each share as little as they can with those before, to start a search for the best."""
    candidates, chosen = runs.rules.draw(max(count, 256), random), []

    def likeness(setting: Ints) -> Floats:
        return np.asarray(((candidates == setting) @ runs.space.sizes) ** 2.0)

    crowding = sum(map(likeness, _taken(runs)[-MOST_PENDING_HEEDED:]), np.zeros(len(candidates)))
    for _ in range(min(count, MOST_PENDING_HEEDED)):
        chosen.append(candidates[crowding.argmin()])
        crowding = np.where((candidates == chosen[-1]).all(axis=1), crowding + 1e12, crowding + likeness(chosen[-1]))
    return np.concatenate([chosen, candidates[len(chosen) : count]])


def informative_settings(
    model: OutcomeModel, runs: Runs, trials: Trials, count: int, to_run: RunChance, random: np.random.Generator
) -> Ints:
    """`count` allowed settings, given that the pending ones will be answered anyway."""
    rules, pending, rare = (
        runs.rules,
        runs.pending_codes[-MOST_PENDING_HEEDED:],
        _with_the_rarer_outcome(trials, random),
    )
    reference = distinct(rules.draw(CANDIDATES, random))
    wanted = model.outputs(reference) * to_run(reference)

    def best(candidates: Ints, count: int) -> Ints:
        belief = _Belief(model, np.concatenate([pending, candidates]), wanted)
        for position in range(len(pending)):
            belief.observe(position)
        # A new setting tells as much as its tried neighbour, and also tests the inputs that seem to do nothing.
        is_new = _is_new(candidates, runs)
        once = is_new.sum() >= 8 * count
        return candidates[belief.choose(count, to_run(candidates) ** 2 * (is_new if once else 1), trials.is_rich, once)]

    near = rules.vary(rare, CANDIDATES // 2, random)
    candidates = distinct(reference, rare[rules.permits(rare)], near, _lopsided(rules, CANDIDATES // 4, random))
    if len(candidates) >= CANDIDATES // 2:
        candidates = distinct(candidates, rules.vary(best(candidates, min(count, 32) + 16), CANDIDATES, random))
    shares = [EVEN_SHARE, LOPSIDED_SHARE / (1 + trials.total / LOPSIDED_TRIALS), REPEAT_SHARE]
    even, lopsided, repeats, rest = random.multinomial(count, [*shares, 1 - sum(shares)])
    blind = [rules.draw(even, random), _lopsided(rules, lopsided, random), _repeats(runs, rare, repeats, random)]
    blind.append(_bred(rare, rules, random.binomial(rest, np.clip(2 - 2 * trials.rarer / FEW, 0, 0.9)), random))
    return random.permutation(np.concatenate([*blind, best(candidates, count - sum(map(len, blind)))]))


def promising_settings(
    merits: Merits, runs: Runs, leaders: Ints, count: int, to_run: RunChance, random: np.random.Generator
) -> Ints:
    """In turn, the settings of most expected improvement on the `leaders` (Jones, Schonlau and Welch, 1998)."""
    rules = runs.rules
    bar = merits(np.concatenate([leaders, runs.pending_codes[-MOST_PENDING_HEEDED:]])).max(axis=1, keepdims=True)

    def improvement(gains: Floats) -> Floats:
        """Where no draw improves, the nearest miss is next best."""
        return np.asarray(gains.clip(0).mean(axis=0) + 1e-6 * gains.mean(axis=0))

    def worth(settings: Ints) -> Floats:
        return np.where(_is_new(settings, runs), improvement(merits(settings) - bar) * to_run(settings) ** 2, -np.inf)

    starts = distinct(rules.draw(CANDIDATES, random), rules.vary(leaders, CANDIDATES, random))
    candidates = distinct(climbed(worth, starts, rules, random, 8 * count + 16), random.permutation(starts)[:count])
    gains, weights, is_open, chosen = merits(candidates) - bar, to_run(candidates) ** 2, _is_new(candidates, runs), []
    repeats = _repeats(runs, leaders[:1], random.binomial(count, REPEAT_SHARE), random)
    for _ in range(min(count - len(repeats), CANDIDATES)):
        # With nothing new left to try, the best are run again.
        chosen.append(int(np.where(is_open | ~is_open.any(), improvement(gains) * weights, -np.inf).argmax()))
        is_open[chosen[-1]], gains = False, gains - gains[:, chosen[-1:]].clip(0)
    return np.concatenate([candidates[chosen], repeats, rules.draw(count - len(chosen) - len(repeats), random)])


class _Belief:
    """The draws as a Gaussian over the candidates' outputs, in which an observation's worth is known in advance."""

    def __init__(self, model: OutcomeModel, settings: Ints, reference: Floats) -> None:
        outputs = model.outputs(settings)
        self.noise = (outputs * (1 - outputs)).mean(axis=0) + 1e-12
        if model.noise is not None:
            self.noise = np.full(len(settings), model.noise.size**2 + 1e-6 * outputs.var() + 1e-300)
        spread, wanted = ((each - each.mean(axis=0)) / np.sqrt(len(outputs)) for each in (outputs, reference))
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

    def choose(self, count: int, weights: Floats, to_predict: bool, once: bool) -> Ints:
        """Among the last candidates, which have `weights`: to cut the error of predictions, or else to learn most."""
        chosen, first = np.empty(count, dtype=np.int64), len(self.noise) - len(weights)
        for turn in range(count):
            worth = self.reach / (self.variance + self.noise) if to_predict else self.variance / self.noise
            chosen[turn] = (np.maximum(worth[first:], 1e-300) * weights).argmax()
            weights[chosen[turn]] *= not once
            self.observe(first + chosen[turn])
        return chosen


def _taken(runs: Runs) -> Ints:
    return np.concatenate([runs.codes, runs.pending_codes])


def _is_new(settings: Ints, runs: Runs) -> Bools:
    return ~np.isin(setting_keys(settings), setting_keys(_taken(runs)))


def _with_the_rarer_outcome(trials: Trials, random: np.random.Generator) -> Ints:
    """Some of the settings that had it or, for a number, of those that are furthest from the middle."""
    if trials.is_numeric:
        return trials.settings[
            np.argsort(-np.abs(trials.totals - np.median(trials.totals)))[: len(trials.totals) // 4 + 1]
        ]
    had_it = trials.totals > 0 if trials.rarer == trials.totals.sum() else trials.totals < trials.counts
    return random.permutation(trials.settings[had_it])[: CANDIDATES // 8]


def _lopsided(rules: Rules, count: int, random: np.random.Generator) -> Ints:
    """Up to `count` settings with most inputs at their first level, or most at their last."""
    ends = rules.extremes[random.integers(2, size=count)]
    return rules.mutated(ends, random.uniform(0, 0.35, (count, 1)), random)


def _repeats(runs: Runs, telling: Ints, count: int, random: np.random.Generator) -> Ints:
    """Up to `count` earlier settings, half of them from those that are most `telling`."""
    earlier = np.where(random.random((count, 1)) < 0.5, random.choice(telling, count), random.choice(runs.codes, count))
    return np.asarray(earlier[runs.rules.permits(earlier)], runs.space.dtype)


def _bred(rare: Ints, rules: Rules, count: int, random: np.random.Generator) -> Ints:
    """Up to `count` settings that keep most of what a few of the `rare` ones share, and leave the rest to chance."""
    relatives = rare[random.integers(len(rare), size=(RELATIVES, 4 * count))]
    mutation = min(0.5, max(MUTATION, 1 / len(rules.space)))
    chance = np.where((relatives == relatives[0]).all(axis=0), mutation, 1 - 1 / rules.space.sizes)
    return rules.mutated(relatives[0], chance, random)[:count]
