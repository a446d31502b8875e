"""`ppltrees train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ppltrees.base.description import printable
from ppltrees.cli.options import AsJson
from ppltrees.cli.output import deliver
from ppltrees.cli.progress_bar import show_progress


def train(
    folder: Annotated[Path, typer.Option("--output", "-o", help="The run's folder, for checkpoints and weights.")],
    recipe: Annotated[Path | None, typer.Argument(help="A TOML recipe. Left out: the relational network.")] = None,
    generator: Annotated[
        str | None, typer.Option(help="FILE.py:FUNCTION, a Pyro function that draws a causal model and returns it.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(help="A weights file, or the shipped network 'relational' or 'crn'.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Replaces the recipe's.")] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the recipe's.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    workers: Annotated[int, typer.Option(help="Processes that prepare batches.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Train a causal relational network. Run it again to resume; run it under torchrun for several processes."""
    from ppltrees.crn.training import loop as training

    given = {"start_from": start_from, "steps": steps, "seed": seed}
    changes = {key: value for key, value in given.items() if value is not None}
    try:
        with show_progress():
            run = training.train(recipe, folder, generator=generator, device=device, workers=workers, **changes)
    except KeyboardInterrupt as stop:
        print(printable(f"ppltrees: stopped. {stop}".strip()), file=sys.stderr)
        raise typer.Exit(130) from None
    if run.rank == 0:
        deliver(run, as_json)
