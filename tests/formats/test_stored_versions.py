"""Files as each released format version wrote them. They are never regenerated: users have files like them."""

import shutil
from pathlib import Path

import pytest

import ppltrees as pt

VERSION_1 = Path(__file__).with_name("version-1")


def test_results_of_version_1_open():
    found, trees, graphs = (
        pt.load(VERSION_1 / f"{kind}.json") for kind in ("learned-tree", "tree-posterior", "graph-posterior")
    )
    assert (found.verified, found.queries, found.predict({"a": 1, "b": 1, "c": 0})[0]) == (True, 8, 0.75)
    assert trees.predict({"a": 1, "b": 1})[0] == pytest.approx(0.75, abs=0.05)
    assert graphs.network.edges == [("a", "b")]
    assert graphs.query("b", do={"a": 1})[1] == pytest.approx(0.7218411160554561)  # As that version answered.


def test_a_journal_of_version_1_resumes(tmp_path):
    study = pt.Study(journal=shutil.copy(VERSION_1 / "study.jsonl", tmp_path))
    assert (study.trials["failed"].tolist(), len(study.pending)) == ([1, 0], 1)
