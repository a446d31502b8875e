import numpy as np
import pytest
import torch
from scipy import stats

import ppltrees as pt
from ppltrees.scm.mechanisms.uneven import Uneven
from ppltrees.simulation.designs import Design
from ppltrees.simulation.experiments import equivalent_edges, experiment_on, projected_graph, varied_experiment
from ppltrees.simulation.varied_sums import summed_variables
from ppltrees.simulation.varied_systems import varied_system

CHAIN = np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]], dtype=bool)
COLLIDER = np.array([[0, 1, 0], [0, 0, 0], [0, 1, 0]], dtype=bool)
OBSERVED_CHAIN = np.array([[0, 1, 0], [2, 0, 2], [0, 1, 0]]) / 3


def mean_shares(edges, targets=(), hidden=(), continuous=False):
    changed, random = np.eye(3, dtype=bool)[list(targets)], np.random.default_rng(0)
    hidden_causes = np.array(hidden, dtype=bool).reshape(-1, 3)
    walks = [equivalent_edges(edges, hidden_causes, changed, np.full(3, continuous), random) for _ in range(300)]
    return np.mean(walks, axis=0)


def test_an_observed_chain_shares_its_edges_with_the_reverse_chain_and_the_fork():
    assert mean_shares(CHAIN) == pytest.approx(OBSERVED_CHAIN, abs=0.03)
    assert mean_shares(CHAIN, continuous=True) == pytest.approx(0.7 * CHAIN + 0.3 * OBSERVED_CHAIN, abs=0.01)


@pytest.mark.parametrize(
    ("edges", "design"),
    [
        (COLLIDER, {}),
        (CHAIN, {"targets": [0]}),
        (CHAIN, {"targets": [1]}),
        (CHAIN, {"hidden": [0, 1, 1], "targets": [2]}),
    ],
)
def test_what_the_design_identifies_stays_as_it_is(edges, design):
    assert mean_shares(edges, **design) == pytest.approx(1.0 * edges)


def test_latent_variables_are_projected_out():
    parents = {"a": [], "u": ["a"], "v": ["u"], "b": ["v"], "c": ["u"], "lone": [], "d": ["lone", "c"]}
    network = pt.Network(
        pt.linear(name, dict.fromkeys(each, 1.0), latent=name not in "abcd") for name, each in parents.items()
    )
    edges, hidden_causes = projected_graph(network)
    assert np.argwhere(edges).tolist() == [[0, 1], [0, 2], [2, 3]]
    assert hidden_causes.tolist() == [[False, True, True, False]]


def test_the_experiments_cover_every_kind_of_flaw_and_their_truth_fits_together():
    random, seen = np.random.default_rng(0), set()
    for _ in range(80):
        data, exogenous, confounders, edges, confounded, misdeclared = varied_experiment(16, 60, random)
        assert all(np.isfinite(column[~data.missing(at)]).all() for at, column in enumerate(data.columns))
        assert (edges + edges.T <= 1 + 1e-9).all() and np.array_equal(confounded, confounded.T)
        assert not edges[:, exogenous].any() and not confounded[exogenous].any()
        assert confounders or not confounded.any()
        kinds = {
            "states": data.is_discrete,
            "numbers": not data.sizes.any(),
            "mixed": 0 < np.count_nonzero(data.sizes) < 16,
            "many parents": edges.sum(axis=0).max() > 7,
            "confounded": confounded.any(),
            "soft": data.conditions.changing(data.names).any(),
            "unknown": any(each.unknown_targets for each in data.conditions.interventions),
            "off target": (misdeclared & ~data.set_by).any(),
            "still follows": (misdeclared & data.set_by).any(),
            "missing": data.missing_counts.any(),
        }
        seen |= {kind for kind, present in kinds.items() if present}
    assert seen == set(kinds)


@pytest.mark.parametrize("seed", range(8))
def test_a_condition_changes_its_target_and_none_of_that_targets_causes(seed):
    random = np.random.default_rng(seed)
    network, nothing = varied_system(4, random), np.zeros((2, 4), dtype=bool)
    strengths = np.array([[0, 0, 0, 0], [0, 0, 0, 3.0]])
    design = Design(np.arange(6000, dtype=np.int32) % 2, nothing, nothing, nothing[:, 0], nothing, strengths)
    experiment = experiment_on(network, design, random)
    same = [stats.ks_2samp(each[::2], each[1::2], nan_policy="omit").pvalue > 1e-4 for each in experiment.data.columns]
    assert same == [True, True, True, False]
    assert np.array_equal(experiment.misdeclared, strengths > 0)


def test_an_uneven_mechanisms_density_quantiles_and_pyro_distribution_agree():
    random, checked = np.random.default_rng(3), 0
    for _ in range(150):
        mechanism: Uneven = summed_variables([0, 3, 0], [[], [], [0, 1]], random)[2].mechanism
        if mechanism.scale is not None and (np.diff(mechanism.scale.values) == 0).any():
            continue
        parents, levels = [np.full(9, 0.4), np.full(9, 1)], np.linspace(0.103, 0.903, 9)
        values = mechanism.quantile(levels, parents)
        assert mechanism.level_of(values, parents) == pytest.approx(levels, abs=1e-6)
        slopes = (mechanism.quantile(levels + 1e-6, parents) - values) / 1e-6
        assert mechanism.log_prob(values, parents) == pytest.approx(-np.log(slopes), abs=0.01)
        in_pyro = mechanism.distribution(list(map(torch.tensor, parents))).log_prob(torch.tensor(values))
        assert in_pyro.numpy() == pytest.approx(mechanism.log_prob(values, parents))
        checked += mechanism.shape is not None and mechanism.scale is not None
    assert checked
