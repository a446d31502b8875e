"""Boxes beyond the paper's: shared inputs, levels, numbers, rules, and no tree at all."""

import os
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.boxes import as_function, ragged_tree, shared_rules, with_levels, with_noise
from tests.models import every_setting, uniform_settings

BUILD = {"threads": [1, 2, 4, 8, 16], "allocator": ["glibc", "jemalloc", "mimalloc"], "lto": [0, 1], "debug": [0, 1]}
BUILDS = [dict(zip(BUILD, levels, strict=True)) for levels in product(*BUILD.values())]


def assert_exact(truth, **options):
    found = pt.learn_tree(as_function(truth), truth.domains, **options)
    assert (found.verified, pt.compare(found, truth).worst_error < 1e-8) == (True, True)
    return found


def test_a_multiplexer_is_learned_with_its_selectors_shared():
    names = ["s0", "s1", "d0", "d1", "d2", "d3"]
    found = pt.learn_tree(box := lambda x: x[f"d{2 * x['s0'] + x['s1']}"], names, max_degree=4)
    rows = every_setting(names).to_dict("records")
    assert (found.verified, found.predict(rows).tolist()) == (True, list(map(box, rows)))
    assert found.tree.with_inputs(0.3).query("target")[1] == pytest.approx(0.3)


@pytest.mark.parametrize("seed", range(6))
def test_rules_that_share_inputs(seed):
    rules = shared_rules(seed)
    assert len(assert_exact(rules, seed=seed).tree.wiring.leaves_read) <= len(rules.wiring.leaves_read)
    assert_exact(with_noise(rules, seed), seed=seed)


@pytest.mark.parametrize("name", ["ogpf_FT12.dft", "chinese.xml"])
def test_published_fault_trees_that_are_not_trees(data, name):
    truth = pt.load(data / "fault-trees" / name)
    learned, true = (each.cut_sets(5000) for each in (assert_exact(truth).tree, truth))
    assert set(map(frozenset, learned)) == set(map(frozenset, true))


@pytest.mark.parametrize("seed", range(4))
def test_trees_over_levels(seed):
    assert_exact(with_levels(ragged_tree(seed, True, 8), seed, graded=False), seed=seed)
    assert_exact(with_levels(ragged_tree(seed, False, 8), seed, graded=True), seed=seed)


def test_conditions_on_levels_are_put_in_words():
    found = pt.learn_tree(lambda at: at["threads"] >= 8 and at["allocator"] == "jemalloc", BUILD, target="crash")
    assert repr(found).startswith("crash is on exactly when threads ≥ 8 AND allocator is jemalloc.")
    assert found.idle_inputs == ("lto", "debug")


@pytest.mark.parametrize(
    "seconds",
    [
        lambda at: 3 + 40 / at["threads"] + 5 * (at["allocator"] == "glibc" and not at["lto"]),
        lambda at: (3 + 40 / at["threads"]) * (1.5 if at["allocator"] == "glibc" else 1) / (1 + at["lto"]),
        lambda at: 9 * at["debug"] * at["lto"] - 4 * at["lto"] * (at["threads"] > 2) + 7 * at["debug"] * at["threads"],
        lambda at: at["threads"] == 4 or (at["threads"] >= 8 and at["lto"]) or (at["debug"] and not at["lto"]),
    ],
    ids=["sum", "product", "shared sum", "shared logic"],
)
def test_numbers_and_levels_are_learned_saved_and_loaded(seconds, tmp_path):
    found = pt.learn_tree(seconds, BUILD)
    pt.save(found, tmp_path / "found.json")
    loaded = pt.load(tmp_path / "found.json")
    assert (loaded.verified, repr(loaded), loaded.answers.equals(found.answers)) == (True, repr(found), True)
    assert loaded.predict(BUILDS) == pytest.approx([float(seconds(at)) for at in BUILDS], abs=1e-7)


def test_a_number_near_one_has_to_be_declared():
    with pytest.raises(pt.OracleError, match="numeric=True"):
        pt.learn_tree(box := lambda x: 0.9 + 0.4 * x["a"], ["a", "b"])
    assert pt.learn_tree(box, ["a", "b"], numeric=True).predict({"a": 1, "b": 0}) == pytest.approx(1.3)


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("kind", ["exclusive", "allowed"])
def test_no_setting_breaks_the_rules(kind, deterministic):
    truth = ragged_tree(3, deterministic, 7)
    rules = {"exclusive": [["x0", "x1", "x2"]], "allowed": lambda x: (x["x0"] or not x["x1"]) and (x["x2"] or x["x3"])}
    permits = rules["allowed"] if kind == "allowed" else lambda x: x["x0"] + x["x1"] + x["x2"] <= 1
    found = pt.learn_tree(
        lambda x: truth.predict(x)[0] if permits(x) else pytest.fail("run"), truth.inputs, **{kind: rules[kind]}
    )
    rows = list(filter(permits, every_setting(truth.inputs).to_dict("records")))
    assert found.verified
    assert found.predict(rows) == pytest.approx(truth.predict(rows), abs=1e-8)
    assert "cannot be run" in repr(found)


def test_an_input_that_the_rules_pin_is_untested():
    found = pt.learn_tree(lambda x: 0.25 + x["a"] / 2, ["a", "b", "c"], allowed=lambda x: x["c"] == 0)
    assert (found.untested_inputs, found.sections().facts["inputs_that_do_nothing"]) == (("c",), ["b"])


def test_a_journal_spares_the_answers_that_it_has(tmp_path):
    truth, calls = pt.random_tree(3, seed=3), []
    for _ in range(2):
        calls.clear()
        found = pt.learn_tree(
            lambda x: calls.append(x) or truth.predict(x)[0], truth.inputs, journal=tmp_path / "runs.jsonl"
        )
    assert (found.verified, len(calls)) == (True, 4), "four answers are checked again"
    with pytest.raises(pt.InputError, match="name another"):
        pt.learn_tree(pytest.fail, truth.inputs[::-1], journal=tmp_path / "runs.jsonl")


@pytest.mark.parametrize(
    ("box", "unexplained"), [(lambda x: (sum(x) / 10) ** 3, 0.01), (lambda x: hash(tuple(x)) % 97 / 97, 1.1)]
)
def test_a_box_that_is_no_tree_gets_the_nearest(box, unexplained):
    names = [f"x{number}" for number in range(10)]
    found, rows = pt.learn_tree(lambda x: box(list(x.values())), names), every_setting(names)
    answers = np.array([box(row) for row in rows.to_numpy().tolist()])
    assert (found.verified, repr(found).startswith("Roughly")) == (False, True)
    with pytest.warns(pt.TrustWarning, match="nearest"):
        errors = found.predict(rows) - answers
    assert np.square(errors).mean() <= unexplained * answers.var()
    assert abs(errors[(rows == pd.Series(found.counterexample)).all(axis=1)][0]) > found.error


def test_the_nearest_tree_to_a_tiny_box_is_not_a_constant():
    found = pt.learn_tree(lambda x: x["b" if x["a"] else "c"], [*"abc"], max_degree=2, shared=False)
    assert (found.verified, found.idle_inputs, found.error <= 0.3) == (False, (), True)


def test_large_logic_that_is_no_tree_is_given_up_soon():
    names = [f"x{number}" for number in range(14)]
    found, rows = pt.learn_tree(lambda x: sum(x.values()) >= 7, names), uniform_settings(names, 2000)
    assert (found.verified, found.queries < 5000) == (False, True)
    with pytest.warns(pt.TrustWarning):
        assert np.square(found.predict(rows) - (answers := rows.sum(axis=1) >= 7)).mean() < 0.7 * answers.var()


def test_the_result_does_not_depend_on_the_hash_seed():
    script = """
import ppltrees as pt
from inference.trees.boxes import as_function, shared_rules, with_noise
for truth in (shared_rules(1, 12), with_noise(shared_rules(1, 12), 1)):
    found = pt.learn_tree(as_function(truth), truth.inputs)
    print(found, found.answers.to_csv())
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
