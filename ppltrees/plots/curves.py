"""A learning curve: each measure against the number of rows."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ppltrees.base.description import printable
from ppltrees.comparison.curves import ERROR

TITLES = {"shd": "Structural Hamming distance", "auprc": "Area under the precision-recall curve"}
DASHES = ("-", "--", ":", "-.")


def draw_learning_curve(curve: pd.DataFrame) -> Figure:
    """A colour for each learner and a dash for each design, with bars of one standard error."""
    measures = [name for name in curve.columns if name + ERROR in curve and name != "seconds"]
    learners, designs, sizes = (list(dict.fromkeys(curve[name])) for name in ("learner", "design", "size"))
    figure = Figure(figsize=(max(5.5, 4 * len(measures)), 4), layout="constrained")
    for measure, axes in zip(measures, figure.subplots(1, len(measures), squeeze=False)[0], strict=True):
        for (learner, design), line in curve.sort_values("size").groupby(["learner", "design"], sort=False):
            label = printable(f"{learner}, {design} rows" if len(designs) > 1 else str(learner))
            colour, dashes = f"C{learners.index(learner)}", DASHES[designs.index(design) % len(DASHES)]
            axes.errorbar(
                line["size"],
                line[measure],
                line[measure + ERROR].fillna(0),
                fmt="o",
                ls=dashes,
                color=colour,
                ms=4,
                capsize=2,
                label=f" {label}",
            )
        axes.set(xscale="log", xlabel="Rows", title=TITLES.get(measure, measure.replace("_", " ").capitalize()))
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
    legend = figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
