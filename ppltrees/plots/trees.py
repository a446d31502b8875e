"""A tree with its gates named, and how a learner's error fell."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppltrees.base.description import printable
from ppltrees.scm.trees.outline import Branch, outline
from ppltrees.scm.trees.tree import CausalTree

if TYPE_CHECKING:
    from ppltrees.trees.exact.result import LearnedTree

MOST_ROWS = 128
DEEPEST = 24
LONGEST_NAME = 32
ROW_INCHES = 0.27
LETTER_INCHES = 0.075
INPUT_COLOUR, GATE_COLOUR, TARGET_COLOUR, LINE_COLOUR, NOT_COLOUR = (
    "#dcebf7",
    "#fdf0d5",
    "#f6cfc7",
    "#555555",
    "#b3261e",
)


def draw_tree(
    tree: CausalTree, support: Mapping[frozenset[str], float] | None = None, title: str | None = None
) -> Figure:
    """Causes on the left and the target on the right. `support` is a probability for the inputs under a gate."""
    root = outline(tree)
    branches, depth, opened = _visible(root)
    labels = {id(branch): _label(branch, branch is root, id(branch) in opened, support) for branch in branches}
    widths = np.zeros(max(depth.values()) + 1)
    for branch in branches:
        letters = max(map(len, labels[id(branch)].splitlines()))
        widths[depth[id(branch)]] = max(widths[depth[id(branch)]], LETTER_INCHES * letters + 0.85)
    centres = widths.sum() - widths.cumsum() + widths / 2
    height, rows = dict[int, float](), 0.0
    for branch in reversed(branches):
        if id(branch) in opened:
            height[id(branch)] = (height[id(branch.operands[0])] + height[id(branch.operands[-1])]) / 2
        else:
            height[id(branch)], rows = rows + 0.4 * bool(branch.operands), rows + 1 + 0.8 * bool(branch.operands)
    size = max(float(widths.sum()), 6.0), ROW_INCHES * (rows + 1) + 0.9
    figure = Figure(figsize=size)
    axes = figure.add_axes((0, 0.4 / size[1], 1, 1 - 0.9 / size[1]))
    margin = (size[0] - widths.sum()) / 2
    axes.set(xlim=(-margin, widths.sum() + margin), ylim=(-1, rows))
    axes.set_axis_off()
    place = {key: (float(centres[depth[key]]), height[key]) for key in height}
    for branch in branches:
        colour = TARGET_COLOUR if branch is root else GATE_COLOUR if branch.operands else INPUT_COLOUR
        box = {"boxstyle": "round,pad=0.28", "facecolor": colour, "edgecolor": LINE_COLOUR, "linewidth": 0.7}
        axes.text(*place[id(branch)], labels[id(branch)], ha="center", va="center", size=9, bbox=box, parse_math=False)
        for operand in branch.operands if id(branch) in opened else ():
            joint = place[id(branch)][0] - widths[depth[id(branch)]] / 2 + 0.2
            _wire(axes, place[id(operand)], joint, place[id(branch)], operand.negated)
    heading = printable(title or f"What drives {tree.target}")
    figure.text(0.5, 1 - 0.25 / size[1], heading, ha="center", va="center", size=11, parse_math=False)
    if idle := tree.idle_inputs:
        names = _short(", ".join(idle), int(size[0] / LETTER_INCHES) - 18)
        figure.text(
            0.5, 0.2 / size[1], f"Not in the tree: {names}", ha="center", size=8, color=LINE_COLOUR, parse_math=False
        )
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
    axes.set_title("Error against experiments spent")
    axes.grid(alpha=0.3)
    return figure


def _visible(root: Branch) -> tuple[list[Branch], dict[int, int], set[int]]:
    """The branches that fit on a page, top to bottom, with their depths and those whose operands are drawn."""
    queue, depth, opened, rows = [root], {id(root): 0}, set(), 1
    for branch in queue:
        fits = rows + len(branch.operands) - 1 <= MOST_ROWS and depth[id(branch)] < DEEPEST
        if branch.operands and fits:
            opened.add(id(branch))
            rows += len(branch.operands) - 1
            queue += branch.operands
            depth.update({id(operand): depth[id(branch)] + 1 for operand in branch.operands})
    ordered, pending = [], [root]
    while pending:
        ordered.append(branch := pending.pop())
        pending += reversed(branch.operands) if id(branch) in opened else []
    return ordered, depth, opened


def _label(branch: Branch, is_root: bool, opened: bool, support: Mapping[frozenset[str], float] | None) -> str:
    words = branch.gate_words
    if branch.table is not None and (
        len(branch.table) == 1 or (branch.kind in ("", "table") and len(branch.table) <= 4)
    ):
        words = " ".join(f"{round(entry, 12):.2g}" for entry in branch.table)
    lines = [_short(branch.name, LONGEST_NAME) if branch.is_named else "", words]
    if branch.operands and not opened:
        lines[-1] += f" ({len(_inputs(branch)):,} inputs)"
    if support and branch.operands and not is_root and (inputs := _inputs(branch)) in support:
        lines[-1] += f" · {support[inputs]:.0%}"
    return "\n".join(filter(None, lines)) or branch.name


def _inputs(branch: Branch) -> frozenset[str]:
    below = [branch]
    for each in below:
        below += each.operands
    return frozenset(each.name for each in below if not each.operands)


def _wire(axes: Axes, start: tuple[float, float], joint: float, end: tuple[float, float], negated: bool) -> None:
    axes.plot([start[0], joint, joint, end[0]], [start[1], start[1], end[1], end[1]], color=LINE_COLOUR, linewidth=0.9)
    if negated:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
        axes.text(joint - 0.24, start[1], "NOT", ha="center", va="center", size=7, color=NOT_COLOUR, bbox=box)


def _short(text: str, most: int) -> str:
    text = printable(text).replace("\n", " ")
    return text if len(text) <= most else text[: most - 1] + "…"
