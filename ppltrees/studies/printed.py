"""Reading an outcome from what a command printed."""

import json
import re
import shlex
from contextlib import suppress
from typing import Any

from ppltrees.base.errors import InputError
from ppltrees.tables.cells import MISSING_SPELLINGS

# Not the digits of a word such as x264, nor of 1.2.3. Those of 1,234 and 1,5 are two numbers, and so are refused.
_NUMBER = re.compile(r"(?<![\w.])[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\d.]*\d)")


def printed_number(out: str, err: str, pattern: str | None) -> float:
    """The one number on the last line of standard output, or the last match of `pattern` there or on standard error."""
    if pattern is None:
        line = last_line(out)
        found = _NUMBER.findall(line)
        if len(found) != 1:
            raise InputError(
                f"its last line, {line[:80]!r}, holds {len(found) or 'no'} numbers; print one, or give a pattern"
            )
        return float(found[0])
    matches = [match for text in (err, out) for match in re.finditer(pattern, text, re.MULTILINE)]
    if not matches:
        raise InputError(f"it printed nothing that matches {pattern!r}")
    text = matches[-1][1 if matches[-1].re.groups else 0] or ""
    if not _NUMBER.fullmatch(text.strip()):
        raise InputError(
            f"the pattern found {text[:80]!r}, which is not a number; put the number's part in parentheses"
        )
    return float(text)


def printed_row(out: str) -> dict[str, Any]:
    """A JSON object that ends the output, or else the lines of name=value pairs that do."""
    for opening in reversed([match.start() for match in re.finditer(r"^\s*\{", out, re.MULTILINE)]):
        with suppress(ValueError):
            return dict(json.loads(out[opening:]))
    row: dict[str, Any] = {}
    for line in reversed(out.strip().splitlines()):
        if not (pairs := _pairs(line)):
            break
        row = {**pairs, **row}
    if not row:
        raise InputError(f"its last line, {last_line(out)[:80]!r}, is neither a JSON object nor name=value pairs")
    return row


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def _pairs(line: str) -> dict[str, Any]:
    try:
        words = [word.rstrip(",;") for word in shlex.split(re.sub(r"[,;](?=[^\s,;=]+=)", " ", line))]
    except ValueError:
        return {}
    parts = [word.partition("=") for word in words]
    return {name: _value(text) for name, _, text in parts} if all(name and sign for name, sign, _ in parts) else {}


def _value(text: str) -> Any:
    if text in MISSING_SPELLINGS:
        return None
    if re.fullmatch(r"[+-]?\d+", text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else text
