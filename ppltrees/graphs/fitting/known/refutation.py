"""Interventions that prove the user's graph wrong, where it would answer that an effect is exactly nothing."""

import numpy as np

from ppltrees.base.errors import listed
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.tables.dataset import Dataset

FALSE_ALARMS = 1e-7


def refutations(data: Dataset, graph: KnownGraph) -> list[str]:
    if not data.set_by.any():
        return []
    from ppltrees.graphs.ancestry import responses
    from ppltrees.graphs.fitting.imputation import filled_at_random

    data = filled_at_random(data, np.random.default_rng(0))
    as_declared = np.array([not each.soft and not each.unknown_targets for each in data.conditions.interventions])
    moved = (
        (data.names[target], data.names[other])
        for target, other in np.argwhere(responses(data, as_declared, FALSE_ALARMS))
    )
    denied = [f"{target} -> {other}" for target, other in moved if target not in graph.ancestors([other], graph.order)]
    sentence = "Setting the first plainly moves the second, but the graph has no such path, so it is wrong"
    return [f"{sentence}: {listed(denied)}."] if denied else []
