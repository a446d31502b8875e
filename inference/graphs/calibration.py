"""Are `discover`'s probabilities honest? Edge calibration, interval coverage, and MCMC against the exact posterior.

python -m inference.graphs.calibration [NETWORKS_OF_EACH_KIND]
"""

import sys

import numpy as np

import ppltrees as pt
from inference.harness import print_table
from ppltrees.simulation.varied_networks import varied_network

ROWS = 200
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


def calibration_error(pairs: np.ndarray) -> float:
    """Expected calibration error over ten bins of equal width. `pairs` holds a probability and an outcome a row."""
    bins = np.minimum((pairs[:, 0] * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, pairs[:, 0] - pairs[:, 1])).sum() / len(pairs))


def calibration(networks: int) -> None:
    results = []
    for design in DESIGNS:
        pairs, covered = {kind: [] for kind in KINDS}, []
        for kind in KINDS:
            for seed in range(networks):
                truth, rows = experiment(kind, design, 8, seed)
                posterior = pt.discover(rows, "target", seed=seed)
                found, edges = posterior.edge_probabilities, set(truth.edges)
                pairs[kind] += [(found.at[a, b], (a, b) in edges) for a in found for b in found if a != b]
                if seed % 4 == 0 and edges:
                    cause, effect = truth.edges[seed % len(edges)]
                    do = {cause: posterior.network.variable(cause).states[0]}
                    bounds = posterior.interval(effect, do).iloc[0]
                    covered.append(bounds["lower"] <= truth.query(effect, do).loc[bounds.name] <= bounds["upper"])
        errors = {kind: calibration_error(np.array(each)) for kind, each in pairs.items()}
        pooled = calibration_error(np.vstack(list(pairs.values())))
        results.append({"design": design, **errors, "all": pooled, "90% intervals cover": np.mean(covered)})
    print_table(f"Expected calibration error: 8 variables, {ROWS} rows, {networks} networks of each kind", results)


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
    calibration(int(sys.argv[1]) if sys.argv[1:] else 60)
    agreement()
