"""Sampling under an intervention, beside pgmpy's `simulate`."""

import ppltrees as pt
from inference.harness import data_folder, print_table, timed

ROWS = 100_000

if __name__ == "__main__":
    alarm = pt.load(data_folder() / "networks" / "alarm.bif.gz")
    peer, rows = alarm.to_pgmpy(), []
    alarm.sample(10)
    for do in ({"CO": "HIGH"}, {"VENTLUNG": "LOW"}):
        ours = timed(lambda do=do: alarm.sample(ROWS, do=do))[1].cpu
        theirs = timed(lambda do=do: peer.simulate(ROWS, do=do, seed=0, show_progress=False))[1].cpu
        rows.append({"do": str(do), "ppltrees": ours, "pgmpy": theirs, "ratio": theirs / ours})
    print_table(f"Processor seconds for {ROWS:,} rows of alarm", rows)
