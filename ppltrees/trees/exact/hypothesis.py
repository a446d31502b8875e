"""What the learners hand back, and what the loop around them asks of each."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from ppltrees.base.arrays import Bits, Floats
from ppltrees.scm.trees.leaves import Leaf, LeafReader
from ppltrees.scm.trees.propagation import FlatTree, target_probability


class Hypothesis(NamedTuple):
    """A tree whose root holds the answers themselves. Without `leaves`, its leaves are on/off inputs in order."""

    flat: FlatTree
    leaves: tuple[Leaf, ...] | None = None

    def predict(self, codes: Bits) -> Floats:
        return target_probability(self.flat, codes if self.leaves is None else LeafReader(self.leaves)(codes).T)

    @property
    def inputs_read(self) -> list[int]:
        nodes = self.flat.parents[self.flat.parents < self.flat.inputs].tolist()
        return sorted(set(nodes if self.leaves is None else (self.leaves[node].input for node in nodes)))


class Learner(Protocol):
    def learn(self, counterexample: int | None = None) -> bool:
        """Work until the learner knows of no fault in its tree. False if it gives up."""

    def tree(self) -> Hypothesis:
        """Its tree as it stands, finished or not."""
