"""Networks and posteriors over graphs: a layered drawing, and a matrix of edge probabilities."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from ppltrees.base.arrays import Floats
from ppltrees.base.description import printable
from ppltrees.base.errors import LimitError
from ppltrees.graphs.parent_sets import causal_order, from_adjacency
from ppltrees.graphs.result import summary
from ppltrees.plots.layout import layered
from ppltrees.scm.network import Network

if TYPE_CHECKING:
    from ppltrees.graphs.result.posterior import GraphPosterior

MOST_NODES = 1000
MOST_EDGES = 3000
MOST_INCHES = 60.0
LONGEST_NAME = 28
FONT_SIZE = 9
NODE_HEIGHT = 0.26
LABEL_INCHES = (0.3, 0.14)
SURE = 0.95
KEY_COLUMNS, PROBLEM_WIDTH = 3, 80
PLAIN, WAS_SET, LATENT = "#f1f3f5", "#cfe3f5", "#ffffff"
CLEAR, UNCLEAR, HIDDEN, DOUBTFUL, PROBLEM = "#33414e", "#c2571a", "#7b3fb3", "#8b96a0", "#b3261e"


class Style(NamedTuple):
    label: str
    colour: str
    heads: str
    dashes: str = "-"


CAUSES = Style("causes", CLEAR, "-|>")
UNTESTED = Style("causes, or shares a hidden cause", UNCLEAR, "-|>", ":")
UNORIENTED = Style("linked, direction unclear", UNCLEAR, "-")
CONFOUNDED = Style("shares a hidden cause", HIDDEN, "<|-|>", "--")
POSSIBLE = Style("possible", DOUBTFUL, "-", "--")


class Link(NamedTuple):
    cause: str
    effect: str
    style: Style
    probability: float = 1.0


def draw_network(network: Network) -> Figure:
    latent = {name for name, variable in network.variables.items() if variable.latent}
    title = f"{len(network.names):,} variables, {len(network.edges):,} edges"
    links = [Link(*edge, UNORIENTED if edge in network.unoriented else CAUSES) for edge in network.edges]
    key = [*_link_keys(links if network.unoriented else []), *[_node_key(LATENT, "latent")] * bool(latent)]
    return _draw(network.names, links, latent, LATENT, title, key, network.problems)


def draw_links(names: Sequence[str], links: list[Link], title: str) -> Figure:
    return _draw(names, links, (), PLAIN, title, _link_keys(links), ())


def draw_posterior(posterior: GraphPosterior) -> Figure:
    """The best network, with each link as heavy as it is probable, and the likelier links that it leaves out."""
    links, census = [], posterior.census
    for edge in posterior.edges.to_dict("records"):
        ends, is_hidden = (edge["cause"], edge["effect"]), edge["confounded"] > 0.5
        if edge["in_network"] and edge["verdict"] in (summary.CAUSE, summary.BOTH):
            links.append(Link(*ends, CAUSES, edge["probability"]))
        elif edge["in_network"]:
            links.append(Link(*ends, UNTESTED if edge["direction"] == "clear" else UNORIENTED, edge["linked"]))
        elif not is_hidden:
            links.append(Link(*ends, POSSIBLE, edge["linked"]))
        if is_hidden:
            links.append(Link(*ends, CONFOUNDED, edge["confounded"]))
    was_set = {*np.array(census.names, dtype=object)[census.set_by.any(axis=0)], *census.reading.randomized}
    key = [*_link_keys(links), *[_node_key(WAS_SET, "intervened on")] * bool(was_set)]
    title = f"Causal graph\nA link's probability is shown where it is below {SURE}"
    return _draw(census.names, links, was_set, WAS_SET, title, key, posterior.problems)


def draw_edge_matrix(posterior: GraphPosterior) -> Figure:
    """Causes down the side and effects along the bottom, both in the best network's causal order."""
    order = [posterior.census.names[at] for at in causal_order(from_adjacency(posterior.best.causes)) or ()]
    probabilities, count = posterior.edge_probabilities.loc[order, order].to_numpy(), len(order)
    side, labels = min(max(3.2, min(0.45 * count, 6.0), 0.16 * count), 30.0), [_label(name) for name in order]
    size = min(FONT_SIZE, 52 * side / count)
    margin = max(map(_inches, labels)) * size / FONT_SIZE + 0.7
    figure = Figure(figsize=(side + margin + 1.0, side + margin + 0.3), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(probabilities, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    if size >= 4:
        axes.set_xticks(range(count), labels, rotation=90, size=size, parse_math=False)
        axes.set_yticks(range(count), labels, size=size, parse_math=False)
    if count <= 15:
        for cause, effect in np.argwhere(probabilities >= 0.005):
            value = probabilities[cause, effect]
            colour = "white" if value > 0.6 else "black"
            axes.text(effect, cause, f"{value:.2f}", ha="center", va="center", size=8, color=colour)
    axes.set(xlabel="Effect", ylabel="Cause", title="Probability of each edge")
    figure.colorbar(image, ax=axes, shrink=min(1.0, 3 / side))
    return figure


def _draw(
    names: Sequence[str],
    links: list[Link],
    marked: Collection[str],
    mark: str,
    title: str,
    key: list[Line2D],
    problems: Sequence[str],
) -> Figure:
    if len(names) > MOST_NODES or len(links) > MOST_EDGES:
        raise LimitError(f"a drawing takes up to {MOST_NODES:,} variables and {MOST_EDGES:,} edges; save it as DOT")
    position, labels = {name: at for at, name in enumerate(names)}, [_label(name) for name in names]
    widths = [_inches(label) + 0.16 for label in labels]
    ends = _acyclic([(position[link.cause], position[link.effect]) for link in links], len(names))
    layout = layered(widths, ends, max(6.0, 1.7 * sum(widths) ** 0.5))
    stretch = np.clip(5.0 / (layout.points[:, 0].max() + max(widths)), 1.0, 2.2)
    points = layout.points * [stretch, -(0.7 if len(links) < 60 else 0.85)]
    points[:, 0] -= min(points[:, 0].min(), (points[: len(names), 0] - np.divide(widths, 2)).min())
    content = np.array([(points[: len(names), 0] + np.divide(widths, 2)).max(), -points[:, 1].min()])
    content[0] = max(content[0], points[:, 0].max())
    doubts = [line for problem in problems for line in textwrap.wrap(f"PROBLEM: {printable(problem)}", PROBLEM_WIDTH)]
    heading, footing = 0.2 * title.count("\n"), 0.15 * bool(key) + 0.2 * math.ceil(len(key) / KEY_COLUMNS)
    page = np.array([max(content[0] + 0.5, 5.6), content[1] + 1.0 + heading + 0.15 * len(doubts) + footing])
    scale = min(1.0, MOST_INCHES / page.max())
    figure = Figure(figsize=tuple(np.maximum(page * scale, (5.6, 1.0))))
    axes, left, bottom = figure.add_axes((0, 0, 1, 1)), (content[0] - page[0]) / 2, -content[1] - 0.35 - footing
    axes.set(xlim=(left, left + page[0]), ylim=(bottom, bottom + page[1]))
    axes.set_axis_off()
    causal = {link[:2] for link in links if link.style != CONFOUNDED}
    for link, route in zip(links, layout.routes, strict=True):
        path = points[route]
        if link.style == CONFOUNDED and link[:2] in causal:  # It runs beside the causal edge.
            path[:, 0] += 0.12
        # Edges spread along the side of a node, so that their heads stay apart.
        for end, neighbour, side in ((0, 1, -1), (-1, -2, 1)):
            lean = np.tanh((points[route[neighbour], 0] - path[end, 0]) / 1.5) * 0.45 * widths[route[end]]
            path[end] += lean, side * NODE_HEIGHT / 2
        _draw_link(axes, link, path if route[0] == position[link.cause] else path[::-1], scale)
    for name, label, (x, y) in zip(names, labels, points, strict=False):
        box = {"boxstyle": "round,pad=0.4", "fc": mark if name in marked else PLAIN, "ec": CLEAR, "lw": 0.7 * scale}
        axes.text(x, y, label, ha="center", va="center", size=FONT_SIZE * scale, bbox=box, parse_math=False)
    axes.text(content[0] / 2, bottom + page[1] - 0.12, title, ha="center", va="top", size=10)
    top = bottom + page[1] - 0.34 - heading
    axes.text(content[0] / 2, top, "\n".join(doubts), ha="center", va="top", size=8, color=PROBLEM, parse_math=False)
    if key:
        figure.legend(handles=key, loc="lower center", ncols=KEY_COLUMNS, frameon=False, fontsize=8)
    return figure


def _draw_link(axes: Axes, link: Link, path: Floats, scale: float) -> None:
    vertices = [path[0]]
    for start, stop in pairwise(path):
        rise = np.array([0, 0.4 * (stop[1] - start[1])])
        vertices += [start + rise, stop - rise, stop]
    colour = link.style.colour
    arrow = FancyArrowPatch(
        path=Path(vertices, [Path.MOVETO] + [Path.CURVE4] * (len(vertices) - 1)),
        arrowstyle=link.style.heads,
        mutation_scale=9 * scale,
        color=colour,
        linewidth=(0.3 + link.probability**2) * scale,
        linestyle=link.style.dashes,
    )
    axes.add_artist(arrow)
    if link.probability < SURE:
        box = {"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.85}
        # On the last curve, near the effect, at the spot that is clearest of the labels so far.
        along = np.array([[0.6], [0.45], [0.75], [0.3], [0.15]])
        spots = ([1, 3, 3, 1] * along ** np.arange(4) * (1 - along) ** np.arange(4)[::-1]) @ vertices[-4:]
        taken = np.array([text.get_position() for text in axes.texts]).reshape(-1, 2)
        room = (np.abs(spots[:, None] - taken) / LABEL_INCHES).max(axis=2).min(axis=1, initial=1.0)
        x, y = spots[room.argmax()]
        axes.text(x, y, f"{link.probability:.2f}", ha="center", va="center", size=7 * scale, color=colour, bbox=box)


def _acyclic(edges: list[tuple[int, int]], nodes: int) -> list[tuple[int, int]]:
    """The edges for the layout, with any that would close a cycle turned round."""
    reaches, turned = np.eye(nodes, dtype=bool), []
    for cause, effect in edges:
        upper, lower = (effect, cause) if reaches[effect, cause] else (cause, effect)
        reaches[reaches[:, upper]] |= reaches[lower]
        turned.append((upper, lower))
    return turned


def _link_keys(links: list[Link]) -> list[Line2D]:
    styles = sorted({link.style for link in links}, key=lambda style: (style.colour != CLEAR, style.label))
    return [Line2D([], [], color=style.colour, ls=style.dashes, label=style.label) for style in styles]


def _node_key(colour: str, label: str) -> Line2D:
    return Line2D([], [], ls="", marker="s", markersize=8, mfc=colour, mec=CLEAR, mew=0.7, label=label)


def _label(name: str) -> str:
    text = " ".join(printable(name).split())
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 9]}…{text[-8:]}"


def _inches(label: str) -> float:
    return text_to_path.get_text_width_height_descent(label, FontProperties(size=FONT_SIZE), ismath=False)[0] / 72
