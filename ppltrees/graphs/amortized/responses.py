"""A plain response to an intervention outranks the network's scores.

The network seldom meets a cause that is also strongly confounded. It may then see that the dependence weakens where
the cause is set, and point the link the other way, although the effect still follows. Nor does it grow
sure of such a confounder as rows come in.
"""

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.special import expit, logsumexp

from ppltrees.base.arrays import Bools, Floats
from ppltrees.crn.relational.network import CAUSE_ALONE, CAUSE_AND_HIDDEN, HIDDEN_ALONE, IMPOSSIBLE
from ppltrees.crn.scoring import TableScores
from ppltrees.graphs.ancestry import responses
from ppltrees.graphs.draws import BOTH, CAUSE, GraphDraws
from ppltrees.graphs.hidden.families import Families
from ppltrees.graphs.hidden.reading import ALSO_A_CAUSE, RATE_PRIOR
from ppltrees.graphs.hidden.tests import UNTESTED_SHARE
from ppltrees.graphs.parent_sets import most_typical
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.tables.dataset import Dataset

# Among a hundred variables, chance gives a response this plain in about one table of a hundred.
FALSE_ALARMS = 1e-6
# A condition tests nothing if any of its declarations is this likely to be wrong.
DOUBTFUL = 0.3
# Only a link this sure is made a cause, and only if no path of edges this likely could carry the response instead.
SURELY_LINKED, POSSIBLE = 0.9, 0.2
# The direct share of a link is estimated if the link is this likely to be both a cause and confounded.
WORTH_SPLITTING = 0.2
# With fewer rows that set a cause, a fitted test is seldom surer than the network.
ROWS_THAT_OUTRANK = 200
# The Bayesian method's prior odds that a cause is also confounded.
BESIDE_ODDS = ALSO_A_CAUSE * RATE_PRIOR[0] / RATE_PRIOR[1]


def heeding_responses(scores: TableScores, data: Dataset) -> Floats:
    """The links, with each one a cause if only that can explain why one end follows the other's set value.

    What the network gave to other readings goes to a confounded cause, if the pair can be confounded.
    """
    links, clean = scores.links.copy(), expit(scores.misdeclared).max(axis=1) < DOUBTFUL
    follows = responses(data, clean, FALSE_ALARMS, to_the_value=True) > 0
    causal, hidden = logsumexp(links[..., :HIDDEN_ALONE], axis=-1), links[..., HIDDEN_ALONE].copy()
    otherwise = np.logaddexp(causal.T, hidden)
    linked = np.logaddexp(causal, otherwise)
    possible = np.exp(causal - np.logaddexp(0, linked)) > POSSIBLE
    direct = follows & ~follows.T & (expit(linked) > SURELY_LINKED) & ~_indirect(possible)
    for cause, effect in np.argwhere(direct):
        kind = CAUSE_AND_HIDDEN if hidden[cause, effect] > IMPOSSIBLE / 2 else CAUSE_ALONE
        links[cause, effect, kind] = np.logaddexp(links[cause, effect, kind], otherwise[cause, effect])
        links[effect, cause] = links[cause, effect, HIDDEN_ALONE] = IMPOSSIBLE
    return links


def tested_links(weights: FamilyWeights, draws: GraphDraws, beside: Floats) -> tuple[Floats, Floats]:
    """By (cause, effect): each link's direct share, and the chance of a hidden cause beside it if that is sure, or 0.

    `beside` is the network's chance of that. How much of such a link is causal is a matter of fitting.
    """
    data, edges = weights.data, draws.edge_probabilities
    testable = (edges > SURELY_LINKED) & (data.conditions.sizes @ data.set_by >= ROWS_THAT_OUTRANK)[:, None]
    wanted = np.asarray((testable | (edges * beside > WORTH_SPLITTING)).any(axis=0))
    shares, chances = np.tile(UNTESTED_SHARE, (*edges.shape, 1)), np.zeros(edges.shape)
    if wanted.any():
        families = Families(weights, most_typical(draws.flat, edges), np.zeros(4))
        for family in (each for each in families.usual if wanted[each.child] and each.parents):
            above = [families.usual[parent] for parent in family.parents]
            groups, shares[list(family.parents), family.child] = families.tested(family, above)
            for positions, readings, evidence in groups:
                for position, kinds in zip(positions, readings.T, strict=True):
                    both, alone = (np.logaddexp.reduce(evidence[kinds == kind]) for kind in (BOTH, CAUSE))
                    chances[family.parents[position], family.child] = expit(both - alone + np.log(BESIDE_ODDS))
    return shares.round(3), chances * (testable & (chances > SURELY_LINKED))


def _indirect(graph: Bools) -> Bools:
    """(start, end): whether another of the start's effects leads to the end."""
    reaches = np.isfinite(shortest_path(graph, unweighted=True)) & ~np.eye(len(graph), dtype=bool)
    return np.asarray(graph @ reaches)
