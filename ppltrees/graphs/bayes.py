"""The Bayesian method: find the best graph, let it show what the model lacks, and then draw from the posterior."""

from __future__ import annotations

from functools import partial

import numpy as np

from ppltrees.base.arrays import Bools
from ppltrees.base.errors import InputError, LimitError, unknown_name
from ppltrees.graphs.ancestry import direction_log_odds, responses
from ppltrees.graphs.constraints import Constraints, changed_alike
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.fitting.imputation import Imputer, filled_at_random
from ppltrees.graphs.invariance import passing_links
from ppltrees.graphs.parent_sets import Parents, adjacency_of, as_base, from_adjacency, joined, members, most_typical
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.scores.base import USUAL, Family
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.graphs.search.annealing import search
from ppltrees.graphs.search.candidates import add_small_sets
from ppltrees.graphs.search.catalogue import FEW_VARIABLES, Catalogue
from ppltrees.graphs.search.chains import Chain, new_chains
from ppltrees.graphs.search.exact import MAX_EXACT_VARIABLES, exact_posterior
from ppltrees.graphs.search.sampler import Sampler
from ppltrees.tables.dataset import Dataset

ALGORITHMS = ("auto", "exact", "mcmc")
# A few seconds' arithmetic.
MOST_AUTO_EXACT_WORK = 2e10
MOST_REVIEWS = 4
# With this share of the cells missing they get the most care: searches that refill them, and fillings a chain.
MANY_MISSING, MOST_REFILLING_SEARCHES, MOST_FILLINGS, FEWEST_FILLINGS = 0.15, 6, 50, 5
SWEEPS_A_SEARCH = 4


class Explorer:
    """Holds the weights, and whichever of the exact sum and the chains is in use for them."""

    def __init__(self, weights: FamilyWeights, algorithm: str, random: np.random.Generator) -> None:
        self.weights, self.algorithm, self.random = weights, algorithm, random
        self.exact: GraphDraws | None = None
        self.catalogue: Catalogue | None = None
        self.chains: list[Chain] = []

    def begin_at(self, graph: Parents) -> None:
        """One chain starts from this graph, if it keeps to the constraints. The others search afresh."""
        catalogue = Catalogue(self.weights)
        if not self._sums_exactly() and catalogue.admits(np.arange(len(graph)), graph).all():
            catalogue.surround(graph[None])
            self.chains, scores = new_chains(catalogue, self.random), catalogue.scores_of(graph)
            if np.isfinite(scores).all():
                self.chains[0].graph, self.chains[0].scores = graph, scores

    def best_graph(self, changed: Bools, hints: list[Family], thorough: bool = True) -> Parents:
        """Under the weights as they now stand, which are new for the `changed` variables."""
        if self._sums_exactly():
            probabilities, graphs, best = exact_posterior(self.weights, CHAINS * DRAWS_PER_CHAIN, self.random)
            self.exact = GraphDraws("exact", graphs.reshape(CHAINS, DRAWS_PER_CHAIN, *best.shape), probabilities)
            return best
        self.exact = None
        if self.catalogue is None or self.catalogue.weights is not self.weights:
            self.catalogue, changed = Catalogue(self.weights), np.ones_like(changed)
        else:
            self.catalogue.forget(changed)
        self.chains = self.chains or new_chains(self.catalogue, self.random)
        if thorough:
            add_small_sets(self.catalogue, changed)
        if hints:
            children, bases = (
                np.array([each.child for each in hints]),
                joined([as_base(each.parents) for each in hints]),
            )
            admitted = self.catalogue.admits(children, bases)
            self.catalogue.extend(children[admitted], bases[admitted])
        return search(self.catalogue, self.chains, changed)

    def _sums_exactly(self) -> bool:
        size = self.weights.size
        # Each base scores the sets one larger, unless those would be estimates.
        work = (self.weights.costs * 2.0 ** (min(size, 64) - 2 + self.weights.estimated)).sum()
        return self.algorithm == "exact" or (
            self.algorithm == "auto" and size <= FEW_VARIABLES and work <= MOST_AUTO_EXACT_WORK
        )


def bayesian_graphs(
    data: Dataset,
    constraints: Constraints,
    prior: GraphPrior,
    algorithm: str,
    random: np.random.Generator,
    start: Parents | None = None,
) -> tuple[GraphDraws, FamilyWeights]:
    """The draws, and the weights that they are from. Those hold one filling of any missing cells."""
    _check_algorithm(data, algorithm)
    care = min(1.0, data.missing_counts.sum() / (data.rows * len(data.names)) / MANY_MISSING)
    weights = FamilyWeights(filled_at_random(data, random), constraints, prior)
    explorer, graph = Explorer(weights, "mcmc" if care else algorithm, random), from_adjacency(constraints.required)
    _check_required(weights, graph)
    everything, hints = np.ones(weights.size, dtype=bool), weights.refine(graph)
    _favour_interventions(weights)
    if start is not None:
        explorer.begin_at(start)
    # Cells first filled at random suggest false edges, which go as better graphs fill them better.
    for _ in range(int(np.ceil(care * MOST_REFILLING_SEARCHES))):
        imputer = Imputer(data, explorer.weights, random)
        graph = imputer.supported(explorer.best_graph(everything, hints, thorough=False))
        explorer.weights = imputer.redraw(graph, SWEEPS_A_SEARCH)
    weights, graph = explorer.weights, explorer.best_graph(everything, hints)
    for _ in range(MOST_REVIEWS):
        changed, hints = _review(weights, graph)
        if not changed.any():
            break
        graph = explorer.best_graph(changed, hints)
    if explorer.exact is not None:
        return explorer.exact, weights
    assert explorer.catalogue is not None
    imputers = [Imputer(data, weights, chain.random) for chain in explorer.chains] if care else []
    refills = [partial(each.redraw, sweeps=1) for each in imputers]
    fillings = max(FEWEST_FILLINGS, round(care * MOST_FILLINGS))
    return Sampler(explorer.catalogue, explorer.chains, refills, fillings, algorithm == "mcmc").sample(), weights


def open_directions(draws: GraphDraws, weights: FamilyWeights) -> tuple[Bools, Bools]:
    """The pairs whose direction no condition tests, and those that a shape or a diffuse condition hints at."""
    graph, rows = most_typical(draws.flat, draws.edge_probabilities), weights.data.conditions.sizes
    changed = np.array([weights.regimes(Family(child, members(each))) != USUAL for child, each in enumerate(graph)]).T
    # A child that looks changed where its parent was set may only be confounded with it.
    changed &= (weights.regime_prior.declared.T != USUAL) | ~(weights.data.set_by @ adjacency_of(graph))
    untested = changed_alike(changed, rows * ~weights.regime_prior.diffuse) & weights.constraints.either_way
    return untested, ~changed_alike(changed, rows) | weights.assume_shapes | weights.assume_shapes[:, None]


def weights_for(
    graph: Parents,
    data: Dataset,
    constraints: Constraints,
    random: np.random.Generator,
    prior: GraphPrior | None = None,
) -> FamilyWeights:
    """The weights that suit a graph which was found some other way."""
    weights = FamilyWeights(filled_at_random(data, random), constraints, prior or GraphPrior())
    if data.missing_counts.any():
        weights = Imputer(data, weights, random).redraw(graph, MOST_REFILLING_SEARCHES)
    _review(weights, graph)
    return weights


def _review(weights: FamilyWeights, graph: Parents) -> tuple[Bools, list[Family]]:
    """Widen the model where the best graph shows a need. Returns the variables affected, and families to try."""
    changed = np.zeros(weights.size, dtype=bool)
    if len(weights.data.conditions) > 1:
        log_odds = [weights.regime_log_odds(Family(child, members(parents))) for child, parents in enumerate(graph)]
        diffuse, changed = (
            weights.regime_prior.diffuse,
            weights.regime_prior.doubt(np.array(log_odds), adjacency_of(graph)),
        )
        if (weights.regime_prior.diffuse != diffuse).any():
            changed |= weights.rule_out(
                passing_links(weights.data, weights.regime_prior.diffuse, weights.regime_prior.perfect)
            )
    hints = weights.refine(graph)
    changed[[family.child for family in hints]] = True
    if changed.any():
        changed |= _favour_interventions(weights)
    return changed, hints


def _favour_interventions(weights: FamilyWeights) -> Bools:
    """Returns the variables whose prior has changed."""
    shaped, before = weights.assume_shapes, weights.edge_log_odds
    if shaped.any():
        rates = responses(weights.data, weights.regime_prior.perfect)
        weights.edge_log_odds = direction_log_odds(rates, weights.data.rows) * (shaped | shaped[:, None])
    return np.asarray((weights.edge_log_odds != before).any(axis=1))


def _check_algorithm(data: Dataset, algorithm: str) -> None:
    if algorithm not in ALGORITHMS:
        raise unknown_name("algorithm", algorithm, ALGORITHMS)
    if algorithm == "exact" and len(data.names) > MAX_EXACT_VARIABLES:
        raise LimitError(f"the exact algorithm takes up to {MAX_EXACT_VARIABLES} variables, not {len(data.names)}")
    if algorithm == "exact" and data.missing_counts.any():
        raise InputError(f"the exact algorithm needs every cell, and {data.missing_counts.sum():,} are missing")


def _check_required(weights: FamilyWeights, required: Parents) -> None:
    children = np.flatnonzero(required[:, 0] >= 0)
    for child in children[weights.of(children, required[children]) == -np.inf] if len(children) else ():
        count = len(members(required[child]))
        raise LimitError(
            f"{weights.data.names[child]!r} is required to have {count} parents, "
            "which are too many for these rows or for a table"
        )
