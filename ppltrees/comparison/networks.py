"""A learned network against the truth: its edges, and what it says that interventions do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import LimitError
from ppltrees.base.names import NameFinder
from ppltrees.base.seeds import Seed, child_seed
from ppltrees.comparison.structure import Edge, check_same_names, edge_differences, separation_agreement
from ppltrees.scm.network import Network
from ppltrees.scm.queries.interventional import SAMPLED_ROWS, exact_marginals, sampled_marginals
from ppltrees.scm.variable import Variable

DISTANCES = ["total_variation", "kl"]


@dataclass(frozen=True, repr=False, eq=False)
class NetworkComparison(Described):
    """Distances are between the distributions of one outcome under one intervention; KL is from the truth, in nats.

    They are None when the truth is a bare edge list.
    """

    kind = "network-comparison"
    learned: object
    truth: Network | None
    true_edges: list[Edge]
    differences: pd.DataFrame
    precision: float
    recall: float
    outcomes: pd.DataFrame | None
    probabilities: pd.DataFrame | None
    exact: bool
    seed: int

    @property
    def shd(self) -> int:
        """Structural Hamming distance. A reversed edge counts once."""
        return len(self.differences)

    @cached_property
    def d_separation_agreement(self) -> float | None:
        model = Network.of(self.learned)
        return separation_agreement(model, self.true_edges, model.observed, self.seed)

    @property
    def interventions(self) -> pd.DataFrame | None:
        """Mean distances over the other variables: a row for each intervention, then one "overall"."""
        if self.outcomes is None:
            return None
        each = self.outcomes.groupby("intervention", sort=False)[DISTANCES].mean()
        return pd.concat([each, each.mean().to_frame("overall").T]).rename_axis("intervention")

    @property
    def total_variation(self) -> float | None:
        return None if self.outcomes is None else float(self.outcomes["total_variation"].mean())

    @property
    def kl(self) -> float | None:
        return None if self.outcomes is None else float(self.outcomes["kl"].mean())

    def describe(self) -> Description:
        names = ["shd", "precision", "recall", "d_separation_agreement"]
        tables, notes = {"differences": self.differences}, []
        if (interventions := self.interventions) is not None:
            names += DISTANCES
            worst_first = interventions.iloc[:-1].sort_values("total_variation", ascending=False, kind="stable")
            tables["interventions"] = worst_first.reset_index()
        if not self.exact:
            notes.append(f"Too dense for exact inference: distances rest on {SAMPLED_ROWS:,} samples an intervention.")
        facts = {name: getattr(self, name) for name in names}
        return Description("Learned against true network", facts, tables=tables, notes=notes)


def compare_networks(learned: object, truth: Network | list[Edge], seed: Seed) -> NetworkComparison:
    model, seed = Network.of(learned), child_seed(seed)
    if isinstance(truth, Network):
        check_same_names("variable", model.observed, truth.observed)
        true_model, true_edges = truth, truth.edges
        outcomes, probabilities, exact = _outcome_distances(model, truth, seed)
    else:
        for name in (name for edge in truth for name in edge):
            model.variable(name)
        true_model, true_edges, outcomes, probabilities, exact = None, truth, None, None, True
    seen = set(model.observed)
    found, real = ({edge for edge in edges if seen.issuperset(edge)} for edges in (model.edges, true_edges))
    precision, recall = (len(found & real) / len(edges) if edges else 1.0 for edges in (found, real))
    differences = edge_differences(found, real)
    return NetworkComparison(
        learned, true_model, true_edges, differences, precision, recall, outcomes, probabilities, exact, seed
    )


def state_positions(learned: Variable, true: Variable) -> list[int]:
    """Where each learned state stands among the true ones. A table read from a file may spell them as text."""
    finder, where = NameFinder(map(str, true.states)), f"of the learned {learned.name!r}"
    return [
        true.states.index(state) if state in true.states else finder.names.index(finder.find(state, "state", where))
        for state in learned.states
    ]


def _outcome_distances(model: Network, truth: Network, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """Distances for each intervention and outcome, the probabilities behind them, and whether those are exact.

    A state that the learner never saw has probability zero for it.
    """
    names = truth.observed
    positions = {name: state_positions(model.variable(name), truth.variable(name)) for name in names}
    forced = [(name, state) for name in names for state in range(len(positions[name]))]
    found, found_exact = _marginals(model, forced, seed)
    real, real_exact = _marginals(truth, [(name, positions[name][state]) for name, state in forced], seed)
    distances, pairs = np.empty((len(forced), len(names), 2)), []
    targets = np.array([name for name, _ in forced])
    for column, name in enumerate(names):
        guess = np.zeros_like(real[name])
        guess[:, positions[name]] = found[name]
        pairs.append(np.c_[guess[targets != name].ravel(), real[name][targets != name].ravel()])
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(real[name] > 0, real[name] * np.log(real[name] / guess), 0.0)
        distances[:, column] = np.c_[np.abs(guess - real[name]).sum(axis=1) / 2, terms.sum(axis=1).clip(0)]
    rows = [(name, truth.variable(name).states[positions[name][state]]) for name, state in forced]
    labels = pd.DataFrame([(f"do({name}={state})", name, state) for name, state in rows], dtype=object)
    frame = labels.set_axis(["intervention", "target", "state"], axis=1).merge(
        pd.DataFrame({"outcome": names}), how="cross"
    )
    frame[DISTANCES] = distances.reshape(-1, 2)
    probabilities = pd.DataFrame(np.vstack(pairs), columns=["learned", "true"])
    return frame[frame["target"] != frame["outcome"]].reset_index(drop=True), probabilities, found_exact and real_exact


def _marginals(network: Network, forced: list[tuple[str, int]], seed: int) -> tuple[dict[str, Floats], bool]:
    try:
        return exact_marginals(network, forced), True
    except LimitError:
        return sampled_marginals(network, forced, seed), False
