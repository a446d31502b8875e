"""Tables for any graph, fitted to the rows on demand."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Floats
from ppltrees.graphs.fitting.imputation import Imputer
from ppltrees.graphs.fitting.mechanisms import TablePosterior, family_counts, table_posterior
from ppltrees.graphs.parent_sets import Parents, members
from ppltrees.graphs.scores.tables import distinct_rows
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable
from ppltrees.tables.encoded import EncodedTable

COMPLETIONS = 16
MOST_COMPLETED_CELLS = 2**27
SETTLING_SWEEPS = 20


class TableFitter:
    """With missing cells it keeps several completions of the table, each drawn under the graph of its turn.

    Draw number d of the flattened `graphs` goes with completion `completion_of(d)`.
    """

    def __init__(self, table: EncodedTable, graphs: Parents, strengths: Floats | None, seed: int) -> None:
        self.table, self.strengths, self.seed = table, strengths, seed
        self.graphs = graphs.reshape(-1, *graphs.shape[-2:])
        self.completions = min(COMPLETIONS, 1 + MOST_COMPLETED_CELLS // table.codes.size) if table.missing_cells else 1
        self._posteriors: dict[tuple[int, tuple[int, ...]], TablePosterior] = {}

    def completion_of(self, draw: int) -> int:
        return draw * self.completions // len(self.graphs)

    def completed(self, completion: int) -> NDArray[np.int8]:
        """The table's codes with no cell missing."""
        codes = self.table.codes
        if self.table.missing_cells:
            codes = codes.copy()
            codes[codes < 0] = self._fillings[completion]
        return codes

    def posterior(self, child: int, parents: tuple[int, ...], completion: int) -> TablePosterior:
        family = (*parents, child)
        if (completion, family) not in self._posteriors:
            counts = self._counts(family, completion)
            self._posteriors[completion, family] = table_posterior(self.table, child, counts, self.strengths)
        return self._posteriors[completion, family]

    def network(self, graph: Parents, completions: Iterable[int], kept: Iterable[int] | None = None) -> Network:
        """The variables `kept`, with their posterior mean tables."""
        names, variables, completions = self.table.names, [], list(completions)
        for child in range(len(names)) if kept is None else kept:
            parents = members(graph[child])
            mean = sum(self.posterior(child, parents, each).mean() for each in completions) / len(completions)
            causes = tuple(names[parent] for parent in parents)
            variables.append(Variable(names[child], self.table.states[child], causes, np.minimum(mean, 1.0)))
        return Network(variables)

    def _counts(self, family: tuple[int, ...], completion: int) -> Floats:
        columns, natural, repeats = self._rows[completion]
        return family_counts(self.table.sizes, columns, natural[family[-1]] * repeats, family)

    @cached_property
    def _rows(self) -> list[tuple[NDArray[np.int8], NDArray[np.bool_], NDArray[np.int32]]]:
        return [distinct_rows(self.table, self.completed(each)) for each in range(self.completions)]

    @cached_property
    def _fillings(self) -> list[NDArray[np.int8]]:
        strengths = [self.strengths] * len(self.table.names)
        imputer, fillings = Imputer(self.table, np.random.default_rng(self.seed), strengths), []
        for completion in range(self.completions):
            graph = self.graphs[(2 * completion + 1) * len(self.graphs) // (2 * self.completions)]
            imputer.redraw(graph, sweeps=3 if completion else SETTLING_SWEEPS)
            fillings.append(imputer.codes[self.table.codes < 0])
        return fillings
