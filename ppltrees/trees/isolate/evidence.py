"""The runs that lie between the failing and the passing setting."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.errors import LimitError
from ppltrees.studies.runs import Runs
from ppltrees.studies.space import Stored
from ppltrees.trees.isolate.differences import Differences

# The sampler keeps a likelihood for each number of failures and of passes.
MAX_TRIALS = 10_000
# A setting cannot run if it was skipped this often and never ran. It takes more if skips come and go.
SKIPS_THAT_SETTLE, SKIPS_THAT_SETTLE_IF_RANDOM = 3, 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """In order of time. A skip has no `trials`. Equal settings have equal `keys`."""

    progress: Ints
    keys: Ints
    failures: Ints
    trials: Ints
    times: Ints

    def __len__(self) -> int:
        return len(self.trials)

    def __getitem__(self, rows: slice | Bools) -> Evidence:
        return Evidence(self.progress[rows], self.keys[rows], self.failures[rows], self.trials[rows], self.times[rows])

    def at(self, progress: Ints) -> Bools:
        """Which runs were of exactly this setting."""
        return np.asarray(self.keys == key_of(progress))

    def outcomes(self, progress: Ints) -> tuple[int, int]:
        """The failures and passes of this setting."""
        rows = self.at(progress)
        return int(self.failures[rows].sum()), int((self.trials - self.failures)[rows].sum())

    @cached_property
    def skips_are_random(self) -> bool:
        return bool(np.isin(self.keys[self.trials == 0], self.keys[self.trials > 0]).any())

    @cached_property
    def unrunnable(self) -> Ints:
        """The settings that are always skipped."""
        never_ran = np.flatnonzero(~np.isin(self.keys, self.keys[self.trials > 0]))
        _, rows, counts = np.unique(self.keys[never_ran], return_index=True, return_counts=True)
        settled = counts >= (SKIPS_THAT_SETTLE_IF_RANDOM if self.skips_are_random else SKIPS_THAT_SETTLE)
        return np.asarray(self.progress[never_ran[rows[settled]]])

    @property
    def skips_are_steady(self) -> bool:
        return bool(len(self.unrunnable)) and not self.skips_are_random

    def can_run(self, progress: Ints) -> bool:
        return not (self.unrunnable == progress).all(axis=1).any()


def key_of(progress: Ints) -> int:
    return int.from_bytes(hashlib.blake2b(progress.tobytes(), digest_size=7).digest())


class _Placed(NamedTuple):
    row: int
    progress: Ints
    key: int
    key_without: int


class Reader:
    """Reads a study's runs, and passes over those that do not lie between the two settings."""

    def __init__(self, differences: Differences) -> None:
        self.differences = differences
        self._known: dict[object, tuple[Ints, int, int] | None] = {}

    def pending(self, runs: Runs) -> Ints:
        return self._matrix(self._placed(runs.stored_pending))

    def evidence(self, runs: Runs, doubt: float) -> tuple[Evidence, Bools]:
        """The runs, and which of them only checked whether the failure outlives its cause.

        Such a check was asked for with no more than `doubt` left, and undid just what a failing run had done.
        """
        if runs.counts.sum() > MAX_TRIALS:
            raise LimitError(f"{runs.counts.sum():,} trials pass the limit of {MAX_TRIALS:,} for one isolation")
        placed = self._placed(runs.stored)
        rows, keys = [each.row for each in placed], np.array([each.key for each in placed], np.int64)
        failures = runs.totals[rows].astype(np.int64)
        evidence = Evidence(self._matrix(placed), keys, failures, runs.counts[rows], runs.times[rows])
        answered, doubts = np.array([(0, 1.0), *runs.history]).T
        doubt_then = doubts[np.searchsorted(answered, runs.counts.cumsum() - runs.counts, side="right") - 1][rows]
        undone = np.isin(keys, [each.key_without for each, failed in zip(placed, failures, strict=True) if failed])
        return evidence, (doubt_then <= doubt) & undone & ~evidence.at(self.differences.none)

    def _placed(self, stored: Sequence[Stored]) -> list[_Placed]:
        differences = self.differences
        for each in stored:
            if each not in self._known:
                self._known[each] = None
                if (progress := differences.progress(differences.space.stored_codes([each])[0])) is not None:
                    self._known[each] = progress, key_of(progress), key_of(differences.without(progress))
        return [_Placed(row, *known) for row, each in enumerate(stored) if (known := self._known[each])]

    def _matrix(self, placed: list[_Placed]) -> Ints:
        full = self.differences.full
        return np.array([each.progress for each in placed], full.dtype).reshape(-1, len(full))
