"""Error, coverage and time of fit_tree and explore on the paper's trees, beside gradient boosting.

python -m inference.trees.noisy_accuracy [TREES]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier

import ppltrees as pt
from inference.harness import print_table, timed
from inference.trees.trial_boxes import paper_tree, random_settings, random_trials, rmse

FIRST_SEED = 1000  # The sampler was tuned on seeds below 100.
BOOSTERS = {"boosting": GradientBoostingClassifier, "histogram boosting": HistGradientBoostingClassifier}


def one_tree(seed: int) -> list[dict[str, object]]:
    tree, random = paper_tree(seed), np.random.default_rng([seed, 1])
    unseen = random_settings(tree.inputs, 4000, random)
    truth, rows = tree.predict(unseen), []

    def scored(work: str, method: str, learn) -> None:
        learned, seconds = timed(learn)
        row = {"work": work, "method": method, "seconds": seconds.cpu}
        if isinstance(learned, pt.TreePosterior):
            interval = learned.interval(unseen)
            covered = (interval["lower"] <= truth) & (truth <= interval["upper"])
            row |= {"coverage": covered.mean(), "trusted": float(learned.trusted)}
        predicted = learned.predict_proba(unseen)[:, 1] if method in BOOSTERS else learned.predict(unseen)
        rows.append({**row, "rmse": rmse(predicted, truth)})

    for size in (2000, 20_000):
        table = random_trials(tree.predict, tree.inputs, size, random)
        scored(f"{size:,} random", "fit_tree", lambda table=table: pt.fit_tree(table))
        for name, booster in BOOSTERS.items():
            model, columns = booster(random_state=0), (table[list(tree.inputs)], table["failed"])
            scored(f"{size:,} random", name, lambda model=model, columns=columns: model.fit(*columns))
    scored("5,000 chosen", "explore", lambda: pt.explore(lambda at: random.random() < tree.predict(at)[0], tree.inputs))
    print(f"tree {seed}:", *(f"{row['rmse']:.4f}" for row in rows), file=sys.stderr, flush=True)
    return rows


def main(trees: int = 8) -> None:
    warnings.simplefilter("ignore", pt.TrustWarning)
    pt.fit_tree({"a": [0, 1], "failed": [0, 1]})  # Compile before any clock starts.
    rows = pd.DataFrame([row for seed in range(FIRST_SEED, FIRST_SEED + trees) for row in one_tree(seed)])
    grouped = rows.groupby(["work", "method"], sort=False)
    table = grouped.mean().assign(rmse_error=grouped["rmse"].sem()).reset_index()
    print_table(f"Means over {trees} trees of 16 inputs, with the standard error of the RMSE", table.to_dict("records"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
