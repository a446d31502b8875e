"""`discover`: from a table of experiments to a posterior over causal graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.seeds import Seed, child_seed, generator
from ppltrees.base.storage import PathLike
from ppltrees.graphs.bayes import bayesian_graphs, open_directions
from ppltrees.graphs.constraints import Edges, constraints_on
from ppltrees.graphs.equivalence import evened_out
from ppltrees.graphs.fitting.fitter import Fits, Fitter
from ppltrees.graphs.hidden.reading import read_links
from ppltrees.graphs.parent_sets import Parents, from_adjacency
from ppltrees.graphs.prior import GraphPrior, as_prior
from ppltrees.graphs.result.census import Census
from ppltrees.graphs.result.checks import drift_problems, duplicate_problems, feedback_problems
from ppltrees.graphs.result.conditions import changes_made
from ppltrees.graphs.result.consensus import BestGraph, median_graph, mended
from ppltrees.graphs.result.findings import Findings
from ppltrees.graphs.result.network import best_network
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.graphs.turns import tested_turns
from ppltrees.tables.columns import Bins
from ppltrees.tables.counts import with_amounts
from ppltrees.tables.dataset import Dataset
from ppltrees.tables.encoding import Design, Reading, Tables, encode_table

METHODS = ("bayes", "crn")


def discover(
    table: Tables,
    interventions: Design,
    method: str = "bayes",
    variables: Sequence[str] | None = None,
    context: Sequence[str] | None = None,
    prior: GraphPrior | Mapping[str, Any] | None = None,
    seed: Seed = 0,
    *,
    conditions: Mapping[Any, Any] | None = None,
    randomized: Sequence[str] | None = None,
    confounders: bool = True,
    bins: Bins | Mapping[str, Bins] | None = None,
    required: Edges | None = None,
    forbidden: Edges | None = None,
    tiers: Sequence[Sequence[str]] | None = None,
    algorithm: str = "auto",
    weights: PathLike | None = None,
    start: GraphPosterior | None = None,
) -> GraphPosterior:
    """Learn what causes what from any mix of columns, allowing for hidden causes and imperfect interventions.

    table: a DataFrame or a file; or several, in a list or as {condition: table}.
    interventions: the column that lists each row's targets, as names or 1-based column numbers; a list of 0/1 columns
        of reagents; a boolean frame that is True where a cell was set; or None for purely observational data.
    conditions: what each label or reagent does, as in {"WT": None, "Mek_KO": "Mek", "U0126": pt.soft("Mek")}.
    variables, context: the columns to use, and those that can be causes but never effects.
    randomized: the columns that the experimenter drew at random in every row.
    confounders: False if you vouch that no common cause is hidden.
    bins: the ranges in which continuous columns are answered: how many, or a count or cut points for each name.
    required, forbidden: (cause, effect) pairs. tiers: groups of variables; a later one never causes an earlier one.
    algorithm: "auto", "exact" or "mcmc", for method="bayes". weights: a trained network, for method="crn".
    start: an earlier posterior over the same variables, whose best graph the search of "bayes" begins from.
    """
    random, belief = generator(seed), as_prior(prior)
    _check_options(method, belief, algorithm, weights, confounders)
    data, reading = encode_table(table, interventions, variables, context, bins, conditions, randomized)
    data, amounts = with_amounts(data)
    reading = replace(reading, bins={**reading.bins, **amounts})
    constraints = constraints_on(data, reading.exogenous, required, forbidden, tiers, belief)
    if method == "bayes":
        draws, scores = bayesian_graphs(data, constraints, belief, algorithm, random, _graph_of(start, data))
        unorientable, hinted = open_directions(draws, scores)
        draws = evened_out(draws, unorientable, hinted, random, tested_turns(draws, scores, unorientable))
        links = mended(median_graph(draws, constraints.required), draws.edge_probabilities, scores)
        fitting_seed = child_seed(random)
        read = read_links(draws, scores, random) if confounders else draws
        changes = changes_made(scores, read, from_adjacency(links))
        found = Findings(read, BestGraph.of(links, draws, read), links, changes, unorientable, scores, fitting_seed)
    else:
        from ppltrees.graphs.amortized.findings import amortized_findings

        found = amortized_findings(data, reading.bins, constraints, belief, confounders, weights, random)
    return posterior_of(data, reading, found)


def posterior_of(data: Dataset, reading: Reading, found: Findings) -> GraphPosterior:
    draws, best, links, changes, unorientable, scores, seed = found
    constraints = scores.constraints
    problems = (
        *duplicate_problems(data, constraints.exogenous),
        *drift_problems(scores.data, links),
        *feedback_problems(scores.data),
    )
    fitter = Fitter(data, changes.regimes, draws.flat, scores.prior, seed, scores)
    return GraphPosterior(
        census=Census.of(data, reading),
        prior=scores.prior,
        draws=draws,
        best=best,
        unorientable=unorientable,
        changes=changes,
        table_problems=problems,
        fits=Fits(fitter),
        fitted_network=partial(best_network, best, fitter, reading.bins),
        seed=seed,
    )


def _graph_of(start: GraphPosterior | None, data: Dataset) -> Parents | None:
    if not isinstance(start, GraphPosterior | None):
        raise InputError(f"start is an earlier result of discover, not {type(start).__name__}")
    return from_adjacency(start.best.causes) if start and start.census.names == data.names else None


def _check_options(
    method: str, prior: GraphPrior, algorithm: str, weights: PathLike | None, confounders: object
) -> None:
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if not isinstance(confounders, bool | np.bool_):
        raise InputError(f"confounders is True or False, not {confounders!r}")
    if method == "bayes" and weights is not None:
        raise InputError('weights are for method="crn"')
    if method == "crn" and algorithm != "auto":
        raise InputError('algorithm is for method="bayes"')
    if method == "crn" and (prior.strength, prior.table_penalty) != (None, None):
        raise InputError('strength and table_penalty are for method="bayes": the network takes sparsity and edges')
