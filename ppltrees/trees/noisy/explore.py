"""`explore`: the loop that chooses trials, runs them and learns from them."""

from __future__ import annotations

import math
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from ppltrees.base.arguments import fraction, whole_number
from ppltrees.base.errors import InputError, OracleError
from ppltrees.base.progress import report
from ppltrees.base.seeds import Seed
from ppltrees.base.storage import PathLike
from ppltrees.scm.trees.settings import Settings
from ppltrees.trees.noisy.posterior import TreePosterior
from ppltrees.trees.noisy.rules import Rule
from ppltrees.trees.noisy.study import MOST_ASKED, Study
from ppltrees.trees.noisy.trials import one_outcome

Setting = dict[str, int]
Trial = Callable[[Setting], Any]

SMALLEST_BATCH = 8
WORKERS_ASSUMED = 16
# Each batch is this share of the trials so far, so the number of fits grows with the logarithm of the budget.
GROWTH = 1 / 6
FEWEST_TRIALS_FOR_PRECISION = 32
RESUMED = "{:,} trials were read from {}, not run now. To test a change to the system, name a new journal."


def explore(
    trial: Trial,
    inputs: Sequence[str],
    budget: int = 5000,
    journal: PathLike | None = None,
    executor: Executor | None = None,
    seed: Seed = 0,
    *,
    jobs: int | None = None,
    time_limit: float | None = None,
    precision: float | None = None,
    exclusive: Iterable[Sequence[str]] | None = None,
    allowed: Rule | None = None,
    past: Settings | None = None,
    outcome: str | None = None,
    prior: object = None,
) -> TreePosterior:
    """Call `trial` on settings of `inputs` until `budget` calls, with those in the `journal`, have been made.

    `trial` returns 1 for a failure and 0 for a pass, a (failures, trials) pair, or None for a skip. It runs in
    `jobs` threads, or on an `executor` that has `jobs` workers. No trial starts after `time_limit` seconds, or once
    the posterior's `uncertainty` is down to `precision`. The other options are those of `Study`.
    """
    if not callable(trial):
        raise InputError(f"trial must be a function of a setting, or a Command, not {trial!r}")
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise InputError(f"time_limit must be a number of seconds above 0, not {time_limit!r}")
    executor = getattr(executor, "get_executor", lambda: executor)()
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}")
    whole_number("budget", budget, 1)
    wanted = None if precision is None else fraction("precision", precision)
    if jobs is None:
        jobs = 1 if executor is None else getattr(executor, "_max_workers", WORKERS_ASSUMED)
    workers = whole_number("jobs", jobs, 1)
    deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
    study = Study(inputs, journal, outcome=outcome, exclusive=exclusive, allowed=allowed, prior=prior, seed=seed)
    if (command := getattr(trial, "arguments", None)) is not None:
        study.bind(command)
    resumed = [RESUMED.format(study.spent, journal)] if study.spent else []
    if past is not None:
        study.add_past(past)
    with _rescuing(study, journal), _pool(executor, workers) as pool:
        loop = _Loop(study, trial, budget, deadline)
        note = loop.run(pool, workers, wanted)
        posterior = study.posterior()
    return replace(posterior, notes=(*posterior.notes, *resumed, *note))


class _Loop:
    def __init__(self, study: Study, trial: Trial, budget: int, deadline: float) -> None:
        self.study, self.trial, self.budget, self.deadline = study, trial, budget, deadline
        self.spent, self.failures = study.spent, int(study.trials[study.outcome].sum())

    def run(self, pool: Executor | None, workers: int, precision: float | None) -> list[str]:
        """Returns the reason, if it stopped short of the budget."""
        while (spent := self.study.spent) < self.budget:
            self.spent = spent
            if time.monotonic() > self.deadline:
                return [f"Stopped at the time limit, after {spent:,} of {self.budget:,} trials."]
            if precision and spent >= FEWEST_TRIALS_FOR_PRECISION and self.study.uncertainty() <= precision:
                return [f"Stopped at the wanted precision, after {spent:,} of {self.budget:,} trials."]
            size = workers * math.ceil(max(SMALLEST_BATCH, spent * GROWTH) / workers)
            asked = self.study.ask(min(size, self.budget - spent, MOST_ASKED))
            settings = [dict(zip(self.study.inputs, row, strict=True)) for row in asked.to_numpy().tolist()]
            self._report()
            if pool is None:
                self._one_by_one(settings)
            else:
                self._side_by_side(settings, pool, workers)
        return []

    def _one_by_one(self, settings: list[Setting]) -> None:
        for setting in settings:
            if time.monotonic() > self.deadline:
                return
            self._record(setting, _call(self.trial, setting, ""))

    def _side_by_side(self, settings: list[Setting], pool: Executor, workers: int) -> None:
        """After an error no trial starts, and those that are running are waited for and recorded."""
        waiting, errors = settings[::-1], []
        running: dict[Future[tuple[int, int]], Setting] = {}

        def collect(finished: Iterable[Future[tuple[int, int]]]) -> None:
            for future in finished:
                setting = running.pop(future)
                if future.exception() is None:
                    self._record(setting, future.result())
                else:
                    errors.append(future)

        try:
            while True:
                while waiting and len(running) < workers and not errors and time.monotonic() <= self.deadline:
                    # Dask runs equal calls only once, so each gets a token of its own.
                    running[pool.submit(_call, self.trial, waiting[-1], secrets.token_hex(8))] = waiting[-1]
                    waiting.pop()
                if not running:
                    break
                collect(wait(running, return_when=FIRST_COMPLETED).done)
        finally:
            collect([future for future in running if not future.cancel() and future.done()])
        for future in errors:
            future.result()

    def _record(self, setting: Setting, counts: tuple[int, int]) -> None:
        self.study.tell(setting, [counts])
        self.spent, self.failures = self.spent + 1, self.failures + counts[0]
        self._report()

    def _report(self) -> None:
        report("trials", self.spent, self.budget, f"{self.failures:,} failed")


def _call(trial: Trial, setting: Setting, token: str) -> tuple[int, int]:
    try:
        return one_outcome(trial(dict(setting)), "its outcome")
    except OracleError:
        raise
    except Exception as error:
        what = str(error) if isinstance(error, InputError) else f"it raised {error!r}"
        raise OracleError(f"the trial at {setting} went wrong: {what}") from error


@contextmanager
def _pool(executor: Executor | None, workers: int) -> Iterator[Executor | None]:
    if executor is not None or workers == 1:
        yield executor
        return
    threads = ThreadPoolExecutor(workers)
    try:
        yield threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _rescuing(study: Study, journal: PathLike | None) -> Iterator[None]:
    """If the loop is stopped, say where its trials are. Without a journal they are written to a new one."""
    try:
        yield
    except BaseException as error:
        if study.spent:
            if journal is None:
                journal = Path(tempfile.mkdtemp(prefix="ppltrees-"), "study.jsonl")
                study.save(journal)
            error.add_note(f"The {study.spent:,} trials so far are kept. To go on, give {journal} as the journal.")
        raise
