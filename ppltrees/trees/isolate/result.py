"""What `isolate` returns: the cause, a setting that shows it, and how sure that is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ppltrees.base.description import Description
from ppltrees.base.result import Result
from ppltrees.scm.domain import Domain, State
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.propagation import flat_tree
from ppltrees.scm.trees.tree import CausalTree

OUTLIVES = "The failure outlives the removal of this cause, so it has another too."


@dataclass(frozen=True, repr=False, eq=False)
class Isolation(Result[CausalTree]):
    """`cause` has the levels that the failure needs, beyond the `passing` setting. It is empty if none was found.

    `confidence` is the posterior probability of just that cause, and `rivals` are the next likeliest with theirs.
    Runs with the cause failed at `failure_rate`, and others at `background`. `outlives_removal` says whether the
    `failing` setting still fails without the cause, and is None if that could not be run.
    `inputs` and `trials` are as `explore` takes them, and `command` runs the `reproducer` from a shell.
    """

    kind = "isolation"
    cause: dict[str, State]
    confidence: float
    runs: int
    failure_rate: float
    background: float
    outlives_removal: bool | None
    failing: dict[str, State]
    passing: dict[str, State]
    inputs: Mapping[str, Domain]
    outcome: str
    rivals: tuple[tuple[dict[str, State], float], ...]
    history: tuple[tuple[int, float], ...]
    answer: tuple[str, ...]
    doubts: tuple[str, ...]
    notes: tuple[str, ...] = ()
    trials: pd.DataFrame | None = None
    command: str | None = None

    @property
    def problems(self) -> tuple[str, ...]:
        return self.doubts

    @property
    def reproducer(self) -> dict[str, State]:
        """The smallest failing setting: the passing one with the cause applied."""
        return self.passing | self.cause

    @cached_property
    def tree(self) -> CausalTree:
        """The AND of the cause's conditions. It describes the settings between the passing and the failing one."""
        numbers = {name: number for number, name in enumerate(self.inputs)}
        leaves = [
            condition(numbers[name], self.inputs[name], self.passing[name], self.cause[name]) for name in self.cause
        ]
        parents = [list(range(min(len(leaves), 2)))]
        parents += [[len(leaves) + leaf - 2, leaf] for leaf in range(2, len(leaves))]
        tables = [(np.arange(2 ** len(each)) == 2 ** len(each) - 1).astype(float) for each in parents]
        tables[-1] = np.where(tables[-1], self.failure_rate, self.background)
        tree = CausalTree.from_flat(flat_tree(len(leaves), parents, tables), self.inputs, self.outcome, leaves)
        return tree.doubted([*self.problems, *[f"{OUTLIVES} This tree lacks it."] * bool(self.outlives_removal)])

    @property
    def best_model(self) -> CausalTree:
        return self.tree

    def sections(self) -> Description:
        facts: dict[str, object] = {"cause": self.cause, "confidence": self.confidence, "runs": self.runs}
        facts["differences"] = sum(self.failing[name] != level for name, level in self.passing.items())
        if self.cause:
            facts |= {"failure_rate": self.failure_rate, "background": self.background}
            facts["outlives_removal"] = self.outlives_removal
        rivals = [(", ".join(self.conditions(cause)) or "none", share) for cause, share in self.rivals]
        tables = {"other_candidates": pd.DataFrame(rivals if self.problems else [], columns=["cause", "probability"])}
        advice = [f"To reproduce it:\n{self.command}"] if self.command else []
        if self.outlives_removal:
            advice.append("To find the other, isolate again from the failing setting without this cause.")
        return Description("Isolated failure", facts, "", tables, self.notes, self.answer, advice)

    def conditions(self, cause: Mapping[str, State]) -> list[str]:
        """A cause in words, such as "threads ≥ 8"."""
        return in_words(cause, self.inputs, self.passing)


def condition(number: int, domain: Domain, passing: State, level: State) -> Leaf:
    """That an input is at `level` or, if it is ordered, further still from its passing level."""
    start, code = ((domain.states or ()).index(each) for each in (passing, level))
    if not domain.ordered:
        return Leaf.equal(number, domain.size, code)
    return Leaf(number, tuple(float((each - code) * (code - start) >= 0) for each in range(domain.size)))


def in_words(cause: Mapping[str, State], inputs: Mapping[str, Domain], passing: Mapping[str, State]) -> list[str]:
    return [condition(0, inputs[name], passing[name], level).words(name, inputs[name]) for name, level in cause.items()]
