"""`ppltrees demo`."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import Description
from ppltrees.cli.options import AsJson, SeedOption
from ppltrees.cli.output import check_destinations
from ppltrees.cli.progress_bar import show_progress

OBSERVED_ROWS, PLANNED_ROWS = 2000, 300

# Takes a step's key in the JSON, its heading, and what to show under that.
Tell = Callable[[str, str, Description], None]


def demo(
    picture: Annotated[Path, typer.Option(help="Where to draw the graph.")] = Path("ppltrees-demo.png"),
    seed: SeedOption = 0,
    as_json: AsJson = False,
) -> None:
    """Isolate a flaky failure, then find a hidden cause with the experiment that settles it."""
    check_destinations(picture=picture)
    shown: dict[str, Any] = {}

    def tell(key: str, heading: str, description: Description) -> None:
        shown[key] = description.to_dict()
        if not as_json:
            lines = "".join(f"\n   {line}" for line in (*description.answer, *(description.problems or ())))
            print(f"{heading}{lines}\n", flush=True)

    _isolate_an_outage(tell, seed)
    _settle_a_graph(tell, picture, seed)
    print(json.dumps(shown, indent=2) if as_json else f"The graph is drawn in {picture}.")


def _isolate_an_outage(tell: Tell, seed: int) -> None:
    from ppltrees.base.seeds import generator
    from ppltrees.simulation.demo_models import outage
    from ppltrees.trees.isolate.study import isolate

    system, random = outage(), generator(seed)

    def fails(flags: Mapping[str, Any]) -> bool:
        return bool(random.random() < system.predict(flags)[0])

    with show_progress():
        found = isolate(fails, list(system.inputs), seed=seed)
    heading = f"1. With {len(system.inputs)} feature flags on, a service fails at random. After {found.runs} runs:"
    tell("isolation", heading, found.describe())


def _settle_a_graph(tell: Tell, picture: Path, seed: int) -> None:
    from ppltrees.base.seeds import generator
    from ppltrees.graphs.discover import discover
    from ppltrees.plots.figures import plot
    from ppltrees.simulation.demo_models import web_service

    service, random = web_service(), generator(seed)
    tables = [service.experiment(OBSERVED_ROWS, 0.0, random)]
    with show_progress():
        observed = discover(tables, "target", seed=seed)
    tell(
        "observed", f"2. What causes what on its dashboards? From {OBSERVED_ROWS:,} observed rows:", observed.describe()
    )

    plan = observed.suggest(PLANNED_ROWS, seed=seed)
    steps = [f"Set {target}={value} in {rows} rows. {why}" for target, value, rows, why in plan.to_numpy()]
    tell("plan", "3. The experiment that would tell:", Description("Plan", tables={"plan": plan}, answer=steps))

    for target, value, rows, _ in plan.to_numpy():
        tables.append(service.sample(rows, {target: value}, random)[list(service.observed)].assign(target=target))
    with show_progress():
        settled = discover(tables, "target", seed=seed)
    tell("settled", f"4. With those {PLANNED_ROWS} rows:", settled.describe())
    plot(settled, picture)

    for cause in ("errors", "slow_pages"):
        estimate, lower, upper = settled.average_effect("complaints", {cause: 0})
        truth = service.average_effect("complaints", {cause: 0})["estimate"]
        facts = {"estimate": estimate, "lower": lower, "upper": upper, "truth": truth}
        rounded = {name: round(value, 2) + 0.0 for name, value in facts.items()}
        sentence = "{estimate:.2f} (90% interval {lower:.2f} to {upper:.2f}). The truth is {truth:.2f}."
        effect = Description("Effect", facts, answer=[sentence.format_map(rounded)])
        tell(f"without_{cause}", f"Doing away with {cause} would change the rate of complaints by:", effect)
