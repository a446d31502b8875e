"""The forward and backward pass over a tree of binary gates.

Nodes are numbered leaves first, then gates in causal order, so the target is last. A gate's table lists
P(on) for its parents' settings, the last parent fastest. Arrays are (nodes, rows).
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints

# Table entries times rows that NumPy gets through in about a tenth of a second, and the overhead of a call in rows.
WORK_WITHOUT_NUMBA, ROWS_THAT_A_CALL_COSTS = 30_000_000, 1000


class FlatTree(NamedTuple):
    """Gate g reads `parents[parent_start[g]:parent_start[g + 1]]`; its table is sliced the same way.

    `inputs` counts the leaves, which are the inputs of the pass. Only `forward` lets a node feed several gates.
    """

    inputs: int
    parent_start: Ints
    parents: Ints
    table_start: Ints
    tables: Floats


def flat_tree(inputs: int, parents: Sequence[Sequence[int]], tables: Sequence[Floats] | Floats) -> FlatTree:
    """`tables` has an array for each gate, or is those arrays joined."""
    degrees = np.fromiter(map(len, parents), np.int64, len(parents))
    joined = tables.ravel() if isinstance(tables, np.ndarray) else np.concatenate(tables)
    return FlatTree(
        inputs,
        np.concatenate(([0], degrees.cumsum())),
        np.fromiter(chain.from_iterable(parents), np.int64),
        np.concatenate(([0], (1 << degrees).cumsum())),
        joined.astype(np.float64),
    )


class _Loader:
    """Loading numba takes most of a second, so the first small passes of a process are done without it."""

    def __init__(self) -> None:
        self.work_left = WORK_WITHOUT_NUMBA

    @cached_property
    def kernels(self) -> ModuleType:
        from ppltrees.scm.trees import kernels

        self.work_left = 0
        return kernels


_loader = _Loader()


def forward(tree: FlatTree, settings: Floats) -> Floats:
    """P(node on) for every node. `settings` is (inputs, rows): 0, 1 or an independent rate."""
    _loader.work_left -= len(tree.tables) * (settings.shape[1] + ROWS_THAT_A_CALL_COSTS)
    values: Floats = (plain_forward if _loader.work_left > 0 else _loader.kernels.forward)(tree, settings)
    return values


def plain_forward(tree: FlatTree, settings: Floats) -> Floats:
    """The compiled pass in NumPy, equal to the last bit."""
    values = np.empty((tree.inputs + len(tree.parent_start) - 1, settings.shape[1]))
    values[: tree.inputs] = settings
    for gate in range(len(tree.parent_start) - 1):
        table = tree.tables[tree.table_start[gate] : tree.table_start[gate + 1], None]
        for parent in tree.parents[tree.parent_start[gate] : tree.parent_start[gate + 1]][::-1]:
            table = table[::2] * (1 - values[parent]) + table[1::2] * values[parent]
        values[tree.inputs + gate] = table[0]
    return values


def backward(tree: FlatTree, values: Floats) -> Floats:
    """Each node's causal effect on the target, by the chain rule. `values` comes from `forward`."""
    effects: Floats = _loader.kernels.backward(tree, values)
    return effects


def peak_effects(tree: FlatTree) -> Floats:
    """Each node's causal effect of greatest size, with its sign. The tree must be in normal form."""
    peaks = np.zeros(tree.inputs + len(tree.parent_start) - 1)
    peaks[-1] = 1.0
    for gate in reversed(range(len(tree.parent_start) - 1)):
        table = tree.tables[tree.table_start[gate] : tree.table_start[gate + 1]]
        for axis, parent in enumerate(tree.parents[tree.parent_start[gate] : tree.parent_start[gate + 1]]):
            slopes = np.diff(table.reshape(1 << axis, 2, -1), axis=1).ravel()
            peaks[parent] = slopes[np.abs(slopes).argmax()] * peaks[tree.inputs + gate]
    return peaks


def rows_at_once(tree: FlatTree) -> int:
    """As many rows as stay in the processor's cache."""
    return max(64, 2**16 // (tree.inputs + len(tree.parent_start)))


def target_probability(tree: FlatTree, rows: Ints | Floats) -> Floats:
    """P(target on) for (rows, leaves) values."""
    block, out = rows_at_once(tree), np.empty(len(rows))
    for start in range(0, len(rows), block):
        settings = np.ascontiguousarray(rows[start : start + block].T, dtype=np.float64)
        out[start : start + block] = forward(tree, settings)[-1]
    return out
