"""Checks on the arguments that many public functions share."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real

from ppltrees.base.errors import InputError, listed


def whole_number(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def fraction(name: str, value: object, *, closed: bool = False) -> float:
    """A number between 0 and 1; `closed` admits the two ends."""
    if isinstance(value, Real) and (0 < float(value) < 1 or (closed and value in (0, 1))):
        return float(value)
    raise InputError(f"{name} must be a number {'from 0 to' if closed else 'between 0 and'} 1, not {value!r}")


def distinct_names(kind: str, names: Iterable[str]) -> tuple[str, ...]:
    """Non-empty strings without repeats. A bare string is one name, not its letters."""
    if not isinstance(names, Iterable):
        raise InputError(f"{kind} names must be a list of strings, not {names!r}")
    checked = (names,) if isinstance(names, str) else tuple(names)
    for name in checked:
        if not isinstance(name, str) or not name:
            raise InputError(f"each {kind} needs a non-empty string for a name, not {name!r}")
    if repeated := [name for name, count in Counter(checked).items() if count > 1]:
        raise InputError(f"{kind} {listed(repeated)} is named twice")
    return tuple(map(str, checked))
