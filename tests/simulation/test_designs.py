import numpy as np
import pytest

from ppltrees.simulation.designs import adjacency, equivalent_edges, random_design, run_design
from ppltrees.simulation.equivalence import SWEEPS
from ppltrees.simulation.varied_networks import varied_network

CHAIN = np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]], dtype=bool)
COLLIDER = np.array([[0, 1, 0], [0, 0, 0], [0, 1, 0]], dtype=bool)


def mean_shares(edges, targets, walks=300):
    intervened, random = np.eye(3, dtype=bool)[[*targets, 0]], np.random.default_rng(0)
    intervened[-1] = False
    return np.mean([equivalent_edges(edges, intervened, random) for _ in range(walks)], axis=0)


def test_an_observed_chain_shares_its_edges_with_the_reverse_chain_and_the_fork():
    expected = np.array([[0, 1, 0], [2, 0, 2], [0, 1, 0]]) / 3
    assert mean_shares(CHAIN, []) == pytest.approx(expected, abs=4.5 * (300 * SWEEPS / 4) ** -0.5 / 2)


@pytest.mark.parametrize(("edges", "targets"), [(COLLIDER, []), (CHAIN, [0]), (CHAIN, [1])])
def test_what_the_design_identifies_stays_as_it_is(edges, targets):
    assert mean_shares(edges, targets, walks=5) == pytest.approx(edges * 1.0, abs=1e-12)


def test_varied_networks_and_designs_cover_their_ranges():
    random, states, targets, rules = np.random.default_rng(0), set(), set(), 0
    for _ in range(60):
        network = varied_network(12, random)
        intervened = random_design(50, 12, random)
        codes = run_design(network, intervened, random, uneven=True)
        sizes = [len(variable.states) for variable in network.variables.values()]
        assert ((codes >= 0) & (codes < sizes)).all()
        assert adjacency(network).sum() == np.triu(adjacency(network)).sum() == len(network.edges)
        states |= set(sizes)
        targets.add(min(2, intervened.sum(axis=1).max()))
        rules += any((variable.table.max(axis=-1) == 1).all() for variable in network.variables.values())
    assert states >= {2, 3, 4, 8} and max(states) >= 12
    assert targets == {0, 1, 2}
    assert rules
