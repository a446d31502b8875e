"""Running a study's settings: one by one or on an executor, with each outcome recorded as it comes."""

from __future__ import annotations

import math
import secrets
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Ints
from ppltrees.base.errors import InputError, OracleError
from ppltrees.base.progress import report
from ppltrees.scm.trees.settings import Settings
from ppltrees.studies.command import Command
from ppltrees.studies.ledger import Run
from ppltrees.studies.outcomes import Counts, Outcome, from_words
from ppltrees.studies.space import Setting, Stored
from ppltrees.studies.study import MOST_ASKED, Study

Trial = Callable[[Setting], Any]

# No executor says in public how many workers it has. Those beyond its number only wait in its queue.
WORKERS_ASSUMED = 16
RESUMED = "{:,} trials were read from {}, not run now. To test a change to the system, name a new journal."

_on_start: ContextVar[Callable[[], None]] = ContextVar("on_start", default=lambda: None)


class Runner:
    """Runs `trial` for a study, in `jobs` threads or on an `executor` that has `jobs` workers. Use it in a `with`.

    However the block is left, no process of a `Command` outlives it, and an error says where the trials are kept.
    `notes` has what the result should say of how the trials went.
    """

    def __init__(
        self,
        study: Study[Any],
        trial: Trial,
        *,
        jobs: int | None = None,
        executor: Executor | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.workers = check_running(trial, jobs, executor, time_limit)
        self.study, self.trial = study, trial
        self._executor = getattr(executor, "get_executor", lambda: executor)()
        self._threads: ThreadPoolExecutor | None = None
        self._deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
        self._budget: int | None = None
        self._spent, self._failures, self._name = study.spent, 0, study.outcome
        self._notes = [RESUMED.format(self._spent, study.journal)] if self._spent and study.journal else []

    def __enter__(self) -> Runner:
        if isinstance(self.trial, Command):
            self.trial.prepare(self.study.space, self._name)
            self.study.bind(self.trial.identity)
        if self._executor is None and self.workers > 1:
            self._executor = self._threads = ThreadPoolExecutor(self.workers)
        _on_start.get()()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._threads is not None:
            self._threads.shutdown(wait=False, cancel_futures=True)
        if isinstance(self.trial, Command):
            self.trial.stop()
        if error is not None and self._spent:
            self._say_where_trials_are(error)

    @property
    def notes(self) -> list[str]:
        return [*(self.trial.notes() if isinstance(self.trial, Command) else ()), *self._notes]

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def loop(
        self,
        budget: int,
        batch: Callable[[int], int] = lambda spent: 1,
        done: Callable[[], str | None] = lambda: None,
        kept_back: int = 0,
    ) -> bool:
        """Ask, run and tell until all but `kept_back` of `budget` runs are on record. False if it stopped sooner.

        `batch(spent)` is how many to ask for at once, and is rounded up to keep every worker busy. Before each batch,
        `done()` may name a reason to stop, and the study may have nothing more to ask. Settings that an interrupted
        run left pending go first.
        """
        self._budget = whole_number("budget", budget, 1)
        self.study.check_rule()
        settings = list(self.study.waiting().values())
        while (left := budget - kept_back - (spent := self.study.spent)) > 0:
            self._spent = spent
            if reason := "the time limit" if self.out_of_time else done():
                self._notes.append(f"Stopped at {reason}, after {spent:,} of {budget:,} trials.")
                return False
            size = min(self.workers * math.ceil(max(batch(spent), 1) / self.workers), left, MOST_ASKED)
            settings = settings[:left] or list(self.study.choose(size).values())
            if not settings:
                return False
            self._run(settings)
            settings = []
        return True

    def run(self, settings: Settings | Ints) -> list[Outcome | None]:
        """The outcomes of these settings, for a learner that does its own asking. None if time ran out first."""
        stored = self.study.space.store(settings)
        if len(stored) > 1:  # Tickets keep their order, whichever finishes first.
            self.study.announce(stored)
        return self._run(stored)

    def _run(self, stored: list[Stored]) -> list[Outcome | None]:
        settings = self.study.space.stored_settings(stored)
        outcomes: list[Outcome | None] = [None] * len(stored)

        def record(at: int, returned: Callable[[], Any]) -> None:
            outcomes[at] = outcome = self._read(settings[at], returned)
            self.study.record([Run(stored[at], outcome)])
            self._spent += 1
            self._failures += outcome.failures if isinstance(outcome, Counts) else 0
            report("trials", self._spent, self._budget, f"{self._failures:,} new failures" if self._failures else "")

        if self._executor is not None:
            self._side_by_side(self._executor, settings, record)
            return outcomes
        for at, setting in enumerate(settings):
            if not self.out_of_time:
                record(at, partial(self.trial, dict(setting)))
        return outcomes

    def _side_by_side(
        self, executor: Executor, settings: list[Setting], record: Callable[[int, Callable[[], Any]], None]
    ) -> None:
        """After an error no trial starts, and those that are running are waited for and recorded."""
        waiting, running = deque(range(len(settings))), dict[Future[Any], int]()
        errors: list[BaseException] = []

        def collect(finished: Iterable[Future[Any]]) -> None:
            for future in finished:
                try:
                    record(running.pop(future), future.result)
                except BaseException as error:
                    if future.exception() is None and not isinstance(error, InputError):
                        raise  # Ctrl-C, in this thread.
                    errors.append(error)

        try:
            while True:
                while waiting and len(running) < self.workers and not errors and not self.out_of_time:
                    # Dask runs equal calls only once, so each gets a token of its own.
                    at = waiting.popleft()
                    running[executor.submit(_call, self.trial, dict(settings[at]), secrets.token_hex(8))] = at
                if not running:
                    break
                collect(wait(running, return_when=FIRST_COMPLETED).done)
        finally:
            collect([future for future in running if not future.cancel() and future.done()])
        if errors:
            raise errors[0]

    def _read(self, setting: Setting, returned: Callable[[], Any]) -> Outcome:
        try:
            return self.study.reader(from_words(returned(), self._name), "its outcome")
        except OracleError:
            raise
        except (Exception, SystemExit) as error:
            what = str(error) if isinstance(error, InputError) else f"it raised {error!r}"
            raise OracleError(f"the trial at {self.study.space.shown(setting)} went wrong: {what}") from error

    def _say_where_trials_are(self, error: BaseException) -> None:
        """Without a journal, they are written to a new one."""
        journal = self.study.journal
        if journal is None:
            self.study.save(journal := scratch_journal())
        error.add_note(f"The {self._spent:,} trials so far are kept. To go on, give {journal} as the journal.")


def check_running(trial: object, jobs: int | None, executor: object, time_limit: float | None) -> int:
    """How many trials run at once. Call it before making a study, so that bad options leave no journal behind."""
    if not callable(trial):
        raise InputError(f"trial must be a function of a setting, or a Command, not {trial!r}")
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise InputError(f"time_limit must be a number of seconds above 0, not {time_limit!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}")
    return whole_number("jobs", (1 if executor is None else WORKERS_ASSUMED) if jobs is None else jobs, 1)


def scratch_journal() -> Path:
    """A name for a new journal, in a folder that only this user can read."""
    return Path(tempfile.mkdtemp(prefix="ppltrees-"), "study.jsonl")


@contextmanager
def before_first_trial(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` when a runner in the block has passed its checks."""
    token = _on_start.set(listener)
    try:
        yield
    finally:
        _on_start.reset(token)


def _call(trial: Trial, setting: Setting, token: str) -> Any:
    return trial(setting)
