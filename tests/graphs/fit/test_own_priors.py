import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import ppltrees as pt
from ppltrees.graphs.fitting.known.own_priors.likelihood import Likelihood
from ppltrees.tables.encoding import encode_table
from tests.graphs.fit.systems import CONFOUNDED, INSTRUMENTED, NORMAL_U, effect, observed

COUNTED = pd.DataFrame([[0, 0]] * 9 + [[0, 1]] + [[1, 0]] * 3 + [[1, 1]] * 7, columns=["X", "Y"])


def by_row(truth, rows):
    data, _ = encode_table(rows, "target")
    variables = [truth.variable(name) for name in truth.causal_order]
    return Likelihood(data, variables).by_row({each.name: each.mechanism for each in variables})


def test_the_likelihood_sums_over_latent_variables_and_missing_cells():
    rows = pd.DataFrame({"X": [1, 1, None, 0], "Y": [1, 1, 0, None], "target": ["", "X", "", ""]})
    assert np.exp(by_row(CONFOUNDED, rows)) == pytest.approx([0.375, 0.55, 0.55, 0.5])


def test_the_likelihood_integrates_over_numbers():
    rows = observed(INSTRUMENTED, 30).assign(target="")
    rows.loc[:9, "X"] = np.nan
    covariance, centred = (
        np.array([[1, 1, 0.5], [1, 3, 3.5], [0.5, 3.5, 7.75]]),
        rows[["Z", "X", "Y"]].to_numpy() - [0, 0, 3],
    )
    expected = [
        *stats.multivariate_normal(cov=covariance[::2, ::2]).logpdf(centred[:10, ::2]),
        *stats.multivariate_normal(cov=covariance).logpdf(centred[10:]),
    ]
    assert by_row(INSTRUMENTED, rows) == pytest.approx(expected)
    mixed = pt.Network([NORMAL_U, pt.logistic("X", {"U": 2}), pt.linear("Y", {"U": 1, "X": 1}, noise=0.5)])
    rows, grid = observed(mixed, 30).assign(target=""), np.linspace(-8, 8, 4001)[:, None]
    x, y = rows["X"].to_numpy(), rows["Y"].to_numpy()
    joint = (
        stats.norm.pdf(grid) * stats.bernoulli.pmf(x, 1 / (1 + np.exp(-2 * grid))) * stats.norm.pdf(y, grid + x, 0.5)
    )
    assert by_row(mixed, rows) == pytest.approx(np.log(np.trapezoid(joint, grid, axis=0)), abs=1e-4)


@pytest.mark.parametrize(
    ("sampler", "prior"),
    [("auto", dist.Beta(4.0, 2.0)), ("svi", lambda: pyro.sample("rates", dist.Beta(4.0, 2.0).expand([2]).to_event()))],
)
def test_a_beta_prior_gives_the_conjugate_posterior(sampler, prior, tmp_path):
    post = pt.fit(COUNTED, [("X", "Y")], prior={"Y": prior}, sampler=sampler, draws=400)
    found = [post.query("Y", {"X": 1})[1], *post.interval("Y", {"X": 1}).loc[1]]
    assert found == pytest.approx([11 / 16, *stats.beta.ppf([0.05, 0.95], 11, 5)], abs=0.045)
    assert post.trusted and post.converged is (None if sampler == "svi" else True)
    pt.save(post, tmp_path / "fit.json")
    assert repr(pt.load(tmp_path / "fit.json")) == repr(post)


def test_priors_on_weights_are_in_the_columns_own_units():
    rows = pt.Network([pt.linear("X", intercept=500, noise=20), pt.linear("Y", {"X": 0.1}, 1000, noise=4)]).sample(100)
    post = pt.fit(
        rows,
        [("X", "Y")],
        prior={"Y": {"X": dist.Normal(0.0, 0.02), "noise": dist.Uniform(3.99, 4.01)}},
        sampler="svi",
        draws=400,
    )
    precision = 99 * rows["X"].var() / 16 + 0.02**-2
    mean = 99 * rows["X"].cov(rows["Y"]) / 16 / precision
    assert effect(post).tolist() == pytest.approx(mean + np.array([0, -1.645, 1.645]) / precision**0.5, abs=0.005)


def test_a_pyro_model_with_a_plate_priors_and_a_hidden_cause():
    def model(rows=1):
        slope = pyro.sample("slope", dist.Normal(0.0, 2.0))
        with pyro.plate("rows", rows):
            u = pyro.sample("U", dist.Bernoulli(0.5))
            x = pyro.sample("X", dist.Bernoulli(0.1 + 0.8 * u))
            pyro.sample("Y", dist.Bernoulli(logits=slope * x + 3 * u - 2))

    truth = pt.Network([CONFOUNDED.variable("U"), CONFOUNDED.variable("X"), pt.logistic("Y", {"X": 1, "U": 3}, -2)])
    post = pt.fit(observed(truth, 5000), pt.Network.from_pyro(model, rows=10, latent=["U"]), draws=240)
    assert post.parameters["slope"].mean() == pytest.approx(1, abs=0.15)
    assert "rests on your model" in effect(post).name
    assert post.query("U", given={"X": 1})[1] == pytest.approx(0.9, abs=1e-6)
    assert post.to_arviz().posterior["slope"].shape == (4, 100)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"y2": dist.Beta(1.0, 1.0)}, "did you mean 'Y'"),
        ({"Y": dist.Dirichlet(torch.ones(3))}, "does not fit its table"),
        ({"Y": {"Z": dist.Normal(0.0, 1.0)}}, "unknown part 'Z'"),
        ({"Y": 0.5}, "must be a Pyro distribution"),
        ({"Y": lambda: torch.tensor([0.5, 0.5])}, "sample no parameter"),
        ({"Y": lambda: pyro.sample("p", dist.Normal(5.0, 1.0))}, "must give probabilities"),
        (dist.Dirichlet(torch.ones(3)), "suits no variable"),
        (3, "must be a Pyro distribution"),
    ],
)
def test_a_bad_prior_names_its_fault(prior, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(COUNTED, [("X", "Y")], prior=prior)
