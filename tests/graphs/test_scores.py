"""Each kind of mechanism's evidence, against a slow and plain computation of the same integral."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp

import ppltrees as pt
from ppltrees.graphs.parent_sets import as_base
from ppltrees.graphs.scores import laplace, tables
from ppltrees.graphs.scores.base import CUT, SHIFTED, USUAL, Family, FamilyScore
from ppltrees.graphs.scores.censored import CensoredScore
from ppltrees.graphs.scores.logits import LogitScore
from ppltrees.graphs.scores.regression import RegressionScore
from ppltrees.graphs.scores.tables import TableScore
from ppltrees.tables.encoding import encode_table

PRIOR = pt.GraphPrior()


def dataset(**columns):
    return encode_table(pd.DataFrame(columns), "target" if "target" in columns else None)[0]


def every_row(data):
    return np.ones(data.rows, dtype=bool)


def mixed_rows(rows=400):
    random = np.random.default_rng(0)
    state, x = random.integers(3, size=rows), random.standard_normal(rows)
    y = np.tanh(x) + 0.5 * state + 0.5 * random.standard_normal(rows)
    on = (y + random.logistic(size=rows) > 0.5) * 1
    amount = (y + random.standard_normal(rows)).clip(0)
    other = (state + (random.random(rows) < 0.3)) % 3
    return dataset(
        state=state, x=x, y=y, on=on, amount=amount, other=other, target=["", "x", "state", ""] * (rows // 4)
    )


@pytest.mark.parametrize("strength", [None, 3.0])
def test_a_tables_evidence_is_that_of_its_pyro_model(strength):
    """Bayes' rule at one table: evidence = prior * likelihood / posterior."""
    import pyro
    import pyro.distributions as dist
    import torch

    data = mixed_rows()
    score, family = TableScore(data, pt.GraphPrior(strength=strength)), Family(5, (0, 3))
    posterior, point = score.fit(family, every_row(data)), torch.full((3, 2, 3), 1 / 3, dtype=torch.float64)
    *causes, child = (torch.tensor(data.columns[each]).long() for each in (0, 3, 5))

    def model(pseudo_counts):
        table = pyro.sample("table", dist.Dirichlet(pseudo_counts.expand(3, 2, 3)).to_event(2), obs=point)
        pyro.sample("cells", dist.Categorical(table[tuple(causes)]).to_event(1), obs=child)

    terms = []
    for pseudo_counts in torch.tensor(score._evidence_by_level(5, posterior.counts.reshape(6, 3))[0]):
        joint = pyro.poutine.trace(model).get_trace(pseudo_counts).log_prob_sum()
        after = dist.Dirichlet(pseudo_counts + torch.tensor(posterior.counts)).log_prob(point).sum()
        # The adaptive prior is centred on the column's own frequencies, and pays for having seen them.
        charge = 0 if strength else tables.centre_charge(float(pseudo_counts.sum()), 3, 6, data.rows)
        terms.append(float(joint - after) - charge - (0 if strength else tables.crowding_charge(3, 6, data.rows)))
    assert score.evidence(family, every_row(data)) == pytest.approx(logsumexp(terms) - math.log(len(terms)), abs=1e-6)


def test_a_regressions_evidence_is_its_fractional_likelihood_by_quadrature():
    """Under the prior 1 / deviation, the whole likelihood's integral falls by log(rows) / 2 for each weight."""
    random, rows = np.random.default_rng(1), 200
    x = random.standard_normal(rows)
    y = 0.4 * x + random.standard_normal(rows)
    data, centred = dataset(x=x, y=y), (x - x.mean()) / x.std()
    intercepts, slopes = np.meshgrid(*[np.linspace(-1.5, 1.5, 241)] * 2)
    deviations = np.exp(np.linspace(-0.8, 0.8, 161))[:, None, None]
    squares = [((y - each[..., None]) ** 2).sum(axis=-1) for each in (intercepts[:1], intercepts + 0 * slopes)]
    squares[1] += rows * slopes**2 - 2 * slopes * (centred @ y)
    alone, linked = (logsumexp(-rows * np.log(deviations) - each / (2 * deviations**2)) for each in squares)
    # The slope's prior holds one row's worth of information, so its density is that of one row's noise.
    noise = np.std(y - centred * (centred @ y) / rows)
    expected = linked + math.log(3 / 240) - math.log(noise * math.sqrt(math.tau)) - alone
    score = RegressionScore(data, PRIOR)
    gain = score.evidence(Family(1, (0,)), every_row(data)) - score.evidence(Family(1, ()), every_row(data))
    assert gain == pytest.approx(expected, abs=0.15)
    assert expected > 5


def test_linear_regressions_score_equivalent_graphs_alike():
    random = np.random.default_rng(2)
    x = random.standard_normal(500)
    data = dataset(x=1000 * x, y=(x + random.standard_normal(500)) / 1000)
    score = RegressionScore(data, PRIOR)
    forward, backward = (
        score.evidence(Family(cause, ()), every_row(data))
        + score.evidence(Family(1 - cause, (cause,)), every_row(data))
        for cause in (0, 1)
    )
    assert forward == pytest.approx(backward, abs=0.5)


def test_the_evidence_of_logits_by_quadrature():
    data = mixed_rows()
    rows, cause = every_row(data), dataset(a=data.columns[3], b=data.columns[0] > 0)
    feature = (cause.columns[1] - cause.columns[1].mean()) / cause.columns[1].std()
    intercepts, slopes = np.meshgrid(*[np.linspace(-2, 2, 201)] * 2)
    # The two states' logits are plus and minus the output over root 2.
    log_odds = math.sqrt(2) * (intercepts[..., None] + slopes[..., None] * feature)
    likelihood = log_expit(np.where(cause.columns[0], log_odds, -log_odds)).sum(axis=-1)
    prior = stats.norm.logpdf(intercepts, 0, laplace.INTERCEPT_SPREAD) + stats.norm.logpdf(
        slopes, 0, laplace.PARENT_SPREAD
    )
    expected = logsumexp(likelihood + prior) + 2 * math.log(4 / 200)
    assert LogitScore(cause, PRIOR).evidence(Family(0, (1,)), rows) == pytest.approx(expected, abs=0.05)


def test_the_evidence_of_a_censored_regression_by_quadrature():
    data = mixed_rows()
    data = dataset(amount=data.columns[4], cause=data.columns[0] > 0)
    score, feature = CensoredScore(data, PRIOR), (data.columns[1] - data.columns[1].mean()) / data.columns[1].std()
    ranges = score.likelihood(0, np.arange(data.rows))
    seen, steps = ranges.lows == ranges.highs, np.linspace(-0.8, 0.8, 21)

    def integral(slopes, slope_prior):
        intercept, slope, log_precision = (each[..., None] for each in np.meshgrid(steps, slopes, steps / 2))
        low, high = (np.exp(log_precision) * end - intercept - slope * feature for end in (ranges.lows, ranges.highs))
        cells = np.where(seen, np.exp(log_precision) * stats.norm.pdf(low), stats.norm.cdf(high) - stats.norm.cdf(low))
        prior = stats.norm.logpdf(intercept, 0, laplace.INTERCEPT_SPREAD) + slope_prior(slope)
        return logsumexp(np.log(cells).sum(axis=-1) + prior[..., 0])

    expected = integral(steps, lambda slope: stats.norm.logpdf(slope) + math.log(0.08)) - integral([0], lambda _: 0)
    gain = score.evidence(Family(0, (1,)), every_row(data)) - score.evidence(Family(0, ()), every_row(data))
    assert gain == pytest.approx(expected, abs=0.1)
    assert expected > 5


@pytest.mark.parametrize(
    ("kind", "child", "regimes"),
    [
        (TableScore, 5, (USUAL, USUAL, USUAL)),
        (TableScore, 0, (USUAL, CUT, SHIFTED)),
        (RegressionScore, 1, (USUAL, USUAL, CUT)),
    ],
)
def test_a_batch_of_parent_sets_scores_as_each_does_alone(kind, child, regimes):
    data, regimes = mixed_rows(), np.array(regimes, np.int8)
    score, wanted = kind(data, PRIOR), np.ones((1, len(data.names)), dtype=bool)
    others = [each for each in range(len(data.names)) if each != child]
    for parents in itertools.chain([()], itertools.combinations(others, 1), itertools.combinations(others, 2)):
        if kind is RegressionScore or data.sizes[list(parents)].all():
            plain = FamilyScore.extensions(score, child, as_base(parents), wanted, regimes)
            np.testing.assert_allclose(score.extensions(child, as_base(parents), wanted, regimes), plain, atol=0.02)


@pytest.mark.parametrize(("kind", "child"), [(LogitScore, 3), (CensoredScore, 4)])
def test_estimates_of_weak_parents_are_near_their_fits(kind, child):
    data = mixed_rows()
    score, wanted = kind(data, PRIOR), np.isin(np.arange(6), [0, 1, 5, child])[None]
    arguments = child, as_base([2]), wanted, np.zeros(3, np.int8)
    np.testing.assert_allclose(score.extensions(*arguments), FamilyScore.extensions(score, *arguments), atol=1.0)
