"""Passes over the cells: a node's value in each, and its effect on the outcome.

They do for a chain's nodes what `scm.trees.propagation` does for a finished tree, but one path at a time and in the
chain's own precision. `values` is (nodes, cells).
"""

from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.mcmc.kernels import Reals, kernel, on_stack
from ppltrees.trees.noisy.mcmc.nodes import ENTRIES, NONE, OUTCOME, Nodes, position_of
from ppltrees.trees.noisy.mcmc.structure_prior import MAX_DEGREE

Plane = tuple[float, float, float, float]


@kernel
def _plane(table: Floats, start: Any, like: Reals) -> Plane:
    """Four entries as the coefficients of 1, the second parent, the first, and their product."""
    real, rise = like.dtype.type, table[start + 1] - table[start]
    twist = table[start + 3] - table[start + 2] - rise
    return real(table[start]), real(rise), real(table[start + 2] - table[start]), real(twist)  # type: ignore[return-value]


@kernel
def _at(plane: Plane, first: float, second: float) -> float:
    return plane[0] + plane[1] * second + (plane[2] + plane[3] * second) * first


@kernel
def evaluate(table: Floats, parents: Ints, degree: int, values: Reals, scale: Reals, out: Reals) -> None:
    """`scale` times the table's value at the first `degree` of `parents`."""
    real, start = out.dtype.type, np.int64(0)
    last = values[parents[degree - 1] if degree else OUTCOME]
    if degree < 2:
        base, rise = real(table[0]), real(table[degree] - table[0])
        for cell in range(len(out)):
            out[cell] = scale[cell] * (base + rise * last[cell])
        return
    other, low = values[parents[degree - 2]], _plane(table, start, out)
    if degree == 2:
        for cell in range(len(out)):
            out[cell] = scale[cell] * _at(low, other[cell], last[cell])
        return
    third, high = values[parents[degree - 3]], _plane(table, start + 4, out)
    if degree == 3:
        for cell in range(len(out)):
            off, on = _at(low, other[cell], last[cell]), _at(high, other[cell], last[cell])
            out[cell] = scale[cell] * (off + (on - off) * third[cell])
        return
    first, upper_low, upper_high = values[parents[0]], _plane(table, start + 8, out), _plane(table, start + 12, out)
    for cell in range(len(out)):
        pair = other[cell], last[cell]
        off, on, upper_off, upper_on = _at(low, *pair), _at(high, *pair), _at(upper_low, *pair), _at(upper_high, *pair)
        corners = off, on - off, upper_off - off, upper_on - upper_off - on + off
        out[cell] = scale[cell] * _at(corners, first[cell], third[cell])


@kernel
def evaluate_gate(nodes: Nodes, gate: int, values: Reals, ones: Reals) -> None:
    evaluate(nodes[gate].table[:], nodes[gate].parents[:], nodes[gate].degree, values, ones, values[gate])


@kernel
def refresh(nodes: Nodes, gate: int, values: Reals, ones: Reals) -> None:
    """Recompute `gate` and those that it feeds."""
    while gate != NONE:
        evaluate_gate(nodes, gate, values, ones)
        gate = nodes[gate].child


@kernel
def pass_effect(nodes: Nodes, node: int, values: Reals, of_child: Reals, out: Reals) -> None:
    """The effect of `node` on the outcome, from that of its child, by the chain rule."""
    child, position = nodes[nodes[node].child], position_of(nodes, node)
    slopes, others = on_stack(ENTRIES, np.float64), on_stack(MAX_DEGREE, np.int64)
    degree = child.degree - 1
    bit = 1 << (degree - position)
    for entry in range(1 << degree):
        off = (entry & ~(bit - 1)) << 1 | entry & (bit - 1)
        slopes[entry] = child.table[off | bit] - child.table[off]
    for each in range(degree):
        others[each] = child.parents[each + (each >= position)]
    evaluate(slopes, others, degree, values, of_child, out)


@kernel
def depth_of(nodes: Nodes, node: int) -> int:
    depth = 0
    while node != OUTCOME:
        node, depth = nodes[node].child, depth + 1
    return depth


@kernel
def find_effect(nodes: Nodes, node: int, values: Reals, effects: Reals) -> int:
    """Work out the change in the outcome when `node` goes from off to on. Returns the row of `effects` that has it.

    Row d of `effects` is for a node at depth d, so the first row, the outcome's own, is all ones.
    """
    depth = depth_of(nodes, node)
    for level in range(1, depth + 1):
        above = node
        for _ in range(depth - level):
            above = nodes[above].child
        pass_effect(nodes, above, values, effects[level - 1], effects[level])
    return depth
