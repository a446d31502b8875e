from itertools import permutations, product

import numpy as np
import pytest
from scipy.special import expit

import ppltrees as pt


def by_listing_every_network(drawn, orders):
    values, free = 2.0 * drawn.values[0] - 1, ~drawn.intervened[0]
    density, total, edges = drawn.prior.edge_probability, 0.0, 0.0
    for order, signs in product(orders, product((-1, 0, 1), repeat=3)):
        weights = np.zeros((3, 3))
        weights[np.array(order)[[0, 0, 1]], np.array(order)[[1, 2, 2]]] = signs
        choices = [drawn.prior.biases(degree) for degree in np.count_nonzero(weights, axis=0)]
        prior = np.prod([density / 2 if sign else 1 - density for sign in signs]) / np.prod(list(map(len, choices)))
        for biases in product(*choices):
            chances = expit(drawn.prior.sharpness * values * (values @ weights + biases))
            weight = prior * np.where(free, chances, 1).prod(axis=1).cumprod()[:, None, None]
            total, edges = total + weight, edges + weight * (weights != 0)
    return edges / total


@pytest.mark.parametrize("order_known", [True, False])
@pytest.mark.parametrize("bias", ["range", "ends"])
def test_the_posterior_matches_a_list_of_every_network(order_known, bias):
    drawn = pt.crn.episodes(1, steps=15, size=3, seed=2, edge_probability=0.6, sharpness=1.5, bias=bias)
    expected = by_listing_every_network(drawn, [(0, 1, 2)] if order_known else permutations(range(3)))
    assert pt.crn.bayes_edge_probabilities(drawn, order_known)[0] == pytest.approx(expected, abs=1e-10)


def test_the_limit_rises_from_a_guess_to_its_known_value():
    limit = pt.crn.bayes_limit(pt.crn.episodes(600))
    assert limit[0] == pytest.approx(0.5, abs=4.5 * 0.16 / 600**0.5)
    assert limit[-1] == pytest.approx(0.925, abs=4.5 * 0.11 / 600**0.5)


def test_too_many_variables_are_refused():
    with pytest.raises(pt.LimitError, match="6 variables"):
        pt.crn.bayes_limit(pt.crn.episodes(1, size=7))
