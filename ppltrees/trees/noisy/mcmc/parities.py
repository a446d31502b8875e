"""A search step for inputs that act only through their parity, which no move of one input can find."""

import math

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.trees.noisy.mcmc.chain import (
    CHILD,
    DEGREE,
    ENTRIES,
    LOG_PRIOR,
    NONE,
    PARENTS,
    SHARES,
    Chain,
    attach,
    effect_of,
    free_slot,
    from_the_top,
    refresh_all,
)
from ppltrees.trees.noisy.mcmc.likelihood import working_residuals
from ppltrees.trees.noisy.mcmc.structure_moves import weigh_place
from ppltrees.trees.noisy.mcmc.table_prior import gate_log_prior

INPUTS_AT_ONCE = 14
NEARLY_XOR = (0.0, 0.98, 1.0, 0.02)
# The log evidence that a parity must show for each of its inputs.
PRICE_OF_AN_INPUT = 3.5


def add_parity(chain: Chain, random: np.random.Generator) -> bool:
    """Find the parity of idle inputs that best explains the residuals at some place, and keep it if it pays."""
    links, tables, values, effects, rows, cells = chain
    outcome = len(links) - 1
    idle = random.permutation(np.flatnonzero(links[: len(links) // 2, CHILD] == NONE))[:INPUTS_AT_ONCE]
    if len(idle) < 2:
        return False
    codes = (2.0 ** np.arange(len(idle)) @ values[idle]).astype(np.int64)
    sizes = np.bitwise_count(np.arange(1 << len(idle)))
    prices = np.where(sizes > 1, PRICE_OF_AN_INPUT * sizes, np.inf)
    working_residuals(cells, values[-1], np.ones(cells.shape[1]), 0.0, rows)
    best, members, option = 0.0, 0, 0
    for place in from_the_top(links, outcome)[links[outcome, DEGREE] :].tolist():
        on = effect_of(links, tables, values, effects, place) * (1.0 if place == outcome else values[place])
        gains = -prices
        for basis in (on, effects[0] - on):
            spectrum = _walsh_spectrum(codes, rows[1] * basis, len(sizes))
            gains = gains + 0.5 * spectrum**2 / (rows[0] @ basis**2 + 1)
        if gains.max() > best:
            best, members, option = gains.max(), int(gains.argmax()), 2 * place + (place == outcome)
    if not members:
        return False
    before, chosen = links.copy(), idle[members >> np.arange(len(idle)) & 1 == 1].tolist()
    top, contrast = _parity_tree(chain, chosen), np.empty(ENTRIES)
    centre = float(np.average(values[top], weights=cells[1]))
    working_residuals(cells, values[-1], values[top], centre, rows)
    nowhere, placed = (weigh_place(chain, random, top, centre, at, contrast, False) for at in (2 * len(links), option))
    if placed - nowhere < PRICE_OF_AN_INPUT * (len(chosen) - 1):
        links[:] = before
        return False
    attach(links, tables, top, option // 2, option % 2 == 1, centre, contrast)
    refresh_all(chain)
    return True


def _parity_tree(chain: Chain, inputs: list[int]) -> int:
    links, tables, top = chain.links, chain.tables, inputs[0]
    for other in inputs[1:]:
        gate = free_slot(links)
        links[gate, : PARENTS + 2], links[[top, other], CHILD] = (NONE, 2, top, other), gate
        tables[gate, :4] = NEARLY_XOR
        tables[gate, LOG_PRIOR] = gate_log_prior(tables[gate], 2, tables[-1, SHARES:])
        top = gate
    refresh_all(chain, top)
    return top


@compiled
def _walsh_spectrum(codes: Ints, residuals: Floats, size: int) -> Floats:
    """For each subset of the coded inputs, the sum of the residuals, signed by the subset's parity."""
    spectrum = np.zeros(size)
    for cell in range(len(codes)):
        spectrum[codes[cell]] += residuals[cell]
    for level in range(round(math.log2(size))):
        half = 1 << level
        for start in range(0, size, 2 * half):
            for entry in range(start, start + half):
                first, second = spectrum[entry], spectrum[entry + half]
                spectrum[entry], spectrum[entry + half] = first + second, first - second
    return spectrum
