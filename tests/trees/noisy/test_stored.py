"""Files as format version 2 wrote them. They are never regenerated: users have files like them."""

import shutil
from pathlib import Path

import pytest

import ppltrees as pt

VERSION_2 = Path(__file__).parents[2] / "formats" / "version-2"
pytestmark = pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")


def test_a_posterior_for_a_number_opens_with_its_rows():
    posterior = pt.load(VERSION_2 / "tree-posterior.json")
    slowest = {"threads": 8, "allocator": "glibc", "version": "1.10", "lto": 0}
    assert posterior.predict(slowest)[0] == pytest.approx(13.93860314)
    assert posterior.interval(slowest, observed=True).iloc[0].tolist() == pytest.approx([13.6045, 14.2103], abs=0.05)
    assert (posterior.causes, posterior.idle_inputs) == (("threads", "allocator", "lto"), ("version",))
    assert posterior.witness == {"threads": 8, "allocator": "jemalloc", "version": "1.9", "lto": 1}
    assert posterior.best("lowest", 1)["estimate"].item() == pytest.approx(7.991633)
    assert (posterior.trials.total, posterior.skipped) == (33, 1)


def test_a_posterior_with_a_change_and_a_remainder_opens_without_rows():
    posterior = pt.load(VERSION_2 / "drifting-tree-posterior.json")
    assert (posterior.changed_at, posterior.trusted, posterior.trials) == ((62,), False, None)
    assert posterior.predict({"a": 1, "b": 1, "c": 0})[0] == pytest.approx(0.300531418)
    assert posterior.over_time.predict({"a": 1, "b": 0, "c": 0, "run": 1})[0] == pytest.approx(0.86951611)
    assert posterior.effects().loc["b", "effect"] == pytest.approx(0.071417, abs=1e-6)


def test_a_journal_resumes_with_its_levels_its_goal_and_its_skip(tmp_path):
    study = pt.Study(journal=shutil.copy(VERSION_2 / "study.jsonl", tmp_path))
    assert (study.spent, study.pending.index.tolist(), study.purpose.options) == (34, [35], {"goal": "lowest"})
    assert set(study.trials["version"]) == {"1.9", "1.10"}
    assert study.trials["seconds"].isna().tolist() == [False] * 32 + [True, False]
    assert pt.fit_tree(study.trials, "seconds", draws=16).skipped == 1
    assert len(study.ask(2)) == 2
