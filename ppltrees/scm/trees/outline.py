"""A tree as people read it: gates named in words, and a chain of like gates shown as one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.logic.gates import DUAL, WIDEST_SPELLED_OUT, conjunctions, is_near_logic, read_logic, stretched
from ppltrees.scm.trees.normal_form import regroupable
from ppltrees.scm.trees.wiring import Wiring

MOST_LINES = 200
MOST_ENTRIES_SHOWN = 16
MOST_NAMES_SHOWN = 12
# Past about four lines of a terminal, a formula is harder to read than the drawing.
LONGEST_FORMULA = 400
# Gates that are this nearly one wide gate are shown as one, since fitted tables never are exactly.
NEARLY_ONE_GATE = 0.03
HOW_TO_READ_TABLES = "In brackets: a gate's value at its operands' settings 00, 01, 10, 11, before any NOT."


@dataclass
class Branch:
    """A leaf, or a gate with the branches that feed it. `negated` is how its own gate reads it.

    A leaf's `name` is its condition in words, and `opposite` the condition's negation. A `shared` gate feeds several.
    A chain of noisy gates has no `table`. It has a `base` value, and each operand `alone` takes it to another.
    """

    name: str
    kind: str = ""
    noisy: bool = False
    negated: bool = False
    table: Floats | None = None
    operands: list[Branch] = field(default_factory=list)
    first_input: int = 0
    input: str | None = None
    opposite: str = ""
    shared: bool = False
    node: int = 0
    base: float | None = None
    alone: float | None = None

    @property
    def gate_words(self) -> str:
        return f"noisy {self.kind}" if self.noisy and self.kind not in ("", "table", "sum", "product") else self.kind

    @property
    def is_named(self) -> bool:
        """False for a latent gate that only has the number that a learner gave it."""
        return self.shared or not (self.operands and re.fullmatch(r"h\d+", self.name))

    def words(self, negated: bool) -> str:
        return (self.opposite or f"NOT {self.name}") if negated else self.name

    @property
    def inputs(self) -> frozenset[str]:
        """All the inputs under the branch."""
        below, seen = [self], set()
        for each in below:
            if not (each.shared and each.name in seen):
                seen.add(each.name)
                below += each.operands
        return frozenset(each.input for each in below if each.input is not None)

    def rules(self, negated: bool = False) -> list[dict[int, int]] | None:
        """For a table that has no name but is nearly logic, the settings of the operands that switch it on."""
        if self.kind != "table" or self.table is None or len(self.operands) > WIDEST_SPELLED_OUT:
            return None
        if not np.ptp(self.table) or not is_near_logic(self.table):
            return None
        return conjunctions((stretched(self.table) > 0.5).reshape((2,) * len(self.operands)) ^ negated)

    @property
    def explanation(self) -> str:
        """What a gate with no name does, in the names of its operands."""
        if (rules := self.rules()) is None:
            return ""
        terms = [[self.operands[axis].words(not value) for axis, value in rule.items()] for rule in rules]
        return f"{'mostly ' * self.noisy}on when {_any_of_all(terms)}"

    @property
    def numbers(self) -> str:
        """The table, where the gate's name does not say it all and it is short enough to read."""
        if self.base is not None:
            return f"[{self.base:.4g} with {'all' if self.kind == 'AND' else 'none'}]"
        if self.table is None or not (self.noisy or self.kind == "" or (self.kind == "table" and not self.explanation)):
            return ""
        if len(self.table) > MOST_ENTRIES_SHOWN:
            return f"[{len(self.table):,} entries from {self.table.min():.3g} to {self.table.max():.3g}]"
        entries = np.where(np.abs(self.table) > 1e-9 * np.abs(self.table).max(), self.table, 0.0)
        return f"[{', '.join(f'{entry:.3g}' if abs(entry) <= 1 else f'{entry:.5g}' for entry in entries)}]"


def outline(wiring: Wiring) -> Branch:
    draft, shared = Draft.from_flat(wiring.flat), set(wiring.shared_gates)
    branches = {node: replace(_leaf_branch(wiring, node), node=node) for node in wiring.leaves_read.tolist()}
    numeric = bool(np.abs(draft.tables[draft.root] - 0.5).max() > 0.5)
    for gate, parents in draft.parents.items():
        table, name = draft.tables[gate][0], wiring.names[gate]
        logic, noisy = (
            read_logic(table, numeric),
            bool(np.abs(table - table.round()).max() > 1e-9 or np.ptp(table) != 1),
        )
        branch = Branch(
            name, logic.kind, noisy and bool(np.ptp(table)), table=table.ravel(), shared=name in shared, node=gate
        )
        for parent, negated in zip(parents, logic.negated, strict=True):
            operand = replace(branches[parent], negated=negated)
            alike = logic.kind in DUAL and operand.kind == (DUAL[logic.kind] if negated else logic.kind)
            exact = not (noisy or operand.noisy)
            if alike and not operand.is_named and (exact or regroupable(draft, parent, gate, NEARLY_ONE_GATE)):
                for inner in operand.operands[: 1 if logic.kind == "XOR" else None] if negated else ():
                    inner.negated ^= True
                branch.operands += operand.operands
                branch.noisy, branch.table = branch.noisy or operand.noisy, None
            else:
                branch.operands.append(operand)
        branch.first_input = min((operand.first_input for operand in branch.operands), default=0)
        if branch.table is None:
            branch.operands.sort(key=attrgetter("first_input"))
        branches[gate] = branch
    _weigh_operands(root := branches[draft.root], draft)
    return root


def _weigh_operands(root: Branch, draft: Draft) -> None:
    """For the chains that are near enough to the target to be shown."""
    shown, seen = [root], set[int]()
    for branch in shown:
        if branch.node in seen or len(shown) + len(branch.operands) > MOST_LINES:
            continue
        seen.add(branch.node)
        shown += branch.operands
        if branch.operands and branch.table is None and branch.noisy and branch.kind != "XOR":
            idle = np.array([operand.negated != (branch.kind == "AND") for operand in branch.operands])
            settings = idle[:, None] ^ np.eye(len(idle), len(idle) + 1, 1, dtype=bool)
            values = draft.evaluate(branch.node, [each.node for each in branch.operands], settings.astype(float))[0]
            branch.base, *alone = np.where(np.abs(values) > 1e-9 * np.abs(values).max(), values, 0.0).tolist()
            for operand, value in zip(branch.operands, alone, strict=True):
                operand.alone = value


def _leaf_branch(wiring: Wiring, node: int) -> Branch:
    leaf = wiring.leaves[node]
    table = None if leaf.is_rank or (leaf.is_logical and len(set(leaf.values)) == 2) else np.array(leaf.values)
    name, opposite = wiring.leaf_words(node), wiring.leaf_words(node, negated=True)
    return Branch(name, table=table, first_input=leaf.input, input=wiring.inputs[leaf.input], opposite=opposite)


def drawing(wiring: Wiring) -> str:
    """The outline as indented text, with a key to any numbers in it."""
    lines: list[str] = []
    pending, drawn, numbered = [(outline(wiring), "", "", "")], set[str](), False
    while pending and len(lines) < MOST_LINES:
        branch, lead, indent, weight = pending.pop()
        if branch.shared and branch.name in drawn:
            lines.append(f"{lead}{branch.words(branch.negated)} (as above){weight}")
            continue
        drawn.add(branch.name)
        numbered |= bool(branch.numbers and branch.operands and branch.base is None)
        lines.append(lead + _line(branch, wiring) + weight)
        for position, operand in enumerate(reversed(branch.operands)):
            fork, rail = ("├─ ", "│  ") if position else ("└─ ", "   ")
            pending.append((operand, indent + fork, indent + rail, _weight(branch, operand)))
    return "\n".join([*lines, *["... (cut short)"] * bool(pending), *[HOW_TO_READ_TABLES] * numbered])


def _weight(gate: Branch, operand: Branch) -> str:
    if gate.base is None or operand.alone is None:
        return ""
    if gate.kind == "sum":
        return f"  (adds {operand.alone - gate.base:.4g})"
    return f"  ({operand.alone:.4g} {'without it' if gate.kind == 'AND' else 'alone'})"


def _line(branch: Branch, wiring: Wiring) -> str:
    words = branch.words(branch.negated)
    if branch.input is not None:
        return words if branch.table is None else f"{words}  [{level_values(branch, wiring)}]"
    kind = branch.explanation or branch.gate_words
    return "  ".join(filter(None, [f"{words}: {kind}" if kind else words, branch.numbers]))


def level_values(leaf: Branch, wiring: Wiring) -> str:
    """What each level counts for, in a leaf that is not a plain condition."""
    assert leaf.input is not None and leaf.table is not None
    levels = zip(wiring.domains[leaf.input].states or (), leaf.table, strict=True)
    return _listed([f"{level}: {value:.3g}" for level, value in levels], MOST_ENTRIES_SHOWN)


class _NoFormula(Exception):
    pass


def formula(root: Branch) -> str | None:
    """The logic on one line, with each NOT moved onto a leaf. None if it is too long, or a gate cannot be named."""
    try:
        return _formula(root, False, None, LONGEST_FORMULA)
    except _NoFormula:
        return None


def _formula(branch: Branch, negated: bool, inside: str | None, room: int) -> str:
    negated ^= branch.negated
    if room <= 0:
        raise _NoFormula
    if not branch.operands:
        return branch.words(negated)

    def each_of(operands: Sequence[tuple[Branch, bool]], kind: str | None) -> list[str]:
        parts: list[str] = []
        for operand, flipped in operands:
            parts.append(_formula(operand, flipped, kind, room - sum(len(part) + 4 for part in parts) - 4))
        return parts

    if branch.kind == "":
        return each_of([(branch.operands[0], negated)], inside)[0]
    if branch.kind == "table":
        if (rules := branch.rules(negated)) is None:
            raise _NoFormula
        terms = [each_of([(branch.operands[axis], not on) for axis, on in rule.items()], "AND") for rule in rules]
        words, kind = _any_of_all(terms), "OR" if len(terms) > 1 else "AND"
    elif branch.kind in ("sum", "product"):
        kind, plain = branch.kind, each_of([(each, each.negated) for each in branch.operands], branch.kind)
        signs = ["−" if each.negated != negated else "+" for each in branch.operands]
        added = " ".join(f"{sign} {part}" for sign, part in zip(signs, plain, strict=True)).removeprefix("+ ")
        words = added if kind == "sum" else " × ".join(plain)
    elif branch.kind in DUAL:
        kind = DUAL[branch.kind] if negated else branch.kind
        flips = [negated and (kind != "XOR" or not position) for position in range(len(branch.operands))]
        words = f" {kind} ".join(each_of(list(zip(branch.operands, flips, strict=True)), kind))
    else:
        operands = ", ".join(each_of([(operand, False) for operand in branch.operands], None))
        words, kind = f"{'NOT ' * negated}{branch.kind} ({operands})", inside or ""
    if len(words) > room:
        raise _NoFormula
    return words if inside in (None, kind) else f"({words})"


def _any_of_all(terms: Sequence[Sequence[str]]) -> str:
    return " OR ".join(
        f"({' AND '.join(each)})" if min(len(each), len(terms)) > 1 else " AND ".join(each) for each in terms
    )


def answer(wiring: Wiring, exactly: bool = True) -> str:
    """What drives the target, in one sentence."""
    target, root = wiring.names[-1], outline(wiring)
    if not root.operands:
        return f"{target} does not depend on any input."
    if (logic := formula(root)) is not None:
        return f"{target} is {'on exactly when' if exactly and wiring.is_logical else 'driven by'} {logic}."
    read = [wiring.inputs[number] for number in sorted(wiring.uses)]
    share = "all" if len(read) == len(wiring.inputs) else f"{len(read):,} of the"
    return f"{target} depends on {share} {len(wiring.inputs):,} inputs: {_listed(read)}."


def _listed(names: Sequence[str], most: int = MOST_NAMES_SHOWN) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
