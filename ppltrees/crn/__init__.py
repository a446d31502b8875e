"""Causal relational networks: the paper's, with its baselines and episodes, and one for real tables."""

from typing import TYPE_CHECKING

from ppltrees.crn.paper.limit import bayes_edge_probabilities, bayes_limit
from ppltrees.crn.paper.networks import CRN, LSTMBaseline
from ppltrees.crn.relational.network import RelationalNetwork
from ppltrees.crn.scoring import edge_probabilities
from ppltrees.crn.settings import PaperSettings, RelationalSettings
from ppltrees.crn.training.loop import TrainingRun, train
from ppltrees.crn.training.recipe import Recipe
from ppltrees.crn.weights import load_weights, new_model, save_weights, shipped
from ppltrees.simulation.episodes import Episodes, episodes

if TYPE_CHECKING:
    from ppltrees.graphs.belief import Belief

__all__ = [
    "CRN",
    "Belief",
    "Episodes",
    "LSTMBaseline",
    "PaperSettings",
    "Recipe",
    "RelationalNetwork",
    "RelationalSettings",
    "TrainingRun",
    "bayes_edge_probabilities",
    "bayes_limit",
    "edge_probabilities",
    "episodes",
    "load_weights",
    "new_model",
    "save_weights",
    "shipped",
    "train",
]


def __getattr__(name: str) -> object:
    """Like `ppltrees` itself, this lists public names. `Belief` builds on graphs/, and so is loaded on first use."""
    if name != "Belief":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ppltrees.graphs.belief import Belief

    return Belief


def __dir__() -> list[str]:
    return __all__
