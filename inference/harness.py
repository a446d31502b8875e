"""What the studies share: public data, clocks and a printed table."""

import os
import resource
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


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def print_table(title: str, rows: Iterable[Mapping[str, object]]) -> None:
    table = pd.DataFrame(list(rows)).to_string(index=False, float_format="{:.4g}".format, na_rep="-")
    print(f"\n{title}\n{table}", flush=True)
