"""Are `discover`'s probabilities honest? Edge calibration, interval coverage, and MCMC against the exact posterior.

python -m inference.graphs.calibration [calibration] [noise] [agreement]
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.graphs.measures import calibration_error, calibration_gaps, forecasts
from inference.harness import checkpointed, print_table, run_studies
from ppltrees.simulation.varied_networks import varied_network

ROWS, NETWORKS = 200, 60
DESIGNS = {"half the rows, any target": (0.5, None), "half the rows, 3 targets": (0.5, 3), "observational": (0.0, None)}


def random_families(size: int, random: np.random.Generator) -> list[list[int]]:
    density = random.uniform(1.5, 3.5) / (size - 1)
    return [np.flatnonzero(random.random(child) < density)[:4].tolist() for child in range(size)]


def dirichlet_network(size: int, random: np.random.Generator) -> pt.Network:
    states, concentration, variables = random.integers(2, 4, size), random.choice([0.3, 1.0]), []
    for child, parents in enumerate(random_families(size, random)):
        table = random.dirichlet(np.full(states[child], concentration), states[parents].prod())
        variables.append(pt.categorical(f"x{child}", range(states[child]), [f"x{each}" for each in parents], table))
    return pt.Network(variables)


def noisy_or_network(size: int, random: np.random.Generator) -> pt.Network:
    variables = []
    for child, parents in enumerate(random_families(size, random)):
        stays_off = np.array(random.uniform(0.8, 0.98) if parents else random.uniform(0.3, 0.8))
        for _ in parents:
            stays_off = np.multiply.outer(stays_off, [1, random.uniform(0.1, 0.6)])
        variables.append(pt.binary(f"x{child}", [f"x{each}" for each in parents], 1 - stays_off))
    return pt.Network(variables)


def sigmoid_network(size: int, random: np.random.Generator) -> pt.Network:
    return pt.random_network(size, random, edge_probability=2.5 / (size - 1), sharpness=random.choice([1.0, 5.0]))


KINDS = {
    "Dirichlet": dirichlet_network,
    "noisy OR": noisy_or_network,
    "sigmoid": sigmoid_network,
    "blend of all": varied_network,
}


def experiment(kind: str, design: str, size: int, seed: int, rows: int = ROWS):
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    truth, (share, count) = KINDS[kind](size, random), DESIGNS[design]
    targets = None if count is None else random.choice(truth.names, count, replace=False).tolist()
    return truth, truth.experiment(rows, share, random, targets=targets)


@checkpointed
def calibration_run(kind: str, design: str, seed: int) -> dict:
    """Intervals are judged along true edges alone, however weak, which is the hardest case."""
    truth, rows = experiment(kind, design, 8, seed)
    posterior, covered = pt.discover(rows, "target", seed=seed), []
    domains = posterior.variable_domains
    edges = [edge for edge in truth.edges if all(domains[name].is_discrete for name in edge)]
    for cause, effect in np.random.default_rng(seed).permutation(edges)[:3].tolist():
        do = {cause: domains[cause].states[0]}
        with warnings.catch_warnings(action="ignore", category=pt.TrustWarning):
            bounds = posterior.interval(effect, do).iloc[0]
        covered.append(float(bounds["lower"] <= truth.query(effect, do).loc[bounds.name] <= bounds["upper"]))
    return {
        "gaps": calibration_gaps(forecasts(posterior.edge_probabilities, truth.edges)),
        "covered": covered,
    }


def calibration() -> None:
    errors, coverage = [], []
    for design in DESIGNS:
        runs = {kind: pd.DataFrame(calibration_run(kind, design, seed) for seed in range(NETWORKS)) for kind in KINDS}
        runs["all"] = pd.concat(runs.values())
        errors.append({"design": design, **{kind: calibration_error(each["gaps"]) for kind, each in runs.items()}})
        coverage.append({"design": design, **{kind: np.mean(each["covered"].sum()) for kind, each in runs.items()}})
    print_table(f"Expected calibration error: 8 variables, {ROWS} rows, {NETWORKS} networks of each kind", errors)
    print_table("How often a 90% interval holds the truth", coverage)


def noise() -> None:
    results = []
    for states in (3, 5, 10):
        links = []
        for rows, seed in product((50, 100, 300), range(10)):
            random = np.random.default_rng([seed, states, rows])
            table = pd.DataFrame(random.integers(states, size=(rows, 8))).add_prefix("x")
            table["target"] = np.where(random.random(rows) < 0.5 * (seed % 2), random.choice(table.columns, rows), "")
            links.append(pt.discover(table, "target").edges["linked"])
        above = {f"above {level}": np.mean([(each > level).sum() for each in links]) for level in (0.5, 0.9)}
        results.append({"states": states, **above})
    print_table("Links in a table of 8 independent columns", results)


def agreement() -> None:
    results = []
    for design in DESIGNS:
        for rows in (ROWS, 2000):
            gaps, converged = [], 0
            for kind in KINDS:
                for seed in range(2):
                    _, table = experiment(kind, design, 12, seed, rows)
                    exact, sampled = (pt.discover(table, "target", algorithm=each) for each in ("exact", "mcmc"))
                    gaps.append((exact.edge_probabilities - sampled.edge_probabilities).abs().max(axis=None))
                    converged += sampled.converged
            summary = {"tables": len(gaps), "converged": converged, "median gap": np.median(gaps), "largest": max(gaps)}
            results.append({"design": design, "rows": rows, **summary})
    print_table("MCMC against the exact posterior: the largest gap in an edge's probability, 12 variables", results)


if __name__ == "__main__":
    run_studies(calibration, noise, agreement)
