"""A posterior over graphs in words and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.description import Description
from ppltrees.base.errors import listed
from ppltrees.graphs.result.consensus import CLEAR_DIRECTION

if TYPE_CHECKING:
    from ppltrees.graphs.result.posterior import GraphPosterior

LEAST_LINK_SHOWN = 0.2
METHODS = {"exact": "bayes, exact", "mcmc": "bayes, MCMC", "crn": "crn"}


def edge_table(names: tuple[str, ...], probabilities: Floats, best: Bools, reversible: Bools) -> pd.DataFrame:
    linked = probabilities + probabilities.T
    likelier = np.where(np.isclose(probabilities, probabilities.T), np.tri(len(best)).T > 0, probabilities > linked / 2)
    causes, effects = np.nonzero(best | (likelier & ~best.T & (linked >= LEAST_LINK_SHOWN)))
    clear = probabilities > CLEAR_DIRECTION * linked
    columns = {
        "cause": np.array(names, dtype=object)[causes],
        "effect": np.array(names, dtype=object)[effects],
        "probability": probabilities[causes, effects],
        "reversed": probabilities[effects, causes],
        "direction": np.select([reversible, clear], ["unidentifiable", "clear"], "uncertain")[causes, effects],
        "in_network": best[causes, effects],
    }
    order = np.lexsort((-linked[causes, effects].round(2), ~best[causes, effects]))
    return pd.DataFrame(columns).iloc[order].reset_index(drop=True)


def describe_posterior(posterior: GraphPosterior) -> Description:
    table, edges = posterior.table, posterior.edges
    facts: dict[str, object] = {
        "method": METHODS[posterior.draws.algorithm],
        "rows": len(table.codes),
        "intervened_rows": int(table.intervened.any(axis=1).sum()),
        "interventions": posterior.reading.conditions.source,
        "missing_cells": table.missing_cells,
        "variables": len(table.names),
        "edges_in_network": int(posterior.best_graph.sum()),
    }
    if (diagnostics := posterior.diagnostics) is not None:
        facts |= {
            "converged": diagnostics.converged,
            "worst_r_hat": diagnostics.r_hat,
            "effective_draws": round(diagnostics.effective_draws),
        }
    tables = {
        "columns": _columns(posterior),
        "edges": edges.round(3),
        "unexplained_shifts": posterior.unexplained.round({"shift": 2, "log_bayes_factor": 0}),
    }
    return Description("Posterior over causal graphs", facts, tables=tables, notes=_notes(posterior, edges))


def _columns(posterior: GraphPosterior) -> pd.DataFrame:
    table, constant, rows = posterior.table, set(posterior.constant), []
    for name, states, counts, was_set in zip(
        table.names, table.states, table.state_counts, table.intervened.sum(axis=0), strict=True
    ):
        role = "constant" if name in constant else "context" if name in posterior.reading.context else "variable"
        shown = ", ".join(map(str, states[:8])) + (f" and {len(states) - 8} more" if len(states) > 8 else "")
        rows.append((name, role, shown, was_set, len(table.codes) - counts.sum()))
    return pd.DataFrame(rows, columns=["column", "role", "states", "rows_set", "missing"])


def _notes(posterior: GraphPosterior, edges: pd.DataFrame) -> list[str]:
    notes = list(posterior.reading.notes)
    if posterior.converged is False:
        notes.append(
            "The chains did NOT converge, so some probabilities are unreliable. "
            "Fewer variables, tiers or required edges make the problem easier."
        )
    if posterior.missing_cells:
        notes.append(
            f"{posterior.missing_cells:,} missing cells were sampled, assuming that they are missing at random."
        )
    if posterior.constant:
        notes.append(f"Constant, so nothing can be learned about them: {listed(posterior.constant)}.")
    if open_edges := int((edges["direction"] == "unidentifiable").sum()):
        notes.append(
            f"These data cannot orient {open_edges} of the edges, and the network's direction for those is arbitrary. "
            "An intervention on either end would settle it."
        )
    if len(shifts := posterior.unexplained):
        notes.append(
            f"The graph cannot explain the conditions {listed(dict.fromkeys(shifts['condition']))}: "
            "they shift variables that they did not set, beyond what the parents account for. "
            "Suspect off-target effects or hidden causes."
        )
    if posterior.prior.table_penalty:
        notes.append(f"Each free parameter cost {posterior.prior.table_penalty:.2g} in log odds (table_penalty).")
    return notes
