import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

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


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: pyro.sample("x", dist.Normal(0.0, 1.0)), "not one finite and discrete"),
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
