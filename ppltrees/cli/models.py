"""The commands that take a saved model: query, sample, compare and show."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import Description, printable
from ppltrees.base.errors import InputError
from ppltrees.cli.options import AsJson, Output, Picture, SeedOption, assignments
from ppltrees.cli.output import check_destinations, deliver, show_description
from ppltrees.cli.progress_bar import show_progress

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .json, .bif or .xmlbif file, gzipped or not.")]
Do = Annotated[list[str] | None, typer.Option("--do", metavar="NAME=STATE", help="Intervene. May be repeated.")]
Rates = Annotated[
    float | None, typer.Option("--rate", help="For a tree: how often each input of unknown rate is on, such as 0.5.")
]


def query(
    model: ModelFile,
    variable: Annotated[str, typer.Argument(help="The variable whose distribution you want.")],
    do: Do = None,
    given: Annotated[list[str] | None, typer.Option(metavar="NAME=STATE", help="Observe. May be repeated.")] = None,
    rate: Rates = None,
    as_json: AsJson = False,
) -> None:
    """The distribution of one variable under interventions and evidence."""
    from ppltrees.formats.files import load

    loaded = load(model)
    forced, evidence = assignments("--do", do), assignments("--given", given)
    averaged = hasattr(loaded, "edge_probabilities") and rate is None
    answer = (loaded if averaged else _network(loaded, rate)).query(variable, do=forced, given=evidence)
    table = answer.rename("probability").to_frame()
    if averaged:
        table = table.join(loaded.interval(variable, do=forced, given=evidence, prob=0.9))
    elif hasattr(loaded, "adequate") and variable == loaded.tree.target and not evidence:
        averaged = set(forced) == set(loaded.tree.inputs)
        if averaged:
            on, (lower, upper) = loaded.predict(forced)[0], loaded.interval(forced, prob=0.9).iloc[0]
            table[["probability", "lower", "upper"]] = [[1 - on, 1 - upper, 1 - lower], [on, lower, upper]]
    table = table.rename_axis("state").reset_index()
    facts = {name: pairs for name, pairs in (("do", forced), ("given", evidence)) if pairs}
    notes = ["Averaged over structures and tables, with 90% credible intervals."] if averaged else []
    if hasattr(loaded, "adequate") and not averaged:
        notes = ["From the single best tree. For the outcome with an interval, set every input with --do."]
    show_description(Description(f"Distribution of {variable}", facts, "", {"distribution": table}, notes), as_json)


def sample(
    model: ModelFile,
    rows: Annotated[int, typer.Option("--rows", "-n", help="How many rows to draw.")] = 1000,
    do: Do = None,
    intervened: Annotated[
        float | None, typer.Option(help="Set one random variable in this share of rows, and add a target column.")
    ] = None,
    column: Annotated[str, typer.Option(help="The name of that target column.")] = "target",
    rate: Rates = None,
    seed: SeedOption = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a .csv or .tsv file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw rows from a model, as CSV."""
    from ppltrees.base.storage import check_writable
    from ppltrees.formats.files import is_model_file, load
    from ppltrees.tables.writing import table_text, write_table

    if do and intervened is not None:
        raise InputError("give --do or --intervened, not both")
    if output is not None and (as_json or is_model_file(check_writable(output))):
        raise InputError("--output writes rows to a .csv or .tsv file; for JSON, redirect the output of --json")
    network = _network(load(model), rate)
    if intervened is None:
        frame = network.sample(rows, do=assignments("--do", do), seed=seed)
    else:
        frame = network.experiment(rows, intervened, seed, column=column)
    if output is not None:
        write_table(frame, output)
    else:
        print(json.dumps(frame.to_dict("records")) if as_json else printable(table_text(frame)).removesuffix("\n"))


def compare(
    learned: Annotated[Path, typer.Argument(help="The learned model or result.")],
    truth: Annotated[Path, typer.Argument(help="The true model, or a table of edges with columns from and to.")],
    seed: SeedOption = 0,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Compare a learned model with the truth."""
    from ppltrees.comparison.compare import compare as compare_models
    from ppltrees.formats.files import is_model_file, load
    from ppltrees.tables.reading import read_table

    check_destinations(picture=picture)
    with show_progress():
        comparison = compare_models(
            load(learned), load(truth) if is_model_file(truth) else read_table(truth), seed=seed
        )
    deliver(comparison, as_json, picture=picture)


def show(
    model: ModelFile,
    picture: Picture = None,
    kind: Annotated[str | None, typer.Option(help="Which picture: tree, inputs, progress, graph or matrix.")] = None,
    output: Output = None,
    rate: Rates = None,
    as_json: AsJson = False,
) -> None:
    """Describe a model, draw it, or convert it to .json, .bif, .xmlbif or .dot."""
    from ppltrees.formats.files import load
    from ppltrees.plots.figures import PICTURE_SUFFIXES, plot

    if output is not None and picture is None and output.suffix.lower() in PICTURE_SUFFIXES:
        picture, output = output, None
    if kind is not None and picture is None:
        raise InputError("--kind chooses a picture, so it needs --picture")
    check_destinations(output, picture)
    loaded = load(model) if rate is None else _network(load(model), rate)
    if picture is not None:
        plot(loaded, picture, kind=kind)
    deliver(loaded, as_json, output)


def _network(loaded: Any, rate: float | None) -> Any:
    from ppltrees.scm.network import Network
    from ppltrees.scm.trees.tree import CausalTree

    network = Network.of(loaded)
    if rate is None:
        return network
    if not isinstance(network, CausalTree):
        raise InputError("--rate applies only to a tree")
    return network.with_inputs(rate).with_inputs(network.rates)
