"""A tree with its gates named, and how a learner's error fell."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppltrees.base.description import PROBLEM, printable
from ppltrees.scm.trees.outline import HOW_TO_READ_TABLES, Branch, answer, level_values, outline
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.scm.trees.wiring import Wiring

if TYPE_CHECKING:
    from ppltrees.trees.exact.result import LearnedTree
    from ppltrees.trees.isolate.result import Isolation

MOST_ROWS = 128
DEEPEST = 24
LONGEST_NAME = 32
MOST_LINES_OF_KEY = 24
ROW_INCHES = 0.27
LINE_INCHES = 0.19
LETTER_INCHES = 0.075
INPUT_COLOUR, GATE_COLOUR, TARGET_COLOUR = "#dcebf7", "#fdf0d5", "#f6cfc7"
LINE_COLOUR, WARNING_COLOUR = "#555555", "#b3261e"

Support = Mapping[frozenset[str], float]
# A line of text, with its size and colour.
Line = tuple[str, float, str]


@dataclass(eq=False)
class Box:
    """A branch as it is drawn. It has no `operands` if they do not fit, or are drawn under another copy of it."""

    branch: Branch
    depth: int
    mentioned: bool = False
    repeated: bool = False
    operands: list[Box] = field(default_factory=list)
    height: float = 0.0

    @property
    def needs_key(self) -> bool:
        """Whether the gate has no name for what it does, so that a line under the picture has to say it."""
        return bool(self.operands) and self.branch.kind in ("", "table") and bool(self.meaning)

    @property
    def meaning(self) -> str:
        return " ".join(filter(None, [self.branch.explanation, self.branch.numbers]))


def draw_tree(
    tree: CausalTree, support: Support | None = None, title: str | None = None, lead: Sequence[str] | None = None
) -> Figure:
    """Causes on the left and the target on the right, under the answer in words and any problems.

    `support` is a probability for the inputs under a gate, and `lead` takes the place of the answer.
    """
    boxes = _boxes(outline(tree.wiring))
    labels = {box: _label(box, support) for box in boxes}
    widths = np.zeros(max(box.depth for box in boxes) + 1)
    for box in boxes:
        widths[box.depth] = max(widths[box.depth], LETTER_INCHES * max(map(len, labels[box].splitlines())) + 0.85)
    rows, width = _stack(boxes), max(float(widths.sum()), 7.0)
    letters = int(width / LETTER_INCHES) - 4
    above = [
        *_wrapped([title or f"What drives {tree.target}"], int(0.8 * letters), 11, "black"),
        *_wrapped([answer(tree.wiring, tree.trusted)] if lead is None else lead, letters, 9, "black"),
        *_wrapped([PROBLEM + problem for problem in tree.problems], letters, 9, WARNING_COLOUR),
    ]
    below = _wrapped(_key(boxes, tree.wiring), letters, 8, LINE_COLOUR)[:MOST_LINES_OF_KEY]
    if idle := tree.idle_inputs:
        below.append((_short(f"Not in the tree ({len(idle):,}): {', '.join(idle)}", letters), 8, LINE_COLOUR))
    top, bottom, body = LINE_INCHES * (len(above) + 1), LINE_INCHES * (len(below) + 0.5), ROW_INCHES * (rows + 1)
    figure = Figure(figsize=(width, top + body + bottom))
    _write(figure, above, top + body + bottom - LINE_INCHES)
    _write(figure, below, bottom - LINE_INCHES / 2)
    axes = figure.add_axes((0, bottom / (top + body + bottom), 1, body / (top + body + bottom)))
    margin = (width - widths.sum()) / 2
    axes.set(xlim=(-margin, widths.sum() + margin), ylim=(-1, rows))
    axes.set_axis_off()
    centres = widths.sum() - widths.cumsum() + widths / 2
    for box in boxes:
        colour = GATE_COLOUR if box.branch.input is None else INPUT_COLOUR
        frame = {"boxstyle": "round,pad=0.28", "facecolor": colour if box.depth else TARGET_COLOUR}
        frame |= {"edgecolor": LINE_COLOUR, "linewidth": 0.7}  # type: ignore[dict-item]
        place = float(centres[box.depth]), box.height
        axes.text(*place, labels[box], ha="center", va="center", size=9, bbox=frame, parse_math=False)
        for operand in box.operands:
            start, joint = (float(centres[operand.depth]), operand.height), place[0] - widths[box.depth] / 2 + 0.2
            _wire(axes, start, joint, place, operand.branch.negated and not _says_its_negation(operand.branch))
    return figure


def draw_learned_tree(found: LearnedTree) -> Figure:
    verdict = "verified" if found.verified else "NOT verified"
    return draw_tree(found.tree, title=f"What drives {found.tree.target}: {found.queries:,} experiments, {verdict}")


def draw_learning_curve(found: LearnedTree) -> Figure:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes, curve = figure.add_subplot(), found.history
    axes.step(curve["queries"], curve["mean_error"], where="post", marker="o", markersize=3)
    axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(max(found.tolerance, 1e-300))))
    axes.set(
        xlabel="Experiments spent", ylabel="Mean error over all answers of the run", xlim=(0, None), ylim=(0, None)
    )
    axes.set_title(f"Error against experiments spent{'' if found.trusted else ': NOT verified'}")
    axes.grid(alpha=0.3)
    return figure


def draw_isolation(found: Isolation) -> Figure:
    return draw_tree(found.tree, title=f"Isolating a failure: {found.runs:,} runs", lead=found.answer)


def draw_confidence(found: Isolation) -> Figure:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.add_subplot()
    axes.step(*zip(*found.history, strict=True), where="post", marker="o", markersize=3)
    axes.set(xlabel="Runs", ylabel="Probability of the likeliest cause", xlim=(0, None), ylim=(0, 1.02))
    axes.set_title(f"Confidence against runs{'' if found.trusted else ': no cause is confirmed'}")
    axes.grid(alpha=0.3)
    return figure


def _boxes(root: Branch) -> list[Box]:
    """The branches that fit on a page, top to bottom. Those nearest the target are opened first."""
    queue, rows, opened = [Box(root, 0)], 1, set[str]()
    for box in queue:
        operands = box.branch.operands
        box.repeated = box.branch.shared and box.branch.name in opened
        if operands and not box.repeated and rows + len(operands) - 1 <= MOST_ROWS and box.depth < DEEPEST:
            opened.add(box.branch.name)
            rows += len(operands) - 1
            box.operands = [Box(each, box.depth + 1, bool(box.branch.explanation)) for each in operands]
            queue += box.operands
    ordered, pending = [], queue[:1]
    while pending:
        ordered.append(box := pending.pop())
        pending += reversed(box.operands)
    return ordered


def _stack(boxes: list[Box]) -> float:
    """Give each box its height, and return the rows that they take. A gate has two lines of text."""
    rows, alone = 0.0, {box.operands[0] for box in boxes if len(box.operands) == 1}
    for box in reversed(boxes):
        if box.operands:
            box.height = (box.operands[0].height + box.operands[-1].height) / 2
        else:
            tall = box.branch.input is None or box in alone
            box.height, rows = rows + 0.4 * tall, rows + 1 + 0.8 * tall
    return rows


def _says_its_negation(branch: Branch) -> bool:
    """A condition such as "threads < 8" needs no NOT on its wire."""
    return branch.input is not None and branch.opposite != f"NOT {branch.name}"


def _label(box: Box, support: Support | None) -> str:
    branch = box.branch
    if branch.input is not None:
        return _short(branch.words(branch.negated and _says_its_negation(branch)), LONGEST_NAME)
    words = "see below" if box.needs_key else branch.gate_words if branch.operands else branch.numbers.strip("[]")
    if box.repeated:
        words = "as elsewhere"
    elif branch.operands and not box.operands:
        words += f" ({len(branch.inputs):,} inputs)"
    if support and branch.operands and box.depth and branch.inputs in support:
        words += f" · {support[branch.inputs]:.0%}"
    named = branch.is_named or box.needs_key or box.mentioned
    return "\n".join(filter(None, [_short(branch.name, LONGEST_NAME) * named, words])) or branch.name


def _key(boxes: list[Box], wiring: Wiring) -> list[str]:
    """What each gate and leaf without a name for it does."""
    gates = [box for box in boxes if box.needs_key]
    leaves = [box.branch for box in boxes if box.branch.input is not None and box.branch.table is not None]
    return [
        *[HOW_TO_READ_TABLES] * any(box.branch.numbers for box in gates),
        *(f"{box.branch.name}: {box.meaning}" for box in gates),
        *(f"{leaf.name}: {level_values(leaf, wiring)}" for leaf in leaves),
    ]


def _wrapped(sentences: Sequence[str], letters: int, size: float, colour: str) -> list[Line]:
    return [(line, size, colour) for each in sentences for line in textwrap.wrap(printable(each), letters)]


def _write(figure: Figure, lines: list[Line], inches: float) -> None:
    """Centred lines, from this height down."""
    for number, (text, size, colour) in enumerate(lines):
        height = (inches - number * LINE_INCHES) / figure.get_figheight()
        figure.text(0.5, height, text, ha="center", va="center", size=size, color=colour, parse_math=False)


def _wire(axes: Axes, start: tuple[float, float], joint: float, end: tuple[float, float], negated: bool) -> None:
    axes.plot([start[0], joint, joint, end[0]], [start[1], start[1], end[1], end[1]], color=LINE_COLOUR, linewidth=0.9)
    if negated:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
        axes.text(joint - 0.24, start[1], "NOT", ha="center", va="center", size=7, color=WARNING_COLOUR, bbox=box)


def _short(text: str, most: int) -> str:
    text = printable(text).replace("\n", " ")
    return text if len(text) <= most else text[: most - 1] + "…"
