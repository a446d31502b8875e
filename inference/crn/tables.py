"""The shipped relational network against the Bayes limit, MIIC and method="bayes".

python -m inference.crn.tables [shuffled] [networks] [conditions] [sachs] [calibration]
"""

import sys

import numpy as np

import ppltrees as pt
from inference.graphs.calibration import DESIGNS, KINDS, calibration_error, experiment
from inference.graphs.peers import fitted, miic, published
from inference.graphs.recovery import SEEDS, SMALLER
from inference.harness import data_folder, print_table, timed

METHODS = ("crn", "bayes")


def shuffled(count: int = 5000) -> None:
    episodes, random = pt.crn.episodes(count, seed=2020), np.random.default_rng(0)
    orders = random.permuted(np.tile(np.arange(5), (count, 1)), axis=1)
    values, intervened = (
        np.take_along_axis(each, orders[:, None], 2) for each in (episodes.values, episodes.intervened)
    )
    truth = episodes.edges[np.arange(count)[:, None, None], orders[:, :, None], orders[:, None]]
    right = ((pt.crn.edge_probabilities(values, intervened) > 0.5) == truth)[:, ~np.eye(5, dtype=bool)].mean(axis=1)
    limit = pt.crn.bayes_limit(episodes, order_known=False)[-1]
    result = {"accuracy": right.mean(), "standard error": right.std() / count**0.5, "Bayes limit": limit}
    print_table(f"The paper's generator with shuffled columns: 20 ordered pairs, {count:,} episodes", [result])


def _scores(truth: pt.Network, tables, with_miic: bool = True) -> dict[str, float]:
    """Mean SHD and processor seconds. Columns are shuffled, so that the file's order tells no method anything."""
    runs = []
    for seed, table in enumerate(tables):
        rows, run = table.sample(frac=1, axis=1, random_state=seed), {}
        for method in METHODS:
            posterior, seconds = timed(lambda rows=rows, method=method: pt.discover(rows, "target", method))
            run |= {method: pt.compare(posterior, truth.edges).shd, f"{method} seconds": seconds.cpu}
        if with_miic:
            run["MIIC"] = pt.compare(fitted(miic(rows), rows, truth), truth.edges).shd
        runs.append(run)
    return {key: np.mean([run[key] for run in runs]) for key in sorted(runs[0], key=len)}


def _warm_up() -> None:
    for method in METHODS:
        pt.discover(published("child").experiment(300), "target", method)


def networks() -> None:
    _warm_up()
    results = []
    for name in (*SMALLER, "hepar2", "andes"):
        truth, seeds = published(name), SEEDS if name in SMALLER else range(1)
        results.append({"network": name, **_scores(truth, (truth.experiment(1000, seed=seed) for seed in seeds))})
        if name == SMALLER[-1]:
            totals = {key: sum(each[key] for each in results) for key in list(results[0])[1:]}
            results.append({"network": "these five", **totals})
    print_table("SHD on 1,000 rows, half with one random target; 5 seeds, and one for the last two", results)


def conditions() -> None:
    _warm_up()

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
    results = []
    for label, table in tables.items():
        each = [_scores(truth, [table(truth)], table is not with_holes) for truth in map(published, SMALLER)]
        results.append({"table": label, **{key: sum(scores[key] for scores in each) for key in each[0]}})
    print_table("Total SHD on the five networks, one seed", results)


def sachs() -> None:
    folder, results = data_folder() / "sachs", []
    for method in METHODS:
        posterior = pt.discover(folder / "sachs.interventional.txt", "INT", method)
        comparison = pt.compare(posterior, pt.read_table(folder / "reference-edges.csv"))
        results.append(
            {"method": method, "reference edges found": round(17 * comparison.recall), "SHD": comparison.shd}
        )
    print_table("The real Sachs table", results)


def calibration(count: int = 50) -> None:
    results = []
    for design in DESIGNS:
        errors = {}
        for kind in KINDS:
            truths, tables = zip(*(experiment(kind, design, 8, seed) for seed in range(count)), strict=True)
            pairs = [
                (found.at[cause, effect], (cause, effect) in truth.edges)
                for truth, found in zip(truths, pt.crn.edge_probabilities(tables, "target"), strict=True)
                for cause in found
                for effect in found.columns.drop(cause)
            ]
            errors[kind] = calibration_error(np.array(pairs))
        results.append({"design": design, **errors})
    print_table(f"Expected calibration error: 8 variables, 200 rows, {count} networks of each kind", results)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (shuffled, networks, conditions, sachs, calibration)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
