"""Moves that change what the leaves read: one or two come or go, or one takes another input or condition."""

import math

import numpy as np

from ppltrees.base.arrays import Ints
from ppltrees.trees.noisy.mcmc.chain import Chain
from ppltrees.trees.noisy.mcmc.conditions import Columns, draw_condition, fill_leaf, ramp_log_prior
from ppltrees.trees.noisy.mcmc.kernels import kernel, on_stack
from ppltrees.trees.noisy.mcmc.likelihood import gain
from ppltrees.trees.noisy.mcmc.nodes import ENTRIES, NONE, OUTCOME, Nodes, absorb, free_slot, release
from ppltrees.trees.noisy.mcmc.passes import evaluate_gate, find_effect, refresh
from ppltrees.trees.noisy.mcmc.structure_prior import StructurePrior, leaves_log_prior
from ppltrees.trees.noisy.mcmc.table_prior import draw_gate, gate_log_prior

# An on/off input that is read already is seldom needed again, so it gets only this share of its turns.
REPEAT_SHARE = 0.25
EXCHANGES = 8


@kernel
def offer_chance(columns: Columns, uses: Ints, input: int) -> float:
    """The chance that an input, when its turn comes, is offered a new leaf."""
    if columns.levels[input] < 2:
        return 0.0
    return REPEAT_SHARE if uses[input] and columns.levels[input] == 2 else 1.0


@kernel
def new_leaf(chain: Chain, columns: Columns, random: np.random.Generator, input: int) -> int:
    """A loose leaf, with a condition from the prior."""
    leaf = free_slot(chain.nodes)
    low, high = draw_condition(columns, input, random)
    chain.nodes[leaf].input, chain.nodes[leaf].low, chain.nodes[leaf].high = input, low, high
    fill_leaf(columns, input, low, high, chain.values[leaf])
    chain.uses[input] += 1
    return leaf


@kernel
def new_gate(chain: Chain, random: np.random.Generator, first: int, second: int) -> int:
    """A loose gate over two loose nodes, with a table from the prior."""
    gate = free_slot(chain.nodes)
    own = chain.nodes[gate]
    own.degree, own.parents[0], own.parents[1] = 2, first, second
    chain.nodes[first].child = chain.nodes[second].child = gate
    draw_gate(random, own.degree, chain.prior.shares, own.table[:])
    own.log_prior = gate_log_prior(own.table[:], own.degree, chain.prior.shares)
    evaluate_gate(chain.nodes, gate, chain.values, chain.effects[0])
    return gate


@kernel
def discard(nodes: Nodes, uses: Ints, top: int) -> None:
    """Free a loose node and all that feeds it."""
    node = top
    while node != NONE:
        if nodes[node].degree:
            nodes[node].degree -= 1
            node = nodes[node].parents[nodes[node].degree]
            continue
        if nodes[node].input != NONE:
            uses[nodes[node].input] -= 1
        child = nodes[node].child
        release(nodes, node)
        node = child


@kernel
def leaf_absence(columns: Columns, prior: StructurePrior, uses: Ints, input: int) -> float:
    """The log prior of the tree without one leaf on `input` against that with it, times the chance of its offer."""
    with_it = leaves_log_prior(prior, uses)
    uses[input] -= 1
    without = leaves_log_prior(prior, uses) + math.log(offer_chance(columns, uses, input))
    uses[input] += 1
    return without - with_it


@kernel
def idle_input(columns: Columns, uses: Ints, random: np.random.Generator) -> tuple[int, int]:
    """One of the inputs that vary and are not read, the time aside, and how many there are."""
    chosen, idle = NONE, 0
    for input in range(len(uses) - 1):
        if not uses[input] and columns.levels[input] > 1:
            idle += 1
            chosen = input if random.random() * idle < 1 else chosen
    return chosen, idle


@kernel
def pair_absence(
    chain: Chain, columns: Columns, prior: StructurePrior, random: np.random.Generator, gate: int
) -> float:
    """Likewise for a gate over two inputs that nothing else reads. Any other gate cannot leave."""
    nodes, uses = chain.nodes, chain.uses
    first, second = nodes[nodes[gate].parents[0]].input, nodes[nodes[gate].parents[1]].input
    if nodes[gate].degree != 2 or min(first, second) == NONE or max(first, second) == len(uses) - 1:
        return -math.inf
    if uses[first] > 1 or uses[second] > 1:
        return -math.inf
    with_it = leaves_log_prior(prior, uses) + prior.by_degree[2]
    uses[first] = uses[second] = 0
    without, idle = leaves_log_prior(prior, uses), idle_input(columns, uses, random)[1]
    uses[first] = uses[second] = 1
    return float(without - with_it - math.log(idle * (idle - 1) / 2))


@kernel
def exchange(chain: Chain, columns: Columns, prior: StructurePrior, random: np.random.Generator, leaf: int) -> None:
    """Offer a leaf other inputs and conditions, either way up, and nearby ends for its ramp."""
    nodes, values, uses, own = chain.nodes, chain.values, chain.uses, chain.nodes[leaf]
    candidate, shape, table = chain.scratch.basis[0], chain.scratch.shape, on_stack(ENTRIES, np.float64)
    depth = NONE
    for attempt in range(2 * EXCHANGES):
        input, low, high, inverted = own.input, own.low, own.high, False
        if attempt % 2:
            levels = columns.levels[input]
            if levels == 2 or low == high:
                continue
            # A step of any size up to the whole range, for one end or both.
            step, ends = int(levels ** random.random()) * (1 if random.random() < 0.5 else -1), random.random()
            low, high = low + step * (ends < 0.75), high + step * (ends > 0.25)
            ratio = ramp_log_prior(levels, low, high) - ramp_log_prior(levels, own.low, own.high)
        else:
            input, inverted = int(random.random() * len(uses)), random.random() < 0.5
            ratio = leaf_absence(columns, prior, uses, own.input)
            uses[own.input] -= 1
            is_offered = random.random() < offer_chance(columns, uses, input)
            uses[input] += 1
            ratio -= leaf_absence(columns, prior, uses, input) if is_offered else math.inf
            uses[input] -= 1
            uses[own.input] += 1
            low, high = draw_condition(columns, input, random)
        if not ratio > -math.inf:
            continue
        if depth == NONE:
            depth = find_effect(nodes, leaf, values, chain.effects)
        fill_leaf(columns, input, low, high, candidate)
        effect, current, flip = chain.effects[depth], values[leaf], values.dtype.type(1.0 if inverted else 0.0)
        for cell in range(len(shape)):
            shape[cell] = effect[cell] * (abs(flip - candidate[cell]) - current[cell])
        if math.log(1 - random.random()) < ratio + gain(chain.likelihood, values[OUTCOME], shape, 1.0):
            uses[own.input] -= 1
            uses[input] += 1
            own.input, own.low, own.high, depth = input, low, high, NONE
            fill_leaf(columns, input, low, high, current)
            absorb(nodes, leaf, 1.0 * inverted, 1.0 - inverted, table)
            for entry in range(1 << nodes[own.child].degree):
                nodes[own.child].table[entry] = table[entry]
            refresh(nodes, own.child, values, chain.effects[0])
