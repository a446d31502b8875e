"""The forward and backward pass over a tree of binary gates.

Nodes are numbered leaves first, then gates in causal order, so the target is last. A gate's table lists
P(on) for its parents' settings, the last parent fastest. Arrays are (nodes, rows).
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled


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


Corners = tuple[float, float, float, float]


@compiled
def _corners(tables: Floats, start: int) -> Corners:
    return tables[start], tables[start + 1], tables[start + 2], tables[start + 3]


@compiled
def _blend(off: float, on: float, probability: float) -> float:
    return off * (1 - probability) + on * probability


@compiled
def _pair_output(table: Corners, first: float, second: float) -> float:
    return _blend(_blend(table[0], table[1], second), _blend(table[2], table[3], second), first)


@compiled
def _pair_slope(table: Corners, position: int, other: float) -> float:
    alone, partner = (table[1], table[2]) if position else (table[2], table[1])
    return _blend(alone - table[0], table[3] - partner, other)


@compiled
def gate_output(table: Floats, parents: Ints, values: Floats, out: Floats) -> None:
    """P(gate on) in each row, from the probabilities `values[parent]` of its independent parents."""
    if len(parents) == 2:
        first, second, low = values[parents[0]], values[parents[1]], _corners(table, 0)
        for row in range(len(out)):
            out[row] = _pair_output(low, first[row], second[row])
        return
    if len(parents) == 3:
        first, second, third = values[parents[0]], values[parents[1]], values[parents[2]]
        low, high = _corners(table, 0), _corners(table, 4)
        for row in range(len(out)):
            off, on = _pair_output(low, second[row], third[row]), _pair_output(high, second[row], third[row])
            out[row] = _blend(off, on, first[row])
        return
    folded = np.empty(len(table))
    for row in range(len(out)):
        size, source = len(table), table
        for parent in parents:
            size //= 2
            for entry in range(size):
                folded[entry] = _blend(source[entry], source[entry + size], values[parent, row])
            source = folded
        out[row] = source[0]


@compiled
def gate_slope(table: Floats, parents: Ints, position: int, values: Floats, out: Floats) -> None:
    """The change in P(gate on), in each row, when the parent at `position` goes from off to on."""
    if len(parents) == 2:
        other, corners = values[parents[1 - position]], _corners(table, 0)
        for row in range(len(out)):
            out[row] = _pair_slope(corners, position, other[row])
        return
    halves = table.reshape(1 << position, 2, -1)
    others = np.concatenate((parents[:position], parents[position + 1 :]))
    gate_output((halves[:, 1] - halves[:, 0]).ravel(), others, values, out)


@compiled
def setting_weights(parents: Ints, values: Floats, scale: Floats, out: Floats) -> None:
    """`scale` times the probability of each setting of the parents: `out` is (settings, rows)."""
    out[0] = scale
    size = 1
    for parent in parents[::-1]:
        on = values[parent]
        for entry in range(size):
            for row in range(len(scale)):
                out[entry + size, row] = out[entry, row] * on[row]
                out[entry, row] *= 1 - on[row]
        size *= 2


@compiled
def forward(tree: FlatTree, settings: Floats) -> Floats:
    """P(node on) for every node. `settings` is (inputs, rows): 0, 1 or an independent rate."""
    inputs, starts, parents, entries, tables = tree
    values = np.empty((inputs + len(starts) - 1, settings.shape[1]))
    for node in range(inputs):
        for row in range(settings.shape[1]):
            values[node, row] = settings[node, row]
    for gate in range(len(starts) - 1):
        first, last, start = starts[gate], starts[gate + 1], entries[gate]
        if last - first == 2:  # Without slices, which would cost more than the arithmetic of a few rows.
            left, right, corners = parents[first], parents[first + 1], _corners(tables, start)
            for row in range(settings.shape[1]):
                values[inputs + gate, row] = _pair_output(corners, values[left, row], values[right, row])
        else:
            gate_output(tables[start : entries[gate + 1]], parents[first:last], values, values[inputs + gate])
    return values


@compiled
def backward(tree: FlatTree, values: Floats) -> Floats:
    """Each node's causal effect on the target, by the chain rule. `values` comes from `forward`."""
    inputs, starts, parents, entries, tables = tree
    effects = np.zeros_like(values)
    effects[-1] = 1.0
    for gate in range(len(starts) - 2, -1, -1):
        first, last, start = starts[gate], starts[gate + 1], entries[gate]
        for position in range(last - first):
            parent = parents[first + position]
            if last - first == 2:
                other, corners = parents[last - 1 - position], _corners(tables, start)
                for row in range(values.shape[1]):
                    effects[parent, row] = _pair_slope(corners, position, values[other, row])
            else:
                gate_slope(tables[start : entries[gate + 1]], parents[first:last], position, values, effects[parent])
            for row in range(values.shape[1]):
                effects[parent, row] *= effects[inputs + gate, row]
    return effects


@compiled
def table_gradient(tree: FlatTree, values: Floats, effects: Floats) -> Floats:
    """The derivative of P(target) by each entry of `tree.tables`: (entries, rows)."""
    gradient = np.empty((len(tree.tables), values.shape[1]))
    for gate in range(len(tree.parent_start) - 1):
        parents = tree.parents[tree.parent_start[gate] : tree.parent_start[gate + 1]]
        entries = gradient[tree.table_start[gate] : tree.table_start[gate + 1]]
        setting_weights(parents, values, effects[tree.inputs + gate], entries)
    return gradient


@compiled
def peak_effects(tree: FlatTree) -> Floats:
    """Each node's causal effect of greatest size, with its sign. The tree must be in normal form."""
    peaks = np.zeros(tree.inputs + len(tree.parent_start) - 1)
    peaks[-1] = 1.0
    for gate in range(len(tree.parent_start) - 2, -1, -1):
        first, size = tree.table_start[gate], tree.table_start[gate + 1] - tree.table_start[gate]
        step = size
        for link in range(tree.parent_start[gate], tree.parent_start[gate + 1]):
            step //= 2
            steepest = 0.0
            for entry in range(size):
                slope = tree.tables[first + (entry | step)] - tree.tables[first + entry]
                if abs(slope) > abs(steepest):
                    steepest = slope
            peaks[tree.parents[link]] = steepest * peaks[tree.inputs + gate]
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
