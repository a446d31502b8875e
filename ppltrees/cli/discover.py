"""`ppltrees discover`."""

from pathlib import Path
from typing import Annotated

import typer

from ppltrees.base.errors import InputError
from ppltrees.cli.options import AsJson, Output, Picture, SeedOption, assignments, comma_list
from ppltrees.cli.output import check_destinations, deliver
from ppltrees.cli.progress_bar import show_progress


def discover(
    file: Annotated[Path, typer.Argument(help="A CSV or TSV file with a row for each measurement.")],
    interventions: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of each row's targets: names, or 1-based column numbers."),
    ] = None,
    observational: Annotated[bool, typer.Option("--observational", help="No row is an intervention.")] = False,
    condition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LABEL=A,B", help="What a label in that column sets, as in Mek_KO=Mek or WT=. Repeatable."
        ),
    ] = None,
    variables: Annotated[str | None, typer.Option(metavar="A,B", help="Use only these columns.")] = None,
    exclude: Annotated[str, typer.Option(metavar="A,B", help="Leave these columns out.")] = "",
    context: Annotated[str, typer.Option(metavar="A,B", help="Columns that can be causes but never effects.")] = "",
    bins: Annotated[int | None, typer.Option(help="Cut each continuous column into this many states.")] = None,
    cuts: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,2.5", help="Cut one column at these points. Repeatable.")
    ] = None,
    require: Annotated[list[str] | None, typer.Option(metavar="A,B", help="A causes B. Repeatable.")] = None,
    forbid: Annotated[list[str] | None, typer.Option(metavar="A,B", help="A does not cause B. Repeatable.")] = None,
    tier: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Variables that cannot cause an earlier tier. Repeatable.")
    ] = None,
    method: Annotated[str, typer.Option(help="bayes, or crn for the trained network.")] = "bayes",
    algorithm: Annotated[str, typer.Option(help="For bayes: auto, exact or mcmc.")] = "auto",
    prior: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=NUMBER", help="For bayes: sparsity, strength or table_penalty. Repeatable."),
    ] = None,
    weights: Annotated[Path | None, typer.Option(help="For crn: a network made by ppltrees train.")] = None,
    seed: SeedOption = 0,
    output: Output = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Learn what causes what from a table of measurements and interventions."""
    if observational == (interventions is not None):
        raise InputError("give either --interventions COLUMN or, if no row is an intervention, --observational")
    check_destinations(output, picture, sources=[file])
    from ppltrees.base.names import NameFinder
    from ppltrees.graphs.discover import discover as discover_graphs
    from ppltrees.tables.encoding import OTHER_COLUMNS
    from ppltrees.tables.reading import read_table

    table = read_table(file)
    columns = NameFinder(table.columns)
    if str(interventions).casefold() == "none" and columns.get(interventions) is None:
        interventions = None
    left_out = columns.find_all(comma_list(exclude), where="in --exclude")
    if variables is None:
        chosen = [name for name in columns.names if interventions is None or name != columns.get(interventions)]
    else:
        chosen = columns.find_all(comma_list(variables), where="in --variables")
    cut_at = {
        name: [_number("--cuts", cut) for cut in comma_list(text)] for name, text in assignments("--cuts", cuts).items()
    }
    with show_progress():
        posterior = discover_graphs(
            table,
            interventions,
            method,
            [name for name in chosen if name not in left_out],
            comma_list(context),
            {name: _number("--prior", text) for name, text in assignments("--prior", prior).items()},
            seed,
            conditions=assignments("--condition", condition) or None,
            bins=cut_at if bins is None else {**cut_at, OTHER_COLUMNS: bins},
            required=[_edge("--require", text) for text in require or []],
            forbidden=[_edge("--forbid", text) for text in forbid or []],
            tiers=[comma_list(text) for text in tier or []],
            algorithm=algorithm,
            weights=weights,
        )
    deliver(posterior, as_json, output, picture)


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise InputError(f"{option} takes numbers, not {text!r}") from error


def _edge(option: str, text: str) -> tuple[str, str]:
    ends = comma_list(text.replace("->", ","))
    if len(ends) != 2:
        raise InputError(f"{option} takes CAUSE,EFFECT, not {text!r}")
    return ends[0], ends[1]
