"""Which variables each row set, from the ways that people record it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.scm.domain import ON_OFF
from ppltrees.scm.interventions import Intervention
from ppltrees.tables.dataset import Conditions

NO_TARGET = frozenset({"", "0", "-", "none", "obs", "observed", "observational"})
UNPERTURBED = "(none)"


def no_conditions(rows: int) -> Conditions:
    return Conditions.throughout(rows, UNPERTURBED, Intervention())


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
    chosen, of_row = _combinations(flags)
    return _by_targets([tuple(names[row]) for row in chosen], of_row)


def conditions_from_reagents(reagents: pd.DataFrame, meanings: Mapping[str, Any], finder: NameFinder) -> Conditions:
    """From a 0/1 column for each reagent. `meanings` says what each does, and a row's reagents act together."""
    chosen, of_row = _combinations(reagents)
    acts = {name: _meaning(meanings[name], finder, f"of reagent {name!r}") for name in reagents.columns}
    used = [[name for name, present in zip(acts, row, strict=True) if present] for row in chosen]
    # A reagent with no target is named only where it tells two conditions apart.
    short = ["+".join(name for name in each if acts[name]) or UNPERTURBED for each in used]
    shared = {label for label, count in Counter(short).items() if count > 1}
    labels = ("+".join(each) or label if label in shared else label for label, each in zip(short, used, strict=True))
    interventions = (reduce(or_, (acts[name] for name in each), Intervention()) for each in used)
    return Conditions(tuple(labels), tuple(interventions), of_row)


def _combinations(flags: pd.DataFrame) -> tuple[Bools, Ints]:
    """The distinct rows of on/off columns, and the position among them of each row."""
    packed = np.packbits(np.stack([ON_OFF.encode(column) for _, column in flags.items()], axis=1), axis=1)
    distinct, of_row = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
    chosen = np.unpackbits(distinct.view(np.uint8).reshape(len(distinct), -1), axis=1, count=flags.shape[1])
    return chosen.astype(bool), of_row.astype(np.int32)


def conditions_from_column(
    table: pd.DataFrame, column: str, labels: Mapping[Any, Any] | None
) -> tuple[Conditions, str]:
    """From a column of target "names", 1-based "column numbers", or "labels" that stand for targets, and which."""
    cells = table[column]
    if cells.dtype == object:
        cells = cells.map(_hashable)
    of_row, distinct = pd.factorize(cells, use_na_sentinel=False)
    first_rows = np.unique(of_row, return_index=True)[1]
    places = [f"in row {row + 1:,} of column {column!r}" for row in first_rows]
    finder = NameFinder(name for name in table.columns if name != column)
    if labels is not None:
        return _labelled([_text(cell) for cell in distinct], of_row, places, labels, finder), "labels"
    words = [_words(cell, finder) for cell in distinct]
    named = [word for row in words for word in row]
    numbered = bool(named) and all(word.isdecimal() for word in named) and not all(map(finder.get, named))
    if numbered:
        targets = [_numbered(row, table.columns, column, place) for row, place in zip(words, places, strict=True)]
    else:
        targets = [_named(*each, finder) for each in zip(words, map(_text, distinct), places, strict=True)]
    return _by_targets(targets, of_row), "column numbers" if numbered else "names"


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
    cells: list[str], of_row: Ints, places: list[str], labels: Mapping[Any, Any], finder: NameFinder
) -> Conditions:
    meanings = {_text(label): _meaning(each, finder, f"of condition {label!r}") for label, each in labels.items()}
    known, found = NameFinder(meanings), []
    for cell, place in zip(cells, places, strict=True):
        if (label := known.get(cell)) is None:
            error, unlisted = (
                unknown_name("condition", cell, meanings, place),
                [each for each in cells if known.get(each) is None],
            )
            advice = f"Say in conditions (--condition) what each of these does: {listed(unlisted)}."
            raise InputError(f"{error}{'' if str(error).endswith('?') else '.'} {advice}")
        found.append(label)
    positions, used = pd.factorize(np.array(found, dtype=object))
    return Conditions(tuple(used), tuple(meanings[label] for label in used), positions[of_row].astype(np.int32))


def _meaning(declared: object, finder: NameFinder, where: str) -> Intervention:
    """What a user says that a condition does: nothing, targets that it sets, `soft(...)`, or a list of these."""
    if isinstance(declared, Intervention):
        changes = {finder.find(name, "target", where): change for name, change in declared.changes.items()}
        return Intervention(changes, declared.unknown_targets)
    if isinstance(declared, list | tuple):
        return reduce(or_, (_meaning(each, finder, where) for each in declared), Intervention())
    words = [word for word in _words(declared, finder) if finder.get(word) or word.casefold() not in NO_TARGET]
    return Intervention.setting(*finder.find_all(words, "target", where))


def _by_targets(targets: list[tuple[str, ...]], of_row: Ints) -> Conditions:
    """Spellings with the same targets are one condition."""
    tidy = [tuple(sorted(set(each))) for each in targets]
    position = {each: at for at, each in enumerate(sorted(set(tidy)))}
    labels = tuple("+".join(each) or UNPERTURBED for each in position)
    interventions = tuple(Intervention.setting(*each) for each in position)
    return Conditions(labels, interventions, np.array([position[each] for each in tidy], np.int32)[of_row])
