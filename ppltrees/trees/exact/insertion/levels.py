"""Insertion for inputs with levels, each of which enters the tree once.

The target is linear in the value of such an input's leaf. So the tree is learned from two levels of each input, and
every other level then takes one experiment.
"""

from __future__ import annotations

import math

import numpy as np

from ppltrees.base.arrays import Bits, Floats
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.normal_form import DUST, canonical
from ppltrees.scm.trees.probes import boundary_settings, no_wishes, steer
from ppltrees.scm.trees.propagation import FlatTree, target_probability
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.insertion.learner import Insertion
from ppltrees.trees.exact.oracle import Answers, Oracle
from ppltrees.trees.exact.relevance import boundary
from ppltrees.trees.exact.search import search_budget

# Each level of a placed input is tested in this many settings that expose it, since it may feed other gates too.
TESTS_OF_A_LEVEL = 3
# Settings at the boundaries with every level at random, for each input that is placed.
TESTS_OF_AN_INPUT = 8
# The search that rising logic gets is enough for this many settings of the inputs that look idle.
COMBINATIONS_IN_A_SHORT_SEARCH = 4


class LevelledInsertion:
    """`pairs` has the two levels of each input that stand for off and on."""

    def __init__(
        self,
        oracle: Oracle,
        examples: Bits,
        degree: int,
        shape: Draft | None,
        random: np.random.Generator,
        history: list[tuple[int, Hypothesis]],
    ) -> None:
        self.oracle, self.degree, self.shape, self.random, self.history = oracle, degree, shape, random, history
        self.examples = examples
        self.pairs = np.array([0 * oracle.sizes, oracle.sizes - 1], np.uint8)
        self._tried = {self.pairs.tobytes()}
        self._hints: list[Bits] = []
        self._tree = self._leaves_for(Draft.constant(oracle.count, [0.0]).layout().flat, {})
        self._insertion, self._fits_its_pairs = self._on_pairs(), False

    def learn(self, counterexample: int | None = None) -> bool:
        """A counterexample goes to the insertion learner if its two levels can express it, or else changes them."""
        if counterexample is None and not len(self._view):
            # An effect that the first and last levels do not show would otherwise be searched for at length.
            at_base = self._view.ask(self.pairs[0])
            self._tree = self._leaves_for(Draft.constant(self.oracle.count, [at_base]).layout().flat, {})
            distances = np.abs(self.oracle.answers - at_base)
            counterexample = int(distances.argmax()) if distances.max() > self.oracle.precision.tolerance else None
        while True:
            expressed = None
            if counterexample is not None:
                expressed = self._expressed(self.oracle.settings([counterexample])[0])
                if expressed is None and not self._start_again():
                    return False
            self._fits_its_pairs = self._insertion.learn(expressed)
            if not self._fits_its_pairs:
                return False
            self._measure_levels()
            if (counterexample := self._contradiction()) is None:
                return True

    def retry(self) -> bool:
        return not self._fits_its_pairs and self._insertion.retry()

    def tree(self) -> Hypothesis:
        return self._tree

    def _on_pairs(self) -> Insertion:
        oracle, pairs = self.oracle, self.pairs.copy()
        view = Answers(
            lambda bits: oracle.ask(np.where(bits, pairs[1], pairs[0])),
            0 * oracle.sizes + 2,
            oracle.budget,
            oracle.precision,
        )
        self._view = view
        return Insertion(view, self.examples[:0], self.degree, self.shape, self.random, [])

    def _measure_levels(self) -> None:
        flat, values = self._insertion.tree().flat, dict[int, Floats]()
        for number in self._insertion.tree().inputs_read:
            bits = steer(flat, np.full(2, number), no_wishes(flat, 2), 0.0, 1.0, self.random)[:1].repeat(2, axis=0)
            bits[:, number] = 0, 1
            off, on = target_probability(flat, bits)
            rows = np.tile(np.where(bits[0], self.pairs[1], self.pairs[0]), (self.oracle.sizes[number], 1))
            rows[:, number] = np.arange(len(rows))
            if len(rows) > 2:
                values[number] = (np.array(list(map(self.oracle.ask, rows))) - off) / (on - off)
        self._tree = self._leaves_for(flat, values)
        self.history.append((len(self.oracle), self._tree))

    def _leaves_for(self, flat: FlatTree, values: dict[int, Floats]) -> Hypothesis:
        """Each input's values are stretched to reach 0 and 1, and its gate makes up for that."""
        draft, leaves = Draft.from_flat(flat), [Leaf.rank(*each) for each in enumerate(self.oracle.sizes.tolist())]
        children = draft.children()
        for number, levels in values.items():
            leaves[number], off, on = Leaf.spanning(number, levels, levels[0])
            draft.stretch(children[number], number, np.array([off]), np.array([on]))
        return Hypothesis(canonical(draft.layout().flat, DUST).layout().flat, tuple(leaves))

    def _contradiction(self) -> int | None:
        oracle, (flat, leaves), read = self.oracle, self._tree, self._tree.inputs_read
        assert leaves is not None
        levelled = [number for number in read if oracle.sizes[number] > 2]
        exposed = np.repeat(levelled, TESTS_OF_A_LEVEL * oracle.sizes[levelled]).astype(np.int64)
        bits = steer(flat, exposed, no_wishes(flat, len(exposed)), 0.5, 0.5, self.random)
        bits = np.vstack([bits, boundary_settings(flat, self._spare_tests(read), self.random)])
        rows = oracle.draw(len(bits), self.random)
        for number in read:
            # Of the levels that count as off or as on, any will do.
            nearness = -np.abs(np.array(leaves[number].values) - bits[:, number, None])
            rows[:, number] = (nearness + 0.3 * self.random.random(nearness.shape)).argmax(axis=1)
        rows[np.arange(len(exposed)), exposed] = np.arange(len(exposed)) % oracle.sizes[exposed]
        rows = np.vstack([oracle.settings(), self.examples, rows])
        for row, predicted in zip(rows, self._tree.predict(rows), strict=True):
            if abs(oracle.try_asking(row) - predicted) > oracle.precision.tolerance:
                return oracle.number(row)
        return None

    def _spare_tests(self, read: list[int]) -> int:
        """Logic can hide inputs behind one combination of their levels, so the search grows with the combinations."""
        causes, unread = len(read), np.delete(self.oracle.sizes, read).tolist()
        if len(self.oracle.distinct_values()) > 2 * causes + 2:
            return TESTS_OF_AN_INPUT * (causes + 4)
        least, most = (search_budget(causes, len(unread), smooth=False, rising=rising) for rising in (True, False))
        return min(most, least * max(1, math.prod(unread) // COMBINATIONS_IN_A_SHORT_SEARCH))

    def _expressed(self, row: Bits) -> int | None:
        """The view's answer that is wrong as `row` is. If there is none, the pairs take up the levels to blame."""
        oracle, tree = self.oracle, self._tree
        assert tree.leaves is not None
        unread = ~np.isin(np.arange(oracle.count), tree.inputs_read)
        # The nearest setting that the pairs can express.
        leans_on = [
            abs(leaf.values[level] - leaf.values[on]) < abs(leaf.values[level] - leaf.values[off])
            for leaf, level, (off, on) in zip(tree.leaves, row, self.pairs.T, strict=True)
        ]
        bits = np.where(unread, row == self.pairs[1], leans_on).astype(np.uint8)
        twin = np.where(bits, self.pairs[1], self.pairs[0])

        def is_wrong(setting: Bits) -> bool:
            return bool(abs(oracle.try_asking(setting) - tree.predict(setting[None])[0]) > oracle.precision.tolerance)

        if is_wrong(twin):
            return self._view.number(bits)
        while not is_wrong(twin):
            number, row = boundary(row, twin, is_wrong)
            if unread[number]:
                self.pairs[1, number] = row[number]
            twin[number] = row[number]
        self._hints.append(row)
        return None

    def _start_again(self) -> bool:
        """False if these pairs have been tried, so that some input has to enter the tree more than once."""
        if self.pairs.tobytes() in self._tried:
            return False
        self._tried.add(self.pairs.tobytes())
        self._insertion = self._on_pairs()
        for row in self._hints:
            self._view.try_asking((row == self.pairs[1]).astype(np.uint8))
        return True
