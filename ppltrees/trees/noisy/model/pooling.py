"""A number whose runs found several modes: their trees are pooled with a Gaussian process, by cross-validation.

Such draws are no longer one posterior, so the weights and the width of the noise are set on held-out trials.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.model.basis import Basis
from ppltrees.trees.noisy.model.draws import TreeDraws
from ppltrees.trees.noisy.model.fitting import Adequacy, judge, sample_of
from ppltrees.trees.noisy.model.noise import Noise
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.remainder import Remainder, fit_alone, squared_error
from ppltrees.trees.noisy.model.trials import Trials

FOLDS = 8
# Measured on real tables. The mean of two runs errs by about this factor more than the median of sixteen does.
TWO_RUNS = 1.25
# Likewise, a fit that lacks an eighth of the rows errs by this factor more, and the median of the runs strays by about
# this share of their spread.
FEWER_ROWS, STRAYING = 1.06, 0.5
# The width of the intervals is matched at this share of the errors: high enough to see tails, and low enough to count.
MATCHED = 0.8


class HeldOut(NamedTuple):
    """For these rows of the pooled trials, (2, rows) scores from runs that had not seen them."""

    rows: Ints
    scores: Floats


def pooled_model(
    trials: Trials, trees: TreeDraws, held_out: HeldOut, noise: Noise, random: np.random.Generator
) -> tuple[OutcomeModel, Adequacy]:
    scale = noise.scale
    checked, sample = trials.pooled.take(held_out.rows), sample_of(trials, random)
    scores, by_trees = scale.to_score(checked.totals)[0], held_out.scores.mean(axis=0)
    by_process, process_doubt = _cross_validated(checked, scores, random)
    share = _share_of_trees(scores - by_trees, scores - by_process)
    alone = fit_alone(sample, scale.to_score(sample.totals)[0], random)
    slopes = np.full(len(alone.weights), share)
    remainder = Remainder.of(alone.terms, slopes, (1 - share) * alone.weights, 1.0, len(trees), random)
    model = OutcomeModel(trials.space, trials.outcome, trees, remainder, noise)

    misses, apart = scores - share * by_trees - (1 - share) * by_process, share * np.diff(held_out.scores, axis=0)[0]
    noise = noise.fitted(scores, model.thinned(32).outputs(checked.timed_settings))
    doubts = STRAYING * (apart / np.sqrt(2) + (1 - share) * process_doubt)
    foreseen = np.abs(doubts + noise.sizes(by_trees) * random.standard_t(noise.freedom, (32, len(scores))))
    sides = noise.sides.at(by_trees)
    # Part of what two runs miss is their own disagreement, which sixteen average away.
    shared = np.sqrt(max(0.1, 1 - (np.abs(apart / 2).mean() / (np.abs(misses).mean() or 1.0)) ** 2))
    stretch = (
        float(np.quantile(np.abs(misses) / sides, MATCHED) / np.quantile(foreseen / sides, MATCHED))
        * shared
        / FEWER_ROWS
        or 1.0
    )
    model = replace(model, noise=noise._replace(size=stretch * noise.size, doubt=stretch * STRAYING))

    gains = np.abs(scores - by_trees) / TWO_RUNS - np.abs(misses)
    is_clear = bool(gains.mean() > 3 * gains.std() / np.sqrt(len(gains)))
    total, left, both = (squared_error(each) for each in (scores - np.median(scores), scores - by_trees, misses))
    return model, judge(trials, total - left, max(0.0, left - both), is_clear)


def _cross_validated(trials: Trials, scores: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Each row's prediction by a process that has not seen it, and how far one of that process's draws is from it."""
    basis, (means, doubts) = Basis(trials.space.domains), np.empty((2, len(scores)))
    for is_held in np.arange(len(scores)) % FOLDS == np.arange(FOLDS)[:, None]:
        alone = fit_alone(trials.take(~is_held), scores[~is_held], random, passes=2)
        draws = basis.sums(alone.terms, alone.weights, trials.settings[is_held])
        means[is_held] = draws.mean(axis=0)
        doubts[is_held] = draws.std(axis=0) * random.standard_normal(is_held.sum())
    return means, doubts


def _share_of_trees(by_trees: Floats, by_process: Floats) -> float:
    """Each is weighted by a power of its held-out error. Weights fitted freely to so few rows predict worse."""
    weights = np.array([TWO_RUNS * np.abs(by_process).mean(), np.abs(by_trees).mean()])
    weights = (weights / weights.max()) ** 3 if weights.any() else np.ones(2)
    return float(weights[0] / weights.sum())
