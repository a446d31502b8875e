"""The commands that take a saved model: sample, compare and show."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import PROBLEM, printable
from ppltrees.base.errors import InputError
from ppltrees.cli.interventions import Do, Policies, intervention_of
from ppltrees.cli.options import AsJson, Output, Picture, SeedOption
from ppltrees.cli.output import check_destinations, check_not_read, deliver
from ppltrees.cli.progress_bar import show_progress

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A .json, .bif, .xmlbif, .net or .xdsl file, gzipped or not.")
]
Rates = Annotated[
    float | None, typer.Option("--rate", help="For a tree: how often each input of unknown rate is on, such as 0.5.")
]


def sample(
    model: ModelFile,
    rows: Annotated[int, typer.Option("--rows", "-n", help="How many rows to draw.")] = 1000,
    do: Do = None,
    policy: Policies = None,
    intervened: Annotated[
        float | None, typer.Option(help="Set one random variable in this share of rows, and add a target column.")
    ] = None,
    column: Annotated[str, typer.Option(help="The name of that target column.")] = "target",
    rate: Rates = None,
    seed: SeedOption = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .csv, .tsv, .xlsx or .parquet file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw rows from a model, as CSV."""
    from ppltrees.base.storage import check_writable
    from ppltrees.formats.files import is_model_file, load
    from ppltrees.tables.writing import table_text, write_table

    if (do or policy) and intervened is not None:
        raise InputError("give --do or --intervened, not both")
    if output is not None and (as_json or is_model_file(check_writable(output))):
        raise InputError(
            "--output writes rows to a table, such as a .csv file; for JSON, redirect the output of --json"
        )
    check_not_read(output, [model, *(policy or ())])
    network = single_model(load(model), rate)
    forced = intervention_of("--do", do, policy, network.variable_domains)
    if intervened is None:
        frame = network.sample(rows, forced, seed)
    else:
        frame = network.experiment(rows, intervened, seed, column=column)
    if output is not None:
        write_table(frame, output)
    else:
        print(json.dumps(frame.to_dict("records")) if as_json else printable(table_text(frame)).removesuffix("\n"))
    targets = forced if intervened is None else network.observed
    if problems := (*network.problems, *network.doubts(targets, network.names)):
        print("\n".join(printable(PROBLEM + problem) for problem in problems), file=sys.stderr)
        raise typer.Exit(1)


def compare(
    learned: Annotated[Path, typer.Argument(help="The learned model or result.")],
    truth: Annotated[Path, typer.Argument(help="The true model, or its graph: DOT, dagitty or a table of edges.")],
    seed: SeedOption = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save an .html report.")] = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Compare a learned model with the truth."""
    from ppltrees.comparison.compare import compare as compare_models
    from ppltrees.formats.files import holds_only_a_graph, load, read_graph

    check_destinations(output, picture, [learned, truth])
    with show_progress():
        comparison = compare_models(
            load(learned), read_graph(truth) if holds_only_a_graph(truth) else load(truth), seed=seed
        )
    deliver(comparison, as_json, output, picture)


def show(
    model: ModelFile,
    picture: Picture = None,
    kind: Annotated[str | None, typer.Option(help="Which picture: tree, inputs, progress, graph or matrix.")] = None,
    output: Output = None,
    rate: Rates = None,
    as_json: AsJson = False,
) -> None:
    """Describe a model, draw it, write its .html report, or convert it to .json, .bif, .xmlbif, .dot or .dagitty."""
    from ppltrees.formats.files import load
    from ppltrees.plots.figures import PICTURE_SUFFIXES, plot

    if output is not None and picture is None and output.suffix.lower() in PICTURE_SUFFIXES:
        picture, output = output, None
    if kind is not None and picture is None:
        raise InputError("--kind chooses a picture, so it needs --picture")
    check_destinations(output, picture, [model])
    loaded = load(model) if rate is None else single_model(load(model), rate)
    if picture is not None:
        plot(loaded, picture, kind=kind)
    with show_progress():
        deliver(loaded, as_json, output)


def single_model(loaded: Any, rate: float | None) -> Any:
    from ppltrees.scm.network import Network
    from ppltrees.scm.trees.tree import CausalTree

    network = Network.of(loaded)
    if rate is None:
        return network
    if not isinstance(network, CausalTree):
        raise InputError("--rate applies only to a tree")
    return network.with_inputs(rate).with_inputs(network.rates)
