import pickle

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.noisy_kills import kill_writers
from inference.trees.trial_boxes import names
from ppltrees.studies.study import Study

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


@pytest.mark.parametrize("outcomes", [[0], [(1, 2), 0.5], [0, (3, 2)], [0, "1"], [0, float("nan")], [0, (1, 2, 3)]])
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


LEVELS = {"O": [3, 0, 2], "version": pt.ordered(["1.1", "1.9", "1.10"]), "lto": [True, False], "n": range(12)}


def test_levels_survive_the_journal_and_a_spreadsheet(journal, tmp_path):
    sheet = Study(LEVELS, journal).ask(216, tickets=True)
    assert len(sheet.drop(columns="ticket").drop_duplicates()) == 216
    sheet.assign(seconds=sheet["O"] + 0.5).to_csv(tmp_path / "sheet.csv", index=False)
    study, filled = Study(journal=journal), pt.read_table(tmp_path / "sheet.csv")
    assert study.space.by_name["O"] == pt.ordered([0, 2, 3])
    with pytest.raises(pt.InputError, match="cannot tell the levels '1.1' and '1.10' apart"):
        study.tell_table(filled.drop(columns="ticket"), "seconds")
    assert study.tell_table(filled, "seconds") == 216
    assert study.trials.drop(columns="trials").equals(sheet.drop(columns="ticket").assign(value=sheet["O"] + 0.5))
    with pytest.raises(pt.InputError, match="'O' takes 0, 2, 3, which cannot be changed"):
        Study({**LEVELS, "O": [0, 1]}, journal)


def test_a_slip_does_not_turn_verdicts_into_measurements():
    study, named = Study(["a", "b"]), Study(["a", "b"], outcome="retries")
    for each in (study, named):
        each.tell([ON, OFF] * 10, [1, 0] * 10)
    named.tell(ON, 2)
    assert named.runs.is_numeric
    with pytest.raises(pt.InputError, match="the outcome 2 is not 0 or 1"):
        study.tell(ON, 2)


@pytest.mark.parametrize(("name", "ones"), [("passed", [1, 0]), ("testOk", [1, 0]), ("failed", [0, 1])])
def test_the_outcomes_name_says_whether_a_pass_is_one(name, ones):
    study = Study(["a", "b"], outcome=name)
    study.tell([ON, OFF], ["pass", "FAIL"])
    study.tell_table(pd.DataFrame([ON, OFF, ON]).assign(**{name: ["pass", "fail", "yes"]}))
    assert study.trials[name].tolist() == [*ones, *ones, 1]


def test_yes_beside_pass_is_refused_where_the_name_does_not_settle_it():
    with pytest.raises(pt.InputError, match="row 2 of column 'result' holds 'yes' among pass and fail"):
        Study(["a", "b"]).tell_table(pd.DataFrame([ON, OFF]).assign(result=["pass", "yes"]), "result")


def test_a_rule_that_admits_one_setting_in_ten_million_billion():
    study = Study(names(64), allowed=lambda at: sorted(at.values(), reverse=True) == list(at.values()))
    assert sorted(study.ask(65).sum(axis=1)) == list(range(65))
    assert "found only 65 settings" in study.rules.notes[0]


def test_runs_keep_the_order_asked_and_a_table_has_no_order():
    study = Study(["a", "b"])
    study.add_past(pd.DataFrame([ON, OFF]).assign(failed=1))
    asked = study.ask(3)
    study.tell(asked[::-1], [0, 1, None])
    runs = study.runs
    assert runs.settings[2:] == asked.to_dict("records")
    assert (runs.times.tolist(), runs.counts.tolist()) == ([1, 1, 3, 4, 5], [1, 1, 0, 1, 1])


def test_another_journal_seeds_a_study(journal):
    Study(["a", "b"], journal).tell([ON, OFF, ON], [(2, 3), 0, None])
    study = Study(["b", "a"])
    assert [study.add_past(journal), study.add_past(journal)] == [3, 0]
    assert study.runs.totals.tolist() == [2, 0, 0]
