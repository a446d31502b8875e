"""The posterior over one family's table, given its counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.prior import CONCENTRATIONS
from ppltrees.graphs.scores.tables import levels_offered
from ppltrees.tables.encoded import EncodedTable


class TablePosterior(NamedTuple):
    """A mixture, with `weights`, of tables whose rows are Dirichlet: `counts` is (components, settings, states)."""

    weights: Floats
    counts: Floats

    def mean(self) -> Floats:
        return np.tensordot(self.weights, self.counts / self.counts.sum(axis=-1, keepdims=True), axes=1)

    def draw(self, draws: int, random: np.random.Generator) -> Floats:
        chosen = self.counts[np.searchsorted(np.cumsum(self.weights)[:-1], random.random(draws))]
        # In logs, because a gamma variate of tiny shape underflows.
        logs = np.log(random.standard_gamma(chosen + 1)) - random.standard_exponential(chosen.shape) / chosen
        tables = np.exp(logs - logs.max(axis=-1, keepdims=True)) + 1e-300
        return tables / tables.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def cell_indices(sizes: Ints, columns: NDArray[np.int8], variables: Sequence[int]) -> Ints:
    """Each row's position in the joint table of `variables`, the last fastest. `columns` is (variables, rows)."""
    cells = np.zeros(columns.shape[1], dtype=np.int32)
    for variable in variables:
        cells *= int(sizes[variable])
        cells += columns[variable]
    return cells


def family_counts(sizes: Ints, columns: NDArray[np.int8], weights: Ints | Bools, family: Sequence[int]) -> Floats:
    """(settings, states) for `family`, which lists the parents and then the child."""
    counts = np.bincount(cell_indices(sizes, columns, family), weights, int(sizes[list(family)].prod()))
    return counts.reshape(-1, sizes[family[-1]]).astype(np.float64)


def table_prior(table: EncodedTable, child: int, totals: Floats, strengths: Floats | None) -> tuple[Floats, Floats]:
    """Each component's log weight and its pseudo-counts, (components, 1, states). `totals` counts each setting."""
    if strengths is None:
        levels = CONCENTRATIONS[: levels_offered(len(totals), int(totals.sum()))]
        return np.zeros(len(levels)), levels[:, None, None] * table.frequencies[child]
    shares = strengths[: levels_offered(1, int(totals.sum())), None] / len(totals)
    weights = log_evidence(totals, shares * np.ones(len(totals)))
    return weights, shares[..., None] * np.full(table.sizes[child], 1 / table.sizes[child])


def table_posterior(table: EncodedTable, child: int, counts: Floats, strengths: Floats | None) -> TablePosterior:
    log_weights, prior = table_prior(table, child, counts.sum(axis=1), strengths)
    evidence = log_weights + log_evidence(counts, prior).sum(axis=-1)
    weights = np.exp(evidence - evidence.max())
    return TablePosterior(weights / weights.sum(), prior + counts)


def log_evidence(counts: Floats, prior: Floats) -> Floats:
    """The log probability of each row's observations under a Dirichlet prior. States are the last axis."""
    cells = (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)
    return cells - gammaln(counts.sum(axis=-1) + prior.sum(axis=-1)) + gammaln(prior.sum(axis=-1))  # type: ignore[no-any-return]
