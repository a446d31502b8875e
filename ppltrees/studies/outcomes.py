"""What a run can come to: counts of failures, a skip, a number, or a whole row of measurements."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.errors import InputError
from ppltrees.scm.domain import State

MAX_TRIALS_A_ROW = 10**12
SKIP_WORDS = ("", "skip", "skipped")
PASS_WORDS, FAIL_WORDS = ("pass", "passed"), ("fail", "failed")
_NAMES_A_PASS = re.compile(r"pass(ed|es|ing)?|ok(ay)?|succe(ss|sses|ssful|eded|eds)|work(s|ed)|good|green|healthy")
_NAMES_A_FAILURE = re.compile(r"fail(ed|s|ing|ure|ures)?")


class Counts(NamedTuple):
    """How often the outcome was 1. A single run is one trial, and a skip is none."""

    failures: int
    trials: int


SKIP = Counts(0, 0)
Row = dict[str, State | None]
# The numbers 0 and 1 are kept as counts, so that a study is of numbers once any other has been seen.
Outcome = Counts | float | Row
# Turns what a trial returned into an outcome, or raises. Its second argument names the value, for the message.
Reader = Callable[[Any, str], Outcome]


def read_verdict(value: Any, what: str) -> Outcome:
    """0 or 1, a (failures, trials) pair, or None for a skip."""
    if (counts := _counts(value)) is None:
        raise InputError(f"{what} is {_shown(value)}, not 0, 1, a (failures, trials) pair or None")
    return counts


def read_measurement(value: Any, what: str) -> Outcome:
    """A verdict, or any finite number."""
    if (counts := _counts(value)) is not None:
        return counts
    if isinstance(number := _plain(value), Real) and abs(number) < 1e300:  # type: ignore[operator]
        return float(number)
    raise InputError(f"{what} is {_shown(value)}, not 0, 1, a finite number, a (failures, trials) pair or None")


def read_row(value: Any, what: str) -> Outcome:
    """A mapping from variables to their values, of which some may be missing, or None for a skip."""
    if value is None or value is SKIP:
        return SKIP
    if isinstance(value, pd.DataFrame) and len(value) == 1:
        value = value.to_dict("records")[0]
    if not isinstance(value, Mapping | pd.Series) or not len(value):
        raise InputError(f"{what} is {_shown(value)}, not a mapping from variables to values, or None")
    row: Row = {}
    for name, cell in value.items():
        plain = _plain(cell)
        if plain is None or plain is pd.NA or (isinstance(plain, float) and math.isnan(plain)):
            row[str(name)] = None
        elif isinstance(plain, State) and plain not in (math.inf, -math.inf):
            row[str(name)] = plain
        else:
            raise InputError(f"{what} gives {name!r} the value {_shown(cell)}, not text, a finite number or a boolean")
    return row


def names_a_pass(outcome: str) -> bool:
    """Whether an outcome of this name is 1 when a run passes, as `passed` and `test_ok` are."""
    words = _words(outcome)
    return any(map(_NAMES_A_PASS.fullmatch, words)) and not any(word in ("no", "not") for word in words)


def names_a_verdict(outcome: str) -> bool:
    """Whether the name says which of pass and fail is 1."""
    words = _words(outcome)
    return bool(words and (_NAMES_A_PASS.fullmatch(words[-1]) or _NAMES_A_FAILURE.fullmatch(words[-1])))


def from_words(value: Any, outcome: str) -> Any:
    """`pass`, `fail` and `skip` as a trial would return them. Anything else is left as it is."""
    word = value.strip().casefold() if isinstance(value, str) else None
    if word in PASS_WORDS or word in FAIL_WORDS:
        return int((word in PASS_WORDS) == names_a_pass(outcome))
    return None if word in SKIP_WORDS else value


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _counts(value: Any) -> Counts | None:
    if value is None or value is pd.NA:
        return SKIP
    plain = _plain(value)
    pair = list(plain) if isinstance(plain, tuple | list) else [plain, 1]
    whole = len(pair) == 2 and all(isinstance(each, Real | np.bool_) and each % 1 == 0 for each in pair)
    return Counts(int(pair[0]), int(pair[1])) if whole and 0 <= pair[0] <= pair[1] <= MAX_TRIALS_A_ROW else None


def _plain(value: Any) -> Any:
    """NumPy, pandas and torch values as Python's own."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    return plain[0] if plain is not value and isinstance(plain, list) and len(plain) == 1 else plain


def _shown(value: object) -> str:
    return repr(value)[:60]
