"""What `learn_tree` returns: a tree, and the evidence for it."""

from dataclasses import dataclass

import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.base.description import Description
from ppltrees.base.result import Result, warn_of
from ppltrees.scm.trees.outline import drawing
from ppltrees.scm.trees.settings import Settings
from ppltrees.scm.trees.tree import CausalTree

WEAK_CERTIFICATE = 0.2


@dataclass(frozen=True)
class Counterexample:
    setting: dict[str, int]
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "tree", self.tree.doubted(self.problems))

    @property
    def problems(self) -> tuple[str, ...]:
        if self.out_of_queries:
            return ("Not verified: the experiments ran out (max_queries). This is the best tree so far.",)
        cause = "The given structure may be wrong" if self.structure_given else "It may not be a tree of this degree"
        return (
            () if self.verified else (f"Not verified: no tree was found that fits every answer of the box. {cause}.",)
        )

    @property
    def best_model(self) -> CausalTree:
        return self.tree

    @property
    def idle_inputs(self) -> tuple[str, ...]:
        """The inputs that the tree does not read. If it is verified, they did nothing in any experiment."""
        return self.tree.idle_inputs

    @property
    def counterexample(self) -> dict[str, int] | None:
        """The setting, of all those tried, at which the tree is furthest wrong."""
        worst = self._worst()
        return None if worst is None else worst.setting

    def predict(self, frame: Settings) -> Floats:
        predicted = self.tree.doubted(()).predict(frame)
        warn_of(self.problems)
        return predicted

    def sections(self) -> Description:
        facts: dict[str, object] = {"method": self.method, "queries": self.queries, "verified": self.verified}
        if self.verified:
            facts |= {"epsilon": self.epsilon, "delta": self.delta}
        else:
            facts |= {"error": self.error, "error_measured_on": self.error_measured_on}
        if (worst := None if self.verified else self._worst()) is not None:
            facts |= {"counterexample": worst.setting, "answer_there": worst.answer, "tree_there": worst.predicted}
        if self.idle_inputs:
            facts["inputs_that_do_nothing" if self.verified else "inputs_left_out"] = self.idle_inputs
        effects = (
            self.tree.doubted(())
            .effects()
            .drop(list(self.idle_inputs))
            .sort_values("largest_effect", key=abs, ascending=False, kind="stable")
        )
        tables = {"effects": effects.reset_index()}
        return Description(
            f"Learned tree for {self.tree.target}", facts, drawing(self.tree.wiring), tables, self._notes()
        )

    def _worst(self) -> Counterexample | None:
        predicted, answers = self.tree.doubted(()).predict(self.answers), self.answers.iloc[:, -1].to_numpy()
        row = int(abs(predicted - answers).argmax())
        if abs(predicted[row] - answers[row]) <= self.tolerance:
            return None
        setting = {name: int(self.answers[name].iloc[row]) for name in self.tree.inputs}
        return Counterexample(setting, float(answers[row]), float(predicted[row]))

    def _notes(self) -> list[str]:
        if not self.verified:
            return []
        agreement = f"The tree agrees with all {self.queries:,} answers to within {self.tolerance:.1g}."
        if len(self.idle_inputs) == len(self.tree.inputs) and self.answers.iloc[0, -1] in (0, 1):
            agreement += " They were all the same; if the box fails only now and then, use explore."
        if self.epsilon == 0:
            return [f"{agreement} Every setting was tried."]
        if not self.checks:
            return [f"{agreement} No example was left over to check it, so nothing is certified."]
        certificate = (
            f"It passed {self.checks:,} random checks: with confidence {100 * (1 - self.delta):g}%, "
            f"it is wrong on at most {100 * self.epsilon:.2g}% of {self.distribution}."
        )
        weak = ["So few examples certify little."] if self.epsilon > WEAK_CERTIFICATE else []
        return [agreement, certificate, *weak]
