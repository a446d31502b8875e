"""The tree learner as a study uses it: a quick belief to choose settings by, and the full posterior at the end."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.progress import on_progress
from ppltrees.scm.mechanisms.gates import LINEAR, LogScale
from ppltrees.studies.runs import Runs
from ppltrees.studies.study import Choice
from ppltrees.trees.noisy.design import (
    Merits,
    RunChance,
    first_settings,
    informative_settings,
    promising_settings,
    spread_settings,
)
from ppltrees.trees.noisy.fit import DRAWS, fit_trials
from ppltrees.trees.noisy.mcmc.chain import State
from ppltrees.trees.noisy.mcmc.evidence import Evidence
from ppltrees.trees.noisy.mcmc.sampler import CHAINS, Sampler
from ppltrees.trees.noisy.mcmc.structure_prior import structure_prior
from ppltrees.trees.noisy.model.basis import Basis
from ppltrees.trees.noisy.model.draws import spread
from ppltrees.trees.noisy.model.fitting import ROWS_FOR_THE_SCALE, choose_scale
from ppltrees.trees.noisy.model.noise import Noise
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.remainder import Remainder, fit_alone
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.prior import TreePrior
from ppltrees.trees.noisy.result.contenders import climbed, contenders, sign_of
from ppltrees.trees.noisy.result.examine import Aim
from ppltrees.trees.noisy.result.posterior import TreePosterior

# Draws that guide the choice of trials are this eager, in log prior, to read an input, so that trials also test inputs
# that are not yet in the tree.
OPTIMISM = 0.7
# Fewer numbers than this say too little to choose by.
FEWEST_NUMBERS = 4
# The best so far is one of this many runs that looked best.
LEADERS = 16
# A process tuned to a few runs is too sure that inputs do not interact, and then circles a local best for ever.
# So one draw in four strays twice as far, and further once the best has stood for this many runs.
# Without that, half of the searches on Berkeley DB stalled.
WIDE_EVERY, WIDTH, PATIENCE = 4, 2.0, 30


class Belief(NamedTuple):
    answered: int
    model: OutcomeModel
    uncertainty: float


class Follower:
    """Chains that go on from where they last stood, as a study's trials come in."""

    def __init__(self, max_degree: int) -> None:
        self._max_degree = max_degree
        self._states: list[State] = []
        self._epoch_starts: Ints = np.ones(1, np.int64)

    def states_for(self, trials: Trials) -> list[State]:
        """The last states, with their leaves on the time moved to the epochs of these trials."""
        moved = [state._replace(nodes=state.nodes.copy()) for state in self._states]
        epochs = np.searchsorted(trials.epoch_starts, self._epoch_starts, side="right") - 1
        for nodes in (state.nodes for state in moved):
            timed = nodes["input"] == len(trials.inputs)
            nodes["low"][timed] = np.minimum(epochs[nodes["low"][timed]], len(trials.epoch_starts) - 2)
            nodes["high"][timed] = np.maximum(epochs[nodes["high"][timed]], nodes["low"][timed] + 1)
        return moved

    def follow(self, trials: Trials, scale: LogScale, bonus: float, random: np.random.Generator) -> OutcomeModel:
        evidence, prior = (
            Evidence(trials, scale, random),
            structure_prior(len(trials.inputs), self._max_degree, trials.is_numeric),
        )
        with on_progress(lambda event: None):
            states = Sampler(evidence, prior, random, trials.is_rich).follow(self.states_for(trials), bonus)
        self._states, self._epoch_starts = states[::-1][:: len(states) // CHAINS], trials.epoch_starts
        noise = Noise(scale, evidence.unit * float(np.median([state.noise for state in states])), 3.0)
        return OutcomeModel(
            trials.space, trials.outcome, evidence.draws(states), None, noise if trials.is_numeric else None
        )


class TreeLearner:
    """With a `goal`, "lowest" or "highest", it chooses settings to find the best one, and else to understand."""

    def __init__(self, prior: TreePrior, goal: str | None) -> None:
        self._prior, self._goal, self._sign = prior, goal, 1 if goal is None else sign_of(goal)
        self._outcomes, self._skips = Follower(prior.max_degree), Follower(prior.max_degree)
        self._belief: Belief | None = None

    def choose(self, runs: Runs, count: int, random: np.random.Generator) -> Choice:
        trials = Trials.of(runs)
        if not trials.rarer or (trials.is_numeric and trials.total < FEWEST_NUMBERS):
            is_a_search = self._goal is not None and (trials.is_numeric or trials.total < FEWEST_NUMBERS)
            return Choice((spread_settings if is_a_search else first_settings)(runs, count, random))
        own, to_run = random.spawn(1)[0], self._run_chance(runs, random)
        if self._goal is None:
            belief = self.belief(runs, own)
            return Choice(informative_settings(belief.model, runs, trials, count, to_run, random), belief.uncertainty)
        leaders = trials.settings[np.argsort(-self._sign * trials.totals / trials.counts, kind="stable")[:LEADERS]]
        return Choice(promising_settings(self._merits(runs, trials, own), runs, leaders, count, to_run, random))

    def fit(
        self, runs: Runs, random: np.random.Generator, sampler: str | None = None, draws: int = DRAWS
    ) -> TreePosterior:
        trials = Trials.of(runs)
        # The chains that chose the trials share their past, so they take only half of the places in the final search.
        known = self._outcomes.states_for(trials)[: CHAINS // 2]
        posterior = fit_trials(trials, self._prior, random, sampler, None, draws, known, Aim(runs.rules, self._goal))
        history = (*(point for point in runs.history if point[0] < trials.total), (trials.total, posterior.uncertainty))
        return replace(posterior, history=history, notes=(*posterior.notes, *runs.rules.notes))

    def favourite(self, runs: Runs, random: np.random.Generator) -> Ints:
        """The plainest of the settings that are expected to be worst, or to meet the goal best, if there is one."""
        trials = Trials.of(runs)
        if not trials.rarer or (trials.is_numeric and self._goal is None):
            return runs.codes[:0]
        if trials.is_numeric:
            merits = self._merits(runs, trials, random)
            found = climbed(lambda settings: merits(settings).mean(axis=0), trials.settings, runs.rules, random)
        else:
            found = contenders(self.belief(runs, random).model, trials, runs.rules, self._sign, random)
        return found[np.argsort(self._run_chance(runs, random)(found) < 0.5, kind="stable")[:1]]

    def belief(self, runs: Runs, random: np.random.Generator) -> Belief:
        """Draws that are good enough to choose settings by."""
        trials = Trials.of(runs)
        if self._belief is None or self._belief.answered != trials.total:
            scale = choose_scale(trials, random)
            model = self._outcomes.follow(trials, scale, OPTIMISM * trials.is_rich, random)
            if trials.is_numeric and FEWEST_NUMBERS <= trials.total <= ROWS_FOR_THE_SCALE:
                # Half of the draws come from a Gaussian process, which is the better judge of what has not been seen.
                alone = fit_alone(trials, scale.to_score(trials.totals)[0], random, passes=1)
                slopes = np.zeros(len(alone.weights))
                model = replace(
                    model, remainder=Remainder.of(alone.terms, slopes, alone.weights, 0.5, len(model), random)
                )
            self._belief = Belief(
                trials.total, model, spread(model.means(runs.rules.draw(512, np.random.default_rng(0))))
            )
        return self._belief

    def _merits(self, runs: Runs, trials: Trials, random: np.random.Generator) -> Merits:
        """A number is judged by a Gaussian process alone, which on real programs finds the best sooner than trees."""
        if not trials.is_numeric:
            model = self.belief(runs, random).model
            return lambda settings: self._sign * model.outputs(settings)
        # On the log of its gap to the best so far, small differences near the best count, and huge ones far off do not.
        gaps = (self._sign * trials.totals).max() - self._sign * trials.totals
        alone = fit_alone(trials, -np.log(gaps + (np.median(gaps) or gaps.mean())), random, passes=1)
        mean, stood_for = alone.weights.mean(axis=0), len(gaps) - 1 - int(gaps.argmin())
        strays = alone.weights - mean
        strays[::WIDE_EVERY] *= WIDTH * max(1.0, stood_for / PATIENCE)
        return partial(Basis(trials.space.domains).sums, alone.terms, mean + strays)

    def _run_chance(self, runs: Runs, random: np.random.Generator) -> RunChance:
        """Where trials are skipped the posterior stays wide, and without this the whole budget would go there."""
        if runs.counts.all():
            return lambda settings: np.ones(len(settings))
        ran: Floats = (runs.counts > 0).astype(np.float64)
        skips = Trials(runs.space, "ran", runs.codes, ran, np.ones(len(runs), np.int64))
        return self._skips.follow(skips, LINEAR, 0.0, random).thinned(32).predict
