"""BuildTree, from Tadepalli and Russell (2021). Line numbers refer to the paper's Algorithms 2 and 3."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.errors import LimitError
from ppltrees.base.progress import report
from ppltrees.scm.trees.draft import Draft
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.oracle import Oracle

MAX_CANDIDATES = 2_000_000
# Line 10 wants the best context in the whole sample, but any is correct, so it looks at this many at a time.
CONTEXTS_AT_ONCE = 16
# Answers differ if they are this many rounding errors apart: an f-score sums the errors of four.
ROUNDING_MARGIN = 8
# A counterexample alone seldom refutes the wrong subtree, so a few more wrong answers join the sample with it.
WRONG_ANSWERS_ADDED = 4


def check_candidates(inputs: int, degree: int) -> None:
    if (candidates := sum(math.comb(inputs, size) for size in range(2, degree + 1))) > MAX_CANDIDATES:
        raise LimitError(
            f"BuildTree would try {candidates:,} subtrees, past its limit of {MAX_CANDIDATES:,}; "
            "lower max_degree or use the insertion method"
        )


def sample_size(inputs: int, degree: int, epsilon: float, delta: float, faithfulness: float) -> int:
    """Theorem 3, with the second term as its proof needs it. A tree has fewer gates than inputs."""
    gates = max(1, inputs - 1)
    distinguishing = gates / epsilon * math.log(2 * gates / delta)
    refuting = (math.log(2 * gates / delta) + degree * math.log(inputs)) / faithfulness
    return math.floor(max(distinguishing, refuting)) + 1


@dataclass(frozen=True, eq=False)
class Subtree:
    """A tree of the forest. `controls` holds the settings of its leaves that switch it off, then on."""

    node: int
    leaves: Ints
    controls: tuple[Bits, Bits]
    answers: tuple[float, float] = (0.0, 0.0)


class BuildTree:
    """Grows a forest from the inputs up. Run again after a counterexample, it is the conclusion's exact learner."""

    def __init__(
        self, oracle: Oracle, sample: Bits, degree: int, structure: Draft | None, history: list[tuple[int, Hypothesis]]
    ) -> None:
        self.oracle, self.degree, self.structure, self.history = oracle, degree, structure, history
        self.sample = sample[np.sort(np.unique(sample, axis=0, return_index=True)[1])]
        self.gates = Draft(oracle.count, {}, {}, oracle.count)
        self.forest: list[Subtree] = []

    def learn(self, counterexample: int | None = None) -> bool:
        """Build a tree from the sample, which a counterexample joins. False if no root is found."""
        if counterexample is not None and not self._extend_sample(counterexample):
            return False
        count, controls = self.oracle.count, (np.zeros(1, np.uint8), np.ones(1, np.uint8))
        self.gates = Draft(count, {}, {}, count)
        self.forest = [Subtree(node, np.array([node]), controls) for node in range(count)]  # Line 2
        found = self._search() if self.structure is None else self._follow(self.structure)
        self.history.append((len(self.oracle), self.tree()))
        return found

    def tree(self) -> Hypothesis:
        """The tree under the root or, short of one, the largest in the forest."""
        if self.gates.root in self.gates.parents and not self.forest:
            return Hypothesis(self.gates.layout().flat)
        draft = self.gates.copy()
        largest = max(self.forest, key=lambda subtree: len(subtree.leaves))
        if len(largest.leaves) == 1:
            draft.root = draft.add((), np.array([self.oracle.answers.mean()]))
        else:
            draft.root = draft.add([largest.node], np.array([largest.answers]))
        return Hypothesis(draft.layout().flat)

    def _search(self) -> bool:
        rejected: set[tuple[int, ...]] = set()
        while len(self.forest) > 1:  # Lines 3 and 18
            unused = set(self.forest)
            for parents in self._candidates():  # Lines 4 to 6
                name = tuple(parent.node for parent in parents)
                if name in rejected or not unused.issuperset(parents):  # Line 15
                    continue
                leaves = np.concatenate([parent.leaves for parent in parents])
                if self._explains_sample(leaves):  # Line 7
                    return self._finish(parents, np.zeros_like(self.sample[0]))  # Lines 8 and 9
                context = self._context(leaves)  # Lines 10 to 12
                if context is not None and self._passes_f_score(parents, context):  # Line 13
                    self._fill_cpt(parents, context)  # Lines 14 and 16
                    unused.difference_update(parents)
                else:
                    rejected.add(name)
            if len(unused) == len(self.forest):
                return False  # Line 19
        return self._finish(self.forest, self.sample[0])

    def _follow(self, structure: Draft) -> bool:
        """The paper's variant for a known structure: only the true candidates, and no f-score."""
        built = {subtree.node: subtree for subtree in self.forest}
        for gate in structure.order():
            parents = [built[parent] for parent in structure.parents[gate] if parent in built]
            if gate == structure.root:
                return self._finish(parents, self.sample[0])
            # The examples themselves are the contexts: line 10 finds none where they are zero under the gate.
            context = next((each for each in self.sample if self._differ(*self._extremes(parents, each))), None)
            if context is not None:
                built[gate] = self._fill_cpt(parents, context)
        return False

    def _candidates(self) -> list[tuple[Subtree, ...]]:
        report("BuildTree", self.oracle.count - len(self.forest), self.oracle.count - 1)
        subsets = [each for size in range(2, self.degree + 1) for each in combinations(self.forest, size)]
        return sorted(subsets, key=lambda parents: -sum(len(parent.leaves) for parent in parents))

    def _explains_sample(self, leaves: Ints) -> bool:
        for example in self.sample:
            alone = np.zeros_like(example)
            alone[leaves] = example[leaves]
            if self._differ(self.oracle.ask(example), self.oracle.ask(alone)):
                return False
        return True

    def _context(self, leaves: Ints) -> Bits | None:
        """An example in which zeroing the leaves changes the answer."""
        for start in range(0, len(self.sample), CONTEXTS_AT_ONCE):
            examples = self.sample[start : start + CONTEXTS_AT_ONCE]
            zeroed = examples.copy()
            zeroed[:, leaves] = 0
            answers = [(self.oracle.ask(x), self.oracle.ask(z)) for x, z in zip(examples, zeroed, strict=True)]
            best = max(range(len(answers)), key=lambda row: abs(answers[row][0] - answers[row][1]))
            if self._differ(*answers[best]):
                return examples[best]  # type: ignore[no-any-return]
        return None

    def _passes_f_score(self, parents: Sequence[Subtree], context: Bits) -> bool:
        """Equation 2: the parents' effects in each example are proportional to those in the context.

        The ratios are cross-multiplied, so that 0/0 says nothing and 1/0 is a violation.
        """
        reference = self._table(parents, context)
        low, high = int(reference.argmin()), int(reference.argmax())
        span = reference[high] - reference[low]
        if not self._differ(span, 0):
            return False
        for example in self.sample:
            settings = list(self._settings(parents, example))
            floor = self.oracle.ask(settings[low])
            rise = self.oracle.ask(settings[high]) - floor
            for setting, expected in zip(settings, reference - reference[low], strict=True):
                violation = (self.oracle.ask(setting) - floor) * span - rise * expected
                if self._differ(violation / (span + abs(rise)), 0):
                    return False
        return True

    def _fill_cpt(self, parents: Sequence[Subtree], context: Bits) -> Subtree:
        """Algorithm 3 for a latent node, which then replaces its parents in the forest."""
        answers, settings = self._table(parents, context), list(self._settings(parents, context))  # Lines 2 to 8
        low, high = int(answers.argmin()), int(answers.argmax())
        leaves = np.concatenate([parent.leaves for parent in parents])
        controls = settings[low][leaves], settings[high][leaves]  # Lines 10 and 11
        node = self._add_gate(parents, (answers - answers[low]) / (answers[high] - answers[low]))  # Lines 12 to 14
        subtree = Subtree(node, leaves, controls, (answers[low], answers[high]))
        self.forest = [*(each for each in self.forest if each not in parents), subtree]
        return subtree

    def _finish(self, parents: Sequence[Subtree], context: Bits) -> bool:
        """Algorithm 3 for the root, whose table is not rescaled."""
        self.gates.root = self._add_gate(parents, self._table(parents, context))
        self.forest = []
        return True

    def _add_gate(self, parents: Sequence[Subtree], table: Floats) -> int:
        return self.gates.add([parent.node for parent in parents], table.reshape(1, *(2,) * len(parents)))

    def _settings(self, parents: Sequence[Subtree], context: Bits) -> Iterator[Bits]:
        """The context with the parents set to each of their settings through their control inputs."""
        for values in product((0, 1), repeat=len(parents)):
            setting = context.copy()
            for parent, value in zip(parents, values, strict=True):
                setting[parent.leaves] = parent.controls[value]
            yield setting

    def _table(self, parents: Sequence[Subtree], context: Bits) -> Floats:
        return np.array([self.oracle.ask(setting) for setting in self._settings(parents, context)])

    def _extremes(self, parents: Sequence[Subtree], context: Bits) -> tuple[float, float]:
        answers = self._table(parents, context)
        return answers.min(), answers.max()

    def _differ(self, first: float, second: float) -> bool:
        return abs(first - second) > ROUNDING_MARGIN * self.oracle.precision.error

    def _extend_sample(self, counterexample: int) -> bool:
        """Add the counterexample and, as it alone may not refute a decoy, the answers predicted worst."""
        settings = self.oracle.settings()
        errors = np.abs(self.tree().predict(settings) - self.oracle.answers)
        wrong = [counterexample, *np.argsort(-errors)[: (errors > self.oracle.precision.tolerance).sum()]]
        known = {example.tobytes() for example in self.sample}
        added = [number for number in dict.fromkeys(wrong) if settings[number].tobytes() not in known]
        self.sample = np.vstack([settings[added[: 1 + WRONG_ANSWERS_ADDED]], self.sample])
        return bool(added) and len(self.history) <= 8 + 2 * self.oracle.count
