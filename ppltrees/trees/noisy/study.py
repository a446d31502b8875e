"""The public `Study`: the shared one, with the tree learner and its way of choosing as defaults."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ppltrees.base.seeds import Seed
from ppltrees.base.storage import PathLike
from ppltrees.scm.trees.settings import Inputs
from ppltrees.studies import study
from ppltrees.studies.journal import Purpose
from ppltrees.studies.rules import Rule
from ppltrees.studies.space import Space
from ppltrees.studies.study import Chooser
from ppltrees.trees.noisy.learner import TreeLearner
from ppltrees.trees.noisy.model.trials import check_size
from ppltrees.trees.noisy.prior import as_prior

SEEKING = "explore"


class Study(study.Study[Any]):
    """Asks for the settings most worth trying, is told their outcomes whenever they come, and gives the `posterior`.

    `inputs` names on/off inputs, or maps each input to its levels. Everything asked and told goes to `journal`, if
    given, and a study opened on it later goes on from there. With a `goal`, "lowest" or "highest", it asks for
    settings to find the best one, and else to understand the system.

    At most one input of each `exclusive` group is ever asked to be on, and only settings for which `allowed` is true
    are asked for. A journal remembers the inputs, the outcome's name, the groups and the goal.

    `learner(runs, random)` and `chooser(runs, count, random)` take the place of the tree learner and its choices.
    """

    def __init__(
        self,
        inputs: Inputs | None = None,
        journal: PathLike | None = None,
        *,
        outcome: str | None = None,
        goal: str | None = None,
        exclusive: Iterable[Sequence[str]] | None = None,
        allowed: Rule | None = None,
        prior: object = None,
        seed: Seed = 0,
        learner: Callable[..., Any] | None = None,
        chooser: Chooser | None = None,
    ) -> None:
        self.trees = TreeLearner(as_prior(prior), goal)
        if inputs is not None and not (learner and chooser):
            check_size(Space.of(inputs))
        purpose = None if goal is None else Purpose(name=SEEKING, options={"goal": goal})
        super().__init__(
            inputs, journal, purpose=purpose, outcome=outcome, exclusive=exclusive, allowed=allowed, seed=seed
        )
        if goal is None and self.purpose is not None and self.purpose.name == SEEKING:
            self.trees = TreeLearner(as_prior(prior), self.purpose.options.get("goal"))
        self.learner, self.chooser = learner or self.trees.fit, chooser or self.trees.choose

    def uncertainty(self) -> float:
        """A quick estimate of `posterior().uncertainty`."""
        runs = self.runs
        return self.trees.belief(runs, self.random(len(runs))).uncertainty if runs.counts.any() else 0.5
