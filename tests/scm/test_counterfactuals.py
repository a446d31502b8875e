from itertools import product

import numpy as np
import pytest

import ppltrees as pt
from ppltrees.scm.queries import counterfactuals, questions
from ppltrees.scm.queries.answers import Effort
from tests.models import mixed_network

PAIR = pt.Network([pt.binary("X"), pt.binary("Y", ["X"], [0.2, 0.8])])


def test_would_it_have_happened_anyway():
    answer = PAIR.counterfactual("Y", do={"X": 0}, observed={"X": 1, "Y": 1})
    assert answer.loc[1].to_dict() == pytest.approx({"estimate": 0.25, "lower": 0, "upper": 0.25})
    assert answer.loc[0].to_dict() == pytest.approx({"estimate": 0.75, "lower": 0.75, "upper": 1})


def test_what_the_intervention_cannot_have_changed_is_certain():
    assert PAIR.counterfactual("Y", {"X": 1}, {"X": 1, "Y": 0}).loc[0].tolist() == [1, 1, 1]
    assert PAIR.counterfactual("X", {"Y": 1}, {"Y": 0}).loc[1].tolist() == pytest.approx([0.2] * 3)
    assert PAIR.counterfactual("Y", {"X": 0}, {"X": 1}).loc[1].tolist() == pytest.approx([0.2] * 3)


def test_a_sensor_of_the_outcome_does_not_widen_the_bounds():
    net = pt.Network([*PAIR.variables.values(), pt.binary("Z", ["Y"], [0.01, 0.02])])
    answer = net.counterfactual("Y", do={"X": 0}, observed={"X": 1, "Y": 1, "Z": 1})
    assert answer.loc[1].tolist() == pytest.approx([0.25, 0, 0.25])


def test_a_tree_with_inputs_of_unknown_rate():
    tree = pt.CausalTree([pt.noisy_and("stale", ["cache", "ttl"]), pt.noisy_or("outage", ["stale", "bug"], 0.8)])
    seen = {"cache": 1, "ttl": 1, "bug": 0, "outage": 1}
    assert tree.counterfactual("outage", {"cache": 0}, seen).loc[0].tolist() == [1, 1, 1]
    assert tree.counterfactual("outage", {"cache": 0}, seen | {"bug": 1}).loc[1].tolist() == pytest.approx(
        [0.8 / 0.96, 0.76 / 0.96, 0.8 / 0.96]
    )


def coupled_truth(net, asked, do, observed, random=None):
    """Sums over both worlds. Each row of a table lays its states along the noise, in a random order if asked."""
    do, observed = net.state_indices(do), net.state_indices(observed)
    worlds = {((), ()): 1.0}
    for name in net.causal_order:
        variable, spans = net.variable(name), {}
        for row in np.ndindex(variable.table.shape[:-1]):
            order = np.arange(variable.domain.size) if random is None else random.permutation(variable.domain.size)
            ends = np.cumsum(variable.table[row][order])[np.argsort(order)]
            spans[row] = np.c_[ends - variable.table[row], ends]
        grown, places = {}, [net.causal_order.index(parent) for parent in variable.parents]
        for (factual, other), chance in worlds.items():
            here, there = (spans[tuple(world[at] for at in places)] for world in (factual, other))
            for state, twin in product(range(variable.domain.size), repeat=2):
                overlap = min(here[state, 1], there[twin, 1]) - max(here[state, 0], there[twin, 0])
                if overlap > 0 and observed.get(name, state) == state:
                    key = (*factual, state), (*other, do.get(name, twin))
                    grown[key] = grown.get(key, 0) + chance * overlap
        worlds = grown
    totals = np.bincount([other[net.causal_order.index(asked)] for _, other in worlds], list(worlds.values()), 4)
    return totals[: net.variable(asked).domain.size] / totals.sum()


def random_question(seed):
    net, random = mixed_network(seed, size=5), np.random.default_rng(seed)
    targets = random.choice(net.causal_order[:3], 1 + seed % 2, replace=False).tolist()
    observed = {name: f"s{random.integers(2)}" for name in net.names if random.random() < 0.6}
    return net, net.causal_order[-1 - (seed % 3 == 0)], dict.fromkeys(targets, "s0"), observed


@pytest.mark.parametrize("seed", range(40))
def test_the_estimate_is_exact_and_the_bounds_hold_under_any_coupling(seed):
    net, *question = random_question(seed)
    answer, random = net.counterfactual(*question), np.random.default_rng(seed)
    assert answer["estimate"].tolist() == pytest.approx(coupled_truth(net, *question), abs=1e-9)
    for _ in range(6):
        truth = coupled_truth(net, *question, random)
        assert (answer["lower"] - 1e-9 <= truth).all() and (truth <= answer["upper"] + 1e-9).all()


def test_a_hidden_mediator_is_within_the_frechet_bounds():
    net = pt.Network([pt.binary("X"), pt.binary("M", ["X"], [0.2, 0.9]), pt.binary("Y", ["M"], [0.1, 0.8])])
    a, b = net.query("Y", do={"X": 0})[1], net.query("Y", given={"X": 1})[1]
    answer = net.counterfactual("Y", {"X": 0}, {"X": 1, "Y": 1}).loc[1]
    assert answer["lower"] >= max(0, (a + b - 1) / b) and answer["upper"] <= a / b + 1e-12


@pytest.mark.parametrize("branches", [0, 128])
@pytest.mark.parametrize("seed", range(6))
def test_sampling_gives_the_same_estimate_and_no_narrower_bounds(seed, branches, monkeypatch):
    net, *question = random_question(seed)
    exact = net.counterfactual(*question)
    monkeypatch.setattr(questions, "ONE_MODEL", Effort(0, 1021, 16))
    monkeypatch.setattr(counterfactuals, "MOST_BRANCHES", branches)
    gaps = net.counterfactual(*question) - exact
    assert max(gaps["estimate"].abs().max(), gaps["lower"].max(), -gaps["upper"].min()) < 0.015


def test_a_policy_in_the_other_world():
    answer = PAIR.counterfactual("Y", do={"X": {0: 0.4, 1: 0.6}}, observed={"X": 1, "Y": 1})
    assert answer.loc[1].tolist() == pytest.approx([0.7, 0.6, 0.7])


def test_a_continuous_variable_keeps_its_own_noise():
    net = pt.Network([pt.linear("x"), pt.linear("m", {"x": 2}, 1, 0.1), pt.linear("y", {"m": 3, "x": 1}, noise=0.5)])
    assert net.counterfactual("y", {"x": 0}, {"x": 1, "m": 9, "y": 20}).tolist() == pytest.approx([13] * 3)
    assert net.counterfactual("y", {"x": 0}, {"x": 1, "y": 10.5}).tolist() == pytest.approx([3.5] * 3)
    unseen = net.counterfactual("y", {"x": 0}, {"x": 1, "m": 3.1})
    assert unseen.tolist() == pytest.approx([3.3, 3.3 - 1.645 * 0.5, 3.3 + 1.645 * 0.5], abs=0.005)


def test_mixed_paths_have_bounds_only_where_a_discrete_variable_was_seen():
    dose, cured = pt.linear("dose", {"x": 2}), pt.logistic("cured", {"dose": 1})
    net = pt.Network([pt.binary("x"), dose, cured, pt.linear("pay", {"cured": 10})])
    seen = {"x": 1, "dose": 1.0, "cured": 1, "pay": 10.5}
    ratio = (1 + np.exp(-1)) / (1 + np.exp(1))
    assert net.counterfactual("cured", {"x": 0}, seen).loc[1].tolist() == pytest.approx([ratio, 0, ratio])
    assert net.counterfactual("pay", {"x": 0}, seen).tolist() == pytest.approx([0.5 + 10 * ratio, 0.5, 10.5])
