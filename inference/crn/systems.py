"""The relational network beside the Bayesian method, on simulated systems whose generators it never trained on.

python -m inference.crn.systems [columns] [parents] [hidden] [targets] [crn] [bayes]
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import ppltrees as pt
from inference.crn.learners import Learners, run_chosen
from inference.graphs.measures import best_edges, calibration_error, calibration_gaps, forecasts, shd, sure_edges
from inference.graphs.systems import System, enco_system, random_system
from inference.graphs.untidy import unknown_targets
from inference.harness import print_table, timed

# Seeds 100 to 199 were looked at while the network trained.
SEEDS = range(4)

Cases = Iterable[tuple[System, pd.DataFrame]]


def _scores(posterior: pt.GraphPosterior, system: System) -> dict[str, float]:
    chances = posterior.confounder_probabilities.stack()
    claimed = {frozenset(pair) for pair in chances[chances > 0.5].index}
    return {
        "SHD": shd(best_edges(posterior), system.edges),
        **sure_edges(forecasts(posterior.edge_probabilities, system.edges)),
        "confounded": len(system.confounded),
        "found": len(claimed & system.confounded),
        "wrongly": len(claimed - system.confounded),
    }


def _compare(title: str, kinds: dict[str, Cases], learners: Learners) -> None:
    for name, learner in learners.items():
        results = []
        for kind, cases in kinds.items():
            runs, gaps = [], []
            for system, rows in cases:
                posterior, seconds = timed(partial(learner, rows, "target"))
                runs.append({**_scores(posterior, system), "seconds": seconds.cpu})
                gaps.append(calibration_gaps(forecasts(posterior.edge_probabilities, system.edges)))
            results.append({"systems": kind, **pd.DataFrame(runs).mean(), "calibration error": calibration_error(gaps)})
        print_table(f"{name}. {title}; means over tables", results)


def _experiment(system: System, seed: int, rows: int, share: float = 0.5, every: int = 1):
    return system, system.experiment(rows, np.random.default_rng(seed), share, list(system.names)[::every])


def columns(learners: Learners) -> None:
    settings = {each: {"mechanism": each} for each in ("linear", "smooth", "interacting")}
    settings["a third discrete"] = {"discrete": 1 / 3}
    kinds = {
        f"{size} variables, {label}": [_experiment(random_system(size, seed, **own), seed, 1000) for seed in seeds]
        for size, seeds in ((20, SEEDS), (50, SEEDS[:1]))
        for label, own in settings.items()
    }
    _compare("1,000 rows, half intervened", kinds, learners)


def parents(learners: Learners) -> None:
    design = np.concatenate([np.full(5000, -1), np.repeat(np.arange(25), 200)])
    systems = {shape: enco_system(shape, 0) for shape in ("collider", "random", "full")}
    kinds = {shape: [(each, each.under(design, np.random.default_rng(0)))] for shape, each in systems.items()}
    _compare("ENCO's graphs, 5,000 observed rows and 200 for each target", kinds, learners)


def hidden(learners: Learners) -> None:
    designs = {"any variable set": (0.5, 1), "a third ever set": (0.5, 3), "none set": (0.0, 1)}
    kinds = {
        f"{label}, {design}": [
            _experiment(
                random_system(15 + 5 * seed, seed, discrete=discrete, confounders=4 + seed % 2), seed, 2000, *own
            )
            for seed in SEEDS
        ]
        for label, discrete in (("continuous", 0), ("discrete", 1))
        for design, own in designs.items()
    }
    _compare("15 to 30 variables, 4 or 5 confounders, 2,000 rows", kinds, learners)


def targets(learners: Learners) -> None:
    results = []
    for name, learner in learners.items():
        runs, gaps = [], []
        for study in map(unknown_targets, SEEDS):
            conditions = {label: pt.soft() if changed else None for label, changed in study.changed.items()}
            posterior = learner(study.rows, "condition", conditions=conditions)
            pairs, cells = forecasts(posterior.edge_probabilities, study.edges), posterior.target_probabilities.stack()
            changed = [variable in study.changed[label] for label, variable in cells.index]
            areas = average_precision_score(pairs[:, 1], pairs[:, 0]), average_precision_score(changed, cells)
            runs.append({"SHD": shd(best_edges(posterior), study.edges), "edges": areas[0], "targets": areas[1]})
            gaps.append(calibration_gaps(pairs))
        results.append({"learner": name, **pd.DataFrame(runs).mean(), "calibration error": calibration_error(gaps)})
    print_table("Unknown soft targets, 20 linear variables, 300 rows; areas under precision and recall", results)


if __name__ == "__main__":
    run_chosen([columns, parents, hidden, targets], ["crn", "bayes"])
