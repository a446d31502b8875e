"""A posterior over graphs in words and tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools
from ppltrees.base.description import Description
from ppltrees.base.errors import listed
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.result.census import Census
from ppltrees.graphs.result.consensus import CLEAR_DIRECTION, BestGraph

LEAST_LINK_SHOWN = 0.2
# A verdict needs this share of its link's probability.
SETTLED = 0.9
CAUSE, BOTH, CONFOUNDED, LINKED, UNLIKELY = "cause", "cause, confounded", "confounded", "linked", "unlikely"
METHODS = {"exact": "bayes, exact", "mcmc": "bayes, MCMC", "crn": "crn"}
MOST_NAMED, MOST_STATES_SHOWN = 10, 8


def edge_table(names: Sequence[str], draws: GraphDraws, best: BestGraph, reversible: Bools) -> pd.DataFrame:
    """A row for each link of the best graph, and each other likely one, the likeliest first."""
    forward, hidden, linked = draws.edge_probabilities, draws.confounded, draws.linked
    causal, kept = forward + forward.T, best.causes | best.causes.T | best.confounded
    likelier = np.where(np.isclose(forward, forward.T), np.tri(len(names)).T > 0, forward > forward.T)
    shown = best.causes | (likelier & ~best.causes.T & (kept | (linked >= LEAST_LINK_SHOWN)))
    np.fill_diagonal(shown, False)
    causes, effects = np.nonzero(shown)
    is_cause, is_hidden = (forward >= SETTLED * linked) & ~reversible, hidden >= SETTLED * linked
    cases = [(linked <= 0.5) & ~kept, is_cause & (2 * hidden > linked), is_cause, is_hidden]
    verdicts = np.select(cases, [UNLIKELY, BOTH, CAUSE, CONFOUNDED], LINKED)
    directions = np.select([reversible, forward > CLEAR_DIRECTION * causal], ["unidentifiable", "clear"], "uncertain")
    columns = {
        "cause": np.array(names, dtype=object)[causes],
        "effect": np.array(names, dtype=object)[effects],
        "probability": forward[shown],
        "reversed": forward.T[shown],
        "direction": directions[shown],
        "in_network": best.causes[shown],
        "confounded": hidden[shown],
        "linked": linked[shown],
        "verdict": verdicts[shown],
    }
    order = np.lexsort((-linked[shown].round(2), ~kept[shown]))
    return pd.DataFrame(columns).iloc[order].reset_index(drop=True)


def describe(census: Census, draws: GraphDraws, edges: pd.DataFrame, unexplained: pd.DataFrame) -> Description:
    facts: dict[str, object] = {
        "method": METHODS[draws.algorithm],
        "rows": census.rows,
        "intervened_rows": sum(each.rows for each in census.conditions if each.intervention),
        "interventions": census.reading.source,
        "hidden_causes": "assumed absent" if draws.confounder_probabilities is None else "allowed for",
        "missing_cells": census.missing_cells,
        "variables": len(census.names),
        "edges_in_network": int(edges["in_network"].sum()),
        **({} if draws.diagnostics is None else draws.diagnostics.facts),
    }
    tables = {
        "columns": _columns(census),
        "edges": edges.round(3),
        "unexplained_shifts": unexplained.round({"shift": 2, "log_bayes_factor": 0}),
    }
    likely = edges[edges["linked"] > 0.5]
    notes, answer, advice = _notes(census, unexplained), _answer(likely), _advice(likely)
    return Description("Posterior over causal graphs", facts, "", tables, notes, answer, advice)


def _answer(likely: pd.DataFrame) -> list[str]:
    sure = likely["linked"] >= SETTLED
    groups = {
        "Causes": (sure & likely["verdict"].isin([CAUSE, BOTH]), "->"),
        "Sharing a hidden cause": (sure & likely["verdict"].isin([CONFOUNDED, BOTH]), "<->"),
        "Linked, but these data cannot tell how": (sure & (likely["verdict"] == LINKED), "--"),
        "Probably linked": (~sure, "--"),
    }
    lines = []
    for title, (chosen, mark) in groups.items():
        links = [f"{cause} {mark} {effect}" for cause, effect in likely.loc[chosen, ["cause", "effect"]].to_numpy()]
        more = f" and {len(links) - MOST_NAMED:,} more" * (len(links) > MOST_NAMED)
        lines += [f"{title}: {', '.join(links[:MOST_NAMED])}{more}."] * bool(links)
    return lines or ["No two variables are linked more likely than not."]


def _advice(likely: pd.DataFrame) -> list[str]:
    """Setting a link's likelier cause tests it. Where the direction is open, so does setting the other end."""
    open_links = likely[likely["verdict"] == LINKED]
    if open_links.empty:
        return []
    ends = pd.concat([open_links["cause"], open_links.loc[open_links["direction"] != "clear", "effect"]])
    counts = ends.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return [
        f"Setting {counts.index[0]!r} would test {counts.iloc[0]} of the {len(open_links)} open links. "
        "suggest plans the next experiments."
    ]


def _columns(census: Census) -> pd.DataFrame:
    reading, rows = census.reading, []
    roles = dict.fromkeys(reading.context, "context") | dict.fromkeys(reading.randomized, "randomized")
    for (name, domain, missing, varies), was_set in zip(
        census.columns, census.condition_sizes @ census.set_by, strict=True
    ):
        states = reading.bins.get(name, domain).states
        more = f" and {len(states) - MOST_STATES_SHOWN} more" if states and len(states) > MOST_STATES_SHOWN else ""
        shown = "numbers" if states is None else ", ".join(map(str, states[:MOST_STATES_SHOWN])) + more
        rows.append((name, roles.get(name, "variable") if varies else "constant", shown, was_set, missing))
    return pd.DataFrame(rows, columns=["column", "role", "states", "rows_set", "missing"])


def _notes(census: Census, unexplained: pd.DataFrame) -> list[str]:
    notes = list(census.reading.notes)
    if census.missing_cells:
        notes.append(
            f"The missing cells ({census.missing_cells:,}) were sampled, assuming that they are missing at random."
        )
    if constant := [column.name for column in census.columns if not column.varies]:
        notes.append(f"Constant, so nothing can be learned about them: {listed(constant)}.")
    if len(unexplained):
        notes.append(
            f"The conditions {listed(dict.fromkeys(unexplained['condition']))} do other than was declared. The graph "
            "allows for that, and target_probabilities says what each changed."
        )
    return notes
