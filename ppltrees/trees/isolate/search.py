"""The course of an isolation: see the failure, narrow its cause down, and confirm that by running it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from ppltrees.base.arrays import Ints
from ppltrees.studies.drift import Change, find_change
from ppltrees.studies.runs import Runs
from ppltrees.trees.isolate.confirmation import Confirmation
from ppltrees.trees.isolate.design import Design
from ppltrees.trees.isolate.differences import Cause, Differences
from ppltrees.trees.isolate.evidence import Evidence, Reader
from ppltrees.trees.isolate.posterior import Posterior, Sampler
from ppltrees.trees.isolate.rates import rate_prior

# A verdict rests on enough draws that about this many would be of other causes, at the wanted confidence.
DISSENTING_DRAWS = 400
MOST_DRAWS = 2**18
# The passing setting may fail for a reason of its own, which the model has no place for. These odds show that it does.
BEYOND_CHANCE = 1e5
# A run counts as having the cause, or as lacking it, if all but this share of the draws say so.
DOUBT_IN_A_GROUP = 0.05
MOST_EXCLUSIONS_AT_ONCE = 16
# Confirmation begins when the doubt is within this many times of that wanted.
NEARLY = 4


class Status(Enum):
    SEARCHING = auto()
    CONFIRMING = auto()
    FOUND = auto()
    NEVER_FAILS = auto()
    STOPPED_FAILING = auto()
    NO_DIFFERENCE = auto()
    STUCK = auto()


@dataclass(frozen=True)
class Verdict:
    """`wanted` are settings that have to be run. With none, and while SEARCHING, the design chooses.

    `evidence` has the runs since the last of the `changes`. `outlives` is None until it is known.
    """

    status: Status
    evidence: Evidence
    wanted: list[Ints] = field(default_factory=list)
    posterior: Posterior | None = None
    cause: Cause = ()
    confidence: float = 0.0
    outlives: bool | None = None
    changes: tuple[Change, ...] = ()


class Search:
    """All that it knows comes from the runs, so that another process can take over from the journal."""

    def __init__(
        self, differences: Differences, confidence: float, rarest: float, seeded: Callable[[int], np.random.Generator]
    ) -> None:
        self.differences, self.confidence, self.rarest = differences, confidence, rarest
        self._sampler = Sampler(differences, rate_prior(rarest), seeded)
        self._reader = Reader(differences)
        self._changes: list[Change] = []
        self._skips_were_steady = False
        self._last: tuple[object, Posterior] | None = None

    def next_settings(self, runs: Runs, count: int, random: np.random.Generator) -> tuple[Ints, Verdict]:
        """Up to `count` rows of progress, and none once the search is over."""
        verdict, waiting = self.examine(runs), self._reader.pending(runs)
        if verdict.wanted:
            # What is on its way goes to the back, and spare workers repeat what is wanted.
            wanted = sorted(verdict.wanted, key=lambda each: int((waiting == each).all(axis=1).sum()))
            chosen = [wanted[turn % len(wanted)] for turn in range(count)]
        elif verdict.status is Status.SEARCHING and verdict.posterior is not None:
            chosen = Design(self.differences, random).choose(verdict.posterior, verdict.evidence, waiting, count)
        else:
            chosen = []
        if not chosen and verdict.status is Status.SEARCHING:
            verdict = replace(verdict, status=Status.STUCK)
        return np.array(chosen, waiting.dtype).reshape(-1, waiting.shape[1]), verdict

    def examine(self, runs: Runs) -> Verdict:
        evidence, is_check = self._reader.evidence(runs, 1 - self.confidence)
        while True:
            recent = evidence.times >= (self._changes[-1].run if self._changes else 0)
            modelled = self._modelled(evidence[recent & ~is_check])
            verdict = self._verdict(evidence[recent], modelled)
            if (change := self._change(verdict, evidence[recent & ~is_check])) is None:
                return replace(verdict, changes=tuple(self._changes))
            self._changes.append(change)
            self._sampler.forget()

    def _modelled(self, evidence: Evidence) -> Evidence:
        """Where the setting itself decides a skip, it counts as a pass, since a reproducer has to run.

        Not so at an ordered level: a range of broken commits says nothing of where the failure begins.
        """
        if evidence.skips_are_steady != self._skips_were_steady:
            self._skips_were_steady = evidence.skips_are_steady
            self._sampler.forget()
        if not evidence.skips_are_steady:
            return evidence
        at_ends = ((evidence.progress == 0) | (evidence.progress == self.differences.full)).all(axis=1)
        return replace(evidence, trials=np.where(at_ends, evidence.trials.clip(1), evidence.trials))

    def _verdict(self, evidence: Evidence, modelled: Evidence) -> Verdict:
        failing = self.differences.full
        if not evidence.can_run(failing):
            return Verdict(Status.STUCK, evidence)
        # So many passes in a row rule out a rate of `rarest`.
        streak = math.log(1 - self.confidence) / math.log1p(-self.rarest)
        if not evidence.failures.any():
            status = Status.NEVER_FAILS if evidence.outcomes(failing)[1] >= streak else Status.SEARCHING
            return Verdict(status, evidence, [failing] * (status is Status.SEARCHING))
        if (lull := evidence[np.flatnonzero(evidence.failures)[-1] + 1 :]).trials.sum() >= streak:
            # A long search has many lulls, so it takes twice the passes to give up in one.
            if lull.outcomes(failing)[1] >= 2 * streak:
                return Verdict(Status.STOPPED_FAILING, lull)
            return self._with_posterior(Verdict(Status.SEARCHING, evidence, [failing]), modelled)
        if not (evidence.trials.all() or evidence.skips_are_steady or evidence.skips_are_random):
            # Whether it is skipped again tells which kind of skips these are.
            again = evidence.progress[evidence.trials == 0][0]
            return self._with_posterior(Verdict(Status.SEARCHING, evidence, [again]), modelled)
        return self._concluded(self._with_posterior(Verdict(Status.SEARCHING, evidence), modelled))

    def _concluded(self, verdict: Verdict) -> Verdict:
        evidence, passing, doubt = verdict.evidence, self.differences.none, 1 - self.confidence
        if 1 - verdict.confidence > NEARLY * doubt or verdict.posterior is None:
            return verdict
        checks = Confirmation(self.differences, evidence, verdict.cause, verdict.posterior.best_rates, doubt)
        if verdict.confidence < self.confidence:
            # Runs that have to be made anyway go first, if one of each will do: they may bring the confidence too.
            return replace(verdict, wanted=checks.unsettled(evidence) if checks.one_pass_settles else [])
        if not verdict.cause and not evidence.outcomes(passing)[0] and checks.can_run(passing):
            return replace(verdict, wanted=[passing])
        if not verdict.cause or checks.rates.odds_of_cause(*evidence.outcomes(passing)) > BEYOND_CHANCE:
            return replace(verdict, status=Status.NO_DIFFERENCE)
        if wanted := checks.wanted():
            return replace(verdict, status=Status.CONFIRMING, wanted=wanted)
        return replace(verdict, status=Status.FOUND, outlives=checks.outlives)

    def _with_posterior(self, verdict: Verdict, modelled: Evidence) -> Verdict:
        posterior = self._posterior(modelled, verdict.evidence.unrunnable)
        ((cause, confidence),) = posterior.likeliest(1)
        return replace(verdict, posterior=posterior, cause=cause, confidence=confidence)

    def _posterior(self, evidence: Evidence, unrunnable: Ints) -> Posterior:
        """Among the causes that can be run as they are. The same runs always get the same draws."""
        identity = evidence.keys.tobytes(), evidence.failures.tobytes(), evidence.trials.tobytes()
        if self._last is not None and self._last[0] == identity:
            return self._last[1]
        differences, sampler, doubt = self.differences, self._sampler, 1 - self.confidence
        posterior, refined = sampler.posterior(evidence), False
        excluded = list(map(differences.cause_of, unrunnable))
        if excluded:
            posterior = sampler.moved(posterior, evidence, excluded)
        for _ in range(MOST_EXCLUSIONS_AT_ONCE):
            leaders = [cause for cause, share in posterior.likeliest(MOST_EXCLUSIONS_AT_ONCE) if share > doubt / 2]
            if refused := [each for each in leaders if not differences.permits(differences.with_only(each))]:
                excluded += refused
                posterior, refined = sampler.moved(posterior, evidence, excluded), False
            elif not refined and 1 - posterior.likeliest(1)[0][1] < max(2 * doubt, 0.01):
                draws = min(math.ceil(DISSENTING_DRAWS / doubt), MOST_DRAWS)
                posterior, refined = sampler.moved(posterior, evidence, excluded, draws), True
            else:
                break
        self._last = identity, posterior
        return posterior

    def _change(self, verdict: Verdict, evidence: Evidence) -> Change | None:
        """A fall in the failure rate, or a rise in the background.

        The opposite changes are what masks and other causes look like, as the search leaves them behind.
        """
        if verdict.posterior is None or not len(evidence := evidence[evidence.trials > 0]):
            return None
        every = max(1, len(verdict.posterior.causes) // 128)
        shares = verdict.posterior.present_in(self.differences.taken(evidence.progress), every).mean(axis=1)
        for sign, members in ((1, shares >= 1 - DOUBT_IN_A_GROUP), (-1, shares <= DOUBT_IN_A_GROUP)):
            failures, trials, times = evidence.failures[members], evidence.trials[members], evidence.times[members]
            if not 0 < failures.sum() < trials.sum():
                continue
            if (change := find_change(np.zeros_like(times), failures.astype(float), trials, times)) is not None:
                before, after = (
                    failures[each].sum() / trials[each].sum() for each in (times < change.run, times >= change.run)
                )
                if sign * (before - after) > 0:
                    return change
        return None
