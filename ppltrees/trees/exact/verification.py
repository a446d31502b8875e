"""The loop around either learner: learn, check, hand back each counterexample, and state the evidence."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bits
from ppltrees.base.errors import OracleError
from ppltrees.scm.trees.normal_form import tidy
from ppltrees.scm.trees.propagation import FlatTree, target_probability
from ppltrees.scm.trees.settings import settings_matrix
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.exact.checks import Checks
from ppltrees.trees.exact.oracle import REPEATS, Oracle, OutOfQueries
from ppltrees.trees.exact.result import LearnedTree

MOST_HISTORY_POINTS = 32

Teacher = Callable[[CausalTree], Mapping[str, int] | None]


class Learner(Protocol):
    history: list[tuple[int, FlatTree]]

    def learn(self, counterexample: int | None = None) -> bool:
        """Work until the learner knows of no fault in its tree. False if it gives up."""

    def tree(self) -> FlatTree: ...

    def best_effort(self) -> FlatTree:
        """The nearest tree that the answers so far allow, with no further experiment."""


def learn_and_verify(
    learner: Learner,
    oracle: Oracle,
    checks: Checks,
    teacher: Teacher | None,
    target: str,
    method: str,
    structure_given: bool,
) -> LearnedTree:
    budget, settings = oracle.budget, 2 ** len(oracle.inputs)
    # A run that is cut short still has to measure its tree's error.
    reserve = min(checks.wanted, budget // 5) if budget < settings else 0
    tree, failure, out_of_queries = None, None, False
    try:
        while tree is None:
            oracle.budget = budget - reserve
            if not learner.learn(failure):
                break
            oracle.budget = budget
            proposed = CausalTree.from_flat(tidy(learner.tree()), oracle.inputs, target)
            failure = _teacher_objection(teacher, proposed, oracle)
            if failure is None and (failure := checks.first_failure(proposed.flat)) is None:
                tree = proposed
    except OutOfQueries:
        out_of_queries = True
    oracle.budget, passed, fresh = budget, tree is not None, []
    if tree is None:
        tree = CausalTree.from_flat(tidy(learner.best_effort()), oracle.inputs, target)
        fresh = checks.fresh_answers()
    errors = np.abs(target_probability(tree.flat, oracle.settings()) - oracle.answers)
    verified = passed and bool(errors.max() <= oracle.precision.tolerance)
    if verified:
        oracle.repeat_if_all_or_nothing()
    elif not out_of_queries:
        oracle.repeat(np.argsort(-errors, kind="stable")[:REPEATS].tolist())
    return LearnedTree(
        tree=tree,
        method=method,
        structure_given=structure_given,
        queries=len(oracle),
        verified=verified,
        epsilon=(0.0 if len(oracle) == settings else checks.certified) if verified else 1.0,
        delta=checks.delta,
        distribution="uniformly random inputs" if checks.drawn else "inputs drawn like the examples",
        checks=checks.passed if verified else 0,
        tolerance=oracle.precision.tolerance,
        error=float(errors[fresh].mean() if fresh else errors.mean()),
        error_measured_on=f"{len(fresh):,} unseen examples" if fresh else f"all {len(oracle):,} answers",
        out_of_queries=out_of_queries,
        answers=oracle.frame(target),
        history=_history([*learner.history, (len(oracle), tree.flat)], oracle),
    )


def _teacher_objection(teacher: Teacher | None, tree: CausalTree, oracle: Oracle) -> int | None:
    if teacher is None or (offered := teacher(tree)) is None:
        return None
    setting: Bits = settings_matrix(offered, oracle.inputs)[0]
    if abs(oracle.ask(setting) - tree.predict(offered)[0]) <= oracle.precision.tolerance:
        raise OracleError(f"the tree agrees with the oracle at the supposed counterexample {dict(offered)}")
    return oracle.number(setting)


def _history(trees: list[tuple[int, FlatTree]], oracle: Oracle) -> pd.DataFrame:
    """The error of the trees along the way, on an even sample of the run's answers."""
    numbers = np.unique(np.linspace(0, len(oracle) - 1, 256).astype(int))
    settings, answers = oracle.settings(numbers), oracle.answers[numbers]
    kept = [trees[step] for step in np.unique(np.linspace(0, len(trees) - 1, MOST_HISTORY_POINTS).astype(int))]
    rows = [(queries, np.abs(target_probability(tree, settings) - answers).mean()) for queries, tree in kept]
    return pd.DataFrame(rows, columns=["queries", "mean_error"])
