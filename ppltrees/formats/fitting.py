"""`fit`, which lives here because its graph may be any file that this package reads."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ppltrees.base.errors import listed
from ppltrees.base.seeds import Seed, generator
from ppltrees.formats.files import holds_only_a_graph, load, read_graph
from ppltrees.graphs.fitting.known.inputs import Latent, declaration, in_the_graphs_terms, matched
from ppltrees.graphs.fitting.known.learn import fit_dataset
from ppltrees.graphs.fitting.known.posterior import FittedPosterior
from ppltrees.tables.columns import Bins
from ppltrees.tables.counts import with_amounts
from ppltrees.tables.encoding import Design, Tables, encode_table, one_frame


def fit(
    table: Tables,
    graph: Any,
    interventions: Design = None,
    latent: Latent = None,
    *,
    prior: Any = None,
    sampler: str = "auto",
    draws: int = 1000,
    conditions: Mapping[Any, Any] | None = None,
    bins: Bins | Mapping[str, Bins] | None = None,
    seed: Seed = 0,
) -> FittedPosterior:
    """A posterior over the mechanisms of a graph that you know, from observed and intervened rows.

    graph: (cause, effect) pairs, a DiGraph, a model, a Pyro function, or a file that `read_graph` reads.
    interventions, conditions, bins: as in `discover`. With no `interventions`, every row is observational.
    latent: the variables that were never measured, or a mapping from each to its number of states.
    prior: a Pyro distribution, or for each named variable a distribution, a mapping from its parents, "intercept" and
        "noise" to distributions, or a function that samples its table. A Pyro model brings its own priors.
    sampler: "nuts" or "svi". "auto" uses NUTS for your priors, and far quicker methods for everything else.
    """
    random = generator(seed)
    if isinstance(graph, str | os.PathLike):
        graph = read_graph(graph) if holds_only_a_graph(graph) else load(graph)
    declared = declaration(graph, latent)
    frame, interventions, conditions = one_frame(table, interventions, conditions)
    known, columns = matched(declared, list(frame.columns))
    data, reading = encode_table(frame, interventions, list(columns.values()), bins=bins, conditions=conditions)
    data, amounts = (data, {}) if declared.domains.keys() >= columns.keys() else with_amounts(data)
    notes, answer_bins = list(reading.notes), {**amounts, **reading.bins}
    if unused := [name for name in reading.header if name not in {*columns.values(), *reading.design}]:
        notes.append(f"Columns that are not observed variables of the graph were left out: {listed(unused)}.")
    by_name = {name: answer_bins[column] for name, column in columns.items() if column in answer_bins}
    reading, data = (
        replace(reading, notes=tuple(notes), bins=by_name),
        in_the_graphs_terms(data, columns, declared.domains),
    )
    return fit_dataset(data, reading, known, declared, prior, sampler, draws, random)
