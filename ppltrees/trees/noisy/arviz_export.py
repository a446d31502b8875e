"""Draws in the layout that ArviZ reads. Tables are not identifiable, so only what they predict is exported."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.trees.noisy.draws import average_effects, rates_of
from ppltrees.trees.noisy.trials import Trials

MOST_CELLS = 2**25


def to_arviz(trees: Sequence[FlatTree], chains: int, trials: Trials, watched: Bits) -> Any:
    """Past `MOST_CELLS` draws times rows, the groups that have a value for each row cover evenly spaced rows."""
    import arviz
    import xarray
    from scipy.stats import binom

    def dataset(variables: dict[str, tuple[str, Any]], **labels: Any) -> xarray.Dataset:
        shaped = {
            name: (("chain", "draw", axis), values.reshape(chains, len(trees) // chains, -1))
            for name, (axis, values) in variables.items()
        }
        return xarray.Dataset(shaped, {"chain": np.arange(chains), "draw": np.arange(len(trees) // chains), **labels})

    rows = np.arange(0, len(trials.counts), -(-len(trees) * len(trials.counts) // MOST_CELLS))
    rates = rates_of(trees, trials.settings[rows]).clip(1e-14, 1 - 1e-14)
    failures, counts, name = trials.failures[rows], trials.counts[rows], trials.outcome
    effects = average_effects(trees)
    moving = np.flatnonzero(np.ptp(effects.reshape(chains, -1, effects.shape[1]), axis=1).min(axis=0) > 0)
    variables = {"prediction": ("setting", rates_of(trees, watched))}
    labels: dict[str, Any] = {"setting": np.arange(len(watched))}
    if len(moving):
        variables["effect"], labels["input"] = ("input", effects[:, moving]), [trials.inputs[at] for at in moving]
    groups = {
        "posterior": dataset(variables, **labels),
        "log_likelihood": dataset({name: ("trial_row", binom.logpmf(failures, counts, rates))}, trial_row=rows),
        "posterior_predictive": dataset(
            {name: ("trial_row", np.random.default_rng(0).binomial(counts, rates))}, trial_row=rows
        ),
        "observed_data": xarray.Dataset({name: ("trial_row", failures)}, {"trial_row": rows}),
        "constant_data": xarray.Dataset(
            {"settings": (("setting", "switch"), watched), "trials": ("trial_row", counts)},
            {"setting": labels["setting"], "switch": list(trials.inputs), "trial_row": rows},
        ),
    }
    # ArviZ 0.x has a container of its own, and 1.x takes xarray's.
    return arviz.InferenceData(**groups) if "InferenceData" in vars(arviz) else xarray.DataTree.from_dict(groups)
