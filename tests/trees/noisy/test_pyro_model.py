import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy.stats import beta, binom

import ppltrees as pt
from ppltrees.trees.noisy.mcmc import table_prior
from ppltrees.trees.noisy.prior import Gate
from ppltrees.trees.noisy.result.pyro_model import RAW_ENDS, default_table

GATE = pt.CausalTree([pt.noisy_and("failed", ["a", "b"])])
COUNTS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "failed": [1, 3, 2, 16], "n": 20})


def fit(prior, **options):
    return pt.fit_tree(COUNTS, trials="n", prior=prior, structure=GATE, **options)


@pytest.mark.parametrize("sampler", [None, "svi"])
def test_a_beta_prior_on_one_gate_gives_the_conjugate_posterior(sampler):
    state = torch.get_rng_state()
    posterior = fit(dist.Beta(8.0, 2.0), sampler=sampler, draws=60)
    exact = beta(8 + COUNTS["failed"], 2 + 20 - COUNTS["failed"])
    assert isinstance(posterior, pt.TreePosterior)
    assert posterior.sampler == (sampler or "nuts")
    assert posterior.predict(COUNTS) == pytest.approx(exact.mean(), abs=0.03)
    assert pytest.approx(np.array(exact.interval(0.9)), abs=0.06) == posterior.interval(COUNTS).to_numpy().T
    assert torch.equal(state, torch.get_rng_state())
    assert not list(pyro.get_param_store().keys())


def test_a_prior_may_tie_entries_and_the_structure_may_be_learned():
    def symmetric(gate):
        assert gate == Gate("failed", ("a", "b"), frozenset("ab"), True)
        low, high = pyro.sample("levels", dist.Uniform(0.0, 1.0).expand([2]).to_event(1))
        return torch.stack([low, low, low, high])

    rates = pt.fit_tree(COUNTS, trials="n", prior=symmetric, draws=10).predict(COUNTS)
    assert rates[0] == rates[1] == rates[2] < 0.2 < 0.6 < rates[3]


def test_the_model_scores_the_trials_as_binomials():
    model = fit(None).model(dist.Uniform(0.0, 1.0))
    table = torch.tensor([0.1, 0.2, 0.3, 0.9])
    trace = pyro.poutine.trace(pyro.condition(model, {"table:failed": table})).get_trace()
    assert float(trace.log_prob_sum()) == pytest.approx(binom.logpmf(COUNTS["failed"], 20, table).sum(), abs=1e-4)


@pytest.mark.parametrize("degree", [2, 3])
def test_the_default_prior_is_the_same_in_pyro(degree):
    random, shares, table = np.random.default_rng(0), np.array([0.2, 0.3, 0.5]), np.empty(2**degree)
    gate = Gate("h", tuple("abc"[:degree]), frozenset(), False)
    for _ in range(20):
        table_prior.draw_gate(random, degree, shares, table)
        raw = torch.tensor(RAW_ENDS[0] + (RAW_ENDS[1] - RAW_ENDS[0]) * table)
        trace = pyro.poutine.trace(pyro.condition(default_table, {"raw:h": raw})).get_trace(gate, torch.tensor(shares))
        assert float(trace.log_prob_sum()) + np.log(2) == pytest.approx(
            table_prior.gate_log_prior(table, degree, shares)
        )


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (dist.Normal(5.0, 1.0), "probabilities from 0 to 1"),
        (dist.Bernoulli(0.5), "discrete"),
        (dist.Beta(torch.ones(3), torch.ones(3)), "over 1 or 4 entries"),
        (lambda gate: None, "not a distribution or a table"),
        (lambda gate: [0, 0, 0, 1], "nothing to fit"),
    ],
)
def test_a_bad_prior_is_named(prior, message):
    with pytest.raises(pt.InputError, match=message):
        fit(prior)
