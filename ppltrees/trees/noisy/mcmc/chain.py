"""The mutable tree that one Markov chain holds, and the edits that moves are made of.

Nodes are the inputs, then slots for gates, then the outcome, which reads one node or none. Gates stay in
normal form: when a move stretches a table past 0 and 1, `settle` rescales it and hands the stretch on to the
gate below. So a move may reshape a gate freely, and fails only if a rate of the outcome leaves (0, 1).
"""

import math
from typing import NamedTuple, cast

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.scm.trees.propagation import gate_output, gate_slope
from ppltrees.trees.noisy.mcmc.table_prior import gate_log_prior, rates_log_prior

MAX_DEGREE = 4
ENTRIES = 1 << MAX_DEGREE
# Columns of `links`. After its entries, a row of `tables` has its log prior, and the last row the prior's shares.
CHILD, DEGREE, PARENTS = 0, 1, 2
LOG_PRIOR, SHARES = ENTRIES, ENTRIES + 1
NONE = -1
# numba would compile a function once more for each plain True or False that it is called with.
YES, NO = cast(bool, np.True_), cast(bool, np.False_)


class Chain(NamedTuple):
    """`values` is P(node on) in each cell. `effects` and `rows` are working space, a row of cells each."""

    links: Ints
    tables: Floats
    values: Floats
    effects: Floats
    rows: Floats
    cells: Floats


def start_chain(links: Ints, tables: Floats, settings: Bits, cells: Floats) -> Chain:
    """A chain at a copy of the given tree. `settings` is (inputs, cells)."""
    values, effects = (np.zeros((len(links), cells.shape[1])) for _ in range(2))
    values[: len(settings)] = settings
    chain = Chain(links.copy(), tables.copy(), values, effects, np.empty((4 + ENTRIES // 2, cells.shape[1])), cells)
    refresh_all(chain)
    return chain


def refresh_all(chain: Chain, top: int | None = None) -> None:
    """Recompute every gate that feeds `top`, by default the outcome."""
    for node in from_the_top(chain.links, len(chain.links) - 1 if top is None else top)[::-1]:
        if node >= len(chain.links) // 2:
            evaluate(chain.tables[node], parents_of(chain.links, node), chain.values, chain.values[node])


@compiled
def parents_of(links: Ints, node: int) -> Ints:
    return links[node, PARENTS : PARENTS + links[node, DEGREE]]


@compiled
def position_of(links: Ints, node: int) -> int:
    """Which parent of its child `node` is."""
    position = 0
    while links[links[node, CHILD], PARENTS + position] != node:
        position += 1
    return position


@compiled
def from_the_top(links: Ints, top: int) -> Ints:
    """`top` and all that feeds it, depth first."""
    order, stack = np.empty(len(links), np.int64), np.empty(len(links), np.int64)
    stack[0], waiting, found = top, 1, 0
    while waiting:
        waiting -= 1
        node = order[found] = stack[waiting]
        found += 1
        for position in range(links[node, DEGREE]):
            stack[waiting] = links[node, PARENTS + position]
            waiting += 1
    return order[:found]


@compiled
def evaluate(table: Floats, parents: Ints, values: Floats, out: Floats) -> None:
    if len(parents) > 1:
        gate_output(table[: 1 << len(parents)], parents, values, out)
        return
    parent, base = values[parents[0] if len(parents) else 0], table[0]
    rise = table[1] - base if len(parents) else 0.0
    for cell in range(len(out)):
        out[cell] = base + rise * parent[cell]


@compiled
def refresh(links: Ints, tables: Floats, values: Floats, node: int) -> None:
    """Recompute the gate `node` and those that it feeds."""
    while node != NONE:
        evaluate(tables[node], parents_of(links, node), values, values[node])
        node = links[node, CHILD]


@compiled
def pass_effect(links: Ints, tables: Floats, values: Floats, node: int, of_child: Floats, out: Floats) -> None:
    """The effect of `node` on the outcome, from that of its child."""
    child = links[node, CHILD]
    if child == NONE or links[child, DEGREE] == 1:
        rise = 1.0 if child == NONE else tables[child, 1] - tables[child, 0]
        for cell in range(len(out)):
            out[cell] = rise
        return
    table = tables[child, : 1 << links[child, DEGREE]]
    gate_slope(table, parents_of(links, child), position_of(links, node), values, out)
    for cell in range(len(out)):
        out[cell] *= of_child[cell]


@compiled
def effect_of(links: Ints, tables: Floats, values: Floats, effects: Floats, node: int) -> Floats:
    """The change in P(outcome), in each cell, when `node` goes from off to on. A row of `effects` holds it."""
    path, depth = np.empty(len(links), np.int64), 0
    path[0] = node
    while links[path[depth], CHILD] != NONE and links[path[depth], CHILD] != len(links) - 1:
        path[depth + 1] = links[path[depth], CHILD]
        depth += 1
    for level in range(depth, -1, -1):
        pass_effect(links, tables, values, path[level], effects[1 - level % 2], effects[level % 2])
    effect: Floats = effects[0]
    return effect


@compiled
def rescale(table: Floats, degree: int) -> tuple[float, float]:
    """Put a table in normal form, and return the least and greatest entry that it had."""
    low = high = table[0]
    for entry in range(1 << degree):
        low, high = min(low, table[entry]), max(high, table[entry])
    for entry in range(1 << degree):
        table[entry] = (table[entry] - low) / (high - low)
    return low, high


@compiled
def absorb(links: Ints, tables: Floats, node: int, off: float, on: float, out: Floats) -> None:
    """The table of the child of `node`, if what it read as `off` and `on` are now 0 and 1."""
    child = links[node, CHILD]
    bit = 1 << (links[child, DEGREE] - 1 - position_of(links, node))
    for entry in range(1 << links[child, DEGREE]):
        base = tables[child, entry & ~bit]
        out[entry] = base + (on if entry & bit else off) * (tables[child, entry | bit] - base)


@compiled
def settle(links: Ints, tables: Floats, node: int, table: Floats, degree: int, keep: bool) -> float:
    """Put `table`, which is overwritten, in the place of `node` and restore normal form down to the outcome.

    Returns the table's log prior, plus the change in that of the others, plus the log Jacobian of the
    rescaling. Only with `keep` is the tree changed.
    """
    total, shares = 0.0, tables[-1, SHARES:]
    while True:
        child, low, high = links[node, CHILD], 0.0, 1.0
        if child != NONE:
            low, high = rescale(table, degree)
            if not high > low:
                return -math.inf
        log_prior = rates_log_prior(table, degree) if child == NONE else gate_log_prior(table, degree, shares)
        if keep:
            for entry in range(1 << degree):
                tables[node, entry] = table[entry]
            tables[node, LOG_PRIOR] = log_prior
        total += log_prior
        if child == NONE:
            return total
        stretched = (1 << links[child, DEGREE]) // 2 - ((1 << degree) - 1)
        total += stretched * math.log(high - low) - tables[child, LOG_PRIOR]
        absorb(links, tables, node, low, high, table)
        node, degree = child, links[child, DEGREE]


@compiled
def relink(links: Ints, old: int, new: int) -> None:
    """The child of `old` reads `new` instead."""
    child = links[old, CHILD]
    links[child, PARENTS + position_of(links, old)] = new
    links[old, CHILD], links[new, CHILD] = NONE, child


@compiled
def free_slot(links: Ints) -> int:
    slot = len(links) // 2
    while links[slot, DEGREE]:
        slot += 1
    return slot


@compiled
def detach(links: Ints, tables: Floats, node: int, centre: float, contrast: Floats) -> tuple[int, bool]:
    """Cut `node` loose, leaving the tree as it was with `node` held at `centre`.

    Returns the place, and fills the `contrast`, with which `attach` would undo it.
    """
    gate, position, table = links[node, CHILD], position_of(links, node), np.empty(ENTRIES)
    degree = links[gate, DEGREE] - 1
    bit = 1 << (degree - position)
    for entry in range(1 << degree):
        off = (entry & ~(bit - 1)) << 1 | entry & (bit - 1)
        contrast[entry] = tables[gate, off | bit] - tables[gate, off]
        table[entry] = tables[gate, off] + centre * contrast[entry]
    for later in range(position, degree):
        links[gate, PARENTS + later] = links[gate, PARENTS + later + 1]
    links[gate, DEGREE], links[node, CHILD] = degree, NONE
    place, span = gate, 1.0
    if degree == 1:
        place, span = links[gate, PARENTS], table[1] - table[0]
        absorb(links, tables, gate, table[0], table[1], table)
        relink(links, gate, place)
        links[gate, DEGREE], gate = 0, links[place, CHILD]
    elif degree:
        low, high = rescale(table.copy(), degree)
        span = high - low
    for entry in range(1 << degree):
        contrast[entry] /= span
    settle(links, tables, gate, table, links[gate, DEGREE], YES)
    return place, degree != 1


@compiled
def widened(tables: Floats, place: int, joins: bool, degree: int, centre: float, contrast: Floats, out: Floats) -> None:
    """The table of a gate that reads `degree` nodes, and then a newcomer whose effect is `contrast`."""
    for entry in range(1 << degree):
        base = tables[place, entry] if joins else float(entry)
        out[2 * entry] = base - centre * contrast[entry]
        out[2 * entry + 1] = base + (1 - centre) * contrast[entry]


@compiled
def attach(links: Ints, tables: Floats, node: int, place: int, joins: bool, centre: float, contrast: Floats) -> None:
    """Make `node` a parent of the gate `place` if it `joins`, and else pair the two in a new gate."""
    degree, gate, table = links[place, DEGREE] if joins else 1, place, np.empty(ENTRIES)
    widened(tables, place, joins, degree, centre, contrast, table)
    if not joins:
        gate = free_slot(links)
        relink(links, place, gate)
        links[gate, PARENTS], links[place, CHILD] = place, gate
    links[gate, PARENTS + degree], links[gate, DEGREE], links[node, CHILD] = node, degree + 1, gate
    settle(links, tables, gate, table, degree + 1, YES)
