import logging
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

import ppltrees as pt
from ppltrees.scm.queries import questions
from ppltrees.scm.queries.answers import Effort
from ppltrees.scm.queries.pgmpy_query import pgmpy_query
from tests.models import enumerated, mixed_network

SWITCH = pt.Network(
    [pt.binary("W", table=0.3), pt.binary("X", ["W"], [0.5, 0.5]), pt.binary("Y", ["W", "X"], [0.1, 0.5, 0.7, 0.2])]
)
NOT_W = pt.binary("X", ["W"], [1, 0])


def test_a_policy_and_a_random_intervention():
    assert SWITCH.query("Y", do={"X": NOT_W})[1] == pytest.approx(0.56)
    assert SWITCH.query("Y", do={"X": {0: 0.3, 1: 0.7}})[1] == pytest.approx(0.371)
    assert SWITCH.query("Y", do={"X": {"on": 0.7, "off": 0.3}})[1] == pytest.approx(0.371)
    assert SWITCH.query("Y", do={"X": dist.Bernoulli(0.7)})[1] == pytest.approx(0.371)
    assert SWITCH.query("Y", do={"X": SWITCH.query("W")})[1] == pytest.approx(0.7 * 0.22 + 0.3 * 0.55)
    effect = SWITCH.average_effect("Y", do={"X": NOT_W}, versus={"X": {0: 0.3, 1: 0.7}})
    assert effect.to_dict() == pytest.approx(dict.fromkeys(["estimate", "lower", "upper"], 0.189))


@pytest.mark.parametrize(("how", "rate"), [(NOT_W, 0.56), ({0: 0.3, 1: 0.7}, 0.371), ("on", 0.41), (True, 0.41)])
def test_pyro_takes_every_kind_of_intervention(how, rate):
    assert SWITCH.sample(20_000, do={"X": how})["Y"].mean() == pytest.approx(rate, abs=0.015)
    with poutine.seed(rng_seed=0):
        assert pyro.do(SWITCH.model, {"X": how})(20_000)["Y"].double().mean() == pytest.approx(rate, abs=0.015)


def test_a_callers_handlers_do_not_reach_our_samples():
    with pyro.do(data={"X": "on"}):
        assert SWITCH.sample(2000)["X"].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("states", [[1, 2, 3], ["1", "2", "3"], [0.1, 2, -1], [3, 2, "many"]])
def test_a_number_at_a_site_is_the_state_that_it_spells(states):
    net = pt.Network([pt.categorical("dose", states, [], [0.2, 0.3, 0.5]), pt.binary("y", ["dose"], [0, 1, 0])])
    values = pyro.do(net.model, {"dose": 2})(4)
    assert (values["dose"].tolist(), values["y"].tolist()) == ([2] * 4, [1] * 4)
    assert pyro.do(net.model, {"dose": float(states[0])})()["y"] == 0
    trace = poutine.trace(pyro.condition(net.model, {"dose": torch.tensor(2), "y": torch.tensor(1)})).get_trace()
    assert trace.log_prob_sum().exp() == pytest.approx(0.3)
    for wrong in (0, 0.7):
        with pytest.raises(pt.InputError, match="takes one of"):
            pyro.do(net.model, {"dose": wrong})()


def test_pyro_refuses_a_value_between_states():
    with pytest.raises(pt.InputError, match="state indices"):
        pyro.do(SWITCH.model, {"X": 0.7})()


@pytest.mark.parametrize("seed", range(10))
def test_every_question_agrees_with_enumeration(seed):
    net, random = mixed_network(seed, size=5), np.random.default_rng(seed)
    read, target, *later = net.causal_order
    first, second, seen = random.permutation(later).tolist()
    states = net.variable(target).states
    table = random.dirichlet(np.ones(len(states)), len(net.variable(read).states))
    policy = pt.categorical(target, states[::-1], [read], table[:, ::-1])
    edited = pt.Network(
        [
            *(each for each in net.variables.values() if each.name != target),
            pt.categorical(target, states, [read], table),
        ]
    )
    joint = net.query([first, second], do={target: policy}, given={seen: "s1"})
    assert joint.index.names == [first, second]
    for state, chance in zip(net.variable(first).states, enumerated(edited, first, given={seen: "s1"}), strict=True):
        expected = chance * enumerated(edited, second, given={seen: "s1", first: state})
        assert joint[state].tolist() == pytest.approx(expected, abs=1e-12)
    effect = net.average_effect(first, {target: policy}, {read: "s0"}, given={seen: "s1"}, state="s1")
    gap = enumerated(edited, first, given={seen: "s1"}) - enumerated(net, first, {read: "s0"}, {seen: "s1"})
    assert effect["estimate"] == pytest.approx(gap[net.variable(first).index_of("s1")], abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_sampled_answers_are_within_their_stated_error(seed, monkeypatch):
    net = mixed_network(seed)
    first, second, target, *seen = np.random.default_rng(seed).permutation(net.names).tolist()
    jobs = [(asked, {target: "s0"}, dict.fromkeys(seen, "s1")) for asked in (first, [first, second])]
    exact = [net.query(*job) for job in jobs]
    monkeypatch.setattr(questions, "ONE_MODEL", Effort(0, 1021, 16))
    for job, truth in zip(jobs, exact, strict=True):
        sampled = net.query(*job)
        assert "±" in sampled.name and truth.name == "probability"
        assert np.abs(sampled - truth).max() <= 5 * sampled.attrs["standard_error"] + 1e-12 < 0.04


def test_what_an_effect_measures():
    cause = pt.binary("x")

    def effect(states, **options):
        table = [np.eye(len(states))[0], np.eye(len(states))[-1]]
        net = pt.Network([cause, pt.categorical("y", states, ["x"], table)])
        answer = net.average_effect("y", {"x": 1}, {"x": 0}, **options)
        return answer.name, answer["estimate"]

    assert effect(["yes", "no"]) == ("effect on P(y=yes)", -1)
    assert effect([1, 2, 5]) == effect(["1", "2", "5"]) == ("effect on the mean of y", 4)
    assert effect(["poor", "good"]) == ("effect on P(y=good)", 1)
    assert effect(["a", "b", "c"], state="a") == ("effect on P(y=a)", -1)
    with pytest.raises(pt.InputError, match="choose one of its states"):
        effect(["a", "b", "c"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Y", {"X": 0}, {"Y": 1}), "use counterfactual"),
        (("Y", {"X": 0}, {"X": 1}), "use counterfactual"),
        (("Y", {"X": pt.binary("X", ["Y"], [0, 1])}), "cause of itself"),
        (("Y", {"X": pt.binary("W")}), "same name"),
        (("Y", {"X": pt.binary("X", ["V"], [0, 1])}), "in the policy for 'X'"),
        (("Y", {"X": pt.linear("X")}), "cannot be continuous"),
        (("Y", {"X": {0: 0.3, 1: 0.3}}), "sums to 0.6"),
        (("Y", {"X": {0: 0.3, 2: 0.7}}), "unknown state 2"),
        (("Y", pt.soft("X")), "what is done"),
        ((["Y", "Y"],), "named twice"),
        (([],), "one or more"),
    ],
)
def test_bad_questions_name_their_fault(arguments, message):
    with pytest.raises(pt.InputError, match=message):
        SWITCH.query(*arguments)


def test_a_models_problems_come_with_every_answer():
    net = SWITCH.doubted(["It was not verified."])
    calls = (
        lambda: net.query("Y"),
        lambda: net.average_effect("Y", {"X": 1}),
        lambda: net.counterfactual("Y", {"X": 1}, {"X": 0}),
        lambda: net.sample(1),
    )
    for call in calls:
        with pytest.warns(pt.TrustWarning, match="not verified") as caught:
            call()
        assert [each.filename for each in caught] == [__file__]


def test_only_an_answer_that_rests_on_an_unoriented_edge_warns():
    chain = [pt.binary(child, [parent], [0.2, 0.7]) for parent, child in ("ab", "bc", "be", "cd")]
    net = pt.Network([pt.binary("a"), *chain]).doubted([], [("a", "b"), ("b", "e")])
    for asked, target, edge in (("d", "a", "a - b"), ("a", "b", "a - b"), ("d", "e", "b - e")):
        with pytest.warns(pt.TrustWarning, match=f"direction of '{edge}', which"):
            net.query(asked, do={target: 1})
    with warnings.catch_warnings(action="error"):
        net.query("d", given={"a": 1})
        net.query("d", do={"b": 1})
        net.query("a", do={"c": 1})


def test_queries_from_threads_ignore_pgmpys_settings_and_change_none():
    from pgmpy import config

    signs = [pt.binary(f"s{number}", ["cause"], [1e-4, 1.01e-4]) for number in range(20)]
    net, given = pt.Network([pt.binary("cause"), *signs]), {sign.name: 1 for sign in signs}
    pgmpy_query(net, "cause", [])  # Its imports add filters of their own.
    before, dtype = (list(warnings.filters), logging.root.manager.disable, logging.root.level), config.get_dtype()
    config.set_dtype("float32")
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda _: net.query("cause", given=given)[1], range(19)))
        found.append(pgmpy_query(net, "cause", [], list(given))(given)[1])
    finally:
        config.set_dtype(dtype)
    assert found == pytest.approx([1.01**20 / (1 + 1.01**20)] * 20, abs=1e-12)
    assert before == (warnings.filters, logging.root.manager.disable, logging.root.level)


def test_logistic_variables_are_exact_however_many_parents_are_set():
    names = [f"p{number}" for number in range(60)]
    net = pt.Network(
        [*map(pt.binary, names), pt.linear("age"), pt.logistic("y", dict.fromkeys([*names, "age"], 0.1), -3)]
    )
    answer = net.query("y", do={**dict.fromkeys(names[3:], 1), "age": -20})
    sums = [0.1 * (57 + sum(free) - 20) - 3 for free in product((0, 1), repeat=3)]
    assert (answer.name, answer[1]) == ("probability", pytest.approx(np.mean(1 / (1 + np.exp(-np.array(sums))))))
    sampled = net.query("y", do={"age": 0})
    assert abs(sampled[1] - 0.5) < 5 * sampled.attrs["standard_error"] < 0.005
