"""`ppltrees demo`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ppltrees.base.description import Description
from ppltrees.cli.options import AsJson, SeedOption
from ppltrees.cli.output import check_destinations
from ppltrees.cli.progress_bar import show_progress

ROWS = 3000


def demo(
    picture: Annotated[Path, typer.Option(help="Where to draw the tree; the graph goes beside it.")] = Path(
        "ppltrees-demo.png"
    ),
    seed: SeedOption = 0,
    as_json: AsJson = False,
) -> None:
    """Learn a hidden tree, then a causal graph, and compare each with the truth."""
    from ppltrees.comparison.compare import compare
    from ppltrees.graphs.discover import discover
    from ppltrees.plots.figures import plot
    from ppltrees.simulation.demo_models import outage, web_service
    from ppltrees.trees.exact.learn import learn_tree

    check_destinations(picture=picture)
    graph_picture = picture.with_stem(f"{picture.stem}-graph")
    shown: dict[str, Any] = {}

    def tell(key: str, description: Description) -> None:
        shown[key] = description.to_dict()
        if not as_json:
            print(description.text(), end="\n\n", flush=True)

    if sys.stderr.isatty():
        print("The first run compiles the learners, which takes about a minute.\n", file=sys.stderr)
    flags = outage()
    tell("question_1", Description(f"1. Which of {len(flags.inputs)} feature flags cause an outage, and how?"))
    with show_progress():
        found = learn_tree(flags, seed=seed)
    tell("tree", found.describe())
    tell("tree_against_truth", compare(found, flags).describe())
    plot(found, picture)

    service = web_service()
    tell("question_2", Description(f"2. What causes what in a web service? {ROWS:,} rows, half under an intervention."))
    with show_progress():
        posterior = discover(service.experiment(ROWS, seed=seed), interventions="target", seed=seed)
    tell("graph", posterior.describe())
    against_truth = compare(posterior, service).describe()
    tell("graph_against_truth", Description(against_truth.title, against_truth.facts))
    plot(posterior, graph_picture)

    tell("pictures", Description("Saved pictures", {"tree": str(picture), "graph": str(graph_picture)}))
    if as_json:
        print(json.dumps(shown, indent=2))
