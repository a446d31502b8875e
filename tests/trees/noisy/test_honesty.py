"""Systems that break the assumptions: they change, or hide their causes where random settings seldom look."""

from itertools import count

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.trial_boxes import names
from ppltrees.scm.trees.normal_form import averaged_over
from ppltrees.scm.trees.outline import formula, outline


def timed(trial):
    runs = count(1)
    return lambda setting: trial(next(runs), setting)


@pytest.mark.parametrize(("broken", "changes"), [(range(60, 201), (60,)), (range(60, 101), (60, 101))])
@pytest.mark.parametrize("causes", [(), ("x1", "x2")])
def test_a_system_that_breaks_is_not_blamed_on_its_inputs(broken, changes, causes):
    posterior = pt.explore(
        timed(lambda run, at: run in broken or bool(causes and at["x1"] and at["x2"])), names(8), 200
    )
    assert posterior.causes == causes
    assert posterior.changed_at == pytest.approx(changes, abs=4)
    assert "The system changed near run" in posterior.tree.problems[0]


@pytest.mark.parametrize("seed", [3, 5, 6])
def test_a_system_that_always_fails_is_not_said_to_change_again(seed):
    posterior = pt.explore(timed(lambda run, at: run >= 60 or bool(at["x1"] and at["x2"])), names(8), 200, seed=seed)
    assert posterior.changed_at == pytest.approx((60,), abs=4)
    assert "least likely" not in repr(posterior)


def test_the_answer_names_undecided_inputs_apart():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(2, size=(400, 3)), columns=["a", "b", "c"])
    table["failed"] = table["a"] & table["b"]
    gates = [pt.binary("h", ["b", "c"], [0, 0, 1, 1], latent=True), pt.binary("failed", ["a", "h"], [0, 0, 0, 1])]
    structure = pt.CausalTree([*map(pt.binary, "abc"), *gates], "failed")
    lead, second, *_ = repr(pt.fit_tree(table, structure=structure)).splitlines()
    assert (lead, second) == ("Best guess: failed is driven by a AND b.", "c may matter too.")


def test_a_gate_may_split_once_an_input_is_averaged_out():
    a, b, c, d = np.indices((2,) * 4)
    table = 0.04 + 0.9 * (a & b | c) + 0.02 * (2 * d - 1) * (a ^ c)
    tree = pt.CausalTree([*map(pt.binary, "abcd"), pt.binary("failed", list("abcd"), table.ravel())], "failed")
    assert formula(outline(averaged_over(tree.wiring, ["d"]))) == "(a AND b) OR c"


def test_a_system_that_slowly_worsens():
    random = np.random.default_rng(0)
    posterior = pt.explore(timed(lambda run, at: random.random() < run / 200), names(8), 200)
    assert posterior.causes == ()
    assert "The system changed" in posterior.problems[0]


def test_a_journal_resumed_after_a_fix_is_not_pooled(tmp_path):
    pt.explore(lambda at: at["a"], list("abc"), 60, tmp_path / "study.jsonl")
    pt.save(pt.explore(lambda at: 0, list("abc"), 120, tmp_path / "study.jsonl"), tmp_path / "posterior.json")
    posterior = pt.load(tmp_path / "posterior.json")
    assert posterior.changed_at == pytest.approx((61,), abs=4)
    assert posterior.causes == ("a",)
    with pytest.warns(pt.TrustWarning, match="changed near run"):
        assert posterior.predict({"a": 1, "b": 0, "c": 0})[0] < 0.1
    assert posterior.over_time.predict({"a": 1, "b": 0, "c": 0, "run": 1})[0] > 0.9


def test_a_sorted_table_is_not_taken_for_drift():
    study = pt.Study(["a", "b"])
    study.tell({"a": [0] * 40 + [1] * 40, "b": [0, 1] * 40}, [0] * 40 + [1] * 40)
    assert (study.posterior().causes, study.posterior().problems) == (("a",), ())


def test_any_of_five_among_ninety_inputs():
    def fails(at):
        tried.append(tuple(at.values()))
        return at["x0"] and any(at[name] for name in names(6)[1:])

    tried = []
    posterior = pt.explore(fails, names(90), 300)
    assert posterior.causes == tuple(names(6))
    assert len(set(tried)) > 270
    assert posterior.predict(dict.fromkeys(names(90), 0) | {"x0": 1})[0] < 0.2
    assert tuple(posterior.witness.values()) in tried
    assert fails(posterior.witness)
    assert sum(posterior.witness.values()) <= 3


def test_every_level_is_tried_and_named():
    tried = set()
    posterior = pt.explore(lambda at: tried.add(at["O"]) or at["O"] >= 2, {"O": [0, 1, 2, 3]}, 60)
    assert tried == {0, 1, 2, 3}
    assert "Answer: failed is driven by O ≥ 2." in repr(posterior)


def test_an_outcome_called_passed_is_not_inverted():
    study = pt.Study(["a", "b"], outcome="passed")
    asked = study.ask(40)
    study.tell_table(asked.assign(passed=np.where(asked["a"], "pass", "fail")))
    assert "passed is driven by a." in repr(study.posterior())


def test_few_runs_clear_no_true_cause():
    for seed in range(4):
        random = np.random.default_rng(seed)
        posterior = pt.explore(lambda at, random=random: random.random() < 0.6 * at["x0"] * at["x1"], names(10), 20)
        assert not {"x0", "x1"} & set(posterior.idle_inputs)
