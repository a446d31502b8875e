"""What chosen trials could gain at best: the error that Fisher information predicts, given the true tree.

python -m inference.noisy_design_bound

Each table entry has a Gaussian prior. The 5,000 trials are picked greedily, 25 at a time, from 4,000 settings.
"""

import numpy as np
import pandas as pd

from inference.harness import print_table
from inference.trial_boxes import paper_tree
from ppltrees.scm.propagation import backward, forward, table_gradient


def predicted_errors(seed: int, prior_deviation: float) -> dict[str, float]:
    tree = paper_tree(seed).flat
    values = forward(tree, np.random.default_rng(0).integers(2, size=(tree.inputs, 4000)).astype(float))
    gradient = table_gradient(tree, values, backward(tree, values))
    scores, metric = gradient / np.sqrt(values[-1] * (1 - values[-1])), gradient @ gradient.T / 4000
    prior = np.eye(len(gradient)) / prior_deviation**2
    chosen = prior.copy()
    for _ in range(5000 // 25):
        moved = np.linalg.inv(chosen) @ scores
        best = scores[:, ((metric @ moved * moved).sum(axis=0) / (1 + 25 * (scores * moved).sum(axis=0))).argmax()]
        chosen += 25 * np.outer(best, best)
    designs = {"10,000 random": prior + 10_000 * scores @ scores.T / 4000, "5,000 chosen": chosen}
    return {name: np.sqrt(np.trace(metric @ np.linalg.inv(information))) for name, information in designs.items()}


def main() -> None:
    rows = []
    for deviation in (0.07, 1.0):
        means = pd.DataFrame([predicted_errors(seed, deviation) for seed in range(1000, 1008)]).mean()
        rows.append({"prior deviation": deviation, **means, "ratio": means.iloc[1] / means.iloc[0]})
    print_table("Predicted RMSE, mean of 8 trees", rows)


if __name__ == "__main__":
    main()
