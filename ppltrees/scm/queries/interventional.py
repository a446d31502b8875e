"""Every variable's distribution under each of many single interventions."""

from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import LimitError
from ppltrees.base.progress import report
from ppltrees.scm.queries.elimination import Factor, all_marginals, elimination_cliques
from ppltrees.scm.structure import Structure

CELLS_AT_ONCE = 2**22
MOST_EXACT_CELLS = 2**31


def exact_marginals(network: Structure, interventions: Sequence[tuple[str, int]]) -> dict[str, Floats]:
    """For each variable, (interventions, states).

    The whole graph is solved at once or, if that is cheaper, each last effect with only its own causes.
    """
    causes = {cause for cause, _ in network.edges}
    plans = [[list(network.names)], [network.ancestors([name]) for name in network.names if name not in causes]]
    costs = [sum(_cells(network, names) * len(names) for names in plan) for plan in plans]
    if min(costs) * len(interventions) / len(network.names) > MOST_EXACT_CELLS:
        raise LimitError(f"these interventions need over {MOST_EXACT_CELLS:,} cells of exact inference")
    marginals, parts = _empty(network, len(interventions)), plans[int(np.argmin(costs))]
    for done, names in enumerate(parts):
        part = Structure(map(network.variable, names))
        tables = {name: each.known_table()[None] for name, each in part.variables.items()}
        for name, untouched in all_marginals(part, tables).items():
            marginals[name][:] = untouched
        rows = [row for row, (target, _) in enumerate(interventions) if target in tables]
        at_once = max(1, int(CELLS_AT_ONCE / _cells(network, names)))
        for start in range(0, len(rows), at_once):
            report("interventions", 100 * (done + start / len(rows)) / len(parts), 100)
            block = rows[start : start + at_once]
            for name, marginal in all_marginals(part, _forced(tables, [interventions[row] for row in block])).items():
                marginals[name][block] = marginal
    return marginals


def _cells(network: Structure, names: Sequence[str]) -> float:
    """The work of one pass over these variables, which is infinite past the limit of exact inference."""
    factors = [Factor((*each.parents, each.name), each.known_table()[None]) for each in map(network.variable, names)]
    try:
        return sum(size for _, size in elimination_cliques(factors))
    except LimitError:
        return np.inf


def _forced(tables: dict[str, Floats], interventions: Sequence[tuple[str, int]]) -> dict[str, Floats]:
    """A draw for each intervention, in which its target's table is a constant."""
    edited = tables | {name: tables[name].repeat(len(interventions), axis=0) for name, _ in interventions}
    for draw, (name, state) in enumerate(interventions):
        edited[name][draw] = np.arange(tables[name].shape[-1]) == state
    return edited


def _empty(network: Structure, rows: int) -> dict[str, Floats]:
    return {name: np.empty((rows, len(each.states))) for name, each in network.variables.items()}
