"""The pictures of a fit: its graph, and its effects with their intervals."""

from __future__ import annotations

from textwrap import fill, shorten
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ppltrees.base.description import PROBLEM, printable
from ppltrees.base.errors import InputError
from ppltrees.plots.graphs import draw_network

if TYPE_CHECKING:
    from ppltrees.graphs.fitting.known.posterior import FittedPosterior

COLOURS = {"yes": "#1f66a8", "by instrument": "#3f8f6b", "no": "#c2571a"}
KEY = {"yes": "identified", "by instrument": "identified by an instrument", "no": "not identified"}


def draw_fitted_graph(posterior: FittedPosterior) -> Figure:
    return draw_network(posterior.network.doubted(posterior.problems))


def draw_effects(posterior: FittedPosterior) -> Figure:
    """Probabilities share one axis. Means come in any units, so those of one order of magnitude share another."""
    effects = posterior.effects
    if effects.empty:
        raise InputError("the graph has no edge, so there is no effect to draw")
    sizes = effects[["lower", "upper"]].abs().max(axis=1).groupby(effects["outcome"]).transform("max")
    panels = np.where(effects["outcome"].str.startswith("P("), np.inf, np.floor(np.log10(sizes.clip(lower=1e-300))))
    groups = [rows for _, rows in effects.groupby(panels, sort=False)]
    title = "\n".join(["Effects, with 90% intervals", *(fill(PROBLEM + each, 90) for each in posterior.problems)])
    heights = [0.27 * len(rows) + 0.1 for rows in groups]
    figure = Figure(
        figsize=(7.5, sum(heights) + 0.3 * len(groups) + 0.9 + 0.2 * title.count("\n")), layout="constrained"
    )
    for axes, rows in zip(
        figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0], groups, strict=True
    ):
        places, colours = np.arange(len(rows)), rows["identified"].map(COLOURS).tolist()
        axes.axvline(0, color="#8b96a0", linewidth=0.8)
        axes.hlines(places, rows["lower"], rows["upper"], colors=colours, linewidth=5, alpha=0.5)
        axes.scatter(rows["estimate"], places, c=colours, marker="|", s=110, zorder=3)
        labels = [f"{row.cause} ({row.change}) on {row.outcome}" for row in rows.itertuples()]
        axes.set_yticks(places, [shorten(printable(each), 60, placeholder="…") for each in labels], parse_math=False)
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.tick_params(labelsize=8, left=False)
        axes.spines[["top", "right", "left"]].set_visible(False)
    figure.suptitle(title, size=10, parse_math=False)
    key = [Line2D([], [], color=COLOURS[each], linewidth=4, label=KEY[each]) for each in effects["identified"].unique()]
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False, fontsize=8)
    return figure
