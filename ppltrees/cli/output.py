"""Results go to standard output, and to the files that the user asked for."""

import json
from collections.abc import Sequence
from pathlib import Path

import typer

from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError


def check_destinations(output: Path | None = None, picture: Path | None = None, sources: Sequence[Path] = ()) -> None:
    """Call before the work, so that a mistyped path costs neither its result nor a file in `sources`."""
    for source in sources:
        if output is not None and output.exists() and source.exists() and output.samefile(source):
            raise InputError(f"--output would overwrite {source}, which this command reads")
    if output is not None:
        from ppltrees.formats.files import check_model_path

        check_model_path(output)
    if picture is not None:
        from ppltrees.plots.figures import check_picture_path

        check_picture_path(picture)


def show_description(description: Description, as_json: bool) -> None:
    print(json.dumps(description.to_dict(), indent=2, allow_nan=False) if as_json else description.text())


def deliver(
    result: Described,
    as_json: bool,
    output: Path | None = None,
    picture: Path | None = None,
    trusted: bool = True,
) -> None:
    """Print, save and draw a result, then exit with status 1 if it is not to be trusted."""
    try:
        if output is not None:
            from ppltrees.formats.files import save

            save(result, output)
    finally:
        show_description(result.describe(), as_json)
    if picture is not None:
        from ppltrees.plots.figures import plot

        plot(result, picture)
    if not trusted:
        raise typer.Exit(1)
