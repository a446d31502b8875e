import numpy as np
import pyro
import pyro.distributions as dist
import pytest
from pyro import poutine
from scipy import stats

import ppltrees as pt
from ppltrees.scm.builders import copy_of
from ppltrees.scm.domain import NUMBERS
from ppltrees.scm.mechanisms.predictor import Predictor
from ppltrees.scm.mechanisms.regression import Regression, Scale

FARM = pt.Network(
    [
        pt.categorical("season", ["wet", "dry"], [], [0.4, 0.6]),
        pt.linear("water", {"season": {"dry": -2.0}}, intercept=3),
        pt.linear("crop", {"water": 0.5}, intercept=2, noise=0.3),
        pt.logistic("sold", {"crop": 2.0}, intercept=-6),
    ]
)


def linear_network(seed, size, noise=1.0):
    """With its mean and covariance."""
    random = np.random.default_rng(seed)
    weights = np.triu(random.normal(size=(size, size)) * (random.random((size, size)) < 3 / size), 1)
    noises = np.where(weights.any(axis=0), noise, 1.0)
    variables = [
        pt.linear(f"v{child}", {f"v{at}": weights[at, child] for at in np.flatnonzero(column)}, 1.0, noises[child])
        for child, column in enumerate(weights.T)
    ]
    paths = np.linalg.inv(np.eye(size) - weights)
    return pt.Network(variables), paths.sum(axis=0), paths.T @ np.diag(noises**2) @ paths


def test_a_continuous_answer_has_its_statistics_a_seed_and_an_error():
    answer = FARM.query("crop", do={"water": 3})
    expected = {"mean": 3.5, "sd": 0.3, "5%": 3.5 - 0.4935, "50%": 3.5, "95%": 3.5 + 0.4935}
    assert answer.to_dict() == pytest.approx(expected, abs=1e-3)
    assert answer.equals(FARM.query("crop", do={"water": 3}))
    assert not answer.equals(FARM.query("crop", do={"water": 3}, seed=1))
    assert answer.name.startswith("crop ± ") and 0 < answer.attrs["standard_error"] < 1e-3
    with pytest.raises(pt.InputError, match="no joint table"):
        FARM.query(["crop", "sold"])


def test_the_stated_error_is_the_real_one():
    found = [FARM.query("water", given={"sold": 1}, seed=seed) for seed in range(20)]
    ratio = np.std([each["mean"] for each in found], ddof=1) / np.mean([each.attrs["standard_error"] for each in found])
    assert 0.6 < ratio < 1.6


def test_continuous_evidence_on_discrete_causes_is_exact():
    wet, dry = 0.4 * stats.norm.pdf(2.5, 3), 0.6 * stats.norm.pdf(2.5, 1)
    answer = FARM.query("season", given={"water": 2.5})
    assert (answer.name, answer["wet"]) == ("probability", pytest.approx(wet / (wet + dry)))


@pytest.mark.parametrize(
    ("seed", "size", "noise", "far"), [(0, 6, 1, 1), (1, 12, 0.02, 1), (2, 20, 0.3, 1), (3, 6, 1, 6)]
)
def test_evidence_agrees_with_gaussian_conditioning_even_when_sharp_or_far_out(seed, size, noise, far):
    net, mean, covariance = linear_network(seed, size, noise)
    seen, random = np.arange(size // 2, size), np.random.default_rng(seed)
    values = mean[seen] + far * random.multivariate_normal(0 * mean, covariance)[seen]
    asked = int(np.abs(covariance[: size // 2, seen]).sum(axis=1).argmax())
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, asked])
    centre, spread = (
        mean[asked] + gain @ (values - mean[seen]),
        np.sqrt(covariance[asked, asked] - gain @ covariance[seen, asked]),
    )
    answer = net.query(f"v{asked}", given={f"v{at}": value for at, value in zip(seen, values, strict=True)})
    assert [answer["mean"], answer["sd"]] == pytest.approx([centre, spread], abs=0.02 * spread)


def test_evidence_on_variables_without_noise():
    sums = [
        pt.linear("sum", {"a": 1, "b": 2}, 5, 0),
        pt.linear("twice", {"sum": 2}, 0, 0),
        pt.linear("gap", {"a": 1, "b": -1}, 0, 0),
    ]
    net = pt.Network([pt.linear("a"), pt.linear("b"), *sums])
    for given in ({"sum": 10}, {"twice": 20}, {"sum": 10, "twice": 20}):
        assert net.query("a", given=given)[:2].tolist() == pytest.approx([1, 0.8**0.5], abs=0.005)
    assert net.query("a", given={"sum": 10, "gap": -1})[:2].tolist() == pytest.approx([1, 0], abs=1e-9)
    assert net.query("gap", given={"a": 1, "b": 2, "sum": 10})["mean"] == pytest.approx(-1)
    with pytest.raises(pt.InputError, match="impossible"):
        net.query("a", given={"sum": 10, "twice": 21})
    assert net.sample(5).eval("sum - a - 2 * b").tolist() == pytest.approx([5] * 5)


def test_a_natural_value_is_found_through_its_copy_even_at_an_atom():
    zero_heavy = Scale(np.array([-9.0, 0.0, 1.0]), np.array([0.0, 0.0, 1.0]))
    natural = pt.Variable(
        "natural", NUMBERS, [], Regression(Predictor((), np.zeros((1, 1))), 1.0, zero_heavy), latent=True
    )
    net = pt.Network([natural, copy_of("x", natural), pt.linear("y", {"x": 1, "natural": 10}, noise=0.1)])
    for value in (0, 0.7):
        assert net.query("y", given={"x": value})["mean"] == pytest.approx(11 * value, abs=0.002)
    assert net.counterfactual("y", {"x": 2}, {"x": 0.7, "y": 8}).tolist() == pytest.approx([9.3] * 3)


@pytest.mark.parametrize(
    ("how", "mean"),
    [
        (4, 4),
        ({1: 0.25, 5: 0.75}, 4),
        (dist.Normal(4.0, 2.0), 4),
        (dist.Uniform(2.0, 6.0), 4),
        (pt.linear("water", {"season": {"dry": 5}}, 1, 0), 4),
        (pt.categorical("water", [6, 1], ["season"], [[0, 1], [1, 0]]), 4),
    ],
)
def test_every_kind_of_intervention_on_a_number(how, mean):
    assert FARM.query("crop", do={"water": how})["mean"] == pytest.approx(2 + mean / 2, abs=0.002)
    assert FARM.sample(20_000, do={"water": how})["crop"].mean() == pytest.approx(2 + mean / 2, abs=0.04)
    with poutine.seed(rng_seed=0):
        assert pyro.do(FARM.model, {"water": how})(20_000)["crop"].mean() == pytest.approx(2 + mean / 2, abs=0.04)


def test_an_effect_shares_its_noise_between_the_arms():
    assert FARM.average_effect("crop", {"water": 3}, {"water": 1}).tolist() == pytest.approx([1] * 3, abs=1e-12)
    effect = FARM.average_effect("sold", {"season": "wet"}, {"season": "dry"})
    rates = [FARM.sample(100_000, do={"season": season})["sold"].mean() for season in ("wet", "dry")]
    assert effect["lower"] < effect["estimate"] < effect["upper"] < effect["lower"] + 0.001
    assert effect["estimate"] == pytest.approx(rates[0] - rates[1], abs=0.008)


def test_experiments_set_numbers_on_their_own_scale():
    rows = FARM.experiment(8000, targets=["water"])
    treated = rows[rows["target"] == "water"]
    assert [treated["water"].mean(), treated["water"].std()] == pytest.approx([1.8, 1.96**0.5], abs=0.12)
    assert treated.groupby("season")["water"].mean().diff().abs().max() < 0.2
    assert FARM.sample(2, do={"water": [7.5, None]})["water"].eq(7.5).tolist() == [True, False]


def test_a_mixed_network_is_saved_described_and_drawn(tmp_path):
    pt.save(FARM, tmp_path / "farm.json")
    assert pt.load(tmp_path / "farm.json") == FARM == pt.Network.from_networkx(FARM.graph)
    assert "any number" in repr(FARM)
    pt.save(FARM, tmp_path / "farm.dot")
    assert (tmp_path / "farm.dot").read_text().count("->") == 3
    with pytest.raises(pt.InputError, match="'water'.*continuous"):
        pt.save(FARM, tmp_path / "farm.bif")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pt.linear("y", noise=-1), "standard deviation"),
        (lambda: pt.linear("y", ["season"]), "map each parent"),
        (lambda: pt.logistic("y", {"water": float("nan")}), "finite number"),
        (lambda: pt.linear("y", {"season": 1.0}), "a weight for each"),
        (lambda: pt.linear("y", {"season": {"damp": 1.0}}), "unknown state"),
        (lambda: pt.linear("y", {"water": {1: 1.0}}), "one number"),
        (lambda: pt.binary("y", ["water"], [0, 1]), "continuous"),
    ],
)
def test_bad_sums_name_their_fault(build, message):
    with pytest.raises(pt.InputError, match=message):
        pt.Network([*FARM.variables.values(), build()])
