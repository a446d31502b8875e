"""One round of every move."""

import numpy as np

from ppltrees.base.arrays import Floats, compiled
from ppltrees.trees.noisy.chain import CHILD, DEGREE, NONE, Chain
from ppltrees.trees.noisy.structure_moves import exchange, regraft
from ppltrees.trees.noisy.table_moves import update_table

WIDE_SHARE = 0.25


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
            node = int(random.random() * outcome)
            if random.random() < regrafts and (node < inputs or links[node, CHILD] not in (NONE, outcome)):
                regraft(chain, random, weights, node, random.random() < WIDE_SHARE)
            node = int(random.random() * outcome)
            if random.random() < regrafts and node < inputs and links[node, CHILD] != NONE:
                exchange(chain, random, node)
        for gate in range(inputs, outcome + 1):
            if links[gate, DEGREE] or gate == outcome:
                fit = update_table(chain, random, gate, climb)
    return fit
