"""`discover`: from a table of experiments to a posterior over causal graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.seeds import Seed, child_seed, generator
from ppltrees.base.storage import PathLike
from ppltrees.graphs.bayes import bayesian_graphs
from ppltrees.graphs.constraints import Constraints, Edges, constraints_on
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.equivalence import even_out
from ppltrees.graphs.parent_sets import from_adjacency
from ppltrees.graphs.prior import GraphPrior, as_prior
from ppltrees.graphs.result.consensus import median_graph
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.tables.columns import Bins
from ppltrees.tables.encoded import EncodedTable
from ppltrees.tables.encoding import encode_table

METHODS = ("bayes", "crn")


def discover(
    table: pd.DataFrame | PathLike,
    interventions: str | pd.DataFrame | None,
    method: str = "bayes",
    variables: Sequence[str] | None = None,
    context: Sequence[str] | None = None,
    prior: GraphPrior | Mapping[str, float] | None = None,
    seed: Seed = 0,
    *,
    conditions: Mapping[Any, Any] | None = None,
    bins: Bins | Mapping[str, Bins] | None = None,
    required: Edges | None = None,
    forbidden: Edges | None = None,
    tiers: Sequence[Sequence[str]] | None = None,
    algorithm: str = "auto",
    weights: PathLike | None = None,
) -> GraphPosterior:
    """Learn what causes what, assuming no hidden confounders, no cycles and perfect interventions.

    interventions: the column that lists each row's targets, as names or 1-based column numbers; a boolean frame
        that is True where a cell was set; or None for purely observational data.
    conditions: if that column holds labels, what each sets, as in {"WT": None, "Mek_KO": "Mek"}.
    variables, context: the columns to use, and those that can be causes but never effects.
    bins: how many equally filled states a continuous column gets, or a count or cut points for each named column.
    required, forbidden: (cause, effect) pairs. tiers: groups of variables; a later one never causes an earlier one.
    algorithm: "auto", "exact" or "mcmc", for method="bayes". weights: a trained network, for method="crn".
    """
    random, belief = generator(seed), as_prior(prior)
    _check_options(method, belief, algorithm, weights)
    encoded, reading = encode_table(table, interventions, variables, context, bins, conditions)
    constraints = constraints_on(encoded, reading.context, required, forbidden, tiers)
    if method == "bayes":
        draws, best, belief = bayesian_graphs(encoded, reading, constraints, belief, algorithm, random)
    else:
        draws = _amortized_graphs(encoded, constraints, weights, random)
        best = median_graph(draws, encoded.sizes, constraints.required)
    return GraphPosterior(encoded, reading, belief, draws, best, constraints.unorientable, child_seed(random))


def _check_options(method: str, prior: GraphPrior, algorithm: str, weights: PathLike | None) -> None:
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if method == "bayes" and weights is not None:
        raise InputError('weights are for method="crn"')
    if method == "crn" and algorithm != "auto":
        raise InputError('algorithm is for method="bayes"')
    if method == "crn" and prior != GraphPrior():
        raise InputError('prior is for method="bayes": the network has the prior that it was trained on')


def _amortized_graphs(
    table: EncodedTable, constraints: Constraints, weights: PathLike | None, random: np.random.Generator
) -> GraphDraws:
    from ppltrees.graphs.amortized import draw_graphs

    graphs = draw_graphs(table, constraints.allowed, constraints.required, CHAINS * DRAWS_PER_CHAIN, random, weights)
    if constraints.unorientable.any():
        even_out(graphs, constraints.unorientable, random)
    parents = from_adjacency(graphs)
    return GraphDraws("crn", parents.reshape(CHAINS, DRAWS_PER_CHAIN, *parents.shape[1:]), graphs.mean(axis=0))
