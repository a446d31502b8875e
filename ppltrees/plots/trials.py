"""Pictures of a posterior over trees."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from ppltrees.plots.trees import draw_tree

if TYPE_CHECKING:
    from ppltrees.trees.noisy.posterior import TreePosterior


def draw_tree_posterior(posterior: TreePosterior) -> Figure:
    title = f"Best tree from {posterior.trials.total:,} trials"
    return draw_tree(
        posterior.tree, posterior.support, title + (": no tree fits" if posterior.adequate is False else "")
    )
