"""A tree as people read it: gates named in words, and a chain of like gates shown as one."""

import re
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.normal_form import regroupable
from ppltrees.scm.trees.tree import CausalTree

MOST_LINES = 200
MOST_ENTRIES_SHOWN = 8
# A table whose entries are all this near its two ends, as a share of its range, has its logic read off directly.
NEAR_AN_END = 0.3
WEAKEST_NAMED_CAUSE = 0.2
DUAL = {"AND": "OR", "OR": "AND", "XOR": "XOR"}


class Logic(NamedTuple):
    kind: str  # "AND", "OR", "XOR", "2 of 3", "" for one parent, or "table"
    negated: tuple[bool, ...]


@dataclass
class Branch:
    """An input, or a gate with the branches that feed it. `negated` is how its own gate reads it."""

    name: str
    kind: str = ""
    noisy: bool = False
    negated: bool = False
    table: Floats | None = None
    operands: list["Branch"] = field(default_factory=list)
    first_input: int = 0

    @property
    def gate_words(self) -> str:
        return f"noisy {self.kind}" if self.noisy and self.kind not in ("", "table") else self.kind

    @property
    def is_named(self) -> bool:
        """False for a latent gate that only has the number that a learner gave it."""
        return not (self.operands and re.fullmatch(r"h\d+", self.name))


def outline(tree: CausalTree) -> Branch:
    draft, names = Draft.from_flat(tree.flat), (*tree.inputs, *tree.gates)
    branches = {node: Branch(name, first_input=node) for node, name in enumerate(tree.inputs)}
    for gate in draft.order():
        table = draft.tables[gate][0]
        logic = read_logic(table)
        branch = Branch(names[gate], logic.kind, bool(np.abs(table - table.round()).max() > 1e-9), table=table.ravel())
        for parent, negated in zip(draft.parents[gate], logic.negated, strict=True):
            operand = branches.pop(parent)
            operand.negated = negated
            alike = logic.kind in DUAL and operand.kind == (DUAL[logic.kind] if negated else logic.kind)
            if alike and not operand.is_named and regroupable(draft, parent, gate, tolerance=0.03):
                for inner in operand.operands[: 1 if logic.kind == "XOR" else None]:
                    inner.negated ^= negated
                branch.operands += operand.operands
                branch.noisy, branch.table = branch.noisy or operand.noisy, None
            else:
                branch.operands.append(operand)
        branch.first_input = min((operand.first_input for operand in branch.operands), default=0)
        if branch.table is None:
            branch.operands.sort(key=attrgetter("first_input"))
        branches[gate] = branch
    return branches[draft.root]


def read_logic(table: Floats) -> Logic:
    """Name the gate whose P(on) is `table`, shaped (2, ..., 2)."""
    degree, unnamed = table.ndim, Logic("table", (False,) * table.ndim)
    if degree == 0 or not np.ptp(table):
        return unnamed if degree else Logic("", ())
    scaled = (table - table.min()) / np.ptp(table)
    negated = tuple(bool(np.diff(scaled, axis=axis).sum() < 0) for axis in range(degree))
    if degree == 1:
        return Logic("", negated)
    axes = tuple(axis for axis in range(degree) if negated[axis])
    counts = parent_settings(degree).sum(axis=1).reshape(table.shape)
    if np.minimum(scaled, 1 - scaled).max() <= NEAR_AN_END:
        on, rising = scaled > 0.5, np.flip(scaled, axes) > 0.5
        if np.array_equal(on ^ on.flat[0], counts % 2):
            return Logic("XOR", (bool(on.flat[0]), *(False,) * (degree - 1)))
        needed = int(counts[rising].min())
        if np.array_equal(rising, counts >= needed):
            return Logic({1: "OR", degree: "AND"}.get(needed, f"{needed} of {degree}"), negated)
    rising_table = np.flip(scaled, axes)
    if _is_noisy_or(rising_table):
        return Logic("OR", negated)
    return Logic("AND", negated) if _is_noisy_or(1 - np.flip(rising_table)) else unnamed


def _is_noisy_or(table: Floats) -> bool:
    """Whether `table` is a rescaled noisy OR: each cause closes its own share of the gap to a ceiling."""
    singles = np.array([table.flat[1 << axis] for axis in range(table.ndim)])[::-1] - table.flat[0]
    overlap = singles[-1] + singles[-2] - (table.flat[3] - table.flat[0])
    if overlap <= 0 or singles.min() <= 0:
        return False
    gap = singles[-1] * singles[-2] / overlap
    strengths = singles / gap
    rebuilt = table.flat[0] + gap * (1 - np.prod(1 - parent_settings(table.ndim) * strengths, axis=1))
    fits = np.abs(rebuilt - table.ravel()).max() < 0.02
    return bool(fits and strengths.min() >= WEAKEST_NAMED_CAUSE and strengths.max() <= 1.02)


def drawing(tree: CausalTree) -> str:
    """The outline as indented text. A noisy gate shows P(on) for each setting of its operands, before any NOT."""
    lines: list[str] = []
    pending = [(outline(tree), "", "")]
    while pending and len(lines) < MOST_LINES:
        branch, lead, indent = pending.pop()
        lines.append(lead + _line(branch))
        for position, operand in enumerate(reversed(branch.operands)):
            pending.append((operand, indent + ("├─ " if position else "└─ "), indent + ("│  " if position else "   ")))
    return "\n".join([*lines, "... (cut short)"] if pending else lines)


def _line(branch: Branch) -> str:
    words = ("NOT " if branch.negated else "") + branch.name + (f": {branch.gate_words}" if branch.kind else "")
    informative = branch.noisy or branch.kind in ("", "table")
    if branch.table is None or len(branch.table) > MOST_ENTRIES_SHOWN or not informative:
        return words
    floor = 1e-9 * branch.table.max()
    return f"{words}  [{', '.join(f'{entry if entry > floor else 0:.3g}' for entry in branch.table)}]"
