"""`ppltrees isolate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.errors import InputError
from ppltrees.base.names import NameFinder
from ppltrees.cli import running
from ppltrees.cli.options import AsJson, Output, Picture, Rows, SeedOption, assignments
from ppltrees.cli.output import check_destinations, deliver
from ppltrees.cli.progress_bar import show_progress


def isolate(
    command: Annotated[
        list[str] | None, typer.Argument(help="The command to try, after --.", metavar="[-- COMMAND...]")
    ] = None,
    inputs: running.Inputs = None,
    inputs_from: running.InputsFrom = None,
    levels: running.Levels = None,
    ordered: running.Ordered = None,
    failing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LEVEL", help="Where the failing setting is not on, or at the last level. Repeatable."
        ),
    ] = None,
    passing: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LEVEL", help="Where the passing setting is not off, or at the first level."),
    ] = None,
    confidence: Annotated[float | None, typer.Option(help="Stop once a cause is this likely. [default: 0.95]")] = None,
    rarest: Annotated[float | None, typer.Option(help="Give up on a failure rarer than this. [default: 0.1]")] = None,
    budget: Annotated[int, typer.Option(help="The most runs of the command, with those in the journal.")] = 2000,
    jobs: running.Jobs = 1,
    journal: running.JournalOption = None,
    timeout: running.Timeout = None,
    on_timeout: running.OnTimeout = "fail",
    time_limit: running.TimeLimit = None,
    exclusive: running.Exclusive = None,
    allowed: running.Allowed = None,
    show_output: running.ShowOutput = False,
    seed: SeedOption = 0,
    output: Output = None,
    rows: Rows = False,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    from ppltrees.trees.isolate.study import IsolationStudy

    read = running.files_named(*(command or ()), inputs_from, allowed, *(levels or ()), *(ordered or ()))
    check_destinations(output, picture, sources=[journal, *read])
    trial = running.make_command(command, timeout, on_timeout, show_output) if command else None
    listed = running.read_inputs(inputs, inputs_from, levels, ordered)
    if listed is None and (failing or passing or journal is None or not journal.exists()):
        raise InputError("name the inputs, with --inputs, --inputs-from, --levels or --ordered")

    def opened(path: Path) -> IsolationStudy:
        settings = {} if listed is None else _settings(listed, failing, passing)
        rules = running.read_rules(exclusive, allowed)
        return IsolationStudy(**settings, confidence=confidence, rarest=rarest, journal=path, seed=seed, **rules)

    if trial is not None:
        with running.running_trials(journal, trial) as path:
            found = opened(path).run(trial, budget, jobs=jobs, time_limit=time_limit)
    elif journal is None:
        raise InputError("give the command after --, or a --journal whose trials you run yourself with ask and tell")
    else:
        with show_progress():
            found = (study := opened(journal)).posterior()
        if not study.is_over:
            found = replace(found, notes=(*found.notes, f"For the next settings to run: ppltrees ask {journal}"))
    deliver(found, as_json, output, picture, rows)


isolate.__doc__ = f"""Find the smallest part of a failing setting that the failure needs, even if it is flaky.

The failing setting has every input on, or at its last level, and the passing one has all off, or at their first.
Ordered levels, such as commits, are bisected. With no command, it reports on the trials in --journal.
{running.HOW_INPUTS_ARE_PASSED}"""


def _settings(listed: dict[str, Any], failing: list[str] | None, passing: list[str] | None) -> dict[str, Any]:
    from ppltrees.studies.space import Space

    domains = Space.of(listed).by_name
    last = {name: (domain.states or ())[-1] for name, domain in domains.items()}
    finder = NameFinder(domains)
    bad, good = (
        {finder.find(name, "input"): level for name, level in assignments(option, texts).items()}
        for option, texts in (("--failing", failing), ("--passing", passing))
    )
    return {"failing": last | bad, "passing": good, "inputs": domains}
