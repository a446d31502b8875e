"""From what a user gives as a variable's prior to a Pyro program that samples its mechanism."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch.distributions import Distribution, constraints

from ppltrees.base.errors import InputError, unknown_name
from ppltrees.graphs.fitting.known.sums import LOG_ODDS_SPREAD, features, placed, plain_terms
from ppltrees.scm.domain import Domain
from ppltrees.scm.mechanisms.base import Mechanism, check_table_size
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.predictor import Predictor
from ppltrees.scm.mechanisms.regression import Regression
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

# Samples its parameters at Pyro sites, and returns a mechanism that holds them as tensors.
Program = Callable[[], Mechanism]


def suits(prior: Any, variable: Variable, domains: Mapping[str, Domain]) -> bool:
    """Whether a prior that was given for all variables is one for this."""
    if not isinstance(prior, Distribution):
        return True
    tabular = all(domains[name].is_discrete for name in (*variable.parents, variable.name))
    if _is_over_probabilities(prior):
        return tabular and variable.domain.size == math.prod(prior.event_shape or (2,))
    return not tabular and bool(variable.parents)


def program_for(variable: Variable, prior: Any, domains: Mapping[str, Domain], data: Dataset) -> Program:
    """With no `prior`, a table's rows are uniform, and a weight may move the outcome by its whole spread."""
    name, shape = variable.name, [domains[each].size for each in (*variable.parents, variable.name)]
    if prior is None and variable.latent and not variable.parents and not variable.domain.is_discrete:
        return lambda: Regression(Predictor((), np.zeros((1, 1))), 1.0)
    if prior is None and all(shape):
        prior = dist.Dirichlet(torch.ones(shape[-1], dtype=torch.float64))
    if (
        prior is None
        or isinstance(prior, Mapping)
        or (isinstance(prior, Distribution) and not _is_over_probabilities(prior))
    ):
        return _SumProgram(
            variable, dict.fromkeys(variable.parents, prior) if not isinstance(prior, Mapping) else prior, domains, data
        )
    if not callable(prior):
        raise InputError(
            f"the prior of {name!r} must be a Pyro distribution, a mapping from its parents to distributions, "
            f"or a function that samples its table, not {prior!r}"
        )
    check_table_size(name, shape)
    rows = math.prod(shape[:-1])
    if isinstance(prior, Distribution):
        if math.prod(prior.event_shape or (2,)) != shape[-1] or math.prod(prior.batch_shape) not in (1, rows):
            raise InputError(
                f"the prior of {name!r} does not fit its table, which has {rows} rows of {shape[-1]} states"
            )
        every_row: Any = prior.expand(shape[:-1]) if math.prod(prior.batch_shape) == 1 else prior
        return lambda: _table(
            variable, pyro.sample(f"table:{name}", every_row.to_event(len(every_row.batch_shape))), shape
        )
    return lambda: _table(variable, prior(), shape)


def _is_over_probabilities(prior: Distribution) -> bool:
    support: Any = prior.support
    lower, upper = (torch.as_tensor(getattr(support, end, math.nan)) for end in ("lower_bound", "upper_bound"))
    return support is constraints.simplex or bool((lower >= 0).all() and (upper <= 1).all())


def _table(variable: Variable, sampled: Any, shape: Sequence[int]) -> Table:
    """From whole rows, or from P(on) for each."""
    cells: Any = torch.as_tensor(sampled).double()
    if shape[-1] == 2 and cells.numel() == math.prod(shape[:-1]):
        cells = torch.stack([cells, 1 - cells] if variable.domain.on_state == 0 else [1 - cells, cells], dim=-1)
    if cells.numel() != math.prod(shape) or not ((cells >= 0) & (cells <= 1)).all():
        raise InputError(f"the prior of {variable.name!r} must give probabilities for a table of shape {tuple(shape)}")
    return Table(cells.reshape(tuple(shape)))


class _SumProgram:
    """A regression or logits. `priors` is by parent, "intercept" and "noise", in the columns' own units."""

    def __init__(
        self, variable: Variable, priors: Mapping[str, Any], domains: Mapping[str, Domain], data: Dataset
    ) -> None:
        self.variable, self.priors = variable, priors
        parts = [*variable.parents, "intercept", *(() if variable.domain.is_discrete else ("noise",))]
        for part, prior in priors.items():
            if part not in parts:
                raise unknown_name("part", part, parts, f"in the prior of {variable.name!r}")
            if not isinstance(prior, Distribution | None):
                raise InputError(
                    f"the prior on {part!r} for {variable.name!r} must be a Pyro distribution, not {prior!r}"
                )
        self.terms = placed(
            [term for name in variable.parents for term in plain_terms(name, domains[name])], variable.parents
        )
        self.moments = {name: _moments(name, domains[name], data) for name in (*variable.parents, variable.name)}

    def __call__(self) -> Mechanism:
        name, domain = self.variable.name, self.variable.domain
        outputs = max(domain.size - 1, 1)
        centre, spread = (0.0, LOG_ODDS_SPREAD) if domain.is_discrete else (each.item() for each in self.moments[name])
        slopes, offset = [], torch.zeros(outputs, dtype=torch.float64)
        for parent in self.variable.parents:
            means, deviations = self.moments[parent]
            prior = self.priors.get(parent) or dist.Normal(
                0.0, (spread / deviations)[:, None] if outputs > 1 else (spread / deviations).squeeze()
            )
            slopes.append(_sampled(f"weight:{name}:{parent}", prior, (len(means), outputs)))
            offset = offset + means @ slopes[-1]
        if self.priors.get("intercept") is None:  # The default is on the mean output, which the slopes do not move.
            intercept = (
                _sampled(f"mean:{name}", dist.Normal(torch.tensor(centre).double(), 10 * spread), (1, outputs)) - offset
            )
        else:
            intercept = _sampled(f"intercept:{name}", self.priors["intercept"], (1, outputs))
        weights: Any = torch.cat([intercept, *slopes])
        if domain.is_discrete:
            logits = (
                [weights, torch.zeros(len(weights), 1)]
                if domain.on_state == 0
                else [torch.zeros(len(weights), 1), weights]
            )
            return Logits(Predictor(self.terms, torch.cat(logits, dim=1)))  # type: ignore[arg-type]
        noise: Any = _sampled(
            f"noise:{name}", self.priors.get("noise") or dist.HalfNormal(torch.tensor(2 * spread).double()), ()
        )
        return Regression(Predictor(self.terms, weights), noise)


def _sampled(site: str, prior: Any, shape: tuple[int, ...]) -> torch.Tensor:
    """A site with no needless axis, whose value comes back in this shape."""
    plain = tuple(size for size in shape if size > 1)
    try:
        spread = (
            prior
            if math.prod(prior.shape()) == math.prod(shape)
            else prior.expand(shape if len(prior.shape()) > 1 else plain)
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"the prior of {site!r} has shape {tuple(prior.shape())}, and needs {plain}") from error
    return pyro.sample(site, spread.to_event(len(spread.batch_shape))).double().reshape(shape)


def _moments(name: str, domain: Domain, data: Dataset) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and deviation of each plain feature. A latent variable's are taken to be standard."""
    terms = plain_terms(name, domain)
    if name not in data.names:
        return torch.zeros(len(terms)).double(), torch.ones(len(terms)).double()
    column = data.columns[at := data.names.index(name)][~data.missing(at)]
    matrix = features(terms, {name: column}, len(column))[:, 1:]
    return torch.tensor(matrix.mean(axis=0)), torch.tensor(
        np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), 1.0)
    )
