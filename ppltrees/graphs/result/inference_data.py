"""A posterior over graphs as ArviZ takes it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.chains import Draws, inference_data
from ppltrees.base.progress import report
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN
from ppltrees.graphs.fitting.fitter import Part
from ppltrees.graphs.fitting.replicates import as_observations, replicate, scored_rows
from ppltrees.graphs.parent_sets import NO_PARENT
from ppltrees.graphs.result.models import Case, Models
from ppltrees.graphs.scores.base import USUAL, Family
from ppltrees.graphs.scores.tables import cell_indices
from ppltrees.scm.mechanisms.table import TablePosterior
from ppltrees.tables.dataset import Dataset

LEAST_EDGE_PROBABILITY = 0.01
# A regression costs about fifty times as much to evaluate as a table.
MOST_ROWS, MOST_CONTINUOUS_CELLS, MOST_REPLICATED_CELLS = 10_000, 20_000, 10_000


def posterior_groups(models: Models, seed: int) -> Any:
    draws, names, fitter = models.draws, models.census.names, models.fits.fitter
    graphs = draws.having(CAUSE, BOTH)

    def by_chain(values: Any, *axes: str) -> Draws:
        return axes, np.reshape(values, (*draws.graphs.shape[:2], *np.shape(values)[1:]))

    pairs = np.argwhere(draws.edge_probabilities >= LEAST_EDGE_PROBABILITY)
    posterior = {"edge_count": by_chain((graphs != NO_PARENT).sum(axis=(1, 2)).astype(float))}
    if len(pairs):
        held = [(graphs[:, effect] == cause).any(axis=-1) for cause, effect in pairs]
        posterior["has_edge"] = by_chain(np.transpose(held).astype(float), "edge")
    labels: dict[str, Any] = {"edge": [f"{names[cause]} -> {names[effect]}" for cause, effect in pairs]}
    most_rows = MOST_ROWS if fitter is None or fitter.data.is_discrete else MOST_CONTINUOUS_CELLS // len(names) + 500
    if fitter is None or not len(rows := scored_rows(fitter.data, most_rows)):
        return inference_data({"posterior": posterior}, labels=labels)
    # Each draw takes the model of the nearest draw that answers questions.
    nearest, random = np.arange(len(graphs)) * len(models.positions) // len(graphs), np.random.default_rng(seed)
    likelihood = _log_likelihoods(models, nearest, fitter.data.take(rows), random)
    labels["replicated_row"] = scored_rows(fitter.data, min(MOST_REPLICATED_CELLS // len(names) + 1, 1000))
    some, usual = fitter.data.take(labels["replicated_row"]), models.under(frozenset(), None)
    replicas = [replicate(usual[at], some, random) for at in nearest.tolist()]
    groups = {
        "posterior": posterior,
        "log_likelihood": {"rows": by_chain(likelihood, "observation")},
        "posterior_predictive": {name: by_chain([each[name] for each in replicas], "replicated_row") for name in names},
    }
    observed = {name: (("replicated_row",), column) for name, column in zip(names, some.columns, strict=True)}
    return inference_data(groups, {"observed_data": observed}, labels)


def _log_likelihoods(models: Models, nearest: Ints, data: Dataset, random: np.random.Generator) -> Floats:
    """(draws, observations), under each draw's graph and a draw of its mechanisms."""
    total, case_of = np.zeros((len(nearest), data.rows)), models.case_of[nearest]
    for number, case in enumerate(models.cases):
        report("Scoring the rows", number, len(models.cases))
        draws = np.flatnonzero(case_of[:, case.family.child] == number)
        for part, conditions in _pieces(models, case):
            child, parents = part.family
            rows = np.flatnonzero(np.isin(data.conditions.of_row, conditions) & data.natural(child))
            if not len(rows):
                continue
            *causes, values = cells = [data.columns[each][rows] for each in (*parents, child)]
            if isinstance(posterior := models.fits[part], TablePosterior):
                tables = np.log(posterior.tables(len(draws), (), random).reshape(len(draws), -1))
                total[np.ix_(draws, rows)] += tables[:, cell_indices(data.sizes[[*parents, child]], cells)]
            else:
                total[np.ix_(draws, rows)] += [posterior.draw(random).log_prob(values, causes) for _ in draws]
    return as_observations(total, data.set_by, data)


def _pieces(models: Models, case: Case) -> Iterator[tuple[Part, list[int]]]:
    """The fits that between them cover every row, each with the conditions that it holds in."""
    conditions, set_by = defaultdict(list), models.census.set_by
    for condition, regime in enumerate(models.regimes[case.family.child].tolist()):
        forced = [parent for parent in case.having(HIDDEN, BOTH) if set_by[condition, parent]]
        if regime != USUAL or len(forced) > 1:
            part = case.changed_in(condition, regime)
        elif forced and forced[0] in case.having(HIDDEN):
            others = tuple(parent for parent in case.family.parents if parent != forced[0])
            part = case.when_set(forced[0])._replace(family=Family(case.family.child, others))
        else:
            part = case.when_set(forced[0]) if forced else case.usual
        conditions[part].append(condition)
    return iter(conditions.items())
