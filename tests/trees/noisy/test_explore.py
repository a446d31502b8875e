import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppltrees as pt
from inference.trees.trial_boxes import names


class Counted:
    def __init__(self, outcome):
        self.outcome, self.calls, self.random = outcome, [], np.random.default_rng(0)

    def __call__(self, setting):
        self.calls.append(setting)
        return self.outcome(setting, self)


def flaky(at, box):
    return box.random.random() < 0.5 * (at["x0"] and at["x1"] and not at["x2"])


@pytest.fixture(autouse=True)
def rescues_go_to_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_flaky_function_is_explained_within_its_budget(tmp_path):
    trial, events = Counted(flaky), []
    with pt.on_progress(events.append):
        posterior = pt.explore(trial, names(8), budget=251)
    assert len(trial.calls) == posterior.trials.total == 251
    assert posterior.causes == ("x0", "x1", "x2")
    assert set(re.search("driven by (.*)\\.", repr(posterior))[1].split(" AND ")) == {"x0", "x1", "NOT x2"}
    assert posterior.trials.failures.sum() > 1.5 * 251 / 16
    assert [(event.done, event.total) for event in events if event.stage == "trials"][-1] == (251, 251)
    assert posterior.history[-1][1] < posterior.history[1][1]
    for kind in ("tree", "inputs", "progress"):
        pt.plot(posterior, tmp_path / "picture.svg", kind=kind)
        assert ("Trials spent" if kind == "progress" else "x2") in (tmp_path / "picture.svg").read_text()


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        (lambda at: 0, "1 in no trial"),
        (lambda at: 1, "1 in every trial"),
        (lambda at: at["x0"] ^ at["x2"], "Answer: failed is driven by x0 XOR x2."),
        (lambda at: (900 * at["x1"], 1000), "Answer: failed is driven by x1."),
    ],
)
def test_boxes_without_chance(outcome, words):
    assert words in repr(pt.explore(outcome, names(3), budget=60))


def test_the_same_seed_gives_the_same_study():
    first, second = Counted(flaky), Counted(flaky)
    assert repr(pt.explore(first, names(4), 50)) == repr(pt.explore(second, names(4), 50))
    assert first.calls == second.calls


def test_the_order_in_which_trials_finish_makes_no_difference():
    forwards, backwards = pt.Study(names(14)), pt.Study(names(14))
    asked, _ = forwards.ask(30), backwards.ask(30)
    forwards.tell(asked, asked["x0"] & asked["x1"])
    backwards.tell(asked[::-1], (asked["x0"] & asked["x1"])[::-1])
    assert forwards.ask(20).equals(backwards.ask(20))


def test_the_budget_does_not_go_on_settings_that_skip():
    posterior = pt.explore(Counted(lambda at, box: None if at["x3"] and at["x4"] else flaky(at, box)), names(5), 250)
    assert 0 < posterior.skipped < 250 / 4
    assert posterior.trials.total + posterior.skipped == 250


def test_a_journal_resumes_up_to_the_budget_and_past_results_are_free(tmp_path):
    trial, past = Counted(flaky), {"x0": [0, 1], "x1": [0, 1], "x2": [0, 0], "failed": [0, 1]}
    for budget in (10, 25, 25, 5):
        posterior = pt.explore(trial, names(3), budget, tmp_path / "study.jsonl", past=past)
    assert (len(trial.calls), posterior.trials.total) == (25, 27)


def test_it_stops_early_only_when_asked():
    precise = pt.explore(Counted(flaky), names(3), 10_000, precision=0.08)
    assert precise.trials.total < 500
    assert precise.uncertainty < 0.1
    assert "wanted precision" in precise.notes[-1]
    hurried = pt.explore(lambda at: time.sleep(0.01) or 0, names(3), 10**6, time_limit=0.5)
    assert "time limit" in hurried.notes[-1]


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(("trouble", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (KeyError, pt.OracleError)])
def test_a_stopped_study_says_where_its_trials_are(trouble, raised, jobs):
    lock, finished = threading.Lock(), []

    def trial(setting):
        with lock:
            finished.append(len(finished) != 5)
            if not finished[-1]:
                raise trouble
        return 0

    with pytest.raises(raised) as stopped:
        pt.explore(trial, names(3), 100, jobs=jobs)
    journal = re.search(r"give (.*) as the journal", stopped.value.__notes__[-1])[1]
    assert pt.Study(journal=journal).spent == sum(finished) >= 5


def test_a_study_in_which_every_run_is_skipped_says_so():
    with pytest.raises(pt.InputError, match="all 12 trials were skipped"):
        pt.explore(lambda at: None, names(3), 12)


def test_an_outcome_that_cannot_be_read_names_its_setting():
    with pytest.raises(pt.OracleError, match=r"the trial at \{'x0': .* is 'maybe', not 0, 1"):
        pt.explore(lambda at: "maybe", names(2))


def test_trials_run_side_by_side_on_an_executor():
    together = threading.Barrier(4, timeout=30)
    with ThreadPoolExecutor(4) as threads:
        assert pt.explore(lambda at: together.wait() < 0, names(3), 16, executor=threads, jobs=4).trials.total == 16


def test_dask_runs_every_repeat_of_a_setting(tmp_path):
    distributed = pytest.importorskip("distributed")
    command = pt.Command(["sh", "-c", f'echo >> "{tmp_path}/runs"; exit $a'])
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        posterior = pt.explore(command, ["a", "b"], 40, executor=client.get_executor(), jobs=8)
    assert len((tmp_path / "runs").read_text()) == posterior.trials.total == 40
    assert posterior.causes == ("a",)
