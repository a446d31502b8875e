"""The mutable tree that one Markov chain holds, and the edits that moves are made of.

The tree is an array of `NODE` records. The first is the outcome, which reads one node or none. Any other is a leaf,
a gate or free. Gates stay in normal form: when a move stretches a table past 0 and 1, `settle` rescales it and hands
the stretch on to the gate below. So a move may reshape a gate freely, and fails only if a rate of the outcome
leaves (0, 1).
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.mcmc.kernels import YES, kernel, on_stack
from ppltrees.trees.noisy.mcmc.structure_prior import MAX_DEGREE
from ppltrees.trees.noisy.mcmc.table_prior import TablePrior, ends_log_prior, gate_log_prior

ENTRIES = 1 << MAX_DEGREE
OUTCOME, NONE = cast(int, np.int64(0)), cast(int, np.int64(-1))
NODE = np.dtype(
    [
        ("child", np.int64),
        # A gate: how many nodes it reads, which ones, its P(on) with the last of them fastest, and that table's prior.
        ("degree", np.int64),
        ("parents", np.int64, MAX_DEGREE),
        ("table", np.float64, ENTRIES),
        ("log_prior", np.float64),
        # A leaf: its input, and the two levels that define its condition.
        ("input", np.int64),
        ("low", np.int64),
        ("high", np.int64),
    ]
)
Nodes = Any


class Place(NamedTuple):
    """Where a loose node can go: as one more parent of the gate `node` if it `joins`, else paired with it."""

    node: int
    joins: bool


def free_nodes(count: int) -> Nodes:
    nodes = np.zeros(count, NODE)
    nodes["child"] = nodes["input"] = NONE
    return nodes


@kernel
def free_slot(nodes: Nodes) -> int:
    slot = OUTCOME + 1
    while nodes[slot].degree or nodes[slot].input != NONE:
        slot += 1
    return slot


@kernel
def release(nodes: Nodes, node: int) -> None:
    nodes[node].child, nodes[node].input, nodes[node].degree = NONE, NONE, 0


@kernel
def position_of(nodes: Nodes, node: int) -> int:
    """Which parent of its child `node` is."""
    position = 0
    while nodes[nodes[node].child].parents[position] != node:
        position += 1
    return position


@kernel
def walk(nodes: Nodes, order: Ints) -> int:
    """List the outcome and all that feeds it, depth first. Returns how many there are."""
    # The nodes that wait their turn are stacked from the far end of `order`.
    order[-1], waiting, found = OUTCOME, 1, 0
    while waiting:
        node = order[found] = order[-waiting]
        found, waiting = found + 1, waiting - 1
        for position in range(nodes[node].degree):
            waiting += 1
            order[-waiting] = nodes[node].parents[position]
    return found


@kernel
def rescale(table: Floats, degree: int) -> tuple[float, float]:
    """Put a table in normal form, and return the least and greatest entry that it had."""
    low = high = table[0]
    for entry in range(1 << degree):
        low, high = min(low, table[entry]), max(high, table[entry])
    for entry in range(1 << degree):
        table[entry] = (table[entry] - low) / (high - low)
    return low, high


@kernel
def span_of(table: Floats, degree: int) -> float:
    low = high = table[0]
    for entry in range(1 << degree):
        low, high = min(low, table[entry]), max(high, table[entry])
    return float(high - low)


@kernel
def absorb(nodes: Nodes, node: int, off: float, on: float, out: Floats) -> None:
    """The table of the child of `node`, if what it read as `off` and `on` are now 0 and 1."""
    child = nodes[nodes[node].child]
    bit = 1 << (child.degree - 1 - position_of(nodes, node))
    for entry in range(1 << child.degree):
        share = on if entry & bit else off
        out[entry] = (1 - share) * child.table[entry & ~bit] + share * child.table[entry | bit]


@kernel
def settle(nodes: Nodes, prior: TablePrior, node: int, table: Floats, degree: int, keep: bool) -> float:
    """Put `table`, which is overwritten, in the place of `node` and restore normal form down to the outcome.

    Returns the table's log prior, plus the change in that of the others, plus the log Jacobian of the
    rescaling. Only with `keep` is the tree changed.
    """
    total = 0.0
    while True:
        if node == OUTCOME:
            low, high, log_prior = 0.0, 1.0, ends_log_prior(table, degree, prior.is_numeric)
        else:
            low, high = rescale(table, degree)
            if not high > low:
                return -math.inf
            log_prior = gate_log_prior(table, degree, prior.shares)
        if keep:
            for entry in range(1 << degree):
                nodes[node].table[entry] = table[entry]
            nodes[node].log_prior = log_prior
        total += log_prior
        if low == 0 and high == 1:
            return total
        # Each pair of the child's entries is stretched once, and this table's entries shrink, but for its two ends.
        child = nodes[node].child
        stretched = (1 << nodes[child].degree) // 2 - ((1 << degree) - 1)
        total += stretched * math.log(high - low) - nodes[child].log_prior
        absorb(nodes, node, low, high, table)
        node, degree = child, nodes[child].degree


@kernel
def relink(nodes: Nodes, old: int, new: int) -> None:
    """The child of `old` reads `new` instead."""
    child = nodes[old].child
    nodes[child].parents[position_of(nodes, old)] = new
    nodes[old].child, nodes[new].child = NONE, child


@kernel
def detach(nodes: Nodes, prior: TablePrior, node: int, centre: float, contrast: Floats) -> Place:
    """Cut `node` loose, leaving the tree as it was with `node` held at `centre`.

    Returns the place, and fills the `contrast`, with which `attach` would undo it.
    """
    gate, position, table = nodes[node].child, position_of(nodes, node), on_stack(ENTRIES, np.float64)
    degree = nodes[gate].degree - 1
    bit = 1 << (degree - position)
    for entry in range(1 << degree):
        off = (entry & ~(bit - 1)) << 1 | entry & (bit - 1)
        contrast[entry] = nodes[gate].table[off | bit] - nodes[gate].table[off]
        table[entry] = nodes[gate].table[off] + centre * contrast[entry]
    for later in range(position, degree):
        nodes[gate].parents[later] = nodes[gate].parents[later + 1]
    nodes[gate].degree, nodes[node].child = degree, NONE
    place, span = gate, span_of(table, degree) if degree else 1.0
    if degree == 1:
        place, span = nodes[gate].parents[0], table[1] - table[0]
        absorb(nodes, gate, table[0], table[1], table)
        relink(nodes, gate, place)
        release(nodes, gate)
        gate = nodes[place].child
    for entry in range(1 << degree):
        contrast[entry] /= span
    settle(nodes, prior, gate, table, nodes[gate].degree, YES)
    return Place(place, degree != 1)


@kernel
def widened(nodes: Nodes, place: Place, centre: float, contrast: Floats, out: Floats) -> int:
    """The table of a gate that reads what is at `place`, then a newcomer whose effect is `contrast`, and its degree."""
    degree = nodes[place.node].degree if place.joins else 1
    for entry in range(1 << degree):
        base = nodes[place.node].table[entry] if place.joins else float(entry)
        out[2 * entry] = base - centre * contrast[entry]
        out[2 * entry + 1] = base + (1 - centre) * contrast[entry]
    return int(degree + 1)


@kernel
def attach(nodes: Nodes, prior: TablePrior, node: int, place: Place, centre: float, contrast: Floats) -> None:
    gate, table = place.node, on_stack(ENTRIES, np.float64)
    degree = widened(nodes, place, centre, contrast, table)
    if not place.joins:
        gate = free_slot(nodes)
        relink(nodes, place.node, gate)
        nodes[gate].parents[0], nodes[place.node].child = place.node, gate
    nodes[gate].parents[degree - 1], nodes[gate].degree, nodes[node].child = node, degree, gate
    settle(nodes, prior, gate, table, degree, YES)
