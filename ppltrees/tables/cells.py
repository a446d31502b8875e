"""What the text of a cell means: missing, a number, or text that a spreadsheet must not run."""

import re
from collections.abc import Sequence

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")
MISSING_SPELLINGS = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "?", "*", *_SPREADSHEET_ERRORS})

_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．－\u2212\xa0\u202f", "0123456789.--  ")
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_NUMBERS = re.compile(f"(?:{_NUMBER.pattern}\n)*+{_NUMBER.pattern}")
_SURELY_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(0\d?|\d{4,})|\d+,\d+[eE].*)")
_DOTTED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"^[+-]?[1-9]\d{0,2}([ ,])\d{3}(?:\1\d{3})*(?:[.,]\d+)?$", re.MULTILINE)


def guarded(text: str) -> str:
    """`text` behind an apostrophe, if it would be run as a formula or read back as missing."""
    return f"'{text}" if _needs_guard(text.lstrip("'")) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_guard(text.lstrip("'")) else text


def dots_may_group_thousands(texts: Sequence[str]) -> bool:
    """Whether a column has dots, all placed as in 1.450 or 1.450,5."""
    dotted = [text for text in texts if "." in text]
    return bool(dotted) and all(map(_DOTTED_THOUSANDS.fullmatch, dotted))


def as_numbers(texts: Sequence[str], decimal_comma: bool) -> list[int] | list[float] | None:
    """A column's distinct cells as numbers, or None if one is not. Codes such as 007 are not.

    Unless `decimal_comma` is expected, some cell must prove it: 1,2 may be a list, and 1,200 a count.
    """
    lines = "\n".join(texts)
    lines = lines if lines.isascii() else lines.translate(_PLAIN_DIGITS)
    if " " in lines or ("," in lines and "." in lines and not decimal_comma):
        lines = _GROUPED.sub(lambda number: number[0].replace(number[1], ""), lines)
    commas = [text for text in lines.split("\n") if "," in text] if "," in lines else []
    if any(map(_SURELY_DECIMAL_COMMA.fullmatch, commas)) or (
        decimal_comma and not all(map(_THOUSANDS.fullmatch, commas))
    ):
        lines = lines.replace(",", ".")
    if not _NUMBERS.fullmatch(lines) or len(plain := lines.split("\n")) != len(texts):
        return None if texts else []
    numbers = list(map(float, plain))
    if not all(number.is_integer() and abs(number) < 1e18 for number in numbers):
        return numbers
    return [int(text if text.isdigit() else number) for text, number in zip(plain, numbers, strict=True)]


def _needs_guard(text: str) -> bool:
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return formula or (text != "" and text in MISSING_SPELLINGS)
