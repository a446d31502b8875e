"""`isolate`, and the study behind it for those who run their own trials."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from ppltrees.base.arguments import fraction, whole_number
from ppltrees.base.arrays import Ints
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.seeds import Seed
from ppltrees.base.storage import PathLike
from ppltrees.scm.trees.settings import Inputs, completed
from ppltrees.studies.command import Command
from ppltrees.studies.journal import Purpose
from ppltrees.studies.outcomes import read_verdict
from ppltrees.studies.rules import Rule, Rules
from ppltrees.studies.runner import Runner, Trial, check_running
from ppltrees.studies.runs import Runs
from ppltrees.studies.space import Space
from ppltrees.studies.study import Choice, Study
from ppltrees.trees.isolate.differences import Differences
from ppltrees.trees.isolate.endpoints import Written, read_endpoints
from ppltrees.trees.isolate.evidence import MAX_TRIALS
from ppltrees.trees.isolate.result import Isolation
from ppltrees.trees.isolate.search import Search, Verdict
from ppltrees.trees.isolate.summary import summarise

PURPOSE = "isolate"
CONFIDENCE, RAREST, BUDGET = 0.95, 0.1, 2000
# The posterior is sampled, and cannot tell a smaller doubt than this from none.
MOST_CONFIDENCE = 0.9999


def isolate(
    trial: Trial,
    failing: Written,
    passing: Written | None = None,
    confidence: float = CONFIDENCE,
    *,
    inputs: Inputs | None = None,
    budget: int = BUDGET,
    rarest: float = RAREST,
    journal: PathLike | None = None,
    exclusive: Iterable[Sequence[str]] | None = None,
    allowed: Rule | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
) -> Isolation:
    """Find the smallest part of the difference between two settings that a failure needs, even if it is flaky.

    `trial` is a `Command`, or a function from a setting to True if it failed, False if it passed, or None to skip.
    A setting maps inputs to levels, or lists those that are on. What it leaves out is off, or at its first level.
    `inputs` gives the levels of ordered inputs, which are bisected: `{"commit": pt.ordered(commits)}`.

    It stops once one cause has the posterior probability `confidence` and has been confirmed by running it, or after
    `budget` runs. It gives up early on a failing setting that fails less often than `rarest`.
    The other options are those of `explore`.
    """
    check_running(trial, jobs, executor, time_limit)
    _check_budget(budget)
    study = IsolationStudy(
        failing,
        passing,
        confidence,
        inputs=inputs,
        rarest=rarest,
        journal=journal,
        exclusive=exclusive,
        allowed=allowed,
        seed=seed,
    )
    return study.run(trial, budget, jobs=jobs, executor=executor, time_limit=time_limit)


class IsolationStudy(Study[Isolation]):
    """`isolate` by `ask` and `tell`. `ask` gives no rows once the search is over, and `posterior()` is the result.

    A journal remembers the two settings, `confidence` and `rarest`, so it alone is enough to go on.
    """

    def __init__(
        self,
        failing: Written | None = None,
        passing: Written | None = None,
        confidence: float | None = None,
        *,
        inputs: Inputs | None = None,
        rarest: float | None = None,
        journal: PathLike | None = None,
        exclusive: Iterable[Sequence[str]] | None = None,
        allowed: Rule | None = None,
        seed: Seed = 0,
    ) -> None:
        given = {name: each for name, each in (("confidence", confidence), ("rarest", rarest)) if each is not None}
        options = {name: fraction(name, each) for name, each in given.items()}
        if not 0.5 <= options.get("confidence", CONFIDENCE) <= MOST_CONFIDENCE:
            raise InputError(f"confidence must be from 0.5 to {MOST_CONFIDENCE}, not {confidence!r}")
        space, purpose, ends = None, None, None
        if failing is not None:
            exclusive = None if exclusive is None else list(exclusive)
            domains, *written = read_endpoints(failing, passing, inputs)
            space = Space.of(domains)
            codes = np.array([completed(each, space.by_name) for each in written], space.dtype)
            # Checked before a journal is made, so that bad settings leave none behind.
            if not (between := Differences(Rules(space, exclusive or (), allowed), *codes)).permits(between.full):
                raise InputError("the failing setting is itself against the rules")
            ends = space.settings(codes)
            purpose = Purpose(name=PURPOSE, options={"settings": space.store(codes), **options})
        elif journal is None:
            raise InputError("give the failing setting, or the journal of an earlier isolation")
        super().__init__(
            space,
            journal,
            learner=self._learn,
            chooser=self._choose,
            reader=read_verdict,
            purpose=purpose,
            exclusive=exclusive,
            allowed=allowed,
            seed=seed,
        )
        stored = self.purpose.options if self.purpose and self.purpose.name == PURPOSE else {}
        settings = stored.get("settings")
        if not (isinstance(settings, list) and len(settings) == 2 and all(map(self.space.holds, settings))):
            raise InputError(f"the journal {journal} is not of an isolation; name another file")
        if ends is not None and ends != self.space.stored_settings(settings):
            raise InputError(f"the journal {journal} has another failing or passing setting; name another file")
        options = {"confidence": CONFIDENCE, "rarest": RAREST, **stored, **options}
        self._search = Search(
            Differences(self.rules, *self.space.stored_codes(settings)),
            fraction("confidence", options["confidence"]),
            fraction("rarest", options["rarest"]),
            partial(self.random, 0, 0),
        )

    @property
    def is_over(self) -> bool:
        """Whether there is nothing more to run."""
        return not len(self._next(self.runs)[0])

    def run(
        self,
        trial: Trial,
        budget: int = BUDGET,
        *,
        jobs: int | None = None,
        executor: Executor | None = None,
        time_limit: float | None = None,
    ) -> Isolation:
        """Ask, run `trial` and tell, until the search is over or `budget` runs are on record."""
        with Runner(self, trial, jobs=jobs, executor=executor, time_limit=time_limit) as runner:
            runner.loop(_check_budget(budget))
            found = self.posterior()
        command = trial.line(found.reproducer) if isinstance(trial, Command) and found.cause else None
        return replace(found, notes=(*found.notes, *runner.notes), command=command)

    def _next(self, runs: Runs) -> tuple[Ints, Verdict]:
        self.check_rule()
        return self._search.next_settings(replace(runs, stored_pending=[]), 1, self.random(len(runs), 0))

    def _choose(self, runs: Runs, count: int, random: np.random.Generator) -> Choice:
        progress, verdict = self._search.next_settings(runs, count, random)
        return Choice(self._search.differences.codes(progress), 1 - verdict.confidence)

    def _learn(self, runs: Runs, random: np.random.Generator) -> Isolation:
        return summarise(self._search, self._next(runs)[1], runs, self.trials)


def reopen(journal: PathLike, allowed: Rule | None = None, seed: Seed = 0) -> IsolationStudy:
    return IsolationStudy(journal=journal, allowed=allowed, seed=seed)


def _check_budget(budget: int) -> int:
    if whole_number("budget", budget, 1) > MAX_TRIALS:
        raise LimitError(f"a budget of {budget:,} runs passes the limit of {MAX_TRIALS:,}")
    return budget
