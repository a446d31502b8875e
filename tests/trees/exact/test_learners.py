"""The contract that both tree learners keep."""

from contextlib import suppress
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.boxes import as_function, boundary_examples, fault_tree
from ppltrees.trees.exact.buildtree import sample_size
from tests.models import every_setting, uniform_settings

SIX = ["s0", "s1", "d0", "d1", "d2", "d3"]


@pytest.fixture(params=["insertion", "buildtree"])
def learn(request):
    return partial(pt.learn_tree, method=request.param)


def multiplexer(flags):
    return flags[f"d{2 * flags['s0'] + flags['s1']}"]


@pytest.mark.parametrize(("depth", "degree"), [(3, 2), (2, 3), (1, 4)])
def test_a_tree_is_recovered_and_every_experiment_counted(learn, depth, degree):
    truth, asked = pt.random_tree(depth, degree, seed=depth), []
    found = learn(lambda flags: asked.append(tuple(flags.values())) or truth.predict(flags)[0], truth.inputs[::-1])
    result = pt.compare(found, truth)
    assert (found.verified, result.same_structure, result.d_separations_hold) == (True, True, True)
    assert result.worst_error < 1e-9
    assert found.queries == len(set(asked)) == len(asked) - 1
    assert found.epsilon <= 0.05
    assert found.counterexample is None
    assert found.tree.rates == {}


def test_a_model_is_an_oracle(learn):
    truth = pt.random_tree(2, seed=1)
    assert pt.compare(learn(truth), truth).worst_error < 1e-9
    words = [pt.categorical(name, ["yes", "no"], [], [0.5, 0.5]) for name in "ab"]
    net = pt.Network([*words, pt.binary("y", ["a", "b"], [0.9, 0.2, 0.1, 0.1]), pt.noisy_or("later", ["y", "a"])])
    assert learn(net, ["a", "b"], target="y").tree.predict({"a": 1, "b": 0}) == pytest.approx(0.2)
    assert learn(net.to_pgmpy(), ["a", "b"], target="y").verified
    with pytest.raises(pt.InputError, match="target"):
        learn(net, ["a", "b"])


def test_a_given_structure_saves_experiments(learn):
    truth = pt.random_tree(seed=2)
    found = learn(as_function(truth), truth.inputs, uniform_settings(truth.inputs, 1), structure=truth)
    assert pt.compare(found, truth).worst_error < 1e-9
    assert found.verified
    assert found.queries <= (36 if found.method == "insertion" else 55)


def test_a_wrong_structure_is_not_verified(learn):
    truth = pt.random_tree(2, seed=2)
    assert learn(as_function(truth), truth.inputs, structure=[["x0", "x1"], ["x2", "x3"]]).verified
    assert not learn(as_function(truth), truth.inputs, structure=[["x0", "x2"], ["x1", "x3"]]).verified
    assert not learn(as_function(truth), truth.inputs, structure=[["x0", "x1"], "x2"]).verified


def test_a_multiplexer_is_not_verified_unless_inputs_may_be_shared(learn):
    found = learn(multiplexer, SIX, max_degree=4, shared=False)
    assert not found.verified
    with pytest.warns(pt.TrustWarning, match="Not verified"):
        assert abs(found.tree.predict(found.counterexample)[0] - multiplexer(found.counterexample)) > 0.01
    assert found.epsilon == 1
    assert 0 < found.error <= 0.6
    assert "61 unseen" not in found.error_measured_on


@pytest.mark.parametrize("inputs", [["a"], ["a", "b", "c"]])
def test_constant_and_one_input_boxes(learn, inputs):
    constant, follower = learn(lambda _: 0.25, inputs), learn(lambda flags: 0.75 - flags["a"] / 2, inputs)
    assert (constant.verified, constant.idle_inputs) == (True, tuple(inputs))
    assert (follower.verified, follower.idle_inputs) == (True, tuple(inputs[1:]))
    assert constant.predict(every_setting(inputs)) == pytest.approx(0.25)


@pytest.mark.parametrize("answer", [1.3, float("nan"), -0.1, None, "0.5", [0.5]])
def test_a_bad_answer_is_shown_with_its_input(learn, answer):
    with pytest.raises(pt.OracleError, match=r"\{'a': 1, 'b': [01]\}, not a probability"):
        learn(lambda flags: answer if flags["a"] else 0.5, ["a", "b"])


@pytest.mark.parametrize("seed", range(3))
def test_a_random_box_is_sent_to_explore(learn, seed):
    random = np.random.default_rng(seed)
    for box in (lambda _: random.random(), lambda flags: random.random() < 0.5 * flags["d0"]):
        with pytest.raises(pt.OracleError, match=r"'s0': [01].*explore"):
            learn(box, SIX)


def test_a_flaky_box_with_few_inputs_is_seldom_verified(learn):
    verified = 0
    for random in map(np.random.default_rng, range(20)):
        with suppress(pt.OracleError):
            verified += learn(lambda flags, r=random: r.random() < 0.5 * flags["a"] * flags["b"], list("abc")).verified
    assert verified <= 2


def test_a_rare_flake_is_never_said_to_be_proven_absent():
    refused = 0
    for random in map(np.random.default_rng, range(20)):
        try:
            found = pt.learn_tree(
                lambda x, r=random: x["a"] and x["b"] and not x["c"] and r.random() < 0.05, [*"abcdef"]
            )
        except pt.OracleError as error:
            refused += "explore" in str(error)
        else:
            assert found.epsilon >= 0.05 / 8
            assert repr(found).startswith("No input changed target in 64 experiments.")
    assert refused >= 5


@pytest.mark.parametrize("stop", [ZeroDivisionError, KeyboardInterrupt])
def test_a_stopped_run_resumes_without_paying_again(learn, stop):
    truth, calls = pt.random_tree(3, seed=3), count()
    box = as_function(truth)

    def failing(flags):
        if next(calls) == 20:
            raise stop
        return box(flags)

    with pytest.raises((pt.OracleError, KeyboardInterrupt)) as stopped:
        learn(failing, truth.inputs)
    found = learn(failing, truth.inputs, answers=stopped.value.answers)
    assert found.tree == learn(box, truth.inputs).tree
    assert next(calls) == found.queries + 6, "one repeat, the call that failed and four answers checked again"
    with pytest.raises(pt.InputError, match="from another oracle"):
        learn(lambda flags: flags["x0"], truth.inputs, answers=found.answers)


@pytest.mark.parametrize("budget", [1, 10, 16])
def test_running_out_of_queries_gives_the_best_tree_so_far(learn, budget):
    truth = pt.random_tree(3, seed=4)
    found = learn(as_function(truth), truth.inputs, max_degree=2, max_queries=budget)
    assert (found.verified, found.out_of_queries, found.queries <= budget) == (False, True, True)
    if budget > 1:
        assert found.error > 0
        with pytest.warns(pt.TrustWarning, match="ran out"):
            assert abs(found.predict(found.counterexample) - truth.predict(found.counterexample)) > 1e-6


def test_counterexamples_make_learning_exact(learn):
    rows, names = every_setting(names := [f"x{each}" for each in range(12)]), names
    password = [1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1]
    answers = (rows == password).all(axis=1).to_numpy(float)

    def teacher(tree):
        wrong = np.flatnonzero(np.abs(tree.predict(rows) - answers) > 1e-9)
        return rows.iloc[wrong[0]].to_dict() if len(wrong) else None

    found = learn(
        lambda flags: list(flags.values()) == password, names, rows[:1], max_degree=2, counterexamples=teacher
    )
    assert found.verified
    assert found.predict(rows).tolist() == answers.tolist()


def test_the_same_seed_gives_the_same_result(learn):
    truth = pt.random_tree(3, seed=5)
    first, second = (learn(as_function(truth), truth.inputs, seed=7) for _ in range(2))
    assert first.tree == second.tree
    assert first.answers.equals(second.answers)


@pytest.mark.parametrize("name", ["ATC_FT3", "Aircraft_FT4"])
def test_fault_trees_from_examples_at_the_boundary(learn, data, name):
    box, events = fault_tree(data / "fault-trees" / f"{name}.dft")
    found = learn(box, events, boundary_examples(box, events, 2000, seed=0), max_degree=2)
    rows = every_setting(events)
    assert found.verified
    assert np.array_equal(found.predict(rows), box(rows))


def test_theorem_3s_sample_size():
    assert sample_size(16, 2, 0.05, 0.05, 0.05) == int(15 / 0.05 * np.log(600)) + 1
    assert sample_size(16, 2, 0.5, 0.05, 0.001) == int(np.log(2 * 15 * 16**2 / 0.05) / 0.001) + 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "insert"}, "did you mean 'insertion'"),
        ({"epsilon": 0}, "epsilon"),
        ({"faithfulness": 0.1}, "buildtree"),
        ({"inputs": ["a", "a"]}, "twice"),
        ({"inputs": [f"x{each}" for each in range(3000)]}, "limit of 2,048"),
        ({"examples": pd.DataFrame({"a": [0], "bb": [1]})}, "did you mean 'bb'"),
        ({"structure": ["a", "bb"]}, "did you mean 'b'"),
    ],
)
def test_bad_arguments_are_refused_before_any_experiment(changes, message):
    with pytest.raises(pt.InputError, match=message):
        pt.learn_tree(**{"oracle": pytest.fail, "inputs": ["a", "b"]} | changes)
