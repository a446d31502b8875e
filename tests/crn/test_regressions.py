"""The additive statistics against plain least squares on the rows themselves."""

import numpy as np
import pytest

from ppltrees.crn.relational.additive import statistics
from ppltrees.crn.relational.additive.expansion import of_numbers, of_states
from ppltrees.crn.relational.additive.least_squares import NUMBER_FLOOR, STATE_FLOOR
from ppltrees.crn.relational.additive.regressions import Regressions
from ppltrees.crn.relational.inputs import MOST_SAMPLED_ROWS, inputs_of
from ppltrees.scm.domain import NUMBERS, Domain
from ppltrees.scm.interventions import Intervention, soft
from ppltrees.tables.dataset import Conditions, Dataset

NAMES = tuple("abcde")
CONDITIONS = Intervention(), Intervention.setting("a"), Intervention.setting("c"), soft("c"), soft()
NOTHING = np.zeros((5, 5), dtype=bool)


def table(rows=900, seed=0):
    """a -> c <- b, and a -> d <- b. b and d have three states, e is noise, and the last condition shifts c."""
    random = np.random.default_rng(seed)
    of_row = random.choice(5, rows, p=[0.5, 0.15, 0.1, 0.1, 0.15])
    a, e, noise = random.normal(size=(3, rows))
    b = random.integers(3, size=rows)
    c = np.where(of_row == 2, noise, 0.6 * a + 0.5 * (b == 1) + noise + 2 * (of_row == 3) + 1.5 * (of_row == 4))
    d = np.digitize(a + (b == 2) + random.logistic(size=rows), [-0.5, 1])
    b[random.random(rows) < 0.1], e[random.random(rows) < 0.1] = -1, np.nan
    states = Domain((0, 1, 2))
    conditions = Conditions(tuple("01234"), CONDITIONS, of_row)
    return Dataset(NAMES, (NUMBERS, states, NUMBERS, states, NUMBERS), (a, b, c, d, e), conditions)


@pytest.fixture(scope="module")
def sample():
    return inputs_of(table(), False, True, True).sample


def lines(sample, variable):
    expansion = (of_numbers if sample.continuous[variable] else of_states)(sample.columns[variable])
    return expansion.features[: expansion.linear]


def residuals(outputs, columns):
    return outputs - np.linalg.lstsq(columns.T, outputs.T)[0].T @ columns


@pytest.mark.parametrize(("child", "causes"), [(2, []), (2, [1]), (2, [0, 1]), (3, [1]), (3, [0, 1])])
def test_each_lines_gain_is_the_likelihood_ratio_given_the_other_causes(sample, child, causes):
    guess, of_row = NOTHING.copy(), np.repeat(np.arange(5), np.diff(sample.bounds))
    guess[causes, child] = True
    found, _, of_variables = Regressions(sample).measure(guess, NOTHING, sample.soft)
    on_second_scale = of_variables[child, statistics.SCALE_GAIN] > 0
    outputs = of_numbers(sample.columns[child]).features[1:2] if on_second_scale else lines(sample, child)
    rows = ~sample.forced[child] & ((sample.columns[1] >= 0) | (1 not in causes))
    intercepts = np.vstack([np.ones(len(rows)), of_row == 3][: 1 + (child == 2)])
    outputs, freedom = outputs[:, rows], rows.sum() - len(intercepts)
    floor = freedom * (NUMBER_FLOOR if child == 2 else STATE_FLOOR) * np.eye(len(outputs))

    def log_spread(variables):
        left = residuals(outputs, np.vstack([intercepts, *(lines(sample, each) for each in variables)])[:, rows])
        return np.linalg.slogdet(left @ left.T + floor)[1] / 2

    for other in {0, 1, 4}:
        rest, chance = [each for each in causes if each != other], len(lines(sample, other)) * len(outputs) / 2
        expected = freedom * (log_spread(rest) - log_spread([*rest, other]))
        # The statistic counts a few rows fewer, for the weights that were fitted.
        assert found[other, child, statistics.LINE] + chance == pytest.approx(expected, rel=0.01, abs=0.002)


def test_a_conditions_mean_is_tested_against_the_other_usual_rows(sample):
    guess, of_row = NOTHING.copy(), np.repeat(np.arange(5), np.diff(sample.bounds))
    guess[0, 2] = True
    found = Regressions(sample).measure(guess, NOTHING, sample.soft).conditions[:, 2]
    rows = of_row != 2
    (left,) = residuals(lines(sample, 2)[:, rows], np.vstack([of_row == 3, of_row != 3, lines(sample, 0)])[:, rows])
    own, rest = left[of_row[rows] == 4], left[of_row[rows] < 2]
    chi_square = (own.mean() - rest.mean()) ** 2 / (1 / len(own) + 1 / len(rest)) / left.var()
    assert found[4, statistics.MEAN] == pytest.approx((chi_square - 1) / 2, rel=0.01)
    assert abs(found[2, statistics.FOLLOWS]) < 3 < found[1, statistics.FOLLOWS]


@pytest.mark.parametrize("hidden", [False, True])
def test_set_rows_and_noise_tell_a_cause_from_a_hidden_one(hidden):
    random = np.random.default_rng(1)
    of_row, (common, chosen, noise) = random.integers(2, size=2000), random.normal(size=(3, 2000))
    a = np.where(of_row, chosen, common)
    conditions = Conditions(("", "a"), CONDITIONS[:2], of_row)
    data = Dataset(NAMES[:2], (NUMBERS,) * 2, (a, (common if hidden else a) + noise), conditions)
    sample = inputs_of(data, False, True, True).sample
    found = Regressions(sample).measure(NOTHING[:2, :2], NOTHING[:2, :2], sample.soft).pairs[0, 1]
    of_cause = found[[statistics.LINE_GIVEN_NOISE, statistics.SET_LINE, statistics.SET_GAIN]]
    assert found[statistics.SET_ROWS] == of_row.sum()
    assert (of_cause < 5).all() if hidden else (of_cause > 100).all()
    assert found[statistics.NOISE_GIVEN_VALUE] > 50 if hidden else found[statistics.NOISE_GIVEN_VALUE] < 5


def test_a_product_of_the_causes_is_not_credited_to_a_variable_that_shares_it():
    a, b, *noises = np.random.default_rng(2).normal(size=(4, 3000))
    columns = a, b, a + b + a * b + noises[0], a * b + noises[1]
    data = Dataset(NAMES[:4], (NUMBERS,) * 4, columns, Conditions.throughout(3000, "", Intervention()))
    sample, guess = inputs_of(data, False, True, True).sample, NOTHING[:4, :4].copy()
    assert Regressions(sample).measure(guess, guess, sample.soft).pairs[3, 2, statistics.LINE] > 100
    guess[:2, 2] = True
    assert Regressions(sample).measure(guess, NOTHING[:4, :4], sample.soft).pairs[3, 2, statistics.LINE] < 5


def test_features_are_standardised_and_zero_where_a_cell_is_missing():
    data = table()
    for variable, expand in ((1, of_states), (4, of_numbers)):
        features, missing = expand(data.columns[variable]).features, data.missing(variable)
        # A number's second scale is nearly its first, and is left so.
        apart = np.delete(features, [1] * (variable == 4), axis=0)[:, ~missing]
        assert not features[:, missing].any()
        assert apart.mean(axis=1) == pytest.approx(0, abs=1e-9)
        np.testing.assert_allclose(np.cov(apart, bias=True), np.eye(len(apart)), atol=1e-9)


def test_a_long_table_gives_up_the_rows_of_its_largest_conditions():
    data = table(rows=26_000)
    kept, sizes = np.diff(inputs_of(data, False, True, True).sample.bounds), data.conditions.sizes
    assert 0.94 * MOST_SAMPLED_ROWS < kept.sum() <= MOST_SAMPLED_ROWS
    assert np.array_equal(kept, np.minimum(sizes, kept.max()))
