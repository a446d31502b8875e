"""`ppltrees learn-tree`."""

import json
import sys
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError, OracleError
from ppltrees.cli.options import AsJson, Output, Picture, SeedOption, comma_list
from ppltrees.cli.output import check_destinations, deliver
from ppltrees.cli.progress_bar import show_progress


def learn_tree(
    oracle: Annotated[str, typer.Argument(help="A model file, or a function as module:function or file.py:function.")],
    inputs: Annotated[
        str | None, typer.Option(metavar="A,B", help="The inputs. Left out: a tree's own, or the examples' columns.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The outcome's name; needed for a model that is not a tree.")
    ] = None,
    examples: Annotated[Path | None, typer.Option(help="A table of naturally occurring inputs.")] = None,
    method: Annotated[str, typer.Option(help="insertion, or the paper's buildtree.")] = "insertion",
    max_degree: Annotated[int, typer.Option(help="The most parents of a gate that is not an AND, OR or XOR.")] = 4,
    structure: Annotated[
        str | None, typer.Option(help='A known shape: a tree\'s file, or nested lists such as [["a","b"],"c"].')
    ] = None,
    epsilon: Annotated[float, typer.Option(help="The error rate to certify.")] = 0.05,
    delta: Annotated[float, typer.Option(help="The chance that the certificate is wrong.")] = 0.05,
    faithfulness: Annotated[float | None, typer.Option(help="For buildtree: the paper's alpha.")] = None,
    precision: Annotated[float | None, typer.Option(help="The step of coarsely rounded answers, such as 0.01.")] = None,
    max_queries: Annotated[int | None, typer.Option(help="The most experiments to run.")] = None,
    answers: Annotated[
        Path | None, typer.Option(help="A CSV file that keeps every answer, so that a later run reuses them.")
    ] = None,
    seed: SeedOption = 0,
    output: Output = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Learn the hidden tree of a black box that returns exact probabilities."""
    from ppltrees.base.storage import check_writable
    from ppltrees.base.user_code import load_function
    from ppltrees.formats.files import is_model_file, load
    from ppltrees.scm.network import Network
    from ppltrees.tables.reading import read_table
    from ppltrees.tables.writing import write_table
    from ppltrees.trees.exact.learn import learn_tree as learn

    check_destinations(output, picture, sources=[Path(oracle)])
    known = read_table(answers) if answers is not None and check_writable(answers).exists() else None
    table = None if examples is None else read_table(examples)
    names = None if inputs is None else comma_list(inputs)
    # What the user's code prints must not mix with the result.
    with redirect_stdout(sys.stderr), show_progress():
        box = Network.of(load(oracle)) if is_model_file(oracle) else load_function(oracle)
        if names is None and not hasattr(box, "inputs"):
            if table is None:
                raise InputError("name the inputs with --inputs A,B,C")
            names = [str(column) for column in table.columns if column != target]
        try:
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
                max_queries=max_queries,
                faithfulness=faithfulness,
                precision=precision,
                answers=known,
            )
        except (OracleError, KeyboardInterrupt) as stop:
            _rescue(getattr(stop, "answers", ()), answers, interrupted=isinstance(stop, KeyboardInterrupt))
            raise
    if answers is not None:
        write_table(found.answers, answers)
    deliver(found, as_json, output, picture)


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
