"""The Bayes limit: the exact posterior of the generator's own prior, which no learner beats on average."""

from functools import cache
from itertools import permutations, product

import numpy as np
from scipy.special import softmax, xlogy

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.errors import InputError, LimitError
from ppltrees.scm.builders import parent_settings
from ppltrees.simulation.episodes import Episodes
from ppltrees.simulation.signed_sums import SignedSums

# The work grows as 3**size for each variable, and as size! without the order.
MAX_ENUMERATED_VARIABLES = 6
# Each sample holds a score for every mechanism, so this many fit the cache.
SAMPLES_AT_ONCE = 2000


def bayes_edge_probabilities(episodes: Episodes, order_known: bool = True) -> Floats:
    """The exact probability of each edge after each sample: (episodes, steps, cause, effect).

    Without `order_known`, every causal order is equally likely, as it is when the columns are shuffled.
    """
    if not isinstance(episodes, Episodes):
        raise InputError("the Bayes limit is known only for episodes of the paper's generator")
    count, steps, size = episodes.values.shape
    if size > MAX_ENUMERATED_VARIABLES:
        raise LimitError(f"the Bayes limit enumerates {MAX_ENUMERATED_VARIABLES} variables at most, not {size}")
    orders = [tuple(range(size))] if order_known else list(permutations(range(size)))
    outcomes = episodes.values @ 2 ** np.arange(size)[::-1]
    blocks = np.array_split(np.arange(count), min(count, 1 + count * steps // SAMPLES_AT_ONCE))
    return np.concatenate([_posterior(episodes.prior, outcomes[at], episodes.targets[at], orders) for at in blocks])


def bayes_limit(episodes: Episodes, order_known: bool = True) -> Floats:
    """The best accuracy after each sample, over the possible edges or, without `order_known`, all ordered pairs."""
    right = (bayes_edge_probabilities(episodes, order_known) > 0.5) == episodes.edges[:, None]
    others = ~np.eye(right.shape[-1], dtype=bool)
    return np.asarray(right[..., np.triu(others) if order_known else others].mean(axis=(0, 2)))


def _posterior(prior: SignedSums, outcomes: Ints, targets: Ints, orders: list[tuple[int, ...]]) -> Floats:
    """Given an order, the variables' mechanisms are independent, so each family is summed over on its own."""
    size = len(orders[0])
    seen = outcomes[..., None] == np.arange(2**size)
    counts = [(seen & (targets != child)[..., None]).cumsum(axis=1, dtype=float) for child in range(size)]
    families = [[(child, tuple(sorted(order[:at]))) for at, child in enumerate(order)] for order in orders]
    distinct = sorted({family for each in families for family in each})
    membership = np.array([[family in each for family in distinct] for each in families], dtype=float)
    log_evidence, causes = [], []
    for child, earlier in distinct:
        log_prior, log_likelihood, edges = _mechanisms(prior, size, child, earlier)
        scores = counts[child] @ log_likelihood + log_prior
        best = scores.max(axis=-1, keepdims=True)
        weights = np.exp(np.maximum(scores - best, -600))
        total = weights.sum(axis=-1, keepdims=True)
        log_evidence.append(best + np.log(total))
        causes.append(weights @ edges / total)
    shares = softmax(np.concatenate(log_evidence, axis=-1) @ membership.T, axis=-1) @ membership
    posterior = np.zeros((*outcomes.shape, size, size))
    for at, (child, _) in enumerate(distinct):
        posterior[..., child] += shares[..., at, None] * causes[at]
    return posterior


@cache
def _mechanisms(prior: SignedSums, size: int, child: int, earlier: tuple[int, ...]) -> tuple[Floats, Floats, Floats]:
    """Every mechanism of `child`: its log prior, its log-likelihood of each outcome, and its edges."""
    spins = 2.0 * parent_settings(size) - 1
    log_priors, log_likelihoods, edges = [], [], []
    for weights in product(*((-1, 0, 1) if variable in earlier else (0,) for variable in range(size))):
        degree, density = int(np.count_nonzero(weights)), prior.edge_probability
        biases = prior.biases(degree)
        for bias in biases:
            log_priors.append(
                xlogy(degree, density / 2) + xlogy(len(earlier) - degree, 1 - density) - np.log(len(biases))
            )
            log_likelihoods.append(prior.log_on(spins[:, child] * (spins @ weights + bias)))
            edges.append(np.abs(weights))
    return np.array(log_priors), np.array(log_likelihoods).T, np.array(edges, dtype=float)
