"""Rounds of every move."""

import math

import numpy as np

from ppltrees.trees.noisy.mcmc.chain import Chain
from ppltrees.trees.noisy.mcmc.conditions import Columns
from ppltrees.trees.noisy.mcmc.kernels import kernel
from ppltrees.trees.noisy.mcmc.leaf_moves import (
    discard,
    exchange,
    idle_input,
    leaf_absence,
    new_gate,
    new_leaf,
    offer_chance,
    pair_absence,
)
from ppltrees.trees.noisy.mcmc.likelihood import update_noise
from ppltrees.trees.noisy.mcmc.nodes import NONE, OUTCOME
from ppltrees.trees.noisy.mcmc.regraft import regraft
from ppltrees.trees.noisy.mcmc.structure_prior import StructurePrior
from ppltrees.trees.noisy.mcmc.table_moves import update_shares, update_table

# How many times in a round a pair of idle inputs is offered a place. Neither of an XOR's two would come in alone.
PAIR_TURNS = 2


@kernel
def sweep(
    chain: Chain,
    columns: Columns,
    prior: StructurePrior,
    random: np.random.Generator,
    rounds: int,
    regrafts: float,
    climb: bool,
) -> None:
    """In each round every table moves, and each node and each input has a turn at the structure with chance `regrafts`.

    Turns are drawn at random among all the slots, so that a node's chance of one is the same in every tree.
    """
    nodes, inputs = chain.nodes, len(chain.uses)
    turns = len(nodes) + inputs + PAIR_TURNS
    for _ in range(rounds):
        if chain.likelihood.is_numeric:
            update_noise(chain.likelihood, chain.values[OUTCOME], random)
        for _ in range(int(turns * regrafts)):
            turn = node = int(random.random() * turns)
            if turn >= len(nodes):
                node = _newcomer(chain, columns, random, turn - len(nodes))
            elif nodes[node].child == NONE:
                continue
            elif nodes[node].input != NONE:
                exchange(chain, columns, prior, random, node)
            if node == NONE:
                continue
            if nodes[node].input != NONE:
                absent = leaf_absence(columns, prior, chain.uses, nodes[node].input)
            else:
                absent = pair_absence(chain, columns, prior, random, node) + math.log(PAIR_TURNS)
            if absent < math.inf and (absent > -math.inf or nodes[node].child != OUTCOME):
                regraft(chain, prior.by_degree, random, node, absent)
            if nodes[node].child == NONE:
                discard(nodes, chain.uses, node)
        for gate in range(len(nodes)):
            if nodes[gate].degree or gate == OUTCOME:
                update_table(chain, random, gate, climb)
        update_shares(nodes, chain.prior.shares, random)


@kernel
def _newcomer(chain: Chain, columns: Columns, random: np.random.Generator, input: int) -> int:
    """A loose leaf on the input or, past the last input, a gate over two idle ones. NONE if there is to be none."""
    if input < len(chain.uses):
        is_offered = random.random() < offer_chance(columns, chain.uses, input)
        return new_leaf(chain, columns, random, input) if is_offered else NONE
    input, idle = idle_input(columns, chain.uses, random)
    if idle < 2:
        return NONE
    first = new_leaf(chain, columns, random, input)
    second = new_leaf(chain, columns, random, idle_input(columns, chain.uses, random)[0])
    return new_gate(chain, random, first, second)
