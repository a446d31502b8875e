"""Drawing the missing cells given a graph, by Gibbs sampling over cells and mechanisms (Tanner and Wong, 1987)."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.parent_sets import Parents, adjacency_of, causal_order, from_adjacency, members
from ppltrees.graphs.scores.base import CUT, USUAL, Family, mechanism_groups
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.scm.domain import Codes
from ppltrees.scm.mechanisms.base import Mechanism
from ppltrees.tables.dataset import Dataset

# A missing number is chosen from its present value and this many drawn from its own mechanism.
PROPOSALS = 11
# In nats. A parent that never varies in the complete rows gains less.
LEAST_SUPPORT = 1.0


class Piece(NamedTuple):
    """A variable's mechanism in some of the rows."""

    family: Family
    rows: Bools
    mechanism: Mechanism


def filled_at_random(data: Dataset, random: np.random.Generator) -> Dataset:
    """Each missing cell takes the value of some other cell of its column."""
    columns = list(data.columns)
    for variable in np.flatnonzero(data.missing_counts).tolist():
        holes = data.missing(variable)
        columns[variable] = columns[variable].copy()
        columns[variable][holes] = random.choice(columns[variable][~holes], holes.sum())
    return replace(data, columns=tuple(columns))


class Imputer:
    """`weights` are those of the latest filling of the cells that are missing in `given`."""

    def __init__(self, given: Dataset, weights: FamilyWeights, random: np.random.Generator) -> None:
        self.weights, self.random = weights, random
        self._missing = [given.missing(variable) for variable in range(len(given.names))]
        self._incomplete = np.any(self._missing, axis=0)
        self._crowded = np.flatnonzero(np.sum(self._missing, axis=0) > 1)

    def redraw(self, graph: Parents, sweeps: int = 1) -> FamilyWeights:
        order = causal_order(graph) or []
        for _ in range(sweeps):
            pieces = [piece for child in order for piece in self._pieces(Family(child, members(graph[child])))]
            columns = [column.copy() for column in self.weights.data.columns]
            self._redraw_together(pieces, columns)
            for variable in order:
                self._redraw_alone(variable, pieces, columns)
            self.weights = self.weights.with_cells(replace(self.weights.data, columns=tuple(columns)))
        return self.weights

    def supported(self, graph: Parents) -> Parents:
        """Without the edges that each family's complete rows do not favour.

        If cells go missing by the value of another column, filling them at random ties them to that column. Redrawing
        them under such an edge would keep it for ever.
        """
        weights, edges = self.weights, adjacency_of(graph)
        for child, parents in enumerate(map(members, graph)):
            family, holes = Family(child, parents), np.any([self._missing[at] for at in (child, *parents)], axis=0)
            if not parents or not holes.any():
                continue
            kind = weights.best_kind(family)
            rows = kind.rows_in(weights.regimes(family) == USUAL) & ~holes
            whole = kind.evidence(family, rows) if rows.any() else -np.inf
            for parent in parents:
                others = Family(child, tuple(each for each in parents if each != parent))
                edges[parent, child] = whole > -np.inf and whole > kind.evidence(others, rows) + LEAST_SUPPORT
        return from_adjacency(edges | weights.constraints.required)

    def _pieces(self, family: Family) -> list[Piece]:
        weights, of_row = self.weights, self.weights.data.conditions.of_row
        if not any(self._missing[variable].any() for variable in (family.child, *family.parents)):
            return []
        regimes, kind = weights.regimes(family), weights.best_kind(family)
        pieces = [
            Piece(family, rows, kind.fit(family, rows).draw(self.random))
            for rows in (conditions[of_row] for conditions in mechanism_groups(regimes))
        ]
        if ((cut := (regimes == CUT)[of_row]) & self._missing[family.child]).any():
            alone = Family(family.child, ())
            pieces.append(Piece(alone, cut, weights.fit(alone, cut).draw(self.random)))
        return pieces

    def _redraw_together(self, pieces: list[Piece], columns: list[Codes]) -> None:
        """Propose all of a row's missing cells from their causes. Cells that copy one another cannot move alone."""
        rows = self._crowded
        present = [column[rows] for column in columns]
        proposed, log_ratios = [each.copy() for each in present], np.zeros(len(rows))
        for (child, parents), applies, mechanism in pieces:
            holes = np.flatnonzero(self._missing[child][rows] & applies[rows])
            levels = self._levels(len(holes))
            proposed[child][holes] = mechanism.quantile(levels, [proposed[parent][holes] for parent in parents])
            moved = np.any([proposed[parent] != present[parent] for parent in parents], axis=0)
            seen = np.flatnonzero(moved & ~self._missing[child][rows] & applies[rows])
            for sign, values in ((1, proposed), (-1, present)) if len(seen) else ():
                log_ratios[seen] += sign * mechanism.log_prob(
                    values[child][seen], [values[each][seen] for each in parents]
                )
        accepted = log_ratios > -self.random.standard_exponential(len(rows))
        for column, cells in zip(columns, proposed, strict=True):
            column[rows[accepted]] = cells[accepted]

    def _redraw_alone(self, variable: int, pieces: list[Piece], columns: list[Codes]) -> None:
        """States are drawn exactly, and numbers by resampling proposals (conditional importance sampling)."""
        rows, states = np.flatnonzero(self._missing[variable]), self.weights.data.sizes[variable]
        if not len(rows):
            return
        if states:
            options = np.tile(np.arange(states), (len(rows), 1))
        else:
            options = np.tile(columns[variable][rows, None], PROPOSALS + 1)
        log_weights = np.zeros(options.shape)
        for (child, parents), applies, mechanism in pieces:
            if child != variable and variable not in parents:
                continue
            some: Ints = np.flatnonzero(applies[rows])
            *causes, value = (
                options[some] if at == variable else columns[at][rows[some], None] for at in (*parents, child)
            )
            if child == variable and not states:
                options[some, 1:] = mechanism.quantile(self._levels((len(some), PROPOSALS)), causes)
            else:
                log_weights[some] += mechanism.log_prob(value, causes)
        chosen = (log_weights + self.random.gumbel(size=options.shape)).argmax(axis=1)
        columns[variable][rows] = options[np.arange(len(rows)), chosen]

    def _levels(self, shape: int | tuple[int, int]) -> Floats:
        return self.random.uniform(1e-12, 1, shape)
