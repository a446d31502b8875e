"""Causal relational networks: the paper's, with its baselines and episodes, and one for real tables."""

from ppltrees.crn.beliefs import Belief
from ppltrees.crn.paper.limit import bayes_edge_probabilities, bayes_limit
from ppltrees.crn.paper.networks import CRN, LSTMBaseline
from ppltrees.crn.relational.network import RelationalNetwork
from ppltrees.crn.scoring import edge_probabilities
from ppltrees.crn.settings import PaperSettings, RelationalSettings
from ppltrees.crn.training.loop import TrainingRun, train
from ppltrees.crn.training.recipe import Recipe
from ppltrees.crn.weights import load_weights, new_model, save_weights, shipped
from ppltrees.simulation.episodes import Episodes, episodes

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
