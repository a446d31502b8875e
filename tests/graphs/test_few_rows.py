"""What a handful of rows, or a weak edge, may and may not be taken to show."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import ppltrees as pt
from inference.graphs.measures import best_edges, forecasts, shd, sure_edges
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.tables import TableScore
from ppltrees.graphs.turns import STRENGTH
from ppltrees.tables.encoding import encode_table


def test_a_few_set_rows_weigh_equivalent_graphs_as_an_equivalent_prior_does():
    wide = np.random.default_rng(0).dirichlet(np.full(6, 6), 2)
    truth = pt.Network(
        [
            pt.binary("a", [], 0.25),
            pt.categorical("b", list("uvwxyz"), ["a"], wide),
            pt.binary("c", ["b"], np.linspace(0.2, 0.8, 6)),
        ]
    )
    rows = pd.concat([truth.experiment(6000, 0.0), truth.experiment(10, 1.0, 1, targets=["b"])])
    data, _ = encode_table(rows, "target")
    score = TableScore(data, pt.GraphPrior(strength=STRENGTH))
    chain, fork, reversed_chain = softmax(
        [
            sum(score.evidence(Family(child, parents), data.natural(child)) for child, parents in enumerate(graph))
            for graph in ([(), (0,), (1,)], [(1,), (), (1,)], [(1,), (2,), ()])
        ]
    )
    found = pt.discover(rows, "target", confounders=False).edge_probabilities
    assert 0.05 < max(chain, fork, reversed_chain) < 0.95
    assert [found.at["a", "b"], found.at["c", "b"]] == pytest.approx([chain, reversed_chain], abs=0.04)


def test_nearly_deterministic_tables_are_not_turned_round_in_observed_rows(data):
    truth = pt.load(data / "networks" / "alarm.bif.gz")
    posterior = pt.discover(truth.sample(5000, seed=101), None)
    assert shd(best_edges(posterior), truth.edges) <= 6
    assert sure_edges(forecasts(posterior.edge_probabilities, truth.edges))["sure and false"] == 0


def test_an_interval_allows_for_an_edge_too_weak_to_find():
    truth = pt.Network([pt.binary("x"), pt.binary("y", ["x"], [0.45, 0.55]), *(pt.binary(name) for name in "abcd")])
    covered = []
    for seed in range(12):
        _, lower, upper = pt.discover(truth.experiment(150, seed=seed), "target").average_effect(
            "y", {"x": 1}, {"x": 0}
        )
        covered.append(lower <= 0.1 <= upper)
    assert sum(covered) >= 9


@pytest.mark.parametrize("kind", [pt.logistic, pt.linear])
def test_every_question_can_be_put_about_a_link_that_may_be_confounded(kind):
    truth = pt.Network([kind("x", {}), kind("y", {"x": 2.0}), kind("z", {"y": 2.0})])
    posterior = pt.discover(truth.sample(400), None)
    for cause in ("x", "y"):
        effect, true = (each.average_effect("z", {cause: 1}) for each in (posterior, truth))
        assert effect["lower"] <= 0 < 0.85 * true["estimate"] <= effect["upper"]
        imagined = pd.DataFrame(posterior.counterfactual("z", {cause: 0}, {cause: 1, "z": 1}))
        assert imagined.notna().all(axis=None)
