"""A set of trees drawn from a posterior, and what is read off them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.propagation import FlatTree, forward

ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class TreeDraws:
    """Each of `trees` gives a rate or a score, from the `leaves` whose numbers are its entry of `reads`.

    A leaf's input is one of `inputs`, or the next number for the time. The draws come chain after chain.
    """

    inputs: int
    leaves: tuple[Leaf, ...]
    reads: tuple[Ints, ...]
    trees: tuple[FlatTree, ...]

    @classmethod
    def of(cls, inputs: int, drawn: Sequence[tuple[FlatTree, Sequence[Leaf]]]) -> TreeDraws:
        numbers: dict[Leaf, int] = {}
        reads = [np.array([numbers.setdefault(leaf, len(numbers)) for leaf in leaves], np.int64) for _, leaves in drawn]
        return cls(inputs, tuple(numbers), tuple(reads), tuple(tree for tree, _ in drawn))

    def __len__(self) -> int:
        return len(self.trees)

    def leaves_of(self, draw: int) -> list[Leaf]:
        return [self.leaves[number] for number in self.reads[draw].tolist()]

    def take(self, draws: Sequence[int] | Ints) -> TreeDraws:
        """These draws, with only the leaves that they read."""
        kept = np.unique(np.concatenate([self.reads[at] for at in draws]))
        reads, leaves = (
            (np.searchsorted(kept, self.reads[at]) for at in draws),
            (self.leaves[at] for at in kept.tolist()),
        )
        return TreeDraws(self.inputs, tuple(leaves), tuple(reads), tuple(self.trees[at] for at in draws))

    def thinned(self, most: int) -> TreeDraws:
        return self.take(evenly_spaced(len(self), most))

    def outputs(self, settings: Ints) -> Floats:
        """(draws, rows). Without a last column for the epoch, the settings are taken at the end of the study."""
        return np.concatenate([block for _, block in self.blocks(settings)], axis=1)

    def blocks(self, settings: Ints) -> Iterator[tuple[slice, Floats]]:
        """`outputs` for one block of the rows after another."""
        for start in range(0, max(len(settings), 1), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            values, outputs = self.leaf_values(settings[rows]), np.empty((len(self), len(settings[rows])))
            for draw, (tree, reads) in enumerate(zip(self.trees, self.reads, strict=True)):
                outputs[draw] = forward(tree, values[reads])[-1]
            yield rows, outputs

    def leaf_values(self, settings: Ints) -> Floats:
        """(leaves, rows)."""
        values = np.empty((len(self.leaves), len(settings)))
        for number, (leaf, table) in enumerate(zip(self.leaves, self._tables, strict=True)):
            values[number] = table[settings[:, leaf.input]] if leaf.input < settings.shape[1] else table[-1]
        return values

    @cached_property
    def uses(self) -> Ints:
        """(draws, inputs and the time): how many leaves of each draw read each."""
        inputs = np.array([leaf.input for leaf in self.leaves], np.int64)
        read = (
            reads[tree.parents[tree.parents < tree.inputs]] for tree, reads in zip(self.trees, self.reads, strict=True)
        )
        return np.array([np.bincount(inputs[each], minlength=self.inputs + 1) for each in read])

    @cached_property
    def relevance(self) -> Floats:
        """The share of the draws that read each input."""
        return np.asarray((self.uses[:, :-1] > 0).mean(axis=0))

    @cached_property
    def subtrees(self) -> list[set[frozenset[int]]]:
        """For each draw, the sets of inputs that reach one of its gates."""
        return [set(inputs_under(tree, self.leaves_of(draw))) - {frozenset()} for draw, tree in enumerate(self.trees)]

    def most_typical(self) -> int:
        """The draw that differs least from the others, above all in the inputs that it reads, then in its subtrees."""
        read, seen = self.uses > 0, Counter(subtree for each in self.subtrees for subtree in each)
        agreement = [sum(sorted(seen[subtree] / len(self) - 0.5 for subtree in each)) for each in self.subtrees]
        return int(
            np.argmax(4 * read @ (read.mean(axis=0) - 0.5) + agreement - self.uses.sum(axis=1) + read.sum(axis=1))
        )

    @cached_property
    def _tables(self) -> list[Floats]:
        return [np.array(leaf.values, dtype=np.float64) for leaf in self.leaves]


def inputs_under(tree: FlatTree, leaves: Sequence[Leaf]) -> list[frozenset[int]]:
    """For each gate, the inputs that reach it."""
    under, starts, parents = (
        [frozenset([leaf.input]) for leaf in leaves],
        tree.parent_start.tolist(),
        tree.parents.tolist(),
    )
    for first, last in pairwise(starts):
        under.append(frozenset().union(*(under[parent] for parent in parents[first:last])))
    return under[tree.inputs :]


def evenly_spaced(draws: int, most: int) -> Ints:
    return np.linspace(0, draws - 1, min(draws, most)).astype(int)


def spread(draws: Floats) -> float:
    """The root mean square, over settings, of the standard deviation of (draws, settings) predictions."""
    return float(np.sqrt(draws.var(axis=0).mean()))
