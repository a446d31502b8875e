import random
import threading

import networkx as nx
import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO, config_enumerate

import ppltrees as pt
from ppltrees.scm.queries.elimination import all_marginals
from ppltrees.scm.queries.pgmpy_query import pgmpy_query
from tests.models import enumerated, mixed_network

NETWORKS = ["cancer", "earthquake", "asia", "sachs", "child", "insurance", "alarm", "hepar2", "andes"]


def test_two_interventions():
    net = pt.Network([pt.binary("A"), pt.binary("B", ["A"], [0.5, 0.5]), pt.binary("Y", ["A", "B"], [0.1] * 3 + [0.9])])
    assert net.query("Y", do={"A": 1, "B": 1})[1] == pytest.approx(0.9)


def test_an_intervention_with_evidence():
    last = pt.binary("Y", ["X", "W"], [0.1, 0.1, 0.1, 0.9])
    net = pt.Network([pt.binary("Z"), pt.binary("X", ["Z"], [0.2, 0.8]), pt.binary("W"), last])
    assert net.query("Y", do={"X": 1}, given={"W": 1})[1] == pytest.approx(0.9)


def test_an_intervention_leaves_its_causes_alone():
    net = pt.Network([pt.binary("A", table=0.3), pt.binary("B", ["A"], [0.1, 0.9])])
    assert net.query("A", do={"B": 1})[1] == pytest.approx(0.3)
    assert net.query("B", do={"B": 1}).tolist() == [0, 1]


def test_impossible_evidence_is_refused_but_the_same_intervention_is_not():
    net = pt.Network([pt.binary("Z"), pt.binary("X", ["Z"], [0, 1]), pt.binary("Y", ["Z", "X"], [0.1, 0.5, 0.3, 0.9])])
    with pytest.raises(pt.InputError, match="impossible"):
        net.query("Y", given={"Z": 0, "X": 1})
    with pytest.raises(pt.InputError, match="impossible"):
        net.query("Y", do={"X": 0}, given={"X": 1})
    assert net.query("Y", do={"X": 1})[1] == pytest.approx(0.7)


def test_sampling_under_a_state_of_probability_zero():
    rows = pt.Network([pt.binary("X", table=0), pt.binary("Y", ["X"], [0.2, 0.8])]).sample(10_000, do={"X": 1})
    assert (rows["X"] == 1).all()
    assert rows["Y"].mean() == pytest.approx(0.8, abs=4 * 0.004)


@pytest.mark.parametrize("build", [pt.noisy_or, lambda name, parents: pt.binary(name, parents, [0.5])])
def test_forty_parents_are_refused_by_name(build):
    parents = [f"p{number}" for number in range(40)]
    with pytest.raises(pt.LimitError, match="'crowded' has 40 parents"):
        pt.Network([*map(pt.binary, parents), build("crowded", parents)])


def test_misspellings_get_the_nearest_match():
    net = pt.Network(
        [pt.categorical("smoker", ["never", "daily"], [], [0.7, 0.3]), pt.binary("ill", ["smoker"], [0, 1])]
    )
    for call in (net.query, lambda _, **rest: net.sample(5, **rest)):
        with pytest.raises(pt.InputError, match="'smokr'.*did you mean 'smoker'"):
            call("ill", do={"smokr": "daily"})
        with pytest.raises(pt.InputError, match="'dayly'.*did you mean 'daily'"):
            call("ill", do={"smoker": "dayly"})
    with pytest.raises(pt.InputError, match="did you mean 'ill'"):
        net.query("smoker", given={"il": 1})
    with pytest.raises(pt.InputError, match="did you mean 'ill'"):
        net.d_separated("smoker", "il")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ([pt.binary("a", ["b"], [0, 1]), pt.binary("b", ["a"], [0, 1])], "cycle"),
        ([pt.categorical("a", "xy", [], [0.5, 0.509])], "sums to 1.009"),
        ([pt.binary("a", table=float("nan"))], "not a probability"),
        ([pt.binary("a"), pt.binary("b", ["a"], [0.1, 0.2, 0.3])], "needs 2 rows"),
        ([pt.binary("a"), pt.binary("a")], "named twice"),
        ([], "one or more"),
    ],
)
def test_bad_models_name_their_fault(variables, message):
    with pytest.raises(pt.InputError, match=message):
        pt.Network(variables)


def test_states_are_distinct():
    with pytest.raises(pt.InputError, match="distinct states"):
        pt.categorical("a", ["x", "x"], [], [0.5, 0.5])


@pytest.mark.parametrize("seed", range(12))
def test_pgmpy_pyro_and_enumeration_agree_with_two_interventions_and_evidence(seed):
    net = mixed_network(seed)
    asked, first, second, seen = np.random.default_rng(seed).permutation(net.names)[:4].tolist()
    do, given = {first: "s0", second: "s1"}, {seen: "s1"}
    exact = enumerated(net, asked, do, given)
    assert net.query(asked, do=do, given=given).tolist() == pytest.approx(exact, abs=1e-12)
    reference = pgmpy_query(net, asked, list(do), list(given))(net.state_indices(do | given))
    assert reference == pytest.approx(exact, abs=1e-12)
    rows = net.sample(40_000, do=do, seed=seed).query(f"{seen} == 's1'")
    shares = rows[asked].value_counts(normalize=True, sort=False)
    # 4.5 standard errors over about 40 shares: a false alarm once in 3,000 seeds.
    assert np.abs(shares - exact).max() < 4.5 * 0.5 / np.sqrt(len(rows))


@pytest.mark.parametrize("seed", range(5))
def test_all_marginals_match_enumeration(seed):
    net = mixed_network(seed)
    for name, marginal in all_marginals(net, net.batched_tables()).items():
        assert marginal[0] == pytest.approx(enumerated(net, name), abs=1e-12)


def test_much_unlikely_evidence_does_not_underflow():
    signs = [pt.binary(f"sign{number}", ["cause"], [1e-4, 1.01e-4]) for number in range(150)]
    answer = pt.Network([pt.binary("cause"), *signs]).query("cause", given={sign.name: 1 for sign in signs})
    assert answer[1] == pytest.approx(1.01**150 / (1 + 1.01**150))


@pytest.mark.parametrize("seed", range(4))
def test_d_separation_matches_networkx(seed):
    net = mixed_network(seed, size=7)
    for turn in range(30):
        first, second, *given = np.random.default_rng(turn).permutation(net.names)[: 2 + turn % 3].tolist()
        assert net.d_separated(first, second, given) == nx.is_d_separator(net.graph, first, second, set(given))


def test_a_different_target_in_each_row():
    net = pt.Network([pt.binary("a", table=0), pt.binary("b", ["a"], [0, 1]), pt.binary("c", ["b"], [0, 1])])
    rows = net.sample(3, do={"a": [1, None, None], "b": [None, 1, None]})
    assert rows.to_numpy().tolist() == [[1, 1, 1], [0, 1, 1], [0, 0, 0]]
    rows = net.experiment(3000, intervened=0.5)
    assert (rows["target"] != "").sum() == 1500
    assert rows.loc[rows["target"] == "", ["a", "b", "c"]].to_numpy().max() == 0
    assert rows.loc[rows["target"] == "b", "c"].mean() == pytest.approx(0.5, abs=0.1)
    assert rows.loc[rows["target"] == "b", "a"].max() == 0


def test_a_users_own_handlers_work():
    net = pt.Network([pt.binary("a", table=0.3), pt.binary("b", ["a"], [0.1, 0.9])])
    with poutine.seed(rng_seed=0):
        forced = pyro.do(net.model, data={"a": torch.tensor(1)})(5000)
        trace = poutine.trace(pyro.condition(net.model, data={"a": torch.tensor(1), "b": torch.tensor(0)})).get_trace()
    assert forced["a"].shape == (5000,)
    assert forced["b"].double().mean() == pytest.approx(0.9, abs=0.02)
    assert trace.log_prob_sum().exp() == pytest.approx(0.03)
    seen = config_enumerate(pyro.condition(net.model, data={"b": torch.tensor([1, 0])}))
    marginals = TraceEnum_ELBO(max_plate_nesting=1).compute_marginals(seen, lambda n: None, 2)
    assert marginals["a"].probs[0, 1] == pytest.approx(net.query("a", given={"b": 1})[1])
    with pytest.raises(pt.InputError, match="state indices"):
        pyro.do(net.model, data={"a": torch.tensor(-1)})(2)


def test_seeds_repeat_and_global_state_is_left_alone():
    net = mixed_network(0)
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()  # noqa: NPY002
    assert net.experiment(200, seed=3).equals(net.experiment(200, seed=3))
    assert not net.sample(200, seed=3).equals(net.sample(200, seed=4))
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])  # noqa: NPY002
    assert before[2] == random.getstate()


def test_one_threads_intervention_does_not_reach_another():
    net, means = pt.Network([pt.binary("a", table=0)]), []

    def draw(do):
        means.extend((bool(do), net.sample(2000, do=do)["a"].mean()) for _ in range(20))

    threads = [threading.Thread(target=draw, args=(do,)) for do in ({"a": 1}, None)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert set(means) == {(True, 1.0), (False, 0.0)}


def test_round_trips_through_pgmpy_and_networkx():
    net = mixed_network(1)
    assert net.to_pgmpy().check_model()
    assert pt.Network.from_pgmpy(net.to_pgmpy()) == net == pt.Network.from_networkx(net.graph)


def test_gates_have_their_textbook_tables():
    def on(gate):
        return gate.table[:, 1].tolist()

    assert on(pt.noisy_or("y", ["a", "b"], [0.5, 0.8], leak=0.1)) == pytest.approx([0.1, 0.82, 0.55, 0.91])
    assert on(pt.noisy_and("y", ["a", "b"], [0.5, 0.8], leak=0.1)) == pytest.approx([0.09, 0.45, 0.18, 0.9])
    assert on(pt.noisy_xor("y", ["a", "b"], 0.1)) == pytest.approx([0.1, 0.9, 0.9, 0.1])
    assert on(pt.at_least("y", ["a", "b", "c"], 2)) == [0, 0, 0, 1, 0, 1, 1, 1]


@pytest.mark.parametrize("name", NETWORKS)
def test_published_networks_sample_and_answer(data, name):
    net = pt.load(data / "networks" / f"{name}.bif.gz")
    cause, effect = net.edges[len(net.edges) // 2]
    do = {cause: net.variable(cause).states[-1]}
    rows = net.sample(20_000, do=do)
    assert (rows[cause] == do[cause]).all()
    shares = rows[effect].value_counts(normalize=True, sort=False).to_numpy()
    assert shares == pytest.approx(net.query(effect, do=do).to_numpy(), abs=4.5 * 0.5 / np.sqrt(20_000))
