"""What `learn_tree` and `isolate` wrote in format version 2. The files are never regenerated."""

import shutil
from pathlib import Path

import pytest

import ppltrees as pt

VERSION_2 = Path(__file__).with_name("version-2")
INPUTS = {"threads": [1, 4, 8], "allocator": ["glibc", "jemalloc"], "lto": [0, 1]}


def crashes(at):
    return (at["threads"] >= 8 and at["lto"]) or (at["threads"] == 1 and at["allocator"] == "jemalloc")


def seconds(at):
    return 2 + 16 / at["threads"] + 3 * (at["allocator"] == "glibc" and not at["lto"])


@pytest.mark.parametrize(("name", "box"), [("learned-tree", crashes), ("learned-numeric-tree", seconds)])
def test_learned_trees_open(name, box):
    found = pt.load(VERSION_2 / f"{name}.json")
    settings = found.answers[list(INPUTS)].to_dict("records")
    assert (found.verified, found.queries, len(settings)) == (True, 12, 12)
    assert found.predict(settings) == pytest.approx([float(box(at)) for at in settings])


def test_a_journal_of_learn_tree_resumes(tmp_path):
    journal, calls = shutil.copy(VERSION_2 / "learn-tree.jsonl", tmp_path), []
    found = pt.learn_tree(lambda at: calls.append(at) or seconds(at), INPUTS, journal=journal)
    assert (found.verified, len(calls)) == (True, 4)


def test_an_isolation_opens_and_its_journal_resumes(tmp_path):
    found = pt.load(VERSION_2 / "isolation.json")
    assert (found.cause, found.trusted, len(found.trials)) == ({"threads": 8, "lto": 1}, True, found.runs)
    assert found.tree.predict([found.reproducer, found.passing]).tolist() == [1, 0]
    study = pt.IsolationStudy(journal=shutil.copy(VERSION_2 / "isolation.jsonl", tmp_path))
    assert (len(study.trials), study.run(crashes).cause) == (3, found.cause)
