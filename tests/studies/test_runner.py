"""The shared loop, under learners that know nothing of trees."""

import numpy as np
import pytest

import ppltrees as pt
from inference.trees.trial_boxes import names
from ppltrees.scm.domain import NUMBERS
from ppltrees.studies.drift import find_change
from ppltrees.studies.journal import Purpose
from ppltrees.studies.outcomes import SKIP, read_row, read_verdict
from ppltrees.studies.runner import Runner
from ppltrees.studies.space import Space
from ppltrees.studies.study import Choice, Study


def suspects(runs, random=None):
    return np.flatnonzero((runs.codes == runs.totals[:, None]).all(axis=0))


def halving(runs, count, random):
    left = suspects(runs)
    setting = np.isin(np.arange(len(runs.space)), left[::2])
    return Choice(setting[None][: len(left) > 1].astype(np.uint8))


def test_each_run_is_chosen_from_the_last_among_ten_thousand_inputs(tmp_path):
    options = {"learner": suspects, "chooser": halving, "reader": read_verdict, "purpose": Purpose(name="halving")}
    for budget in (5, 100):
        study = Study(names(10_000), tmp_path / "s.jsonl", **options)
        with Runner(study, lambda at: at["x7777"]) as runner:
            runner.loop(budget)
    assert study.posterior().tolist() == [7777]
    assert study.spent <= 14
    assert "5 trials were read" in runner.notes[0]
    assert Study(journal=tmp_path / "s.jsonl").purpose.name == "halving"


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_learner_that_asks_for_itself_has_each_answer_on_disk(tmp_path, jobs):
    with Runner(Study(["a", "b"], tmp_path / "s.jsonl"), lambda at: at["a"] / 4 or None, jobs=jobs) as runner:
        assert runner.run(np.array([[1, 0], [0, 0], [1, 1]])) == [0.25, SKIP, 0.25]
        assert Study(journal=tmp_path / "s.jsonl").runs.totals.tolist() == [0.25, 0, 0.25]


@pytest.mark.parametrize("printing", ['echo "log"; echo "dose=${dose:-0} site=${site:-none}"', "json"])
def test_partial_settings_and_whole_rows(tmp_path, printing, monkeypatch):
    monkeypatch.setenv("dose", "99")
    if printing == "json":
        printing = r'printf "log\n{\"dose\": %s,\n \"site\": \"%s\"}\n" "${dose:-0}" "${site:-none}"'
    space = Space.of({"dose": NUMBERS, "site": ["arm", "leg"]}, partial=True)
    wanted = [{"dose": -2.5}, {"site": "leg"}, {}]
    study = Study(space, tmp_path / "s.jsonl", chooser=lambda *_: Choice(wanted), reader=read_row)
    with Runner(study, pt.Command(["sh", "-c", printing], measure="row")) as runner:
        runner.loop(3, lambda spent: 3)
    runs = Study(journal=tmp_path / "s.jsonl").runs
    assert runs.settings == wanted
    assert runs.outcomes == [{"dose": -2.5, "site": "none"}, {"dose": 0, "site": "leg"}, {"dose": 0, "site": "none"}]


def test_a_missing_cell_of_a_row_is_kept_as_missing(tmp_path):
    study = Study(Space.of(["x"], partial=True), tmp_path / "s.jsonl", reader=read_row)
    study.tell({"x": 1}, {"x": np.int64(1), "y": np.nan})
    assert Study(journal=tmp_path / "s.jsonl").runs.outcomes == [{"x": 1, "y": None}]


def test_an_interrupted_study_goes_on_as_if_it_had_not_been(tmp_path):
    def run(journal, stop_at=None):
        study = Study(names(20), tmp_path / journal)
        with Runner(study, lambda at: 1 // (study.spent != stop_at)) as runner:
            runner.loop(20, lambda spent: 8)
        return study.trials

    with pytest.raises(pt.OracleError, match="ZeroDivisionError"):
        run("cut.jsonl", stop_at=11)
    assert run("cut.jsonl").equals(run("whole.jsonl"))


def test_a_change_is_found_and_a_steady_system_left_alone():
    random, times, counts = np.random.default_rng(0), np.arange(1, 121), np.ones(120, int)

    def change(rates):
        groups = random.integers(2, size=120)
        return find_change(groups, random.random(120) < rates * (0.1 + 0.9 * groups), counts, times)

    assert sum(change(0.6) is not None for _ in range(100)) <= 3
    assert all(abs(change(np.where(times < 70, 0.9, 0.0)).run - 70) < 12 for _ in range(10))
