"""A tree that can be edited: what learners build and the normal form rewrites."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.trees.propagation import FlatTree, flat_tree, forward


class Layout(NamedTuple):
    """A draft as arrays. `flat` holds the first copy of the tables, and `nodes` the draft's number for each node."""

    flat: FlatTree
    copies: Floats
    nodes: list[int]


@dataclass
class Draft:
    """Inputs are the nodes below `inputs`; gates are the keys of `parents`.

    A table is P(on), shaped (copies, 2, ..., 2). The copies are variants of the same tree that every edit treats
    alike, deciding by the first. Edits replace arrays and never write into them, so `copy` is cheap.
    """

    inputs: int
    parents: dict[int, tuple[int, ...]]
    tables: dict[int, Floats]
    root: int

    @classmethod
    def constant(cls, inputs: int, copies: Sequence[float] | Floats) -> Draft:
        return cls(inputs, {inputs: ()}, {inputs: np.array(copies, dtype=np.float64)}, inputs)

    @classmethod
    def from_flat(cls, flat: FlatTree) -> Draft:
        gates = range(flat.inputs, flat.inputs + len(flat.parent_start) - 1)
        parents = [tuple(each.tolist()) for each in np.split(flat.parents, flat.parent_start[1:-1])]
        draft = cls(flat.inputs, dict(zip(gates, parents, strict=True)), {}, gates[-1])
        draft.set_tables(Layout(flat, flat.tables[None], [*range(flat.inputs), *gates]), flat.tables[None])
        return draft

    def copy(self) -> Draft:
        return Draft(self.inputs, dict(self.parents), dict(self.tables), self.root)

    def order(self, top: int | None = None, frontier: Collection[int] = ()) -> list[int]:
        """The gates from `frontier` (or the inputs) up to `top` (or the root), causes first."""
        found = [self.root if top is None else top]
        if found[0] not in self.parents or found[0] in frontier:
            return []
        for gate in found:
            for parent in self.parents[gate]:
                if parent >= self.inputs and parent not in frontier:
                    found.append(parent)
        return found[::-1]

    def children(self) -> dict[int, int]:
        return {parent: gate for gate in self.order() for parent in self.parents[gate]}

    def leaves(self, top: int) -> list[int]:
        if top < self.inputs:
            return [top]
        return [parent for gate in self.order(top) for parent in self.parents[gate] if parent < self.inputs]

    def layout(self, top: int | None = None, frontier: Sequence[int] | None = None) -> Layout:
        """The whole tree, or the part under `top` with the nodes of `frontier` for its inputs."""
        gates = self.order(top, () if frontier is None else set(frontier))
        nodes = [*(range(self.inputs) if frontier is None else frontier), *gates]
        joined = np.concatenate([self.tables[gate] for gate in gates], axis=None)
        flat = flat_tree(len(nodes) - len(gates), [self.parents[gate] for gate in gates], joined)
        place = np.empty(max(nodes) + 1, dtype=np.int64)
        place[nodes] = np.arange(len(nodes))
        # `joined` runs gate by gate, and within a gate copy by copy.
        sizes, count = np.diff(flat.table_start), len(self.tables[gates[0]])
        first_copy = np.arange(flat.table_start[-1]) + (flat.table_start[:-1] * (count - 1)).repeat(sizes)
        copies = joined[first_copy + np.arange(count)[:, None] * sizes.repeat(sizes)]
        return Layout(flat._replace(parents=place[flat.parents], tables=copies[0]), copies, nodes)

    def set_tables(self, layout: Layout, copies: Floats) -> None:
        starts = layout.flat.table_start.tolist()
        for position, gate in enumerate(layout.nodes[layout.flat.inputs :]):
            entries = copies[:, starts[position] : starts[position + 1]]
            self.tables[gate] = entries.reshape(-1, *(2,) * len(self.parents[gate]))

    def evaluate(self, top: int, frontier: Sequence[int], settings: Floats) -> Floats:
        """P(`top` on), (copies, rows), when the nodes of `frontier` take the (frontier, rows) `settings`."""
        if top in frontier:
            return np.tile(settings[frontier.index(top)], (len(self.tables[self.root]), 1))
        flat, copies, _ = self.layout(top, frontier)
        settings = np.ascontiguousarray(settings, dtype=np.float64)
        return np.stack([forward(flat._replace(tables=tables), settings)[-1] for tables in copies])

    def composed(self, top: int, frontier: Sequence[int]) -> Floats:
        """The table of one gate that would do the work of all those from `frontier` up to `top`."""
        corners = parent_settings(len(frontier)).T.astype(np.float64)
        return self.evaluate(top, frontier, corners).reshape(-1, *(2,) * len(frontier))

    def add(self, parents: Sequence[int], table: Floats) -> int:
        gate = max(self.parents, default=self.inputs - 1) + 1
        self.parents[gate], self.tables[gate] = tuple(parents), table
        return gate

    def rewire(self, gate: int, old: int, new: int) -> None:
        self.parents[gate] = tuple(new if parent == old else parent for parent in self.parents[gate])

    def hold(self, gate: int, parent: int, probability: float | Floats) -> None:
        """Remove `parent` from `gate`, as if it were always on with this probability."""
        self.tables[gate] = self._mixed(gate, parent, probability)
        self.parents[gate] = tuple(each for each in self.parents[gate] if each != parent)

    def rescale(self, gate: int, child: int, low: Floats, high: Floats) -> None:
        """Map `low` to 0 and `high` to 1 in the gate's table, and make up for it in its child's."""
        table = self.tables[gate]
        self.tables[gate] = (table - per_copy(low, table)) / per_copy(high - low, table)
        self.stretch(child, gate, low, high)

    def stretch(self, gate: int, parent: int, low: Floats, high: Floats) -> None:
        """Make the gate read 0 and 1 from `parent` as it has read `low` and `high`."""
        ends = [self._mixed(gate, parent, low), self._mixed(gate, parent, high)]
        self.tables[gate] = np.stack(ends, axis=1 + self.parents[gate].index(parent))

    def _mixed(self, gate: int, parent: int, probability: float | Floats) -> Floats:
        table, axis = self.tables[gate], 1 + self.parents[gate].index(parent)
        off, on = (table[(slice(None),) * axis + (state,)] for state in (0, 1))
        weight = per_copy(probability, off)
        return off * (1 - weight) + on * weight


def per_copy(values: float | Floats, table: Floats) -> Floats:
    """One value for each copy, shaped to broadcast against `table`."""
    return np.reshape(values, (-1, *(1,) * (table.ndim - 1)))
