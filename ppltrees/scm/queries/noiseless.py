"""Evidence on a continuous variable that has no noise of its own, which no sample would hit by chance.

Each such observation is an equation. It is solved by Newton's method for a noisy cause, its pivot, which then
counts as evidence, and the point's weight is divided by the Jacobian of that change of variables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes
from ppltrees.scm.mechanisms.base import agree
from ppltrees.scm.queries.batches import Node, is_noiseless
from ppltrees.scm.queries.evidence import Known

# The values and log weights of a world in which these further variables were seen.
Run = Callable[[dict[str, Floats]], tuple[dict[str, Codes], Floats]]

# A linear equation takes one step, and a second to remove the rounding.
MOST_STEPS = 12
NUDGE = 1e-4
# A slope below this share of an equation's largest is rounding: the equation repeats the others.
LEAST_SLOPE = 1e-7


def solved(nodes: Sequence[Node], known: Known, run: Run) -> tuple[dict[str, Codes], Floats]:
    fixed = known.values()
    equations = [node.name for node in nodes if node.name in fixed and is_noiseless(node.variable)]
    values, log_weights = run({})
    if not (candidates := _noisy_causes(nodes, equations, fixed)):
        return values, log_weights
    shape = np.broadcast_shapes(*(values[name].shape for name in (*candidates, *equations)))
    nudges = {name: NUDGE * (np.std(values[name]) or 1.0) for name in candidates}

    def stacked(found: dict[str, Codes]) -> Floats:
        return np.stack([np.broadcast_to(found[name], shape) for name in equations], axis=-1)

    def slopes(at: dict[str, Floats], there: Floats) -> Floats:
        """(rows, points, equations, pivots)."""
        moved = [(stacked(run({**at, name: at[name] + nudges[name]})[0]) - there) / nudges[name] for name in at]
        return np.stack(moved, axis=-1)

    typical = np.median(slopes({name: values[name] for name in candidates}, stacked(values)), axis=(0, 1))
    used, chosen = _pivots(typical * list(nudges.values()))
    if not chosen:
        return values, log_weights
    # Starting from what was seen makes a copy exact, as it must be to land on an atom of the original.
    pivots = {
        candidates[at]: np.full(shape, fixed[equations[row]], float) for row, at in zip(used, chosen, strict=True)
    }
    for _ in range(MOST_STEPS):
        values, log_weights = run(pivots)
        jacobian = slopes(pivots, stacked(values))[..., used, :]
        sign, log_determinant = np.linalg.slogdet(jacobian)
        if agree(stacked(values), stacked(fixed))[..., used].all():
            break
        invertible = np.where(sign[..., None, None] == 0, np.eye(len(used)), jacobian)
        steps = np.linalg.solve(invertible, (stacked(fixed) - stacked(values))[..., used, None])
        pivots = {name: pivot + steps[..., at, 0] for at, (name, pivot) in enumerate(pivots.items())}
    return values, log_weights - np.where(sign == 0, np.inf, log_determinant)


def _noisy_causes(nodes: Sequence[Node], equations: list[str], fixed: dict[str, Codes]) -> list[str]:
    """The unknown continuous variables that the equations read, directly or through other noiseless ones."""
    read, causes = set(equations), []
    for node in reversed(nodes):
        if node.name not in read or node.domain.is_discrete:
            continue
        if is_noiseless(node.variable):
            read.update(parent for parent in node.variable.parents if parent not in fixed)
        else:
            causes.append(node.name)
    return causes


def _pivots(slopes: Floats) -> tuple[list[int], list[int]]:
    """Independent equations and a candidate for each, by Gaussian elimination."""
    rest, equations, candidates = slopes.copy(), [], []
    for equation, row in enumerate(rest):
        candidate = int(np.abs(row).argmax())
        if abs(row[candidate]) > LEAST_SLOPE * np.abs(slopes[equation]).max():
            equations.append(equation)
            candidates.append(candidate)
            rest[equation + 1 :] -= np.outer(rest[equation + 1 :, candidate] / row[candidate], row)
    return equations, candidates
