"""The answer to "what causes what?": a posterior over causal graphs and their tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction
from ppltrees.base.arrays import Bools
from ppltrees.base.chains import Diagnostics
from ppltrees.base.description import Description
from ppltrees.base.result import Result
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.equivalence import reversible_edges
from ppltrees.graphs.fitting.fitter import TableFitter
from ppltrees.graphs.parent_sets import from_adjacency
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.result.answers import answer_quantiles, mean_answer
from ppltrees.graphs.result.checks import check_conditions
from ppltrees.graphs.result.summary import describe_posterior, edge_table
from ppltrees.scm.domain import State
from ppltrees.scm.network import Network
from ppltrees.tables.encoded import EncodedTable
from ppltrees.tables.encoding import TableReport

Assignment = Mapping[str, State] | None


@dataclass(frozen=True, repr=False, eq=False)
class GraphPosterior(Result[Network]):
    """What `discover` returns. `best_graph` and `unorientable` are (cause, effect) over the table's variables."""

    kind = "graph-posterior"
    table: EncodedTable
    reading: TableReport
    prior: GraphPrior
    draws: GraphDraws
    best_graph: Bools
    unorientable: Bools
    seed: int

    @property
    def problems(self) -> tuple[str, ...]:
        return () if self.diagnostics is None else self.diagnostics.problems

    @property
    def best_model(self) -> Network:
        return self.network

    @cached_property
    def network(self) -> Network:
        """The best single answer, with posterior mean tables."""
        return self._fitter.network(from_adjacency(self.best_graph), range(self._fitter.completions)).doubted(
            self.problems
        )

    @property
    def edge_probabilities(self) -> pd.DataFrame:
        """Row = cause, column = effect."""
        causes, effects = (pd.Index(self.table.names, name=role) for role in ("cause", "effect"))
        return pd.DataFrame(self.draws.edge_probabilities, index=causes, columns=effects, copy=True)

    @property
    def edges(self) -> pd.DataFrame:
        """The best network's edges and the other likely links, with whether each direction is known."""
        reversible = reversible_edges(self.best_graph, self.unorientable)
        return edge_table(self.table.names, self.draws.edge_probabilities, self.best_graph, reversible)

    @cached_property
    def unexplained(self) -> pd.DataFrame:
        """Conditions that shift a variable in a way that the best network cannot explain, surest first."""
        graph = from_adjacency(self.best_graph)
        return check_conditions(self.table, self.reading.conditions, graph, self.reading.context).shifts

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self.draws.diagnostics

    @property
    def converged(self) -> bool | None:
        """None unless the graphs came from MCMC."""
        return None if self.diagnostics is None else self.diagnostics.converged

    @property
    def missing_cells(self) -> int:
        return self.table.missing_cells

    @property
    def constant(self) -> list[str]:
        return [name for name, varies in zip(self.table.names, self.table.varying(), strict=True) if not varies]

    @property
    def cut_points(self) -> Mapping[str, tuple[float, ...]]:
        return self.reading.cut_points

    def query(self, variable: str, do: Assignment = None, given: Assignment = None) -> pd.Series[float]:
        """The distribution of `variable` after the interventions `do`, averaged over graphs and tables."""
        states = self._states(variable)
        answer = mean_answer(self._fitter, variable, self.network.state_indices(do), self.network.state_indices(given))
        return pd.Series(answer, index=states, name="probability")

    def interval(
        self, variable: str, do: Assignment = None, given: Assignment = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """A central credible interval for each probability that `query` returns."""
        states, tail = self._states(variable), (1 - fraction("prob", prob)) / 2
        forced, seen = self.network.state_indices(do), self.network.state_indices(given)
        bounds = answer_quantiles(self._fitter, variable, forced, seen, [tail, 1 - tail])
        return pd.DataFrame(np.transpose(bounds), index=states, columns=["lower", "upper"])

    def model(self) -> None:
        """The Pyro model of the rows under the best graph. Its evidence is that graph's marginal likelihood."""
        from ppltrees.graphs.result.program import table_model

        parents = {name: variable.parents for name, variable in self.network.variables.items()}
        strengths = {name: self.prior.strengths(self.unorientable[at].any()) for at, name in enumerate(parents)}
        table_model(self.table, parents, strengths)

    def to_arviz(self) -> Any:
        """Draws of the edges, with the rows' log likelihoods that `arviz.compare` needs."""
        from ppltrees.graphs.result.inference_data import inference_data

        return inference_data(self.draws, self._fitter)

    def sections(self) -> Description:
        return describe_posterior(self)

    def _states(self, variable: str) -> pd.Index[Any]:
        return pd.Index(self.network.variable(variable).states, name=variable)

    @cached_property
    def _fitter(self) -> TableFitter:
        return TableFitter(self.table, self.draws.graphs, self.prior.strengths(), self.seed)
