"""Whether the chains agree, by ArviZ's diagnostics."""

import numpy as np

from ppltrees.base import chains
from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Diagnostics
from ppltrees.graphs.parent_sets import Parents, edge_shares

EDGES_DIAGNOSED = 12
# An edge this close to certain is settled, however slowly its rare changes come.
SETTLED = 0.05
# A score that varies by less than this only shows the rare changes of settled edges.
LEAST_SCORE_SPREAD = 0.5


def disagreement(graphs: Parents) -> Floats:
    """(cause, effect): the standard deviation of an edge's probability between the halves of the chains."""
    half = graphs.shape[1] // 2
    return np.std([edge_shares(part) for chain in graphs for part in (chain[:half], chain[half:])], axis=0)  # type: ignore[no-any-return]


def diagnose(graphs: Parents, scores: Floats | None, moves: int) -> Diagnostics:
    """`graphs` and `scores` are (chains, draws, ...)."""
    shares = edge_shares(graphs)
    open_question = (shares > SETTLED) & (shares < 1 - SETTLED)
    relative = np.where(open_question, disagreement(graphs) / np.sqrt(shares * (1 - shares) + 1e-12), -1)
    worst = np.argsort(-relative, axis=None, kind="stable")[: min(EDGES_DIAGNOSED, int(open_question.sum()))]
    traces = [(graphs[:, :, at % len(shares)] == at // len(shares)).any(axis=-1).astype(float) for at in worst]
    if scores is not None and scores.std() > LEAST_SCORE_SPREAD:
        traces.append(scores - scores.mean())
    return chains.diagnose(np.stack([*traces, np.zeros(graphs.shape[:2])], axis=-1), moves)
