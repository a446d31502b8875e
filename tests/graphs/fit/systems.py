"""Small systems with a hidden cause U, whose effects are known."""

import numpy as np
import pandas as pd

import ppltrees as pt

U = pt.binary("U", latent=True)
# The effect of X on Y is 0.2, and seeing X suggests 0.6.
CONFOUNDED = pt.Network([U, pt.binary("X", ["U"], [0.1, 0.9]), pt.binary("Y", ["U", "X"], [0.1, 0.3, 0.6, 0.8])])
# The effect is 0.32.
FRONT_DOOR = pt.Network(
    [
        U,
        pt.binary("X", ["U"], [0.2, 0.8]),
        pt.binary("M", ["X"], [0.1, 0.9]),
        pt.binary("Y", ["U", "M"], [0.1, 0.5, 0.4, 0.8]),
    ]
)
NORMAL_U = pt.linear("U", latent=True)
# The effect is 0.5.
INSTRUMENTED = pt.Network(
    [NORMAL_U, pt.linear("Z"), pt.linear("X", {"Z": 1, "U": 1}), pt.linear("Y", {"X": 0.5, "U": 2}, 3)]
)


def observed(network, rows, seed=0):
    return network.sample(rows, seed=seed)[list(network.observed)]


def effect(post, outcome="Y", cause="X", **options):
    return post.average_effect(outcome, {cause: 1}, {cause: 0}, **options)


def vitamin_a():
    """Sommer and others (1986), as Balke and Pearl (1997) give it."""
    rows = [[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]]
    return pd.DataFrame(np.repeat(rows, [74, 11514, 34, 2385, 12, 9665], axis=0), columns=["Z", "X", "Y"])
