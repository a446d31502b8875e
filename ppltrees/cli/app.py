"""The `ppltrees` command: its subcommands, and how a failure becomes one line and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError

COMMANDS = {
    "demo": "demo",
    "learn-tree": "learn_tree",
    "fit-tree": "trials",
    "explore": "trials",
    "ask": "trials",
    "tell": "trials",
    "discover": "discover",
    "query": "models",
    "sample": "models",
    "compare": "models",
    "show": "models",
    "train": "train",
}

app = typer.Typer(
    help="Learn causal models from experiments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command, module in COMMANDS.items():
    app.command(command)(getattr(import_module(f"ppltrees.cli.{module}"), command.replace("-", "_")))


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(args=arguments, prog_name="ppltrees")
    except InputError as error:
        print("ppltrees: " + printable(" ".join(str(error).splitlines())), file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
