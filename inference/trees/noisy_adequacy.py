"""How often `adequate` is False: on true trees, on rules that share inputs, and on what no small tree computes.

python -m inference.trees.noisy_adequacy
"""

import warnings

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import print_table
from inference.trees.boxes import ragged_tree
from inference.trees.trial_boxes import NON_TREES, names, non_tree, random_trials


def verdicts(kind: str, tables: list[pd.DataFrame]) -> dict[str, object]:
    fits = [pt.fit_tree(table, draws=25) for table in tables]
    counts = {str(verdict): sum(fit.adequate is verdict for fit in fits) for verdict in (True, None, False)}
    captured = np.median([fit.captured for fit in fits if fit.captured is not None])
    return {"truth": kind, "trials": len(tables[0]), **counts, "median captured": captured}


def main() -> None:
    warnings.simplefilter("ignore", pt.TrustWarning)
    random, rows = np.random.default_rng(4), []
    for size in (300, 2000):
        trees = [ragged_tree(1000 + seed, seed % 4 == 0, 4 + seed % 7, max_degree=3) for seed in range(20)]
        rows.append(
            verdicts("ragged trees", [random_trials(tree.predict, tree.inputs, size, random) for tree in trees])
        )
    for name in NON_TREES:
        rows.append(verdicts(name, [random_trials(non_tree(name), names(7), 2000, random) for _ in range(2)]))
    most = [random_trials(lambda at: 0.1 + 0.8 * (at.sum(axis=1) > 6), names(12), 2000, random) for _ in range(4)]
    rows.append(verdicts("7 of 12", most))
    print_table("Verdicts", rows)


if __name__ == "__main__":
    main()
