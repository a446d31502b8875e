"""Pictures of a posterior over trees: the best tree, each input's part, and uncertainty against trials spent."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError
from ppltrees.plots.trees import LONGEST_NAME, draw_tree

if TYPE_CHECKING:
    from ppltrees.trees.noisy.posterior import TreePosterior

MOST_INPUTS_DRAWN = 64
CAUSE_COLOUR, OTHER_COLOUR = "#b3261e", "#8a97a3"


def draw_tree_posterior(posterior: TreePosterior) -> Figure:
    verdict = ", though no tree fits" if posterior.adequate is False else ""
    return draw_tree(posterior.tree, posterior.support, f"Best tree from {posterior.trials.total:,} trials{verdict}")


def draw_input_effects(posterior: TreePosterior) -> Figure:
    effects = posterior.effects().sort_values("relevance", ascending=False, kind="stable").head(MOST_INPUTS_DRAWN)
    figure = Figure(figsize=(8, 1.3 + 0.22 * len(effects)), layout="constrained")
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
    effect.set_xlabel("Average effect of switching it on, with 90% interval")
    left_out = len(posterior.inputs) - len(rows)
    title = f"What drives {printable(posterior.trials.outcome)}" + (
        f" ({left_out} more inputs left out)" * bool(left_out)
    )
    figure.suptitle(title, parse_math=False)
    return figure


def draw_uncertainty(posterior: TreePosterior) -> Figure:
    if not posterior.history:
        raise InputError("only the result of explore or of a Study has a history of trials to draw")
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.add_subplot()
    axes.loglog(*zip(*posterior.history, strict=True), marker="o", markersize=3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(NullFormatter())
    axes.set(
        xlabel="Trials spent", ylabel="Expected error of a predicted rate", title="Uncertainty against trials spent"
    )
    axes.grid(alpha=0.3)
    return figure
