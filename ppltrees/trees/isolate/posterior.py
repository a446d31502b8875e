"""The posterior over causes, carried from run to run by waste-free sequential Monte Carlo (Dau and Chopin 2022).

A cause is a set of steps. A run that has taken them all fails at one unknown rate, and any other run at a lower one.
The empty cause says that the differences do not matter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.trees.isolate.differences import Cause, Differences
from ppltrees.trees.isolate.evidence import Evidence
from ppltrees.trees.isolate.moves import UNUSED, Problem, Words, log_evidences, outcomes_with, sample
from ppltrees.trees.isolate.rates import RatePrior, Rates

MAX_CAUSE = 128
NO_CAUSE = 0.05
# The prior of k inputs goes with (k + shift) ** power: about half as much for each of the first few, with a long tail.
SIZE_SHIFT, SIZE_POWER = 6, -5.0
CHAINS = 32
# Enough to find a run that halves the posterior. A verdict takes more.
USUAL_DRAWS = 1024
# The first runs are taken in one by one. Later ones move the posterior less, and go in batches.
RUNS_TAKEN_SINGLY, LATER_BATCH = 128, 8


@dataclass(frozen=True, eq=False)
class Posterior:
    """`causes` are equally weighted draws. Each belongs to one of the `divisions` of the runs into with and without."""

    causes: Ints
    fingerprints: Words
    division_of: Ints
    divisions: Ints
    totals: Ints
    log_evidence: Floats
    prior: RatePrior

    @cached_property
    def rates(self) -> Rates:
        return Rates(self.prior, self.divisions, self.totals)

    @cached_property
    def failure_rates(self) -> Floats:
        return np.asarray(self.rates.failure_rate[self.division_of])

    @cached_property
    def backgrounds(self) -> Floats:
        return np.asarray(self.rates.background[self.division_of])

    @cached_property
    def _ranked(self) -> tuple[Ints, Floats]:
        _, rows, counts = np.unique(self.fingerprints, return_index=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        # Laplace's rule, so that finitely many draws never claim certainty.
        return rows[order], counts[order] / (len(self.causes) + 1)

    def likeliest(self, count: int) -> list[tuple[Cause, float]]:
        rows, shares = (each[:count] for each in self._ranked)
        causes = (tuple(self.causes[row][self.causes[row] != UNUSED].tolist()) for row in rows)
        return list(zip(causes, shares.tolist(), strict=True))

    @property
    def best_rates(self) -> Rates:
        """The rates if the likeliest cause is the true one."""
        return Rates(self.prior, self.divisions[self.division_of[self._ranked[0][:1]]], self.totals)

    def present_in(self, taken: Bools, every: int = 1) -> Bools:
        """(rows, draws): whether a setting that has taken these steps has each cause."""
        padded = np.hstack([taken, np.ones((len(taken), 1), dtype=bool)])  # For UNUSED, which indexes the last.
        return np.asarray(padded[:, self.causes[::every]].all(axis=2))


class Sampler:
    """`seeded(runs)` gives the generator for so many runs, so that a resumed study draws what it drew before."""

    def __init__(
        self, differences: Differences, prior: RatePrior, seeded: Callable[[int], np.random.Generator]
    ) -> None:
        self.differences, self.prior, self._seeded = differences, prior, seeded
        inputs = len(differences.full)
        sizes = np.arange(1, min(inputs, MAX_CAUSE) + 1)
        weights = (sizes + SIZE_SHIFT) ** SIZE_POWER
        by_size = np.append(NO_CAUSE, (1 - NO_CAUSE) * weights / weights.sum())
        sizes = np.append(0, sizes)
        self._size_prior = np.log(by_size) - gammaln(inputs + 1) + gammaln(sizes + 1) + gammaln(inputs - sizes + 1)
        # The last is for UNUSED.
        self._fingerprints = np.append(seeded(0).integers(2**64, size=differences.steps, dtype=np.uint64), np.uint64(0))
        self._carried: Posterior | None = None
        self._runs_carried = 0

    def forget(self) -> None:
        self._carried, self._runs_carried = None, 0

    def posterior(self, evidence: Evidence) -> Posterior:
        while (count := self._runs_carried + (1 if self._runs_carried < RUNS_TAKEN_SINGLY else LATER_BATCH)) <= len(
            evidence
        ):
            self._carried, self._runs_carried = self.moved(self._carried, evidence[:count]), count
        if self._carried is not None and self._runs_carried == len(evidence):
            return self._carried
        return self.moved(self._carried, evidence)

    def moved(
        self, last: Posterior | None, evidence: Evidence, excluded: Sequence[Cause] = (), draws: int = USUAL_DRAWS
    ) -> Posterior:
        """Reweight the `last` draws by what is new, pick some to start chains, and keep all that those visit."""
        problem, random = self._problem(evidence, excluded), self._seeded(len(evidence))
        if last is None:
            starts, reference = np.full((CHAINS, 0), UNUSED), 0.0
        else:
            now = self._posterior(problem, last.causes).log_evidence
            gains = now - last.log_evidence - 1e3 * np.isin(last.fingerprints, problem.excluded)
            cumulative = np.exp(gains - gains.max()).cumsum()
            chosen = np.searchsorted(cumulative, (np.arange(CHAINS) + random.random()) / CHAINS * cumulative[-1])
            starts, reference = last.causes[chosen], float(now[chosen].max())
        width = min(len(self._size_prior) - 1, 2 * starts.shape[1] + 8)
        starts = np.pad(starts, ((0, 0), (0, width - starts.shape[1])), constant_values=UNUSED)
        thinning = 2 + int((starts != UNUSED).sum(axis=1).mean())
        # A run that few of the last draws foresaw leaves the chains few places to start from, so they burn in.
        length = -(-draws // CHAINS)
        starts = sample(problem, starts, 1, 8 * thinning, reference, random)
        causes = sample(problem, starts, length, thinning, reference, random)
        return self._posterior(problem, np.ascontiguousarray(causes[:, : max(1, (causes != UNUSED).any(axis=0).sum())]))

    def _posterior(self, problem: Problem, causes: Ints) -> Posterior:
        counts, totals = outcomes_with(problem, causes), outcomes_with(problem, np.full((1, 1), UNUSED))[0]
        _, rows, division_of = np.unique(counts @ [totals[1] + 1, 1], return_index=True, return_inverse=True)
        logs = log_evidences(self.prior, counts[rows], totals)
        fingerprints = np.bitwise_xor.reduce(self._fingerprints[causes], axis=1)
        return Posterior(causes, fingerprints, division_of, counts[rows], totals, logs[division_of], self.prior)

    def _problem(self, evidence: Evidence, excluded: Sequence[Cause]) -> Problem:
        differences = self.differences
        taken, heights = differences.taken(evidence.progress), differences.full[differences.owner]
        begins = np.append(True, (taken[:, 1:] != taken[:, :-1]).any(axis=0) | (heights[1:] != heights[:-1]))
        run_of = np.repeat(np.arange(len(evidence)), evidence.trials)
        failed = (
            np.arange(len(run_of)) - (evidence.trials.cumsum() - evidence.trials)[run_of] < evidence.failures[run_of]
        )
        bits = _packed(np.vstack([failed, ~failed, taken[:, begins][run_of].T]))
        return Problem(
            owner=differences.owner,
            first_step=differences.first_step,
            block_of=begins.cumsum() - 1,
            block_start=np.append(np.flatnonzero(begins), len(begins)),
            taken_in=bits[2:],
            failed=bits[0],
            passed=bits[1],
            size_prior=self._size_prior,
            prior=self.prior,
            fingerprints=self._fingerprints,
            excluded=np.array([np.bitwise_xor.reduce(self._fingerprints[list(each)]) for each in excluded], np.uint64),
        )


def _packed(rows: Bools) -> Words:
    padded = np.zeros((len(rows), 64 * (1 + rows.shape[1] // 64)), dtype=bool)
    padded[:, : rows.shape[1]] = rows
    return np.packbits(padded, axis=1).view(np.uint64)
