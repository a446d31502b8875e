"""Drawing the missing cells given a graph, by Gibbs sampling over cells and tables."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.graphs.fitting.mechanisms import family_counts, table_posterior
from ppltrees.graphs.parent_sets import Parents, causal_order, members
from ppltrees.graphs.search.categorical import pick
from ppltrees.tables.encoded import MAX_STATES, MISSING, EncodedTable


class Imputer:
    """Holds one completion of the table in `codes`, at first drawn from each column's frequencies.

    `strengths` has each variable's `GraphPrior.strengths`.
    """

    def __init__(self, table: EncodedTable, random: np.random.Generator, strengths: Sequence[Floats | None]) -> None:
        self.table, self.random, self.strengths, self.codes = table, random, strengths, table.codes.copy()
        for variable, frequencies in enumerate(table.frequencies):
            holes = np.flatnonzero(table.codes[:, variable] == MISSING)
            self.codes[holes, variable] = random.choice(len(frequencies), len(holes), p=frequencies)

    def fork(self, random: np.random.Generator) -> Imputer:
        twin = copy.copy(self)
        twin.random, twin.codes = random, self.codes.copy()
        return twin

    def redraw(self, graph: Parents, sweeps: int) -> None:
        table, sizes = self.table, self.table.sizes
        families = [(*members(parents), child) for child, parents in enumerate(graph)]
        # A variable's place in the families that it belongs to, sorted by variable.
        places = np.array(
            sorted(
                (member, family[-1], int(sizes[list(family[at + 1 :])].prod()))
                for family in families
                for at, member in enumerate(family)
            )
        )
        starts = np.searchsorted(places[:, 0], np.arange(len(sizes) + 1))
        order, natural = np.array(causal_order(graph)), np.ascontiguousarray(~table.intervened.T)
        for _ in range(sweeps):
            columns, tables = np.ascontiguousarray(self.codes.T), []
            for child, family in enumerate(families):
                counts = family_counts(sizes, columns, natural[child], family)
                tables.append(table_posterior(table, child, counts, self.strengths[child]).draw(1, self.random).ravel())
            offsets = np.cumsum([0, *map(len, tables)])[:-1]
            chances = np.concatenate(tables)
            _sweep(
                self.codes, table.codes, table.intervened, sizes, order, starts, places, offsets, chances, self.random
            )


@compiled
def _sweep(
    codes: NDArray[np.int8],
    given: NDArray[np.int8],
    intervened: Bools,
    sizes: Ints,
    order: Ints,
    starts: Ints,
    places: Ints,
    offsets: Ints,
    chances: Floats,
    random: np.random.Generator,
) -> None:
    """In each row, propose all the missing cells afresh from their causes, then redraw each given the rest.

    The joint proposal moves cells that copy one another, which could not move one at a time.
    """
    size = len(sizes)
    cells, trial, values = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    odds = np.empty(MAX_STATES)
    for row in range(len(codes)):
        holes = 0
        for variable in range(size):
            cells[variable] = trial[variable] = offsets[variable]
            holes += given[row, variable] == MISSING
        if holes == 0:
            continue
        ratio = 1.0
        for variable in order:
            values[variable] = given[row, variable]
            if values[variable] == MISSING:
                for state in range(sizes[variable]):
                    odds[state] = 1.0 if intervened[row, variable] else chances[trial[variable] + state]
                values[variable] = pick(odds, sizes[variable], random.random())
            for place in range(starts[variable], starts[variable + 1]):
                cells[places[place, 1]] += places[place, 2] * codes[row, variable]
                trial[places[place, 1]] += places[place, 2] * values[variable]
            if given[row, variable] != MISSING and not intervened[row, variable]:
                ratio *= chances[trial[variable]] / chances[cells[variable]]
        if random.random() < ratio:
            for variable in range(size):
                codes[row, variable], cells[variable] = values[variable], trial[variable]
        for variable in range(size):
            if given[row, variable] != MISSING:
                continue
            for state in range(sizes[variable]):
                odds[state] = 1.0
                for place in range(starts[variable], starts[variable + 1]):
                    if not intervened[row, places[place, 1]]:
                        shift = places[place, 2] * (state - codes[row, variable])
                        odds[state] *= chances[cells[places[place, 1]] + shift]
                odds[state] = max(odds[state], 1e-300)
            state = pick(odds, sizes[variable], random.random())
            for place in range(starts[variable], starts[variable + 1]):
                cells[places[place, 1]] += places[place, 2] * (state - codes[row, variable])
            codes[row, variable] = state
