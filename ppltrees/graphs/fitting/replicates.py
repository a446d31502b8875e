"""What ArviZ's checks need of any posterior over a table: which rows to score, and new rows like them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

import numpy as np

from ppltrees.base.arrays import Ints
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.draws import Draw, ancestry, by_name, concrete
from ppltrees.tables.dataset import Dataset


def scored_rows(data: Dataset, most: int) -> Ints:
    """Some complete rows. Which ones depends on the table alone, so that two posteriors of it can be compared."""
    complete = np.flatnonzero(~np.any([data.missing(variable) for variable in range(len(data.names))], axis=0))
    return np.sort(np.random.default_rng(0).permutation(complete)[:most])


def row_labels(data: Dataset, rows: Ints, bins: Mapping[str, Domain]) -> tuple[str, list[str]]:
    """The name and labels of the log likelihood's axis.

    Every label is one digest of the cells and of what was set. `arviz.compare` cannot line up repeated labels that
    differ, and so refuses posteriors that read the table differently, with a message that shows the axis's name.
    """
    digest = hashlib.sha256(repr(sorted((name, each.cuts) for name, each in bins.items())).encode())
    for variable in np.argsort(data.names).tolist():
        digest.update(data.columns[variable][rows].tobytes() + data.natural(variable)[rows].tobytes())
    return "row_of_the_same_cells_bins_and_interventions", [digest.hexdigest()[:12]] * len(rows)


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
