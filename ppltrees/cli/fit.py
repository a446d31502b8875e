"""`ppltrees fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.errors import InputError
from ppltrees.cli.discover import condition_meanings
from ppltrees.cli.options import AsJson, Output, Picture, Rows, SeedOption, Sheet, comma_list
from ppltrees.cli.output import check_destinations, deliver
from ppltrees.cli.progress_bar import show_progress


def fit(
    file: Annotated[Path, typer.Argument(help="A table with a row for each measurement.")],
    graph: Annotated[
        str | None,
        typer.Argument(
            help="A DOT, dagitty, edge-list or model file; a Pyro model as file.py:function; or 'a->b;b<->c'."
        ),
    ] = None,
    graph_option: Annotated[str | None, typer.Option("--graph", help="The same, as an option.")] = None,
    interventions: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of each row's targets. Without it, no row has any.")
    ] = None,
    reagents: Annotated[str, typer.Option(metavar="A,B", help="Instead of that, a 0/1 column for each reagent.")] = "",
    condition: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=A,B", help="What a label or reagent does, as in discover. Repeatable."),
    ] = None,
    latent: Annotated[
        list[str] | None, typer.Option(metavar="U,V", help="The variables of the graph that were never measured.")
    ] = None,
    prior: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="A function that returns your Pyro priors.")
    ] = None,
    sampler: Annotated[str, typer.Option(help="auto, nuts or svi.")] = "auto",
    draws: Annotated[int, typer.Option(help="How many draws to keep, where the posterior is sampled.")] = 1000,
    bins: Annotated[int | None, typer.Option(help="Answer about each continuous column in this many ranges.")] = None,
    sheet: Sheet = None,
    seed: SeedOption = 0,
    output: Output = None,
    rows: Rows = False,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Fit a graph that you already know, with its hidden causes, and estimate its effects."""
    if (graph is None) == (graph_option is None):
        raise InputError("name the graph once, after the table")
    if interventions and reagents:
        raise InputError("give --interventions or --reagents, not both")
    graph = graph or graph_option or ""
    check_destinations(output, picture, sources=[file, Path(graph[:255])])
    from ppltrees.base.user_code import load_function
    from ppltrees.formats.fitting import fit as fit_graph
    from ppltrees.tables.reading import read_table

    table = read_table(file, sheet)
    with show_progress():
        posterior = fit_graph(
            table,
            _graph(graph),
            interventions or comma_list(reagents) or None,
            [name for text in latent or () for name in comma_list(text)],
            prior=None if prior is None else load_function(prior)(),
            sampler=sampler,
            draws=draws,
            conditions=condition_meanings(condition, tuple(table.columns)),
            bins=bins,
            seed=seed,
        )
        posterior.describe()  # It is cached, and slow enough to want the progress bar.
    deliver(posterior, as_json, output, picture, rows)


def _graph(text: str) -> Any:
    from ppltrees.base.user_code import load_function
    from ppltrees.formats.diagrams.reading import graph_from_text

    if "->" in text or "<-" in text:
        return graph_from_text(text if "{" in text else text.replace(",", ";"))
    return load_function(text) if ":" in text and not Path(text).exists() else Path(text)
