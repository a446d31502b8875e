"""Version 1 of a posterior over graphs, which held the rows and fitted its tables to them when asked."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from ppltrees.base.arguments import distinct_names
from ppltrees.base.chains import Diagnostics
from ppltrees.base.errors import InputError
from ppltrees.formats.datasets import ConditionRecord, check_cells, restored_conditions
from ppltrees.formats.documents import Document, Record, StoredState
from ppltrees.formats.packing import unpacked_array
from ppltrees.graphs.bayes import weights_for
from ppltrees.graphs.constraints import constraints_on
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, Algorithm, GraphDraws
from ppltrees.graphs.fitting.fitter import Fits, Fitter, Part
from ppltrees.graphs.parent_sets import NO_PARENT, causal_order, from_adjacency, in_order, trimmed
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.result.census import Census
from ppltrees.graphs.result.conditions import changes_made
from ppltrees.graphs.result.consensus import BestGraph
from ppltrees.graphs.result.network import best_network
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.tables import TableScore, table_posterior
from ppltrees.scm.domain import MISSING, Domain
from ppltrees.scm.mechanisms.base import MechanismPosterior
from ppltrees.tables.columns import MAX_STATES
from ppltrees.tables.dataset import Dataset
from ppltrees.tables.encoding import MAX_VARIABLES, Reading


class ColumnRecord(Record):
    name: str
    states: Annotated[list[StoredState], Field(min_length=1, max_length=MAX_STATES)]
    parents: list[str]
    context: bool
    cut_points: list[float]

    @property
    def domain(self) -> Domain:
        return Domain(Domain.of(self.states, self.name).states, bool(self.cut_points), tuple(self.cut_points))


class ArraysRecord(Record):
    codes: str
    row_conditions: str
    graphs: str
    edge_probabilities: str
    unorientable: str


class FitterOfVersion1(Fitter):
    """The file has the rows and not the tables, so its answers depend on the prior that they were then given."""

    def __call__(self, part: Part) -> MechanismPosterior:
        data, child = self.completions[part.completion].data, part.family.child
        score = TableScore(data, self.prior)
        if self.prior.strength is not None:
            return score.fit(part.family, self.rows(part))
        counts, seen = (
            score.counts(part.family, self.rows(part)),
            score.counts(Family(child, ()), data.natural(child)) + 1,
        )
        rows_a_setting = counts.sum(axis=-1).mean()
        concentrations = [0.25, 1, 3, *(each for each in (10, 40, 160) if each <= rows_a_setting / 4)]
        return table_posterior(counts, np.outer(concentrations, seen / seen.sum()))


class GraphPosteriorDocument(Document):
    kind: Literal["graph-posterior"]
    algorithm: Algorithm
    prior: GraphPrior
    seed: NonNegativeInt
    diagnostics: Diagnostics | None
    rows: PositiveInt
    most_parents: Annotated[int, Field(ge=1, le=16)]
    variables: Annotated[list[ColumnRecord], Field(min_length=1, max_length=MAX_VARIABLES)]
    interventions: str
    conditions: list[ConditionRecord]
    notes: list[str]
    arrays: ArraysRecord

    def restore(self) -> GraphPosterior:
        """It assumed that no cause was hidden and that every intervention was as declared, and still does."""
        data, size, arrays = self._dataset(), len(self.variables), self.arrays
        shape = CHAINS, DRAWS_PER_CHAIN, size, self.most_parents
        graphs = trimmed(in_order(unpacked_array(arrays.graphs, "graphs", "<i2", shape, NO_PARENT, size - 1)))
        probabilities = unpacked_array(arrays.edge_probabilities, "edge_probabilities", "<f8", (size, size), 0, 1)
        unorientable = unpacked_array(arrays.unorientable, "unorientable", "i1", (size, size), 0, 1).astype(bool)
        causes = np.array([[name in each.parents for each in self.variables] for name in data.names])
        if (
            causes.sum() != sum(len(each.parents) for each in self.variables)
            or causal_order(from_adjacency(causes)) is None
        ):
            raise InputError("the parents of its variables do not form an acyclic graph")
        draws, best = (
            GraphDraws(self.algorithm, graphs, probabilities, self.diagnostics),
            BestGraph(causes, causes & False),
        )
        context = tuple(each.name for each in self.variables if each.context)
        weights = weights_for(
            from_adjacency(causes), data, constraints_on(data, context), np.random.default_rng(self.seed)
        )
        changes = replace(changes_made(weights, draws, from_adjacency(causes)), regimes=weights.regime_prior.declared)
        fitter = FitterOfVersion1(data, changes.regimes, draws.flat, self.prior, self.seed)
        census = Census.of(data, Reading(self.interventions, context=context, notes=tuple(self.notes)))
        network = partial(best_network, best, fitter, {})
        return GraphPosterior(
            census, self.prior, draws, best, unorientable, changes, (), Fits(fitter), network, self.seed
        )

    def _dataset(self) -> Dataset:
        check_cells(self.rows, len(self.variables))
        names, domains = (
            distinct_names("variable", [each.name for each in self.variables]),
            [each.domain for each in self.variables],
        )
        last_states = np.array([domain.size - 1 for domain in domains])
        codes = unpacked_array(self.arrays.codes, "codes", "i1", (self.rows, len(names)), MISSING, last_states)
        conditions = restored_conditions(self.conditions, self.arrays.row_conditions, self.rows)
        return Dataset(names, tuple(domains), tuple(np.ascontiguousarray(codes.T)), conditions)
