"""One run of a program, after which nothing that it started is left, and only the end of its output is kept."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

TAIL_BYTES = 2**20
# No test prints this much and then ends. With no time-out, nothing else would stop one that prints for ever.
MOST_BYTES_UNTIMED = 2**31
# A daemon that left the session may hold the pipes open, so their end is awaited only this long.
SECONDS_TO_DRAIN = 1.0
# Reads a process group, and kills it when its input closes, which happens even if we die by SIGKILL.
_WATCHDOG = ("/bin/sh", "-c", 'read group || exit; read _; kill -s KILL -- "-$group"')


class Finished(NamedTuple):
    """`status` is negative after death by a signal. `cut_short` is "timeout", "flood", "stop" or empty."""

    status: int
    cut_short: str
    seconds: float
    out: str
    err: str


class Process:
    """Starts at once, in a session of its own, where Ctrl-C cannot reach it and be mistaken for a failure."""

    def __init__(
        self, arguments: Sequence[str], environment: Mapping[str, str], timeout: float | None, show_output: bool
    ) -> None:
        self._timeout, self._show_output, self._cut_short = timeout, show_output, ""
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            _WATCHDOG, stdin=pipe, stdout=nothing, stderr=nothing, bufsize=0, start_new_session=True
        )
        try:
            self._began = time.perf_counter()
            self._child = subprocess.Popen(
                arguments, env=environment, stdin=nothing, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
            )
        except BaseException:
            self._watchdog.communicate()
            raise
        assert self._watchdog.stdin is not None
        self._watchdog.stdin.write(b"%d\n" % self._child.pid)

    def finish(self) -> Finished:
        tails = bytearray(), bytearray()
        pipes = zip((self._child.stdout, self._child.stderr), tails, strict=True)
        readers = [threading.Thread(target=self._drain, args=each, daemon=True) for each in pipes]
        timer = threading.Timer(
            min(self._timeout or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX), self.kill, ["timeout"]
        )
        timer.daemon = True
        try:
            for thread in (*readers, timer):
                thread.start()
            self._child.wait()
            seconds, cut_short = time.perf_counter() - self._began, self._cut_short
        finally:
            timer.cancel()
            self.kill("stop")
            self._child.wait()
            self._watchdog.kill()
            self._watchdog.communicate()
        for reader in readers:
            reader.join(SECONDS_TO_DRAIN / len(readers))
        out, err = (bytes(tail).decode(errors="replace") for tail in tails)
        return Finished(self._child.returncode, cut_short, seconds, out, err)

    def kill(self, reason: str) -> None:
        """The whole session, where the system lists it: `timeout` and job control make process groups of their own."""
        self._cut_short, leader = self._cut_short or reason, self._child.pid
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
        for name in os.listdir("/proc") if sys.platform == "linux" else ():
            with suppress(ProcessLookupError, PermissionError):
                if name.isdecimal() and os.getsid(int(name)) == leader:
                    os.killpg(os.getpgid(int(name)), signal.SIGKILL)

    def _drain(self, pipe: IO[bytes], tail: bytearray) -> None:
        total = 0
        with pipe:
            while chunk := pipe.read(TAIL_BYTES):
                tail += chunk
                del tail[:-TAIL_BYTES]
                total += len(chunk)
                if self._show_output:
                    with suppress(OSError), open(2, "wb", closefd=False) as standard_error:
                        standard_error.write(chunk)
                if total > MOST_BYTES_UNTIMED and self._timeout is None:
                    self.kill("flood")
