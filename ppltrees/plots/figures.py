"""`plot`: the right picture for any model or result."""

from __future__ import annotations

import io
import warnings
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ppltrees.base.description import Described
from ppltrees.base.errors import InputError, TrustWarning, unknown_name
from ppltrees.base.storage import PathLike, check_replaceable, write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MISSING_GLYPH = "Glyph .* missing"  # A name that the font lacks is drawn as boxes.
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
# The pictures of each kind of thing, the default first. By name, so that one plot does not import every learner.
PICTURES = {
    "tree": {"tree": "trees.draw_tree"},
    "network": {"graph": "graphs.draw_network"},
    "learned-tree": {"tree": "trees.draw_learned_tree", "progress": "trees.draw_learning_curve"},
    "isolation": {"tree": "trees.draw_isolation", "progress": "trees.draw_confidence"},
    "tree-posterior": {
        "tree": "trials.draw_tree_posterior",
        "inputs": "trials.draw_input_effects",
        "progress": "trials.draw_uncertainty",
    },
    "graph-posterior": {"graph": "graphs.draw_posterior", "matrix": "graphs.draw_edge_matrix"},
    "fitted-posterior": {"effects": "effects.draw_effects", "graph": "effects.draw_fitted_graph"},
    "learning-curve": {"curves": "curves.draw_learning_curve"},
    "tree-comparison": {"predictions": "comparison.draw_tree_comparison"},
    "network-comparison": {"interventions": "comparison.draw_network_comparison"},
}


def plot(thing: object, path: PathLike | None = None, *, kind: str | None = None) -> Figure:
    """A matplotlib figure of a model, a result, a comparison or a learning curve, saved to `path` if that is given."""
    is_curve = isinstance(thing, pd.DataFrame) and {"learner", "design", "size"} <= set(thing.columns)
    kinds = PICTURES.get(thing.kind if isinstance(thing, Described) else "learning-curve" * is_curve)
    if kinds is None:
        raise InputError(
            f"plot takes a model, a learner's result, a comparison or a learning curve, not a {type(thing).__name__}"
        )
    if kind is not None and kind not in kinds:
        raise unknown_name("kind of picture", kind, kinds, f"for a {type(thing).__name__}")
    if path is not None:
        check_picture_path(path)
    module, function = kinds[kind or next(iter(kinds))].split(".")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        warnings.filterwarnings("ignore", category=TrustWarning)  # The picture itself shows the problems.
        figure: Figure = getattr(import_module(f"ppltrees.plots.{module}"), function)(thing)
    if path is not None:
        write_bytes(path, _rendered(figure, Path(path).suffix.lower()[1:]))
    return figure


def check_picture_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"cannot draw {path}: a picture's name ends in .png, .svg or .pdf")
    check_replaceable(path)


def svg_bytes(figure: Figure) -> bytes:
    """With its text as outlines, which look the same whatever fonts the reader has."""
    return _rendered(figure, "svg", "path")


def _rendered(figure: Figure, suffix: str, svg_text: str = "none") -> bytes:
    import matplotlib

    # No date and no random ids, so that the same result gives the same file.
    undated, content = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix), io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "ppltrees", "svg.fonttype": svg_text}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)
        figure.savefig(content, dpi=130, metadata=undated, format=suffix)
    return content.getvalue()
