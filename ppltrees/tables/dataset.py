"""A table as every learner takes it: columns with their domains, and the intervention behind each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Ints
from ppltrees.scm.domain import MISSING, Codes, Domain
from ppltrees.scm.interventions import Intervention


@dataclass(frozen=True, eq=False)
class Conditions:
    """The distinct conditions of an experiment, and the position among them of each row's."""

    labels: tuple[str, ...]
    interventions: tuple[Intervention, ...]
    of_row: Ints

    @classmethod
    def throughout(cls, rows: int, label: str, intervention: Intervention) -> Conditions:
        return cls((label,), (intervention,), np.zeros(rows, np.int32))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def sizes(self) -> Ints:
        """How many rows each has."""
        return np.bincount(self.of_row, minlength=len(self))

    def setting(self, names: Sequence[str]) -> Bools:
        """(conditions, names): which variables each cuts off from their causes."""
        return marked([each.hard for each in self.interventions], names)

    def changing(self, names: Sequence[str]) -> Bools:
        """(conditions, names): the declared soft targets."""
        return marked([each.soft for each in self.interventions], names)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Each column holds the codes of its domain."""

    names: tuple[str, ...]
    domains: tuple[Domain, ...]
    columns: tuple[Codes, ...]
    conditions: Conditions

    @property
    def rows(self) -> int:
        return len(self.conditions.of_row)

    @cached_property
    def sizes(self) -> Ints:
        """Each variable's number of states, which is 0 if it is continuous."""
        return np.array([domain.size for domain in self.domains], dtype=np.int64)

    @cached_property
    def is_discrete(self) -> bool:
        return bool(self.sizes.all())

    @cached_property
    def set_by(self) -> Bools:
        """(conditions, variables): which variables each condition cuts off from their causes."""
        return self.conditions.setting(self.names)

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Of each continuous column that varies, rounded outwards, so that they give no cell away."""
        ranges = {}
        for name, size, column in zip(self.names, self.sizes, self.columns, strict=True):
            if not size and (low := np.nanmin(column)) < (high := np.nanmax(column)):
                step = 10 ** np.floor(np.log10((high - low) / 10))
                ranges[name] = float(np.floor(low / step) * step), float(np.ceil(high / step) * step)
        return ranges

    def natural(self, variable: int) -> Bools:
        """The rows in which the variable followed its causes."""
        return ~self.set_by[:, variable][self.conditions.of_row]

    def missing(self, variable: int) -> Bools:
        column = self.columns[variable]
        return np.asarray(column == MISSING if self.sizes[variable] else np.isnan(column))

    @cached_property
    def missing_counts(self) -> Ints:
        return np.array([np.count_nonzero(self.missing(variable)) for variable in range(len(self.names))])

    def varies(self, variable: int, unless_set: bool = False) -> bool:
        """Whether it shows two values or more; with `unless_set`, in the rows that left it alone."""
        usable = ~self.missing(variable) & (self.natural(variable) if unless_set else True)
        seen = self.columns[variable][usable]
        return bool(len(seen) and seen.min() < seen.max())

    def as_frame(self) -> pd.DataFrame:
        """With a column "target" that names what each row set."""
        cells = {
            name: pd.Series(domain.decode(column)).mask(self.missing(at))
            for at, (name, domain, column) in enumerate(zip(self.names, self.domains, self.columns, strict=True))
        }
        targets = np.array([";".join(each.hard) for each in self.conditions.interventions], dtype=object)
        return pd.concat([pd.DataFrame(cells), pd.Series(targets[self.conditions.of_row], name="target")], axis=1)

    def take(self, rows: Ints | Bools) -> Dataset:
        conditions = replace(self.conditions, of_row=self.conditions.of_row[rows])
        return Dataset(self.names, self.domains, tuple(column[rows] for column in self.columns), conditions)

    def without(self, rows: Bools) -> Dataset:
        """The other rows, and only the conditions that they have."""
        taken, design = self.take(~rows), self.conditions
        kept, of_row = np.unique(taken.conditions.of_row, return_inverse=True)
        labels, interventions = ([each[at] for at in kept] for each in (design.labels, design.interventions))
        return replace(taken, conditions=Conditions(tuple(labels), tuple(interventions), of_row.astype(np.int32)))


def marked(targets: Sequence[Sequence[str]], names: Sequence[str]) -> Bools:
    position = {name: at for at, name in enumerate(names)}
    marked = np.zeros((len(targets), len(names)), dtype=bool)
    for condition, own in enumerate(targets):
        marked[condition, [position[name] for name in own if name in position]] = True
    return marked
