"""From drawn trees to a model of the outcome: its scale, its remainder, its noise, and whether a tree is enough."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.mechanisms.gates import LINEAR, LogScale
from ppltrees.trees.noisy.model.draws import TreeDraws
from ppltrees.trees.noisy.model.noise import Noise, fit_student
from ppltrees.trees.noisy.model.outcome import LEAST_RATE, OutcomeModel
from ppltrees.trees.noisy.model.remainder import (
    CLEAR_ODDS,
    fit_alone,
    fit_remainder,
    squared_error,
)
from ppltrees.trees.noisy.model.trials import Trials

# With enough trials any flaw shows. One that leaves this share of the variation explained is forgiven.
GOOD_ENOUGH = 0.99
FEWEST_OF_EACH_OUTCOME, FEWEST_TRIALS, FEWEST_TRIALS_AN_INPUT = 10, 100, 5
# A number says far more than a verdict does.
VERDICTS_IN_A_NUMBER = 4
MOST_ROWS, MOST_DRAWS = 30_000, 200
ROWS_FOR_THE_SCALE = 400


class Adequacy(NamedTuple):
    """`captured` is the tree's share of the variation that it and the remainder explain together."""

    adequate: bool | None
    captured: float | None


def choose_scale(trials: Trials, random: np.random.Generator) -> LogScale:
    """Linear or log: the one on which a Gaussian process better predicts the numbers themselves."""
    sizes = np.abs(trials.totals[trials.totals != 0])
    if not trials.is_numeric or trials.rarer < 8 or sizes.max() < 1.2 * sizes.min():
        return LINEAR
    sample = trials.pooled.take(random.permutation(len(trials.counts))[:ROWS_FOR_THE_SCALE])
    # Where the numbers reach 0, the knee has to be wide enough that those near it are not torn apart.
    logarithmic = LogScale(float(sizes.min() / 100 if trials.totals.min() > 0 else np.median(sizes) / 2))

    def fit(scale: LogScale) -> float:
        scores, log_jacobians = scale.to_score(sample.totals)
        return fit_student(scores - fit_alone(sample, scores, random, passes=2).held_out)[0] + float(
            log_jacobians.sum()
        )

    # A sum is exact only on the linear scale, and a product on both, so the log has to win clearly.
    return logarithmic if fit(logarithmic) > fit(LINEAR) + 2 else LINEAR


def model_of_verdicts(trials: Trials, trees: TreeDraws, random: np.random.Generator) -> tuple[OutcomeModel, Adequacy]:
    model = OutcomeModel(trials.space, trials.outcome, trees)
    if trials.rarer < FEWEST_OF_EACH_OUTCOME:
        return model, Adequacy(None, None)
    sample = sample_of(trials, random)
    shares, rates = sample.totals / sample.counts, _left_out_rates(trees.thinned(MOST_DRAWS), sample)
    fitted = fit_remainder(sample, shares, rates, trees.relevance, len(trees), random)
    explained = sample.counts @ ((shares - sample.totals.sum() / sample.total) ** 2 - (shares - rates) ** 2)
    adequacy = judge(trials, float(explained), fitted.gain, fitted.log_odds > np.log(CLEAR_ODDS))
    return OutcomeModel(trials.space, trials.outcome, trees, fitted.remainder), adequacy


def model_of_numbers(
    trials: Trials, trees: TreeDraws, noise: Noise, random: np.random.Generator
) -> tuple[OutcomeModel, Adequacy]:
    """For runs that found one mode. The `noise` has its scale and its sides, and is given its size here."""
    sample = sample_of(trials, random)
    scores, outputs = noise.scale.to_score(sample.totals)[0], trees.thinned(MOST_DRAWS).outputs(sample.timed_settings)
    noise = noise.fitted(scores, outputs[:: 1 + outputs.size // 10**5])
    model = OutcomeModel(trials.space, trials.outcome, trees, None, noise)
    if trials.rarer < FEWEST_OF_EACH_OUTCOME:
        return model, Adequacy(None, None)
    sizes = noise.sizes(outputs.mean(axis=0))
    predicted = _left_out(
        outputs, (1 + ((scores - outputs) / sizes) ** 2 / noise.freedom) ** min((noise.freedom + 1) / 2, 4)
    )
    fitted = fit_remainder(sample, scores, predicted, trees.relevance, len(trees), random, sizes / noise.size)
    model, is_clear = replace(model, remainder=fitted.remainder), fitted.log_odds > np.log(CLEAR_ODDS)
    if is_clear:
        model = replace(model, noise=noise.fitted(scores, model.thinned(32).outputs(sample.timed_settings)))
    explained = squared_error(scores - np.median(scores)) - squared_error(scores - predicted)
    return model, judge(trials, explained, fitted.gain, is_clear)


def sample_of(trials: Trials, random: np.random.Generator) -> Trials:
    return trials.pooled.take(random.permutation(len(trials.pooled.counts))[:MOST_ROWS])


def judge(trials: Trials, explained: float, gain: float, is_clear: bool) -> Adequacy:
    """From the squared error that the trees explain, what the remainder adds, and whether that is beyond chance."""
    explained = max(0.0, explained)
    captured = explained / (explained + gain) if explained or (is_clear and gain) else None
    if is_clear and captured is not None and captured < GOOD_ENOUGH:
        return Adequacy(False, captured)
    worth = trials.total * (VERDICTS_IN_A_NUMBER if trials.is_numeric else 1)
    is_enough = worth >= max(FEWEST_TRIALS, FEWEST_TRIALS_AN_INPUT * len(trials.inputs))
    return Adequacy(True, captured) if is_enough else Adequacy(None, None)


def _left_out_rates(trees: TreeDraws, trials: Trials) -> Floats:
    """A rate that rests on several trials changes little when one is left out."""
    left_out = np.empty(len(trials.counts))
    for rows, rates in trees.blocks(trials.timed_settings):
        chances = np.maximum(np.where(trials.totals[rows] > 0, rates, 1 - rates), LEAST_RATE)
        left_out[rows] = _left_out(rates, np.where(trials.counts[rows] > 1, 1.0, 1 / chances))
    return left_out.clip(LEAST_RATE, 1 - LEAST_RATE)


def _left_out(outputs: Floats, surprises: Floats) -> Floats:
    """Each row's prediction without it, by truncated importance sampling (Ionides, 2008).

    `surprises` is one over the row's likelihood in each draw.
    """
    weights = np.minimum(surprises, surprises.mean(axis=0) * len(outputs) ** 0.5)
    return np.asarray((weights * outputs).sum(axis=0) / weights.sum(axis=0))
