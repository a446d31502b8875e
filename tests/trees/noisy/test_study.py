import pickle

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.noisy_kills import kill_writers
from inference.trees.trial_boxes import names

ON, OFF = {"a": 1, "b": 1}, {"a": 0, "b": 0}


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "study.jsonl"


def test_every_kind_of_outcome_in_any_order(journal):
    study = pt.Study(["a", "b"], journal)
    asked = study.ask(4)
    assert len(asked.drop_duplicates()) == 4
    study.tell(asked[:0:-1], [True, (2, 10), None])
    study.tell(ON, (1, 3))
    study.tell(OFF, np.int64(0))
    resumed = pt.Study(["b", "a"], journal)
    assert resumed.trials[["failed", "trials"]].to_numpy().tolist() == [[1, 1], [2, 10], [0, 0], [1, 3], [0, 1]]
    posterior = resumed.posterior(draws=10)
    assert (resumed.spent, posterior.trials.total, posterior.skipped) == (5, 15, 1)


def test_pending_settings_are_not_asked_again():
    study = pt.Study(names(3))
    first, second = study.ask(4), study.ask(4)
    assert len(pd.concat([first, second]).drop_duplicates()) == 8
    study.tell(first, [0] * 4)
    assert study.pending.to_numpy().tolist() == second.to_numpy().tolist()


@pytest.mark.parametrize("outcomes", [[0], [0, 2], [0, 0.5], [0, (3, 2)], [0, "1"], [0, float("nan")], [0, (1, 2, 3)]])
def test_a_bad_outcome_records_nothing(outcomes):
    study = pt.Study(["a", "b"])
    with pytest.raises(pt.InputError, match="outcome"):
        study.tell([ON, OFF], outcomes)
    assert study.spent == 0


@pytest.mark.parametrize("inputs", [6, 16])
def test_rules_are_never_violated(inputs):
    random = np.random.default_rng(0)
    groups = [["x0", "x1", "x2"], ["x2", "x3"]]
    study = pt.Study(names(inputs), exclusive=groups, allowed=lambda at: at["x4"] <= at["x5"])
    study.tell(dict.fromkeys(names(inputs), 1), 1)
    for _ in range(3):
        asked = study.ask(40)
        assert len(asked) == 40
        assert all(asked[group].sum(axis=1).max() == 1 for group in groups)
        assert (asked["x4"] <= asked["x5"]).all()
        study.tell(asked, random.random(40) < 0.4 * asked["x0"])


def test_a_strict_rule_is_met_and_an_impossible_one_refused():
    assert (pt.Study(names(30), allowed=lambda at: sum(at.values()) == 2).ask(20).sum(axis=1) == 2).all()
    with pytest.raises(pt.InputError, match="allow no setting"):
        pt.Study(names(3), allowed=lambda at: False).ask()


def test_a_journal_keeps_its_rules_and_inputs(journal):
    pt.Study(names(3), journal, exclusive=["x0", "x1"], allowed=lambda at: True)
    assert pt.Study(journal=journal, allowed=lambda at: True).ask(30)[["x0", "x1"]].sum(axis=1).max() == 1
    with pytest.raises(pt.InputError, match="has a rule"):
        pt.Study(journal=journal).ask()
    with pytest.raises(pt.InputError, match="cannot be changed"):
        pt.Study(journal=journal, exclusive=[])
    with pytest.raises(pt.InputError, match="is of a study of 'x0'"):
        pt.Study(["a"], journal)


def test_past_results_are_taken_once():
    study, past = pt.Study(["a", "b"]), pd.DataFrame([ON, ON, OFF]).assign(failed=[1, 1, 0])
    assert [study.add_past(table) for table in (past[:2], past[:2], past)] == [2, 0, 1]
    assert (len(study.trials), study.spent) == (3, 0)


def test_tickets_keep_a_sheet_from_counting_twice():
    study = pt.Study(["a", "b"])
    sheet = study.ask(3, tickets=True)
    assert study.tell_table(sheet.assign(failed=[1, None, None])) == 3
    assert study.tell_table(sheet.assign(failed=[1, 0, "skip"])) == 1
    assert study.trials["trials"].tolist() == [1, 1, 0]
    for wrong, message in [({"failed": 0}, "another result"), ({"ticket": 3}, "row 2"), ({"ticket": 9}, "never gave")]:
        with pytest.raises(pt.InputError, match=message):
            study.tell_table(sheet.assign(**{"failed": 1, **wrong}))
    assert study.spent == 3


def test_a_write_cut_at_any_byte_loses_only_itself(journal):
    study = pt.Study(["a", "b"], journal)
    study.tell(ON, 1)
    before = journal.read_bytes()
    study.tell([ON, OFF], [0, 0])
    whole = journal.read_bytes()
    for end in range(len(before), len(whole)):
        journal.write_bytes(whole[:end])
        pt.Study(journal=journal).tell(OFF, 1)
        assert pt.Study(journal=journal).spent == (4 if end == len(whole) - 1 else 2)


def test_a_journal_saved_by_a_windows_editor(journal):
    pt.Study(["a", "é"], journal).tell({"a": 1, "é": 0}, 1)
    journal.write_bytes(b"\xef\xbb\xbf" + journal.read_bytes().replace(b"\n", b"\r\n\r\n"))
    pt.Study(journal=journal).tell({"a": 1, "é": 0}, 0)
    assert pt.Study(journal=journal).spent == 2


@pytest.mark.parametrize("line", [b"oops\n", b'{"kind":"told","results":[["111",0,1]]}\n', b'{"kind":"told"}'])
def test_a_damaged_line_is_named(journal, line):
    pt.Study(["a", "b"], journal)
    journal.write_bytes(journal.read_bytes() + line)
    with pytest.raises(pt.InputError, match="line 2 of the journal"):
        pt.Study(journal=journal)


def test_another_file_is_never_taken_for_a_journal(journal):
    journal.write_text("a,b,failed")
    with pytest.raises(pt.InputError, match="not a ppltrees journal"):
        pt.Study(["a", "b"], journal)
    assert journal.read_text() == "a,b,failed"


def test_twenty_kills_of_two_writers_lose_and_double_nothing(journal):
    result = kill_writers(journal, 20, np.random.default_rng(0))
    assert result["confirmed"] >= 80
    assert result["lost"] == result["doubled"] == result["calls recorded in part"] == 0
    assert result["told after resuming"] == 1


def test_outcomes_in_another_index_order_are_not_guessed_at():
    study = pt.Study(["a", "b"])
    with pytest.raises(pt.InputError, match="different orders"):
        study.tell(study.ask(2)[::-1], pd.Series([0, 1]))


def test_a_studys_own_table_reads_back():
    study = pt.Study(["a", "b"])
    study.tell([ON, OFF, ON], [(3, 9), 0, None])
    trials = pt.fit_tree(study.trials, draws=4).trials
    assert (trials.inputs, trials.total, trials.skipped) == (("a", "b"), 10, 1)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_study_can_be_sent_to_another_process(journal, on_disk):
    study = pt.Study(["a", "b"], journal if on_disk else None)
    study.tell(ON, 1)
    sent = pickle.loads(pickle.dumps(study))
    sent.tell(OFF, 0)
    assert (sent.spent, study.spent) == (2, 1 + on_disk)
