"""The commands that ask a saved model or posterior a question: query, average-effect and counterfactual."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import Description
from ppltrees.base.errors import InputError
from ppltrees.cli.interventions import Do, Policies, Versus, VersusPolicies, intervention_of, words_for
from ppltrees.cli.models import ModelFile, Rates, single_model
from ppltrees.cli.options import AsJson, SeedOption, assignments
from ppltrees.cli.output import show_description
from ppltrees.cli.progress_bar import show_progress

Given = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Observe. May be repeated.")]
Prob = Annotated[float, typer.Option(help="How much of the probability an interval holds.")]
Condition = Annotated[str | None, typer.Option(help="Answer for the system under this experimental condition.")]


def query(
    model: ModelFile,
    variables: Annotated[list[str], typer.Argument(help="One variable, or several for their joint distribution.")],
    do: Do = None,
    policy: Policies = None,
    given: Given = None,
    prob: Prob = 0.9,
    condition: Condition = None,
    rate: Rates = None,
    seed: SeedOption = 0,
    as_json: AsJson = False,
) -> None:
    """The distribution of one or more variables under interventions and evidence."""
    from ppltrees.scm.queries.posterior import PosteriorQuestions

    subject, notes = _subject(model, rate)
    asked = variables[0] if len(variables) == 1 else variables
    forced, evidence = intervention_of("--do", do, policy, subject.variable_domains), assignments("--given", given)
    with show_progress():
        answer = subject.query(asked, forced, evidence, condition=condition, seed=seed)
        continuous = len(variables) == 1 and not subject.bins.get(asked, subject.variable_domains[asked]).is_discrete
        table = answer.to_frame("value" if continuous else "probability")
        if isinstance(subject, PosteriorQuestions):
            # A subclass may give its own `interval` other arguments.
            ends = PosteriorQuestions.interval(subject, asked, forced, evidence, prob, condition=condition, seed=seed)
            table[["lower", "upper"]] = ends.to_numpy()
            notes.append(f"Averaged over the posterior, with {100 * prob:g}% credible intervals.")
    if continuous and not as_json and answer["sd"] > 0:  # Three digits would hide a small spread about a large mean.
        decimals = max(0, 2 - math.floor(math.log10(answer["sd"])))
        table = table.map(lambda number: f"{number:,.{decimals}f}")
    if len(variables) > 1:
        table.index.names = [f"state of {name}" if name in table else name for name in variables]
    table = (table if continuous or len(variables) > 1 else table.rename_axis("state")).reset_index()
    facts = {"do": words_for(forced), "given": evidence, "condition": condition}
    _deliver(f"Distribution of {', '.join(variables)}", facts, {"distribution": table}, notes, answer, as_json)


def average_effect(
    model: ModelFile,
    variable: Annotated[str, typer.Argument(help="The outcome.")],
    do: Do = None,
    policy: Policies = None,
    versus: Versus = None,
    versus_policy: VersusPolicies = None,
    given: Given = None,
    state: Annotated[str | None, typer.Option(help="Measure the effect on the probability of this state.")] = None,
    prob: Prob = 0.9,
    condition: Condition = None,
    rate: Rates = None,
    seed: SeedOption = 0,
    as_json: AsJson = False,
) -> None:
    """How much one intervention raises an outcome above another, or above doing nothing."""
    if not (do or policy):
        raise InputError("name the intervention whose effect you want, with --do or --policy")
    (subject, notes), evidence = _subject(model, rate), assignments("--given", given)
    treated = intervention_of("--do", do, policy, subject.variable_domains)
    untreated = intervention_of("--versus", versus, versus_policy, subject.variable_domains)
    with show_progress():
        answer = subject.average_effect(
            variable, treated, untreated, evidence, prob, state=state, condition=condition, seed=seed
        )
    if answer["lower"] < answer["upper"]:
        notes.append(f"Lower and upper are a {100 * prob:g}% interval.")
    facts = {"do": words_for(treated), "versus": words_for(untreated), "given": evidence, "condition": condition}
    _deliver(f"Average {answer.attrs['quantity']}", facts | answer.to_dict(), {}, notes, answer, as_json)


def counterfactual(
    model: ModelFile,
    variable: Annotated[str, typer.Argument(help="The variable that might have been different.")],
    do: Do = None,
    policy: Policies = None,
    observed: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="What really happened. May be repeated.")
    ] = None,
    prob: Prob = 0.9,
    condition: Condition = None,
    rate: Rates = None,
    seed: SeedOption = 0,
    as_json: AsJson = False,
) -> None:
    """What a variable would have been under an intervention, in a case that was seen."""
    if not (do or policy):
        raise InputError("name what would have been done, with --do or --policy")
    (subject, notes), seen = _subject(model, rate), assignments("--observed", observed)
    forced = intervention_of("--do", do, policy, subject.variable_domains)
    with show_progress():
        answer = subject.counterfactual(variable, forced, seen, prob, condition=condition, seed=seed)
    facts, tables = {"do": words_for(forced), "observed": seen, "condition": condition}, {}
    if answer.ndim == 1:
        facts |= answer.to_dict()
        notes.append(f"The estimate is the mean. The value is between lower and upper with probability {prob:g}.")
    else:
        tables["distribution"] = answer.rename_axis("state").reset_index()
        notes.append("The estimate gives both worlds the same noise. The bounds hold whatever the mechanisms.")
    _deliver(f"What {variable} would have been", facts, tables, notes, answer, as_json)


def _subject(path: Path, rate: float | None) -> tuple[Any, list[str]]:
    """What answers for the file, and a note if that is only part of it."""
    from ppltrees.formats.files import load
    from ppltrees.scm.queries.questions import Questions

    loaded = load(path)
    if isinstance(loaded, Questions) and rate is None:
        return loaded, []
    network = single_model(loaded, rate)
    return network, [f"From the single best {network.kind}."] * loaded.kind.endswith("posterior")


def _deliver(
    title: str, facts: dict[str, Any], tables: dict[str, Any], notes: list[str], answer: Any, as_json: bool
) -> None:
    facts = {name: fact for name, fact in facts.items() if fact not in (None, {})}
    if answer.attrs["standard_error"]:
        facts["standard_error_of_sampling"] = answer.attrs["standard_error"]
    notes, problems = [*answer.attrs["notes"], *notes], answer.attrs["problems"]
    show_description(Description(title, facts, tables=tables, notes=notes, problems=problems), as_json)
    if problems:
        raise typer.Exit(1)
