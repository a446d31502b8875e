"""Where a run happens: its device, its peers under torchrun, and the signals that ask it to stop."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

# The first optimizer imports this. Its default arguments would then keep our process group alive, to abort at exit.
import torch.distributed.nn
from torch import distributed

from ppltrees.base.errors import InputError

Value = TypeVar("Value")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Launchers pass a signal on, so that one request can arrive twice.
ECHO_SECONDS = 1.0


@dataclass(frozen=True)
class Team:
    """This process among those that train together. The first one alone reads and writes the run's folder."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        votes = torch.tensor(float(flag), device=self.device)
        distributed.all_reduce(votes)
        return bool(votes)

    def first_says(self, value: Value) -> Value:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]


@contextmanager
def joined(device_name: str) -> Iterator[Team]:
    device = _device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        if ours:
            distributed.destroy_process_group()


@contextmanager
def stop_requests() -> Iterator[list[float]]:
    """Collect Ctrl-C and SIGTERM, so that the step in hand can be finished and saved. A later one stops at once."""
    received: list[float] = []

    def note(number: int, frame: object) -> None:
        received.append(time.monotonic())
        if received[-1] - received[0] > ECHO_SECONDS:
            raise KeyboardInterrupt

    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def ignore_stop_requests(worker: int) -> None:
    """A signal to the process group would reach the workers too, and they must outlast the step in hand."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)


def _device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is 'auto', 'cpu' or 'cuda', not {name!r}")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise InputError(f"this run needs {index + 1} CUDA device(s), and torch finds {torch.cuda.device_count()}")
    return torch.device("cuda", index)
