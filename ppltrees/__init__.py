"""Learn causal models from experiments. Names load on first use, so importing the package is instant."""

from importlib import import_module
from typing import TYPE_CHECKING

# Bound now, because importing the module of the same name later would replace the function.
from ppltrees.compare import compare

if TYPE_CHECKING:
    from ppltrees.base.errors import InputError as InputError
    from ppltrees.base.errors import LimitError as LimitError
    from ppltrees.base.errors import OracleError as OracleError
    from ppltrees.base.progress import on_progress as on_progress
    from ppltrees.cli.progress_bar import show_progress as show_progress
    from ppltrees.formats.files import load as load
    from ppltrees.formats.files import save as save
    from ppltrees.graphs.discover import discover as discover
    from ppltrees.graphs.posterior import GraphPosterior as GraphPosterior
    from ppltrees.graphs.prior import GraphPrior as GraphPrior
    from ppltrees.plots.figures import plot as plot
    from ppltrees.runner import Command as Command
    from ppltrees.scm.gates import at_least as at_least
    from ppltrees.scm.gates import noisy_and as noisy_and
    from ppltrees.scm.gates import noisy_or as noisy_or
    from ppltrees.scm.gates import noisy_xor as noisy_xor
    from ppltrees.scm.network import Network as Network
    from ppltrees.scm.random_models import random_network as random_network
    from ppltrees.scm.random_models import random_tree as random_tree
    from ppltrees.scm.tree import CausalTree as CausalTree
    from ppltrees.scm.variable import Variable as Variable
    from ppltrees.scm.variable import binary as binary
    from ppltrees.scm.variable import categorical as categorical
    from ppltrees.tables.reading import read_table as read_table
    from ppltrees.trees.learn import learn_tree as learn_tree
    from ppltrees.trees.noisy.explore import explore as explore
    from ppltrees.trees.noisy.fit import fit_tree as fit_tree
    from ppltrees.trees.noisy.posterior import TreePosterior as TreePosterior
    from ppltrees.trees.noisy.prior import TreePrior as TreePrior
    from ppltrees.trees.noisy.study import Study as Study
    from ppltrees.trees.result import LearnedTree as LearnedTree

__version__ = "0.1.0"

_HOMES = {
    "InputError": "base.errors",
    "LimitError": "base.errors",
    "OracleError": "base.errors",
    "on_progress": "base.progress",
    "show_progress": "cli.progress_bar",
    "load": "formats.files",
    "save": "formats.files",
    "discover": "graphs.discover",
    "GraphPosterior": "graphs.posterior",
    "GraphPrior": "graphs.prior",
    "plot": "plots.figures",
    "Command": "runner",
    "at_least": "scm.gates",
    "noisy_and": "scm.gates",
    "noisy_or": "scm.gates",
    "noisy_xor": "scm.gates",
    "Network": "scm.network",
    "random_network": "scm.random_models",
    "random_tree": "scm.random_models",
    "CausalTree": "scm.tree",
    "Variable": "scm.variable",
    "binary": "scm.variable",
    "categorical": "scm.variable",
    "read_table": "tables.reading",
    "learn_tree": "trees.learn",
    "explore": "trees.noisy.explore",
    "fit_tree": "trees.noisy.fit",
    "TreePosterior": "trees.noisy.posterior",
    "TreePrior": "trees.noisy.prior",
    "Study": "trees.noisy.study",
    "LearnedTree": "trees.result",
}
__all__ = [*_HOMES, "compare", "crn"]


def __getattr__(name: str) -> object:
    if name == "crn":
        return import_module("ppltrees.crn")
    if name not in _HOMES:
        raise AttributeError(f"module 'ppltrees' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"ppltrees.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
