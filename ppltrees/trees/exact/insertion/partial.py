"""A tree that is exact on the inputs placed so far, while the others stay at their base values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.scm.trees.draft import Draft, Layout
from ppltrees.scm.trees.kernels import backward, forward, peak_sizes
from ppltrees.scm.trees.propagation import FlatTree, target_probability
from ppltrees.trees.exact.oracle import Answers

# Beside the tables, copies are fitted to the same answers with noise added. Their spread is the tables' error.
COPIES = 5
# A residual this many times its expected size is a contradiction. So few copies sometimes understate that size,
# and exact answers leave room for a wide margin.
SURPRISE_IF_ROUNDED, SURPRISE_IF_EXACT = 7.0, 60.0
# Predictions are measured again until their error is under this share of the largest answer.
PRECISION_GOAL = 2e-11

_NOISE = np.random.default_rng(0).standard_normal((COPIES, 4099)) * (np.arange(COPIES) > 0)[:, None]


def noisy_answers(oracle: Answers, numbers: Ints) -> Floats:
    """(copies, answers): the answers, then the same with noise the size of their rounding."""
    return oracle.answers[numbers] + oracle.precision.error * _NOISE[:, numbers % _NOISE.shape[1]]


def surprise(oracle: Answers) -> float:
    return SURPRISE_IF_ROUNDED if oracle.precision.rounded else SURPRISE_IF_EXACT


def precision_goal(oracle: Answers) -> float:
    return max(3 * oracle.precision.error, PRECISION_GOAL * oracle.precision.scale)


@compiled
def passes(tree: FlatTree, copies: Floats, settings: Floats) -> tuple[Floats, Floats]:
    """Values and causal effects, (copies, nodes, rows), for each copy of the tables."""
    shape = (len(copies), tree.inputs + len(tree.parent_start) - 1, settings.shape[1])
    values, effects = np.empty(shape), np.empty(shape)
    for copy in range(len(copies)):
        variant = FlatTree(tree.inputs, tree.parent_start, tree.parents, tree.table_start, copies[copy])
        upward = forward(variant, settings)
        downward = backward(variant, upward)
        for node in range(shape[1]):
            for row in range(shape[2]):
                values[copy, node, row], effects[copy, node, row] = upward[node, row], downward[node, row]
    return values, effects


def columns(rows: Bits) -> Floats:
    """(rows, inputs) settings as propagation takes them."""
    return np.ascontiguousarray(rows.T, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Partial:
    """One step of learning, linked to the step before. `evidence` numbers the answers that this step was fitted to.

    The draft is in normal form under a root of at most one parent, which carries the answers' scale.
    """

    draft: Draft
    base: Bits
    placed: Bits
    evidence: Ints
    previous: Partial | None = None

    @classmethod
    def start(cls, oracle: Answers, base: Bits) -> Partial:
        evidence = np.array([oracle.number(base)])
        return cls(
            Draft.constant(len(base), noisy_answers(oracle, evidence)[:, 0]), base, np.zeros_like(base), evidence
        )

    @cached_property
    def layout(self) -> Layout:
        return self.draft.layout()

    @cached_property
    def peaks(self) -> Floats:
        """The size of each node's largest effect on the target, by its place in the layout."""
        peaks: Floats = peak_sizes(self.layout.flat)
        return peaks.clip(1e-20 * float(peaks[self.layout.flat.parents].max(initial=0)))

    @cached_property
    def places(self) -> dict[int, int]:
        """Each node's place in the layout."""
        return {node: place for place, node in enumerate(self.layout.nodes)}

    @cached_property
    def children(self) -> Ints:
        """By place in the layout. The root is its own child."""
        flat, _, nodes = self.layout
        children = np.full(len(nodes), len(nodes) - 1)
        children[flat.parents] = np.arange(flat.inputs, len(nodes)).repeat(np.diff(flat.parent_start))
        return children

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.placed))

    @property
    def unplaced(self) -> Ints:
        return np.flatnonzero(self.placed == 0)

    def then(self, evidence: Sequence[int] | Ints = (), **changes: Draft | Bits) -> Partial:
        # Old steps are seldom read again, and there may be thousands.
        for name in ("layout", "peaks", "places", "children"):
            self.__dict__.pop(name, None)
        return replace(self, evidence=np.array(evidence, dtype=np.int64), previous=self, **changes)  # type: ignore[arg-type]

    def steps(self) -> Iterator[Partial]:
        """This step and those before it, latest first."""
        step: Partial | None = self
        while step is not None:
            yield step
            step = step.previous

    def at_base(self, rows: Bits) -> Bits:
        """The settings with every unplaced input put back to its base value."""
        return np.where(self.placed, rows, self.base)

    def predict(self, rows: Bits) -> tuple[Floats, Floats]:
        """Predictions, and the size of their error."""
        flat, copies, _ = self.layout
        each = np.stack([target_probability(flat._replace(tables=tables), rows) for tables in copies])
        return each[0], np.sqrt(np.square(each[1:] - each[0]).mean(axis=0))

    def contradicted_by(self, oracle: Answers, numbers: Sequence[int] | Ints) -> Ints:
        """Those of the answers already received that the tree gets wrong, in the order given."""
        rows = oracle.settings(numbers)
        misses = np.abs(oracle.answers[numbers] - target_probability(self.layout.flat, rows))
        doubtful = np.flatnonzero(misses > allowance(oracle, 0.0))
        return np.asarray(numbers)[doubtful[misses[doubtful] > allowance(oracle, self.predict(rows[doubtful])[1])]]

    def first_contradiction(self, oracle: Answers, rows: Bits) -> int | None:
        """Ask for the rows in turn, and return the number of the first answer that contradicts the tree."""
        least = float(allowance(oracle, 0.0))
        for row, predicted in zip(rows, target_probability(self.layout.flat, rows), strict=True):
            miss = abs(oracle.try_asking(row) - predicted)
            if miss > least and miss > allowance(oracle, self.predict(row[None])[1][0]):
                return oracle.number(row)
        return None

    def agrees(self, oracle: Answers, row: Bits) -> bool:
        return self.first_contradiction(oracle, row[None]) is None


def allowance(oracle: Answers, error: Floats | float) -> Floats:
    """How far an answer may be from a prediction whose own error is this."""
    return np.asarray(surprise(oracle) * np.hypot(oracle.precision.error, error))
