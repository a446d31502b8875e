"""`ppltrees explore` on a real miscompilation: examples/gcc/aliasing.c, with 90 flags behind a #!/bin/sh wrapper.

python -m inference.trees.noisy_gcc [SEEDS]

The truth is found apart: the flags that, beside strict aliasing alone, make the program fail.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ppltrees as pt
from inference.harness import print_table

FIRST_SEED, RUNS = 1000, 300
FOLDER = Path(__file__).parents[2] / "examples" / "gcc"
FLAGS = (FOLDER / "flags.txt").read_text().split()


def write_wrapper(path: Path) -> None:
    """It reads each flag from the environment, where a hyphen is an underscore."""
    lines = ["#!/bin/sh"]
    for flag in FLAGS:
        opposite = flag.removeprefix("no-") if flag.startswith("no-") else f"no-{flag}"
        lines.append(f'[ "${flag.replace("-", "_")}" = 1 ] && set -- "$@" -f{flag} || set -- "$@" -f{opposite}')
    lines += ['gcc -O2 -w "$@" "$SOURCE" -o "$0.out" || exit 125', '"$0.out"']
    path.write_text("\n".join(lines))
    path.chmod(0o755)


def main(seeds: int = 3) -> None:
    environment, rows = os.environ | {"SOURCE": str(FOLDER / "aliasing.c")}, []
    with tempfile.TemporaryDirectory() as folder:
        wrapper, saved = Path(folder, "run.sh"), Path(folder, "posterior.json")
        write_wrapper(wrapper)

        def fails(on: set[str]) -> bool:
            variables = {flag.replace("-", "_"): "1" for flag in on}
            return subprocess.run([wrapper], env=environment | variables, check=False).returncode not in (0, 125)

        truth = {"strict-aliasing"} | {flag for flag in FLAGS if fails({"strict-aliasing", flag})}
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            options = ["--inputs-from", FOLDER / "flags.txt", "--budget", RUNS, "--seed", seed, "-o", saved]
            options += ["--journal", Path(folder, f"{seed}.jsonl"), "--", wrapper]
            command = [sys.executable, "-m", "ppltrees", "explore", *map(str, options)]
            subprocess.run(command, env=environment, check=False, capture_output=True)
            found = pt.load(saved)
            saved.unlink()
            worst, causes = {flag for flag, on in found.witness.items() if on}, set(found.causes)
            counts = {"named": len(causes & truth), "others named": len(causes - truth)}
            counts |= {"cleared": len(truth & set(found.idle_inputs)), "flags in the worst": len(worst)}
            rows.append({"seed": seed, **counts, "the worst fails": fails(worst), "trusted": found.trusted})
    print_table(f"Of the {len(truth)} flags {', '.join(sorted(truth))}", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
