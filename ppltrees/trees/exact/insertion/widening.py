"""Adding many inputs to a wide gate at once, so that it does not cost a search of the whole tree for each.

In a wide AND, OR, XOR, noisy OR or sum, each operand moves the answer a fixed share of the way to one value, the gate's
ceiling. One answer at the base gives that share.
"""

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.normal_form import normalize_gate
from ppltrees.trees.exact.insertion.partial import Partial, noisy_answers
from ppltrees.trees.exact.insertion.regrouping import wide_gates
from ppltrees.trees.exact.insertion.tracing import with_flips
from ppltrees.trees.exact.oracle import Answers

# Under this many inputs, placing them one by one is quick and surer.
NARROWEST = 24


def widened(partial: Partial, new: list[int], oracle: Answers, random: np.random.Generator) -> Partial | None:
    """The next step, with all of `new` as operands of the top gate, or None if the answers say otherwise."""
    draft = partial.draft.copy()
    top = draft.parents[draft.root][0]
    if not any(gate.top == top and len(gate.operands) >= partial.size / 2 for gate in wide_gates(partial, oracle)):
        return None
    numbers = np.array([oracle.number(with_flips(partial.base, flips)) for flips in ([], *([each] for each in new))])
    answers = noisy_answers(oracle, numbers)
    at_base, bend = answers[:, :1], _bend(draft, top, answers[:, 0])
    if not np.isfinite(bend).all():
        return None
    for operand, change in zip(new, (answers[:, 1:] - at_base).T, strict=True):
        before = draft.tables[draft.root]
        after = before + change[:, None] * (1 + bend[:, None] * (before - at_base))
        table = np.stack([after, before] if partial.base[operand] else [before, after], axis=-1)
        gate = draft.add([*draft.parents[draft.root], operand], table)
        draft.parents[draft.root], draft.tables[draft.root] = (gate,), np.tile([0.0, 1.0], (len(table), 1))
        normalize_gate(draft, gate, draft.root)
    placed = with_flips(partial.placed, new)
    # From pairs up to nearly all: few flips keep a strong gate from saturating, and many meet every pair.
    shares = np.geomspace(1 / placed.sum(), 0.5, len(new))[:, None]
    flips = (random.random((len(new), len(placed))) < shares) & (placed == 1)
    flips[np.arange(len(new)), random.permutation(new)] = flips[np.arange(len(new)), random.permutation(new)] = True
    rows, wider = partial.base ^ flips, partial.then(numbers[1:], draft=draft, placed=placed)
    if wider.first_contradiction(oracle, rows[::-1]) is not None:
        return None
    return wider.then([number for row in rows if (number := oracle.known_number(row)) >= 0])


@np.errstate(divide="ignore", invalid="ignore")
def _bend(draft: Draft, top: int, at_base: Floats) -> Floats:
    """How an operand's effect grows with the answer that the others give, for each copy. It is 0 in a sum."""
    table = draft.composed(draft.root, draft.parents[top])
    neither, first, second = table[:, 0, 0], table[:, 1, 0] - table[:, 0, 0], table[:, 0, 1] - table[:, 0, 0]
    overlap = table[:, 1, 1] - neither - first - second
    return np.asarray(overlap / (first * second + overlap * (at_base - neither)))
