"""Each kind's NumPy methods, its Pyro distribution and its posterior must describe the same thing."""

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import stats

import ppltrees as pt
from ppltrees.scm.mechanisms.logits import Logits, LogitsPosterior
from ppltrees.scm.mechanisms.predictor import Curve, Predictor
from ppltrees.scm.mechanisms.regression import Regression, RegressionPosterior, Scale
from ppltrees.scm.mechanisms.table import Table, TablePosterior

RANDOM = np.random.default_rng(0)
BENT = Curve(0, np.array([-1.0, 0.0, 2.0]), RANDOM.normal(size=(3, 2)))
STEP = Curve(1, np.array([0.0, 1.0]), RANDOM.normal(size=(2, 2)))
TERMS = ((BENT,), (BENT, STEP))
SKEWED = Scale(np.array([-1.0, 0.0, 1.0]), np.array([0.0, 1.0, 5.0]))
MECHANISMS = {
    "table": Table(RANDOM.dirichlet(np.ones(3), (3, 2))),
    "logits": Logits(Predictor(TERMS, RANDOM.normal(size=(5, 3)))),
    "regression": Regression(Predictor(TERMS, RANDOM.normal(size=(5, 1))), 0.7),
    "scaled": Regression(Predictor(TERMS, RANDOM.normal(size=(5, 1)) / 3), 0.7, SKEWED),
}
POSTERIORS = {
    "table": TablePosterior(
        np.array([0.3, 0.7]), np.array([[1.0] * 3, [2.0] * 3]), RANDOM.integers(9, size=(3, 2, 3)) * 1.0
    ),
    "logits": LogitsPosterior(
        MECHANISMS["logits"], RANDOM.normal(size=(5, 2)), np.full((2, 2), 0.2), RANDOM.normal(size=(3, 2))
    ),
    "regression": RegressionPosterior(MECHANISMS["regression"], RANDOM.normal(size=(5, 3)) / 4, 12.0),
}
PARENTS = [np.array(2), np.array(1)]


@pytest.mark.parametrize("kind", MECHANISMS)
def test_numpy_and_pyro_agree(kind):
    mechanism, levels = MECHANISMS[kind], (np.arange(4000) + 0.5) / 4000
    distribution = mechanism.distribution([torch.tensor(parent) for parent in PARENTS])
    values = mechanism.quantile(levels, PARENTS)
    assert distribution.log_prob(torch.tensor(values)).numpy() == pytest.approx(mechanism.log_prob(values, PARENTS))
    with poutine.seed(rng_seed=0):
        assert stats.ks_2samp(distribution.sample((4000,)).numpy(), values).statistic < 0.03
    if isinstance(mechanism, Regression):
        assert mechanism.level_of(values, PARENTS) == pytest.approx(levels)
        grid = np.linspace(-20, 30, 200_001)
        assert np.trapezoid(np.exp(mechanism.log_prob(grid, PARENTS)), grid) == pytest.approx(1, abs=1e-3)


def test_an_atom_has_its_mass():
    scale = Scale(np.array([-9.0, 0.3, 1.0]), np.array([0.0, 0.0, 2.0]))
    mechanism = Regression(Predictor((), np.zeros((1, 1))), 1.0, scale)
    assert np.exp(mechanism.log_prob(np.array(0.0), [])) == pytest.approx(stats.norm.cdf(0.3))
    assert mechanism.quantile(np.array([0.1, 0.6, 0.7]), []).astype(bool).tolist() == [False, False, True]


@pytest.mark.parametrize("kind", POSTERIORS)
def test_a_posteriors_draws_tables_and_sites_agree(kind):
    posterior, random, value = POSTERIORS[kind], np.random.default_rng(1), np.array(1)
    drawn = [float(posterior.draw(random).log_prob(value, PARENTS)) for _ in range(600)]
    with poutine.seed(rng_seed=0):
        sites = [posterior.sampled("y").distribution([*map(torch.tensor, PARENTS)]) for _ in range(600)]
    assert stats.ks_2samp([float(each.log_prob(torch.tensor(1))) for each in sites], drawn).pvalue > 0.001
    if kind != "regression":
        assert stats.ks_2samp(np.log(posterior.tables(4000, (3, 2), random)[:, 2, 1, 1]), drawn).pvalue > 0.001


def test_weights_count_states_by_their_numbers():
    dose, flag = pt.categorical("dose", [10, 0, 5], [], [1, 0, 0]), pt.categorical("flag", ["yes", "no"], [], [1, 0])
    net = pt.Network([dose, flag, pt.logistic("y", {"dose": 0.1, "flag": 2.0}, intercept=-1)])
    logits = np.array([[2, 0], [1, -1], [1.5, -0.5]])
    assert net.variable("y").table[..., 1] == pytest.approx(1 / (1 + np.exp(-logits)))
