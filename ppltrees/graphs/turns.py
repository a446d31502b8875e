"""The odds for turning an edge between two tables, from the rows that set either end and from nothing else.

The search's prior on tables is the better at finding links, but may prefer one of two equivalent graphs by several
nats, and so outvote a few rows that test the direction. Under the BDeu prior such graphs tie exactly on observed rows.
"""

from functools import cache
from itertools import combinations

import numpy as np

from ppltrees.base.arrays import Bools
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.tables import TableScore
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.simulation.equivalence import Turns, set_key, turn_key

STRENGTH = 2.0
# With more rows than this that set its ends, those decide a direction under either prior.
MANY_ROWS = 500
# An edge is turned only if it is this likely, and only beside parents from among this many of the likeliest.
LEAST_LINK, MOST_SHARED = 0.2, 3


def tested_turns(draws: GraphDraws, weights: FamilyWeights, unorientable: Bools) -> Turns:
    data, linked, score = weights.data, draws.linked, TableScore(weights.data, GraphPrior(strength=STRENGTH))
    plain = ~weights.assume_shapes & ~weights.regime_prior.doubted.any(axis=1) & (weights.prior.strength is None)
    rows_set = data.conditions.sizes @ data.set_by
    pairs = weights.constraints.either_way & ~unorientable & plain & plain[:, None] & (linked >= LEAST_LINK)
    pairs &= rows_set + rows_set[:, None] <= MANY_ROWS

    @cache
    def evidence(child: int, *parents: int) -> float:
        return score.evidence(Family(child, tuple(sorted(parents))), data.natural(child))

    log_odds = {}
    for cause, effect in np.argwhere(pairs).tolist():
        beside = np.minimum(linked[cause], linked[effect])
        likeliest = [at for at in np.argsort(-beside)[:MOST_SHARED].tolist() if beside[at] >= LEAST_LINK]
        for shared in (each for count in range(len(likeliest) + 1) for each in combinations(likeliest, count)):
            forward = evidence(cause, *shared) + evidence(effect, cause, *shared)
            backward = evidence(effect, *shared) + evidence(cause, effect, *shared)
            if np.isfinite(forward):
                key = turn_key(cause, effect, np.uint64(set_key(np.array(shared, dtype=np.int64))))
                log_odds[key] = backward - forward
    keys = sorted(log_odds)
    return Turns(pairs, np.array(keys, np.uint64), np.array([log_odds[key] for key in keys], float))
