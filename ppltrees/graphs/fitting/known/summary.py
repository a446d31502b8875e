"""A fit in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ppltrees.base.chains import Diagnostics
from ppltrees.base.description import Description
from ppltrees.base.errors import listed
from ppltrees.graphs.fitting.known.effects import MOST_EFFECTS
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.scm.domain import Domain

MOST_SENTENCES = 3


@dataclass(frozen=True)
class Facts:
    """What a fit remembers of its rows and its methods. None of it is a row.

    `experiments` has the targets of each condition. `additive` variables are weighted sums, and the
    latent variables in `modelled` are as the user declared them, so that questions may name them.
    """

    rows: int
    intervened_rows: int
    missing_cells: int
    source: str
    notes: tuple[str, ...]
    methods: tuple[str, ...]
    experiments: tuple[tuple[str, ...], ...]
    always_set: tuple[str, ...]
    quartiles: Mapping[str, tuple[float, float]]
    bins: Mapping[str, Domain]
    additive: frozenset[str]
    modelled: frozenset[str]
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)


def describe_fit(
    graph: KnownGraph,
    facts: Facts,
    effects: pd.DataFrame,
    remarks: Sequence[str],
    missing_links: Sequence[tuple[str, str]],
    diagnostics: Diagnostics | None,
) -> Description:
    shown: dict[str, object] = {"rows": facts.rows, "intervened_rows": facts.intervened_rows}
    shown |= {"missing_cells": facts.missing_cells} if facts.missing_cells else {}
    shown |= {"variables": len(graph.order), "edges": len(graph.edges)}
    shown |= {"latent": graph.latent} if graph.latent else {}
    shown |= {"method": facts.methods, **(diagnostics.facts if diagnostics else {})}
    answer = [_sentence(*row) for row in effects.head(MOST_SENTENCES).itertuples(index=False)]
    notes = [f"Interventions: {facts.source}.", *facts.notes]
    if facts.always_set:
        notes.append(f"No row leaves {listed(facts.always_set)} alone, so nothing is known of what it does then.")
    if (effects["change"] == "+1").any():
        notes.append("A change of +1 is the mean slope between the cause's quartiles.")
    if len(effects) == MOST_EFFECTS:
        notes.append(f"Only {MOST_EFFECTS} effects are listed. For any other, use average_effect.")
    advice = [
        f"Set {name} in some rows, to settle its effect."
        for name in effects.loc[effects["identified"] != "yes", "cause"].unique()
    ]
    if missing_links:
        links = listed(f"{one} - {other}" for one, other in missing_links)
        remarks = [
            *remarks,
            f"CHECK: the rows show links that the graph lacks: {links}. The answers take the graph as given.",
        ]
        advice.append("Add those links as edges or hidden causes, or let discover learn the graph.")
    title = "Posterior for a known graph"
    return Description(
        title, shown, tables={"effects": effects}, notes=notes, answer=[*answer, *remarks], advice=advice
    )


def _sentence(
    cause: str, change: str, outcome: str, estimate: float, lower: float, upper: float, identified: str
) -> str:
    done = f"Raising {cause} by 1" if change == "+1" else f"Setting {cause} from {change}"
    if identified == "no":
        return f"{done} changes {outcome} by between {lower:.3g} and {upper:.3g} (90% interval)."
    return f"{done} changes {outcome} by {estimate:.3g} (90% interval {lower:.3g} to {upper:.3g})."
