"""The compiled passes behind `propagation`, which describes them. Only they need numba."""

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled

# The fields of a FlatTree.
Arrays = tuple[int, Ints, Ints, Ints, Floats]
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
        for position in range(len(parents) - 1, -1, -1):
            size //= 2
            for entry in range(size):
                folded[entry] = _blend(source[2 * entry], source[2 * entry + 1], values[parents[position], row])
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
def forward(tree: Arrays, settings: Floats) -> Floats:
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
def backward(tree: Arrays, values: Floats) -> Floats:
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
def table_gradient(tree: Arrays, values: Floats, effects: Floats) -> Floats:
    """The derivative of P(target) by each entry of the tables: (entries, rows)."""
    inputs, starts, parents, entries, tables = tree
    gradient = np.empty((len(tables), values.shape[1]))
    for gate in range(len(starts) - 1):
        own = gradient[entries[gate] : entries[gate + 1]]
        setting_weights(parents[starts[gate] : starts[gate + 1]], values, effects[inputs + gate], own)
    return gradient


@compiled
def peak_sizes(tree: Arrays) -> Floats:
    """The size of each node's greatest causal effect. The tree must be in normal form."""
    inputs, starts, parents, entries, tables = tree
    peaks = np.zeros(inputs + len(starts) - 1)
    peaks[-1] = 1.0
    for gate in range(len(starts) - 2, -1, -1):
        first, size = entries[gate], entries[gate + 1] - entries[gate]
        step = size
        for link in range(starts[gate], starts[gate + 1]):
            step //= 2
            steepest = 0.0
            for entry in range(size):
                steepest = max(steepest, abs(tables[first + (entry | step)] - tables[first + entry]))
            peaks[parents[link]] = steepest * peaks[inputs + gate]
    return peaks
