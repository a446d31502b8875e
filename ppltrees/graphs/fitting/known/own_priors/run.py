"""The posterior under a user's priors, as draws of each variable."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.graphs.fitting.known.own_priors.likelihood import Likelihood
from ppltrees.graphs.fitting.known.own_priors.samplers import CHAINS, Posterior
from ppltrees.scm.mechanisms.base import Mechanism
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.regression import Regression
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.program import isolated
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset


class Drawn(NamedTuple):
    """`parameters` has each Pyro site's draws, (chains, draws, ...)."""

    variables: dict[str, list[Variable]]
    parameters: dict[str, Floats]
    divergent: float


def sample_with_priors(
    data: Dataset,
    variables: Sequence[Variable],
    program: Callable[[], Mapping[str, Mechanism]],
    sampler: str,
    draws: int,
    random: np.random.Generator,
) -> Drawn:
    """`program` samples the parameters at Pyro sites, and returns the mechanism of each of the `variables`."""
    likelihood = Likelihood(data, variables)

    def model() -> None:
        pyro.factor("rows", likelihood(program()))

    with isolated(random):
        for name, mechanism in program().items():
            if mechanism.noiseless:
                raise InputError(f"{name!r} has no noise, so the rows have no likelihood; give it a small one")
        posterior, has_latents = Posterior(model), any(each.latent for each in variables)
        sites, divergent = (posterior.svi if sampler == "svi" else posterior.nuts)(draws, has_latents)
        found: dict[str, list[Variable]] = {each.name: [] for each in variables}
        for values in zip(*sites.values(), strict=True):
            with torch.no_grad(), pyro.condition(data=dict(zip(sites, values, strict=True))):
                mechanisms = program()
            for each in variables:
                found[each.name].append(replace(each, mechanism=_detached(mechanisms[each.name])))
    parameters = {name: each.double().numpy().reshape(CHAINS, -1, *each.shape[1:]) for name, each in sites.items()}
    return Drawn(found, parameters, divergent)


def _detached(mechanism: Any) -> Mechanism:
    """With NumPy's arrays in place of tensors."""
    if isinstance(mechanism, Table):
        cells = np.asarray(mechanism.cells, dtype=np.float64)
        return Table(cells / cells.sum(axis=-1, keepdims=True))
    predictor = replace(mechanism.predictor, weights=np.asarray(mechanism.predictor.weights, dtype=np.float64))
    return Logits(predictor) if isinstance(mechanism, Logits) else Regression(predictor, float(mechanism.noise))
