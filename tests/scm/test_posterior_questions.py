"""The questions on a posterior small enough to work out by hand."""

import pickle
from dataclasses import dataclass, field

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal
from scipy import stats

import ppltrees as pt
from ppltrees.scm.domain import NUMBERS, ON_OFF
from ppltrees.scm.draws import simulate
from ppltrees.scm.interventions import Intervention
from ppltrees.scm.mechanisms.regression import RegressionPosterior
from ppltrees.scm.mechanisms.table import TablePosterior
from ppltrees.scm.queries.posterior import PosteriorQuestions


@dataclass
class Listed(PosteriorQuestions):
    """`changed` has the draws for a set of targets or a condition, where they differ."""

    draws: list
    changed: dict = field(default_factory=dict)
    ranges: dict = field(default_factory=dict)
    bins = property(lambda self: self.ranges)
    problems, chain_count, condition_names = (), 2, ("drug",)

    @property
    def variable_domains(self):
        return {each.name: each.domain for each in self.draws[0] if not each.latent}

    def model_draws(self, intervened, condition):
        return self.changed.get(condition or intervened, self.draws)


def counted(name, parents, counts):
    return pt.Variable(name, ON_OFF, parents, TablePosterior(np.ones(1), np.ones((1, 2)), np.array(counts, float)))


X, Y = counted("x", [], [49, 49]), counted("y", ["x"], [[7, 1], [1, 7]])
FORWARD = Listed([[Y, X]] * 200)
EITHER_WAY = Listed([[X, Y], [X, Y], [X, Y], [counted("y", [], [49, 49]), counted("x", ["y"], [[7, 1], [1, 7]])]] * 50)
RED = pt.linear("red", intercept=50, noise=10).bound({})
SLOPE = RegressionPosterior(
    pt.linear("light", {"red": 2}, noise=3).bound({"red": NUMBERS}).mechanism, np.array([[0.0], [0.1]]), 1e6
)
LAMP = [[RED, pt.Variable("light", NUMBERS, ["red"], SLOPE)]] * 10


def test_the_mean_is_exact_and_the_interval_is_the_betas():
    assert FORWARD.query("y", do={"x": 1})[1] == pytest.approx(0.8, abs=1e-12)
    assert EITHER_WAY.query("y", do={"x": 1})[1] == pytest.approx(0.75 * 0.8 + 0.25 * 0.5, abs=1e-12)
    ends = FORWARD.interval("y", do={"x": 1}, prob=0.8).loc[1]
    assert ends.tolist() == pytest.approx(stats.beta.ppf([0.1, 0.9], 8, 2), abs=0.015)


def test_a_draw_counts_by_how_likely_it_makes_the_evidence():
    def draw(rate, outcome):
        return [pt.binary("x", table=rate).bound({}), pt.binary("y", table=outcome).bound({})]

    post = Listed([draw(0.9, 1), draw(0.1, 0), draw(0, 0), draw(0, 0)])
    assert post.query("y", given={"x": 1})[1] == pytest.approx(0.9)
    assert post.query_draws("y", given={"x": 1}).weights == pytest.approx([0.9, 0.1, 0, 0])


def test_both_arms_of_an_effect_share_their_parameters():
    effect, random = FORWARD.average_effect("y", {"x": 1}, {"x": 0}), np.random.default_rng(0)
    gaps = random.beta(8, 2, 100_000) - random.beta(2, 8, 100_000)
    assert effect.tolist() == pytest.approx([0.6, *np.quantile(gaps, [0.05, 0.95])], abs=0.02)
    assert FORWARD.average_effect("x", {"y": 1}, {"y": 0}).tolist() == [0, 0, 0]
    drawn = EITHER_WAY.effect_draws("y", {"x": 1}, {"x": 0}, draws=400)
    assert ((drawn.values[:, 0] == 0) == (drawn.positions % 4 == 3)).all()


def test_a_counterfactuals_bounds_widen_with_the_doubt():
    answer = FORWARD.counterfactual("y", {"x": 0}, {"x": 1, "y": 1}).loc[1]
    ratios = np.random.default_rng(0).beta(2, 8, 100_000) / np.random.default_rng(1).beta(9, 2, 100_000)
    assert answer.tolist() == pytest.approx([0.25, 0, np.quantile(ratios, 0.95)], abs=0.03)


def test_the_draws_for_an_intervention_may_differ_from_those_for_none():
    shifted = [[X, counted("y", ["x"], [[7999, 1999], [5999, 3999]])]] * 200
    post = Listed(
        [[X, counted("y", ["x"], [[8999, 999], [1999, 7999]])]] * 200, {frozenset("x"): shifted, "drug": shifted}
    )
    assert post.query("y", given={"x": 1})[1] == pytest.approx(0.8)
    assert post.query("y", do={"x": 1})[1] == post.query("y", given={"x": 1}, condition="drug")[1] == pytest.approx(0.4)
    assert post.average_effect("y", {"x": 1})["estimate"] == pytest.approx(0.4 - 0.45)
    assert post.counterfactual("y", {"x": 0}, {"x": 1, "y": 1}).loc[1, "estimate"] == pytest.approx(0.25, abs=0.002)
    with poutine.seed(rng_seed=0):
        assert pyro.do(post.model, {"x": 1})(5000)["y"].double().mean() == pytest.approx(0.4, abs=0.03)
    with pytest.raises(pt.InputError, match="did you mean 'drug'"):
        post.query("y", condition="drugs")


def test_a_policy_leaves_out_the_graphs_in_which_it_makes_a_cycle():
    with pytest.warns(pt.TrustWarning, match="In 75% of the graphs"):
        assert EITHER_WAY.query("x", do={"x": pt.binary("x", ["y"], [0, 0.4])})[1] == pytest.approx(0.2)


def test_continuous_answers_carry_the_doubt_about_the_weights():
    post = Listed(LAMP)
    assert post.query("light", do={"red": 40})[:2].tolist() == pytest.approx([80, 5], abs=0.6)
    assert post.interval("light", do={"red": 40}).loc["mean"].tolist() == pytest.approx([73.4, 86.6], abs=1)
    assert post.average_effect("light", {"red": 1}, {"red": 0}).tolist() == pytest.approx([2, 1.835, 2.165], abs=0.025)


def test_bins_name_the_answers_and_may_be_set_or_given():
    post = Listed(LAMP, ranges={"red": pt.Domain.binned([50]), "light": pt.Domain.binned([100])})
    assert post.query("light", do={"red": 50}).to_dict() == pytest.approx(
        {"up to 100": 0.5, "above 100": 0.5}, abs=0.05
    )
    agreeing = 0.5 + np.arcsin(20 / np.sqrt(20**2 + 3**2 + 5.1**2)) / np.pi
    for role in ("do", "given"):
        assert post.query("light", **{role: {"red": "above 50"}})["above 100"] == pytest.approx(agreeing, abs=0.015)
    assert post.query(["red", "light"])["up to 50", "up to 100"] == pytest.approx(agreeing / 2, abs=0.015)
    assert post.average_effect("light", {"red": "above 50"}, {"red": 50})["estimate"] == pytest.approx(16, abs=0.4)


def test_draws_go_to_arviz_by_chain():
    effect = EITHER_WAY.effect_to_arviz("y", {"x": 1}, {"x": 0}).posterior["effect"]
    assert (effect.sizes["chain"], float(effect.mean())) == (2, pytest.approx(0.45, abs=0.01))
    joint = FORWARD.query_to_arviz(["x", "y"]).posterior["probability"]
    assert float(joint.sel(state="1, 1").mean()) == pytest.approx(0.4, abs=0.01)


def test_rows_from_one_draw_without_pyro():
    rows = simulate(LAMP[0], 5000, Intervention({"red": 10.0}), np.random.default_rng(0))
    assert (set(rows["red"]), rows["light"].std()) == ({10}, pytest.approx(3, abs=0.1))


def test_the_pyro_model_averages_over_graphs():
    with poutine.seed(rng_seed=0):
        drawn = Predictive(pyro.do(EITHER_WAY.model, {"x": 1}), num_samples=300)(20)
    assert drawn["y"].double().mean() == pytest.approx(0.725, abs=0.04)
    assert pickle.loads(pickle.dumps(EITHER_WAY)).model()["y"] in (0, 1)


def test_svi_updates_the_posterior_with_conditioned_rows():
    model = pyro.condition(EITHER_WAY.model, {"x": torch.ones(30, dtype=int), "y": torch.zeros(30, dtype=int)})
    with pyro.get_param_store().scope(), poutine.seed(rng_seed=0):
        guide = AutoNormal(model)
        svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
        for _ in range(150):
            svi.step(30)
        assert guide.median(30)["table:y"][1, 1] == pytest.approx(8 / 40, abs=0.06)


@pytest.mark.parametrize(("post", "site"), [(EITHER_WAY, "table:y"), (Listed(LAMP), "scores:light")])
def test_nuts_runs(post, site):
    with poutine.seed(rng_seed=0):
        sampler = MCMC(NUTS(post.model, max_tree_depth=3), 10, 10, disable_progbar=True)
        sampler.run()
    assert sampler.get_samples()[site].std(dim=0).min() > 0
