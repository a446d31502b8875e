from contextlib import nullcontext

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

import ppltrees as pt
from tests.models import mixed_network


def test_python_branches_and_zero_probabilities_are_kept():
    def model(strength):
        rain = pyro.sample("rain", dist.Bernoulli(0.25))
        season = pyro.sample("season", dist.Categorical(torch.tensor([0.5, 0.5, 0.0])))
        pyro.deterministic("dry", 1 - rain)
        pyro.sample("wet", dist.Bernoulli(strength if rain else 0.0))
        pyro.sample("visits", dist.Binomial(2, 0.5 if season == 2 else 0.25))

    net = pt.Network.from_pyro(model, 0.75)
    assert net.edges == [("rain", "wet"), ("season", "visits")]
    assert net.variable("wet").table.tolist() == [[1, 0], [0.25, 0.75]]
    assert net.query("visits", do={"season": 2}).tolist() == pytest.approx([0.25, 0.5, 0.25], abs=1e-6)


@pytest.mark.parametrize("size", [4, 12])
def test_our_own_programs_are_read_back(size):
    net = mixed_network(2, 4) if size == 4 else pt.random_tree(3, seed=1)
    found = pt.Network.from_pyro(net.model)
    assert set(found.edges) == set(net.edges)
    last = net.causal_order[-1]
    assert np.allclose(found.query(last), net.query(last))


def test_a_wide_and_is_found_among_too_many_states_to_try():
    def model():
        causes = [pyro.sample(f"x{number}", dist.Bernoulli(0.5)) for number in range(16)]
        pyro.sample("y", dist.Bernoulli(0.9 if all(causes[:7]) else 0.1))

    assert pt.Network.from_pyro(model).variable("y").parents == tuple(f"x{number}" for number in range(7))


def standard():
    return pyro.sample("x", dist.Normal(0.0, 1.0))


def with_a_covariate():
    with pyro.plate("rows", 3):
        pyro.sample("y", dist.Normal(torch.arange(3.0), 1.0))


def test_a_masked_site_has_its_own_distribution():
    def model():
        x = pyro.sample("x", dist.Bernoulli(0.2).mask(False))
        pyro.sample("y", dist.Bernoulli(0.1 + 0.8 * x))

    assert pt.Network.from_pyro(model).query("y")[1] == pytest.approx(0.26)


@pytest.mark.parametrize("rows", [None, 1, 50])
def test_linear_and_logistic_sites_with_products_and_a_plate(rows):
    def model(rows, seen=None):
        with nullcontext() if rows is None else pyro.plate("rows", rows):
            u = pyro.sample("u", dist.Categorical(torch.tensor([0.2, 0.3, 0.5])))
            age = pyro.sample("age", dist.Normal(50 + torch.tensor([0.0, 5.0, -3.0])[u], 10.0))
            drug = pyro.sample("drug", dist.Bernoulli(torch.sigmoid(0.1 * age - 5)))
            pyro.sample("y", dist.Normal(1 + 2 * drug - 0.05 * drug * age + 0.001 * age**2, 0.3), obs=seen)

    net = pt.Network.from_pyro(model, rows, seen=rows and torch.zeros(rows), latent=["u"])
    assert net.edges == [("u", "age"), ("age", "drug"), ("age", "y"), ("drug", "y")]
    assert (net.observed, net.priors) == (("age", "drug", "y"), None)
    assert net.query("drug", do={"age": 60})[1] == pytest.approx(1 / (1 + np.exp(-1)), abs=1e-4)
    assert net.query("y", do={"age": 60, "drug": 1})[:2].tolist() == pytest.approx([3.6, 0.3], abs=1e-3)
    assert net.query("age", do={"u": 1})["mean"] == pytest.approx(55, abs=0.01)


def test_a_logistic_site_with_too_many_parents_for_a_table():
    weights = {f"x{number}": (number - 20) / 40 for number in range(41)}
    net = pt.Network([*map(pt.binary, weights), pt.logistic("y", weights, 0.5)])
    found, setting = (
        pt.Network.from_pyro(net.model),
        dict.fromkeys(list(weights)[::2], 0) | dict.fromkeys(list(weights)[1::2], 1),
    )
    assert len(found.edges) == 40
    assert found.query("y", do=setting)[1] == pytest.approx(net.query("y", do=setting)[1])


@pytest.mark.parametrize("branching", [False, True])
def test_priors_on_parameters_keep_their_edges_and_their_gradients(branching):
    def model():
        rate = pyro.sample("rate", dist.Beta(2.0, 6.0))
        with pyro.plate("weights", 2):
            weight = pyro.sample("weight", dist.Normal(0.0, 5.0))
        noise = pyro.sample("noise", dist.HalfCauchy(1.0))
        with pyro.plate("rows", 1):
            x = pyro.sample("x", dist.Bernoulli(rate))
            pyro.sample("y", dist.Normal(weight[0] + ((weight[1] if x else 0) if branching else weight[1] * x), noise))

    net = pt.Network.from_pyro(model)
    assert (net.edges, net.priors.parameters) == ([("x", "y")], ["rate", "weight", "noise"])
    assert net.query("x")[1] == pytest.approx(0.25)
    assert "prior means" in net.query("x").name
    weight = torch.tensor([1.0, 2.0], requires_grad=True)
    with poutine.trace() as traced, pyro.condition(data={"weight": weight}):
        mean = net.priors.mechanisms()["y"].distribution([torch.tensor(1)]).mean
    assert torch.autograd.grad(mean, weight)[0].tolist() == pytest.approx([1, 1])
    assert {"rate", "noise"} <= set(traced.trace.nodes) and "y" not in traced.trace.nodes
    with pytest.raises(pt.InputError, match="unknown latent site 'rate'"):
        pt.Network.from_pyro(model, latent=["rate"])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: pyro.sample("x", dist.Poisson(1.0)), "one finite and discrete value or a Normal"),
        (lambda: pyro.sample("x", dist.Normal(0.0, 1.0), obs=torch.ones(())), "is observed"),
        (lambda: pyro.sample("y", dist.Normal(standard().sin(), 1.0)), "not a weighted sum"),
        (lambda: pyro.sample("y", dist.Normal(standard().clamp(max=5), 1.0)), "not a weighted sum"),
        (lambda: pyro.sample("y", dist.Normal(0.0, standard().exp())), "deviation is not constant"),
        (lambda: pyro.sample("y", dist.Bernoulli(0.9 if standard() > 0 else 0.1)), "not a weighted sum"),
        (pyro.do(standard, {"x": 1.0}), "under pyro.do"),
        (with_a_covariate, "from row to row"),
        (lambda: pyro.sample("x", dist.Bernoulli(torch.ones(3) / 2)), "several values"),
        (lambda: pyro.sample("x", dist.Bernoulli(0.5)) and pyro.sample("y", dist.Bernoulli(0.5)), "change from run"),
        (lambda: pyro.sample("x", dist.Bernoulli(torch.rand(()))), "at random"),
        (lambda rows: None, "then its arguments"),
        (lambda: None, "no sample sites"),
    ],
)
def test_what_is_not_a_network_is_refused(model, message):
    with pytest.raises(pt.InputError, match=message):
        pt.Network.from_pyro(model)
