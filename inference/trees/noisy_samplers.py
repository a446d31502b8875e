"""Effective samples a second on predictions: the default sampler against Pyro's NUTS, on the same model.

python -m inference.trees.noisy_samplers

NUTS is handed the structure that the default sampler found, whose own time includes finding it.
"""

import warnings

import numpy as np

import ppltrees as pt
from inference.harness import print_table, timed
from inference.trees.trial_boxes import paper_tree, random_settings, random_trials, rmse


def main() -> None:
    warnings.simplefilter("ignore", pt.TrustWarning)
    import arviz
    import pyro  # noqa: F401

    pt.fit_tree({"a": [0, 1], "failed": [0, 1]})
    tree, random = paper_tree(1000, depth=2), np.random.default_rng(3)
    table, unseen = random_trials(tree.predict, tree.inputs, 5000, random), random_settings(tree.inputs, 64, random)
    fits = {"default": timed(lambda: pt.fit_tree(table))}
    found = fits["default"][0].tree
    fits["default, structure given"] = timed(lambda: pt.fit_tree(table, structure=found))
    for sampler in ("nuts", "svi"):
        fits[sampler] = timed(lambda sampler=sampler: pt.fit_tree(table, structure=found, sampler=sampler, draws=50))
    rows = []
    for name, (posterior, seconds) in fits.items():
        sizes = arviz.ess(posterior.to_arviz(unseen), var_names=["prediction"])["prediction"].to_numpy()
        row = {"sampler": name, "seconds": seconds.cpu, "median ESS": np.median(sizes), "least ESS": sizes.min()}
        row |= {"ESS a second": np.median(sizes) / seconds.cpu, "uncertainty": posterior.uncertainty}
        rows.append({**row, "RMS gap to NUTS": rmse(posterior.predict(unseen), fits["nuts"][0].predict(unseen))})
    print_table("4 inputs and 5,000 trials, with 200 draws from Pyro and 400 from the default", rows)


if __name__ == "__main__":
    main()
