"""What the studies share: public data, clocks, checkpoints and a printed table."""

import functools
import json
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import pandas as pd

Value = TypeVar("Value")


class Seconds(NamedTuple):
    wall: float
    cpu: float


def data_folder() -> Path:
    if not os.environ.get("PPLTREES_DATA"):
        sys.exit("This study reads public data: set PPLTREES_DATA to its folder (see docs/benchmarks.md).")
    return Path(os.environ["PPLTREES_DATA"])


def timed(work: Callable[[], Value]) -> tuple[Value, Seconds]:
    """Processor seconds cover all threads, and other programs on the machine barely change them."""
    wall, cpu = time.perf_counter(), time.process_time()
    value = work()
    return value, Seconds(time.perf_counter() - wall, time.process_time() - cpu)


def within(seconds: float, work: Callable[[], Value]) -> Value | None:
    """None if it takes more processor seconds than that."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        return work()
    except TimeoutError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def checkpointed(run: Callable[..., Value]) -> Callable[..., Value]:
    """If PPLTREES_CHECKPOINTS names a folder, each result is kept there as JSON, and a study resumes from those."""

    @functools.wraps(run)
    def resumed(*arguments: object) -> Value:
        if not (folder := os.environ.get("PPLTREES_CHECKPOINTS")):
            return run(*arguments)
        path = Path(folder) / run.__name__ / f"{'-'.join(map(str, arguments))}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(run(*arguments), default=float))
        return json.loads(path.read_text())

    return resumed


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run_studies(*studies: Callable[[], None]) -> None:
    """Those that the command line names, or all."""
    by_name = {study.__name__: study for study in studies}
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def print_table(title: str, rows: Iterable[Mapping[str, object]]) -> None:
    table = pd.DataFrame(list(rows)).to_string(index=False, float_format="{:.4g}".format, na_rep="-")
    print(f"\n{title}\n{table}", flush=True)
