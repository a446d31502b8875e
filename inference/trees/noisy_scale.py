"""Time and memory of fit_tree on 64 inputs as the trials grow. Peak memory is that of the whole process so far.

python -m inference.trees.noisy_scale
"""

import sys
import warnings

import numpy as np

import ppltrees as pt
from inference.harness import peak_megabytes, print_table, timed
from inference.trees.trial_boxes import paper_tree, random_settings, random_trials, rmse


def main() -> None:
    warnings.simplefilter("ignore", pt.TrustWarning)
    pt.fit_tree({"a": [0, 1], "failed": [0, 1]})
    random, rows = np.random.default_rng(5), []
    unseen = random_settings(paper_tree(0, depth=6).inputs, 4000, random)
    # Many deep trees are almost constant, and those are learned at no cost.
    tree = max((paper_tree(seed, depth=6) for seed in range(1000, 1010)), key=lambda each: each.predict(unseen).std())
    truth = tree.predict(unseen)
    for size in (50_000, 200_000):
        table = random_trials(tree.predict, tree.inputs, size, random)
        posterior, seconds = timed(lambda table=table: pt.fit_tree(table))
        row = {"trials": size, "seconds": seconds.cpu, "peak MB": peak_megabytes()}
        rows.append(
            {
                **row,
                "rmse": rmse(posterior.predict(unseen), truth),
                "causes": len(posterior.causes),
                "trusted": posterior.trusted,
            }
        )
        print(rows[-1], file=sys.stderr, flush=True)
    print_table(f"64 inputs; guessing the overall rate has an RMSE of {truth.std():.3f}", rows)


if __name__ == "__main__":
    main()
