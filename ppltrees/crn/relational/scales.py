"""Statistics as a network's inputs: on log scales, and beside the differences that decide between two readings."""

import math

import numpy as np
import torch

from ppltrees.base.arrays import Floats, Ints
from ppltrees.crn.relational import evidence
from ppltrees.crn.relational.additive import statistics as fitted
from ppltrees.crn.relational.additive.families import NATS_TO_KEEP

# Evidence and row counts past these were never seen in training, and mean the same as these.
MOST_NATS, MOST_ROWS = 3e4, 2e5
MEASURES = 18
# Shares, and nats a row, are stretched by these, or they would be lost beside the gains.
SHARES_BY, NATS_A_ROW_BY, FAMILY_NATS_A_ROW_BY = 20, 100, 10
# Schwarz's Bayes factor, plus this for each degree of freedom, is about what each prior gives a two-by-two table.
FACTOR_OFFSETS = {evidence.SHARP_FACTOR: 0.2, evidence.SMOOTH_FACTOR: 1.7, evidence.JEFFREYS_FACTOR: 0.9}


def compressed(amounts: torch.Tensor) -> torch.Tensor:
    return (amounts.abs().clamp(max=MOST_ROWS) + 1).log().copysign(amounts) / 2


def count_measures(statistics: torch.Tensor) -> torch.Tensor:
    """The statistics of counts as (..., cause, effect, MEASURES)."""
    nats = statistics[..., : evidence.FREEDOM].clone()
    freedom = statistics[..., evidence.FREEDOM]
    nats[..., evidence.INFORMATION] -= freedom / 2
    nats[..., evidence.POOLED] -= statistics[..., evidence.POOLED_FREEDOM] / 2
    directed = nats[..., : evidence.BEST_CONTEXT]
    surprise = nats[..., evidence.INFORMATION] / (freedom / 2 + 0.5).sqrt()
    signed = torch.cat([nats, directed - directed.transpose(-2, -3), surprise[..., None]], -1).float()
    sizes = statistics[..., evidence.FREEDOM : evidence.EFFECT_ENTROPY].float()
    totals = torch.cat([statistics[..., :1], statistics[..., evidence.EFFECT_ENTROPY :]], -1).float()
    per_row = totals / sizes[..., -1:].clamp(min=1)
    unscaled = torch.cat([signed.clamp(-MOST_NATS, MOST_NATS), sizes, NATS_A_ROW_BY * per_row], -1)
    return compressed(unscaled)


def pair_amounts(found: fitted.Statistics, given_all_others: Floats) -> Floats:
    """The regressions' statistics of each pair, and seven that follow from them."""
    pairs, rows = found.pairs, found.variables[:, None, :, fitted.FITTED_ROWS] + 1
    line, whole = pairs[..., fitted.LINE], _gain(pairs)
    # Reversing an edge trades one direction's gain for the other's, and the difference may be far less than either.
    directed = line, whole, whole + pairs[..., fitted.SHIFTS_EXPLAINED], pairs[..., fitted.SET_GAIN]
    reversals = [each - each.swapaxes(1, 2) for each in directed]
    further = [*reversals, line - pairs[..., fitted.NOISE], NATS_A_ROW_BY * whole / rows, given_all_others]
    return np.concatenate([pairs, np.stack(further, axis=-1)], axis=-1)


def variable_amounts(found: fitted.Statistics, traits: Floats, line_features: Ints, set_shares: Floats) -> Floats:
    own = found.variables.copy()
    own[..., fitted.EXPLAINED] *= FAMILY_NATS_A_ROW_BY
    return np.concatenate([own, SHARES_BY * traits, np.stack([line_features, SHARES_BY * set_shares], -1)], axis=-1)


def as_conditional_counts(found: fitted.Statistics) -> Floats:
    """The regressions as statistics of counts, so that what the network knows of tables holds for numbers too."""
    return _as_counts(_gain(found.pairs), found.pairs[..., fitted.LINE_FREEDOM], found)


def as_marginal_counts(found: fitted.Statistics) -> Floats:
    """The same for each kind of indicator: the cause, its being set, and its value in the rows that set it."""
    pairs = found.pairs
    freedom = pairs[..., fitted.LINE_FREEDOM] * (pairs[..., fitted.SET_ROWS] > 0)
    being_set = pairs[..., fitted.SET_MEAN] + pairs[..., fitted.SET_VARIANCE] - freedom / 2
    when_set = _as_counts(being_set, 2 * freedom, found), _as_counts(pairs[..., fitted.SET_LINE], freedom, found)
    return np.stack([as_conditional_counts(found), *when_set], axis=1)


def _gain(pairs: Floats) -> Floats:
    """Of each cause, with its bends if they earn their place."""
    return np.asarray(pairs[..., fitted.LINE] + np.maximum(pairs[..., fitted.BENDS] - NATS_TO_KEEP, 0))


def _as_counts(gain: Floats, freedom: Floats, found: fitted.Statistics) -> Floats:
    """The entropies are those of a fair coin, less what the other causes explain."""
    rows = np.broadcast_to(found.variables[:, None, :, fitted.FITTED_ROWS], gain.shape)
    price, counts = np.log1p(rows) / 2, np.empty((*gain.shape, evidence.STATISTICS))
    counts[..., evidence.INFORMATION] = counts[..., evidence.POOLED] = np.maximum(gain + freedom / 2, 0)
    for factor, offset in FACTOR_OFFSETS.items():
        counts[..., factor] = gain - freedom * (price - offset)
    counts[..., evidence.BEST_CONTEXT] = np.maximum(gain, 0)
    counts[..., evidence.FREEDOM : evidence.ROWS] = freedom[..., None]
    counts[..., evidence.ROWS] = rows
    unexplained = np.exp(-found.variables[:, None, :, fitted.EXPLAINED])
    counts[..., evidence.EFFECT_ENTROPY] = math.log(2) * rows * unexplained
    counts[..., evidence.CAUSE_ENTROPY] = math.log(2) * rows * np.exp(found.pairs[..., fitted.LINE_ROOM] / 2)
    return counts * (found.pairs[..., fitted.LINE_FREEDOM, None] > 0)
