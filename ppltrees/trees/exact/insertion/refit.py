"""Fitting all the tables to all the answers at once, which stops rounding errors from compounding."""

from dataclasses import replace

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve

from ppltrees.base.arrays import Bits, Bools, Floats, Ints
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.kernels import table_gradient
from ppltrees.scm.trees.normal_form import normalize_gate
from ppltrees.scm.trees.propagation import FlatTree, backward, forward, target_probability
from ppltrees.trees.exact.insertion.partial import Partial, allowance, columns, noisy_answers
from ppltrees.trees.exact.oracle import Answers

ROWS_AT_ONCE = 512
# Just enough to keep the normal equations solvable where no answer bears on an entry.
DAMPING = 1e-13
# Rounding may carry an entry this far past 0 or 1 before its gate is normalised again.
OVERSHOOT = 1e-4


def refitted(partial: Partial, oracle: Answers) -> tuple[Partial, bool]:
    """The same step fitted to the evidence of every step, and whether all of that evidence now agrees."""
    steps = [step for step in partial.steps() if len(step.evidence)]
    # An input counts as being at its present base in the answers from before it was placed.
    rows = np.vstack([np.where(step.placed, oracle.settings(step.evidence), partial.base) for step in steps])
    answers = noisy_answers(oracle, np.concatenate([step.evidence for step in steps]))
    draft, worst = gauss_newton(partial.draft, rows, answers, enough=oracle.precision.error)
    return replace(partial, draft=draft), bool(worst <= allowance(oracle, 0.0))


@np.errstate(over="ignore", invalid="ignore")  # A step that diverges is simply not taken.
def gauss_newton(draft: Draft, rows: Bits, answers: Floats, enough: float) -> tuple[Draft, float]:
    """Fit each copy of the tables to its row of `answers`. Returns the first copy's worst residual too."""
    layout = draft.layout()
    flat, copies = layout.flat, layout.copies.copy()
    free, unit = _free_entries(flat), max(np.abs(answers).max(), np.finfo(float).tiny)
    gradient = np.empty((len(free), len(rows)))
    for start in range(0, len(rows), ROWS_AT_ONCE):
        values = forward(flat, columns(rows[start : start + ROWS_AT_ONCE]))
        gradient[:, start : start + ROWS_AT_ONCE] = table_gradient(flat, values, backward(flat, values))[free] / unit
    sizes = np.maximum(np.abs(gradient).max(axis=1, keepdims=True), 1e-30)
    gradient /= sizes
    normal = blas.dsyrk(1.0, gradient.T, trans=1)
    normal[np.diag_indices_from(normal)] += DAMPING * len(rows)
    factor = cho_factor(normal, overwrite_a=True, check_finite=False)

    def residuals(tables: Floats) -> Floats:
        return answers - np.stack([target_probability(flat._replace(tables=each), rows) for each in tables])

    left = residuals(copies)
    for _ in range(4):
        trial = copies.copy()
        trial[:, free] += (cho_solve(factor, gradient @ (left.T / unit), check_finite=False) / sizes).T
        after = residuals(trial)
        if not np.square(after / unit).sum() < np.square(left / unit).sum():
            break
        settled = np.abs(after - left).max() <= 100 * enough
        copies, left = trial, after
        if settled:
            break
    fitted = draft.copy()
    fitted.set_tables(layout, copies)
    children = fitted.children()
    stray = np.logical_or.reduceat(beyond_range(copies[0]), flat.table_start[:-1])[:-1]
    for gate in (layout.nodes[flat.inputs + each] for each in np.flatnonzero(stray)):
        while gate != fitted.root and beyond_range(fitted.tables[gate][0]).any():
            normalize_gate(fitted, gate, children[gate])
            gate = children[gate]
    return fitted, float(np.abs(left[0]).max())


def _free_entries(flat: FlatTree) -> Ints:
    """All but each latent table's lowest and highest entries, which the normal form pins at 0 and 1."""
    gate = np.repeat(np.arange(len(flat.table_start) - 1), np.diff(flat.table_start))
    ranked = np.lexsort((flat.tables, gate))
    free = np.ones(len(gate), dtype=bool)
    free[ranked[flat.table_start[:-2]]] = free[ranked[flat.table_start[1:-1] - 1]] = False
    return np.flatnonzero(free)


def beyond_range(entries: Floats) -> Bools:
    """The entries so far outside 0 to 1 that their gate has to be normalised again."""
    return np.abs(entries - 0.5) > 0.5 + OVERSHOOT
