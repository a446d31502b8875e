"""Draws in the layout that ArviZ reads. Tables are not identifiable, so only what they predict is exported."""

from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.chains import Draws, inference_data
from ppltrees.trees.noisy.model.outcome import LEAST_RATE, OutcomeModel
from ppltrees.trees.noisy.model.trials import Trials

# A larger table is thinned to evenly spaced rows: the same ones for every fit to it, so that fits can be compared.
MOST_ROWS = 40_000


def to_arviz(model: OutcomeModel, chains: int, effects: Floats, watched: Ints, trials: Trials | None) -> Any:
    """Without `trials` there is only the group `posterior`."""

    def by_chain(axis: str, values: Any) -> Draws:
        return (axis,), values.reshape(chains, len(model) // chains, -1)

    moving = np.flatnonzero(np.ptp(effects.reshape(chains, -1, effects.shape[1]), axis=1).min(axis=0) > 0)
    sampled = {"posterior": {"prediction": by_chain("setting", model.means(watched))}}
    if len(moving):
        sampled["posterior"]["effect"] = by_chain("input", effects[:, moving])
    fixed: dict[str, dict[str, Draws]] = {"constant_data": {"settings": (("setting", "switch"), watched)}}
    labels: dict[str, Any] = {"input": [model.space.names[at] for at in moving], "switch": list(model.space.names)}
    if trials is not None:
        rows = labels["trial_row"] = np.arange(0, len(trials.counts), -(-len(trials.counts) // MOST_ROWS))
        scored, replicated = _row_by_row(model, trials, rows)
        sampled["log_likelihood"] = {model.name: by_chain("trial_row", scored)}
        sampled["posterior_predictive"] = {model.name: by_chain("trial_row", replicated)}
        observed = trials.totals if trials.is_numeric else trials.failures
        fixed["observed_data"] = {model.name: (("trial_row",), observed[rows])}
        fixed["constant_data"]["trials"] = ("trial_row",), trials.counts[rows]
    return inference_data(sampled, fixed, labels)


def _row_by_row(model: OutcomeModel, trials: Trials, rows: Ints) -> tuple[Any, Any]:
    """Log likelihoods and new outcomes. A number is scored in its own units, whatever scale it was fitted on."""
    from scipy.stats import binom, t

    outputs, random = model.outputs(trials.timed_settings[rows]), np.random.default_rng(0)
    if model.noise is None:
        rates, counts = outputs.clip(LEAST_RATE, 1 - LEAST_RATE), trials.counts[rows]
        return binom.logpmf(trials.failures[rows], counts, rates), random.binomial(counts, rates)
    noise, sizes = model.noise, model.noise.sizes(outputs.mean(axis=0))
    scores, log_jacobians = noise.scale.to_score(trials.totals[rows])
    new = noise.scale.to_value(outputs + sizes * random.standard_t(noise.freedom, outputs.shape))
    return t.logpdf(scores, noise.freedom, outputs, sizes) + log_jacobians, new
