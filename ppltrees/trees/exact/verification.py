"""The loop around any learner: learn, check, hand back each counterexample, and state the evidence."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import OracleError
from ppltrees.scm.trees.normal_form import tidy
from ppltrees.scm.trees.numeric import NumericTree
from ppltrees.scm.trees.settings import settings_frame
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.exact.checks import Checks, may_be_draws
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.oracle import REPEATS, Oracle, OutOfQueries
from ppltrees.trees.exact.result import LearnedTree
from ppltrees.trees.exact.strategy import Strategy

MOST_HISTORY_POINTS = 32
ANSWERS_IN_HISTORY = 256

Teacher = Callable[[CausalTree], Mapping[str, Any] | None]


def learn_and_verify(
    strategy: Strategy, oracle: Oracle, checks: Checks, teacher: Teacher | None, target: str, method: str
) -> LearnedTree:
    budget = oracle.budget
    # A run that is cut short still has to measure its tree's error.
    reserve = min(checks.expected, budget // 5) if np.log2(oracle.sizes).sum() > np.log2(budget) else 0
    found, failure, out_of_queries = None, None, False
    objections = set[tuple[int | None, int]]()
    try:
        while found is None:
            oracle.budget = budget - reserve
            if not strategy.learn(failure):
                break
            oracle.budget = budget
            oracle.box.check_range()
            proposed = _tidied(strategy.tree(), oracle)
            failure = None if teacher is None else _objection(teacher, proposed, oracle, target)
            if failure is None and (failure := checks.first_failure(proposed)) is None:
                found = proposed
            elif (failure, len(oracle)) in objections:  # The learner has not mended it, and has asked nothing new.
                strategy.retire()
                failure = None
            objections.add((failure, len(oracle)))
    except OutOfQueries:
        out_of_queries = True
    oracle.budget, passed, fresh = budget, found is not None, []
    if not len(oracle):
        raise OracleError("the oracle skipped every setting that was tried")
    if found is None:
        found, fresh = _tidied(strategy.best_effort(), oracle), checks.fresh_answers()
    oracle.box.check_range()
    errors = np.abs(found.predict(oracle.settings()) - oracle.answers)
    verified = passed and bool(errors.max() <= oracle.precision.tolerance)
    if verified or not out_of_queries:
        oracle.repeat(_worth_repeating(oracle, None if verified else errors))
    proven = oracle.every_setting_tried and not may_be_draws(oracle)
    return LearnedTree(
        tree=_causal_tree(found, oracle, target),
        method=method,
        structure_given=strategy.shape is not None,
        queries=len(oracle),
        verified=verified,
        epsilon=(0.0 if proven else checks.certified) if verified else 1.0,
        delta=checks.delta,
        distribution=checks.distribution,
        checks=checks.passed if verified else 0,
        tolerance=oracle.precision.tolerance,
        error=float(errors[fresh].mean() if fresh else errors.mean()),
        error_measured_on=f"{len(fresh):,} unseen examples" if fresh else f"all {len(oracle):,} answers",
        out_of_queries=out_of_queries,
        answers=answers_frame(oracle, target),
        history=_history([*strategy.history, (len(oracle), found)], oracle),
        notes=_notes(oracle),
    )


def answers_frame(oracle: Oracle, target: str) -> pd.DataFrame:
    """Every experiment paid for, with its answer in the last column."""
    settings, answers = oracle.paid_for()
    return pd.concat([settings_frame(settings, oracle.space.by_name), pd.Series(answers, name=target)], axis=1)


def _tidied(tree: Hypothesis, oracle: Oracle) -> Hypothesis:
    flat = tidy(tree.flat)
    return tree._replace(flat=flat if oracle.box.numeric else flat._replace(tables=flat.tables.clip(0, 1)))


def _causal_tree(tree: Hypothesis, oracle: Oracle, target: str) -> CausalTree:
    kind = NumericTree if oracle.box.numeric else CausalTree
    return kind.from_flat(tree.flat, oracle.space.by_name, target, tree.leaves)


def _worth_repeating(oracle: Oracle, errors: Floats | None) -> list[int]:
    """The answers that fit worst or, of a box that may be flaky, those of the rarer kind."""
    if errors is not None:
        return list(np.argsort(-errors, kind="stable")[:REPEATS].tolist())
    if not may_be_draws(oracle):
        return []
    higher = oracle.answers > oracle.answers.mean()
    rarer = np.flatnonzero(higher if 2 * higher.sum() <= len(higher) else ~higher)
    return list(np.resize(rarer, min(REPEATS // 2, oracle.budget - len(oracle)) * bool(len(rarer))).tolist())


def _objection(teacher: Teacher, tree: Hypothesis, oracle: Oracle, target: str) -> int | None:
    if (offered := teacher(_causal_tree(tree, oracle, target))) is None:
        return None
    setting = oracle.space.encode(offered).astype(np.uint8)
    if not abs(oracle.try_asking(setting[0]) - tree.predict(setting)[0]) > oracle.precision.tolerance:
        raise OracleError(f"the tree agrees with the oracle at the supposed counterexample {dict(offered)}")
    return oracle.number(setting[0])


def _notes(oracle: Oracle) -> tuple[str, ...]:
    skipped = [f"Settings that were skipped: {len(oracle.skipped):,}."] * bool(oracle.skipped)
    unknown = ["The tree says nothing of settings that cannot be run."] * oracle.is_restricted
    return (*oracle.rules.notes, *skipped, *unknown)


def _history(trees: list[tuple[int, Hypothesis]], oracle: Oracle) -> pd.DataFrame:
    """The error of the trees along the way, on an even sample of the run's answers."""
    numbers = np.unique(np.linspace(0, len(oracle) - 1, ANSWERS_IN_HISTORY).astype(int))
    settings, answers = oracle.settings(numbers), oracle.answers[numbers]
    kept = [trees[step] for step in np.unique(np.linspace(0, len(trees) - 1, MOST_HISTORY_POINTS).astype(int))]
    rows = [(queries, np.abs(tree.predict(settings) - answers).mean()) for queries, tree in kept]
    return pd.DataFrame(rows, columns=["queries", "mean_error"])
