"""Progress events drawn on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from ppltrees.base.description import printable
from ppltrees.base.progress import COMPILING, Progress, on_progress

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LOG_LINES = 10.0
# A stage must have run this long before its time left is worth showing.
SECONDS_TO_JUDGE = 2.0


class _Pace:
    """How fast the current stage goes. Compiling starts the clock again, since it says nothing of the work."""

    def __init__(self) -> None:
        self._stage, self._since, self._done_then, self._done = "", 0.0, 0.0, 0.0

    def rate(self, event: Progress, now: float) -> float:
        """Steps a second, or 0 while that is not known."""
        if event.stage != self._stage or event.done < self._done:
            self._stage, self._since, self._done_then = event.stage, now, event.done
        self._done = event.done
        return (event.done - self._done_then) / (now - self._since) if now - self._since >= SECONDS_TO_JUDGE else 0.0


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of long calls: a bar on a terminal or in a notebook, an occasional line in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    bar = Bar(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, pace, has_compiled = bar.add_task(""), _Pace(), False
    began = last_line = time.monotonic()

    def listener(event: Progress) -> None:
        nonlocal last_line, has_compiled
        now, compiling = time.monotonic(), event.stage == COMPILING
        line = _line(event, pace.rate(event, now))
        if console.is_terminal or console.is_jupyter:
            bar.update(task, description=line, completed=event.done)
            bar.tasks[0].total = event.total  # `update` cannot take a total away.
            if now - began > QUIET_SECONDS or compiling:
                bar.start()
        elif not has_compiled if compiling else now - last_line > SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            print(line, file=sys.stderr, flush=True)
        has_compiled |= compiling

    try:
        with on_progress(listener):
            yield
    finally:
        bar.live.stop()


def _line(event: Progress, rate: float) -> str:
    if event.stage == COMPILING:
        return COMPILING
    parts = [
        f"{event.stage}: {event.done:,.0f}" + (f" of {event.total:,.0f}" if event.total else ""),
        event.detail,
    ]
    if event.total and rate > 0:
        parts.append(f"{timedelta(seconds=round(max(0, event.total - event.done) / rate))} left")
    return printable(", ".join(part for part in parts if part))
