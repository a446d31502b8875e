"""Results go to standard output, and to the files that the user asked for."""

import json
from collections.abc import Sequence
from pathlib import Path

import typer

from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError


def check_destinations(
    output: Path | None = None, picture: Path | None = None, sources: Sequence[Path | None] = ()
) -> None:
    """Call before the work, so that a mistyped path costs neither its result nor a file in `sources`."""
    check_not_read(output, sources)
    check_not_read(picture, sources)
    if output is not None:
        from ppltrees.formats.files import check_model_path

        check_model_path(output)
    if picture is not None:
        from ppltrees.plots.figures import check_picture_path

        check_picture_path(picture)


def check_not_read(destination: Path | None, sources: Sequence[Path | None]) -> None:
    """A source need not exist yet, as with the journal of a new study."""
    for source in sources:
        if destination is None or source is None:
            continue
        both_exist = destination.exists() and source.exists()
        if destination.samefile(source) if both_exist else destination.resolve() == source.resolve():
            raise InputError(f"writing {destination} would overwrite {source}, which this command reads")


def show_description(description: Description, as_json: bool) -> None:
    print(json.dumps(description.to_dict(), indent=2, allow_nan=False) if as_json else description.text())


def deliver(
    result: Described, as_json: bool, output: Path | None = None, picture: Path | None = None, rows: bool = False
) -> None:
    """Print, save and draw a result, then exit with status 1 if it has problems."""
    description = result.describe()
    try:
        if output is not None:
            from ppltrees.formats.files import save

            save(result, output, rows=rows)
    finally:
        show_description(description, as_json)
    if picture is not None:
        from ppltrees.plots.figures import plot

        plot(result, picture)
    if description.problems:
        raise typer.Exit(1)
