"""Progress events. Learners report them; whoever listens decides what to show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

COMPILING = "Compiling, on first use only"


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float
    total: float | None = None
    detail: str = ""


_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar("listener", default=None)


def report(stage: str, done: float, total: float | None = None, detail: str = "") -> None:
    """Tell the listener, if there is one."""
    if (listener := _listener.get()) is not None:
        listener(Progress(stage, done, total, detail))


@contextmanager
def on_progress(listener: Callable[[Progress], None]) -> Iterator[None]:
    """Send the progress events of the enclosed calls to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
