"""Compiled code after an upgrade, threads, unwritable places, and exit statuses."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ppltrees as pt
from ppltrees.base import compiling
from ppltrees.base.chains import diagnose
from ppltrees.base.threads import in_parallel, usable_cores

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
COMMAND = [sys.executable, "-m", "ppltrees"]


def test_a_caller_is_compiled_again_when_another_file_changes(tmp_path):
    decorator = "from ppltrees.base.compiling import compiled\n"
    (tmp_path / "outer.py").write_text(
        f"{decorator}from inner import STEP, base\n@compiled\ndef total(): return base() + STEP\nprint(total())"
    )
    answers = []
    for base, step in ((1, 10), (2, 10), (2, 20)):
        (tmp_path / "inner.py").write_text(f"{decorator}STEP = {step}\n@compiled\ndef base(): return {base}")
        answers.append(int(subprocess.check_output([sys.executable, "outer.py"], cwd=tmp_path, env=ENVIRONMENT)))
    assert answers == [11, 12, 22]


def test_a_cache_on_a_full_disk_costs_one_warning(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(compiling.FunctionCache, "save_overload", full)
    compiling._warn_once.cache_clear()
    with pytest.warns(RuntimeWarning, match="cannot be cached") as caught:
        assert [compiling.compiled(lambda x: x + 1)(1), compiling.compiled(lambda x: x + 2)(1)] == [2, 3]
    assert len(caught) == 1


def test_threads_follow_the_environment_and_the_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert usable_cores() == 3
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert set(in_parallel(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_chains_that_disagree_or_crawl_have_not_converged():
    noise = np.random.default_rng(0).normal(size=(4, 200, 3))
    assert diagnose(noise).converged
    assert diagnose(np.ones_like(noise)).converged
    for traces in (noise + np.arange(4)[:, None, None], noise.cumsum(axis=1), 0 * noise + np.arange(4)[:, None, None]):
        assert "did not converge" in diagnose(traces).problems[0]


def test_a_closed_pipe_ends_in_141():
    sample = [*COMMAND, "sample", ROOT / "models/garden.bif", "-n", "200000"]
    with subprocess.Popen(sample, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that acts as a full disk")
def test_a_full_disk_gets_one_line():
    with open("/dev/full", "w") as full:
        show = [*COMMAND, "show", ROOT / "models/outage.json"]
        ended = subprocess.run(show, stdout=full, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT)
    assert ended.returncode == 2
    assert ended.stderr.count("\n") == 1
    assert "No space left" in ended.stderr


def test_a_crash_is_never_status_1(cli, monkeypatch):
    monkeypatch.setattr("ppltrees.formats.files.load", lambda _: 1 / 0)
    ended = cli("show", ROOT / "models/outage.json")
    assert ended.status == 70
    assert "ZeroDivisionError" in ended.err


def test_nothing_is_saved_over_a_journal(tmp_path):
    journal = tmp_path / "study.json"
    pt.Study(["a"], journal).tell({"a": 1}, 1)
    before = journal.read_bytes()
    with pytest.raises(pt.InputError, match="journal"):
        pt.save(pt.random_network(2), journal)
    assert journal.read_bytes() == before
