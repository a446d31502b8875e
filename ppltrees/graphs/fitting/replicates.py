"""What ArviZ's checks need of any posterior over a table: which rows to score, and new rows like them."""

from __future__ import annotations

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.domain import Codes
from ppltrees.scm.draws import Draw, ancestry, by_name, concrete
from ppltrees.tables.dataset import Dataset


def scored_rows(data: Dataset, most: int) -> Ints:
    """Some complete rows. Which ones depends on the table alone, so that two posteriors of it can be compared."""
    complete = np.flatnonzero(~np.any([data.missing(variable) for variable in range(len(data.names))], axis=0))
    return np.sort(np.random.default_rng(0).permutation(complete)[:most])


def as_observations(followed: Floats, chosen: Floats, data: Dataset) -> Floats:
    """Log likelihoods, (draws, rows), of the cells that followed their causes and of those that were set.

    Every cell is scored, so any two posteriors of a table score the same ones. A row's set cells are an observation
    apart, which makes `arviz.compare` refuse posteriors that disagree on how many rows were interventions.
    """
    any_set = np.asarray(data.set_by.any(axis=1))[data.conditions.of_row]
    return np.hstack([followed + chosen * ~any_set, np.broadcast_to(chosen, followed.shape)[:, any_set]])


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
