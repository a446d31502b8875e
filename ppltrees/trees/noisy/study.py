"""The public `Study`: the shared one, with the tree learner and its way of choosing as defaults."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.errors import InputError
from ppltrees.base.progress import on_progress
from ppltrees.base.seeds import Seed
from ppltrees.base.storage import PathLike
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.scm.trees.settings import Inputs
from ppltrees.studies import study
from ppltrees.studies.rules import Rule, Rules
from ppltrees.studies.runs import Runs
from ppltrees.studies.study import Choice, Chooser
from ppltrees.trees.noisy.design import first_settings, informative_settings
from ppltrees.trees.noisy.draws import rates_of, spread
from ppltrees.trees.noisy.fit import DRAWS, fit_trials
from ppltrees.trees.noisy.mcmc.sampler import CHAINS, Sampler
from ppltrees.trees.noisy.mcmc.state import State
from ppltrees.trees.noisy.posterior import TreePosterior
from ppltrees.trees.noisy.prior import TreePrior, as_prior
from ppltrees.trees.noisy.trials import Trials, answered, input_names

MOST_PENDING_HEEDED = 256


class Study(study.Study[Any]):
    """Everything asked and told goes to `journal`, if given, and a study opened on it later goes on from there.

    At most one input of each `exclusive` group is ever asked to be on, and only settings for which `allowed` is true
    are asked for. A journal remembers the inputs, the outcome's name and the groups.
    """

    def __init__(
        self,
        inputs: Inputs | None = None,
        journal: PathLike | None = None,
        *,
        outcome: str | None = None,
        exclusive: Iterable[Sequence[str]] | None = None,
        allowed: Rule | None = None,
        prior: object = None,
        seed: Seed = 0,
        learner: Callable[..., Any] | None = None,
        chooser: Chooser | None = None,
    ) -> None:
        self._trees = _TreeLearner(as_prior(prior))
        super().__init__(
            inputs,
            journal,
            learner=learner or self._trees.fit,
            chooser=chooser or self._trees.choose,
            outcome=outcome,
            exclusive=exclusive,
            allowed=allowed,
            seed=seed,
        )

    def uncertainty(self) -> float:
        """A quick estimate of `posterior().uncertainty`."""
        runs = self.runs
        return self._trees.belief(runs, self.random(len(runs))).uncertainty if runs.counts.any() else 0.5


class _Belief(NamedTuple):
    answered: int
    trees: list[FlatTree]
    uncertainty: float


class _TreeLearner:
    def __init__(self, prior: TreePrior) -> None:
        self._prior = prior
        self._states: list[State] = []
        self._belief: _Belief | None = None

    def choose(self, runs: Runs, count: int, random: np.random.Generator) -> Choice:
        trials = _trials(runs)
        pending, skipped = runs.pending_codes[-MOST_PENDING_HEEDED:], runs.codes[runs.counts == 0]
        if not trials.rarer:
            return Choice(first_settings(trials, runs.rules, count, np.concatenate([pending, skipped]), random))
        belief = self.belief(runs, random.spawn(1)[0])
        settings = informative_settings(belief.trees, trials, runs.rules, count, pending, skipped, random)
        return Choice(settings, belief.uncertainty)

    def fit(
        self, runs: Runs, random: np.random.Generator, sampler: str | None = None, draws: int = DRAWS
    ) -> TreePosterior:
        trials = _trials(runs)
        history = [point for point in runs.history if point[0] < trials.total]
        posterior = fit_trials(trials, self._prior, random, sampler, None, draws, self._states)
        history.append((trials.total, _spread(posterior.draws, runs.rules)))
        return replace(posterior, history=tuple(history), notes=(*posterior.notes, *runs.rules.notes))

    def belief(self, runs: Runs, random: np.random.Generator) -> _Belief:
        """Draws that are good enough to choose settings by. The chains go on from where they last stood."""
        trials = _trials(runs)
        if self._belief is None or self._belief.answered != trials.total:
            with on_progress(lambda event: None):
                states = Sampler(trials, self._prior.max_degree, random).follow(self._states)
            trees, self._states = [state.flat() for state in states], states[::-1][:: len(states) // CHAINS]
            self._belief = _Belief(trials.total, trees, _spread(trees, runs.rules))
        return self._belief


def _trials(runs: Runs) -> Trials:
    if not runs.space.switches.all():
        raise InputError("a tree is learned from inputs that are on or off")
    return answered(input_names(runs.space.names), runs.outcome, runs.codes, runs.totals, runs.counts, runs.is_numeric)


def _spread(trees: Sequence[FlatTree], rules: Rules) -> float:
    return spread(rates_of(trees, rules.draw(1024, np.random.default_rng(0))))
