"""How a result describes itself: once, for the terminal, notebooks and JSON."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS_SHOWN = 60
MOST_ITEMS_SHOWN = 24
PROBLEM = "PROBLEM: "


@dataclass(frozen=True)
class Description:
    """Keys are snake_case. A table's index is not shown, so its labels go in a column.

    `answer` is the finding in words, and `advice` what to try next. `problems` is None for what has no verdict.
    """

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    drawing: str = ""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()
    answer: Sequence[str] = ()
    advice: Sequence[str] = ()
    problems: Sequence[str] | None = None

    def text(self) -> str:
        width = max(map(len, self.facts), default=0)
        facts = [f"  {_label(key):<{width}}  {_shown(value)}" for key, value in self.facts.items()]
        lead = "\n".join([*self.answer, *(f"{PROBLEM}{problem}" for problem in self.problems or ())])
        blocks = [lead, "\n".join([self.title, *facts]), self.drawing]
        for name, table in self._filled_tables():
            body = table.head(MOST_ROWS_SHOWN).to_string(index=False, float_format=_shown, na_rep="-")
            blocks.append(f"{_label(name).capitalize()}\n{body}{_rows_left_out(table)}")
        blocks.append("\n".join([*self.notes, *self.advice]))
        return printable("\n\n".join(block for block in blocks if block))

    def html(self) -> str:
        facts = "".join(
            f"<tr><th>{escape(_label(key))}</th><td>{escape(_shown(value))}</td></tr>"
            for key, value in self.facts.items()
        )
        blocks = [f"<p>{escape(sentence)}</p>" for sentence in self.answer]
        blocks += [f"<p><b>{PROBLEM}</b>{escape(problem)}</p>" for problem in self.problems or ()]
        blocks.append(f"<p><b>{escape(self.title)}</b></p><table>{facts}</table>")
        if self.drawing:
            blocks.append(f"<pre>{escape(self.drawing)}</pre>")
        for name, table in self._filled_tables():
            body = table.head(MOST_ROWS_SHOWN).to_html(index=False, float_format=_shown, na_rep="-")
            blocks.append(f"<p><b>{escape(_label(name).capitalize())}</b></p>{body}{_rows_left_out(table)}")
        blocks += [f"<p>{escape(note)}</p>" for note in (*self.notes, *self.advice)]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'

    def to_dict(self) -> dict[str, Any]:
        """Everything, uncut, as values that strict JSON can hold."""
        tables = {name: table.to_dict("records") for name, table in self.tables.items()}
        drawing = {"drawing": self.drawing} if self.drawing else {}
        verdict = {} if self.problems is None else {"trusted": not self.problems, "problems": self.problems}
        words = {name: each for name, each in (("answer", self.answer), ("advice", self.advice)) if each}
        whole = {"title": self.title, **verdict, **words, **self.facts, **drawing, **tables, "notes": self.notes}
        return {key: _plain(value) for key, value in whole.items()}

    def _filled_tables(self) -> list[tuple[str, pd.DataFrame]]:
        return [(name, table) for name, table in self.tables.items() if len(table)]


class Described(ABC):
    """A model or result. Dataclasses that inherit it pass `repr=False`.

    `kind` names it to the tables of file formats and pictures, which import only the module that they need.
    """

    kind: ClassVar[str] = ""

    @abstractmethod
    def describe(self) -> Description: ...

    def __repr__(self) -> str:
        return self.describe().text()

    def _repr_html_(self) -> str:
        return self.describe().html()


def printable(text: str) -> str:
    """Control characters spelled out, so that a name cannot drive the terminal."""
    return text.translate({code: f"\\x{code:02x}" for code in (*range(10), *range(11, 32), *range(127, 160))})


def _label(key: str) -> str:
    return key.replace("_", " ")


def _rows_left_out(table: pd.DataFrame) -> str:
    return f"\n... and {len(table) - MOST_ROWS_SHOWN:,} more rows" if len(table) > MOST_ROWS_SHOWN else ""


def _shown(value: object) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    if isinstance(value, Mapping):
        return _shown([f"{key}={_shown(item)}" for key, item in value.items()])
    if isinstance(value, list | tuple):
        rest = f" and {len(value) - MOST_ITEMS_SHOWN:,} more" if len(value) > MOST_ITEMS_SHOWN else ""
        return (", ".join(map(_shown, value[:MOST_ITEMS_SHOWN])) + rest) or "none"
    return str(value)


def _plain(value: object) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)
