"""What each condition is believed to do to each variable, and which of those beliefs the rows have put in doubt."""

from __future__ import annotations

import math

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.scores.base import CUT, SHIFTED, USUAL, Regimes
from ppltrees.tables.dataset import Dataset

# How many variables a condition is expected to change beside its declared targets, and if it has unknown ones.
OFF_TARGETS, UNKNOWN_TARGETS = 0.2, 1.2
MOST_CHANCE = 0.4
# The chance that a target said to be set still follows its causes: with its usual slopes, or by some other table.
# A table can mimic any effect of the target, as a cause that it still follows, and so gets less.
STILL_FOLLOWS, STILL_FOLLOWS_A_TABLE = 0.02, 0.0003
# The chance that a target said to be soft is cut off.
SOFT_BUT_CUT = 0.2
# The chance that an effect of a target looks changed where the target is set, because the two are also confounded.
LOOKS_CHANGED = 0.1
# A condition is diffuse if it changes this many variables unbidden, and this share of them.
# Any other is then USUAL, SHIFTED or CUT with these chances.
FEWEST_STRAYS, STRAY_SHARE, DIFFUSE_CHANCES = 2, 0.15, (0.45, 0.549, 0.001)
# One declaration is overturned when the odds against it pass this. Then those with the second odds are doubted too.
DECISIVE_ODDS, DOUBTFUL_ODDS = 20.0, 0.05


class RegimePrior:
    """Arrays are (variables, conditions). A regime that is not `doubted` is taken as `declared`, which saves time."""

    def __init__(self, data: Dataset) -> None:
        conditions, size = data.conditions, len(data.names)
        hard, soft = data.set_by.T, conditions.changing(data.names).T
        unknown = np.array([each.unknown_targets for each in conditions.interventions])
        perturbed = np.array([bool(each) for each in conditions.interventions])
        self.declared: Regimes = np.select([hard, soft], [CUT, SHIFTED], USUAL).astype(np.int8)
        chance = np.minimum(np.where(unknown, UNKNOWN_TARGETS, OFF_TARGETS) / size, MOST_CHANCE)
        # A variable's usual mechanism is that of the largest unperturbed condition, or the largest that spares it.
        anchors = np.where(hard | soft, -1, conditions.sizes + data.rows * ~perturbed).argmax(axis=1)
        anchored = (np.arange(len(conditions)) == anchors[:, None]) & ~hard
        self.declared[anchored] = USUAL
        chances = np.empty((*hard.shape, 3))
        chances[:] = np.column_stack([1 - chance, chance * 0.7, chance * 0.3])
        follows = np.where(data.sizes, STILL_FOLLOWS_A_TABLE, STILL_FOLLOWS)[np.nonzero(hard)[0]]
        chances[hard] = np.column_stack([0 * follows, follows, 1 - follows])
        chances[soft] = 0, 1 - SOFT_BUT_CUT, SOFT_BUT_CUT
        chances[anchored] = 1, 0, 0
        with np.errstate(divide="ignore"):
            self.log_odds: Floats = np.log(chances)
        self.doubted: Bools = (soft | (unknown & ~hard)) & ~anchored
        # The conditions that have been found to change many variables.
        self.diffuse: Bools = np.zeros(len(conditions), dtype=bool)
        self._hard, self._overturned = hard, unknown | soft.any(axis=0)
        self._expected = math.ceil(UNKNOWN_TARGETS) * unknown

    @property
    def perfect(self) -> Bools:
        """The conditions whose targets are taken to be cut off, and nothing else to be much changed."""
        return np.asarray(~self._overturned)

    def doubt(self, log_odds: Floats, graph: Bools) -> Bools:
        """Take in the posterior log odds, (variables, conditions, regimes), under `graph`, (cause, effect).

        Returns the variables with new doubts.
        """
        declared = np.take_along_axis(log_odds, self.declared[..., None], axis=-1)[..., 0]
        is_declared = self.declared[..., None] == np.arange(3)
        against = np.logaddexp.reduce(np.where(is_declared, -np.inf, log_odds), axis=-1) - declared
        overturned = against > math.log(DECISIVE_ODDS)
        if not overturned.any():
            return np.zeros(len(against), dtype=bool)
        self._overturned = self._overturned | overturned.any(axis=0)
        # Its targets' own children may only be confounded with them, and some unknown targets were expected.
        strays = (overturned & (self.declared == USUAL) & ~(graph.T @ self._hard)).sum(axis=0) - self._expected
        newly = (strays >= max(FEWEST_STRAYS, STRAY_SHARE * len(graph))) & ~self.diffuse
        self.diffuse = self.diffuse | newly
        spread = newly & (self.declared == USUAL) & np.isfinite(self.log_odds[..., SHIFTED])
        self.log_odds[spread] = np.log(DIFFUSE_CHANCES)
        # A condition that is not what it was said to be may not have cut off its targets either.
        fresh = ((against > math.log(DOUBTFUL_ODDS)) | (self._hard & self._overturned)) & ~self.doubted
        # What a target seems still to follow may instead be its effect.
        followed = (graph @ (overturned & self._hard)) & np.isfinite(self.log_odds[..., SHIFTED]) & ~self._hard
        followed &= self.log_odds[..., SHIFTED] < math.log(LOOKS_CHANGED)
        self.log_odds[followed, SHIFTED] = math.log(LOOKS_CHANGED)
        fresh |= followed | spread
        self.doubted = self.doubted | fresh
        return np.asarray(fresh.any(axis=1))
