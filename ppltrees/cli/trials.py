"""The commands for noisy trials: fit-tree, explore, ask and tell."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ppltrees.base.description import Description, printable
from ppltrees.base.errors import InputError
from ppltrees.cli.options import AsJson, Output, Picture, SeedOption, comma_list
from ppltrees.cli.output import check_destinations, deliver, show_description
from ppltrees.cli.progress_bar import show_progress

JournalPath = Annotated[Path, typer.Argument(help="The study's journal, as in study.jsonl.")]
Inputs = Annotated[str | None, typer.Option("--inputs", help="The on/off inputs, separated by commas.")]
Outcome = Annotated[str | None, typer.Option("--outcome", help="The column of outcomes. [default: failed]")]
TrialsColumn = Annotated[
    str | None,
    typer.Option("--trials", help="The column of trials in each row, if outcomes are counts. [default: trials]"),
]
Exclusive = Annotated[
    list[str] | None, typer.Option("--exclusive", help="Inputs of which at most one may be on, as in a,b. Repeatable.")
]
MaxDegree = Annotated[int, typer.Option("--max-degree", help="The most parents of one gate, from 2 to 4.")]
Past = Annotated[Path | None, typer.Option("--past", help="A CSV of earlier trials to start from.")]


def fit_tree(
    file: Annotated[Path, typer.Argument(help="A CSV of trials, or a study's .jsonl journal.")],
    outcome: Outcome = None,
    inputs: Inputs = None,
    trials: TrialsColumn = None,
    max_degree: MaxDegree = 3,
    seed: SeedOption = 0,
    output: Output = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Find the hidden tree behind trials that were already run."""
    import ppltrees as pt
    from ppltrees.studies.journal import is_journal

    check_destinations(output, picture)
    prior, names = pt.TreePrior(max_degree=max_degree), None if inputs is None else comma_list(inputs)
    with show_progress():
        if is_journal(file):
            if outcome or inputs or trials:
                raise InputError(
                    "a journal names its own inputs and outcome; leave out --inputs, --outcome and --trials"
                )
            posterior = pt.Study(journal=file, prior=prior, seed=seed).posterior()
        else:
            posterior = pt.fit_tree(pt.read_table(file), outcome or "failed", names, trials, prior, seed)
    deliver(posterior, as_json, output, picture)


def explore(
    command: Annotated[list[str], typer.Argument(help="The command to try, after --.", metavar="-- COMMAND...")],
    inputs: Annotated[str, typer.Option("--inputs", help="The on/off inputs, separated by commas.")],
    budget: Annotated[int, typer.Option(help="The most runs of the command, with those in the journal.")] = 500,
    jobs: Annotated[int, typer.Option("--jobs", "-j", help="How many to run at once.")] = 1,
    journal: Annotated[Path | None, typer.Option(help="Record every trial here, and go on from those in it.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Kill a run after this many seconds.")] = None,
    on_timeout: Annotated[str, typer.Option(help="What a killed run counts as: fail or skip.")] = "fail",
    time_limit: Annotated[float | None, typer.Option(help="Start no run after this many seconds.")] = None,
    precision: Annotated[float | None, typer.Option(help="Stop once failure rates are known this well.")] = None,
    exclusive: Exclusive = None,
    past: Past = None,
    show_output: Annotated[bool, typer.Option("--show-output", help="Pass on the command's output.")] = False,
    max_degree: MaxDegree = 3,
    seed: SeedOption = 0,
    output: Output = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Run a command under chosen settings, to find what makes it fail.

    Each input reaches it as an environment variable of 0 or 1, spelled as in --inputs, and in place of {name} in an
    argument. Exit status 0 passes and 125 skips; 126 and 127 stop the study; any other status, or a crash, fails.
    """
    import ppltrees as pt

    check_destinations(output, picture)
    if timeout is None and on_timeout != "fail":
        raise InputError("--on-timeout needs --timeout")
    trial = pt.Command(command, timeout, on_timeout, show_output)
    with _stoppable(), show_progress():
        try:
            posterior = pt.explore(
                trial,
                comma_list(inputs),
                budget,
                journal,
                seed=seed,
                jobs=jobs,
                time_limit=time_limit,
                precision=precision,
                exclusive=_groups(exclusive),
                past=None if past is None else pt.read_table(past),
                prior=pt.TreePrior(max_degree=max_degree),
            )
        finally:
            trial.stop()
        notes, first = trial.notes(), posterior.inputs[0]
        if not posterior.causes:
            notes.append(f"The command is given {first}=0 or {first}=1, in that letter case. Check that it reads them.")
        posterior = replace(posterior, notes=(*posterior.notes, *notes))
    if trial.last_failure:  # It may hold secrets, so it is not saved with the result.
        print(printable(f"The last failing run ended with: {trial.last_failure}"), file=sys.stderr)
    deliver(posterior, as_json, output, picture)


def ask(
    journal: JournalPath,
    count: Annotated[int, typer.Option("--count", "-n", help="How many settings to propose.")] = 8,
    inputs: Inputs = None,
    outcome: Outcome = None,
    exclusive: Exclusive = None,
    past: Past = None,
    pending: Annotated[bool, typer.Option("--pending", help="List again what was asked and not yet told.")] = False,
    seed: SeedOption = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the CSV to this new file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Propose the next settings to try, as a CSV with a column to fill in. A new study needs --inputs."""
    import ppltrees as pt
    from ppltrees.base.storage import check_writable
    from ppltrees.tables.writing import table_text, write_table

    if output is not None and (check_writable(output).exists() or output.resolve() == journal.resolve()):
        raise InputError(f"{output} is in use and may hold results; name a new file")
    names = None if inputs is None else comma_list(inputs)
    study = pt.Study(names, journal, outcome=outcome, exclusive=_groups(exclusive), seed=seed)
    if past is not None:
        study.add_past(pt.read_table(past))
    with show_progress():
        settings = study.pending.reset_index() if pending else study.ask(count, tickets=True)
    sheet = settings.assign(**{study.outcome: ""})
    if output is not None:
        write_table(sheet, output)
    if as_json:
        show_description(Description("Settings to try", tables={"settings": settings}), as_json)
    elif output is None:
        print(table_text(sheet), end="")


def tell(
    journal: JournalPath,
    file: Annotated[Path, typer.Argument(help="The CSV from ask, filled in with 0, 1 or skip.")],
    outcome: Outcome = None,
    trials: TrialsColumn = None,
    as_json: AsJson = False,
) -> None:
    """Record outcomes. Telling a sheet again adds only what is new in it."""
    import ppltrees as pt

    study, table = pt.Study(journal=journal), pt.read_table(file)
    recorded = study.tell_table(table, outcome, trials)
    described = study.describe()
    facts = {"recorded": recorded, "already_known": len(table) - recorded, **described.facts}
    show_description(
        replace(described, facts=facts, notes=[f"For the answer so far: ppltrees fit-tree {journal}"]), as_json
    )


def _groups(exclusive: list[str] | None) -> list[list[str]] | None:
    return [comma_list(group) for group in exclusive] if exclusive else None


@contextmanager
def _stoppable() -> Iterator[None]:
    """Treat a polite kill, or a closed terminal, as Ctrl-C, and say where the trials are whatever stops them."""
    polite = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = [number for number in polite if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except (KeyboardInterrupt, InputError) as error:
        for note in getattr(error, "__notes__", ()):
            print(printable(note), file=sys.stderr)
        raise
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
