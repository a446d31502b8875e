"""Draws that agree on the part of the graph that a question needs, answered together.

A question compares one or more worlds, such as with and without a treatment. Each is a list of variables, causes first.
A row of a batch is one draw with its parameters drawn, the same in every world that shares a mechanism.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import Mechanism, MechanismPosterior
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.variable import Variable

Worlds = tuple[list[Variable], ...]
# Every array has a leading axis of rows, or of length one, then an axis of points, and all have as many axes.
Values = Mapping[str, Codes]

# Up to this size it is quicker to tabulate any discrete mechanism for all rows than to call each row's in turn.
MOST_TABULATED_CELLS = 4096


@dataclass(frozen=True)
class Node:
    """A variable across the rows of a batch. It has one mechanism, or one for each row, or `stacked` tables.

    `inherited` is whether each row has the very mechanism that it has in the first world.
    """

    variable: Variable
    mechanisms: Sequence[Mechanism]
    stacked: Floats | None = None
    inherited: bool = True

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def domain(self) -> Domain:
        return self.variable.domain

    def probabilities(self, values: Values, axes: int = 2) -> Floats:
        return self._by_row(lambda mechanism, parents: mechanism.probabilities(parents), values, axes, extra=1)

    def log_prob(self, value: Codes, values: Values) -> Floats:
        return self._by_row(lambda each, own, parents: each.log_prob(own, parents), values, value.ndim, value)

    def value_at(self, noise: Floats, values: Values) -> Codes:
        """The code that a standard normal noise gives."""
        if self.domain.is_discrete:
            from scipy.special import ndtr

            return self._by_row(lambda each, own, parents: each.quantile(own, parents), values, noise.ndim, ndtr(noise))
        return self._by_row(lambda each, own, parents: each.value_at(own, parents), values, noise.ndim, noise)

    def noise_of(self, value: Floats, values: Values) -> Floats:
        return self._by_row(lambda each, own, parents: each.noise_of(own, parents), values, value.ndim, value)

    def _by_row(self, work: Callable[..., Any], values: Values, axes: int, *own: Codes, extra: int = 0) -> Codes:
        def padded(result: Codes) -> Codes:
            return result.reshape((1,) * (axes + extra - result.ndim) + result.shape)

        parents = [values[parent] for parent in self.variable.parents]
        if self.stacked is not None:
            rows = np.arange(len(self.stacked)).reshape(-1, *(1,) * (axes - 1))
            return padded(work(Table(self.stacked), *own, [rows, *parents]))
        if len(self.mechanisms) <= 1:
            return padded(
                work(self.mechanisms[0] if self.mechanisms else self.variable.known_mechanism(), *own, parents)
            )
        results = [
            padded(work(mechanism, *_row_of(own, row), _row_of(parents, row)))
            for row, mechanism in enumerate(self.mechanisms)
        ]
        return np.concatenate(np.broadcast_arrays(*results))


def _row_of(arrays: Sequence[Codes], row: int) -> list[Codes]:
    return [array[row : row + 1] if len(array) > 1 else array for array in arrays]


def is_noiseless(variable: Variable) -> bool:
    return isinstance(variable.mechanism, Mechanism) and variable.mechanism.noiseless


def grouped(needed: Mapping[int, Worlds]) -> list[list[int]]:
    """The positions of the draws that have each distinct graph."""
    groups, shapes = defaultdict(list), dict[int, object]()
    for position, worlds in needed.items():
        for variable in (variable for world in worlds for variable in world if id(variable) not in shapes):
            shapes[id(variable)] = variable.name, variable.parents, variable.domain.size, is_noiseless(variable)
        groups[tuple(tuple(shapes[id(variable)] for variable in world) for world in worlds)].append(position)
    return list(groups.values())


def table_shape(variable: Variable, sizes: Mapping[str, int]) -> tuple[int, ...] | None:
    """The shape in which its mechanisms are stacked. None if they are called row by row."""
    shape = (*(sizes[parent] for parent in variable.parents), variable.domain.size)
    return shape if 0 < math.prod(shape) <= MOST_TABULATED_CELLS else None


def batches(
    needed: Mapping[int, Worlds],
    rows: Ints,
    sizes: Mapping[str, int],
    rows_at_once: int,
    random: np.random.Generator,
    averaged: bool,
) -> Iterator[tuple[slice, list[list[Node]]]]:
    """Blocks of `rows`, which name draws of one graph, with each world's nodes. `averaged` uses mean tables."""
    for start in range(0, len(rows), rows_at_once):
        block = slice(start, start + rows_at_once)
        draws = [needed[position] for position in rows[block].tolist()]
        across: dict[str, dict[int, Sequence[Variable]]] = defaultdict(dict)
        for world in range(len(draws[0])):
            for variables in zip(*(draw[world] for draw in draws), strict=True):
                across[variables[0].name][world] = variables
        nodes = {name: _nodes(worlds, sizes, random, averaged) for name, worlds in across.items()}
        yield block, [[nodes[each.name][at] for each in world] for at, world in enumerate(draws[0])]


def _nodes(
    worlds: Mapping[int, Sequence[Variable]], sizes: Mapping[str, int], random: np.random.Generator, averaged: bool
) -> dict[int, Node]:
    """One name's node in each world that has it."""
    sources = {world: [variable.mechanism for variable in variables] for world, variables in worlds.items()}
    first, nodes = next(iter(sources)), dict[int, Node]()
    # The parameters of each posterior and row, so that the worlds share them.
    drawn: dict[tuple[int, int], Any] = {}
    for world, own in sources.items():
        variable, rows_of = worlds[world][0], defaultdict(list)
        inherited = all(mine is other for mine, other in zip(own, sources[first], strict=True))
        if inherited and world != first:
            nodes[world] = replace(nodes[first], variable=variable)  # Its parents may be others in this world.
            continue
        for row, source in enumerate(own):
            rows_of[id(source)].append(row)
        if len(rows_of) == 1 and (fixed := _fixed(own[0], averaged)) is not None:
            nodes[world] = Node(variable, fixed, inherited=inherited)
            continue
        shape = table_shape(variable, sizes)
        for key, rows in rows_of.items():
            fresh = [row for row in rows if (key, row) not in drawn]
            parameters = _parameters(own[rows[0]], len(fresh), shape, random, averaged) if fresh else []
            drawn.update(zip(((key, row) for row in fresh), parameters, strict=True))
        each = [drawn[id(source), row] for row, source in enumerate(own)]
        nodes[world] = Node(variable, (), np.array(each), inherited) if shape else Node(variable, each, None, inherited)
    return nodes


def _fixed(source: Any, averaged: bool) -> list[Mechanism] | None:
    """The one mechanism that serves every row, or none for an unknown rate. None if each row needs a draw."""
    if not isinstance(source, MechanismPosterior):
        return [] if source is None else [source]
    # A probability is linear in each table, so mean tables give its mean exactly.
    return [mean] if averaged and isinstance(mean := source.mean(), Table) else None


def _parameters(
    source: Any, count: int, shape: tuple[int, ...] | None, random: np.random.Generator, averaged: bool
) -> Any:
    """`count` draws: tables if they have a `shape`, and else mechanisms."""
    fixed: Any = _fixed(source, averaged)
    if fixed:
        return [fixed[0].table(shape[:-1]) if shape else fixed[0]] * count
    return source.tables(count, shape[:-1], random) if shape else [source.draw(random) for _ in range(count)]
