"""The answer to "what causes what?": a posterior over causal graphs and their mechanisms."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.chains import Diagnostics
from ppltrees.base.description import Description
from ppltrees.base.errors import InputError, listed
from ppltrees.base.result import Result
from ppltrees.base.seeds import Seed, generator
from ppltrees.graphs.draws import BOTH, CAUSE, GraphDraws
from ppltrees.graphs.fitting.fitter import Fits
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.result import summary
from ppltrees.graphs.result.census import Census
from ppltrees.graphs.result.conditions import Changes, Shift
from ppltrees.graphs.result.consensus import BestGraph, reversible_edges
from ppltrees.graphs.result.models import Models
from ppltrees.graphs.result.planning.options import Question, Settable
from ppltrees.scm.domain import Domain
from ppltrees.scm.draws import Draw
from ppltrees.scm.network import Network
from ppltrees.scm.queries.orientation import edges_that_matter
from ppltrees.scm.queries.posterior import PosteriorQuestions
from ppltrees.tables.sheets import blank_sheet


@dataclass(frozen=True, repr=False, eq=False)
class GraphPosterior(Result[Network], PosteriorQuestions):
    """What `discover` returns. Its answers are averaged over graphs, hidden causes and mechanisms."""

    kind = "graph-posterior"
    census: Census
    prior: GraphPrior
    draws: GraphDraws
    best: BestGraph
    # (cause, effect): the pairs whose direction the design cannot tell.
    unorientable: Bools
    changes: Changes
    table_problems: tuple[str, ...]
    fits: Fits
    fitted_network: Callable[[], Network]
    seed: int

    @property
    def problems(self) -> tuple[str, ...]:
        return (*self.table_problems, *(() if self.diagnostics is None else self.diagnostics.problems))

    @property
    def best_model(self) -> Network:
        return self.network

    @cached_property
    def network(self) -> Network:
        """The best single answer. Hidden causes are latent variables, and unclear directions are `unoriented`."""
        unclear = self._edges[self._edges["direction"] != "clear"]
        return self.fitted_network().doubted(self.problems, zip(unclear["cause"], unclear["effect"], strict=True))

    @property
    def edge_probabilities(self) -> pd.DataFrame:
        """The probability that the row's variable is a direct cause of the column's."""
        return self._by_pair(self.draws.edge_probabilities, "cause", "effect")

    @property
    def confounder_probabilities(self) -> pd.DataFrame:
        """The probability that two variables share a hidden cause. It is symmetric."""
        return self._by_pair(self.draws.confounded, "variable", "other")

    @property
    def target_probabilities(self) -> pd.DataFrame:
        """The probability that the row's condition changes the mechanism of the column's variable."""
        conditions = pd.Index([each.label for each in self.census.conditions], name="condition")
        return pd.DataFrame(
            self.changes.probabilities.T, conditions, pd.Index(self.census.names, name="variable"), copy=True
        )

    @property
    def edges(self) -> pd.DataFrame:
        """The best network's links and the other likely ones, with a `verdict` on what each is."""
        return self._edges.copy()

    @property
    def unexplained(self) -> pd.DataFrame:
        """What the conditions did beyond what was declared, the surest first."""
        return pd.DataFrame(list(self.changes.unexplained), columns=list(Shift._fields))

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self.draws.diagnostics

    @property
    def converged(self) -> bool | None:
        """None unless the graphs came from MCMC."""
        return None if self.diagnostics is None else self.diagnostics.converged

    @property
    def missing_cells(self) -> int:
        return self.census.missing_cells

    @property
    def constant(self) -> list[str]:
        return [column.name for column in self.census.columns if not column.varies]

    @property
    def cut_points(self) -> Mapping[str, tuple[float, ...]]:
        domains = {**self.variable_domains, **self.bins}
        return {name: domain.cuts for name, domain in domains.items() if domain.cuts and domain.numbers is None}

    @property
    def table(self) -> pd.DataFrame:
        """The rows as they were read, with a column "target" that names what each one set."""
        if self.fits.fitter is None:
            raise InputError("this posterior was saved without its rows; save it with rows=True (--rows) to keep them")
        return self.fits.fitter.data.as_frame()

    def suggest(
        self,
        rows: int = 96,
        settable: Settable = None,
        question: Question = None,
        *,
        costs: Mapping[str, float] | None = None,
        max_conditions: int | None = None,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """The next interventions: `target`, `value`, how many of the `rows`, and `why`.

        settable: the variables that can be set, or a mapping from each to its possible values. By default, any.
        question: (cause, effect), or the `variable`, `do` and `versus` of one effect, to narrow in place of the graph.
        costs: of one row that sets each variable, 1 by default. max_conditions: the most distinct settings.
        `attrs["helps"]` is False, and `why` says so, if no allowed intervention would settle anything.
        """
        from ppltrees.graphs.result.planning.suggest import suggest

        return suggest(self, self.models, rows, settable, question, costs, max_conditions, generator(seed))

    def sheet(self, plan: pd.DataFrame, seed: Seed = 0) -> pd.DataFrame:
        """A blank row for each one in a plan from `suggest`, in the table's own layout and in a random order."""
        marks = {target: self.census.marks_for(target) for target in plan["target"]}
        sheet = blank_sheet(plan, self.census.reading.header or self.census.names, marks)
        return sheet.iloc[generator(seed).permutation(len(sheet))].reset_index(drop=True)

    def to_arviz(self) -> Any:
        """Draws of the edges and, if the rows are at hand, their log likelihoods and replicates."""
        from ppltrees.graphs.result.inference_data import posterior_groups

        return posterior_groups(self.models, self.seed)

    def sections(self) -> Description:
        return summary.describe(self.census, self.draws, self._edges, self.unexplained)

    # What the questions need.

    @cached_property
    def models(self) -> Models:
        return Models(self.census, self.draws, self.changes.regimes, self.fits)

    @cached_property
    def variable_domains(self) -> Mapping[str, Domain]:
        return {column.name: column.domain for column in self.census.columns}

    @property
    def bins(self) -> Mapping[str, Domain]:
        return self.census.reading.bins

    @property
    def ranges_seen(self) -> Mapping[str, tuple[float, float]]:
        return self.census.ranges

    @property
    def condition_names(self) -> Sequence[str]:
        return list(self.models.conditions)

    @property
    def chain_count(self) -> int:
        return len(self.draws.graphs)

    def model_draws(self, intervened: frozenset[str], condition: str | None) -> Sequence[Draw]:
        return self.models.under(intervened, condition)

    def reaching(self, intervened: Collection[str], asked: Collection[str]) -> Bools:
        causes, effects = ([self.census.names.index(name) for name in each] for each in (intervened, asked))
        drawn = self.models.positions[:, None], np.array(effects)
        held = np.isin(self.draws.flat[drawn], causes) & np.isin(self.draws.flat_links[drawn], (CAUSE, BOTH))
        return np.asarray(held.any(axis=(1, 2)))

    def doubts(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        unvaried = [name for name in self.constant if name in intervened]
        return (f"No row varied {listed(unvaried)}, so nothing is known of its effects.",) if unvaried else ()

    def remarks(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        edges = self._edges[self._edges["in_network"]]
        pairs = list(zip(edges["cause"], edges["effect"], strict=True))
        untested = [pair for pair, verdict in zip(pairs, edges["verdict"], strict=True) if verdict == summary.LINKED]
        clear = [pair for pair, direction in zip(pairs, edges["direction"], strict=True) if direction == "clear"]
        open_links = edges_that_matter(pairs, untested, intervened, asked, one_way=clear)
        links = listed(f"{cause} - {effect}" for cause, effect in open_links)
        return (f"The data cannot tell what the link {links} is, so this averages over what it may be",) * bool(
            open_links
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds every fit, and the rows, but none of the search's caches."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        fitter = self.fits.fitter and self.fits.fitter.afresh()
        parts["fits"] = Fits(fitter, {part: self.fits[part] for part in self.models.parts()})
        parts["fitted_network"] = partial(Network.of, self.network)
        return GraphPosterior, tuple(parts.values())

    @cached_property
    def _edges(self) -> pd.DataFrame:
        reversible = reversible_edges(self.best.causes, self.unorientable)
        return summary.edge_table(self.census.names, self.draws, self.best, reversible)

    def _by_pair(self, values: Floats, down: str, across: str) -> pd.DataFrame:
        names = pd.Index(self.census.names)
        return pd.DataFrame(values, names.rename(down), names.rename(across), copy=True)
