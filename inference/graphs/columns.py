"""`discover` on continuous and mixed columns and on many causes at once, beside its peers.

python -m inference.graphs.columns [mixed] [odd] [many_causes] [speed]
"""

from itertools import product

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.graphs.measures import best_edges, calibration_error, calibration_gaps, forecasts, shd, warm_up
from inference.graphs.peers import bnlearn, boss, ges, gies
from inference.graphs.systems import ODD_COLUMNS, enco_system, random_system
from inference.harness import checkpointed, peak_megabytes, print_table, run_studies, timed, within

PEERS = {"BOSS": boss, "GES": ges, "GIES": gies, "bnlearn": lambda rows: bnlearn(rows)[0]}
# GIES lists every path between two variables, which among 50 can take hours. A run that is cut short is left out.
PEER_SECONDS = 300
SEEDS = {20: range(4), 50: range(2)}


@checkpointed
def mixed_run(size: int, mechanism: str, thirds_discrete: int, odd: str | None, method: str, seed: int) -> dict:
    system = random_system(size, seed, mechanism, thirds_discrete / 3, noise="any" if odd else "normal", odd=odd)
    rows = system.experiment(1000, np.random.default_rng(seed))
    if method in PEERS:
        edges = within(PEER_SECONDS, lambda: PEERS[method](rows))
        return {"SHD": np.nan if edges is None else shd(edges, system.edges)}
    posterior, seconds = timed(lambda: pt.discover(rows, "target"))
    gaps = calibration_gaps(forecasts(posterior.edge_probabilities, system.edges))
    return {"SHD": shd(best_edges(posterior), system.edges), "gaps": gaps, "seconds": seconds.cpu}


def _compared(size: int, mechanism: str, thirds_discrete: int = 0, odd: str | None = None) -> dict:
    runs = {
        method: pd.DataFrame(mixed_run(size, mechanism, thirds_discrete, odd, method, seed) for seed in SEEDS[size])
        for method in ("ppltrees", *PEERS)
    }
    ours = {"calibration": calibration_error(runs["ppltrees"]["gaps"]), "seconds": runs["ppltrees"]["seconds"].mean()}
    cut_short = sum(each["SHD"].isna().sum() for each in runs.values())
    return {**{method: each["SHD"].mean() for method, each in runs.items()}, **ours, "cut short": cut_short}


def mixed() -> None:
    warm_up()
    cases = product((0, 1), SEEDS, ("linear", "smooth", "interacting"))
    results = [
        {"discrete": f"{thirds}/3", "variables": size, "mechanisms": kind, **_compared(size, kind, thirds)}
        for thirds, size, kind in cases
    ]
    print_table("SHD from 1,000 rows, half of them intervened", results)


def odd() -> None:
    results = [{"half the columns": kind, **_compared(20, "blend", odd=kind)} for kind in ODD_COLUMNS]
    print_table("The same for 20 variables, with noise of any shape", results)


@checkpointed
def many_causes_run(shape: str, seed: int) -> dict:
    system, random = enco_system(shape, seed), np.random.default_rng(seed)
    rows = system.under(np.append(np.full(5000, -1), np.repeat(list(system.names), 200)), random)
    posterior, seconds = timed(lambda: pt.discover(rows, "target"))
    return {"edges": len(system.edges), "SHD": shd(best_edges(posterior), system.edges), "seconds": seconds.cpu}


def many_causes() -> None:
    results = [
        {"graph": shape, "seed": seed, **many_causes_run(shape, seed)}
        for shape, seed in product(("collider", "random", "full"), range(2))
    ]
    print_table("ENCO's graphs of 25 variables with 10 states", results)


def speed() -> None:
    warm_up()
    system, results = random_system(100, 0, "linear"), []
    for method, count in (("ppltrees", 10_000), ("ppltrees", 100_000), ("BOSS", 10_000)):
        rows = system.experiment(count, np.random.default_rng(0))
        learn = boss if method == "BOSS" else lambda rows: best_edges(pt.discover(rows, "target"))
        edges, seconds = timed(lambda learn=learn, rows=rows: learn(rows))
        cost = {"seconds": seconds.cpu, "peak MB so far": peak_megabytes()}
        results.append({"method": method, "rows": count, "SHD": shd(edges, system.edges), **cost})
    print_table("100 continuous variables", results)


if __name__ == "__main__":
    run_studies(mixed, odd, many_causes, speed)
