"""Learned against true distributions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppltrees.base.description import printable
from ppltrees.base.errors import InputError
from ppltrees.comparison.networks import NetworkComparison, state_positions
from ppltrees.comparison.trees import TreeComparison
from ppltrees.scm.network import Network
from ppltrees.scm.queries.elimination import query_draws

MOST_POINTS = 3000
WORST_SHOWN = 12
LEARNED_COLOUR, TRUE_COLOUR = "#1f6fb2", "#b3261e"
NO_DISTRIBUTIONS = "a bare edge list has no distributions to draw; compare with a whole model"


def draw_tree_comparison(comparison: TreeComparison) -> Figure:
    if comparison.predictions is None:
        raise InputError(NO_DISTRIBUTIONS)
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
    """Every outcome under every intervention, and beside it the worst, with intervals if the learner gives them."""
    if comparison.truth is None or comparison.outcomes is None or comparison.probabilities is None:
        raise InputError(NO_DISTRIBUTIONS)
    figure = Figure(figsize=(11.5, 5), layout="constrained")
    overview, detail = figure.subplots(1, 2)
    _against_diagonal(overview, comparison.probabilities)
    overview.set_title(f"Every outcome under every intervention\nmean total variation {comparison.total_variation:.2g}")
    # Interventions that do not reach an outcome all repeat one difference.
    distinct = comparison.outcomes.round({"total_variation": 10}).drop_duplicates(["outcome", "total_variation"])
    worst = distinct.nlargest(WORST_SHOWN, "total_variation")
    labels = [
        _draw_row(detail, comparison.learned, comparison.truth, row, case)
        for row, (_, case) in enumerate(worst.iterrows())
    ]
    detail.set_yticks(range(len(labels)), labels, size=8, parse_math=False)
    detail.set(
        xlim=(-0.02, 1.02), ylim=(len(labels) - 0.5, -1.3), xlabel="Probability", title="The largest differences"
    )
    detail.legend(loc="upper center", ncols=3, frameon=False, fontsize=8)
    return figure


def _draw_row(axes: Axes, learned: object, truth: Network, row: int, case: "pd.Series[str]") -> str:
    """Draw the state of one outcome on which the models differ most, and return its label."""
    model, target, outcome = Network.of(learned), case["target"], case["outcome"]
    forced = truth.variable(target).index_of(case["state"])
    own_state = state_positions(model.variable(target), truth.variable(target)).index(forced)
    found = query_draws(model, model.batched_tables(), outcome, {target: own_state}, {}).probabilities[0]
    real = query_draws(truth, truth.batched_tables(), outcome, {target: forced}, {}).probabilities[0]
    real = real[state_positions(model.variable(outcome), truth.variable(outcome))]
    state = int(np.abs(found - real).argmax())
    if hasattr(learned, "interval"):
        lower, upper = learned.interval(outcome, do={target: model.variable(target).states[own_state]}).iloc[state]
        axes.hlines(row, lower, upper, color=LEARNED_COLOUR, alpha=0.35, linewidth=5, label="_" * row + "90% interval")
    axes.plot(found[state], row, "o", color=LEARNED_COLOUR, label="_" * row + "learned")
    axes.plot(real[state], row, "x", color=TRUE_COLOUR, label="_" * row + "true")
    return printable(f"{outcome}={model.variable(outcome).states[state]} | {case['intervention']}")[:70]


def _against_diagonal(axes: Axes, points: pd.DataFrame) -> None:
    top = float(points[["true", "learned"]].to_numpy().max(initial=0)) or 1.0
    axes.plot([0, top], [0, top], color="#999999", linewidth=0.8)
    many = len(points) > MOST_POINTS
    axes.plot(points["true"], points["learned"], ".", color=LEARNED_COLOUR, alpha=0.2 if many else 0.5, rasterized=many)
    axes.set(xlabel="True probability", ylabel="Learned probability")
