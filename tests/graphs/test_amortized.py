import numpy as np
import pytest

import ppltrees as pt
from ppltrees.graphs.amortized import acyclic_draws
from ppltrees.graphs.scores.tables import MAX_FAMILY_CELLS


def draws(scores, required=None, states=2):
    required = np.zeros(scores.shape, dtype=bool) if required is None else required
    scores = np.where(np.eye(len(scores), dtype=bool) | required | required.T, -np.inf, scores)
    return acyclic_draws(scores, required, np.full(len(scores), states), 400, np.random.default_rng(0))


def test_draws_keep_the_probabilities_when_no_cycle_is_possible():
    scores = np.full((3, 3), -np.inf)
    scores[0, 1], scores[1, 0], scores[1, 2] = np.log([5, 2, 0.25])
    expected = np.array([[0, 5 / 8, 0], [2 / 8, 0, 1 / 5], [0, 0, 0]])
    assert draws(scores).mean(axis=0) == pytest.approx(expected, abs=1 / 400)


def test_a_cycle_is_broken_at_its_weakest_edge_which_turns_round():
    scores = np.full((3, 3), -20.0)
    scores[0, 1], scores[1, 2], scores[2, 0], scores[0, 2] = 12, 12, 12, 10
    assert (draws(scores) == np.triu(np.ones((3, 3)), 1)).all()


@pytest.mark.parametrize("seed", range(3))
def test_dense_draws_are_acyclic_hold_the_required_edges_and_fit_their_tables(seed):
    required = np.zeros((12, 12), dtype=bool)
    required[[7, 3], [3, 1]] = True
    graphs = draws(np.random.default_rng(seed).normal(1, 3, (12, 12)), required, states=5)
    assert not np.linalg.matrix_power(graphs.astype(float), 12).any()
    assert graphs[:, required].all()
    assert 5 ** (graphs.sum(axis=1).max() + 1) <= MAX_FAMILY_CELLS < 5 ** (graphs.sum(axis=1).max() + 2)


def test_an_observed_chain_is_never_drawn_as_a_collider_and_a_collider_always_is():
    scores = np.full((3, 3), -20.0)
    scores[[0, 2], 1], scores[1, [0, 2]] = 12, 12 + np.log(2)
    graphs = draws(scores)
    assert (graphs.sum(axis=(1, 2)) == 2).all() and not (graphs[:, 0, 1] & graphs[:, 2, 1]).any()
    assert graphs[:, 0, 1].mean() == pytest.approx(1 / 3, abs=0.1)
    scores[[0, 2], 1] = 25
    assert draws(scores)[:, [0, 2], 1].all()


def test_discover_does_not_depend_on_the_order_of_columns():
    rows = pt.random_network(7, seed=3, sharpness=0.6).experiment(400)
    forward, backward = (
        pt.discover(each, "target", "crn", confounders=False).edge_probabilities for each in (rows, rows.iloc[:, ::-1])
    )
    assert (forward - backward).abs().max(axis=None) < 0.005


def test_a_forbidden_direction_leaves_the_dependence_to_the_other():
    rows = pt.Network([pt.binary("a"), pt.binary("b", ["a"], [0.1, 0.9]), pt.binary("c")]).experiment(2000)
    found = pt.discover(rows, "target", "crn", forbidden=[("a", "b")], confounders=False)
    assert found.network.edges == [("b", "a")]
