"""How well `discover` recovers published networks and their interventional distributions, beside its peers.

python -m inference.graphs.recovery [peers] [andes] [enco] [observed] [missing]
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.graphs.measures import best_edges, forecasts, shd, sure_edges, warm_up
from inference.graphs.peers import bnlearn, fitted, hill_climb, miic, published
from inference.harness import checkpointed, print_table, run_studies, timed

ROWS = 5000
SEEDS = range(5)
FEW_SEEDS = range(3)
SMALLER = ["asia", "sachs", "child", "insurance", "alarm"]
OURS = {"ppltrees": True, "no confounders": False}
ENCO_SHD = {"cancer": 0, "earthquake": 0, "asia": 0, "sachs": 0, "child": 0, "alarm": 1}


def _clocked(peer: Callable, rows: pd.DataFrame) -> tuple[list, float]:
    edges, seconds = timed(lambda: peer(rows))
    return edges, seconds.cpu


PEERS = {
    "bnlearn": bnlearn,
    "bnlearn, 20 resamples": partial(bnlearn, resamples=20),
    "MIIC": partial(_clocked, miic),
    "hill climb": partial(_clocked, hill_climb),
}


@checkpointed
def network_run(name: str, method: str, seed: int) -> dict:
    truth = published(name)
    rows = truth.experiment(ROWS, seed=seed)
    if method in OURS:
        posterior, seconds = timed(lambda: pt.discover(rows, "target", confounders=OURS[method]))
        model, edges, cpu = posterior.network, best_edges(posterior), seconds.cpu
    else:
        edges, cpu = (truth.edges, np.nan) if method == "true graph" else PEERS[method](rows)
        model = fitted(edges, rows, truth, aware=method not in ("MIIC", "hill climb"))
    return {"SHD": shd(edges, truth.edges), "total variation": pt.compare(model, truth).total_variation, "seconds": cpu}


def _against_peers(names: list[str], peer_names: list[str]) -> None:
    warm_up()
    frame = pd.DataFrame(
        {"network": name, "method": method, **network_run(name, method, seed)}
        for name in names
        for method in (*OURS, *peer_names, "true graph")
        for seed in SEEDS
    )
    for measure in frame.columns[2:]:
        means = frame.pivot_table(measure, "network", "method", sort=False)
        means.loc["all"] = means.mean() if measure == "total variation" else means.sum()
        print_table(f"{measure}: {ROWS:,} rows, mean over seeds", means.reset_index().to_dict("records"))


def peers() -> None:
    _against_peers([*SMALLER, "hepar2"], list(PEERS))


def andes() -> None:
    """Without pgmpy, whose climb is slow at this size."""
    _against_peers(["andes"], ["bnlearn", "MIIC"])


def enco() -> None:
    results = []
    for name, theirs in ENCO_SHD.items():
        truth = published(name)
        rows = (100_000 + 10_000 * len(truth.names)) // 10
        result = {"network": name, "rows": rows, "ENCO": theirs}
        for design, share in (("half intervened", 0.5), ("ENCO's share", 1 - 10_000 / rows)):
            tables = (truth.experiment(rows, share, seed) for seed in SEEDS)
            result[design] = [pt.compare(pt.discover(table, "target"), truth.edges).shd for table in tables]
        results.append(result)
    print_table("SHD for each seed, with a tenth of ENCO's rows", results)


def observed() -> None:
    results = []
    for name in SMALLER:
        truth, runs = published(name), []
        for seed in SEEDS:
            posterior = pt.discover(truth.sample(ROWS, seed=seed), None)
            sure = sure_edges(forecasts(posterior.edge_probabilities, truth.edges))
            runs.append({"SHD": shd(best_edges(posterior), truth.edges), **sure})
        results.append({"network": name, **pd.DataFrame(runs).mean()})
    print_table("With no interventions", results)


def missing() -> None:
    results = []
    for name in SMALLER:
        truth, runs = published(name), []
        for seed in FEW_SEEDS:
            rows = truth.experiment(ROWS, seed=seed)
            holes = np.random.default_rng(seed).random(rows.shape) < 0.1
            holed = rows.mask(holes & (rows.columns != "target"))
            sampled, seconds = timed(lambda holed=holed: pt.discover(holed, "target"))
            others = pt.discover(holed.dropna(), "target"), pt.discover(rows, "target")
            runs.append([*(pt.compare(each, truth.edges).shd for each in (sampled, *others)), seconds.cpu])
        columns = ["cells sampled", "rows dropped", "nothing missing", "processor seconds"]
        results.append({"network": name, **dict(zip(columns, np.mean(runs, axis=0), strict=True))})
    print_table("SHD with 10% of cells missing at random", results)


if __name__ == "__main__":
    run_studies(peers, andes, enco, observed, missing)
