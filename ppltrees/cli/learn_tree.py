"""`ppltrees learn-tree`."""

import json
import os
import sys
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError, OracleError
from ppltrees.cli import running
from ppltrees.cli.options import AsJson, Output, Picture, SeedOption, Sheet
from ppltrees.cli.output import check_destinations, check_not_read, deliver
from ppltrees.cli.progress_bar import show_progress


def learn_tree(
    oracle: Annotated[
        list[str],
        typer.Argument(
            metavar="ORACLE", help="A model file, a function as module:function or file.py:function, or -- COMMAND..."
        ),
    ],
    inputs: running.Inputs = None,
    inputs_from: running.InputsFrom = None,
    levels: running.Levels = None,
    ordered: running.Ordered = None,
    target: Annotated[
        str | None, typer.Option(help="The outcome's name; needed for a model that is not a tree.")
    ] = None,
    numeric: Annotated[
        bool, typer.Option("--numeric", help="The answers are numbers, even if all are near 0 to 1.")
    ] = False,
    examples: Annotated[Path | None, typer.Option(help="A table of naturally occurring inputs.")] = None,
    sheet: Sheet = None,
    method: Annotated[str, typer.Option(help="insertion, or the paper's buildtree.")] = "insertion",
    max_degree: Annotated[int, typer.Option(help="The most parents of a gate that is not an AND, OR or XOR.")] = 4,
    shared: Annotated[bool, typer.Option(help="Whether an input may feed several gates.")] = True,
    structure: Annotated[
        str | None, typer.Option(help='A known shape: a tree\'s file, or nested lists such as [["a","b"],"c"].')
    ] = None,
    exclusive: running.Exclusive = None,
    allowed: running.Allowed = None,
    epsilon: Annotated[float | None, typer.Option(help="The error rate to certify. [default: 0.05]")] = None,
    delta: Annotated[float, typer.Option(help="The chance that the certificate is wrong.")] = 0.05,
    faithfulness: Annotated[float | None, typer.Option(help="For buildtree: the paper's alpha.")] = None,
    precision: Annotated[float | None, typer.Option(help="The step of coarsely rounded answers, such as 0.01.")] = None,
    max_queries: Annotated[int | None, typer.Option(help="The most experiments to run.")] = None,
    journal: running.JournalOption = None,
    answers: Annotated[
        Path | None, typer.Option(help="A table that gets every answer at the end, so that a later run reuses them.")
    ] = None,
    measure: running.Measure = "status",
    pattern: running.Pattern = None,
    timeout: running.Timeout = None,
    on_timeout: running.OnTimeout = "fail",
    show_output: running.ShowOutput = False,
    seed: SeedOption = 0,
    output: Output = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    from ppltrees.base.storage import check_replaceable
    from ppltrees.scm.network import Network
    from ppltrees.scm.trees.tree import CausalTree
    from ppltrees.studies.command import Command
    from ppltrees.tables.reading import read_table
    from ppltrees.tables.writing import write_table
    from ppltrees.trees.exact.learn import learn_tree as learn

    read = running.files_named(*oracle, inputs_from, examples, structure, allowed, *(levels or ()), *(ordered or ()))
    check_destinations(output, picture, sources=[journal, answers, *read])
    check_not_read(answers, [journal, *read])
    known = read_table(answers) if answers is not None and check_replaceable(answers).exists() else None
    table = None if examples is None else read_table(examples, sheet=sheet)
    names: Any = running.read_inputs(inputs, inputs_from, levels, ordered)
    # What the user's code prints must not mix with the result.
    with redirect_stdout(sys.stderr):
        box = _model_or_function(oracle) or running.make_command(
            oracle, timeout, on_timeout, show_output, measure, pattern
        )
        if not isinstance(box, Command) and (timeout or pattern or show_output or measure != "status"):
            raise InputError("--measure, --pattern, --timeout and --show-output apply only to a command")
        if names is not None and not (levels or ordered):
            names = list(names)  # So that a model's inputs keep their own levels.
        if names is None and not isinstance(box, CausalTree):
            if table is None:
                raise InputError("name the inputs, with --inputs, --inputs-from or --levels")
            names = [str(column) for column in table.columns if column != target]
        # A model's answers cost nothing, so they need no journal.
        recording = (
            show_progress()
            if isinstance(box, Network)
            else running.running_trials(journal, box if isinstance(box, Command) else None)
        )
        try:
            with recording as recorded_in:
                found = learn(
                    box,
                    names,
                    table,
                    method,
                    max_degree,
                    _shape(structure),
                    epsilon,
                    delta,
                    seed,
                    target=target,
                    numeric=numeric or None,
                    shared=shared,
                    max_queries=max_queries,
                    faithfulness=faithfulness,
                    precision=precision,
                    answers=known,
                    journal=recorded_in or journal,
                    **running.read_rules(exclusive, allowed),
                )
        except (OracleError, KeyboardInterrupt) as stop:
            _rescue(getattr(stop, "answers", ()), answers, interrupted=isinstance(stop, KeyboardInterrupt))
            raise
    try:
        if answers is not None:
            write_table(found.answers, answers)
    finally:
        deliver(found, as_json, output, picture)


learn_tree.__doc__ = f"""Learn the hidden tree of a black box that gives the same answer every time.

A model file or function answers with a probability or a number. For a command, see --measure.
{running.HOW_INPUTS_ARE_PASSED}"""


def _model_or_function(words: list[str]) -> Any:
    """None for a command, which is anything else."""
    from ppltrees.base.user_code import load_function
    from ppltrees.formats.files import is_model_file, load
    from ppltrees.scm.network import Network

    if len(words) == 1 and is_model_file(words[0]):
        return Network.of(load(words[0]))
    if len(words) == 1 and (":" in words[0] or (words[0].endswith(".py") and not os.access(words[0], os.X_OK))):
        return load_function(words[0])
    return None


def _shape(structure: str | None) -> object:
    from ppltrees.formats.files import is_model_file, load
    from ppltrees.scm.network import Network

    if structure is None or is_model_file(structure):
        return structure and Network.of(load(structure))
    try:
        return json.loads(structure)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--structure is neither a model file nor nested JSON lists: {error}") from error


def _rescue(paid_for: Any, path: Path | None, interrupted: bool) -> None:
    """Keep the answers of a run that was stopped. After Ctrl-C they get a file even if none was named."""
    from ppltrees.tables.writing import write_table

    if not len(paid_for) or (path is None and not interrupted):
        return
    path = path or next(each for number in count(1) if not (each := Path(f"answers-{number}.csv")).exists())
    write_table(paid_for, path)
    if interrupted:
        print(printable(f"ppltrees: stopped. Resume with --answers {path}"), file=sys.stderr)
