import math
from itertools import count

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.isolation import Bug, bound

NAMES = [f"x{number}" for number in range(40)]


def needs(*names):
    return lambda setting: all(setting[name] for name in names)


def flaky(rule, rate, background=0.0, seed=0):
    random = np.random.default_rng(seed)
    return lambda setting: random.random() < (rate if rule(setting) else background)


@pytest.mark.parametrize(("needed", "inputs"), [(1, 100), (3, 1000), (5, 100), (2, 10_000)])
def test_a_steady_failure_takes_little_more_than_the_bound(needed, inputs):
    bug = Bug(needed, inputs, 1.0, 0.0, seed=0)
    found = pt.isolate(bug, dict.fromkeys(bug.names, 1))
    assert (found.cause, found.trusted, found.outlives_removal) == (dict.fromkeys(found.cause, 1), True, False)
    assert set(found.cause) == bug.cause
    assert found.runs == bug.runs <= 1.5 * math.log2(math.comb(inputs, needed)) + 6
    assert 0.95 <= found.confidence < 1
    assert (found.trials[bug.names] == pd.Series(found.reproducer)).all(axis=1).any(), "the reproducer was run"


def test_flaky_failures_are_as_often_right_as_stated():
    bugs = [Bug(1 + seed % 2, 60, 0.6, 0.01, seed) for seed in range(30)]
    found = [pt.isolate(bug, bug.names, seed=seed) for seed, bug in enumerate(bugs)]
    assert sum(set(each.cause) == bug.cause for each, bug in zip(found, bugs, strict=True)) >= 28
    assert np.mean([each.runs for each in found]) <= bound(1, 60, 0.6, 0.01) + bound(2, 60, 0.6, 0.01) + 10
    assert np.mean([each.failure_rate for each in found]) == pytest.approx(0.6, abs=0.07)


def test_settings_may_have_levels_and_any_spelling():
    failing = {"O": 3, "allocator": "jemalloc", "lto": "on", "cache": False, "debug": True, "os": "linux"}
    passing = {"allocator": "glibc", "cache": True, "os": "linux"}
    seen = []

    def trial(setting):
        seen.append(setting)
        return setting["O"] >= 2 and setting["allocator"] == "jemalloc" and not setting["cache"]

    found = pt.isolate(trial, failing, passing, inputs={"O": [0, 1, 2, 3]})
    assert found.cause == {"O": 2, "allocator": "jemalloc", "cache": False}
    assert found.reproducer == found.cause | {"lto": "off", "debug": False, "os": "linux"}
    assert seen[0] == failing
    assert repr(found).startswith("The failure needs O ≥ 2, allocator is jemalloc and NOT cache (confidence 9")
    assert found.tree.predict([failing, found.passing]).tolist() == [1, 0]


@pytest.mark.parametrize("guilty", [1, 700, 999])
def test_ordered_levels_are_bisected_in_either_direction(guilty):
    commits = [f"c{number}" for number in range(1000)]
    found = pt.isolate(lambda at: int(at["commit"][1:]) >= guilty, {"commit": pt.ordered(commits)})
    assert (found.cause, found.runs <= 18) == ({"commit": f"c{guilty}"}, True)
    found = pt.isolate(lambda at: at["memory"] < guilty, {"memory": 0}, {"memory": 999}, inputs={"memory": range(1000)})
    assert found.answer[0].startswith(f"The failure needs memory < {guilty} ")


def test_commits_that_cannot_run_are_avoided_or_named():
    def trial(broken):
        return lambda at: None if at["commit"] in broken else at["commit"] >= 20

    commits = {"commit": pt.ordered(range(64))}
    found = pt.isolate(trial(range(25, 45)), commits)
    assert (found.cause, found.trusted, found.runs < 30) == ({"commit": 20}, True, True)
    found = pt.isolate(trial(range(19, 22)), commits)
    assert found.cause == {"commit": 22}
    assert found.problems == ("commit could not be run at 19, 20, 21, so the failure may begin there.",)


@pytest.mark.parametrize("rate", [1.0, 0.6])
def test_one_of_several_causes_is_found_and_the_rest_is_reported(rate):
    found = pt.isolate(flaky(lambda at: needs("x3", "x30")(at) or needs("x11", "x22")(at), rate), NAMES)
    assert set(found.cause) in ({"x3", "x30"}, {"x11", "x22"})
    assert (found.trusted, found.outlives_removal, "outlives" in repr(found)) == (True, True, True)
    with pytest.warns(pt.TrustWarning, match="another"):
        found.tree.predict(found.failing)


@pytest.mark.parametrize("seed", range(4))
def test_inputs_that_mask_the_failure_are_left_out(seed):
    cause, *others = np.random.default_rng(seed).permutation(NAMES)[:7]
    masks = list(zip(others[::2], others[1::2], strict=True))
    found = pt.isolate(lambda at: at[cause] and all(at[undo] or not at[mask] for mask, undo in masks), NAMES)
    assert (found.cause, found.trusted) == ({cause: 1}, True)


def test_skips_at_random_cost_only_their_own_runs():
    random = np.random.default_rng(0)
    found = [pt.isolate(lambda at: None if random.random() < 0.3 else needs("x5", "x31")(at), NAMES) for _ in range(8)]
    assert all(set(each.cause) == {"x5", "x31"} and each.trusted for each in found)
    assert np.mean([each.trials["trials"].sum() for each in found]) <= 1.5 * math.log2(math.comb(40, 2)) + 6


@pytest.mark.parametrize("by_rule", [False, True])
def test_a_reproducer_keeps_what_it_needs_to_run(by_rule):
    def builds(at):
        return all(at[used] or not at[user] for user, used in (("x5", "x20"), ("x8", "x2"), ("x33", "x14")))

    def trial(at):
        assert builds(at) or not by_rule
        return needs("x5", "x31")(at) if builds(at) else None

    found = pt.isolate(trial, NAMES, allowed=builds if by_rule else None)
    assert (set(found.cause), found.trusted, found.runs < 70) == ({"x5", "x20", "x31"}, True, True)
    assert "x20 may be needed only for the trial to run" in repr(found)


def test_exclusive_inputs_are_never_on_together():
    found = pt.isolate(needs("new", "b"), ["new", "a", "b"], ["old"], exclusive=["old", "new"])
    assert found.cause == {"new": 1, "b": 1, "old": 0}
    assert not (found.trials["old"] & found.trials["new"]).any()


@pytest.mark.parametrize(
    ("trial", "problem", "most"),
    [
        (lambda _: False, "The failing setting does not fail: it failed 0 of 29 runs", 29),
        (lambda _: True, "The passing setting fails too", 8),
        (flaky(lambda _: True, 0.6), "The passing setting fails too", 80),
        (lambda at: at["x1"] or not any(at.values()), "The passing setting fails too", 60),
        (lambda _: None, "skipped", 3),
    ],
    ids=["never", "always", "at random", "with nothing on", "skipped"],
)
def test_no_cause_is_invented(trial, problem, most):
    found = pt.isolate(trial, NAMES)
    assert (found.cause, found.confidence, found.trusted, found.runs <= most) == ({}, 0, False, True)
    assert problem in found.problems[0]
    assert found.tree.problems == found.problems


@pytest.mark.parametrize("moment", range(2, 20, 3))
@pytest.mark.parametrize("afterwards", [True, False])
def test_a_system_that_breaks_or_is_mended_gives_no_false_cause(moment, afterwards):
    clock = count()
    found = pt.isolate(lambda at: needs("x5", "x31")(at) if next(clock) < moment else afterwards, NAMES)
    assert set(found.cause) == ({"x5", "x31"} if found.trusted else set())
    assert found.runs < 120


def test_after_a_change_the_search_goes_on_from_the_later_runs():
    clock, random = count(), np.random.default_rng(0)
    rule = needs("x5", "x17", "x24", "x31")
    found = pt.isolate(lambda at: random.random() < (1 if next(clock) < 22 else 0.2) * rule(at), NAMES, confidence=0.99)
    assert set(found.cause) == {"x5", "x17", "x24", "x31"}
    assert (found.trusted, found.notes[0].startswith("The system changed near run")) == (True, True)
    assert found.failure_rate == pytest.approx(0.2, abs=0.1)


def test_a_spent_budget_gives_a_guess_that_is_not_trusted():
    found = pt.isolate(needs("x5", "x31"), NAMES, budget=8)
    assert (found.runs, found.trusted, found.confidence < 0.95) == (8, False, True)
    assert repr(found).startswith("Best guess")


def test_jobs_take_fewer_rounds():
    study, rounds = pt.IsolationStudy(NAMES), 0
    while len(settings := study.ask(4)):
        study.tell(settings[::-1], list(map(needs("x5", "x31"), settings[::-1].to_dict("records"))))
        rounds += 1
    assert (set(study.posterior().cause), study.posterior().trusted, rounds <= 13) == ({"x5", "x31"}, True, True)
    assert set(pt.isolate(needs("x5", "x31"), NAMES, jobs=3).cause) == {"x5", "x31"}


def test_a_resumed_search_repeats_nothing_and_can_seed_explore(tmp_path):
    journal, whole, trial = tmp_path / "bug.jsonl", Bug(2, 12, 0.6, 0.0, seed=1), Bug(2, 12, 0.6, 0.0, seed=1)
    expected = pt.isolate(whole, whole.names)
    for budget in (5, 20, 500, 500):
        found = pt.isolate(trial, trial.names, budget=budget, journal=journal)
    assert (found.cause, found.confidence, trial.runs) == (expected.cause, expected.confidence, whole.runs)
    assert found.trials.equals(expected.trials)
    assert pt.IsolationStudy(journal=journal).posterior().cause == found.cause
    with pytest.raises(pt.InputError, match="another failing or passing setting"):
        pt.isolate(trial, trial.names, trial.names[:1], journal=journal)
    for past in (journal, found.trials):
        study = pt.Study(found.inputs)
        assert study.add_past(past) == found.runs


def test_a_result_is_saved_and_drawn(tmp_path):
    found = pt.isolate(lambda at: at["a"] and at["O"] > 1, {"a": 1, "b": 1, "O": 3}, inputs={"O": range(4)})
    for rows in (False, True):
        pt.save(found, tmp_path / "found.json", rows=rows)
        loaded = pt.load(tmp_path / "found.json")
        assert (repr(loaded), loaded.tree) == (repr(found), found.tree)
        assert loaded.trials.equals(found.trials) if rows else loaded.trials is None
    assert loaded.tree.cut_sets() == [{"a": 1, "O": 2}, {"a": 1, "O": 3}]
    pt.plot(found, tmp_path / "tree.svg")
    assert "O ≥ 2" in (tmp_path / "tree.svg").read_text()
    assert pt.plot(found, kind="progress").axes[0].lines[0].get_ydata()[-1] == found.confidence


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"passing": {"a": 1}}, "are the same"),
        ({"failing": "a"}, "lists those that are on"),
        ({"failing": {"allocator": "jemalloc"}}, "give its level in passing"),
        ({"failing": {"a": None}}, "not text"),
        ({"failing": {"O": 5}, "inputs": {"O": [0, 1, 2]}}, "unknown state 5"),
        ({"failing": ["aa"], "inputs": ["a", "b"]}, "did you mean 'a'"),
        ({"confidence": 95}, "confidence"),
        ({"budget": 10**6}, "limit"),
        ({"allowed": lambda at: not at["a"]}, "against the rules"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(changes, message, tmp_path):
    with pytest.raises(pt.InputError, match=message):
        pt.isolate(pytest.fail, **{"failing": ["a"], "journal": tmp_path / "bug.jsonl"} | changes)
    assert list(tmp_path.iterdir()) == []
