import itertools

import pandas as pd
import pytest
from matplotlib.patches import FancyArrowPatch

import ppltrees as pt


@pytest.mark.parametrize(("size", "density"), [(1, 0.5), (5, 0.5), (30, 0.0), (50, 0.06)])
def test_every_edge_is_drawn_and_no_names_overlap(size, density):
    network = pt.random_network(size, edge_probability=density)
    figure = pt.plot(network)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert sum(isinstance(each, FancyArrowPatch) for each in axes.get_children()) == len(network.edges)
    boxes = {text.get_text(): text.get_window_extent() for text in axes.texts if text.get_text() in network.names}
    assert len(boxes) == size
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes.values(), 2))
    assert all(figure.bbox.contains(*corner) for box in boxes.values() for corner in box.corners())
    assert all(boxes[cause].y0 > boxes[effect].y1 for cause, effect in network.edges)


@pytest.mark.parametrize("kind", ["graph", "matrix"])
def test_names_stay_text(kind, tmp_path):
    name = r"$\broken{ cost$"
    found = pt.discover(pd.DataFrame({name: [0, 1] * 30, "B": [0, 1] * 30}), None)
    pt.plot(found, tmp_path / "picture.svg", kind=kind)
    drawing = (tmp_path / "picture.svg").read_text()
    assert name in drawing
    assert ("direction unclear" if kind == "graph" else "0.40") in drawing
