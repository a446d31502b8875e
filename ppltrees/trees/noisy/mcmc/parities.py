"""A search step for inputs that act only through their parity, which no move of one or two inputs can find."""

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.mcmc.chain import Chain
from ppltrees.trees.noisy.mcmc.conditions import Columns
from ppltrees.trees.noisy.mcmc.kernels import kernel
from ppltrees.trees.noisy.mcmc.leaf_moves import discard, new_gate, new_leaf
from ppltrees.trees.noisy.mcmc.likelihood import linearise
from ppltrees.trees.noisy.mcmc.nodes import NONE, OUTCOME, walk
from ppltrees.trees.noisy.mcmc.passes import evaluate_gate, find_effect
from ppltrees.trees.noisy.mcmc.regraft import regraft
from ppltrees.trees.noisy.mcmc.structure_prior import StructurePrior
from ppltrees.trees.noisy.mcmc.table_prior import gate_log_prior

# The transform takes 2 to this power steps for each place.
INPUTS_AT_ONCE = 14
NEARLY_XOR = (0.0, 0.98, 1.0, 0.02)
# The log evidence that a parity must show for each of its inputs: about the prior's price of an input and its gate.
PRICE_OF_AN_INPUT = 3.5


def add_parity(chain: Chain, columns: Columns, prior: StructurePrior, random: np.random.Generator) -> None:
    """Find the parity of idle on/off inputs that best explains the residuals at some place, and offer it a place."""
    nodes, values, scratch = chain.nodes, chain.values, chain.scratch
    idle = random.permutation(np.flatnonzero((chain.uses == 0) & (columns.levels == 2)))[:INPUTS_AT_ONCE]
    if len(idle) < 2:
        return
    is_on = columns.cells[idle, : values.shape[1]] > columns.marks[idle, :1]
    codes, sizes = (1 << np.arange(len(idle))) @ is_on, np.bitwise_count(np.arange(1 << len(idle)))
    linearise(chain.likelihood, values[OUTCOME], chain.effects[0], 0.0, scratch.weights, scratch.pulls)
    best = np.zeros(len(sizes))
    for place in scratch.order[nodes["degree"][OUTCOME] : walk(nodes, scratch.order)].tolist():
        effect = chain.effects[find_effect(nodes, place, values, chain.effects)]
        on, gains = effect if place == OUTCOME else effect * values[place], np.zeros(len(sizes))
        for basis in (on, effect - on):
            _walsh_transform(spectrum := np.bincount(codes, scratch.pulls * basis, len(sizes)).astype(np.float64))
            gains += 0.5 * spectrum**2 / (scratch.weights @ basis**2 + 1)
        best = np.maximum(best, gains)
    best -= np.where(sizes > 1, PRICE_OF_AN_INPUT * sizes, np.inf)
    if best.max() > 0:
        members = idle[best.argmax() >> np.arange(len(idle)) & 1 == 1]
        top = _parity_tree(chain, columns, random, members)
        regraft(chain, prior.by_degree, random, top, PRICE_OF_AN_INPUT * (len(members) - 1))
        if nodes["child"][top] == NONE:
            discard(nodes, chain.uses, top)


def _parity_tree(chain: Chain, columns: Columns, random: np.random.Generator, inputs: Ints) -> int:
    top = new_leaf(chain, columns, random, int(inputs[0]))
    for other in inputs[1:].tolist():
        top = new_gate(chain, random, top, new_leaf(chain, columns, random, other))
        table = chain.nodes["table"][top]
        table[:4] = NEARLY_XOR
        chain.nodes["log_prior"][top] = gate_log_prior(table, 2, chain.prior.shares)
        evaluate_gate(chain.nodes, top, chain.values, chain.effects[0])
    return top


@kernel
def _walsh_transform(sums: Floats) -> None:
    """In place: for each subset of the coded inputs, the sum of all the entries, signed by the subset's parity."""
    half = 1
    while half < len(sums):
        for start in range(0, len(sums), 2 * half):
            lower, upper = sums[start : start + half], sums[start + half : start + 2 * half]
            for entry in range(half):
                lower[entry], upper[entry] = lower[entry] + upper[entry], lower[entry] - upper[entry]
        half *= 2
