"""The report: a result's sections, its pictures and its controls, in one file that needs no network."""

from __future__ import annotations

import base64
import hashlib
import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from html import escape
from importlib.resources import files

from ppltrees.base.description import MOST_ROWS_SHOWN, Described, Description, printable
from ppltrees.base.errors import InputError, LimitError, TrustWarning
from ppltrees.plots.figures import PICTURES, plot, svg_bytes
from ppltrees.report.explorer import explorer_data

MOST_ROWS = 1200


@dataclass(frozen=True, repr=False)
class Report:
    """`html` is the whole page. A notebook shows it in a frame."""

    html: str

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 48em; border: 0; resize: vertical"
        return f'<iframe title="Report" sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def html_report(thing: object) -> Report:
    """The page that `save` writes to an .html file: the answer, its problems, pictures, controls and evidence."""
    return Report(page_text(thing))


def page_text(thing: object) -> str:
    if not isinstance(thing, Described):
        raise InputError(f"a report takes a model, a learner's result or a comparison, not a {type(thing).__name__}")
    with warnings.catch_warnings(action="ignore", category=TrustWarning):  # The page leads with the problems.
        description, pictures, data = thing.describe(), _pictures(thing), explorer_data(thing)
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    # Nothing may be fetched, and only our own script may run, whatever a variable is called.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    embedded = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    controls = '<div id="explorer"><noscript>The controls need JavaScript.</noscript></div>' if data else ""
    sections = [
        _lead(description),
        _section("picture", "Picture", pictures),
        _section(
            "try", "Switch the inputs" if data and data["kind"] == "switches" else "Try an intervention", controls
        ),
        _section("evidence", "Evidence", _evidence(description)),
        _section("reading", "Notes, and how the data were read", _paragraphs(description.notes)),
        _section("next", "What to try next", _paragraphs(description.advice)),
    ]
    head = [
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>{_text(description.title)}</title><style>{style}</style>",
    ]
    scripts = f'<script type="application/json" id="answers">{embedded}</script><script>{script}</script>'
    body = ["<main>", *filter(None, sections), "</main>", scripts]
    return "\n".join(['<!doctype html><html lang="en"><head>', *head, "</head><body>", *body, "</body></html>", ""])


def _lead(description: Description) -> str:
    problems = "".join(f"<li>{_text(problem)}</li>" for problem in description.problems or ())
    verdict = f'<div class="problems"><h2>Not to be trusted</h2><ul>{problems}</ul></div>' if problems else ""
    if description.problems is not None and not problems:
        verdict = '<p class="trusted">No problem is flagged.</p>'
    return f'<header id="answer"><h1>{_text(description.title)}</h1>{_paragraphs(description.answer)}{verdict}</header>'


def _pictures(thing: Described) -> str:
    """The first is shown, and the others fold out."""
    figures = []
    for kind in PICTURES.get(thing.kind, ()):
        try:
            source = base64.b64encode(svg_bytes(plot(thing, kind=kind))).decode()
        except InputError as error:
            figures += [f"<p>No picture: {_text(str(error))}.</p>"] * isinstance(error, LimitError)
            continue
        figure = f'<figure><img alt="The {kind}, as a picture" src="data:image/svg+xml;base64,{source}"></figure>'
        figures.append(f"<details><summary>{kind.capitalize()}</summary>{figure}</details>" if figures else figure)
    return "".join(figures)


def _evidence(description: Description) -> str:
    """The very blocks that a notebook shows, with the rest of a long table folded under it."""
    blank = Description("")
    blocks = [replace(blank, facts=description.facts, drawing=description.drawing).html()]
    for name, table in description.tables.items():
        starts = range(0, min(len(table), MOST_ROWS), MOST_ROWS_SHOWN)
        for start in starts:
            last = len(table) if start == starts[-1] else start + MOST_ROWS_SHOWN
            part = replace(blank, tables={name: table[start:last]}).html()
            rows = f"Rows {start + 1:,} to {min(start + MOST_ROWS_SHOWN, len(table)):,} of {len(table):,}"
            blocks.append(f"<details><summary>{rows}</summary>{part}</details>" if start else part)
    return printable("".join(blocks))


def _section(name: str, heading: str, content: str) -> str:
    return f'<section id="{name}"><h2>{heading}</h2>{content}</section>' if content else ""


def _paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{_text(sentence)}</p>" for sentence in sentences)


def _text(text: str) -> str:
    return escape(printable(text))
