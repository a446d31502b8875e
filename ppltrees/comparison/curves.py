"""`learning_curve`: learned against true, as the experiments grow."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Real
from typing import Any

import pandas as pd

from ppltrees.base.arguments import whole_number
from ppltrees.base.errors import InputError, TrustWarning, unknown_name
from ppltrees.base.progress import report
from ppltrees.comparison.compare import compare
from ppltrees.comparison.networks import NetworkComparison
from ppltrees.comparison.structure import edge_differences, graph_of, is_edge_list, projection
from ppltrees.graphs.discover import METHODS, discover
from ppltrees.graphs.explore import explore_graph
from ppltrees.scm.network import Network

# From a table, with its targets in the column "target", to a result, a model or a graph.
Learner = Callable[[pd.DataFrame], Any]
# From the true model, a number of rows and a seed to such a table.
Design = Callable[[Network, int, int], pd.DataFrame]

NETWORK_MEASURES = ("shd", "auprc", "total_variation", "wasserstein_in_deviations")
ERROR = "_error"


def learning_curve(
    truth: Network,
    learners: Mapping[str, Learner | str] | Sequence[Learner | str] | Learner | str = "bayes",
    sizes: Iterable[int] = (100, 300, 1000),
    designs: Mapping[str, Design | str | float] | Sequence[str | float] | str | float = "random",
    seeds: int | Iterable[int] = 5,
) -> pd.DataFrame:
    """A row for each learner, design and number of rows, with each measure's mean over the seeds and its error.

    learners: "bayes", "crn", or functions from a table, whose column "target" names what each row set, to a result,
        a model or a list of edges. Each gets the same tables.
    designs: "random" (half the rows set a random target), "observational", "chosen" (by `explore_graph`), the share
        of rows with a random target, or functions of (truth, rows, seed) that return a table.
    """
    truth, sizes = Network.of(truth), [whole_number("a size", each, 1) for each in sizes]
    chosen_seeds = list(seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, 1)))
    learn = {name: _learner(each) for name, each in _named(learners).items()}
    draw = {name: _design(each) for name, each in _named(designs).items()}
    if not (cases := list(product(draw, sizes, chosen_seeds))) or not learn:
        raise InputError("a learning curve needs one or more learners, designs, sizes and seeds")
    runs = []
    for done, (design, size, seed) in enumerate(cases):
        report("Learning curve", done, len(cases))
        table = draw[design](truth, size, seed)
        for name, learner in learn.items():
            start, learned = time.process_time(), learner(table.copy())
            seconds = time.process_time() - start
            runs.append(
                {"learner": name, "design": design, "size": size, **_measures(learned, truth), "seconds": seconds}
            )
    groups = pd.DataFrame(runs).groupby(["learner", "design", "size"], sort=False)
    means, errors = groups.mean(), groups.sem().add_suffix(ERROR)
    curve = pd.concat([means, errors], axis=1)[[name + suffix for name in means.columns for suffix in ("", ERROR)]]
    return curve.reset_index()


def _named(choices: Any) -> dict[str, Any]:
    if isinstance(choices, Mapping):
        return {str(name): each for name, each in choices.items()}
    listed = choices if isinstance(choices, list | tuple) else [choices]
    names = [getattr(each, "__name__", str(each)) for each in listed]
    return {
        name if names.count(name) == 1 else f"{name} {at + 1}": each
        for at, (name, each) in enumerate(zip(names, listed, strict=True))
    }


def _learner(choice: Learner | str) -> Learner:
    if callable(choice):
        return choice
    if choice not in METHODS:
        raise unknown_name("learner", choice, METHODS)
    return partial(discover, interventions="target", method=choice)


def _design(choice: Design | str | float) -> Design:
    if callable(choice):
        return choice
    if choice == "chosen":
        return lambda truth, rows, seed: explore_graph(truth, rows, confidence=1 - 1e-12, seed=seed).table
    share = choice if isinstance(choice, Real) else {"random": 0.5, "observational": 0.0}.get(str(choice))
    if share is None:
        raise unknown_name("design", choice, ("random", "observational", "chosen"))
    return lambda truth, rows, seed: truth.experiment(rows, float(share), seed)


def _measures(learned: object, truth: Network) -> dict[str, float]:
    if is_edge_list(learned):
        return {"shd": len(edge_differences(projection(graph_of(learned, truth))[0], projection(truth.graph)[0]))}
    with warnings.catch_warnings(action="ignore", category=TrustWarning):
        found = compare(learned, truth)
    names = (
        NETWORK_MEASURES if isinstance(found, NetworkComparison) else ("same_structure", "mean_error", "worst_error")
    )
    return {name: float(value) for name in names if (value := getattr(found, name)) is not None}
