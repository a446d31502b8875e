"""Every variable's distribution under each of many single interventions."""

from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import LimitError
from ppltrees.base.progress import report
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.elimination import Factor, all_marginals, elimination_cliques
from ppltrees.scm.network import Network

CELLS_AT_ONCE = 2**22
MOST_EXACT_CELLS = 2**31
SAMPLED_ROWS = 20_000


def exact_marginals(network: Network, interventions: Sequence[tuple[str, int]]) -> dict[str, Floats]:
    """For each variable, (interventions, states). An intervention is a draw in which one table is a constant."""
    tables = {name: each.known_table()[None] for name, each in network.variables.items()}
    factors = [Factor((*each.parents, name), tables[name]) for name, each in network.variables.items()]
    cells = sum(size for _, size in elimination_cliques(factors))
    if cells * len(interventions) > MOST_EXACT_CELLS:
        raise LimitError(f"these interventions need {cells * len(interventions):,} cells of exact inference")
    marginals = _empty(network, len(interventions))
    at_once = max(1, CELLS_AT_ONCE // cells)
    for start in range(0, len(interventions), at_once):
        report("interventions", start, len(interventions))
        block = interventions[start : start + at_once]
        edited = tables | {name: tables[name].repeat(len(block), axis=0) for name, _ in block}
        for draw, (name, state) in enumerate(block):
            edited[name][draw] = np.arange(tables[name].shape[-1]) == state
        for name, marginal in all_marginals(network, edited).items():
            marginals[name][start : start + at_once] = marginal
    return marginals


def sampled_marginals(network: Network, interventions: Sequence[tuple[str, int]], seed: Seed) -> dict[str, Floats]:
    """The same from Pyro's samples, for a graph too dense for exact inference."""
    from ppltrees.scm.program import sample_network

    marginals, random = _empty(network, len(interventions)), generator(seed)
    for row, (target, state) in enumerate(interventions):
        report("interventions", row, len(interventions))
        for name, drawn in sample_network(network, SAMPLED_ROWS, {target: np.array(state)}, random).items():
            # Half a count for each state keeps a divergence finite when a rare state is not drawn.
            counts = np.bincount(drawn, minlength=marginals[name].shape[1]) + 0.5
            marginals[name][row] = counts / counts.sum()
    return marginals


def _empty(network: Network, rows: int) -> dict[str, Floats]:
    return {name: np.empty((rows, len(each.states))) for name, each in network.variables.items()}
