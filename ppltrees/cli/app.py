"""The `ppltrees` command: its subcommands, and how a failure becomes one line and an exit status."""

import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from typing import Any

import typer

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError, TrustWarning

COMMANDS = {
    "demo": "demo",
    "isolate": "isolate",
    "learn-tree": "learn_tree",
    "fit-tree": "trials",
    "explore": "trials",
    "ask": "trials",
    "tell": "trials",
    "best": "trials",
    "predict": "trials",
    "discover": "discover",
    "suggest": "planning",
    "explore-graph": "planning",
    "fit": "fit",
    "query": "questions",
    "average-effect": "questions",
    "counterfactual": "questions",
    "sample": "models",
    "cut-sets": "cut_sets",
    "fixes": "cut_sets",
    "compare": "models",
    "learning-curve": "planning",
    "show": "models",
    "train": "train",
}

BAD_INPUT, CRASH, BROKEN_PIPE = 2, 70, 141


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    """Left to Python and typer, a crash and a closed pipe would both end in 1, which means a result with problems."""

    @wraps(command)
    def run(**options: Any) -> None:
        try:
            try:
                command(**options)
            finally:
                sys.stdout.flush()
        except (typer.Exit, typer.BadParameter):
            raise
        except BrokenPipeError:
            _abandon_output()
            raise typer.Exit(BROKEN_PIPE) from None
        except (InputError, OSError) as error:
            if isinstance(error, OSError):  # Such as a full disk under standard output.
                _abandon_output()
            _say(str(error))
            raise typer.Exit(BAD_INPUT) from None
        except Exception:
            traceback.print_exc()
            raise typer.Exit(CRASH) from None

    return run


def _abandon_output() -> None:
    """Python flushes standard output again at exit, which would fail in the same way."""
    if sys.__stdout__ is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _say(message: object, *_: object) -> None:
    print("ppltrees: " + printable(" ".join(str(message).splitlines())), file=sys.stderr)


app = typer.Typer(
    help="Learn causal models from experiments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, module in COMMANDS.items():
    app.command(name)(_with_exit_status(getattr(import_module(f"ppltrees.cli.{module}"), name.replace("-", "_"))))


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # Imports make many objects that never die, and collecting them takes a quarter of a short command's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TrustWarning)  # A command prints the problems with its answer.
        warnings.showwarning = _say  # type: ignore[assignment]
        app(args=arguments, prog_name="ppltrees")
