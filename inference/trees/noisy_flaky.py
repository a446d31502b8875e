"""Trials needed to name the 4 flags among 40 that cause a 3% failure rate: explore against random settings.

python -m inference.trees.noisy_flaky [BOXES]

The trials of each run are replayed to fit_tree in growing prefixes. A run has named the causes at the first
prefix whose `causes` are exactly the four.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import print_table
from inference.trees.trial_boxes import flaky_box, names, random_trials

FLAGS = names(40)
PREFIXES = np.round(80 * 1.12 ** np.arange(27)).astype(int)


def trials_needed(table: pd.DataFrame, causes: set[str]) -> float:
    for size in PREFIXES[len(table) >= PREFIXES]:
        # Fewer than five failures cannot single out four flags among forty.
        if table["failed"][:size].sum() >= 5 and set(pt.fit_tree(table[:size], draws=25).causes) == causes:
            return int(size)
    return np.inf


def one_box(seed: int) -> dict[str, float]:
    random = np.random.default_rng([seed, 2])
    box, causes = flaky_box(FLAGS, random)
    chosen = np.inf
    with tempfile.TemporaryDirectory() as folder:
        for budget in (300, 1500):
            if chosen == np.inf:
                journal = Path(folder, "study.jsonl")
                pt.explore(lambda at: random.random() < box(pd.DataFrame([at]))[0], FLAGS, budget, journal, seed=seed)
                chosen = trials_needed(pt.Study(journal=journal).trials.drop(columns="trials"), causes)
    row = {"explore": chosen, "random": trials_needed(random_trials(box, FLAGS, PREFIXES[-1], random), causes)}
    print(f"box {seed}: {row}", file=sys.stderr, flush=True)
    return row


def main(boxes: int = 8) -> None:
    warnings.simplefilter("ignore", pt.TrustWarning)
    needed = pd.DataFrame([one_box(seed) for seed in range(1000, 1000 + boxes)])
    table = needed.agg(["mean", "median", "max"]).assign(ratio=lambda each: each["explore"] / each["random"])
    print_table(f"Trials needed, over {boxes} boxes", table.reset_index(names="").to_dict("records"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
