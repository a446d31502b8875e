"""The errors that a user can cause, each with a one-line message."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with status 2."""


class LimitError(InputError):
    """The job is past a stated limit of size."""


class OracleError(InputError):
    """The black box raised, or gave an answer that cannot be used."""


class TrustWarning(UserWarning):
    """A model or result that has problems was asked a question."""


def unknown_name(kind: str, name: object, known: Iterable[object], where: str = "") -> InputError:
    """The error for a misspelt name, offering the nearest match."""
    by_spelling = {str(choice).casefold(): choice for choice in known}
    nearest = get_close_matches(str(name).casefold(), by_spelling, n=1, cutoff=0.4)
    if nearest:
        hint = f"did you mean {by_spelling[nearest[0]]!r}?"
    else:
        hint = f"the choices are {listed(by_spelling.values())}" if by_spelling else "there are none"
    return InputError(f"unknown {kind} {name!r}{f' {where}' if where else ''}; {hint}")


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
