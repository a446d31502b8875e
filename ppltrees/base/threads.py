"""Compiled work spread over the cores that this process may use. Results do not depend on how many there are."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

from ppltrees.base.progress import report

Item = TypeVar("Item")
Value = TypeVar("Value")

# The work between compiled calls holds the interpreter's lock, so further threads only wait for it.
MOST_THREADS = 8

_in_worker = ContextVar("in_worker", default=False)


def usable_cores() -> int:
    """The cores in this process's CPU affinity, and no more than NUMBA_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    return max(1, min(cores, int(wanted))) if wanted.isdecimal() else cores


def in_parallel(
    work: Callable[[Item], Value], items: Sequence[Item], stage: str = "", stopping: threading.Event | None = None
) -> list[Value]:
    """`work` on each item, with progress reported under `stage`. A call from inside `work` starts no more threads.

    After an error or Ctrl-C no further item starts, and `stopping` is set for those that are running.
    """
    threads = 1 if _in_worker.get() else min(len(items), usable_cores(), MOST_THREADS)
    context = copy_context()
    context.run(_in_worker.set, True)
    values: list[Value] = []
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        try:
            finished = pool.map(lambda item: context.copy().run(work, item), items) if threads > 1 else map(work, items)
            for value in finished:
                values.append(value)
                if stage:
                    report(stage, len(values), len(items))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            if stopping is not None:
                stopping.set()
            raise
    return values
