"""`explore`: the loop that chooses trials, runs them and learns from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

from ppltrees.base.arguments import fraction, whole_number
from ppltrees.base.seeds import Seed
from ppltrees.base.storage import PathLike
from ppltrees.scm.trees.settings import Inputs, Settings
from ppltrees.studies.rules import Rule
from ppltrees.studies.runner import Runner, Trial, check_running
from ppltrees.trees.noisy.posterior import TreePosterior
from ppltrees.trees.noisy.study import Study

SMALLEST_BATCH = 8
# Each batch is this share of the trials so far, so the number of fits grows with the logarithm of the budget.
GROWTH = 1 / 6
FEWEST_TRIALS_FOR_PRECISION = 32


def explore(
    trial: Trial,
    inputs: Inputs,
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
    past: Settings | PathLike | None = None,
    outcome: str | None = None,
    prior: object = None,
) -> TreePosterior:
    """Call `trial` on settings of `inputs` until `budget` calls, with those in the `journal`, have been made.

    `trial` returns 1 for a failure and 0 for a pass, a (failures, trials) pair, or None for a skip. It runs in
    `jobs` threads, or on an `executor` that has `jobs` workers. No trial starts after `time_limit` seconds, or once
    the posterior's `uncertainty` is down to `precision`. The other options are those of `Study`.
    """
    check_running(trial, jobs, executor, time_limit)
    whole_number("budget", budget, 1)
    wanted = None if precision is None else fraction("precision", precision)
    study = Study(inputs, journal, outcome=outcome, exclusive=exclusive, allowed=allowed, prior=prior, seed=seed)

    def done() -> str | None:
        is_precise = wanted and study.spent >= FEWEST_TRIALS_FOR_PRECISION and study.uncertainty() <= wanted
        return "the wanted precision" if is_precise else None

    if past is not None:
        study.add_past(past)
    with Runner(study, trial, jobs=jobs, executor=executor, time_limit=time_limit) as runner:
        runner.loop(budget, lambda spent: math.ceil(max(SMALLEST_BATCH, spent * GROWTH)), done)
        posterior: TreePosterior = study.posterior()
    return replace(posterior, notes=(*posterior.notes, *runner.notes))
