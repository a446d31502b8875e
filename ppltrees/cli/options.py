"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from ppltrees.base.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SeedOption = Annotated[int, typer.Option("--seed", help="The same seed gives the same result.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Save the result to this file.")]
Rows = Annotated[bool, typer.Option("--rows", help="Also save the rows that the result was learned from.")]
Sheet = Annotated[str | None, typer.Option("--sheet", help="Which sheet of an .xlsx file: its name, or its number.")]
Picture = Annotated[Path | None, typer.Option("--picture", help="Save a picture, as PNG or SVG.")]


def comma_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    """Repeated NAME=VALUE options as a mapping."""
    pairs: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"{option} takes NAME=VALUE, not {text!r}")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name!r} two values")
    return pairs


def number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise InputError(f"{option} takes numbers, not {text!r}") from error
