"""`ppltrees discover`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.errors import InputError
from ppltrees.cli.options import AsJson, Output, Picture, Rows, SeedOption, Sheet, assignments, comma_list, number
from ppltrees.cli.output import check_destinations, deliver
from ppltrees.cli.progress_bar import show_progress

SOFT = "soft"


def discover(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="A table with a row for each measurement, or one for each condition."),
    ],
    interventions: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of each row's targets: names, or 1-based column numbers."),
    ] = None,
    reagents: Annotated[
        str, typer.Option(metavar="A,B", help="Instead of that, 0/1 columns that say which reagents each row had.")
    ] = "",
    observational: Annotated[bool, typer.Option("--observational", help="No row is an intervention.")] = False,
    condition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LABEL=A,B",
            help="What a label, reagent or file does: Mek_KO=Mek sets Mek, U0126=soft:Mek changes it, "
            "new=soft has unknown targets, and WT= does nothing. Repeatable.",
        ),
    ] = None,
    randomized: Annotated[
        str, typer.Option(metavar="A,B", help="Columns that were drawn at random in every row.")
    ] = "",
    confounders: Annotated[bool, typer.Option(help="Allow for hidden common causes.")] = True,
    variables: Annotated[str | None, typer.Option(metavar="A,B", help="Use only these columns.")] = None,
    exclude: Annotated[str, typer.Option(metavar="A,B", help="Leave these columns out.")] = "",
    context: Annotated[str, typer.Option(metavar="A,B", help="Columns that can be causes but never effects.")] = "",
    bins: Annotated[int | None, typer.Option(help="Answer about each continuous column in this many ranges.")] = None,
    cuts: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,2.5", help="The ends of one column's ranges. Repeatable.")
    ] = None,
    require: Annotated[list[str] | None, typer.Option(metavar="A,B", help="A causes B. Repeatable.")] = None,
    forbid: Annotated[list[str] | None, typer.Option(metavar="A,B", help="A does not cause B. Repeatable.")] = None,
    edge_prior: Annotated[
        list[str] | None, typer.Option(metavar="A,B=0.8", help="Your probability that A causes B. Repeatable.")
    ] = None,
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
    sheet: Sheet = None,
    seed: SeedOption = 0,
    output: Output = None,
    rows: Rows = False,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Learn what causes what from a table of measurements and interventions."""
    declared = (interventions is not None) + bool(reagents) + observational
    if declared > 1 or not (declared or randomized or (condition and len(files) > 1)):
        raise InputError(
            "give either --interventions COLUMN, --reagents COLUMNS, a --condition for each of several files or, "
            "if no row is an intervention, --observational"
        )
    check_destinations(output, picture, sources=files)
    from ppltrees.base.names import NameFinder
    from ppltrees.graphs.discover import discover as discover_graphs
    from ppltrees.tables.encoding import OTHER_COLUMNS, table_label
    from ppltrees.tables.reading import read_table
    from ppltrees.tables.sheets import DO, has_do_column

    tables = [read_table(file, sheet) for file in files]
    columns = NameFinder(tables[0].columns)
    if str(interventions).casefold() == "none" and columns.get(interventions) is None:
        interventions = None
    meanings = condition_meanings(condition, columns.names)
    design = [interventions] if interventions else comma_list(reagents)
    left_out = columns.find_all(comma_list(exclude), where="in --exclude")
    if variables is None:
        held_in = [*map(columns.get, design), *[DO] * has_do_column(tables[0])]
        chosen = [name for name in columns.names if name not in held_in]
    else:
        chosen = columns.find_all(comma_list(variables), where="in --variables")
    cut_at = {
        name: [number("--cuts", cut) for cut in comma_list(text)] for name, text in assignments("--cuts", cuts).items()
    }
    belief: dict[str, Any] = {name: number("--prior", text) for name, text in assignments("--prior", prior).items()}
    belief["edges"] = {
        _edge("--edge-prior", edge): number("--edge-prior", text)
        for edge, text in assignments("--edge-prior", edge_prior).items()
    }
    by_label = {table_label(file): table for file, table in zip(files, tables, strict=True)}
    if meanings and not design and len(by_label) < len(files):
        raise InputError("each file is a condition named after it, so their names must differ")
    with show_progress():
        posterior = discover_graphs(
            by_label if meanings and not design else tables if len(tables) > 1 else tables[0],
            interventions or design or None,
            method,
            [name for name in chosen if name not in left_out],
            comma_list(context),
            belief,
            seed,
            conditions=meanings,
            randomized=comma_list(randomized),
            confounders=confounders,
            bins=cut_at if bins is None else {**cut_at, OTHER_COLUMNS: bins},
            required=[_edge("--require", text) for text in require or []],
            forbidden=[_edge("--forbid", text) for text in forbid or []],
            tiers=[comma_list(text) for text in tier or []],
            algorithm=algorithm,
            weights=weights,
        )
    deliver(posterior, as_json, output, picture, rows)


def condition_meanings(options: list[str] | None, columns: tuple[str, ...]) -> dict[str, Any] | None:
    """`conditions`, from the --condition options. A column that is itself called "soft" keeps its name."""
    from ppltrees.scm.interventions import soft

    meanings: dict[str, Any] = {}
    for label, text in assignments("--condition", options).items():
        word, _, targets = text.replace("(", ":", 1).removesuffix(")").partition(":")
        is_soft = word.strip().casefold() == SOFT and text not in columns
        meanings[label] = soft(*comma_list(targets)) if is_soft else text
    return meanings or None


def _edge(option: str, text: str) -> tuple[str, str]:
    ends = comma_list(text.replace("->", ","))
    if len(ends) != 2:
        raise InputError(f"{option} takes CAUSE,EFFECT, not {text!r}")
    return ends[0], ends[1]
