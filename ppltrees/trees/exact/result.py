"""What `learn_tree` returns: a tree, and the evidence for it."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.base.description import Description
from ppltrees.base.result import Result, warn_of
from ppltrees.scm.domain import State
from ppltrees.scm.trees.outline import answer, drawing
from ppltrees.scm.trees.settings import Settings, decoded, settings_matrix
from ppltrees.scm.trees.tree import CausalTree

# A certificate that allows a larger error than this is said to be weak.
WEAK_CERTIFICATE = 0.2


@dataclass(frozen=True)
class Counterexample:
    setting: dict[str, State]
    answer: float
    predicted: float


@dataclass(frozen=True, repr=False, eq=False)
class LearnedTree(Result[CausalTree]):
    """With confidence 1 - `delta`, the tree is off by more than `tolerance` on at most `epsilon` of `distribution`.

    `queries` counts distinct experiments, checks included. `error` is the mean absolute error on `error_measured_on`.
    `answers` lists every experiment, its answer last.
    """

    kind = "learned-tree"
    tree: CausalTree
    method: str
    structure_given: bool
    queries: int
    verified: bool
    epsilon: float
    delta: float
    distribution: str
    checks: int
    tolerance: float
    error: float
    error_measured_on: str
    out_of_queries: bool
    answers: pd.DataFrame
    history: pd.DataFrame
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "tree", self.tree.doubted(self.problems))

    @property
    def problems(self) -> tuple[str, ...]:
        if self.verified:
            return ()
        if self.out_of_queries:
            return ("Not verified: the experiments ran out (max_queries). This is the best tree so far.",)
        cause = "The given structure may be wrong" if self.structure_given else "This is the nearest that was found"
        return (f"Not verified: no small tree was found that fits every answer of the box. {cause}.",)

    @property
    def best_model(self) -> CausalTree:
        return self.tree

    @property
    def idle_inputs(self) -> tuple[str, ...]:
        """The inputs that the tree does not read. If it is verified, they did nothing in any experiment."""
        return self.tree.idle_inputs

    @property
    def untested_inputs(self) -> tuple[str, ...]:
        """The idle inputs that had only one level in all the experiments, as rules can bring about."""
        return tuple(name for name in self.idle_inputs if self.answers[name].nunique() == 1)

    @property
    def counterexample(self) -> dict[str, State] | None:
        """The setting, of all those tried, at which the tree is furthest wrong."""
        return None if self._worst is None else self._worst.setting

    def predict(self, frame: Settings) -> Floats:
        """The tree's answer for each row. Columns are matched by name, and others are ignored."""
        predicted = self.tree.doubted(()).predict(frame)
        warn_of(self.problems)
        return predicted

    def sections(self) -> Description:
        facts: dict[str, object] = {"method": self.method, "queries": self.queries, "verified": self.verified}
        if self.verified:
            facts |= {"epsilon": self.epsilon, "delta": self.delta}
        else:
            facts |= {"error": self.error, "error_measured_on": self.error_measured_on}
        if (worst := None if self.verified else self._worst) is not None:
            facts |= {"counterexample": worst.setting, "answer_there": worst.answer, "tree_there": worst.predicted}
        untested = set(self.untested_inputs)
        if idle := [name for name in self.idle_inputs if name not in untested]:
            facts["inputs_that_do_nothing" if self.verified else "inputs_left_out"] = idle
        if untested:
            facts["untested"] = self.untested_inputs
        effects = self.tree.doubted(()).effects().drop(list(self.idle_inputs))
        tables = {
            "effects": effects.sort_values("largest_effect", key=abs, ascending=False, kind="stable").reset_index()
        }
        wiring, title = self.tree.wiring, f"Learned tree for {self.tree.target}"
        lead = answer(wiring) if self.verified else f"Roughly, {answer(wiring, exactly=False)}"
        if self.epsilon and self.answers.iloc[:, -1].nunique() == 1:
            lead = f"No input changed {self.tree.target} in {self.queries:,} experiment{'s' * (self.queries > 1)}."
        caveat = f"That held in all {self.queries:,} experiments. A rarer exception could have been missed."
        claim = [lead, caveat] if self.verified and self.epsilon and "exactly when" in lead else [lead]
        return Description(title, facts, drawing(wiring), tables, [*self._evidence(), *self.notes], claim)

    @cached_property
    def _worst(self) -> Counterexample | None:
        codes, answers = settings_matrix(self.answers, self.tree.domains), self.answers.iloc[:, -1].to_numpy()
        predicted = self.tree.wiring.predict(codes)
        row = int(abs(predicted - answers).argmax())
        if abs(predicted[row] - answers[row]) <= self.tolerance:
            return None
        return Counterexample(decoded(codes[row], self.tree.domains), float(answers[row]), float(predicted[row]))

    def _evidence(self) -> list[str]:
        if not self.verified:
            return []
        agreement = f"The tree agrees with all {self.queries:,} answers to within {self.tolerance:.1g}."
        if self.epsilon == 0:
            return [f"{agreement} Every setting was tried."]
        if len(self.idle_inputs) == len(self.tree.inputs):
            agreement += " If the box fails only now and then, use explore. If you know a failure, give it in examples."
        if not self.checks:
            return [f"{agreement} No example was left over to check it, so nothing is certified."]
        certificate = (
            f"It passed {self.checks:,} random checks: with confidence {100 * (1 - self.delta):g}%, "
            f"it is wrong on at most {100 * self.epsilon:.2g}% of runs at {self.distribution}."
        )
        weak = ["So few examples certify little; give epsilon for more checks."] * (self.epsilon > WEAK_CERTIFICATE)
        return [agreement, certificate, *weak]
