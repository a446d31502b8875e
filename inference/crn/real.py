"""The relational network on real tables, beside the network of counts that it started from and the Bayesian method.

python -m inference.crn.real [tunnel] [sachs] [crn] [counts] [bayes]
"""

from functools import partial

import pandas as pd

import ppltrees as pt
from inference.crn.learners import Learners, run_chosen
from inference.graphs.measures import Edges, best_edges, forecasts, shd, sure_edges
from inference.graphs.real import DRUGS
from inference.harness import data_folder, print_table, timed


def _reference(folder: str) -> Edges:
    return list(pd.read_csv(data_folder() / folder / "reference-edges.csv").itertuples(index=False, name=None))


def _scores(learners: Learners, label: str, truth: Edges, *arguments, **options) -> list[dict[str, object]]:
    results, true_links = [], set(map(frozenset, truth))
    for name, learner in learners.items():
        posterior, seconds = timed(partial(learner, *arguments, **options))
        edges = best_edges(posterior)
        links = set(map(frozenset, edges))
        results.append(
            {
                "table": label,
                "learner": name,
                "SHD": shd(edges, truth),
                **sure_edges(forecasts(posterior.edge_probabilities, truth)),
                "true links": len(links & true_links),
                "other links": len(links - true_links),
                "seconds": seconds.cpu,
            }
        )
    return results


def tunnel(learners: Learners) -> None:
    truth, rows = _reference("tunnel"), pd.read_csv(data_folder() / "tunnel/uniform_reference.csv")
    rows = rows[[name for name in rows if any(name in edge for edge in truth)]]
    actuators = [name for name in rows if name in ("red", "green", "blue") or name.startswith(("pol_", "l_"))]
    results = _scores(learners, "nothing declared", truth, rows, None)
    results += _scores(learners, "actuators randomized", truth, rows, None, randomized=actuators)
    print_table(f"The light tunnel: {len(truth)} true edges", results)


def sachs(learners: Learners) -> None:
    truth, folder, results = _reference("sachs"), data_folder() / "sachs", []
    respelled = [tuple(name.lower().replace("plcg", "plc") for name in edge) for edge in truth]
    for label, acting in (("raw, drugs soft", pt.soft), ("raw, drugs hard", str)):
        conditions = {"cd3_cd28": None, "icam2": None} | {drug: acting(target) for drug, target in DRUGS.items()}
        results += _scores(learners, label, respelled, folder / "sachs.continuous.txt", None, conditions=conditions)
    results += _scores(learners, "three levels", truth, folder / "sachs.interventional.txt", "INT")
    print_table(f"The Sachs tables: {len(truth)} reference edges", results)


if __name__ == "__main__":
    run_chosen([tunnel, sachs], ["crn", "counts", "bayes"])
