"""What a posterior keeps of its table when it does not keep the rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Ints
from ppltrees.scm.domain import Domain
from ppltrees.scm.interventions import Intervention
from ppltrees.tables.dataset import Dataset, marked
from ppltrees.tables.encoding import Reading
from ppltrees.tables.sheets import DO, do_cell


class ColumnCount(NamedTuple):
    name: str
    domain: Domain
    missing: int
    varies: bool


class ConditionCount(NamedTuple):
    """`spread` has the targets that it set to more than one value."""

    label: str
    intervention: Intervention
    rows: int
    spread: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Census:
    columns: tuple[ColumnCount, ...]
    conditions: tuple[ConditionCount, ...]
    reading: Reading
    ranges: Mapping[str, tuple[float, float]]

    @classmethod
    def of(cls, data: Dataset, reading: Reading) -> Census:
        design, names = data.conditions, data.names
        columns = tuple(
            ColumnCount(name, data.domains[at], int(data.missing_counts[at]), data.varies(at))
            for at, name in enumerate(names)
        )
        spread = np.zeros(data.set_by.shape, dtype=bool)
        for variable in np.flatnonzero(data.set_by.any(axis=0)).tolist():
            rows = np.flatnonzero(~data.natural(variable) & ~data.missing(variable))
            values, conditions, one_value = data.columns[variable][rows], design.of_row[rows], np.zeros(len(design))
            one_value[conditions] = values
            spread[conditions[values != one_value[conditions]], variable] = True
        conditions_counted = tuple(
            ConditionCount(label, intervention, int(rows), tuple(names[at] for at in np.flatnonzero(varied)))
            for label, intervention, rows, varied in zip(
                design.labels, design.interventions, design.sizes, spread, strict=True
            )
        )
        return cls(columns, conditions_counted, reading, data.ranges)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def rows(self) -> int:
        return sum(condition.rows for condition in self.conditions)

    @property
    def missing_cells(self) -> int:
        return sum(column.missing for column in self.columns)

    @cached_property
    def condition_sizes(self) -> Ints:
        return np.array([condition.rows for condition in self.conditions])

    @cached_property
    def set_by(self) -> Bools:
        """(conditions, variables)"""
        return marked([each.intervention.hard for each in self.conditions], self.names)

    @cached_property
    def spread_by(self) -> Bools:
        return marked([each.spread for each in self.conditions], self.names)

    def marks_for(self, target: str | None) -> dict[str, object]:
        """The cells that say, in the table's own way if it has one, that a new row set this target, or none."""
        design, source = (
            [name for name in self.reading.design if name != DO and name in self.reading.header],
            self.reading.source,
        )
        if source.startswith("names"):
            return {design[0]: target}
        if source.startswith("column numbers"):
            return {design[0]: 0 if target is None else [*self.reading.header, target].index(target) + 1}
        # Otherwise the row has the labels or reagents of a control, if there was one.
        controls = [each.label for each in self.conditions if not each.intervention]
        blank = 0 if source.startswith("reagents") else next(iter(controls), None)
        return {**dict.fromkeys(design, blank), DO: do_cell([target] if target else [])}
