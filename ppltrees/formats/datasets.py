"""The rows of a table inside a JSON document, which holds them only when it is asked to."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field, PositiveInt

from ppltrees.base.arguments import distinct_names
from ppltrees.base.errors import InputError
from ppltrees.formats.documents import DomainRecord, Record
from ppltrees.formats.packing import packed_array, unpacked_array
from ppltrees.scm.domain import MISSING
from ppltrees.scm.interventions import Intervention, Recorded
from ppltrees.tables.dataset import Conditions, Dataset
from ppltrees.tables.encoding import MAX_CELLS, MAX_VARIABLES


class ConditionRecord(Record):
    """`targets` were set, and `soft` ones changed."""

    label: str
    targets: tuple[str, ...]
    soft: tuple[str, ...] = ()
    unknown_targets: bool = False

    @staticmethod
    def fields_of(label: str, done: Intervention) -> dict[str, Any]:
        return {"label": label, "targets": done.hard, "soft": done.soft, "unknown_targets": done.unknown_targets}

    @property
    def intervention(self) -> Intervention:
        changes = dict.fromkeys(self.targets, Recorded.SET) | dict.fromkeys(self.soft, Recorded.CHANGED)
        return Intervention(changes, self.unknown_targets)


class CellsRecord(DomainRecord):
    cells: str

    @property
    def dtype(self) -> str:
        return self.domain.dtype.newbyteorder("<").str


class DatasetRecord(Record):
    rows: PositiveInt
    columns: Annotated[list[CellsRecord], Field(min_length=1, max_length=MAX_VARIABLES)]
    conditions: list[ConditionRecord]
    row_conditions: str

    @classmethod
    def of(cls, data: Dataset) -> DatasetRecord:
        design = data.conditions
        columns = [
            CellsRecord(
                **CellsRecord.fields_of(name, domain), cells=packed_array(cells, domain.dtype.newbyteorder("<").str)
            )
            for name, domain, cells in zip(data.names, data.domains, data.columns, strict=True)
        ]
        conditions = [
            ConditionRecord(**ConditionRecord.fields_of(*each))
            for each in zip(design.labels, design.interventions, strict=True)
        ]
        return cls(
            rows=data.rows, columns=columns, conditions=conditions, row_conditions=packed_array(design.of_row, "<i4")
        )

    def restore(self) -> Dataset:
        check_cells(self.rows, len(self.columns))
        columns = []
        for each in self.columns:
            limits = (MISSING, each.domain.size - 1) if each.domain.is_discrete else ()
            columns.append(unpacked_array(each.cells, each.name, each.dtype, (self.rows,), *limits))
        names, domains = (
            distinct_names("variable", [each.name for each in self.columns]),
            (each.domain for each in self.columns),
        )
        return Dataset(
            names, tuple(domains), tuple(columns), restored_conditions(self.conditions, self.row_conditions, self.rows)
        )


def restored_conditions(records: list[ConditionRecord], of_row: str, rows: int) -> Conditions:
    positions = unpacked_array(of_row, "row_conditions", "<i4", (rows,), 0, len(records) - 1)
    return Conditions(tuple(each.label for each in records), tuple(each.intervention for each in records), positions)


def check_cells(rows: int, variables: int) -> None:
    if rows * variables > MAX_CELLS:
        raise InputError(f"its table passes the limit of {MAX_CELLS:,} cells")
