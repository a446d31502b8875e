"""What either method hands over to make a posterior."""

from typing import NamedTuple

from ppltrees.base.arrays import Bools
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.result.conditions import Changes
from ppltrees.graphs.result.consensus import BestGraph
from ppltrees.graphs.scores.weights import FamilyWeights


class Findings(NamedTuple):
    """`links` is the best graph of dependence, and `unorientable` marks the pairs whose direction no condition tests.

    `weights` and `seed` fit the mechanisms.
    """

    draws: GraphDraws
    best: BestGraph
    links: Bools
    changes: Changes
    unorientable: Bools
    weights: FamilyWeights
    seed: int
