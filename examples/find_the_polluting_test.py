"""Find the test that makes a later one fail. From a shell, with the earlier tests listed in tests.txt:

ppltrees isolate --inputs-from tests.txt -- pytest -q {@on} polluted_suite.py::test_the_invoice_total
"""

import os
import subprocess
import sys
from pathlib import Path

import ppltrees as pt

os.chdir(Path(__file__).parent)
pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir=."]
listing = subprocess.run([*pytest, "--collect-only", "polluted_suite.py"], capture_output=True, text=True, check=True)
*earlier, victim = [line for line in listing.stdout.splitlines() if "::" in line]

with pt.show_progress():
    found = pt.isolate(pt.Command([*pytest, "{@on}", victim]), failing=earlier)
print(found)
