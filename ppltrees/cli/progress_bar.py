"""Progress events drawn on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from ppltrees.base.description import printable
from ppltrees.base.progress import Progress, on_progress

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LOG_LINES = 10.0


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of long calls: a bar on a terminal or in a notebook, an occasional line in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    bar = Bar(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task("")
    began = last_line = time.monotonic()
    first_seen: dict[str, tuple[float, float]] = {}

    def listener(event: Progress) -> None:
        nonlocal last_line
        now = time.monotonic()
        since, done_then = first_seen.setdefault(event.stage, (now, event.done))
        line = _line(event, (event.done - done_then) / (now - since) if now > since else 0.0)
        if console.is_terminal or console.is_jupyter:
            bar.update(task, description=line, completed=event.done, total=event.total)
            if now - began > QUIET_SECONDS:
                bar.start()
        elif now - last_line > SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            print(line, file=sys.stderr, flush=True)

    try:
        with on_progress(listener):
            yield
    finally:
        bar.live.stop()


def _line(event: Progress, rate: float) -> str:
    parts = [
        f"{event.stage}: {event.done:,.0f}" + (f" of {event.total:,.0f}" if event.total else ""),
        event.detail,
    ]
    if event.total and rate > 0:
        parts.append(f"{timedelta(seconds=round(max(0, event.total - event.done) / rate))} left")
    return printable(", ".join(part for part in parts if part))
