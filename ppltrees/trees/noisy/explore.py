"""`explore`: the loop that chooses trials, runs them and learns from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real

from ppltrees.base.arguments import whole_number
from ppltrees.base.errors import InputError
from ppltrees.base.seeds import Seed
from ppltrees.base.storage import PathLike
from ppltrees.scm.trees.settings import Inputs, Settings
from ppltrees.studies.command import Command
from ppltrees.studies.rules import Rule
from ppltrees.studies.runner import Runner, Trial, check_running
from ppltrees.trees.noisy.result.posterior import TreePosterior
from ppltrees.trees.noisy.study import Study

# The smallest batch, and each batch's share of the trials so far, so that the number of fits grows with the logarithm
# of the budget. A search for the best gains more from each answer.
TO_UNDERSTAND, TO_FIND_THE_BEST = (8, 1 / 6), (1, 1 / 12)
FEWEST_TRIALS_FOR_PRECISION = 32
# One run in this many, and no more than eight, are kept back for the setting that the result will name.
RUNS_A_CONFIRMATION, MOST_CONFIRMATIONS = 40, 8


def explore(
    trial: Trial,
    inputs: Inputs,
    budget: int = 5000,
    journal: PathLike | None = None,
    executor: Executor | None = None,
    seed: Seed = 0,
    *,
    goal: str | None = None,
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

    `trial` returns 1 for a failure and 0 for a pass, a (failures, trials) pair, a number, or None for a skip. It runs
    in `jobs` threads, or on an `executor` that has `jobs` workers. No trial starts after `time_limit` seconds, or once
    the posterior's `uncertainty` is down to `precision`. `past` is a table or a journal of earlier trials. The other
    options are those of `Study`.
    """
    check_running(trial, jobs, executor, time_limit)
    kept_back = min(
        MOST_CONFIRMATIONS, (whole_number("budget", budget, 1) + RUNS_A_CONFIRMATION // 2) // RUNS_A_CONFIRMATION
    )
    if precision is not None and not (isinstance(precision, Real) and precision > 0):
        raise InputError(f"precision must be a number above 0, not {precision!r}")
    if outcome is None and isinstance(trial, Command) and trial.measure == "seconds":
        outcome = "seconds"
    study = Study(
        inputs, journal, outcome=outcome, goal=goal, exclusive=exclusive, allowed=allowed, prior=prior, seed=seed
    )
    smallest, growth = TO_UNDERSTAND if goal is None else TO_FIND_THE_BEST

    def batch(spent: int) -> int:
        return math.ceil(max(smallest, spent * growth))

    def done() -> str | None:
        is_precise = precision and study.spent >= FEWEST_TRIALS_FOR_PRECISION and study.uncertainty() <= precision
        return "the wanted precision" if is_precise else None

    if past is not None:
        study.add_past(past)
    with Runner(study, trial, jobs=jobs, executor=executor, time_limit=time_limit) as runner:
        is_finished = runner.loop(budget, batch, done, kept_back)
        if (left := min(kept_back, budget - study.spent)) > 0 and not runner.out_of_time:
            runner.run(study.trees.favourite(study.runs, study.random(budget)).repeat(left, axis=0))
        if is_finished:
            runner.loop(budget, batch)
        posterior: TreePosterior = study.posterior()
    notes = runner.notes
    if isinstance(trial, Command) and not posterior.causes:
        notes.append(f"Check that the command reads its inputs. It is given {study.inputs[0]} in that letter case.")
    return replace(posterior, notes=(*posterior.notes, *notes))
