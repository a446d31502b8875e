"""A search's verdict as a result, in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Ints
from ppltrees.base.errors import listed
from ppltrees.studies.runs import Runs
from ppltrees.trees.isolate.differences import Differences
from ppltrees.trees.isolate.evidence import Evidence
from ppltrees.trees.isolate.result import OUTLIVES, Isolation, in_words
from ppltrees.trees.isolate.search import Search, Status, Verdict

RIVALS_KEPT = 5
WITHOUT_A_CAUSE = (Status.NEVER_FAILS, Status.STOPPED_FAILING, Status.NO_DIFFERENCE)


def summarise(search: Search, verdict: Verdict, runs: Runs, trials: pd.DataFrame) -> Isolation:
    differences, evidence, posterior = search.differences, verdict.evidence, verdict.posterior
    failing, passing = runs.space.settings(np.array([differences.failing, differences.passing]))
    ranked = [] if posterior is None or verdict.status in WITHOUT_A_CAUSE else posterior.likeliest(1 + RIVALS_KEPT)
    causes = [(differences.levels(differences.with_only(cause)), share) for cause, share in ranked]
    cause, confidence = causes[0] if causes and causes[0][0] else ({}, 0.0)
    rate = background = _rate(evidence)
    if cause:
        rest = differences.without(differences.with_only(ranked[0][0]))
        present = np.asarray(differences.taken(evidence.progress)[:, list(ranked[0][0])].all(axis=1))
        rate, background = _rate(evidence[present]), _rate(evidence[~present & ~(evidence.at(rest) & rest.any())])
    problems, notes = _problems(search, verdict), list[str]()
    words = in_words(cause, runs.space.by_name, passing)
    if verdict.status is Status.FOUND:
        answer = _findings(differences, verdict, words)
        gaps, notes = _could_not_run(differences, verdict)
        problems += gaps
        notes += [f"{change} Only the runs since then were used." for change in verdict.changes[-1:]]
    else:
        answer = [f"Best guess: the failure needs {_joined(words)} (confidence {confidence:.0%})."] * bool(cause)
        problems += map(str, verdict.changes[-1:])
    return Isolation(
        cause=cause,
        confidence=confidence,
        runs=int(np.maximum(runs.counts, 1)[~runs.is_past].sum()),
        failure_rate=rate,
        background=background,
        outlives_removal=verdict.outlives,
        failing=failing,
        passing=passing,
        inputs=runs.space.by_name,
        outcome=runs.outcome,
        rivals=tuple(causes[1:]),
        history=(*((spent, 1 - doubt) for spent, doubt in runs.history), (int(runs.counts.sum()), confidence)),
        answer=tuple(answer or ["No cause was found."]),
        doubts=tuple(problems),
        notes=tuple(notes),
        trials=trials,
    )


def _findings(differences: Differences, verdict: Verdict, words: Sequence[str]) -> list[str]:
    reproducer, evidence = differences.with_only(verdict.cause), verdict.evidence
    sentences = [
        f"The failure needs {_joined(words)} (confidence {np.floor(100 * verdict.confidence):.0f}%).",
        f"With only that changed, the passing setting failed {_tally(evidence, reproducer)}.",
    ]
    if (rest := differences.without(reproducer)).any() and verdict.outlives is not None:
        sentences.append(f"Without it, the failing setting failed {_tally(evidence, rest)}.")
    return [*sentences, *[OUTLIVES] * bool(verdict.outlives)]


def _problems(search: Search, verdict: Verdict) -> list[str]:
    evidence, differences = verdict.evidence, search.differences
    failing, passing = _tally(evidence, differences.full), _tally(evidence, differences.none)
    rarer = f"To look for a failure rarer than {100 * search.rarest:g}%, lower rarest."
    sentences = {
        Status.NEVER_FAILS: f"The failing setting does not fail: it failed {failing}. {rarer}",
        Status.STOPPED_FAILING: (
            f"The failing setting has stopped failing: lately it failed {failing}. The system may have changed. {rarer}"
        ),
        Status.NO_DIFFERENCE: (
            f"The passing setting fails too, so the differences do not explain the failure: it failed {passing}, "
            f"and the failing setting {failing}."
        ),
        Status.STUCK: "No cause is confirmed: every setting that could tell more is skipped, or against the rules.",
        Status.SEARCHING: f"No cause has reached a confidence of {100 * search.confidence:g}% yet: it takes more runs.",
        Status.CONFIRMING: "The cause is not confirmed yet: it takes a few more runs.",
    }
    return [sentences[verdict.status]] if verdict.status in sentences else []


def _could_not_run(differences: Differences, verdict: Verdict) -> tuple[list[str], list[str]]:
    """Problems for levels just short of the cause that could not be run, and a note for inputs that cannot go."""
    reproducer, problems, stuck = differences.with_only(verdict.cause), [], []
    for step in verdict.cause:
        name, untried = differences.space.names[differences.inputs[differences.owner[step]]], []
        for lower in range(step, step - int(differences.height[step]), -1):
            shorter = differences.short_of([lower], reproducer)
            if verdict.evidence.can_run(shorter) and differences.permits(shorter):
                break
            untried.append(differences.levels(shorter).get(name))
        if levels := [level for level in untried if level is not None]:
            problems.append(f"{name} could not be run at {listed(levels[::-1])}, so the failure may begin there.")
        if None in untried:
            stuck.append(name)
    only_to_run = "may be needed only for the trial to run: without it the setting is skipped, or against the rules."
    return problems, [f"{name} {only_to_run}" for name in stuck]


def _rate(evidence: Evidence) -> float:
    return float(evidence.failures.sum() / max(evidence.trials.sum(), 1))


def _tally(evidence: Evidence, progress: Ints) -> str:
    failed, passed = evidence.outcomes(progress)
    return f"{failed:,} of {failed + passed:,} run{'s' * (failed + passed != 1)}"


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
