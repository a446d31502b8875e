"""A tree under edit, and the fit of its tables to some answers by least squares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.kernels import table_gradient
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.normal_form import normalize_gate
from ppltrees.scm.trees.propagation import backward, forward

# As a share of the number of rows. It falls tenfold after each good step, and rises so after each bad one.
FIRST_DAMPING, MOST_DAMPING = 1e-5, 1.0
# A step that takes less than this share off the error ends the fit.
SETTLED = 1e-3
# Work is counted in multiplications. The Python around one step takes as long as this many.
OVERHEAD = 2e6


@dataclass(frozen=True, eq=False)
class Fit:
    """The draft's leaves are slots, each with its entry in `leaves` and its row of `values`. Its root has one parent
    at most. `error` is the mean squared residual."""

    draft: Draft
    leaves: tuple[Leaf, ...]
    values: Floats
    error: float = np.inf

    @property
    def slots_read(self) -> list[int]:
        return self.draft.leaves(self.draft.root)


class Fitter:
    """Levenberg-Marquardt, with every table kept from 0 to 1 and the root's within `bounds`. It counts its `work`."""

    def __init__(self, answers: Floats, bounds: tuple[float, float]) -> None:
        self.answers, self.bounds, self.work = answers, bounds, 0.0

    def fitted(self, fit: Fit, steps: int) -> Fit:
        draft = _normalised(fit.draft)
        layout = draft.layout()
        flat, is_root = layout.flat, np.arange(len(layout.flat.tables)) >= layout.flat.table_start[-2]
        low, high = np.where(is_root, self.bounds[0], 0.0), np.where(is_root, self.bounds[1], 1.0)
        self.work += OVERHEAD * len(flat.parent_start) / 4
        tables, damping = flat.tables.clip(low, high), FIRST_DAMPING
        nodes = forward(flat._replace(tables=tables), fit.values)
        error = float(np.square(self.answers - nodes[-1]).mean())
        for _ in range(steps):
            flat = flat._replace(tables=tables)
            jacobian = table_gradient(flat, nodes, backward(flat, nodes))
            slope = jacobian @ (self.answers - nodes[-1])
            free = ~((tables <= low) & (slope < 0) | (tables >= high) & (slope > 0))
            normal, before = jacobian[free] @ jacobian[free].T, error
            self.work += len(self.answers) * len(tables) ** 2 + OVERHEAD
            while error >= before and damping <= MOST_DAMPING:
                trial = tables.copy()
                trial[free] += np.linalg.solve(normal + damping * len(self.answers) * np.eye(len(normal)), slope[free])
                after = forward(flat._replace(tables=(trial := trial.clip(low, high))), fit.values)
                if (reached := float(np.square(self.answers - after[-1]).mean())) < error:
                    tables, nodes, error, damping = trial, after, reached, max(damping / 10, 1e-14)
                else:
                    damping *= 10
            if error > (1 - SETTLED) * before:
                break
        draft.set_tables(layout, tables[None])
        return Fit(draft, fit.leaves, fit.values, error)


def _normalised(draft: Draft) -> Draft:
    """A copy with every latent table from 0 to 1, and without the gates that have one parent or are constant."""
    draft, children = draft.copy(), draft.children()
    for gate in draft.order()[:-1]:
        normalize_gate(draft, gate, child := children[gate])
        if len(draft.parents[gate]) == 1 and gate in draft.parents[child]:
            draft.stretch(child, gate, draft.tables[gate][:, 0], draft.tables[gate][:, 1])
            draft.rewire(child, gate, draft.parents[gate][0])
    return draft
