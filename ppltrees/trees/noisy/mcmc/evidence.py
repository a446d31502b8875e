"""Trials in the layout that chains read, and the way back from a chain's state to a tree."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.errors import LimitError
from ppltrees.scm.mechanisms.gates import LogScale
from ppltrees.scm.trees.leaves import Leaf, LeafReader
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.scm.trees.wiring import Wiring
from ppltrees.trees.noisy.mcmc.chain import Chain, State
from ppltrees.trees.noisy.mcmc.conditions import Columns
from ppltrees.trees.noisy.mcmc.likelihood import Likelihood
from ppltrees.trees.noisy.mcmc.nodes import ENTRIES, NONE, OUTCOME, free_nodes, walk
from ppltrees.trees.noisy.mcmc.structure_prior import MAX_DEGREE
from ppltrees.trees.noisy.mcmc.table_prior import draw_gate
from ppltrees.trees.noisy.model.draws import TreeDraws
from ppltrees.trees.noisy.model.levels import marks_of
from ppltrees.trees.noisy.model.noise import Sides
from ppltrees.trees.noisy.model.trials import Trials, robust_deviation

# Past this many trials of one setting, its rate is known better than single precision can hold.
MOST_TRIALS_IN_SINGLE = 10**5


class Evidence:
    """The cells are shuffled, so that any first part of them is a fair sample.

    A chain sees a number as `(score - offset) / unit`, which lies mostly between 0 and 1. With a `structure`, each of
    its leaves stands as an input of its own.
    """

    def __init__(
        self, trials: Trials, scale: LogScale, random: np.random.Generator, structure: Wiring | None = None
    ) -> None:
        pooled, self.inputs, self.structure = trials.pooled, len(trials.inputs), structure
        rows, self.offset, self.unit = random.permutation(len(pooled.counts)), 0.0, 1.0
        if trials.is_numeric:
            scores = scale.to_score(pooled.totals[rows])[0]
            self.unit = 4 * robust_deviation(scores)
            self.offset = float(np.median(scores)) - self.unit / 2
            outcomes, weights = (scores - self.offset) / self.unit, np.ones(len(rows))
        else:
            counts = np.stack([pooled.counts - pooled.totals, pooled.totals], axis=1)[rows]
            cells, outcomes = np.nonzero(counts)
            rows, weights = rows[cells], counts[cells, outcomes]
        real: type[np.floating[Any]] = np.float32 if weights.max() <= MOST_TRIALS_IN_SINGLE else np.float64
        # For each cell, its row of the pooled trials.
        self.rows, self._settings = rows, pooled.timed_settings
        self.likelihood = Likelihood(
            trials.is_numeric, outcomes.astype(real), weights.astype(real), np.ones(1), np.ones(len(rows), real)
        )
        self.columns = (
            _columns(pooled, rows, real) if structure is None else _leaf_columns(pooled, rows, real, structure)
        )
        self._sizes = [*trials.space.sizes.tolist(), len(pooled.epoch_starts)]
        self._leaf = cache(self._leaf_for)

    @property
    def cells(self) -> int:
        return len(self.likelihood.outcomes)

    @property
    def trials(self) -> float:
        return float(self.likelihood.weights.sum(dtype=np.float64))

    def chain(self, state: State, trials: float = math.inf) -> Chain:
        """A chain that sees the first cells only, and those with less weight, if they hold more than `trials`."""
        cells = round(min(trials, self.cells))
        weights = self.likelihood.weights[:cells]
        weights = weights * weights.dtype.type(min(1.0, trials / weights.sum(dtype=np.float64)))
        return Chain.at(
            state, self.columns, self.likelihood._replace(outcomes=self.likelihood.outcomes[:cells], weights=weights)
        )

    def draws(self, states: Sequence[State]) -> TreeDraws:
        return TreeDraws.of(self.inputs, [self._tree(state) for state in states])

    def outputs(self, states: Sequence[State], cells: Ints) -> Floats:
        """(states, cells): the trees' rates or scores."""
        return self.draws(states).outputs(self._settings[self.rows[cells]])

    def only(self, cells: Ints) -> Evidence:
        part, likelihood = copy.copy(self), self.likelihood
        part.rows, part.columns = self.rows[cells], self.columns._replace(cells=self.columns.cells.take(cells, axis=1))
        part.likelihood = likelihood._replace(
            outcomes=likelihood.outcomes[cells], weights=likelihood.weights[cells], factors=likelihood.factors[cells]
        )
        return part

    def weigh(self, sides: Sides, states: Sequence[State]) -> None:
        """Give each cell the factor on its noise that these trees, at their median, call for."""
        self.likelihood.factors[:] = sides.at(np.median(self.outputs(states, np.arange(self.cells)), axis=0))

    def first_state(self, search: int, random: np.random.Generator) -> State:
        """An empty tree, or the given structure: with its own tables for the first search, then with random ones."""
        if self.structure is None:
            return State.empty()
        flat, empty, drawn, blur = self.structure.flat, State.empty(), np.empty(ENTRIES), 1.0 if search else 0.01
        nodes, slots = free_nodes(1 + len(self.structure.names)), {leaf: 1 + leaf for leaf in range(flat.inputs)}
        for leaf in self.structure.leaves_read.tolist():
            nodes[1 + leaf]["input"], nodes[1 + leaf]["high"] = leaf, 1
        for gate, reads in enumerate(np.split(flat.parents, flat.parent_start[1:-1])):
            parents, node = [slots[parent] for parent in reads.tolist() if parent in slots], flat.inputs + gate
            if len(parents) > MAX_DEGREE:
                name = self.structure.names[node]
                raise LimitError(f"{name!r} has {len(parents)} parents and the limit is {MAX_DEGREE}; nest its gates")
            if len(parents) == 1:
                slots[node] = parents[0]
            elif parents:
                own, slots[node] = nodes[1 + node], 1 + node
                own["degree"], own["parents"][: len(parents)], nodes["child"][parents] = len(parents), parents, 1 + node
                draw_gate(random, len(parents), empty.shares, drawn)
                table = flat.tables[flat.table_start[gate] :][: 1 << len(parents)]
                table = (1 - blur) * (table - table.min()) / (np.ptp(table) or 1.0) + blur * drawn[: len(table)]
                own["table"][: len(table)] = (table - table.min()) / np.ptp(table)
        nodes["table"][OUTCOME, :2] = 0.1, 0.9
        if (top := slots.get(len(self.structure.names) - 1)) is not None:
            nodes["degree"][OUTCOME], nodes["parents"][OUTCOME, 0], nodes["child"][top] = 1, top, OUTCOME
        return empty._replace(nodes=nodes)

    def _tree(self, state: State) -> tuple[FlatTree, list[Leaf]]:
        """The outcome is the last gate, with one parent or none."""
        order, numbers = np.empty((2, len(state.nodes) + 1), np.int64)
        order = order[: walk(state.nodes, order)][::-1]
        is_leaf = state.nodes["input"][order] != NONE
        leaves, gates = state.nodes[order[is_leaf]], state.nodes[order[~is_leaf]]
        numbers[np.concatenate([order[is_leaf], order[~is_leaf]])] = np.arange(len(order))
        degrees = gates["degree"]
        gates["table"][-1] = self.offset + self.unit * gates["table"][-1]
        flat = FlatTree(
            len(leaves),
            np.append(0, degrees.cumsum()),
            numbers[gates["parents"][np.arange(MAX_DEGREE) < degrees[:, None]]],
            np.append(0, (1 << degrees).cumsum()),
            gates["table"][np.arange(ENTRIES) < 1 << degrees[:, None]],
        )
        return flat, list(map(self._leaf, *(leaves[field].tolist() for field in ("input", "low", "high"))))

    def _leaf_for(self, input: int, low: int, high: int) -> Leaf:
        if self.structure is not None:
            return self.structure.leaves[input]
        if low == high:
            return Leaf.equal(input, self._sizes[input], low)
        marks = self.columns.marks[input, : self._sizes[input]]
        return Leaf(input, tuple(((marks - marks[low]) / (marks[high] - marks[low])).clip(0, 1).round(12).tolist()))


def _columns(trials: Trials, rows: Ints, real: type[np.floating[Any]]) -> Columns:
    """An input that never varied counts as having one level, so that no leaf reads it."""
    lines = [*map(marks_of, trials.space.domains), np.linspace(0, 1, len(trials.epoch_starts))]
    marks, cells = np.zeros((len(lines), max(map(len, lines)))), np.empty((len(lines), len(rows)), real)
    for input, line in enumerate(lines):
        marks[input, : len(line)], cells[input] = line, line[trials.timed_settings[rows, input]]
    levels = np.where([*trials.varied, True], list(map(len, lines)), 1)
    return Columns(cells, marks, levels, np.array([*(domain.ordered for domain in trials.space.domains), True]))


def _leaf_columns(trials: Trials, rows: Ints, real: type[np.floating[Any]], structure: Wiring) -> Columns:
    cells = np.vstack([LeafReader(structure.leaves)(trials.settings[rows]), np.zeros(len(rows))]).astype(real)
    return Columns(cells, np.tile([0.0, 1.0], (len(cells), 1)), np.full(len(cells), 2), np.ones(len(cells), bool))
