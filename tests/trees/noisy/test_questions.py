"""A tree posterior as a causal model: the shared questions, and Pyro."""

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

import ppltrees as pt
from inference.trees.trial_boxes import random_trials


@pytest.fixture(scope="module")
def posterior():
    table = random_trials(lambda at: 0.1 + 0.8 * (at["a"] & at["b"]), list("abc"), 2000, np.random.default_rng(0))
    return pt.fit_tree(table.assign(stuck=0))


@pytest.fixture(scope="module")
def numeric():
    random = np.random.default_rng(0)
    dose, brand = random.choice([1, 2, 4], 150), random.choice(["x", "y"], 150)
    return pt.fit_tree({"dose": dose, "brand": brand, "gain": 3.0 * (dose == 4) + random.normal(0, 0.5, 150)}, "gain")


def test_a_query_agrees_with_the_predictions(posterior):
    setting = {"a": 1, "b": 1, "c": 0}
    assert posterior.query("failed", do=setting)[1] == pytest.approx(posterior.predict({**setting, "stuck": 0})[0])
    ends = posterior.interval("failed", do=setting, prob=0.8).loc[1].tolist()
    assert ends == pytest.approx(posterior.interval({**setting, "stuck": 0}, 0.8).iloc[0].tolist(), abs=0.005)
    assert posterior.query("a", given={"failed": 1})[1] == pytest.approx(0.25 / 0.3, abs=0.03)


def test_an_effect_and_a_counterfactual(posterior):
    effect = posterior.average_effect("failed", do={"a": 1}, versus={"a": 0}, prob=0.99)
    assert effect["lower"] < 0.4 < effect["upper"] < effect["lower"] + 0.08
    assert effect["estimate"] == pytest.approx(posterior.effects().loc["a", "effect"], abs=0.002)
    would = posterior.counterfactual("failed", do={"a": 0}, observed={"a": 1, "b": 1, "c": 0, "failed": 1}, prob=0.9)
    assert would.loc[1, "estimate"] == pytest.approx(0.1 / 0.9, abs=0.03)
    assert would.loc[1, "lower"] < 0.05


def test_setting_an_input_that_never_varied_is_doubted(posterior):
    with pytest.warns(pt.TrustWarning, match="never varied 'stuck'"):
        posterior.query("failed", do={"stuck": 1})


def test_a_numbers_questions(numeric):
    answer = numeric.query("gain", do={"dose": 4})
    assert (answer["mean"], answer["sd"]) == pytest.approx((3, 0.5), abs=0.2)
    assert numeric.average_effect("gain", do={"dose": 4}, versus={"dose": 1})["estimate"] == pytest.approx(3, abs=0.25)
    would = numeric.counterfactual("gain", do={"dose": 1}, observed={"dose": 4, "brand": "x", "gain": 4.0})
    assert would["estimate"] == pytest.approx(1, abs=0.25)


def test_do_and_predictive_use_the_variables_names(posterior, numeric):
    with pyro.poutine.seed(rng_seed=0):
        assert float(pyro.do(posterior.model, {"a": 1, "b": 1})(2000)["failed"].float().mean()) == pytest.approx(
            0.9, abs=0.05
        )
        assert float(pyro.do(numeric.model, {"dose": 4})(500)["gain"].mean()) == pytest.approx(3, abs=0.4)
        drawn = Predictive(posterior.model, num_samples=300)()
    assert {"a", "b", "c", "failed"} <= set(drawn)
    assert float(drawn["failed"].float().mean()) == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("name", ["posterior", "numeric"])
def test_nuts_and_svi_run(name, request):
    model = request.getfixturevalue(name).model
    with pyro.poutine.seed(rng_seed=0), pyro.get_param_store().scope():
        run = MCMC(NUTS(model, max_tree_depth=3), num_samples=20, warmup_steps=10, disable_progbar=True)
        run.run()
        loss = SVI(model, AutoNormal(model), pyro.optim.Adam({}), Trace_ELBO()).step()
    assert len(torch.unique(run.get_samples()["draw"])) > 5
    assert np.isfinite(loss)
