"""Two processes tell one study at once, and are killed at random moments. Is any recorded trial lost or doubled?

python -m inference.trees.noisy_kills
"""

import multiprocessing
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import ppltrees as pt
from inference.harness import print_table

BITS = [f"bit{place}" for place in range(20)]
ROWS_A_CALL, NUMBERS_A_WRITER = 4, 2**15


def keep_telling(journal: Path, first: int, confirmations: Connection) -> None:
    """Each trial's setting spells a number of its own, and each call is confirmed once it has returned."""
    study = pt.Study(BITS, journal)
    for start in range(first, first + NUMBERS_A_WRITER, ROWS_A_CALL):
        numbers = np.arange(start, start + ROWS_A_CALL)
        study.tell({name: numbers >> place & 1 for place, name in enumerate(BITS)}, numbers % 2)
        confirmations.send(numbers.tolist())


def kill_writers(journal: Path, kills: int, random: np.random.Generator) -> dict[str, int]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ppltrees.trees.noisy.study"])
    writers, confirmed = [], set()

    def kill(position: int) -> None:
        process, pipe = writers.pop(position)
        process.kill()
        process.join()
        try:
            while True:
                confirmed.update(pipe.recv())
        except EOFError:
            pipe.close()

    for started in range(kills):
        pipe, other_end = context.Pipe(duplex=False)
        process = context.Process(target=keep_telling, args=(journal, started * NUMBERS_A_WRITER, other_end))
        process.start()
        other_end.close()
        writers.append((process, pipe))
        if len(writers) == 2:
            pipe.poll(60)
            time.sleep(random.uniform(0, 0.05))
            kill(random.integers(2))
    kill(0)
    study = pt.Study(journal=journal)
    numbers = (study.trials[BITS].to_numpy() @ 2 ** np.arange(len(BITS))).tolist()
    study.tell(dict.fromkeys(BITS, 1), 1)
    return {
        "kills": kills,
        "confirmed": len(confirmed),
        "lost": len(confirmed - set(numbers)),
        "doubled": len(numbers) - len(set(numbers)),
        "calls recorded in part": len(numbers) % ROWS_A_CALL,
        "told after resuming": pt.Study(journal=journal).spent - len(numbers),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table("Two writers", [kill_writers(Path(folder, "study.jsonl"), 20, np.random.default_rng(0))])


if __name__ == "__main__":
    main()
