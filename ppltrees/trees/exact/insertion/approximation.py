"""The nearest tree to a box that is not one, or that the budget did not let us finish."""

from dataclasses import replace

import numpy as np

from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.propagation import FlatTree, target_probability
from ppltrees.trees.exact.insertion.candidates import above_each_node, weigh
from ppltrees.trees.exact.insertion.partial import Partial
from ppltrees.trees.exact.insertion.placement import gather, insert
from ppltrees.trees.exact.insertion.refit import gauss_newton
from ppltrees.trees.exact.oracle import Oracle

MOST_ROWS = 1500
MOST_WORK = 2**28
ASSUMED_MISFIT = 0.05
DAMPING = 1e-3


def approximate(steps: list[Partial], oracle: Oracle, grow: bool, random: np.random.Generator) -> FlatTree:
    """From each of `steps`, place the other inputs where they lower the squared error most, and keep the best."""
    numbers = np.sort(random.permutation(len(oracle))[:MOST_ROWS])
    rows, answers = oracle.settings(numbers), oracle.answers[numbers]

    def misfit(draft: Draft) -> float:
        return float(
            np.square(
                target_probability(_clipped(draft), rows) / oracle.precision.scale - answers / oracle.precision.scale
            ).sum()
        )

    finished = []
    for step in steps:
        partial = replace(
            step, draft=replace(step.draft, tables={gate: table[:1] for gate, table in step.draft.tables.items()})
        )
        least = misfit(partial.draft)
        affordable = MOST_WORK // (len(rows) * len(step.base) * len(steps))
        for _ in range(2 if grow else 0):
            for new in partial.unplaced[:affordable]:
                flipped = numbers[rows[:, new] != partial.base[new]]
                if len(flipped):
                    evidence = gather(partial, oracle, flipped)._replace(error=ASSUMED_MISFIT * oracle.precision.scale)
                    candidates = above_each_node(partial)
                    best = candidates[np.nan_to_num(weigh(candidates, evidence).log_weight, nan=-np.inf).argmax()]
                    draft = insert(partial, int(new), best, evidence, simplify=False)
                    if (error := misfit(draft)) < 0.995 * least:
                        partial, least = (
                            replace(partial, draft=draft, placed=partial.placed | (np.arange(len(step.base)) == new)),
                            error,
                        )
        draft = partial.draft
        for _ in range(min(8, affordable // len(step.base))):
            smoother = gauss_newton(draft, rows, answers[None], DAMPING, enough=0.0)[0]
            if (error := misfit(smoother)) < 0.995 * least:
                draft, least = smoother, error
        finished.append((least, draft))
    return _clipped(min(finished, key=lambda pair: pair[0])[1])


def _clipped(draft: Draft) -> FlatTree:
    flat = draft.layout().flat
    return flat._replace(tables=flat.tables.clip(0, 1))
