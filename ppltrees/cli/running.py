"""What every command that runs trials shares: its options, its journal, and what a signal does."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError
from ppltrees.cli.options import comma_list
from ppltrees.cli.progress_bar import show_progress

if TYPE_CHECKING:
    from ppltrees.studies.command import Command

MAX_LIST_BYTES = 2**24

HOW_INPUTS_ARE_PASSED = """
Each input is an environment variable, and takes the place of {name} in an argument. On/off inputs can go as a list
instead: {@on} or {@off} gives an argument for each, {@flags} gives -fNAME or -fno-NAME, {@commas} joins those that are
on, and {@file} is a file with one on each line. No shell sees them.

Exit status 0 passes and 125 skips; 126 and 127 stop the study; any other status, or a crash, fails.
"""

CommandLine = Annotated[list[str], typer.Argument(help="The command to try, after --.", metavar="-- COMMAND...")]
Inputs = Annotated[str | None, typer.Option("--inputs", metavar="A,B", help="The on/off inputs, separated by commas.")]
InputsFrom = Annotated[Path | None, typer.Option("--inputs-from", help="A file with an on/off input on each line.")]
Levels = Annotated[
    list[str] | None,
    typer.Option(
        "--levels", metavar="NAME=A,B", help="An input with levels, or NAME=@FILE. Numbers are ordered. Repeatable."
    ),
]
Ordered = Annotated[
    list[str] | None,
    typer.Option("--ordered", metavar="NAME=A,B", help="Likewise, with the levels in rising order, such as versions."),
]
Exclusive = Annotated[
    list[str] | None, typer.Option("--exclusive", help="Inputs of which at most one may be on, as in a,b. Repeatable.")
]
Allowed = Annotated[
    str | None, typer.Option("--allowed", metavar="FILE.py:FUNCTION", help="Says whether a setting may be tried.")
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", help="How many to run at once.")]
JournalOption = Annotated[
    Path | None,
    typer.Option("--journal", help="Record every trial here, and go on from those in it. [default: a new file]"),
]
Timeout = Annotated[float | None, typer.Option("--timeout", help="Kill a run after this many seconds.")]
OnTimeout = Annotated[str, typer.Option("--on-timeout", help="What a killed run counts as: fail or skip.")]
TimeLimit = Annotated[float | None, typer.Option("--time-limit", help="Start no run after this many seconds.")]
ShowOutput = Annotated[bool, typer.Option("--show-output", help="Pass on the command's output.")]
Measure = Annotated[
    str, typer.Option("--measure", help="The outcome: the exit status, the seconds taken, or a number that is printed.")
]
Pattern = Annotated[str | None, typer.Option("--pattern", help="A regular expression that finds the printed number.")]


def read_inputs(
    inputs: str | None, inputs_from: Path | None, levels: list[str] | None = None, ordered: list[str] | None = None
) -> dict[str, Any] | None:
    """The inputs that the four options name, as `explore` takes them. None if no option is given."""
    from ppltrees.base.arguments import distinct_names
    from ppltrees.scm import domain

    switches = [*comma_list(inputs or ""), *(read_items(inputs_from) if inputs_from else ())]
    if any("=" in name for name in comma_list(inputs or "")):
        raise InputError("--inputs names on/off inputs; give levels as --levels NAME=A,B")
    pairs: list[tuple[str, Any]] = [(name, domain.ON_OFF) for name in switches]
    pairs += [_levels("--levels", text) for text in levels or ()]
    pairs += [(name, domain.ordered(each)) for name, each in (_levels("--ordered", text) for text in ordered or ())]
    distinct_names("input", [name for name, _ in pairs])
    return dict(pairs) if pairs or inputs is not None else None


def read_items(path: Path) -> list[str]:
    """A file's lines, but for blank ones and those that begin with #."""
    from ppltrees.base.storage import read_text

    lines = [line.strip() for line in read_text(path, MAX_LIST_BYTES).splitlines()]
    if not (items := [line for line in lines if line and not line.startswith("#")]):
        raise InputError(f"{path} lists nothing; it takes one item on each line")
    return items


def read_rules(exclusive: list[str] | None, allowed: str | None = None) -> dict[str, Any]:
    """The keyword arguments `exclusive` and `allowed`."""
    from ppltrees.base.user_code import load_function

    groups = [comma_list(group) for group in exclusive] if exclusive else None
    return {"exclusive": groups, "allowed": None if allowed is None else load_function(allowed)}


def make_command(
    arguments: list[str],
    timeout: float | None,
    on_timeout: str,
    show_output: bool,
    measure: str = "status",
    pattern: str | None = None,
) -> Command:
    from ppltrees.studies.command import Command

    if timeout is None and on_timeout != "fail":
        raise InputError("--on-timeout needs --timeout")
    return Command(arguments, timeout, on_timeout, show_output, measure=measure, pattern=pattern)


def files_named(*texts: str | Path | None) -> list[Path]:
    """The files behind a command's arguments and these options, for `check_destinations` to protect."""
    spellings = [str(text) for text in texts if text is not None]
    spellings += [text.partition("=@")[2] for text in spellings] + [text.rpartition(":")[0] for text in spellings]
    return [Path(text) for text in spellings if text and os.path.isfile(text)]


@contextmanager
def running_trials(journal: Path | None, command: Command | None = None) -> Iterator[Path]:
    """Gives the journal to use. If none was named it is a new one, whose name is printed before the first trial.

    Progress is shown. A polite kill, or a closed terminal, acts as Ctrl-C, and whatever stops the block says where the
    trials are.
    """
    from ppltrees.studies.runner import before_first_trial, scratch_journal

    path, started = journal or scratch_journal(), False

    def announce() -> None:
        nonlocal started
        if journal is None and not started:
            _say(f"Recording each trial in {path}")
        started = True

    polite = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = [number for number in polite if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, signal.default_int_handler)
    try:
        with before_first_trial(announce), show_progress():
            yield path
    except (KeyboardInterrupt, InputError) as error:
        for note in getattr(error, "__notes__", ()):
            _say(note)
        raise
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if journal is None and not started:
            shutil.rmtree(path.parent)
    if command is not None and command.last_failure:  # It may hold secrets, so it is not saved with the result.
        _say(f"The last failing run ended with: {command.last_failure}")


def _levels(option: str, text: str) -> tuple[str, list[Any]]:
    """Levels are numbers only if each is spelled as its number is, so that 1.10 reaches the command as 1.10."""
    from ppltrees.tables.cells import as_numbers

    name, sign, listing = (part.strip() for part in text.partition("="))
    if not (name and sign and listing):
        raise InputError(f"{option} takes NAME=A,B,C or NAME=@FILE, not {text!r}")
    words = read_items(Path(listing[1:])) if listing.startswith("@") else comma_list(listing)
    numbers = [(as_numbers([word], False) or [None])[0] for word in words]
    numbers = [
        float(word) if word.endswith(".0") and n is not None else n for word, n in zip(words, numbers, strict=True)
    ]
    return name, numbers if None not in numbers and list(map(str, numbers)) == words else words


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
