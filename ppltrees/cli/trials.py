"""The commands for noisy trials, and ask and tell for a study of any purpose."""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from ppltrees.base.description import PROBLEM, Description, printable
from ppltrees.base.errors import InputError
from ppltrees.cli import running
from ppltrees.cli.options import AsJson, Output, Picture, Rows, SeedOption, Sheet, comma_list
from ppltrees.cli.output import check_destinations, check_not_read, deliver, show_description
from ppltrees.cli.progress_bar import show_progress

# For a journal that names its purpose, the function that opens it again from (journal, allowed=, seed=).
PURPOSES = {"isolate": "ppltrees.trees.isolate.study:reopen"}

JournalPath = Annotated[Path, typer.Argument(help="The study's journal, as in study.jsonl.")]
Outcome = Annotated[str | None, typer.Option("--outcome", help="The column of outcomes. [default: failed]")]
TrialsColumn = Annotated[
    str | None,
    typer.Option("--trials", help="The column of trials in each row, if outcomes are counts. [default: trials]"),
]
MaxDegree = Annotated[int, typer.Option("--max-degree", help="The most parents of one gate, from 2 to 4.")]
Goal = Annotated[str | None, typer.Option("--goal", help="Seek the setting whose outcome is lowest, or highest.")]
PosteriorFile = Annotated[Path, typer.Argument(metavar="POSTERIOR", help="A result saved by fit-tree or explore.")]
Prob = Annotated[float, typer.Option("--prob", help="How much of the probability an interval holds.")]
Past = Annotated[Path | None, typer.Option("--past", help="Earlier trials to start from: a table, or a journal.")]


def fit_tree(
    file: Annotated[Path, typer.Argument(help="A table of trials, or a study's .jsonl journal.")],
    outcome: Outcome = None,
    inputs: Annotated[str | None, typer.Option(metavar="A,B", help="The inputs. [default: all other columns]")] = None,
    levels: running.Levels = None,
    ordered: running.Ordered = None,
    trials: TrialsColumn = None,
    sheet: Sheet = None,
    max_degree: MaxDegree = 3,
    draws: Annotated[int, typer.Option(help="Draws in each chain. With more, the chains may run for longer.")] = 100,
    seed: SeedOption = 0,
    output: Output = None,
    rows: Rows = False,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Find the hidden tree behind trials that were already run."""
    import ppltrees as pt
    from ppltrees.studies.journal import is_journal

    check_destinations(output, picture, sources=[file])
    prior, names = pt.TreePrior(max_degree=max_degree), None if inputs is None else comma_list(inputs)
    with show_progress():
        if is_journal(file):
            if outcome or inputs or trials or levels or ordered:
                raise InputError("a journal names its own inputs and outcome; leave out the options that name them")
            posterior = pt.Study(journal=file, prior=prior, seed=seed).posterior(draws=draws)
        else:
            table, declared = pt.read_table(file, sheet), running.read_inputs(None, None, levels, ordered)
            posterior = pt.fit_tree(
                table, outcome or "failed", names, trials, prior, seed, levels=declared, draws=draws
            )
    deliver(posterior, as_json, output, picture, rows)


def explore(
    command: running.CommandLine,
    inputs: running.Inputs = None,
    inputs_from: running.InputsFrom = None,
    levels: running.Levels = None,
    ordered: running.Ordered = None,
    budget: Annotated[int, typer.Option(help="The most runs of the command, with those in the journal.")] = 500,
    jobs: running.Jobs = 1,
    journal: running.JournalOption = None,
    measure: running.Measure = "status",
    pattern: running.Pattern = None,
    outcome: Annotated[str | None, typer.Option(help="What to call the outcome.")] = None,
    goal: Goal = None,
    timeout: running.Timeout = None,
    on_timeout: running.OnTimeout = "fail",
    time_limit: running.TimeLimit = None,
    precision: Annotated[float | None, typer.Option(help="Stop once the outcome is known this well.")] = None,
    exclusive: running.Exclusive = None,
    allowed: running.Allowed = None,
    past: Past = None,
    show_output: running.ShowOutput = False,
    max_degree: MaxDegree = 3,
    seed: SeedOption = 0,
    output: Output = None,
    rows: Rows = False,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    import ppltrees as pt

    read = running.files_named(*command, inputs_from, past, allowed, *(levels or ()), *(ordered or ()))
    check_destinations(output, picture, sources=[journal, *read])
    trial = running.make_command(command, timeout, on_timeout, show_output, measure, pattern)
    if (space := running.read_inputs(inputs, inputs_from, levels, ordered)) is None:
        raise InputError("name the inputs, with --inputs, --inputs-from or --levels")
    with running.running_trials(journal, trial) as recorded_in:
        posterior = pt.explore(
            trial,
            space,
            budget,
            recorded_in,
            seed=seed,
            goal=goal,
            outcome=outcome,
            jobs=jobs,
            time_limit=time_limit,
            precision=precision,
            past=past,
            prior=pt.TreePrior(max_degree=max_degree),
            **running.read_rules(exclusive, allowed),
        )
    if posterior.witness is not None:  # The command's own arguments may hold secrets, so the line is not saved.
        print(printable(f"To repeat the setting that is named: {trial.line(posterior.witness)}"), file=sys.stderr)
    deliver(posterior, as_json, output, picture, rows)


explore.__doc__ = f"Run a command under chosen settings, to find what drives it.\n{running.HOW_INPUTS_ARE_PASSED}"


def ask(
    journal: JournalPath,
    count: Annotated[int, typer.Option("--count", "-n", help="How many settings to propose.")] = 8,
    inputs: running.Inputs = None,
    inputs_from: running.InputsFrom = None,
    levels: running.Levels = None,
    ordered: running.Ordered = None,
    outcome: Outcome = None,
    goal: Goal = None,
    exclusive: running.Exclusive = None,
    allowed: running.Allowed = None,
    past: Past = None,
    pending: Annotated[bool, typer.Option("--pending", help="List again what was asked and not yet told.")] = False,
    seed: SeedOption = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the sheet to this new file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Propose the next settings to try, as a CSV with a column to fill in. A new study needs its inputs."""
    from ppltrees.base.storage import check_writable
    from ppltrees.tables.writing import table_text, write_table

    check_not_read(output, [journal])
    if output is not None and check_writable(output).exists():
        raise InputError(f"{output} is in use and may hold results; name a new file")
    space = running.read_inputs(inputs, inputs_from, levels, ordered)
    study = _opened(journal, seed, inputs=space, outcome=outcome, goal=goal, **running.read_rules(exclusive, allowed))
    if past is not None:
        study.add_past(past)
    with show_progress():
        settings = study.pending.reset_index() if pending else study.ask(count, tickets=True)
    sheet = settings.assign(**{study.outcome: ""})
    if output is not None:
        write_table(sheet, output)
    if as_json:
        show_description(Description("Settings to try", tables={"settings": settings}), as_json)
    elif output is None:
        print(table_text(sheet), end="")
    for note in study.rules.notes:
        warnings.warn(note, stacklevel=1)


def tell(
    journal: JournalPath,
    file: Annotated[Path, typer.Argument(help="The sheet from ask, filled in with 0, 1, a number or skip.")],
    outcome: Outcome = None,
    trials: TrialsColumn = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Record outcomes. Telling a sheet again adds only what is new in it."""
    import ppltrees as pt

    study, table = _opened(journal, 0), pt.read_table(file, sheet)
    recorded = study.tell_table(table, outcome, trials)
    described = study.describe()
    facts = {"recorded": recorded, "already_known": len(table) - recorded, **described.facts}
    advice = (
        [f"For the answer so far: ppltrees fit-tree {journal}"]
        if study.purpose is None or study.purpose.name not in PURPOSES
        else []
    )
    show_description(replace(described, facts=facts, advice=advice), as_json)


def best(
    posterior: PosteriorFile,
    goal: Annotated[str, typer.Argument(help="lowest or highest.")],
    count: Annotated[int, typer.Option("--count", "-n", help="How many settings to list.")] = 5,
    among: Annotated[Path | None, typer.Option(help="A table of the settings to choose from.")] = None,
    sheet: Sheet = None,
    prob: Prob = 0.9,
    as_json: AsJson = False,
) -> None:
    """The allowed settings at which the outcome is expected to be lowest or highest."""
    import ppltrees as pt

    found = _loaded(posterior)
    table = found.best(goal, count, among=None if among is None else pt.read_table(among, sheet), prob=prob)
    show_description(
        Description(f"Where {found.outcome.name} is {goal}", tables={"settings": table}, problems=found.problems),
        as_json,
    )
    raise typer.Exit(0 if found.trusted else 1)


def predict(
    posterior: PosteriorFile,
    settings: Annotated[Path, typer.Argument(help="A table with a column for each input.")],
    observed: Annotated[bool, typer.Option("--observed", help="Intervals for a new outcome, not its mean.")] = False,
    sheet: Sheet = None,
    prob: Prob = 0.9,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the table to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add to each row of a table the outcome's estimate and interval, and print it as CSV."""
    import ppltrees as pt
    from ppltrees.tables.writing import table_text, write_table

    check_not_read(output, [posterior, settings])
    found, table = _loaded(posterior), pt.read_table(settings, sheet)
    figures = found.interval(table, prob, observed=observed)
    figures.insert(0, "estimate", found.predict(table))
    table = table.join(figures, rsuffix="_")
    if output is not None:
        write_table(table, output)
    if as_json:
        show_description(Description("Predictions", tables={"predictions": table}, problems=found.problems), as_json)
    else:
        print(table_text(table) if output is None else "", end="")
        sys.stderr.writelines(printable(f"{PROBLEM}{problem}\n") for problem in found.problems)
    raise typer.Exit(0 if found.trusted else 1)


def _loaded(path: Path) -> Any:
    import ppltrees as pt

    if (found := pt.load(path)).kind != "tree-posterior":
        raise InputError(f"{path} is not a result of fit-tree or explore")
    return found


def _opened(journal: Path, seed: int, **options: Any) -> Any:
    """The study in a journal, with the way of choosing that it was started with."""
    import ppltrees as pt

    study = pt.Study(journal=journal, seed=seed, **options)
    if study.purpose is None or study.purpose.name not in PURPOSES:
        return study
    return resolve_name(PURPOSES[study.purpose.name])(journal, allowed=options.get("allowed"), seed=seed)
