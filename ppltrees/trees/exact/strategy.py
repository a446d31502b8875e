"""Which learner is tried when. They share one oracle, so each starts from the answers of those before it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.scm.trees.draft import Draft
from ppltrees.trees.exact.buildtree import BuildTree
from ppltrees.trees.exact.hypothesis import Hypothesis, Learner
from ppltrees.trees.exact.insertion.learner import Insertion
from ppltrees.trees.exact.insertion.levels import LevelledInsertion
from ppltrees.trees.exact.nearest.learner import Nearest
from ppltrees.trees.exact.oracle import REPEATS, Oracle, Refused
from ppltrees.trees.exact.relevance import Relevance
from ppltrees.trees.exact.sharing.rules import MOST_VALUES, RuleLearner
from ppltrees.trees.exact.sharing.sums import SumLearner

# Random settings that show which levels matter, and that can be run where insertion's own may not.
SCOUTS = 16


class Strategy:
    """First a tree that reads each input once, then one that shares inputs, and failing both the nearest.

    A `patient` run has a budget or a teacher of its own, so it does not give up on logic for being large.
    """

    def __init__(
        self,
        oracle: Oracle,
        method: str,
        examples: Bits,
        degree: int,
        shape: Draft | None,
        shared: bool,
        patient: bool,
        random: np.random.Generator,
    ) -> None:
        self.oracle, self.examples, self.degree, self.shape, self.random = oracle, examples, degree, shape, random
        self.shared, self.patient = shared and shape is None and method == "insertion", patient
        self.method = method
        self.history: list[tuple[int, Hypothesis]] = []
        self._relevance = Relevance(oracle)
        self._nearest = Nearest(oracle, self._relevance, examples, degree, self.shared, shape is not None, random)
        self._plan = self._buildtree() if method == "buildtree" else self._learners()
        self._learner: Learner | None = None

    def learn(self, counterexample: int | None = None) -> bool:
        while (learner := self._learner or next(self._plan, None)) is not None:
            self._learner = learner
            with suppress(Refused):
                if learner.learn(counterexample):
                    return True
            self.retire()
            counterexample = None
        return False

    def tree(self) -> Hypothesis:
        assert self._learner is not None
        return self._learner.tree()

    def best_effort(self) -> Hypothesis:
        """The nearest tree that the answers so far allow, with no further experiment."""
        self.retire()
        return self._nearest.starts[-1] if self.method == "buildtree" else self._nearest.tree()

    def retire(self) -> None:
        """Give up on the present learner. Its tree is a start for the nearest."""
        if self._learner not in (None, self._nearest):
            self.history.append((len(self.oracle), tree := self.tree()))
            self._relevance.add(tree.inputs_read)
            self._nearest.starts.append(tree)
        self._learner = None

    def _buildtree(self) -> Iterator[Learner]:
        yield BuildTree(self.oracle, self.examples, self.degree, self.shape, self.history)

    def _learners(self) -> Iterator[Learner]:
        oracle, logic = self.oracle, self._logic()
        if oracle.sizes.max() > 2 or oracle.rules:
            for row in (*self.examples[:SCOUTS], *oracle.draw(SCOUTS, self.random)):
                oracle.try_asking(row)
        kind = LevelledInsertion if oracle.sizes.max() > 2 else Insertion
        insertion = kind(oracle, self.examples, self.degree, self.shape, self.random, self.history)
        yield insertion
        oracle.repeat(range(len(oracle))[-REPEATS:])
        if insertion.retry():
            yield insertion
        yield from logic if self._has_values(2) else ()
        while insertion.retry():
            yield insertion
        if self.shared and not self._has_values(2):
            yield SumLearner(oracle, self._relevance, self.random)
        yield from logic if self._has_values(MOST_VALUES) else ()
        if not (self._has_values(MOST_VALUES) or oracle.precision.rounded or oracle.box.exact or oracle.is_restricted):
            # A solver's error shows in no digit, and can grow into a misfit of any size.
            oracle.precision.allow_hidden_noise()
            yield insertion
        yield self._nearest

    def _logic(self) -> Iterator[Learner]:
        """The learner of rules, which takes its turn only once."""
        if self.shared:
            yield RuleLearner(self.oracle, self._relevance, self.examples, self.patient, self.random)

    def _has_values(self, most: int) -> bool:
        return len(self.oracle.distinct_values()) <= most
