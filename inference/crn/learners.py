"""The ways of calling `discover` that these studies compare, and the choice among them on the command line."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

import ppltrees as pt
from inference.graphs.systems import random_system

Learners = dict[str, Callable[..., pt.GraphPosterior]]

COUNTS = Path(__file__).parents[2] / "models/crn/counts.safetensors"
LEARNERS: Learners = {
    "crn": partial(pt.discover, method="crn"),
    "vouched": partial(pt.discover, method="crn", confounders=False),
    "counts": partial(pt.discover, method="crn", weights=COUNTS),
    "bayes": pt.discover,
}


def run_chosen(studies: Iterable[Callable[[Learners], None]], usual: Iterable[str] = LEARNERS) -> None:
    """The arguments name studies, learners or both. With none of a kind named, the usual ones run."""
    by_name = {study.__name__: study for study in studies}
    if unknown := set(sys.argv[1:]) - {*by_name, *LEARNERS}:
        sys.exit(f"Choose from {[*by_name, *LEARNERS]}, not {sorted(unknown)}.")
    learners = {name: LEARNERS[name] for name in [each for each in sys.argv[1:] if each in LEARNERS] or usual}
    rows = random_system(16, 100, discrete=0.5, confounders=1).experiment(300, np.random.default_rng(0))
    for learner in learners.values():
        learner(rows, "target")  # Imports and compilation are not timed.
    for name in [each for each in sys.argv[1:] if each in by_name] or by_name:
        by_name[name](learners)
