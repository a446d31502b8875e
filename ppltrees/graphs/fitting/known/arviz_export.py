"""A fit as ArviZ's groups: the posterior, each row's log likelihood, and replicated rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Draws, inference_data
from ppltrees.base.progress import report
from ppltrees.graphs.fitting.known.effects import Contrast
from ppltrees.graphs.fitting.known.families import usual_rows
from ppltrees.graphs.fitting.replicates import as_observations, replicate, scored_rows
from ppltrees.scm.draws import Draw, ancestry, by_name, concrete
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.regression import Regression
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.queries.batches import is_noiseless
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

DRAWS, MOST_ROWS, MOST_REPLICATED_CELLS = 400, 10_000, 2 * 10**7
# The natural value of a variable that was set is averaged over this many of its quantiles.
QUANTILES = 24


def fixed_draws(
    draws: Sequence[Draw], parameters: Mapping[str, Floats]
) -> tuple[dict[str, list[Variable]], dict[str, Floats]]:
    """DRAWS draws, evenly spaced within each chain, with every parameter drawn."""
    random, places = np.random.default_rng(0), np.arange(DRAWS)
    chosen = [concrete(draws[at], random) for at in (places * len(draws) // DRAWS).tolist()]
    versions = {each[0].name: list(each) for each in zip(*chosen, strict=True)}
    flat = {name: each.reshape(-1, *each.shape[2:]) for name, each in parameters.items()}
    return versions, {name: each[places * len(each) // DRAWS] for name, each in flat.items()}


def groups_for_arviz(
    draws: Sequence[Draw],
    contrasts: Sequence[Contrast],
    effect_draws: Callable[[Contrast, int], Floats],
    parameters: Mapping[str, Floats],
    data: Dataset | None,
    chains: int,
) -> Any:
    def by_chain(values: Any, *axes: str) -> Draws:
        return axes, np.reshape(values, (chains, DRAWS // chains, *np.shape(values)[1:]))

    arrays = {**_mechanism_parameters(draws), **parameters}
    posterior = {
        name: by_chain(each, *(f"{name} axis {at}" for at in range(each.ndim - 1))) for name, each in arrays.items()
    }
    if contrasts:
        posterior = {
            "effect": by_chain(np.column_stack([effect_draws(each, DRAWS) for each in contrasts]), "edge"),
            **posterior,
        }
    labels: dict[str, Any] = {"edge": [f"{each.cause} ({each.change}) -> {each.outcome}" for each in contrasts]}
    if data is None or not len(rows := scored_rows(data, MOST_ROWS)):
        return inference_data({"posterior": posterior}, labels=labels)
    labels["replicated_row"] = scored_rows(data, min(MOST_ROWS, MOST_REPLICATED_CELLS // DRAWS // len(data.names)))
    some, random = data.take(labels["replicated_row"]), np.random.default_rng(0)
    replicas = [replicate(draw, some, random) for draw in draws]
    groups = {
        "posterior": posterior,
        "log_likelihood": {"rows": by_chain(_log_likelihoods(draws, data.take(rows)), "observation")},
        "posterior_predictive": {
            name: by_chain([each[name] for each in replicas], "replicated_row") for name in data.names
        },
    }
    observed = {name: (("replicated_row",), column) for name, column in zip(data.names, some.columns, strict=True)}
    return inference_data(groups, {"observed_data": observed}, labels)


def _mechanism_parameters(draws: Sequence[Draw]) -> dict[str, Floats]:
    """Of the variables with no latent parent. The others' mean nothing alone."""
    latent, found = {each.name for each in draws[0] if each.latent}, dict[str, Any]()
    for versions in zip(*draws, strict=True):
        name, mechanisms = versions[0].name, [each.mechanism for each in versions]
        if not latent.isdisjoint((name, *versions[0].parents)):
            continue
        tables = [each.cells for each in mechanisms if isinstance(each, Table)]
        weights = [each.predictor.weights for each in mechanisms if isinstance(each, Regression | Logits)]
        noises = [each.noise for each in mechanisms if isinstance(each, Regression)]
        for part, values in (("table", tables), ("weights", weights), ("noise", noises)):
            if len(values) == len(draws) and len(set(map(np.shape, values))) == 1:
                found[f"{part}:{name}"] = np.array(values)
    return found


def _log_likelihoods(draws: Sequence[Draw], data: Dataset) -> Floats:
    """(draws, rows). A cell that was set is scored too, as `discover` scores it."""
    import torch

    from ppltrees.graphs.fitting.known.own_priors.likelihood import Likelihood

    named = by_name(draws[0])
    ordered = ancestry(named, named)
    derived = {each.name for each in ordered if each.latent and is_noiseless(each)}
    derived |= {each.name for each in ordered if not derived.isdisjoint(each.parents)}
    naturals = {parent for name in derived for parent in named[name].parents if named[parent].latent}
    derived |= naturals | {each.name for each in ordered if not naturals.isdisjoint(each.parents)}
    likelihood = Likelihood(data, [each for each in ordered if each.name not in derived])
    total = np.zeros((len(draws), data.rows))
    for done, draw in enumerate(map(by_name, draws)):
        report("Scoring the rows", done, len(draws))
        with torch.no_grad():
            total[done] += likelihood.by_row({name: each.known_mechanism() for name, each in draw.items()})
        if derived:
            total[done] += _with_natural_values([draw[each.name] for each in ordered if each.name in derived], data)
    changed = [
        [name in done.changes or done.unknown_targets for name in data.names] for done in data.conditions.interventions
    ]
    return as_observations(total, np.array(changed), data)


def _with_natural_values(variables: Sequence[Variable], data: Dataset) -> Floats:
    """For variables that copy a natural value, which is seen unless they were set."""
    copies = {
        each.parents[0]: each.name
        for each in variables
        if not each.latent and each.parents == (f"natural {each.name}",)
    }
    values, random = (
        {name: column[:, None] for name, column in zip(data.names, data.columns, strict=True)},
        np.random.default_rng(0),
    )
    logs = np.zeros((data.rows, 1))
    for each in (each for each in variables if each.name not in copies.values()):
        mechanism, parents = each.known_mechanism(), [values[name] for name in each.parents]
        if (column := copies.get(each.name, each.name)) not in data.names:
            values[each.name] = mechanism.quantile(np.full((1, 1), 0.5), parents)
            continue
        seen = (data.natural(data.names.index(column)) & usual_rows(data, [column]))[:, None]
        logs = logs + np.where(seen, mechanism.log_prob(values[column], parents), 0.0)
        if each.latent:
            levels = (random.permutation(QUANTILES)[None] + 0.5) / QUANTILES
            values[each.name] = (
                values[column] if seen.all() else np.where(seen, values[column], mechanism.quantile(levels, parents))
            )
    return np.asarray(logsumexp(logs, axis=1) - np.log(logs.shape[1]))
