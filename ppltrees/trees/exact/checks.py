"""Checks on examples that the learner has not used, and the error rate that they certify."""

import math

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.base.progress import report
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.oracle import Oracle

# Most runs check only one tree, so the first gets most of delta.
FIRST_SHARE_OF_DELTA = 0.9
# A mean error over fewer answers than this says too little.
FEWEST_FRESH = 16
# Where the box skips settings, this many times as many are drawn at most.
MOST_DRAWS_FOR_EACH_CHECK = 20


def mixed_density(rows: int, inputs: int, random: np.random.Generator) -> Bits:
    """All off, all on, then rows from nearly empty to nearly full: uniform rows never satisfy a wide AND."""
    reach = math.log(max(inputs, 2))
    density = 1 / (1 + np.exp(random.uniform(-reach, reach, (rows, 1))))
    density[:2] = np.array([[0.0], [1.0]])[:rows]
    return np.concatenate(
        [random.random((len(part), inputs)) < part for part in np.array_split(density, 1 + rows // 1024)]
    ).astype(np.uint8)


def may_be_draws(oracle: Oracle) -> bool:
    """Answers of only two whole values may be the passes and failures of a flaky box."""
    values = oracle.distinct_values()
    return not oracle.box.exact and len(values) <= 2 and bool((values == values.round()).all())


class Checks:
    """Each tree is checked on examples that no earlier tree has seen, and gets its own share of delta.

    The given `examples` go first. If they certify less than `epsilon`, drawn ones follow, unless they are a `sample`
    of a smooth box as in the paper: there a fault shows at nearly every setting.
    """

    def __init__(
        self, oracle: Oracle, examples: Bits, sample: bool, epsilon: float, delta: float, random: np.random.Generator
    ) -> None:
        self._oracle, self._unused, self._sample, self._random = oracle, examples, sample, random
        self._epsilon, self.delta = epsilon, delta
        self._trees_checked = 0
        self.passed, self.drawn = 0, not sample

    @property
    def wanted(self) -> int:
        """How many examples certify epsilon for the next tree."""
        return math.ceil(math.log(self._share(self._trees_checked + 1)) / math.log1p(-self._epsilon))

    @property
    def expected(self) -> int:
        """About how many experiments the next check takes."""
        return len(self._unused) if self._sample else max(self.wanted, len(self._unused))

    @property
    def certified(self) -> float:
        """A tree wrong on a larger share of examples than this would probably not have passed."""
        return 1 - self._share(self._trees_checked) ** (1 / self.passed) if self.passed else 1.0

    @property
    def distribution(self) -> str:
        if not self.drawn:
            return "inputs drawn like the examples"
        return "random inputs that can be run" if self._oracle.is_restricted else "uniformly random inputs"

    def first_failure(self, tree: Hypothesis) -> int | None:
        """The number of the first answer that contradicts the tree."""
        wanted, self.drawn = self.wanted, False
        self._trees_checked += 1
        if (position := self._first_wrong(tree, self._unused, len(self._unused))) is not None:
            wrong, self._unused = self._unused[position], self._unused[position + 1 :]
            return self._oracle.number(wrong)
        is_smooth = 2 * len(self._oracle.distinct_values()) > len(self._oracle)
        if self.passed >= wanted or (self._sample and is_smooth):
            return None
        self.drawn = True
        rows = self._oracle.draw(wanted * (MOST_DRAWS_FOR_EACH_CHECK if self._oracle.skipped else 1), self._random)
        position = self._first_wrong(tree, rows, wanted)
        return None if position is None else self._oracle.number(rows[position])

    def fresh_answers(self) -> list[int]:
        """The numbers of new examples on which to measure a tree's error, or none if too few are to be had."""
        oracle, known = self._oracle, len(self._oracle)
        rows = self._unused if len(self._unused) >= FEWEST_FRESH else oracle.draw(self.wanted, self._random)
        asked = [row for row in rows if len(oracle) < oracle.budget and not math.isnan(oracle.try_asking(row))]
        fresh = sorted({number for number in map(oracle.number, asked) if number >= known})
        return fresh if len(fresh) >= max(FEWEST_FRESH, len(asked) / 2) else []

    def _first_wrong(self, tree: Hypothesis, rows: Bits, enough: int) -> int | None:
        oracle, self.passed = self._oracle, 0
        # An old answer cannot vouch for a flaky box, so then each check is a run of its own.
        rerun = self.drawn and may_be_draws(oracle)
        for position, (row, predicted) in enumerate(zip(rows, tree.predict(rows), strict=True)):
            report("checks", self.passed, enough)
            if rerun and (known := oracle.known_number(row)) >= 0:
                oracle.repeat([known])
            if abs((answer := oracle.try_asking(row)) - predicted) > oracle.precision.tolerance:
                self.passed = 0
                return position
            self.passed += not math.isnan(answer)
            if self.passed == enough:
                break
        return None

    def _share(self, turn: int) -> float:
        """The shares add up to delta, however many trees are tried."""
        return self.delta * (FIRST_SHARE_OF_DELTA if turn == 1 else (1 - FIRST_SHARE_OF_DELTA) / (turn * (turn - 1)))
