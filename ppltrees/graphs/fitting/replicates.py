"""What ArviZ's checks need of any posterior over a table: which rows to score, and new rows like them."""

from __future__ import annotations

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.scm.domain import Codes
from ppltrees.scm.draws import Draw, ancestry, by_name, concrete
from ppltrees.tables.dataset import Dataset


def scored_rows(data: Dataset, most: int) -> Ints:
    """Some complete rows. Which ones depends on the table alone, so that two posteriors of it can be compared."""
    complete = np.flatnonzero(~np.any([data.missing(variable) for variable in range(len(data.names))], axis=0))
    return np.sort(np.random.default_rng(0).permutation(complete)[:most])


def as_observations(modelled: Floats, left_out: Bools, data: Dataset) -> Floats:
    """Log likelihoods, (draws, observations), from those of the cells that a model explains, (draws, rows).

    The cells that it leaves out, (conditions, variables), are scored here, so any two posteriors of a table score the
    same cells, and set ones alike. A row's set cells are an observation apart, which makes `arviz.compare` refuse
    posteriors that disagree on how many rows were interventions.
    """
    others, random = np.zeros_like(modelled), np.random.default_rng(0)
    for condition, variable in np.argwhere(left_out).tolist():
        if len(rows := np.flatnonzero(data.conditions.of_row == condition)):
            others[:, rows] += _by_their_spread(data, variable, rows, len(modelled), random)
    any_set = np.asarray(data.set_by.any(axis=1))[data.conditions.of_row]
    return np.hstack([modelled + others * ~any_set, others[:, any_set]])


def _by_their_spread(data: Dataset, variable: int, rows: Ints, draws: int, random: np.random.Generator) -> Floats:
    """The spread is drawn from its posterior, since ArviZ cannot weigh an observation that every draw scores alike."""
    column = data.columns[variable]
    cells = column[rows]
    if data.sizes[variable]:
        counts = np.bincount(cells, minlength=data.sizes[variable] + 1)  # With room for a state never seen.
        return np.log(random.dirichlet(counts + 1 / len(counts), draws)[:, cells])
    spread = max(cells.std(), column.std() / 100, 1e-300)
    deviations = spread * np.sqrt(len(rows) / random.chisquare(len(rows), (draws, 1)))
    means = random.normal(cells.mean(), deviations / np.sqrt(len(rows)))
    return np.asarray(-(((cells - means) / deviations) ** 2) / 2 - np.log(deviations * np.sqrt(2 * np.pi)))


def replicate(draw: Draw, data: Dataset, random: np.random.Generator) -> dict[str, Codes]:
    """New rows from the same experiment: a cell that was set keeps its value."""
    columns, named = dict[str, Codes](), by_name(concrete(draw, random))
    for each in ancestry(named, named):
        drawn = each.known_mechanism().quantile(random.random(data.rows), [columns[name] for name in each.parents])
        if each.name in data.names:
            at = data.names.index(each.name)
            drawn = np.where(data.natural(at), drawn, data.columns[at]).astype(data.columns[at].dtype)
        columns[each.name] = drawn
    return columns
