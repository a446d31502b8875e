"""What is read off a set of posterior draws."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.trees.propagation import FlatTree, backward, forward

ROWS_AT_ONCE = 2048


def rate_blocks(trees: Sequence[FlatTree], settings: Ints) -> Iterator[tuple[slice, Floats]]:
    """P(outcome) as (draws, rows), for one block of the rows after another."""
    for start in range(0, max(len(settings), 1), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        block = np.ascontiguousarray(settings[rows].T, dtype=np.float64)
        rates = np.empty((len(trees), block.shape[1]))
        for draw, tree in enumerate(trees):
            rates[draw] = forward(tree, block)[-1]
        yield rows, rates.clip(0, 1, out=rates)


def rates_of(trees: Sequence[FlatTree], settings: Ints) -> Floats:
    return np.concatenate([rates for _, rates in rate_blocks(trees, settings)], axis=1)


def average_effects(trees: Sequence[FlatTree]) -> Floats:
    """(draws, inputs): the change in P(outcome) when an input goes on, the others being on half of the time."""
    halves = np.full((trees[0].inputs, 1), 0.5)
    return np.array([backward(tree, forward(tree, halves))[: tree.inputs, 0] for tree in trees])


def inputs_read(trees: Sequence[FlatTree]) -> Floats:
    """(draws, inputs): 1 where a draw's tree reads the input."""
    read = np.zeros((len(trees), trees[0].inputs))
    for draw, tree in enumerate(trees):
        read[draw, tree.parents[tree.parents < tree.inputs]] = 1
    return read


def inputs_under(tree: FlatTree) -> list[frozenset[int]]:
    """For each gate, the inputs that reach it."""
    under = [frozenset([node]) for node in range(tree.inputs)]
    for parents in np.split(tree.parents, tree.parent_start[1:-1]):
        under.append(frozenset().union(*(under[parent] for parent in parents)))
    return under[tree.inputs :]


def most_typical(trees: Sequence[FlatTree]) -> int:
    """The draw that differs least from the others, above all in the inputs that it reads, then in its subtrees."""
    read, subtrees = inputs_read(trees), [inputs_under(tree) for tree in trees]
    seen = Counter(subtree for each in subtrees for subtree in each)
    agreement = [sum(seen[subtree] / len(trees) - 0.5 for subtree in each) for each in subtrees]
    return int(np.argmax(4 * read @ (read.mean(axis=0) - 0.5) + agreement))


def spread(rates: Floats) -> float:
    """The root mean square, over settings, of the standard deviation of (draws, settings) rates."""
    return float(np.sqrt(rates.var(axis=0).mean()))
