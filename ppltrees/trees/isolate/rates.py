"""How often a run fails with the cause and without it. Both rates are unknown, and are summed out on a grid."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlog1py, xlogy

from ppltrees.base.arrays import Floats, Ints

# This share of bugs is taken to fail every time, and then to leave other runs alone more often than a flaky one does.
NEVER_MISSES = 0.35
NO_BACKGROUND_IF_STEADY, NO_BACKGROUND_IF_FLAKY = 0.9, 0.25
# A background is spread evenly over its orders of magnitude, from this share of the failure rate up to a half.
FAINTEST_BACKGROUND = 0.01
GRID_POINTS = 16


class RatePrior(NamedTuple):
    """`weights` is (failure rates, backgrounds). The logs are of failing and of passing, for each point of the grid."""

    rates: Floats
    backgrounds: Floats
    weights: Floats
    rate_logs: Floats
    background_logs: Floats


def rate_prior(rarest: float) -> RatePrior:
    """A flaky rate is Beta(1, 2), since most flakes are rare. The grid reaches well under the `rarest` looked for."""
    edges = np.concatenate(
        [[0], np.geomspace(min(rarest, 0.1) / 8, 0.2, GRID_POINTS // 2), np.linspace(0.2, 1, 11)[1:]]
    )
    rates = np.append((edges[1:] + edges[:-1]) / 2, 1.0)
    backgrounds = np.append(0.0, np.geomspace(rates[0] / 4, 0.5, GRID_POINTS))
    shares = backgrounds / rates[:, None]
    present = ((shares >= FAINTEST_BACKGROUND) & (shares <= 0.5)).astype(float)
    none = np.where(rates == 1, NO_BACKGROUND_IF_STEADY, NO_BACKGROUND_IF_FLAKY)[:, None]
    weights = (1 - none) * present / present.sum(axis=1, keepdims=True) + none * (backgrounds == 0)
    weights *= np.append((1 - NEVER_MISSES) * -np.diff((1 - edges) ** 2), NEVER_MISSES)[:, None]
    return RatePrior(rates, backgrounds, weights, _logs(rates), _logs(backgrounds))


def _logs(rates: Floats) -> Floats:
    """An impossible outcome gets a finite log, so that none of it counts for nothing."""
    return np.log(np.maximum([rates, 1 - rates], 1e-300))


class Rates:
    """The posterior over both rates, for each of several divisions of the runs into those with a cause and without."""

    def __init__(self, prior: RatePrior, with_cause: Ints, totals: Ints) -> None:
        """`with_cause` is (divisions, failures then passes), and `totals` the same for all runs."""
        logs = (with_cause @ prior.rate_logs)[:, :, None] + ((totals - with_cause) @ prior.background_logs)[:, None]
        logs = np.where(prior.weights > 0, logs, -np.inf)
        peaks = logs.max(axis=(1, 2), keepdims=True)
        joint = prior.weights * np.exp(logs - peaks)
        self.prior, self.joint = prior, joint / joint.sum(axis=(1, 2), keepdims=True)

    @property
    def failure_rate(self) -> Floats:
        return np.asarray(self.joint.sum(axis=2) @ self.prior.rates)

    @property
    def background(self) -> Floats:
        return np.asarray(self.joint.sum(axis=1) @ self.prior.backgrounds)

    def odds_of_cause(self, failed: int, passed: int) -> float:
        """Under the first division, the Bayes factor that one setting with these outcomes has a cause."""
        grids = (self.prior.rates, self.joint[0].sum(axis=1)), (self.prior.backgrounds, self.joint[0].sum(axis=0))
        logs = [xlogy(failed, grid) + xlog1py(passed, -grid) for grid, _ in grids]
        peak = max(each.max() for each in logs)
        present, absent = (float(np.exp(each - peak) @ weights) for each, (_, weights) in zip(logs, grids, strict=True))
        return (present + 1e-300) / (absent + 1e-300)
