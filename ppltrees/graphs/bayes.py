"""The Bayesian method: exact where that is quick, and MCMC beyond."""

from dataclasses import replace

import numpy as np

from ppltrees.base.arrays import Bools
from ppltrees.base.errors import InputError, LimitError, unknown_name
from ppltrees.graphs.constraints import Constraints
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.fitting.imputation import Imputer
from ppltrees.graphs.parent_sets import from_adjacency
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.result.checks import check_conditions, misfit_penalty
from ppltrees.graphs.result.consensus import median_graph, mended
from ppltrees.graphs.scores.tables import counted_rows, scoring_model
from ppltrees.graphs.search.catalogue import FEW_VARIABLES
from ppltrees.graphs.search.exact import MAX_EXACT_VARIABLES, exact_posterior
from ppltrees.graphs.search.sampler import sample_graphs
from ppltrees.tables.encoded import EncodedTable
from ppltrees.tables.encoding import TableReport

ALGORITHMS = ("auto", "exact", "mcmc")
# Parent sets times distinct rows: a few seconds' counting.
MOST_AUTO_EXACT_WORK = 4 * 10**8


def bayesian_graphs(
    table: EncodedTable,
    reading: TableReport,
    constraints: Constraints,
    prior: GraphPrior,
    algorithm: str,
    random: np.random.Generator,
) -> tuple[GraphDraws, Bools, GraphPrior]:
    """The draws, the best single graph, and the prior with its table penalty settled."""
    _check_algorithm(table, algorithm)
    draws, best = _posterior(table, constraints, prior, algorithm, random)
    if prior.table_penalty is None:
        checks = check_conditions(table, reading.conditions, from_adjacency(best), reading.context)
        if len(checks.shifts) and (penalty := misfit_penalty(checks.dispersion)):
            prior = replace(prior, table_penalty=penalty)
            draws, best = _posterior(table, constraints, prior, algorithm, random)
    return draws, best, prior


def _check_algorithm(table: EncodedTable, algorithm: str) -> None:
    if algorithm not in ALGORITHMS:
        raise unknown_name("algorithm", algorithm, ALGORITHMS)
    if algorithm == "exact" and len(table.names) > MAX_EXACT_VARIABLES:
        raise LimitError(f"the exact algorithm takes up to {MAX_EXACT_VARIABLES} variables, not {len(table.names)}")
    if algorithm == "exact" and table.missing_cells:
        raise InputError(f"the exact algorithm needs every cell, and {table.missing_cells:,} are missing")


def _posterior(
    table: EncodedTable, constraints: Constraints, prior: GraphPrior, algorithm: str, random: np.random.Generator
) -> tuple[GraphDraws, Bools]:
    size, model, required = len(table.names), scoring_model(table, constraints, prior), constraints.required
    strengths = [prior.strengths(equivalent) for equivalent in model.equivalent]
    imputer = Imputer(table, random, strengths) if table.missing_cells else None
    rows = counted_rows(table, table.codes if imputer is None else imputer.codes)
    quick = size <= FEW_VARIABLES and size * 2 ** (size - 1) * len(rows.repeats) <= MOST_AUTO_EXACT_WORK
    if algorithm == "exact" or (algorithm == "auto" and quick and imputer is None):
        probabilities, graphs = exact_posterior(rows, model, required, CHAINS * DRAWS_PER_CHAIN, random)
        draws = GraphDraws("exact", graphs.reshape(CHAINS, DRAWS_PER_CHAIN, size, -1), probabilities)
    else:
        draws = sample_graphs(rows, model, required, imputer, random)
    best = median_graph(draws, table.sizes, required)
    if imputer is not None:
        imputer.redraw(from_adjacency(best), sweeps=4)
        rows = counted_rows(table, imputer.codes)
    # BDeu rewards a parent that merely copies another, so the adaptive prior judges what the network can do without.
    judge = model._replace(equivalent=np.full(size, prior.strength is not None))
    return draws, mended(best, draws, rows, judge, required)
