import numpy as np
import pytest
from scipy.special import gammaln, xlogy

from ppltrees.crn.relational import evidence
from ppltrees.crn.relational.packing import pack

STATES = [2, 3, 4, 2, 5]


def messy_table(rows):
    random = np.random.default_rng(rows)
    codes = random.integers(STATES, size=(rows, 5))
    codes[:, 2] = np.where(random.random(rows) < 0.6, codes[:, 0] + codes[:, 1], codes[:, 2])
    codes[random.random(codes.shape) < 0.1] = -1
    return codes, random.random(codes.shape) < 0.2


def by_counting(codes, intervened, cause_codes, effect, given):
    """The statistics from a dense table of counts, (context, cause, effect)."""
    columns = np.column_stack([codes[:, given], cause_codes, codes[:, effect]])
    usable = (columns >= 0).all(axis=1) & ~intervened[:, effect]
    counts = np.zeros(columns.max(axis=0) + 1)
    np.add.at(counts, tuple(columns[usable].T), 1)
    counts = counts.reshape(-1, *counts.shape[-2:])
    without = counts.sum(axis=1, keepdims=True)

    def log_marginal(table, cell):
        row = cell * table.shape[-1]
        return (gammaln(table + cell) - gammaln(cell)).sum() - (gammaln(table.sum(-1) + row) - gammaln(row)).sum()

    def entropy(table):
        return xlogy(table.sum(-1), table.sum(-1)).sum() - xlogy(table, table).sum()

    def factor(strength):
        return log_marginal(counts, strength / counts.size) - log_marginal(without, strength / without.size)

    seen = [np.maximum((counts.sum(axis) > 0).sum(1) - 1, 0) for axis in (1, 2)]
    return {
        evidence.INFORMATION: entropy(without) - entropy(counts),
        evidence.SHARP_FACTOR: factor(evidence.SHARP_STRENGTH),
        evidence.SMOOTH_FACTOR: factor(evidence.SMOOTH_STRENGTH),
        evidence.JEFFREYS_FACTOR: log_marginal(counts, 0.5) - log_marginal(without, 0.5),
        evidence.FREEDOM: seen[0] @ seen[1],
        evidence.ROWS: usable.sum(),
        evidence.EFFECT_ENTROPY: entropy(counts),
        evidence.CAUSE_ENTROPY: entropy(counts.sum(-1)),
    }


def agree(found, expected):
    assert found[list(expected)] == pytest.approx(list(expected.values()), abs=1e-4)


@pytest.mark.parametrize("rows", [130, 30_000])
def test_marginal_statistics_match_dense_counts(rows):
    codes, intervened = messy_table(rows)
    found = np.zeros((3, 5, 5, evidence.STATISTICS))
    evidence.marginal_evidence(*pack(codes, intervened), np.arange(5), found)
    kinds = codes, intervened.astype(int), np.where(intervened, codes, -1)
    for kind, cause, effect in np.ndindex(3, 5, 5):
        if cause != effect:
            agree(found[kind, cause, effect], by_counting(codes, intervened, kinds[kind][:, cause], effect, []))


@pytest.mark.parametrize("rows", [130, 30_000])
def test_each_cause_is_measured_given_the_other_parents(rows):
    codes, intervened = messy_table(rows)
    table, marginal = pack(codes, intervened), np.zeros((3, 5, 5, evidence.STATISTICS))
    evidence.marginal_evidence(*table, np.arange(5), marginal)
    found, chosen, random = marginal[0], np.zeros((5, 5), dtype=bool), np.random.default_rng(0)
    for _ in range(4):
        odds = random.normal(size=(5, 5)).astype(np.float32)
        evidence.conditional_evidence(*table, np.arange(5), odds, 0.0, chosen, found)
        assert np.array_equal(chosen, (odds > 0) & ~np.eye(5, dtype=bool))
        for cause, effect in np.argwhere(~np.eye(5, dtype=bool)):
            given = [parent for parent in np.flatnonzero(chosen[:, effect]) if parent != cause]
            agree(found[cause, effect], by_counting(codes, intervened, codes[:, cause], effect, given))


def test_an_oversized_family_loses_its_tied_parents_together():
    codes = np.random.default_rng(0).integers(2, size=(200, 12))
    odds, chosen = np.full((12, 12), -9, dtype=np.float32), np.zeros((12, 12), dtype=bool)
    odds[1:, 0] = [5, 5] + [2] * 9
    table = pack(codes, np.zeros_like(codes, dtype=bool))
    evidence.conditional_evidence(*table, np.arange(12), odds, 0.0, chosen, np.zeros((12, 12, evidence.STATISTICS)))
    assert np.flatnonzero(chosen[:, 0]).tolist() == [1, 2]
