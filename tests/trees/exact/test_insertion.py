import math

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.boxes import as_function, fault_tree, ragged_tree
from ppltrees.scm.trees.outline import outline
from ppltrees.trees.exact.checks import mixed_density
from tests.models import chain, every_setting, uniform_settings


def flags(count):
    return [f"x{number}" for number in range(count)]


def assert_learned(box, inputs, within=1e-9, **options):
    """`box` takes a list of bits."""
    found = pt.learn_tree(lambda setting: box(list(setting.values())), flags(inputs), **options)
    rows = (
        every_setting(flags(inputs)).to_numpy()
        if inputs <= 12
        else mixed_density(4000, inputs, np.random.default_rng(1))
    )
    assert found.verified
    assert found.predict(pd.DataFrame(rows, columns=flags(inputs))) == pytest.approx(
        [float(box(row)) for row in rows.tolist()], abs=within
    )
    return found


def test_the_papers_protocol_needs_at_most_sixty_experiments():
    spent = []
    for seed in range(20):
        truth = pt.random_tree(seed=seed)
        found = pt.learn_tree(as_function(truth), truth.inputs, uniform_settings(truth.inputs, 5, seed), max_degree=2)
        result = pt.compare(found, truth)
        assert (found.verified, result.same_structure, result.worst_error < 1e-9) == (True, True, True)
        assert found.epsilon >= 1 - 0.05 ** (1 / 5)
        assert "certify little" in repr(found)
        spent.append(found.queries)
    assert np.mean(spent) <= 60


@pytest.mark.parametrize("seed", range(45))
def test_ragged_trees(seed):
    truth = ragged_tree(seed, deterministic=seed % 3 == 0, inputs=10)
    found = pt.learn_tree(as_function(truth), truth.inputs, seed=seed)
    assert found.verified
    assert pt.compare(found, truth).worst_error < 1e-9
    assert found.idle_inputs == truth.idle_inputs


def test_a_large_tree_takes_few_experiments_an_input():
    truth = pt.random_tree(8, seed=9, every_parent_matters=True)
    found = pt.learn_tree(as_function(truth), truth.inputs)
    assert found.queries <= 6 * 256
    assert pt.compare(found, truth).worst_error < 1e-8


def test_a_wide_noisy_or_takes_few_experiments_an_input():
    strengths = np.random.default_rng(0).uniform(0.001, 0.005, 300)
    assert assert_learned(lambda x: 1 - 0.99 * np.prod(1 - strengths * x), 300).queries <= 4 * 300


def test_the_cost_follows_the_inputs_that_matter():
    found = assert_learned(lambda x: (x[3] and not x[77]) or (x[200] and (x[512] or x[640]) and x[999]), 1000)
    assert (len(found.idle_inputs), found.queries <= 500) == (994, True)


@pytest.mark.parametrize("seed", range(4))
def test_a_pattern_is_found_whatever_the_two_answers_are(seed):
    pattern = np.random.default_rng(seed).integers(2, size=8).tolist()
    for high, low in ((1, 0), (0.9, 0.01)):
        found = assert_learned(lambda x, high=high, low=low: high if x[5:13] == pattern else low, 20, seed=seed)
        assert len(found.idle_inputs) == 12


def test_a_failing_and_a_passing_example_do_not_weaken_the_certificate():
    examples = [dict.fromkeys(flags(12), level) for level in (1, 0)]
    without, found = (assert_learned(lambda x: x[1] and (x[4] or x[7]), 12, examples=each) for each in (None, examples))
    assert found.epsilon <= without.epsilon <= 0.05


def test_a_deep_chain():
    truth = chain(60)
    assert pt.compare(pt.learn_tree(as_function(truth), truth.inputs), truth).worst_error < 1e-9


@pytest.mark.parametrize(("box", "kind"), [(all, "AND"), (any, "OR"), (lambda bits: sum(bits) % 2, "XOR")])
def test_a_wide_gate_is_shown_as_one(box, kind):
    shown = outline(assert_learned(box, 21).tree.wiring)
    assert (shown.kind, [operand.name for operand in shown.operands]) == (kind, flags(21))


@pytest.mark.parametrize(("needed", "width"), [(2, 3), (2, 4), (3, 4), (3, 5), (3, 6)])
def test_k_of_n_gates_over_compound_operands(needed, width):
    def box(bits):
        return sum(bits[2 * each] and bits[2 * each + 1] for each in range(width)) >= needed

    assert outline(assert_learned(box, 2 * width, max_degree=max(4, width)).tree.wiring).kind == f"{needed} of {width}"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "box",
    [
        lambda x: (
            0.05 + 0.1 * x[0] + 0.07 * x[1] + x[9] * (0.2 * x[2] + 0.11 * x[4] + 0.03 * x[6]) + 0.13 * x[3] * x[5]
        ),
        lambda x: 1 - math.prod(1 - 0.3 * each for each in x[0:9:2]) * (1 - (1 - 0.1 * x[9]) * any(x[1:9:2])),
        lambda x: any(x[0:9:2]) or (any(x[1:9:2]) and not x[9]),
        lambda x: sum(x[0:9:2]) % 2 ^ (sum(x[1:9:2]) % 2 and not x[9]),
    ],
    ids=["sum", "noisy or", "or", "xor"],
)
def test_an_input_that_gates_part_of_a_wide_gate(box, seed):
    assert_learned(box, 10, max_degree=2, seed=seed)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("rounding", "within"),
    [(lambda p: round(p, 6), 3e-5), (np.float32, 1e-5), (lambda p: float(f"{p:.5g}"), 3e-4)],
    ids=["six decimals", "float32", "five digits"],
)
def test_rounded_answers_need_no_threshold(rounding, within, seed):
    truth = pt.random_tree(seed=seed) if seed % 2 else ragged_tree(seed, False, inputs=14)
    found = pt.learn_tree(as_function(truth, rounding), truth.inputs)
    assert found.verified
    assert pt.compare(found, truth).worst_error < within


@pytest.mark.parametrize("shrink", [lambda p: p * 1e-7, lambda p: p * 1e-100, lambda p: 1 - (1 - p * 1e-7)])
def test_tiny_answers_need_no_threshold(shrink):
    truth = pt.random_tree(seed=3, every_parent_matters=True)
    found, rows = pt.learn_tree(as_function(truth, shrink), truth.inputs), uniform_settings(truth.inputs, 500)
    assert found.verified
    assert found.predict(rows) / shrink(1.0) == pytest.approx(truth.predict(rows), abs=1e-6)


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_a_solvers_error_that_shows_in_no_digit_is_allowed_for(seed):
    truth = ragged_tree(seed, deterministic=False)
    found = pt.learn_tree(as_function(truth, lambda p: p + 3e-9 * math.sin(p * 1e9)), truth.inputs, seed=seed)
    assert found.verified
    assert pt.compare(found, truth).worst_error < 1e-6


def test_coarse_rounding_can_be_stated():
    truth = pt.random_tree(2, seed=1, every_parent_matters=True)
    found = pt.learn_tree(as_function(truth, lambda p: round(p, 3)), truth.inputs, max_degree=2, precision=1e-3)
    assert found.verified
    assert pt.compare(found, truth).worst_error < 5e-3


def test_round_numbers_are_not_mistaken_for_rounding():
    found = assert_learned(lambda x: 0.9 if x[0] else 0.00002 if x[1] else 0.00001, 4)
    assert found.idle_inputs == ("x2", "x3")


def test_one_known_failure_among_natural_examples_is_enough():
    password = np.random.default_rng(1).integers(2, size=30).tolist()
    examples = pd.concat([uniform_settings(flags(30), 40), pd.DataFrame([password], columns=flags(30))])
    found = pt.learn_tree(lambda setting: list(setting.values()) == password, flags(30), examples)
    assert (found.verified, found.idle_inputs) == (True, ())
    assert list(found.tree.explain("target")["on"].values()) == password
    assert found.epsilon <= 0.05
    assert found.distribution == "uniformly random inputs", "the examples were used up in learning"


def test_correlated_examples_certify_their_own_distribution():
    truth = pt.random_tree(seed=6)
    examples = pd.DataFrame(uniform_settings(flags(4), 80).to_numpy().repeat(4, axis=1), columns=truth.inputs)
    found = pt.learn_tree(as_function(truth), truth.inputs, examples)
    assert pt.compare(found, truth).worst_error < 1e-9
    assert (found.checks, found.distribution) == (80, "inputs drawn like the examples")
    assert found.epsilon == pytest.approx(1 - 0.045 ** (1 / 80))


def test_progress_is_reported():
    events = []
    with pt.on_progress(events.append):
        pt.learn_tree(lambda setting: sum(setting.values()) / 8, flags(8))
    assert [event.done for event in events if event.stage == "placing inputs"] == list(range(8))


@pytest.mark.parametrize("name", ["ATC_FT3", "Aircraft_FT4", "HSC_FT14", "Chlorine_release_FT8"])
def test_published_fault_trees_with_default_settings(data, name):
    box, events = fault_tree(data / "fault-trees" / f"{name}.dft")
    found = pt.learn_tree(box, events)
    rows = pd.DataFrame(mixed_density(100_000, len(events), np.random.default_rng(0)), columns=events)
    assert found.verified
    assert found.queries <= 25 * len(events)
    assert np.array_equal(found.predict(rows), box(rows))
