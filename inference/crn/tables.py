"""The relational network on tables of states, beside the network of counts that it started from.

python -m inference.crn.tables [shuffled] [networks] [conditions] [calibration] [crn] [vouched] [counts] [bayes]

"vouched" is the relational network with confounders=False, which is all that "counts" can assume.
"""

from functools import partial

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.crn.learners import Learners, run_chosen
from inference.graphs.calibration import DESIGNS, KINDS, experiment
from inference.graphs.measures import best_edges, calibration_error, calibration_gaps, forecasts, shd
from inference.graphs.peers import published
from inference.graphs.recovery import SEEDS, SMALLER
from inference.harness import print_table, timed


def _in_batches(learners: Learners) -> dict[str, partial]:
    """Each network's `edge_probabilities`."""
    options = {name: dict(getattr(learner, "keywords", {})) for name, learner in learners.items()}
    return {name: partial(pt.crn.edge_probabilities, **own) for name, own in options.items() if own.pop("method", None)}


def shuffled(learners: Learners, count: int = 5000) -> None:
    episodes, random = pt.crn.episodes(count, seed=2020), np.random.default_rng(0)
    orders = random.permuted(np.tile(np.arange(5), (count, 1)), axis=1)
    values, intervened = (
        np.take_along_axis(each, orders[:, None], 2) for each in (episodes.values, episodes.intervened)
    )
    truth, results = episodes.edges[np.arange(count)[:, None, None], orders[:, :, None], orders[:, None]], []
    for name, score in _in_batches(learners).items():
        right = ((score(values, intervened) > 0.5) == truth)[:, ~np.eye(5, dtype=bool)].mean(axis=1)
        results.append({"learner": name, "accuracy": right.mean(), "standard error": right.std() / count**0.5})
    results.append({"learner": "Bayes limit", "accuracy": pt.crn.bayes_limit(episodes, order_known=False)[-1]})
    print_table(f"The paper's generator with shuffled columns: 20 ordered pairs, {count:,} episodes", results)


def _scores(learners: Learners, truth: pt.Network, tables) -> pd.Series:
    """Mean SHD and processor seconds. Columns are shuffled, so that the file's order tells no method anything."""
    runs = []
    for seed, table in enumerate(tables):
        rows = table.sample(frac=1, axis=1, random_state=seed)
        found = {name: timed(partial(learner, rows, "target")) for name, learner in learners.items()}
        errors = {name: shd(best_edges(posterior), truth.edges) for name, (posterior, _) in found.items()}
        runs.append(errors | {f"{name} seconds": seconds.cpu for name, (_, seconds) in found.items()})
    return pd.DataFrame(runs).mean()


def networks(learners: Learners) -> None:
    results = {}
    for name in (*SMALLER, "hepar2", "andes"):
        truth, seeds = published(name), SEEDS if name in SMALLER else range(1)
        results[name] = _scores(learners, truth, (truth.experiment(1000, seed=seed) for seed in seeds))
        if name == SMALLER[-1]:
            results["these five"] = sum(results.values())
    title = "SHD on 1,000 rows, half with one random target; 5 seeds, and one for the last two"
    print_table(title, ({"network": name, **scores} for name, scores in results.items()))


def conditions(learners: Learners) -> None:
    def with_holes(truth: pt.Network):
        rows = truth.experiment(1000)
        return rows.mask((np.random.default_rng(0).random(rows.shape) < 0.1) & (rows.columns != "target"))

    tables = {
        "200 rows": lambda truth: truth.experiment(200),
        "5,000 rows": lambda truth: truth.experiment(5000),
        "100,000 rows": lambda truth: truth.experiment(100_000),
        "1,000 rows, no interventions": lambda truth: truth.experiment(1000, 0.0),
        "1,000 rows, 10% missing": with_holes,
    }
    results = [
        {"table": label, **sum(_scores(learners, truth, [table(truth)]) for truth in map(published, SMALLER))}
        for label, table in tables.items()
    ]
    print_table("Total SHD on the five networks, one seed", results)


def calibration(learners: Learners, count: int = 50) -> None:
    results = {}
    for design in DESIGNS:
        for kind in KINDS:
            truths, tables = zip(*(experiment(kind, design, 8, seed) for seed in range(count)), strict=True)
            for name, score in _in_batches(learners).items():
                found = zip(score(tables, "target"), truths, strict=True)
                gaps = (calibration_gaps(forecasts(chances, truth.edges)) for chances, truth in found)
                results.setdefault((name, design), {"learner": name, "design": design})[kind] = calibration_error(gaps)
    print_table(f"Expected calibration error: 8 variables, 200 rows, {count} networks of each kind", results.values())


if __name__ == "__main__":
    run_chosen([shuffled, networks, conditions, calibration])
