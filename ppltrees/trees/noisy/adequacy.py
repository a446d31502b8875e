"""Does a tree fit? Flexible rivals try to improve on it, and are scored only on trials that they have not seen.

Each setting is predicted by the tree as if its trials had been left out. A rival learns what the tree misses from
some of the trials and bets on the next ones. If the tree is right, the rival's winnings reach `ODDS` with a chance
of at most 1 / `ODDS`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.progress import report
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.trees.noisy.boosting import STAGES, boosted_rates
from ppltrees.trees.noisy.draws import rate_blocks
from ppltrees.trees.noisy.trials import Trials

ODDS = 50.0
# With enough trials any flaw shows. One that leaves this share of the variation explained is forgiven.
GOOD_ENOUGH = 0.99
FEWEST_OF_EACH_OUTCOME = 10
FEWEST_TRIALS, FEWEST_TRIALS_AN_INPUT = 100, 5
FOLD_SHARES = (0.4, 0.2, 0.2, 0.2)
MOST_SETTINGS, MOST_DRAWS = 30_000, 200


class Adequacy(NamedTuple):
    """`captured` is the tree's share of the variation that it and the best rival explain together."""

    adequate: bool | None
    captured: float | None


def check_adequacy(trees: Sequence[FlatTree], trials: Trials) -> Adequacy:
    random, pooled = np.random.default_rng(0), trials.pooled
    if pooled.rarer < FEWEST_OF_EACH_OUTCOME:
        return Adequacy(None, None)
    rows = random.permutation(len(pooled.counts))[:MOST_SETTINGS]
    settings, failures, counts = pooled.settings[rows], pooled.failures[rows], pooled.counts[rows]
    rates = _left_out_rates(trees[:: -(-len(trees) // MOST_DRAWS)], settings, failures / counts, counts)
    ones, zeros = (random.multinomial(each, FOLD_SHARES).T.astype(np.float64) for each in (failures, counts - failures))
    winnings, gains = np.zeros((2, len(STAGES) + 1))
    explained, overall = 0.0, np.full(len(rates), failures.sum() / counts.sum())
    for fold in range(1, len(FOLD_SHARES)):
        report("checking the fit", fold - 1, len(FOLD_SHARES) - 1)
        on, off = ones[:fold].sum(axis=0), zeros[:fold].sum(axis=0)
        boosted = boosted_rates(settings, rates, on, on + off, random)
        # The last rival only remembers how each setting went, which exposes a misfit that has no pattern.
        rivals = np.vstack([boosted, (on + 8 * rates) / (on + off + 8)]).clip(1e-12, 1 - 1e-12)
        winnings += np.log(rivals / rates) @ ones[fold] + np.log((1 - rivals) / (1 - rates)) @ zeros[fold]
        errors = _squared_error(rates, ones[fold], zeros[fold])
        gains += errors - _squared_error(rivals, ones[fold], zeros[fold])
        explained += float(_squared_error(overall, ones[fold], zeros[fold]) - errors)
    missed, explained = max(0.0, float(gains.max())), max(0.0, explained)
    beaten = np.logaddexp.reduce(winnings) > np.log(ODDS * len(winnings))
    captured = float(explained / (explained + missed)) if explained or (beaten and missed) else None
    if beaten and captured is not None and captured < GOOD_ENOUGH:
        return Adequacy(False, captured)
    enough = pooled.total >= max(FEWEST_TRIALS, FEWEST_TRIALS_AN_INPUT * len(pooled.inputs))
    return Adequacy(True, captured) if enough else Adequacy(None, None)


def _left_out_rates(trees: Sequence[FlatTree], settings: Bits, shares: Floats, counts: Ints) -> Floats:
    """P(outcome) with one of a setting's own trials left out, by reweighting the draws. Repeated ones change little."""
    left_out = np.empty(len(settings))
    for rows, rates in rate_blocks(trees, settings):
        weights = 1 / np.maximum(np.where(shares[rows] > 0.5, rates, 1 - rates), 1e-12)
        weights = np.where(counts[rows] > 1, 1.0, np.minimum(weights, weights.mean(axis=0) * len(trees) ** 0.5))
        left_out[rows] = (weights * rates).sum(axis=0) / weights.sum(axis=0)
    return left_out.clip(1e-12, 1 - 1e-12)


def _squared_error(rates: Floats, ones: Floats, zeros: Floats) -> Floats:
    return (1 - rates) ** 2 @ ones + rates**2 @ zeros
