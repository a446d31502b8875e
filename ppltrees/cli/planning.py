"""The commands that choose interventions for a graph: suggest, explore-graph and learning-curve."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import Description
from ppltrees.base.errors import InputError
from ppltrees.cli import running
from ppltrees.cli.options import AsJson, Output, Picture, Rows, SeedOption, Sheet, assignments, comma_list, number
from ppltrees.cli.output import check_destinations, check_not_read, deliver, show_description
from ppltrees.cli.progress_bar import show_progress

Settable = Annotated[
    list[str] | None,
    typer.Option(
        "--settable", metavar="A,B", help="Variables that can be set, or NAME=A,B for one and its values. Repeatable."
    ),
]
Costs = Annotated[
    list[str] | None, typer.Option("--cost", metavar="NAME=3", help="Of a row that sets this. Others cost 1.")
]
Question = Annotated[
    str | None, typer.Option("--question", metavar="CAUSE,EFFECT", help="Narrow this effect, and not the whole graph.")
]


def suggest(
    posterior: Annotated[Path, typer.Argument(help="What discover saved with -o.")],
    rows: Annotated[int, typer.Option("--rows", "-n", help="How many rows the batch has.")] = 96,
    settable: Settable = None,
    cost: Costs = None,
    question: Question = None,
    max_conditions: Annotated[int | None, typer.Option(help="The most distinct settings.")] = None,
    seed: SeedOption = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a sheet to fill in, in the table's own layout.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say which interventions to run next, and why."""
    from ppltrees.formats.files import load
    from ppltrees.graphs.result.posterior import GraphPosterior
    from ppltrees.tables.writing import write_table

    if output is not None and output.exists():
        raise InputError(f"{output} exists, and may have been filled in; name a new file")
    if not isinstance(loaded := load(posterior), GraphPosterior):
        raise InputError(f"{posterior} is not a posterior from discover; for a study of a tree, use ask")
    with show_progress():
        plan = loaded.suggest(rows, **_choices(settable, cost, question), max_conditions=max_conditions, seed=seed)
    advice = []
    if output is not None:
        write_table(loaded.sheet(plan, seed), output)
        advice.append(f"Fill in {output}, then give it to discover after the first table, with the same options.")
    facts = {"rows": rows, "helps": plan.attrs["helps"]}
    show_description(
        Description("The next interventions", facts, tables={"plan": plan}, advice=advice, problems=loaded.problems),
        as_json,
    )
    if loaded.problems:
        raise typer.Exit(1)


def explore_graph(
    command: running.CommandLine,
    settable: Settable = None,
    budget: Annotated[int, typer.Option(help="The most rows to run.")] = 500,
    past: Annotated[Path | None, typer.Option(help="A table of earlier rows.")] = None,
    interventions: Annotated[
        str, typer.Option(metavar="COLUMN", help="Its column of targets, if it has one.")
    ] = "target",
    sheet: Sheet = None,
    cost: Costs = None,
    question: Question = None,
    confounders: Annotated[bool, typer.Option(help="Allow for hidden common causes.")] = True,
    confidence: Annotated[float, typer.Option(help="Stop once every link is this sure.")] = 0.95,
    journal: running.JournalOption = None,
    jobs: running.Jobs = 1,
    timeout: running.Timeout = None,
    time_limit: running.TimeLimit = None,
    show_output: running.ShowOutput = False,
    seed: SeedOption = 0,
    output: Output = None,
    rows: Rows = False,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Run a command under chosen interventions, to learn its causal graph.

    A variable that is set is an environment variable, and takes the place of {name} in an argument; {@pairs} gives
    name=value. The command prints one row, as a JSON object or as name=value pairs on its last line.
    """
    from ppltrees.graphs.explore import explore_graph as explore
    from ppltrees.tables.reading import read_table

    check_destinations(output, picture, sources=[journal, *running.files_named(*command, past)])
    trial = running.make_command(command, timeout, "fail" if timeout is None else "skip", show_output, "row")
    with running.running_trials(journal, trial) as recorded_in:
        posterior = explore(
            trial,
            budget,
            None if past is None else read_table(past, sheet),
            recorded_in,
            interventions=interventions,
            **_choices(settable, cost, question),
            confidence=confidence,
            jobs=jobs,
            time_limit=time_limit,
            seed=seed,
            confounders=confounders,
        )
    deliver(posterior, as_json, output, picture, rows)


def learning_curve(
    truth: Annotated[Path, typer.Argument(help="The true model.")],
    learners: Annotated[str, typer.Option(metavar="A,B", help="bayes, crn, or FILE.py:FUNCTION of a table.")] = "bayes",
    sizes: Annotated[str, typer.Option(metavar="100,300", help="The numbers of rows.")] = "100,300,1000",
    designs: Annotated[str, typer.Option(metavar="A,B", help="random, observational or chosen.")] = "random",
    seeds: Annotated[int, typer.Option(help="How many tables of each size.")] = 5,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the curve as a table.")] = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Compare learners and designs against a true model, as the experiments grow."""
    import ppltrees as pt
    from ppltrees.base.user_code import load_function

    check_destinations(picture=picture, sources=[truth])
    if output is not None:
        check_not_read(output, [truth])
    chosen = {name: load_function(name) if ":" in name else name for name in comma_list(learners)}
    with show_progress():
        curve = pt.learning_curve(
            pt.load(truth),
            chosen,
            [int(number("--sizes", each)) for each in comma_list(sizes)],
            comma_list(designs),
            seeds,
        )
    show_description(Description("Learning curve", {"seeds": seeds}, tables={"curve": curve}), as_json)
    if output is not None:
        pt.write_table(curve, output)
    if picture is not None:
        pt.plot(curve, picture)


def _choices(settable: list[str] | None, costs: list[str] | None, question: str | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for text in settable or ():
        values |= running.read_inputs(None, None, [text]) or {} if "=" in text else dict.fromkeys(comma_list(text))
    return {
        "settable": values or None,
        "costs": {name: number("--cost", text) for name, text in assignments("--cost", costs).items()},
        "question": None if question is None else comma_list(question.replace("->", ",")),
    }
