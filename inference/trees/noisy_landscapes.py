"""Held-out log loss on two measured mutation landscapes, cut at their median fitness, beside a random forest.

python -m inference.trees.noisy_landscapes
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

import ppltrees as pt
from inference.harness import data_folder, print_table, timed

TRAINING_ROWS, SPLITS = 1000, 2


def one_split(table: pd.DataFrame, seed: int) -> dict[str, float]:
    shuffled = table.sample(frac=1, random_state=seed)
    train, test, inputs = shuffled[:TRAINING_ROWS], shuffled[TRAINING_ROWS:], table.columns.drop("fit")
    posterior, ours = timed(lambda: pt.fit_tree(train, "fit"))
    forest, theirs = timed(lambda: RandomForestClassifier(500, random_state=0).fit(train[inputs], train["fit"]))
    # A forest's unanimous votes would otherwise cost it an unbounded loss.
    votes = forest.predict_proba(test[inputs])[:, 1].clip(0.001, 0.999)
    return {
        "ppltrees": log_loss(test["fit"], posterior.predict(test)),
        "forest": log_loss(test["fit"], votes),
        "inadequate": posterior.adequate is False,
        "captured": posterior.captured,
        "ppltrees seconds": ours.cpu,
        "forest seconds": theirs.cpu,
    }


def main() -> None:
    warnings.simplefilter("ignore", pt.TrustWarning)
    pt.fit_tree({"a": [0, 1], "failed": [0, 1]})
    rows = []
    for path in sorted((data_folder() / "landscapes").glob("P*.csv")):
        measured = pt.read_table(path).dropna()
        table = measured.filter(like="pos").assign(fit=np.greater(measured["fitness"], measured["fitness"].median()))
        means = pd.DataFrame([one_split(table, seed) for seed in range(SPLITS)]).astype(float).mean()
        rows.append({"landscape": path.stem, **means})
    print_table(f"Log loss after {TRAINING_ROWS:,} training rows, mean of {SPLITS} splits; a coin scores 0.693", rows)


if __name__ == "__main__":
    main()
