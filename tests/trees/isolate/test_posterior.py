"""The sampler and the design, against enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.special import entr

from ppltrees.studies.rules import Rules
from ppltrees.studies.space import Space
from ppltrees.trees.isolate.design import Design
from ppltrees.trees.isolate.differences import Differences
from ppltrees.trees.isolate.evidence import Evidence, key_of
from ppltrees.trees.isolate.moves import NEIGHBOURLY
from ppltrees.trees.isolate.posterior import Sampler
from ppltrees.trees.isolate.rates import rate_prior

SPACE = Space.of({"a": [0, 1], "b": [0, 1], "level": [1, 2, 3, 4], "c": [0, 1], "d": [0, 1]})
DIFFERENCES = Differences(Rules(SPACE), (SPACE.sizes - 1).astype(np.uint8), np.zeros(5, np.uint8))
SETTINGS = np.array(list(product(*map(range, SPACE.sizes))), np.uint8)
PRIOR = rate_prior(0.1)


def random_runs(seed, count):
    random = np.random.default_rng(seed)
    progress = np.where(random.random((count, 5)) < 0.6, DIFFERENCES.full, random.choice(SETTINGS, count))
    trials = random.integers(3, size=count)
    failures = random.binomial(trials, np.where((progress >= [0, 1, 2, 0, 0]).all(axis=1), 0.6, 0.05))
    return Evidence(progress, np.array(list(map(key_of, progress))), failures, trials, np.arange(count))


def enumerated(sampler, runs):
    """Each setting stands for the cause that it just has."""
    weights = []
    for setting in SETTINGS:
        present = (runs.progress >= setting).all(axis=1)[:, None, None]
        rates = np.where(present, PRIOR.rates[:, None], PRIOR.backgrounds)
        failed, passed = runs.failures[:, None, None], (runs.trials - runs.failures)[:, None, None]
        likelihood = (PRIOR.weights * (rates**failed * (1 - rates) ** passed).prod(axis=0)).sum()
        gaps, size = np.diff(np.flatnonzero(setting)), np.count_nonzero(setting)
        nearness = 1 - NEIGHBOURLY + NEIGHBOURLY * np.prod(5 / (gaps * (gaps + 1) * size))
        weights.append(likelihood * np.exp(sampler._size_prior[size]) * nearness / (3 if setting[2] else 1))
    return np.array(weights) / sum(weights)


@pytest.mark.parametrize(("seed", "count"), [(0, 2), (1, 12), (2, 30), (3, 150)])
def test_the_draws_follow_the_exact_posterior(seed, count):
    runs, sampler = random_runs(seed, count), Sampler(DIFFERENCES, PRIOR, np.random.default_rng)
    exact, causes = enumerated(sampler, runs), list(map(DIFFERENCES.cause_of, SETTINGS))
    drawn = dict(sampler.moved(sampler.posterior(runs), runs, draws=40_000).likeliest(100))
    assert [drawn.get(cause, 0) for cause in causes] == pytest.approx(exact, abs=0.015)
    best = causes[exact.argmax()]
    drawn = dict(sampler.moved(sampler.posterior(runs), runs, [best], draws=40_000).likeliest(100))
    exact[exact.argmax()] = 0
    assert [drawn.get(cause, 0) for cause in causes] == pytest.approx(exact / exact.sum(), abs=0.04)


def share_of_the_most_information(seed):
    runs = random_runs(seed, 15)
    posterior = Sampler(DIFFERENCES, PRIOR, np.random.default_rng).posterior(runs)
    (chosen,) = Design(DIFFERENCES, np.random.default_rng(0)).choose(posterior, runs, SETTINGS[:0], 1)
    present = posterior.present_in(DIFFERENCES.taken(np.vstack([chosen, SETTINGS])))
    rates = np.where(present, posterior.failure_rates, posterior.backgrounds)
    information = entr(rates.mean(1)) + entr(1 - rates.mean(1)) - (entr(rates) + entr(1 - rates)).mean(1)
    return information[0] / information.max()


def test_the_chosen_run_tells_nearly_as_much_as_the_best_of_all():
    assert np.mean(list(map(share_of_the_most_information, range(20)))) >= 0.9
