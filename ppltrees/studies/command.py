"""A command as a trial."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import IO

from ppltrees.base.errors import InputError, OracleError
from ppltrees.base.storage import PathLike

SKIP, CANNOT_START = 125, (126, 127)
NEEDED_BY_PROGRAMS = ("PATH", "HOME")
TAIL_BYTES = 400
# `${name}` is left alone, for a shell that the command itself may start.
PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")

_running: dict[subprocess.Popen[bytes], Command] = {}
_starting = threading.Lock()


@dataclass(eq=False)
class Command:
    """Runs `arguments`, with no shell, for one setting. Each input is an environment variable of 0 or 1, and takes the
    place of `{name}` in an argument.

    Exit status 0 is a pass and 125 a skip; 126 and 127 are errors. Any other status is a failure, as is death by a
    signal. After `timeout` seconds the command and all it started are killed, and `on_timeout` is "fail" or "skip".
    """

    arguments: Sequence[PathLike]
    timeout: float | None = None
    on_timeout: str = "fail"
    show_output: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.arguments, str) or not isinstance(self.arguments, Sequence) or not self.arguments:
            raise InputError(
                f"a command is a list of arguments, as in ['./test.sh', '{{cache}}'], not {self.arguments!r}"
            )
        if self.timeout is not None and not (isinstance(self.timeout, Real) and self.timeout > 0):
            raise InputError(f"timeout must be a number of seconds above 0, not {self.timeout!r}")
        if self.on_timeout not in ("fail", "skip"):
            raise InputError(f"on_timeout is 'fail' or 'skip', not {self.on_timeout!r}")
        self.timeouts = self.crashes = 0
        self.last_failure = ""
        self._stopped = False

    def __call__(self, setting: Mapping[str, int]) -> int | None:
        values = {name: str(int(value)) for name, value in setting.items()}
        for name in values:
            if name in NEEDED_BY_PROGRAMS or "=" in name or "\0" in name:
                raise OracleError(f"the input {name!r} cannot be set as an environment variable; rename it")
        arguments = [PLACEHOLDER.sub(lambda found: _filled(found, values), str(each)) for each in self.arguments]
        with tempfile.TemporaryFile() as output:
            status = self._run(arguments, values, sys.__stderr__ if self.show_output else output)
            output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
            said = output.read().decode(errors="replace").strip()
        if status in CANNOT_START:
            raise OracleError(f"{shlex.join(arguments)} could not start: exit status {status}{said and ': '}{said}")
        with _starting:
            self.timeouts += status is None
            self.crashes += status is not None and (status < 0 or 128 < status <= 128 + signal.NSIG)
        if status == SKIP or (status is None and self.on_timeout == "skip"):
            return None
        if status != 0:
            self.last_failure = said.rpartition("\n")[2]
        return int(status != 0)

    def notes(self) -> list[str]:
        """The crashes and time-outs among the runs made in this process."""
        notes = [f"Runs that crashed, and count as failures: {self.crashes:,}."] if self.crashes else []
        if self.timeouts:
            counted = "skips" if self.on_timeout == "skip" else "failures"
            notes.append(f"Runs that timed out, and count as {counted}: {self.timeouts:,}.")
        return notes

    def stop(self) -> None:
        """Kill the trials that other threads are running, and start no more."""
        with _starting:
            self._stopped = True
            for process, command in list(_running.items()):
                if command is self:
                    _kill(process)

    def _run(self, arguments: list[str], values: Mapping[str, str], output: IO[bytes] | IO[str] | None) -> int | None:
        """The exit status, or None after a time-out."""
        with _starting:
            if self._stopped:
                raise OracleError("the command was stopped")
            try:
                # In a session of its own, Ctrl-C cannot reach it and be mistaken for a failure.
                process = subprocess.Popen(
                    arguments,
                    env={**os.environ, **values},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise OracleError(f"{arguments[0]} could not start: {_why(arguments[0], error)}") from error
            _running[process] = self
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None:
                _kill(process)
                process.wait()
            del _running[process]
        if self._stopped:
            raise OracleError("the command was stopped")
        return status


def _filled(found: re.Match[str], values: Mapping[str, str]) -> str:
    name = found[1]
    if name not in values and name.isidentifier():
        spellings = {each.casefold(): each for each in values}
        for near in get_close_matches(name.casefold(), spellings, n=1, cutoff=0.8):
            raise OracleError(f"{found[0]} in the command is not an input; did you mean {{{spellings[near]}}}?")
    return values.get(name, found[0])


def _why(program: str, error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error)
    if os.path.isfile(program):
        return f"{reason}; it must be executable, begin with a #! line and be named with its folder, as in ./name"
    return f"{reason}; there is no shell, so give each argument apart" if " " in program else reason


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
