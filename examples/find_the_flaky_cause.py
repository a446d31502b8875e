"""Find which flags make a script fail now and then. From a shell, the same study is:

ppltrees explore --inputs threads,lock,cache,retry,gzip,verbose --budget 300 --jobs 2 -- python flaky_script.py
"""

import sys
from pathlib import Path

import ppltrees as pt

script = pt.Command([sys.executable, "-S", Path(__file__).with_name("flaky_script.py")], timeout=30)
flags = ["threads", "lock", "cache", "retry", "gzip", "verbose"]

with pt.show_progress():
    posterior = pt.explore(script, flags, budget=300, jobs=2)
print(posterior)

print("\nDoes taking the lock cure it?")
choices = [dict.fromkeys(flags, 1) | {"lock": lock} for lock in (0, 1)]
print(posterior.interval(choices).assign(lock=["off", "on"], rate=posterior.predict(choices)).round(3))
