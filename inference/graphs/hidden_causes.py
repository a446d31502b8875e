"""`discover` with hidden causes, and with soft interventions on unknown targets.

python -m inference.graphs.hidden_causes [confounders] [targets]
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import ppltrees as pt
from inference.graphs.measures import calibration_error, calibration_gaps, forecasts, sure_edges
from inference.graphs.systems import System, random_system
from inference.graphs.untidy import unknown_targets
from inference.harness import checkpointed, print_table, run_studies

ROWS, SEEDS, EFFECTS = 10_000, range(6), 6
SHARES_SET = {"all": 1.0, "a third": 1 / 3, "none": 0.0}


def _covered_effects(posterior: pt.GraphPosterior, system: System, random: np.random.Generator) -> list[float]:
    """For pairs that are joined by an edge or a confounder: of 1 against 0, on the mean or on the chance of state 0."""
    position = {name: at for at, name in system.names.items()}
    pairs = sorted({*system.edges, *(tuple(sorted(pair, key=position.get)) for pair in system.confounded)})
    covered = []
    for cause, effect in random.permutation(pairs)[:EFFECTS].tolist():
        state, means = 0 if system.states[position[effect]] else None, []
        for value in (1, 0):
            change = {position[cause]: lambda natural, value=value: np.full(len(natural), value)}
            outcomes = system.run(100_000, np.random.default_rng(0), change)[:, position[effect]]
            means.append(np.mean(outcomes if state is None else outcomes == state))
        with warnings.catch_warnings(action="ignore", category=pt.TrustWarning):
            _, lower, upper = posterior.average_effect(effect, {cause: 1}, {cause: 0}, state=state)
        covered.append(float(lower - 1e-9 <= means[0] - means[1] <= upper + 1e-9))
    return covered


@checkpointed
def confounded_run(kind: str, design: str, seed: int) -> dict:
    size, random = (15, 20, 30)[seed % 3], np.random.default_rng(seed)
    system = random_system(size, seed, discrete=float(kind == "discrete"), confounders=4 + seed % 2, edges=1.5)
    targets = random.choice(list(system.names), max(1, round(SHARES_SET[design] * size)), replace=False)
    posterior = pt.discover(system.experiment(ROWS, random, 0.5 * (design != "none"), targets), "target")
    pairs, hidden = forecasts(posterior.edge_probabilities, system.edges), posterior.confounder_probabilities.stack()
    claimed = set(map(frozenset, hidden.index[hidden > 0.5]))
    return {
        **sure_edges(pairs),
        "edges": len(system.edges),
        "above 0.5": int(pairs[pairs[:, 0] > 0.5, 1].sum()),
        "confounded pairs": len(system.confounded),
        "found": len(claimed & system.confounded),
        "false": len(claimed - system.confounded),
        "gaps": calibration_gaps(pairs),
        "covered": _covered_effects(posterior, system, random),
    }


def confounders() -> None:
    results = []
    for design, kind in product(SHARES_SET, ("continuous", "discrete")):
        runs = pd.DataFrame(confounded_run(kind, design, seed) for seed in SEEDS)
        checks = {"calibration": calibration_error(runs.pop("gaps")), "coverage": np.mean(runs.pop("covered").sum())}
        results.append({"ever set": design, "kind": kind, **runs.sum(), **checks})
    print_table(f"Totals over {len(SEEDS)} systems of 15 to 30 variables, with {ROWS:,} rows", results)


@checkpointed
def targets_run(seed: int) -> dict:
    study = unknown_targets(seed)
    conditions = {label: pt.soft() if changed else None for label, changed in study.changed.items()}
    posterior = pt.discover(study.rows, "condition", conditions=conditions)
    edges, targets = forecasts(posterior.edge_probabilities, study.edges), posterior.target_probabilities.stack()
    return {
        "edges": average_precision_score(edges[:, 1], edges[:, 0]),
        "targets": average_precision_score([name in study.changed[label] for label, name in targets.index], targets),
    }


def targets() -> None:
    runs = pd.DataFrame(map(targets_run, range(10))).agg(["mean", "min"])
    print_table("Unknown targets: area under the precision-recall curve", runs.reset_index().to_dict("records"))


if __name__ == "__main__":
    run_studies(confounders, targets)
