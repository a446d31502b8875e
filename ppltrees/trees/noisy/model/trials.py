"""Trials as arrays: what was set, what followed, and in a study, when."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.errors import LimitError
from ppltrees.studies.runs import Runs
from ppltrees.studies.space import Space, setting_keys

MAX_INPUTS, MAX_LEVELS, MAX_SETTING_CELLS = 256, 256, 2**25
# A study's time is cut into at most this many epochs, so a short study's change is placed to the run.
MOST_EPOCHS = 400
# With this many of the rarer outcome for each input, a large tree can be told from noise.
RICH = 4


@dataclass(frozen=True, eq=False)
class Trials:
    """Rows of `settings`, as codes. Each was tried `counts` times, and `totals` are its failures or its one number.

    `times` numbers the runs of a study. `skipped` trials had no outcome, and have no row.
    """

    space: Space
    outcome: str
    settings: Ints
    totals: Floats
    counts: Ints
    is_numeric: bool = False
    times: Ints | None = None
    skipped: int = 0

    @classmethod
    def of(cls, runs: Runs) -> Trials:
        return cls(
            runs.space, runs.outcome, runs.codes, runs.totals, runs.counts, runs.is_numeric, runs.times
        ).answered()

    def answered(self) -> Trials:
        """Without the rows that have no trials, which are counted as skipped."""
        check_size(self.space)
        return replace(self.take(self.counts > 0), skipped=int((self.counts == 0).sum()))

    def take(self, rows: Ints | Bools) -> Trials:
        times = None if self.times is None else self.times[rows]
        return replace(
            self, settings=self.settings[rows], totals=self.totals[rows], counts=self.counts[rows], times=times
        )

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.space.names

    @property
    def failures(self) -> Ints:
        return self.totals.astype(np.int64)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def rarer(self) -> int:
        """How many trials did not have the commonest outcome."""
        if self.is_numeric:
            return self.total - int(np.unique(self.totals, return_counts=True)[1].max(initial=0))
        return int(min(self.totals.sum(), self.total - self.totals.sum()))

    @property
    def is_rich(self) -> bool:
        return self.rarer >= RICH * len(self.inputs)

    @cached_property
    def varied(self) -> Bools:
        """The inputs that were seen at two levels or more."""
        return np.asarray((self.settings != self.settings[:1]).any(axis=0))

    @cached_property
    def epoch_starts(self) -> Ints:
        """The first run of each epoch. A table has just one."""
        starts = np.ones(1, np.int64) if self.times is None or not self.total else np.unique(self.times)
        return starts[:: -(-len(starts) // MOST_EPOCHS)]

    @cached_property
    def timed_settings(self) -> Ints:
        """The settings with one more column, the epoch."""
        times = np.ones(len(self.counts)) if self.times is None else self.times
        epochs = np.searchsorted(self.epoch_starts, times, side="right") - 1
        return np.column_stack([self.settings, epochs.astype(np.min_scalar_type(len(self.epoch_starts)))])

    @cached_property
    def pooled(self) -> Trials:
        """In an order that does not depend on that of the rows. Verdicts get one row for each setting and epoch."""
        _, first, row_of = np.unique(setting_keys(self.timed_settings), return_index=True, return_inverse=True)
        if len(first) * len(self.inputs) > MAX_SETTING_CELLS:
            raise LimitError(
                f"{len(first):,} distinct settings of {len(self.inputs)} inputs pass the limit of "
                f"{MAX_SETTING_CELLS:,} for their product"
            )
        if self.is_numeric:
            return self.take(np.lexsort((self.totals, row_of)))
        totals, counts = np.bincount(row_of, self.totals), np.bincount(row_of, self.counts).astype(np.int64)
        times = None if self.times is None else self.epoch_starts[self.timed_settings[first, -1]]
        return replace(self.take(first), totals=totals.astype(np.float64), counts=counts, times=times)


def check_size(space: Space) -> None:
    if len(space) > MAX_INPUTS:
        raise LimitError(f"{len(space):,} inputs pass the limit of {MAX_INPUTS} for noisy trials; isolate takes more")
    if space.sizes.max() > MAX_LEVELS:
        name = space.names[space.sizes.argmax()]
        raise LimitError(f"{name!r} has {space.sizes.max():,} levels and the limit is {MAX_LEVELS}")


def robust_deviation(scores: Floats) -> float:
    """The standard deviation, with the furthest few pulled in. It is above 0 even if all are equal."""
    kept = scores.clip(*np.quantile(scores, [0.03, 0.97], method="nearest"))
    return float(kept.std() or scores.std() or abs(scores[0]) or 1.0)
