"""A learned network against the truth: its edges, and what it says that interventions do."""

from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

from ppltrees.base.description import Described, Description
from ppltrees.base.seeds import Seed, child_seed
from ppltrees.comparison.distributions import DISTANCES, SAMPLED_ROWS, Distances, interventional_distances
from ppltrees.comparison.structure import (
    Edge,
    check_same_names,
    curve_areas,
    edge_differences,
    projection,
    separation_agreement,
)
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.scm.network import Network


@dataclass(frozen=True, repr=False, eq=False)
class NetworkComparison(Described):
    """Distances are between the distributions of one outcome under one intervention; KL is from the truth, in nats.

    States get `total_variation` and `kl`, and numbers `wasserstein`. Each is None if no outcome has it, as when the
    truth is only a graph. Edges are those among the observed variables, where a path through latent ones is an edge.
    """

    kind = "network-comparison"
    learned: object
    truth: Network | None
    true_graph: nx.DiGraph
    distances: Distances | None
    seed: int

    @property
    def true_edges(self) -> list[Edge]:
        return self._real[0]

    @property
    def learned_edges(self) -> list[Edge]:
        return self._found[0]

    @cached_property
    def differences(self) -> pd.DataFrame:
        return edge_differences(self.learned_edges, self.true_edges)

    @property
    def shd(self) -> int:
        """Structural Hamming distance. A reversed edge counts once."""
        return len(self.differences)

    @property
    def precision(self) -> float:
        return _share_in(self.learned_edges, self.true_edges)

    @property
    def recall(self) -> float:
        return _share_in(self.true_edges, self.learned_edges)

    @property
    def confounder_precision(self) -> float | None:
        """Of the pairs that share a latent cause. None if neither model has such a pair."""
        return _share_in(self._found[1], self._real[1]) if self._found[1] or self._real[1] else None

    @property
    def confounder_recall(self) -> float | None:
        return _share_in(self._real[1], self._found[1]) if self._found[1] or self._real[1] else None

    @property
    def auroc(self) -> float | None:
        """The area under the ROC curve of a posterior's edge probabilities, over all ordered pairs."""
        return self._areas[0]

    @property
    def auprc(self) -> float | None:
        """The area under their precision-recall curve, as average precision."""
        return self._areas[1]

    @cached_property
    def d_separation_agreement(self) -> float | None:
        model = Network.of(self.learned)
        return separation_agreement(model, list(self.true_graph.edges), model.observed, self.seed)

    @property
    def outcomes(self) -> pd.DataFrame | None:
        """A row for each intervention and outcome, with both models' means or their most different probability."""
        return None if self.distances is None else self.distances.outcomes

    @property
    def probabilities(self) -> pd.DataFrame | None:
        return None if self.distances is None else self.distances.probabilities

    @property
    def exact(self) -> bool:
        return self.distances is None or self.distances.exact

    @property
    def interventions(self) -> pd.DataFrame | None:
        """Mean distances over the other variables: a row for each intervention, then one "overall"."""
        if self.outcomes is None:
            return None
        each = self.outcomes.groupby("intervention", sort=False)[self._measures].mean()
        return pd.concat([each, each.mean().to_frame("overall").T]).rename_axis("intervention")

    @property
    def total_variation(self) -> float | None:
        return self._mean("total_variation")

    @property
    def kl(self) -> float | None:
        return self._mean("kl")

    @property
    def wasserstein(self) -> float | None:
        """In the outcomes' own units."""
        return self._mean("wasserstein")

    @property
    def wasserstein_in_deviations(self) -> float | None:
        """With each outcome divided by its true standard deviation."""
        return self._mean("wasserstein_in_deviations")

    def describe(self) -> Description:
        facts = {name: getattr(self, name) for name in ("shd", "precision", "recall", "d_separation_agreement")}
        optional = ("auroc", "auprc", "confounder_precision", "confounder_recall", *DISTANCES)
        facts |= {name: value for name in optional if (value := getattr(self, name)) is not None}
        tables, notes = {"differences": self.differences}, []
        if (interventions := self.interventions) is not None:
            worst_first = interventions.iloc[:-1].sort_values(self._measures[0], ascending=False, kind="stable")
            tables["interventions"] = worst_first.reset_index()
        if not self.exact:
            notes.append(f"Beyond exact inference: distances rest on {SAMPLED_ROWS:,} samples an intervention.")
        return Description("Learned against true network", facts, tables=tables, notes=notes)

    @property
    def _measures(self) -> list[str]:
        return [name for name in DISTANCES if self.outcomes is not None and name in self.outcomes]

    def _mean(self, name: str) -> float | None:
        return float(self.outcomes[name].mean()) if self.outcomes is not None and name in self.outcomes else None

    @cached_property
    def _found(self) -> tuple[list[Edge], list[Edge]]:
        return projection(Network.of(self.learned).graph)

    @cached_property
    def _real(self) -> tuple[list[Edge], list[Edge]]:
        return projection(self.true_graph)

    @cached_property
    def _areas(self) -> tuple[float | None, float | None]:
        if not isinstance(self.learned, GraphPosterior):
            return None, None
        names, true = self.learned.census.names, set(self.true_edges)
        is_edge, apart = np.array([[(a, b) in true for b in names] for a in names]), ~np.eye(len(names), dtype=bool)
        return curve_areas(self.learned.draws.edge_probabilities[apart], is_edge[apart])


def compare_networks(learned: object, truth: Network | nx.DiGraph, seed: Seed) -> NetworkComparison:
    model, seed = Network.of(learned), child_seed(seed)
    if isinstance(truth, Network):
        check_same_names("variable", model.observed, truth.observed)
        return NetworkComparison(learned, truth, truth.graph, interventional_distances(model, truth, seed), seed)
    for name, latent in truth.nodes(data="latent"):
        if not latent:
            truth.nodes[name]["latent"] = model.variable(name).latent
    return NetworkComparison(learned, None, truth, None, seed)


def _share_in(pairs: list[Edge], others: list[Edge]) -> float:
    return len(set(pairs) & set(others)) / len(pairs) if pairs else 1.0
