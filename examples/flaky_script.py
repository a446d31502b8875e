"""A script with a real race in it, for `find_the_flaky_cause.py`. Its flags are environment variables of 0 or 1."""

import os
import random
import sys
import threading
import time
from contextlib import nullcontext

threads, lock, cache = (os.environ.get(flag) == "1" for flag in ("threads", "lock", "cache"))
totals, guard = {"orders": 0}, threading.Lock()


def add_order() -> None:
    time.sleep(random.uniform(0, 0.006))  # The request arrives.
    with guard if lock else nullcontext():
        if cache:
            seen = totals["orders"]
            time.sleep(0.001)  # The cached copy is written back a moment later.
            totals["orders"] = seen + 1
        else:
            totals["orders"] += 1


workers = [threading.Thread(target=add_order) for _ in range(2)]
for worker in workers:
    worker.start()
    if not threads:
        worker.join()
for worker in workers:
    worker.join()
sys.exit(0 if totals["orders"] == len(workers) else "an order was lost")
