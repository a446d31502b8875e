"""How well `discover` recovers published networks and their interventional distributions, beside its peers.

python -m inference.graphs.recovery [peers] [andes] [enco] [sachs] [missing]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.graphs.peers import fitted, hill_climb, miic, published
from inference.harness import data_folder, print_table, timed

ROWS = 5000
SEEDS = range(5)
MISSING_SEEDS = range(3)
SMALLER = ["asia", "sachs", "child", "insurance", "alarm"]
PEERS = {"MIIC": miic, "hill climb": hill_climb, "aware climb": lambda rows: hill_climb(rows, aware=True)}
ENCO_SHD = {"cancer": 0, "earthquake": 0, "asia": 0, "sachs": 0, "child": 0, "alarm": 1}


def _against_peers(names: list[str], peer_names: list[str]) -> None:
    pt.discover(published("insurance").experiment(500), "target")  # Imports and compilation are not timed.
    results = []
    for name in names:
        truth = published(name)
        for seed in SEEDS:
            rows = truth.experiment(ROWS, seed=seed)
            posterior, seconds = timed(lambda rows=rows: pt.discover(rows, "target"))
            models = {"ppltrees": (posterior.network, seconds.cpu)}
            for peer in peer_names:
                edges, seconds = timed(lambda rows=rows, peer=peer: PEERS[peer](rows))
                models[peer] = fitted(edges, rows, truth, aware=peer == "aware climb"), seconds.cpu
            models["true graph"] = fitted(truth.edges, rows, truth, aware=True), np.nan
            for method, (model, cpu) in models.items():
                comparison = pt.compare(model, truth)
                results.append((name, method, comparison.shd, comparison.total_variation, cpu))
            print(f"{name}, seed {seed}: converged {posterior.converged}", file=sys.stderr, flush=True)
    frame = pd.DataFrame(results, columns=["network", "method", "SHD", "total variation", "processor seconds"])
    for measure in frame.dropna(axis=1, how="all").columns[2:]:
        means = frame.astype({measure: float}).pivot_table(measure, "network", "method", sort=False)
        if measure == "SHD" and set(SMALLER) <= set(names):
            means.loc["first five"], means.loc["all"] = means.loc[SMALLER].sum(), means.sum()
        elif measure == "total variation" and len(names) > 1:
            means.loc["mean"] = means.mean()
        print_table(f"{measure}: {ROWS:,} rows, mean over seeds", means.reset_index().to_dict("records"))


def peers() -> None:
    _against_peers([*SMALLER, "hepar2"], list(PEERS))


def andes() -> None:
    """Without pgmpy, whose climb is slow at this size."""
    _against_peers(["andes"], ["MIIC"])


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


def sachs() -> None:
    folder, program = data_folder() / "sachs", [sys.executable, "-m", "ppltrees"]
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch) / "sachs.json"
        command = [*program, "discover", folder / "sachs.interventional.txt", "--interventions", "INT", "-o", saved]
        found = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)
        comparison = pt.compare(pt.load(saved), pt.read_table(folder / "reference-edges.csv"))
    unguarded = pt.discover(folder / "sachs.interventional.txt", "INT", prior={"table_penalty": 0})
    results = [
        {"prior": label, "reference edges found": round(17 * each.recall), "SHD": each.shd}
        for label, each in (("default", comparison), ("table_penalty=0", pt.compare(unguarded, comparison.true_edges)))
    ]
    print_table("The real Sachs table", results)
    print_table("Shifts of Raf", (row for row in found["unexplained_shifts"] if row["variable"] == "Raf"))


def missing() -> None:
    results = []
    for name in SMALLER:
        truth, runs = published(name), []
        for seed in MISSING_SEEDS:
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
    studies = {study.__name__: study for study in (peers, andes, enco, sachs, missing)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
