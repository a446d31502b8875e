"""What no tree captures: a Gaussian process beside the trees, on the scale of logits or scores.

A prediction is `slope * tree + process`. The two are fitted to what the trees predict for trials that they have not
seen, and take part in as many draws as the evidence for them deserves.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.model.basis import Basis
from ppltrees.trees.noisy.model.process import Kernel, Regression
from ppltrees.trees.noisy.model.trials import Trials, robust_deviation

# The prior chance of a remainder, then its possible deviations, in logits or in deviations of the noise, and the
# weights of an input in the tree, from nearly additive to no structure at all.
PRIOR_CHANCE, DEVIATIONS, WEIGHTS = 0.4, (0.2, 0.4, 0.8, 1.6, 3.2), (0.05, 0.5)
# An input that is in no tree has this share of that weight.
OUTSIDER = 0.25
# The prior deviation of the slope about 1.
SLOPE_SPREAD = 0.25
# Past these odds the remainder is real, and gets a weight for each input.
CLEAR_ODDS = 50.0
# Below this share of the draws it would change no interval.
LEAST_SHARE = 0.02
DRAWS = 100


@dataclass(frozen=True, eq=False)
class Remainder:
    """Each draw of the trees has one of `slopes` and the same row of `weights`, by `picks`. At -1 it has none."""

    terms: Ints
    slopes: Floats
    weights: Floats
    picks: Ints

    @classmethod
    def of(
        cls, terms: Ints, slopes: Floats, weights: Floats, share: float, draws: int, random: np.random.Generator
    ) -> Remainder:
        picks = np.where(np.arange(draws) < share * draws, np.arange(draws) % len(slopes), -1)
        # Single precision keeps a saved posterior small.
        kept = weights[: picks.max() + 1].astype(np.float32).astype(np.float64)
        return cls(terms, slopes[: len(kept)], kept, random.permutation(picks))

    @property
    def slopes_by_draw(self) -> Floats:
        return np.append(self.slopes, 1.0)[self.picks]

    def added(self, trees: Floats, basis: Basis, settings: Ints) -> Floats:
        """(draws, rows) logits or scores, from those of the trees."""
        used, picks = np.unique(self.picks, return_inverse=True)
        total = self.slopes_by_draw[:, None] * trees
        if used.max() >= 0:
            total += basis.sums(self.terms, self.weights[used] * (used >= 0)[:, None], settings)[picks]
        return total


class Fitted(NamedTuple):
    """The log odds of a remainder, and by how much it would cut the squared error on trials that it has not seen."""

    remainder: Remainder | None
    log_odds: float
    gain: float


def most_terms(rows: int) -> int:
    """As many as keep a fit to a second or two."""
    return 2048 if rows <= 400 else 1024 if rows <= 1200 else 384


def fit_remainder(
    trials: Trials,
    outcomes: Floats,
    trees: Floats,
    relevance: Floats,
    draws: int,
    random: np.random.Generator,
    sizes: Floats | float = 1.0,
) -> Fitted:
    """`outcomes` are the rows' shares of failures or their scores, and `trees` the trees' held-out predictions.

    `sizes` are factors on the noise of each score.
    """
    from scipy.special import expit, logit, logsumexp

    basis, weights = Basis(trials.space.domains), np.where(trials.varied, OUTSIDER + (1 - OUTSIDER) * relevance, 1e-6)
    unit = robust_deviation((outcomes - trees) / sizes) if trials.is_numeric else 1.0
    offsets = trees / unit if trials.is_numeric else logit(trees)
    middle = float(np.average(offsets, weights=trials.counts))
    fixed = SLOPE_SPREAD * (offsets - middle)[None]

    def regression(log_weights: Floats, most: int, shifts: Floats | float = 0.0) -> Regression:
        """Least squares that stands for the likelihood near `offsets + shifts`."""
        if trials.is_numeric:
            responses = outcomes / unit - offsets
            precisions = robust_weights((responses - shifts) / sizes) / sizes**2
        else:
            rates = expit(offsets + shifts).clip(1e-9, 1 - 1e-9)
            # A rate near 0 would claim to be moved by any amount at no cost, so a surprise there counts for less.
            variances = np.maximum(rates * (1 - rates), np.abs(outcomes - rates) / 4)
            responses, precisions = shifts + (outcomes - rates) / variances, trials.counts * variances
        return Regression(
            basis, basis.strongest_terms(log_weights, most), trials.settings, responses, precisions, fixed
        )

    rough = regression(np.log(max(WEIGHTS) * weights), 256)
    grid = [Kernel(2 * np.log(each), 0.0, np.log(weight * weights)) for each, weight in product(DEVIATIONS, WEIGHTS)]
    evidences = np.array([rough.log_evidence(kernel) for kernel in grid])
    log_odds = float(logsumexp(evidences) - np.log(len(grid)))
    share = float(expit(log_odds + logit(PRIOR_CHANCE)))
    if share < LEAST_SHARE:
        return Fitted(None, log_odds, 0.0)
    fit, terms = rough.posterior(grid[evidences.argmax()]), rough.terms
    if log_odds > np.log(CLEAR_ODDS):
        for _ in range(4):
            closer = regression(fit.kernel.weights, most_terms(len(trees)), fit.fitted)
            fit, terms = closer.posterior(closer.tuned(fit.kernel, trials.is_numeric, 8)), closer.terms
        drawn = fit.draw(DRAWS, random)
    else:
        counts = random.multinomial(DRAWS, np.exp(evidences - logsumexp(evidences)))
        drawn = np.vstack([rough.posterior(each).draw(n, random) for each, n in zip(grid, counts, strict=True) if n])
        drawn = random.permutation(drawn)
    slopes, drawn = 1 + SLOPE_SPREAD * drawn[:, -1], drawn[:, :-1]
    drawn[:, 0] -= (slopes - 1) * middle
    if trials.is_numeric:
        gain = squared_error(outcomes - trees) - squared_error(outcomes - trees - unit * fit.held_out)
    else:
        # Mallows' correction for the optimism of fitted rates, which also serves rows of many trials.
        rates = expit(offsets + fit.fitted)
        gain = trials.counts @ ((outcomes - trees) ** 2 - (outcomes - rates) ** 2) - 2 * fit.leverages @ (
            rates - rates**2
        )
    return Fitted(Remainder.of(terms, slopes, unit * drawn, share, draws, random), log_odds, max(0.0, float(gain)))


class Alone(NamedTuple):
    """A process fitted to the scores with no tree: draws of its weights, and each row's prediction without it."""

    terms: Ints
    weights: Floats
    held_out: Floats


def fit_alone(trials: Trials, scores: Floats, random: np.random.Generator, passes: int = 3) -> Alone:
    """Each pass chooses the terms again, and gives less weight to the rows that the last one could not predict."""
    basis, middle, unit = Basis(trials.space.domains), float(np.median(scores)), robust_deviation(scores)
    responses, none = (scores - middle) / unit, np.empty((0, len(scores)))
    kernel, precisions = Kernel(0.0, -3.0, np.where(trials.varied, -2.5, -12.0)), robust_weights(responses)
    for _ in range(passes):
        terms = basis.strongest_terms(kernel.weights, most_terms(len(scores)))
        regression = Regression(basis, terms, trials.settings, responses, precisions, none)
        fit = regression.posterior(kernel := regression.tuned(kernel, True, 15))
        misses = (responses - fit.held_out) * np.sqrt(1 - fit.leverages)
        precisions = robust_weights(misses / robust_deviation(misses))
    weights = unit * fit.draw(DRAWS, random)
    weights[:, 0] += middle
    return Alone(terms, weights, middle + unit * fit.held_out)


def squared_error(misses: Floats) -> float:
    """Summed, with the furthest few pulled in."""
    return float(len(misses) * (robust_deviation(misses) ** 2 + np.median(misses) ** 2)) if misses.any() else 0.0


def robust_weights(misses: Floats) -> Floats:
    """1 within six deviations. Further out a row has less weight, and its pull fades."""
    return np.asarray(np.minimum(1.0, 36 / np.maximum(misses**2, 1e-12)))
