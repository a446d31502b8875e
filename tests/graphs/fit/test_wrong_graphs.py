import pyro
import pyro.distributions as dist
import pytest
import torch

import ppltrees as pt

TRUTH = pt.Network([pt.linear("x"), pt.linear("y", {"x": 1.2}), pt.linear("z", {"y": 1.0})])


def test_a_param_that_starts_at_zero_keeps_its_edge():
    def model():
        x = pyro.sample("x", dist.Normal(0.0, 1.0))
        pyro.sample("y", dist.Normal(pyro.param("slope", torch.tensor(0.0)) * x, 1.0))

    with pyro.get_param_store().scope():
        network = pt.Network.from_pyro(model)
    assert network.average_effect("y", {"x": 1}, {"x": 0})["estimate"] == 0
    effect = pt.fit(TRUTH.sample(2000), network).average_effect("y", {"x": 1}, {"x": 0})
    assert effect["estimate"] == pytest.approx(1.2, abs=0.08)


def test_a_graph_that_an_intervention_refutes_is_not_trusted():
    rows = TRUTH.experiment(1000)
    assert pt.fit(rows, TRUTH.edges, "target").trusted
    (problem,) = pt.fit(rows, [("y", "x"), ("y", "z")], "target").problems
    assert "'x -> y', 'x -> z'" in problem
