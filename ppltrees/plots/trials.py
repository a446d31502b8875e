"""Pictures of a posterior over trees: the best tree, each input's part, and uncertainty against trials spent."""

from __future__ import annotations

from textwrap import shorten, wrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ppltrees.base.description import PROBLEM, printable
from ppltrees.base.errors import InputError
from ppltrees.plots.trees import LONGEST_NAME, WARNING_COLOUR, draw_tree
from ppltrees.trees.noisy.result.summary import answer

if TYPE_CHECKING:
    from ppltrees.trees.noisy.result.posterior import TreePosterior

MOST_INPUTS_DRAWN, LETTERS_A_LINE = 40, 125
CAUSE_COLOUR, OTHER_COLOUR = "#b3261e", "#8a97a3"


def draw_tree_posterior(posterior: TreePosterior) -> Figure:
    tree = (posterior.over_time or posterior.tree).doubted(posterior.problems)
    title, lead = (
        f"Best tree from {posterior.findings.trials:,} trials",
        answer(posterior.outcome, posterior.findings, tree),
    )
    return draw_tree(tree, posterior.support, title, lead[:1])


def draw_input_effects(posterior: TreePosterior) -> Figure:
    """Idle inputs are folded into a line under the picture, unless there are no others."""
    idle = posterior.idle_inputs if len(posterior.idle_inputs) < len(posterior.inputs) else ()
    effects = posterior.effects().drop(index=list(idle)).sort_values("relevance", ascending=False, kind="stable")
    effects, lines = effects.head(MOST_INPUTS_DRAWN), []
    if left_out := len(posterior.inputs) - len(idle) - len(effects):
        lines.append(f"Left out, as less likely to matter: {left_out:,} more.")
    if idle:
        lines.append(
            shorten(printable(f"Do nothing ({len(idle):,}): {', '.join(idle)}"), LETTERS_A_LINE, placeholder=" ...")
        )
    figure = _figure(posterior, 1.3 + 0.22 * len(effects), lines)
    relevance, effect = figure.subplots(1, 2, sharey=True)
    rows = np.arange(len(effects))
    colours = np.where(effects.index.isin(posterior.causes), CAUSE_COLOUR, OTHER_COLOUR).tolist()
    relevance.barh(rows, effects["relevance"].fillna(0), color=colours, height=0.6)
    for row in rows[effects["relevance"].isna()]:
        relevance.text(0.02, row, "untested", va="center", size=8, color=OTHER_COLOUR)
    relevance.set_yticks(rows, [printable(name)[:LONGEST_NAME] for name in effects.index], size=9, parse_math=False)
    relevance.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="Probability that it matters")
    effect.axvline(0, color="black", linewidth=0.6)
    effect.hlines(rows, effects["lower"], effects["upper"], colors=colours)
    effect.scatter(effects["effect"], rows, c=colours, s=14)
    change = "switching it on" if posterior.outcome.space.switches.all() else "its largest change"
    effect.set_xlabel(f"Average effect of {change}, with 90% interval")
    figure.suptitle(f"What drives {printable(posterior.outcome.name)}", parse_math=False)
    return figure


def draw_uncertainty(posterior: TreePosterior) -> Figure:
    if not posterior.history:
        raise InputError("only the result of explore or of a Study has a history of trials to draw")
    figure = _figure(posterior, 4.0, [])
    axes = figure.add_subplot()
    axes.loglog(*zip(*posterior.history, strict=True), marker="o", markersize=3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="Trials spent", ylabel="Expected error of a prediction", title="Uncertainty against trials spent")
    axes.grid(alpha=0.3)
    return figure


def _figure(posterior: TreePosterior, height: float, lines: list[str]) -> Figure:
    """With these lines and the posterior's problems underneath."""
    lines = [*lines, *(line for each in posterior.problems for line in wrap(printable(PROBLEM + each), LETTERS_A_LINE))]
    figure = Figure(figsize=(8, height + 0.16 * len(lines)), layout="constrained")
    if lines:
        colour = WARNING_COLOUR if posterior.problems else OTHER_COLOUR
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", size=8, color=colour, parse_math=False)
    return figure
