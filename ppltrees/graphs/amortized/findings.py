"""What the relational network finds in a table, under the user's constraints and prior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.seeds import child_seed
from ppltrees.base.storage import PathLike
from ppltrees.crn.relational.network import RelationalNetwork
from ppltrees.crn.scoring import network_inputs, table_scores
from ppltrees.crn.weights import Model, chosen_model
from ppltrees.graphs.amortized.acyclic import acyclic_draws
from ppltrees.graphs.amortized.links import with_hidden_links
from ppltrees.graphs.amortized.responses import heeding_responses, tested_links
from ppltrees.graphs.bayes import weights_for
from ppltrees.graphs.constraints import Constraints, changed_alike
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.equivalence import evened_out
from ppltrees.graphs.fitting.imputation import filled_at_random
from ppltrees.graphs.parent_sets import from_adjacency
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.result.conditions import SURE, Changes, changes_made
from ppltrees.graphs.result.consensus import BestGraph, median_graph
from ppltrees.graphs.result.findings import Findings
from ppltrees.graphs.result.network import in_bins
from ppltrees.graphs.scores.base import SHIFTED, USUAL
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.scm.domain import Domain
from ppltrees.tables.dataset import Dataset

# The network cannot be told that a direction is ruled out, and the dependence behind it still needs an edge.
LOG_ODDS_LOST_BY_TURNING = 2.0
# The network's own prior, which a probability of the user's replaces: the mean of its training graphs.
EDGES_A_VARIABLE, MOST_EDGE_CHANCE = 1.6, 0.3


def amortized_findings(
    data: Dataset,
    bins: Mapping[str, Domain],
    constraints: Constraints,
    prior: GraphPrior,
    confounders: bool,
    weights: Model | PathLike | None,
    random: np.random.Generator,
) -> Findings:
    """A network of counts alone reads the columns in their `bins`, and takes it that no cause is hidden."""
    network = chosen_model(weights, RelationalNetwork, "relational")
    regressions = network.settings.regressions
    confounders &= regressions
    uncaused = constraints.exogenous if confounders else ~constraints.allowed.any(axis=0) & (data.sizes != 1)
    inputs = network_inputs(data if regressions else in_bins(data, bins), uncaused, confounders, network)
    (scores,) = table_scores([inputs], network)
    links = heeding_responses(scores, filled_at_random(data, random)) if regressions else scores.links
    (alone, both, hidden), misdeclared = np.moveaxis(links, -1, 0), scores.misdeclared
    hidden = hidden - np.log(prior.sparsity)
    causal = _with_knowledge(np.logaddexp(alone, both), constraints, prior) - np.logaddexp(0, hidden)
    graphs = acyclic_draws(causal, constraints.required, CHAINS * DRAWS_PER_CHAIN, random)
    parents = from_adjacency(graphs)
    causes = GraphDraws("crn", parents.reshape(CHAINS, DRAWS_PER_CHAIN, *parents.shape[1:]), graphs.mean(axis=0))

    changed = data.set_by | data.conditions.changing(data.names) | (misdeclared > 0)
    unorientable = constraints.either_way & changed_alike(changed, data.conditions.sizes)
    # The network was taught to share out such directions. Among tables with no hidden cause it can be done exactly.
    plain = (data.sizes > 0) & (np.maximum(hidden, both) < np.logaddexp(0, np.logaddexp(alone, alone.T))).all(axis=0)
    plain |= not regressions
    causes = evened_out(causes, unorientable & plain & plain[:, None], ~unorientable, random)
    beside = expit(both - alone)
    draws = with_hidden_links(causes, beside, expit(hidden), random) if confounders else causes

    best = _best_graph(causes, draws, constraints.required)
    graph = from_adjacency(best.causes)
    # A family too large for a table has no weight, until the review that this makes has offered it logits.
    with np.errstate(invalid="ignore"):
        fits = weights_for(graph, data, constraints, random, prior)
    if confounders:
        shares, surely_beside = tested_links(fits, draws, beside)
        if (surely_beside > beside).any():
            draws = with_hidden_links(causes, np.maximum(beside, surely_beside), expit(hidden), random)
            best = replace(best, confounded=best.confounded | ((surely_beside + surely_beside.T) > 0))
        draws = replace(draws, direct_shares=shares)
    changes = changes_made(fits, draws, graph)
    if regressions:
        changes = _changes_told(misdeclared.T, fits, changes)
    dependence = best.causes | np.triu(best.confounded & ~best.causes.T)
    return Findings(draws, best, dependence, changes, unorientable, fits, child_seed(random))


def _with_knowledge(log_odds: Floats, constraints: Constraints, prior: GraphPrior) -> Floats:
    """By Bayes' rule, a change in an edge's prior odds changes its posterior odds by as much."""
    allowed, required = constraints.allowed, constraints.required
    own = min(EDGES_A_VARIABLE / max(len(allowed) - 1, 1), MOST_EDGE_CHANCE)
    turned = np.logaddexp(log_odds, np.where(allowed, -np.inf, log_odds - LOG_ODDS_LOST_BY_TURNING).T)
    stated = constraints.log_odds - np.log(own / (1 - own))
    change = np.where(np.isnan(stated), -np.log(prior.sparsity), stated)
    return np.where(allowed & ~required & ~required.T, turned + change, -np.inf)


def _best_graph(causes: GraphDraws, draws: GraphDraws, required: Bools) -> BestGraph:
    """The links that are more likely than not, each as its likeliest kind."""
    edges, linked = draws.edge_probabilities, draws.linked
    causal = edges + edges.T
    as_causes = np.where(2 * causal >= linked, edges * linked / np.maximum(causal, 1e-300), 0.0)
    graph = median_graph(replace(causes, edge_probabilities=as_causes), required)
    hidden_alone = (linked > 0.5) & (2 * draws.confounded > linked)
    return BestGraph(graph, np.where(graph | graph.T, draws.confounded > 0.5, hidden_alone))


def _changes_told(misdeclared: Floats, weights: FamilyWeights, scored: Changes) -> Changes:
    """The network's word on each (variable, condition), beside the changes that the best graph surely leaves.

    The network is not told what is forbidden, and so may have put one of those down to an edge.
    """
    prior = weights.regime_prior
    overturned = expit(misdeclared) * prior.doubted
    sure = (prior.declared == USUAL) & (scored.probabilities > SURE)
    probabilities = np.where(prior.declared == USUAL, overturned, 1.0)
    regimes = np.where(overturned > 0.5, SHIFTED, prior.declared).astype(np.int8)
    return Changes(
        np.where(sure, scored.probabilities, probabilities), np.where(sure, scored.regimes, regimes), scored.unexplained
    )
