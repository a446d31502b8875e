"""The tree of least squared error over random settings, which the paper proposes as an explanation of any network.

It needs no settings of its own choosing, so it also finds the exact tree of a smooth box that has rules.
"""

from __future__ import annotations

import math

import numpy as np

from ppltrees.base.arrays import Bits, Ints
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.leaves import Leaf, LeafReader, conditions_on
from ppltrees.scm.trees.settings import every_setting
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.nearest.fitting import Fit, Fitter
from ppltrees.trees.exact.nearest.moves import FULL_STEPS, LocalSearch
from ppltrees.trees.exact.oracle import Oracle
from ppltrees.trees.exact.relevance import Relevance

# Random settings for each input that matters: about ten for each entry of a table.
ROWS_AN_INPUT, MOST_ROWS = 24, 1500
# Earlier answers lie near the boundaries that rare outcomes have, and make up this share at most.
SHARE_OF_EARLIER = 0.2
# With so many examples, nearness is measured on them and not on uniform settings.
ENOUGH_EXAMPLES = 64
# A tree with more leaves than this for each input is no explanation.
LEAVES_AN_INPUT = 2
# A tree that is exact on its rows and wrong elsewhere is fitted again with more, this many times at most.
MOST_ROUNDS = 6
# The earlier learners' trees are too large to refit in time if they have more entries than this.
MOST_ENTRIES = 1500


class Nearest:
    """`starts` are the trees of the learners that gave up. Those of a `fixed` structure are only refitted."""

    def __init__(
        self,
        oracle: Oracle,
        relevance: Relevance,
        examples: Bits,
        degree: int,
        shared: bool,
        fixed: bool,
        random: np.random.Generator,
    ) -> None:
        self.oracle, self.relevance, self.examples, self.random = oracle, relevance, examples, random
        self.degree, self.shared, self.fixed = degree, shared, fixed
        self.starts: list[Hypothesis] = []
        self._surveyed: dict[int, None] = {}
        self._tree: Hypothesis | None = None
        self._rounds = 0

    def learn(self, counterexample: int | None = None) -> bool:
        oracle = self.oracle
        if not self._rounds:
            self.relevance.survey(self.random)
        while self._rounds < MOST_ROUNDS:
            self._rounds += 1
            if counterexample is not None:
                self.relevance.account_for(oracle.settings([counterexample])[0])
                self._surveyed[counterexample] = None
            self._survey()
            self._tree = self._searched()
            wrong = np.abs(self._tree.predict(oracle.settings()) - oracle.answers) > oracle.precision.tolerance
            if not wrong.any() or wrong[list(self._surveyed)].any():
                return not wrong.any()
            self._surveyed |= dict.fromkeys(self.random.permutation(np.flatnonzero(wrong))[:ENOUGH_EXAMPLES].tolist())
            self.starts, counterexample = [self._tree], int(wrong.argmax())
        return False

    def tree(self) -> Hypothesis:
        self._tree = self._tree or self._searched()
        return self._tree

    def _survey(self) -> None:
        oracle = self.oracle
        count = min(ROWS_AN_INPUT * (int((oracle.sizes[self.relevance.inputs] - 1).sum()) + 4), MOST_ROWS)
        if len(self.examples) >= ENOUGH_EXAMPLES:
            rows = self.examples[: min(count, len(self.examples) // 2)]  # The rest are left to measure the error.
        elif np.log(oracle.sizes).sum() <= np.log(2 * count):
            rows = every_setting(oracle.space.by_name).astype(np.uint8)
        else:
            rows = oracle.draw(count // (1 if self._rounds == 1 else 4), self.random)
        for row in rows[: max(0, oracle.budget - len(oracle))]:
            if not np.isnan(oracle.try_asking(row)):
                self._surveyed[oracle.number(row)] = None

    def _numbers(self) -> Ints:
        earlier = self.random.permutation(np.setdiff1d(np.arange(len(self.oracle)), list(self._surveyed)))
        room = int(SHARE_OF_EARLIER * len(self._surveyed)) if len(self._surveyed) >= ENOUGH_EXAMPLES else MOST_ROWS
        return np.array([*self._surveyed, *earlier[:room]], dtype=np.int64)

    def _searched(self) -> Hypothesis:
        """From a constant, and from each of the other learners' trees."""
        oracle, numbers = self.oracle, self._numbers()
        rows, answers = oracle.settings(numbers), oracle.answers[numbers]
        lowest, span = answers.min(), np.ptp(answers) or 1.0
        bounds = (-np.inf, np.inf) if oracle.box.numeric else (-lowest / span, (1 - lowest) / span)
        fitter = Fitter((answers - lowest) / span, bounds)
        inputs = self.relevance.inputs.tolist() if self._rounds else np.flatnonzero(np.ptp(rows, axis=0)).tolist()
        pool = [leaf for number in inputs for leaf in conditions_on(number, oracle.space.domains[number])]
        exact = (oracle.precision.tolerance / span / 100) ** 2
        # The Bayesian information criterion. A few settings that are all that there are cannot be overfitted.
        worth = max(len(rows), MOST_ROWS * oracle.every_setting_tried)
        values, leaf_cost = LeafReader(pool)(rows), 2 * math.log(worth + 1) / worth
        search = LocalSearch(fitter, pool, values, self.degree, self.shared, exact, leaf_cost, self.random)
        slots = LEAVES_AN_INPUT * len(inputs) + 2 if self.shared else len(inputs)
        constant = Hypothesis(Draft.constant(0, [answers.mean()]).layout().flat, ())
        starts = [self._as_fit(tree, rows, slots, lowest, span) for tree in (constant, *self.starts)]
        starts = [fitter.fitted(fit, 0) for fit in starts if len(fit.slots_read) <= slots]
        small = [fit for fit in starts if len(fit.draft.layout().flat.tables) <= MOST_ENTRIES]
        refitted = (fitter.fitted(fit, FULL_STEPS) for fit in small) if self.fixed else [search.best_from(small)]
        best = min([*starts, *refitted], key=search.cost)
        best.draft.tables[best.draft.root] = lowest + span * best.draft.tables[best.draft.root]
        return Hypothesis(best.draft.layout().flat, best.leaves)

    def _as_fit(self, tree: Hypothesis, rows: Bits, slots: int, lowest: float, span: float) -> Fit:
        """With only the leaves that it reads, then spare slots, and a root of its own in the fitter's units."""
        flat, old = tree.flat, Draft.from_flat(tree.flat)
        read = old.leaves(old.root)
        leaves = [Leaf.rank(node) if tree.leaves is None else tree.leaves[node] for node in read]
        leaves += [Leaf.rank(0, int(self.oracle.sizes[0]))] * (slots - len(read))
        node_of = dict(zip(read, range(len(read)), strict=True)) | {
            gate: gate - flat.inputs + len(leaves) for gate in old.parents
        }
        parents = {node_of[gate]: tuple(map(node_of.__getitem__, each)) for gate, each in old.parents.items()}
        draft = Draft(
            len(leaves), parents, {node_of[gate]: table for gate, table in old.tables.items()}, node_of[old.root]
        )
        draft.root = draft.add([draft.root], (np.array([[0.0, 1.0]]) - lowest) / span)
        return Fit(draft, tuple(leaves), LeafReader(leaves)(rows))
