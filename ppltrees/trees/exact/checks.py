"""Checks on examples that the learner has not used, and the error rate that they certify."""

import math

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.base.progress import report
from ppltrees.scm.trees.propagation import FlatTree, target_probability
from ppltrees.trees.exact.oracle import Oracle

FIRST_SHARE_OF_DELTA = 0.9
FEWEST_FRESH = 16


def mixed_density(rows: int, inputs: int, random: np.random.Generator) -> Bits:
    """All off, all on, then rows from nearly empty to nearly full: uniform rows never satisfy a wide AND."""
    reach = math.log(max(inputs, 2))
    density = 1 / (1 + np.exp(random.uniform(-reach, reach, (rows, 1))))
    density[:2] = np.array([[0.0], [1.0]])[:rows]
    return np.concatenate(
        [random.random((len(part), inputs)) < part for part in np.array_split(density, 1 + rows // 1024)]
    ).astype(np.uint8)


class Checks:
    """Each tree is checked on examples that no earlier tree has seen, and gets its own share of delta."""

    def __init__(
        self, oracle: Oracle, examples: Bits | None, epsilon: float, delta: float, random: np.random.Generator
    ) -> None:
        self._oracle, self._unused, self._random = oracle, examples, random
        self._epsilon, self.delta, self.drawn = epsilon, delta, examples is None
        self._trees_checked = 0
        self.passed = 0

    @property
    def wanted(self) -> int:
        """How many examples the next tree has to pass."""
        if self._unused is not None:
            return len(self._unused)
        return math.ceil(math.log(self._share(self._trees_checked + 1)) / math.log1p(-self._epsilon))

    @property
    def certified(self) -> float:
        """A tree wrong on a larger share of examples than this would probably not have passed."""
        return 1 - self._share(self._trees_checked) ** (1 / self.passed) if self.passed else 1.0

    def first_failure(self, tree: FlatTree) -> int | None:
        """The number of the first answer that contradicts the tree."""
        rows = self._draw(self.wanted) if self._unused is None else self._unused
        self._trees_checked, self.passed = self._trees_checked + 1, 0
        for row, predicted in zip(rows, target_probability(tree, rows), strict=True):
            report("checks", self.passed, len(rows))
            if abs(self._oracle.ask(row) - predicted) > self._oracle.precision.tolerance:
                self._unused = None if self._unused is None else self._unused[self.passed + 1 :]
                self.passed = 0
                return self._oracle.number(row)
            self.passed += 1
        return None

    def fresh_answers(self) -> list[int]:
        """The numbers of new examples on which to measure a tree's error, or none if too few are to be had."""
        rows, known = self._draw(self.wanted) if self._unused is None else self._unused, len(self._oracle)
        numbers = [self._oracle.number(row) for row in rows if len(self._oracle) < self._oracle.budget]
        fresh = sorted({number for number in numbers if number >= known})
        return fresh if len(fresh) >= max(FEWEST_FRESH, len(numbers) / 2) else []

    def _draw(self, rows: int) -> Bits:
        return self._random.integers(2, size=(rows, len(self._oracle.inputs)), dtype=np.uint8)

    def _share(self, turn: int) -> float:
        """The shares add up to delta, however many trees are tried."""
        return self.delta * (FIRST_SHARE_OF_DELTA if turn == 1 else (1 - FIRST_SHARE_OF_DELTA) / (turn * (turn - 1)))
