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
    with pytest.warns(pt.TrustWarning, match="19 effective draws"):
        assert trees.predict({"a": 1, "b": 1})[0] == pytest.approx(0.75, abs=0.05)
    assert graphs.network.edges == [("a", "b")]
    assert graphs.query("b", do={"a": 1})[1] == pytest.approx(0.7218411160554561)  # As that version answered.


def test_a_journal_of_version_1_resumes(tmp_path):
    study = pt.Study(journal=shutil.copy(VERSION_1 / "study.jsonl", tmp_path))
    assert (study.trials["failed"].tolist(), len(study.pending)) == ([1, 0], 1)


def test_a_graph_posterior_of_version_2_opens():
    graphs = pt.load(VERSION_1.with_name("version-2") / "graph-posterior.json.gz")
    assert graphs.confounder_probabilities.at["crop", "weeds"] == pytest.approx(0.428871, abs=1e-6)
    assert ("crop", "sold") in graphs.network.edges
    effect = graphs.average_effect("crop", {"water": 1}, {"water": 0})
    assert effect.tolist() == pytest.approx([0.74, 0.59, 0.90], abs=0.03)
    assert graphs.suggest(20)["rows"].sum() == 20
