"""Find which of 90 optimisation flags break a C program. From a shell, in the folder gcc:

ppltrees isolate --inputs-from flags.txt -- sh -c 'gcc -O2 -w "$@" aliasing.c -o program && ./program' sh {@flags}
"""

import tempfile
from pathlib import Path

import ppltrees as pt

folder = Path(__file__).with_name("gcc")
flags = (folder / "flags.txt").read_text().split()

with tempfile.TemporaryDirectory() as scratch, pt.show_progress():
    # The shell only joins the two steps. The paths and flags reach it as arguments, and never as its text.
    steps = 'gcc -O2 -w -o "$0" "$@" || exit 125; "$0"'
    compile_and_run = pt.Command(["sh", "-c", steps, Path(scratch, "program"), folder / "aliasing.c", "{@flags}"])
    print(pt.isolate(compile_and_run, failing=flags))
