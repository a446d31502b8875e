"""The allowed settings at which the outcome may be lowest or highest, found by hill climbing on the posterior."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.errors import unknown_name
from ppltrees.studies.rules import Rules
from ppltrees.studies.space import distinct
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.trials import Trials

GOALS = {"lowest": -1, "highest": 1}
KEPT, DRAWS, CLIMBS, NEIGHBOURS = 24, 48, 6, 512
# Up to here, going through every allowed setting costs no more than the climb.
MOST_LISTED = 6000
# Two levels that were never seen together are taken to be forbidden if chance would have joined them this often.
EXPECTED_TOGETHER = 5
# For a rate and for a number, the share of the predictions' range by which a setting must win for one more change.
PRICE_OF_A_SWITCH = (0.004, 1e-4)
MOST_ROWS, MOST_LEVELS_PAIRED = 5000, 12


def sign_of(goal: str) -> int:
    if not isinstance(goal, str) or goal not in GOALS:
        raise unknown_name("goal", goal, GOALS)
    return GOALS[goal]


class TableRules(Rules):
    """A table does not say which settings are allowed. These keep to the sums and the pairs of levels that it keeps to.

    So where it has a column for each of several options, a setting has exactly one of them on.
    """

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials.space)
        rows = distinct(trials.settings)
        rows, self._sizes = rows[np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]], trials.space.sizes
        marks = self._marks(rows)
        together, counts = marks.T @ marks, marks.sum(axis=0)
        self._forbidden = (together == 0) & (
            (np.outer(counts, counts) >= EXPECTED_TOGETHER * len(rows)) | (counts == 0)
        )
        # With few rows, some sums hold by chance.
        variances, directions = np.linalg.eigh(together)
        is_enough = len(rows) >= (variances > 1e-6).sum() + 10
        self._sums = directions[:, (variances < 1e-6) & is_enough]

    def permits(self, settings: Ints) -> Bools:
        marks = self._marks(settings)
        keeps_sums = np.abs(marks @ self._sums).max(axis=1, initial=0) < 1e-4
        return np.asarray(keeps_sums & ~((marks @ self._forbidden) * marks).any(axis=1))

    def _marks(self, settings: Ints) -> Floats:
        """A constant, and a column for each level of the inputs that have few."""
        few = np.flatnonzero(self._sizes <= MOST_LEVELS_PAIRED)
        columns = (settings[:, [input]] == np.arange(self._sizes[input]) for input in few)
        return np.hstack([np.ones((len(settings), 1)), *columns])


def climbed(
    worth: Callable[[Ints], Floats], starts: Ints, rules: Rules, random: np.random.Generator, kept: int = KEPT
) -> Ints:
    """The allowed settings of most `worth` that a search from `starts` finds, the best first."""
    listed = rules.listed
    if listed is not None and len(listed) <= MOST_LISTED:
        return listed[np.argsort(-worth(listed), kind="stable")[:kept]]
    best = distinct(starts[rules.permits(starts)], rules.draw(1, random) if rules else starts[:0])
    for _ in range(CLIMBS):
        best = best[np.argsort(-worth(best), kind="stable")[:kept]]
        # Each way to put one input of the leader back to its first level, and neighbours at random.
        plainer = np.where(np.eye(best.shape[1], dtype=bool), 0, best[:1]).astype(best.dtype)
        best = distinct(best, plainer[rules.permits(plainer)], rules.vary(best, NEIGHBOURS, random))
    return best[np.argsort(-worth(best), kind="stable")[:kept]]


def contenders(model: OutcomeModel, trials: Trials, rules: Rules, sign: int, random: np.random.Generator) -> Ints:
    """The best first. Among near equals, those win that leave most inputs at their first level."""
    few, tried = model.thinned(DRAWS), random.permutation(distinct(trials.settings))[: 2 * NEIGHBOURS]
    is_spare = (model.trees.relevance < 0.5) & trials.varied
    price = PRICE_OF_A_SWITCH[model.noise is not None] * np.ptp(few.predict(tried))

    def worth(settings: Ints) -> Floats:
        return np.asarray(sign * few.predict(settings) - price * (settings > 0).sum(axis=1))

    starts = np.concatenate([tried, rules.vary(tried, NEIGHBOURS, random)])
    return climbed(worth, np.concatenate([starts, np.where(is_spare, 0, starts).astype(starts.dtype)]), rules, random)
