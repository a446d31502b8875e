"""One round of every move."""

import math

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.trees.noisy.mcmc.chain import (
    CHILD,
    DEGREE,
    LOG_PRIOR,
    NONE,
    PARENTS,
    SHARES,
    Chain,
    free_slot,
    from_the_top,
    refresh,
    relink,
)
from ppltrees.trees.noisy.mcmc.structure_moves import BY_SIZE, exchange, regraft
from ppltrees.trees.noisy.mcmc.table_moves import update_shares, update_table
from ppltrees.trees.noisy.mcmc.table_prior import draw_gate, gate_log_prior

WIDE_SHARE = 0.25
# Whole subtrees come and go this often, beside regrafts. Without that, one that does nothing would linger.
SUBTREE_SHARE = 0.25


@compiled
def sweep(
    chain: Chain, random: np.random.Generator, weights: Floats, rounds: int, regrafts: float, climb: bool
) -> float:
    """In each round every table moves, and each node is regrafted with chance `regrafts`. Returns the log likelihood.

    Nodes are drawn at random, as many as there are, because a regraft changes which slots hold gates.
    """
    links, fit = chain.links, 0.0
    outcome, inputs = len(links) - 1, len(links) // 2
    for _ in range(rounds):
        for _ in range(outcome):
            if random.random() >= regrafts:
                continue
            node, whole = int(random.random() * outcome), random.random() < SUBTREE_SHARE / 2
            if whole:
                node = _grow_subtree(chain, random) if random.random() < 0.5 else _some_gate(links, random)
            if node != NONE and (whole or node < inputs or links[node, CHILD] not in (NONE, outcome)):
                absent = _absence(links, weights, node) if whole or node < inputs else -math.inf
                if not whole or absent > -math.inf:
                    regraft(chain, random, weights, node, not whole and random.random() < WIDE_SHARE, absent)
                if whole and links[node, CHILD] == NONE:
                    for each in from_the_top(links, node):
                        links[each, CHILD], links[each, DEGREE] = NONE, 0
            node = int(random.random() * outcome)
            if node < inputs and links[node, CHILD] != NONE:
                exchange(chain, random, node)
        for gate in range(inputs, outcome + 1):
            if links[gate, DEGREE] or gate == outcome:
                fit = update_table(chain, random, gate, climb)
        update_shares(links, chain.tables, random)
    return fit


@compiled
def _absence(links: Ints, weights: Floats, top: int) -> float:
    """The log prior of the tree without `top`, against one with it.

    For a gate it includes the chances that `_grow_subtree` makes this subtree and that `_some_gate` picks it.
    """
    inputs, size, read, gates = len(links) // 2, 0, 0, 0
    for node in from_the_top(links, top):
        size += node < inputs
        if links[node, DEGREE] > 2:
            return -math.inf
    for node in range(len(links) - 1):
        read += node < inputs and (links[node, CHILD] != NONE or node == top)
        gates += links[node, DEGREE] > 0
    read -= size
    absent = weights[BY_SIZE, read] - weights[BY_SIZE, read + size]
    if size > 1:
        absent += math.log((gates + (links[top, CHILD] == NONE and read > 0)) / (size * (size - 1)))
        for placed in range(size):
            absent += math.log((placed + 1) / ((inputs - read - placed) * max(1, 2 * placed - 1)))
    return float(absent)


@compiled
def _some_gate(links: Ints, random: np.random.Generator) -> int:
    chosen, seen = NONE, 0
    for gate in range(len(links) - 1):
        if links[gate, DEGREE]:
            seen += 1
            chosen = gate if random.random() * seen < 1 else chosen
    return chosen


@compiled
def _grow_subtree(chain: Chain, random: np.random.Generator) -> int:
    """A loose subtree of two-parent gates on idle inputs, with every shape as likely and tables from the prior."""
    links, tables, values, _, _, _ = chain
    inputs, idle, size = len(links) // 2, 0, 1 + int(1 / (1 - random.random()))
    for node in range(inputs):
        idle += links[node, CHILD] == NONE
    if size > idle:
        return NONE
    nodes, top = np.empty(2 * size, np.int64), NONE
    for placed in range(size):
        leaf = top
        while leaf == top or links[leaf, CHILD] != NONE:
            leaf = int(random.random() * inputs)
        nodes[max(0, 2 * placed - 1)] = leaf
        if placed == 0:
            top = leaf
            continue
        beside, gate = nodes[int(random.random() * (2 * placed - 1))], free_slot(links)
        if beside == top:
            top = gate
        else:
            relink(links, beside, gate)
        nodes[2 * placed], links[gate, DEGREE], links[gate, PARENTS], links[gate, PARENTS + 1] = gate, 2, beside, leaf
        links[beside, CHILD] = links[leaf, CHILD] = gate
        draw_gate(random, links[gate, DEGREE], tables[-1, SHARES:], tables[gate])
        tables[gate, LOG_PRIOR] = gate_log_prior(tables[gate], links[gate, DEGREE], tables[-1, SHARES:])
        refresh(links, tables, values, gate)
    return top
