"""One column's domain: which columns are states and which are numbers, and how numbers are cut into bins."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.scm.domain import MISSING, NUMBERS, Codes, Domain, State
from ppltrees.tables.cells import as_numbers

Bins = int | Sequence[float]

MAX_STATES = 100
# A numeric column with more different values than these is continuous. Few categories are labelled by fractions.
MOST_WHOLE_LEVELS = 32
MOST_FRACTIONAL_LEVELS = 12
FEWEST_IDENTIFIERS = 10

_LEAVE_OUT = "leave it out with variables (--variables or --exclude)"
_LOOKS_MISSING = frozenset({"-", "--", "–", "—", ".", "null", "missing", "na", "n.a.", "n.d.", "nd"})
# The usual codes for a missing number: -99, -999.9, 999 and so on. A plain 99 is too often real.
_NINES = re.compile(r"[-9]99+(\.9+)?")
_GENOTYPE = re.compile(r"((.)\2)+|.")


class Column(NamedTuple):
    domain: Domain
    codes: Codes
    note: str = ""


def read_column(name: str, column: pd.Series[Any], continuous: bool = False) -> Column:
    """A column's domain and codes. With `continuous` it is continuous, however few values it has."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and column.dtype.kind in "iuf" and column[: 10 * MAX_STATES].nunique() > MAX_STATES:
        return _numbers(name, column.to_numpy(np.float64, na_value=np.nan), continuous)
    try:
        codes, distinct = (column.cat.codes.to_numpy(), column.cat.categories) if declared else pd.factorize(column)
    except TypeError as error:
        raise InputError(f"column {name!r} holds lists or other values that cannot be states") from error
    values = [_plain(value) for value in distinct.tolist()]
    if not declared:
        _check_stray_text(name, values, codes, any_amount=continuous or len(values) > MOST_FRACTIONAL_LEVELS)
    numbers = [value for value in values if isinstance(value, Real) and not isinstance(value, bool)]
    numeric = len(numbers) == sum(value is not None for value in values) > 0
    present = int((codes >= 0).sum())
    if numeric and (continuous or (not declared and _looks_continuous(numbers, present))):
        return _numbers(name, np.array([*values, None], dtype=np.float64)[codes], continuous)
    if continuous:
        raise InputError(f"column {name!r} has no numbers to cut into bins")
    _check_states(name, values, codes, present)
    merged, note = (values, "") if declared else _one_spelling(name, values, codes)
    kept = list(dict.fromkeys(value for value in merged if value is not None))
    if not declared:
        kept.sort(key=lambda state: (isinstance(state, str), state))
    if "+" not in kept and (marks := [state for state in kept if _looks_missing(state)]):
        note = f"{note} In {name!r}, {listed(marks)} is a state; blank those cells if they are missing.".strip()
    positions = np.array([*(MISSING if value is None else kept.index(value) for value in merged), MISSING], np.int8)
    if numeric and not declared and all(float(state).is_integer() for state in kept):
        kept = [int(state) for state in kept]  # pandas turns whole numbers into floats beside a blank.
    return Column(Domain(tuple(kept), bool(declared and column.cat.ordered)), positions[codes], note)


def without_missing_codes(name: str, column: Column, measured: Bools) -> Column:
    """Blank the `measured` cells with a code such as -999, if it is further from the other numbers than they span."""
    if column.domain.is_discrete:
        return column
    numbers = np.unique(column.codes[measured & ~np.isnan(column.codes)])
    codes = [each for each in (*numbers[:2], *numbers[-2:]) if _NINES.fullmatch(f"{each:.15g}")]
    if not codes or len(others := np.setdiff1d(numbers, codes)) < 2:
        return column
    codes = [each for each in codes if max(others[0] - each, each - others[-1]) > np.ptp(others)]
    if not (coded := measured & np.isin(column.codes, codes)).any():
        return column
    words = " and ".join(f"{each:.15g}" for each in codes)
    note = f"In {name!r}, {words} was read as missing, in {coded.sum():,} of the cells."
    return Column(column.domain, np.where(coded, np.nan, column.codes), note)


def bins_of(name: str, numbers: Floats, bins: Bins) -> Domain:
    """`bins` is how many equally filled ranges to make, or their cut points."""
    if np.ndim(bins) == 0:
        count = whole_number("bins", bins, 2)
        cuts = _quantile_cuts(numbers[~np.isnan(numbers)], count) if count <= MAX_STATES else range(count)
    else:
        cuts = _checked_cuts(name, bins)
    if len(cuts) >= MAX_STATES:
        raise LimitError(f"the bins of {name!r} pass the limit of {MAX_STATES} states")
    return Domain.binned(cuts)


def binned(numbers: Floats, bins: Domain) -> Codes:
    return np.where(np.isnan(numbers), MISSING, np.searchsorted(bins.cuts, numbers)).astype(np.int8)


def _numbers(name: str, numbers: Floats, named: bool) -> Column:
    if np.isinf(numbers).any():
        raise InputError(f"row {np.isinf(numbers).argmax() + 1:,} of column {name!r} is infinite")
    present = numbers[~np.isnan(numbers)]
    if not named and _numbers_the_rows(present):
        raise _identifier(name, len(present), len(present))
    return Column(NUMBERS, numbers)


def _plain(value: object) -> State | None:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float) else str(value).strip() or None


def _looks_missing(state: State) -> bool:
    is_code = isinstance(state, Real) and state < 0 and _NINES.fullmatch(f"{state:.15g}")
    return bool(is_code) or str(state).casefold() in _LOOKS_MISSING


def _looks_continuous(numbers: Sequence[Any], present: int) -> bool:
    whole = all(float(number).is_integer() for number in numbers)
    scattered = len(numbers) >= (FEWEST_IDENTIFIERS if whole else 6) and 2 * len(numbers) > present
    return scattered or len(numbers) > (MOST_WHOLE_LEVELS if whole else MOST_FRACTIONAL_LEVELS)


def _numbers_the_rows(numbers: Floats) -> bool:
    packed = len(numbers) >= FEWEST_IDENTIFIERS and np.ptp(numbers) < 2 * len(numbers)
    return bool(packed and (numbers % 1 == 0).all() and len(np.unique(numbers)) == len(numbers))


def _check_stray_text(name: str, values: list[State | None], codes: Ints, any_amount: bool) -> None:
    """Refuse a column of numbers that text has spoiled: a row of units, a total, or "n.d." for a missing value."""
    is_text = [isinstance(value, str) and as_numbers([value], False) is None for value in values]
    numbers = len(values) - sum(is_text) - values.count(None)
    if any(is_text) and numbers >= 2:
        spoiled = np.array([*is_text, False])[codes]
        if spoiled.sum() <= (len(codes) + 95) // 100 or (any_amount and numbers > sum(is_text)):
            row = int(spoiled.argmax())
            raise InputError(
                f"row {row + 1:,} of column {name!r} holds {values[codes[row]]!r} among numbers; "
                "correct it, or blank it if it is missing"
            )


def _check_states(name: str, values: list[State | None], codes: Ints, present: int) -> None:
    for position, value in enumerate(values):
        if value in (np.inf, -np.inf):
            raise InputError(f"row {(codes == position).argmax() + 1:,} of column {name!r} is infinite")
    used = int(np.count_nonzero(np.bincount(codes[codes >= 0])))
    if used >= FEWEST_IDENTIFIERS and 2 * used > present:
        raise _identifier(name, used, present)
    if len(values) > MAX_STATES:
        raise LimitError(
            f"column {name!r} has {len(values):,} states and the limit is {MAX_STATES}; "
            f"if it is an identifier, {_LEAVE_OUT}"
        )


def _identifier(name: str, values: int, rows: int) -> InputError:
    return InputError(
        f"column {name!r} looks like an identifier, with {values:,} different values in {rows:,} rows; {_LEAVE_OUT}"
    )


def _one_spelling(name: str, values: list[State | None], codes: Ints) -> tuple[list[State | None], str]:
    """High, HIGH and "high." become the commonest of them. Genotypes such as AA, Aa and aa stay apart."""
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    usual: dict[str, str] = {}
    merged = list(values)
    for position in np.argsort(-counts, kind="stable"):
        value = values[position]
        ordinary = isinstance(value, str) and value in (value.lower(), value.upper(), value.title(), value.capitalize())
        if ordinary and not _GENOTYPE.fullmatch(str(value).casefold()):
            merged[position] = usual.setdefault(
                unicodedata.normalize("NFKC", str(value)).casefold().rstrip("."), str(value)
            )
    changed = [value for value, state in zip(values, merged, strict=True) if value != state]
    return merged, f"In {name!r}, read as other spellings of a commoner state: {listed(changed)}." if changed else ""


def _quantile_cuts(present: Floats, count: int) -> Sequence[float]:
    """Cuts that fill the bins equally, in as few digits as split the rows the same way."""
    levels = np.unique(present)
    at = np.searchsorted(levels, np.quantile(present, np.arange(1, count) / count, method="inverted_cdf"))
    cuts = []
    for position in np.unique(np.clip(at, 0, max(0, len(levels) - 2))):
        low, high = levels[position], levels[min(position + 1, len(levels) - 1)]
        rounded = (float(f"{value:.{digits}g}") for digits in range(1, 16) for value in (low, (low + high) / 2))
        cuts.append(next((cut for cut in rounded if low <= cut < high), float(low)))
    return cuts


def _checked_cuts(name: str, bins: Any) -> Sequence[float]:
    numbers = len(bins) and all(isinstance(cut, Real) for cut in bins) and np.isfinite(bins).all()
    if numbers and all(low < high for low, high in pairwise(bins)):
        return [float(cut) for cut in bins]
    raise InputError(f"the cut points of {name!r} must be finite numbers in rising order, not {bins!r}")
