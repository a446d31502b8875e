"""Learned against true distributions."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError
from ppltrees.comparison.networks import NetworkComparison
from ppltrees.comparison.trees import TreeComparison
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.plots.graphs import Link, Style, draw_links
from ppltrees.scm.network import Network

MOST_POINTS = 3000
WORST_SHOWN = 12
LEARNED_COLOUR, TRUE_COLOUR = "#1f6fb2", "#b3261e"
FAULTS = {
    "right": Style("right", "#33414e", "-|>"),
    "missing": Style("missed", "#8b96a0", "-|>", "--"),
    "reversed": Style("learned the other way round", "#c2571a", "-|>"),
    "extra": Style("extra", TRUE_COLOUR, "-|>", ":"),
}


def draw_tree_comparison(comparison: TreeComparison) -> Figure:
    if comparison.predictions is None:
        raise InputError("a bare edge list has no predictions to draw; compare the tree with a whole model")
    points = comparison.predictions
    worst = (points["learned"] - points["true"]).abs().nlargest(50).index
    figure = Figure(figsize=(5.2, 5), layout="constrained")
    axes = figure.add_subplot()
    _against_diagonal(
        axes, pd.concat([points.loc[worst], points.sample(min(MOST_POINTS, len(points)), random_state=0)])
    )
    axes.set_title(
        f"P(target = 1 | do(inputs))\nmean error {comparison.mean_error:.2g}, worst {comparison.worst_error:.2g}"
    )
    return figure


def draw_network_comparison(comparison: NetworkComparison) -> Figure:
    """Every outcome under every intervention, and beside it the worst, with intervals if the learner gives them.

    Against a truth that is only a graph, the edges that are right and wrong.
    """
    if comparison.distances is None or comparison.distances.outcomes.empty:
        return draw_edge_differences(comparison)
    outcomes, probabilities, _ = comparison.distances
    measures = [name for name in ("total_variation", "wasserstein_in_deviations") if name in outcomes]
    figure = Figure(figsize=(11.5, 5 * len(measures)), layout="constrained")
    for measure, (overview, detail) in zip(measures, figure.subplots(len(measures), 2, squeeze=False), strict=True):
        own, of_states = outcomes.dropna(subset=measure), measure == "total_variation"
        quantity, distance = ("probability", "total variation") if of_states else ("mean", "Wasserstein distance")
        _against_diagonal(overview, probabilities if of_states else own, quantity)
        mean = f"mean {distance} {own[measure].mean():.2g}{' deviations' * (not of_states)}"
        overview.set_title(f"Every outcome under every intervention\n{mean}")
        # Interventions that do not reach an outcome all repeat one difference.
        worst = own.round({measure: 10}).drop_duplicates(["outcome", measure]).nlargest(WORST_SHOWN, measure)
        labels = [
            _draw_row(detail, comparison.learned, row, case, of_states)
            for row, case in enumerate(worst.to_dict("records"))
        ]
        detail.set_yticks(range(len(labels)), labels, size=8, parse_math=False)
        detail.set(ylim=(len(labels) - 0.5, -1.3), xlabel=quantity.capitalize(), title="The largest differences")
        detail.legend(loc="upper center", ncols=3, frameon=False, fontsize=8)
    return figure


def draw_edge_differences(comparison: NetworkComparison) -> Figure:
    faults = {(cause, effect): fault for cause, effect, fault in comparison.differences.to_numpy()}
    links = [Link(*edge, FAULTS[faults.get(edge, "right")]) for edge in (*comparison.true_edges, *faults)]
    title = f"Learned against true edges\nSHD {comparison.shd}"
    return draw_links(Network.of(comparison.learned).observed, list(dict.fromkeys(links)), title)


def _draw_row(axes: Axes, learned: object, row: int, case: dict[Any, Any], of_states: bool) -> str:
    """Draw the probability or mean on which the models differ, and return its label."""
    outcome, state = case["outcome"], case["outcome_state"] if of_states else None
    if isinstance(learned, GraphPosterior):
        states = [str(each) for each in learned.network.variable(outcome).states]
        if not of_states or str(state) in states:
            position = states.index(str(state)) if of_states else 0
            draws = learned.query_draws(outcome, {case["target"]: case["state"]}, draws=400)
            lower, upper = draws.quantiles([0.05, 0.95])[position]
            # The end marks keep a narrow interval visible behind its point.
            style: dict[str, Any] = {"color": LEARNED_COLOUR, "alpha": 0.5, "markersize": 12, "linewidth": 2}
            axes.plot([lower, upper], [row, row], "|-", label="_" * row + "90% interval", **style)
    axes.plot(case["learned"], row, "o", color=LEARNED_COLOUR, markersize=4, label="_" * row + "learned")
    axes.plot(case["true"], row, "x", color=TRUE_COLOUR, label="_" * row + "true")
    return printable(f"{outcome}{f'={state}' * of_states} | {case['intervention']}")[:70]


def _against_diagonal(axes: Axes, points: pd.DataFrame, quantity: str = "probability") -> None:
    values = points[["true", "learned"]].to_numpy(float)
    ends = (
        [values.min(initial=0), values.max(initial=0) or 1.0]
        if quantity == "probability"
        else [values.min(), values.max()]
    )
    axes.plot(ends, ends, color="#999999", linewidth=0.8)
    many = len(points) > MOST_POINTS
    axes.plot(points["true"], points["learned"], ".", color=LEARNED_COLOUR, alpha=0.2 if many else 0.5, rasterized=many)
    axes.set(xlabel=f"True {quantity}", ylabel=f"Learned {quantity}")
