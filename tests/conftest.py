import os
from dataclasses import dataclass
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data."""
    folder = os.environ.get("PPLTREES_DATA")
    if not folder:
        pytest.skip("PPLTREES_DATA does not name the folder of public data")
    return Path(folder).resolve()


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, which saves the imports."""
    from ppltrees.base.progress import COMPILING
    from ppltrees.cli.app import main

    # Whether a log gets a line of progress depends on how busy the machine is.
    monkeypatch.setattr("ppltrees.cli.progress_bar.SECONDS_BETWEEN_LOG_LINES", float("inf"))

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        # Which test compiles first depends on their order.
        return Finished(stopped.value.code or 0, out, err.replace(f"{COMPILING}\n", ""))

    return run
