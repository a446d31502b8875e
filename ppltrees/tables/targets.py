"""Which variables each row set, from the ways that people record it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.scm.trees.settings import on_off

NO_TARGET = frozenset({"", "0", "-", "none", "obs", "observed", "observational"})
UNPERTURBED = "(none)"


class Conditions(NamedTuple):
    """The distinct conditions, each with a label and its targets, and the position of each row's."""

    labels: tuple[str, ...]
    targets: tuple[tuple[str, ...], ...]
    of_row: Ints
    source: str

    def intervened(self, names: Sequence[str]) -> Bools:
        """(rows, names): which cells were set."""
        position = {name: at for at, name in enumerate(names)}
        was_set = np.zeros((len(self.targets), len(names)), dtype=bool)
        for condition, targets in enumerate(self.targets):
            was_set[condition, [position[name] for name in targets if name in position]] = True
        return was_set[self.of_row]


def no_conditions(rows: int) -> Conditions:
    return Conditions((UNPERTURBED,), ((),), np.zeros(rows, np.int32), "none: every row is observational")


def conditions_from_flags(flags: pd.DataFrame, table: pd.DataFrame) -> Conditions:
    """From a boolean frame that is True where a cell was set."""
    if len(flags) != len(table):
        raise InputError(f"the interventions frame has {len(flags):,} rows, but the table has {len(table):,}")
    if not flags.index.equals(table.index):
        if flags.index.is_unique and table.index.is_unique and flags.index.isin(table.index).all():
            flags = flags.loc[table.index]
        elif not flags.index.equals(pd.RangeIndex(len(flags))):
            raise InputError("the interventions frame and the table have different row labels")
    names = np.array(NameFinder(table.columns).find_all(flags.columns, where="in the interventions frame"), object)
    if not len(names):
        return no_conditions(len(table))
    packed = np.packbits(np.stack([on_off(column) for _, column in flags.items()], axis=1), axis=1)
    distinct, of_row = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
    chosen = np.unpackbits(distinct.view(np.uint8).reshape(len(distinct), -1), axis=1, count=len(names)).astype(bool)
    return _by_targets([tuple(names[row]) for row in chosen], of_row, "a boolean frame")


def conditions_from_column(table: pd.DataFrame, column: str, labels: Mapping[Any, Any] | None) -> Conditions:
    """From a column of target names, of 1-based column numbers, or of `labels` that stand for targets."""
    cells = table[column]
    if cells.dtype == object:
        cells = cells.map(_hashable)
    of_row, distinct = pd.factorize(cells, use_na_sentinel=False)
    first_rows = np.unique(of_row, return_index=True)[1]
    places = [f"in row {row + 1:,} of column {column!r}" for row in first_rows]
    finder = NameFinder(name for name in table.columns if name != column)
    if labels is not None:
        return _labelled([_text(cell) for cell in distinct], of_row, places, labels, finder, column)
    words = [_words(cell, finder) for cell in distinct]
    named = [word for row in words for word in row]
    numbered = bool(named) and all(word.isdecimal() for word in named) and not all(map(finder.get, named))
    if numbered:
        targets = [_numbered(row, table.columns, column, place) for row, place in zip(words, places, strict=True)]
    else:
        targets = [_named(*each, finder) for each in zip(words, map(_text, distinct), places, strict=True)]
    source = f"{'column numbers' if numbered else 'names'} in column {column!r}"
    return _by_targets(targets, of_row, source)


def _hashable(cell: object) -> object:
    return tuple(cell) if isinstance(cell, Iterable) and not isinstance(cell, str) else cell


def _text(cell: Any) -> str:
    if pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _words(cell: object, finder: NameFinder) -> list[str]:
    """A cell's targets. A name may itself hold a separator, so the largest pieces are tried first."""
    if isinstance(cell := _hashable(cell), tuple):
        return [_text(each) for each in cell]
    words = [_text(cell)]
    for separators in (r";", r"[,|]", r"[+&]", r"\s+"):
        pieces = ([word] if finder.get(word) else re.split(separators, word) for word in words)
        words = [piece.strip() for split in pieces for piece in split]
    words = [word if finder.get(word) else word.strip("[](){}'\"") for word in words]
    return [word for word in words if word]


def _named(words: list[str], cell: str, place: str, finder: NameFinder) -> tuple[str, ...]:
    try:
        meant = [word for word in words if finder.get(word) or word.casefold() not in NO_TARGET]
        return tuple(finder.find_all(meant, "target", place))
    except InputError as error:
        advice = f"If the cell {cell!r} labels a condition, say what each label sets with conditions (--condition)."
        raise InputError(f"{error}{'' if str(error).endswith('?') else '.'} {advice}") from error


def _numbered(words: list[str], columns: pd.Index[Any], own: str, place: str) -> tuple[str, ...]:
    numbers = [int(word) for word in words if int(word)]
    for number in numbers:
        if number > len(columns) or columns[number - 1] == own:
            raise InputError(f"target {number} {place} is not the number of a variable's column, counted from 1")
    return tuple(columns[number - 1] for number in numbers)


def _labelled(
    cells: list[str], of_row: Ints, places: list[str], labels: Mapping[Any, Any], finder: NameFinder, column: str
) -> Conditions:
    if not isinstance(labels, Mapping):
        raise InputError(f"conditions maps each label to its targets, but got {labels!r}")
    meanings = {
        _text(label): tuple(
            finder.find(word, "target", f"of condition {label!r}")
            for word in _words(targets, finder)
            if finder.get(word) or word.casefold() not in NO_TARGET
        )
        for label, targets in labels.items()
    }
    known, found = NameFinder(meanings), []
    for cell, place in zip(cells, places, strict=True):
        if (label := known.get(cell)) is None:
            raise unknown_name("condition", cell, meanings, place)
        found.append(label)
    positions, used = pd.factorize(np.array(found, dtype=object))
    targets = tuple(meanings[label] for label in used)
    return Conditions(tuple(used), targets, positions[of_row].astype(np.int32), f"labels in column {column!r}")


def _by_targets(targets: list[tuple[str, ...]], of_row: Ints, source: str) -> Conditions:
    """Spellings with the same targets are one condition."""
    tidy = [tuple(sorted(set(each))) for each in targets]
    position = {each: at for at, each in enumerate(sorted(set(tidy)))}
    labels = tuple("+".join(each) or UNPERTURBED for each in position)
    return Conditions(labels, tuple(position), np.array([position[each] for each in tidy], np.int32)[of_row], source)
