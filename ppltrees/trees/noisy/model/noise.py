"""The noise of a numeric outcome: Student's t on the scale of scores, of one size or of two."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.mechanisms.gates import LogScale
from ppltrees.trees.noisy.model.trials import robust_deviation

FREEDOMS = (2.0, 3.0, 5.0, 10.0, 100.0)
# Heavy tails cope with sizes that differ by less than this factor. Each side needs this many rows to show its own.
UNEVEN, FEWEST_ON_A_SIDE = 8.0, 10


class Sides(NamedTuple):
    """Factors on the noise where the mean score is `below` or `above` the `split`. The greater is 1.

    A count that is mostly exactly 0, or a time that is mostly the time-out, needs them. With one size, all its other
    values would pass for outliers.
    """

    split: float = 0.0
    below: float = 1.0
    above: float = 1.0

    def at(self, scores: Floats) -> Floats:
        return np.where(scores < self.split, self.below, self.above)

    @classmethod
    def of(cls, predicted: Floats, misses: Floats, least: float) -> Sides:
        """The split at which the typical sizes of the `misses`, taken as at least `least`, differ most clearly."""
        order, rows = np.argsort(predicted, kind="stable"), len(misses)
        logs, counts = np.log(np.maximum(np.abs(misses[order]), least)).cumsum(), np.arange(1, rows)
        gaps = (logs[-1] - logs[:-1]) / (rows - counts) - logs[:-1] / counts
        clarity = (
            np.abs(gaps) * np.sqrt(counts * (rows - counts)) * (np.minimum(counts, rows - counts) >= FEWEST_ON_A_SIDE)
        )
        if not clarity.any() or abs(gaps[best := clarity.argmax()]) < np.log(UNEVEN):
            return cls()
        factors = np.exp(np.minimum(0, [-gaps[best], gaps[best]])).tolist()
        return cls(float(predicted[order[best : best + 2]].mean()), *factors)


class Noise(NamedTuple):
    """A score is its mean plus `size` times Student's t with `freedom` degrees of freedom.

    In an interval for a new outcome, the draws' own spread counts `doubt` times.
    """

    scale: LogScale
    size: float
    freedom: float
    sides: Sides = Sides()
    doubt: float = 1.0

    def sizes(self, scores: Floats) -> Floats:
        return self.size * self.sides.at(scores)

    def fitted(self, scores: Floats, draws: Floats) -> Noise:
        """What (draws, rows) from a posterior miss of the `scores` are draws of the noise.

        Only the louder side counts, since the other may have no noise at all.
        """
        factors = self.sides.at(np.median(draws, axis=0))
        _, size, freedom = fit_student((scores - draws)[:, factors == factors.max()].ravel())
        return self._replace(size=size, freedom=freedom)


def fit_student(misses: Floats) -> tuple[float, float, float]:
    """The log likelihood, size and degrees of freedom of the Student's t that fits best, by EM."""
    from scipy.special import gammaln

    fits, least = [], (1e-3 * robust_deviation(misses)) ** 2
    for freedom in FREEDOMS:
        variance = float(np.mean(misses**2)) + least
        for _ in range(40):
            variance = float(np.mean(misses**2 * (freedom + 1) / (freedom + misses**2 / variance))) + least
        constant = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(np.pi * freedom * variance) / 2
        fit = len(misses) * constant - (freedom + 1) / 2 * np.log1p(misses**2 / (freedom * variance)).sum()
        fits.append((float(fit), variance**0.5, freedom))
    return max(fits)
