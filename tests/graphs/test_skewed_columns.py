"""A plate of positive, skewed intensities, whose answers must stay among the values that such a plate can have."""

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt


def plate(wells, seed):
    random, logs = np.random.default_rng(seed), {}
    logs["a"] = random.normal(size=wells)
    for cause, effect in ("ab", "bc", "cd"):
        logs[effect] = 0.8 * logs[cause] + 0.5 * random.normal(size=wells)
    return 1000 * np.exp(pd.DataFrame(logs) / 2)


@pytest.mark.parametrize("seed", range(5))
def test_answers_and_suggestions_stay_near_the_rows(seed):
    rows = plate(96, seed)
    for posterior in (pt.fit(rows, list(zip("abc", "bcd", strict=True))), found := pt.discover(rows, None)):
        answer = posterior.query("d")
        assert answer["mean"] == pytest.approx(rows["d"].mean(), rel=0.1)
        assert answer["sd"] == pytest.approx(rows["d"].std(), rel=0.4)
        assert 0 <= posterior.query("d", do={"a": 0})["5%"] < answer["5%"]
    assert found.suggest(40)["value"].between(0, rows.max(axis=None)).all()


@pytest.mark.parametrize("seed", range(3))
def test_two_blank_wells_do_not_keep_the_chains_from_converging(seed):
    rows = plate(96, seed)
    rows.iloc[6, 2] = rows.iloc[40, 0] = np.nan
    assert pt.discover(rows, None).trusted


def rare_and_large(treated, random):
    return random.normal(size=len(treated)) + 50 * treated * (random.random(len(treated)) < 0.02)


def commoner_but_smaller(treated, random):
    return (random.random(len(treated)) < 0.3 * (1 + treated)) * random.lognormal(1, 0.5, len(treated)) / (1 + treated)


def both_learners(rows):
    return pt.fit(rows, [("x", "y")], None), pt.discover(rows, None, required=[("x", "y")], confounders=False)


@pytest.mark.parametrize(("outcome", "truth"), [(rare_and_large, 1.0), (commoner_but_smaller, 0.0)])
def test_an_interval_holds_a_mean_that_moves_otherwise_than_the_bulk(outcome, truth):
    random = np.random.default_rng(0)
    treated = random.integers(2, size=6000)
    for posterior in both_learners(pd.DataFrame({"x": treated, "y": outcome(treated, random)})):
        _, lower, upper = posterior.average_effect("y", {"x": 1}, {"x": 0})
        assert lower < truth < upper < lower + 2


def test_a_value_far_outside_the_rows_is_doubted(tmp_path):
    rows = pt.Network([pt.linear("x"), pt.linear("y", {"x": 1.0})]).sample(500)
    for posterior in both_learners(rows):
        pt.save(posterior, tmp_path / "saved.json")
        for each in (posterior, pt.load(tmp_path / "saved.json")):
            assert not each.query("y", {"x": 3.5}).attrs["problems"]
            with pytest.warns(pt.TrustWarning, match="what 20 does is a guess"):
                each.average_effect("y", {"x": 0}, {"x": 20})


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_common_cause_with_many_bends_is_adjusted_for(is_binary):
    random = np.random.default_rng(0)
    day = random.uniform(0, 4 * 365, 4000)
    season = np.sin(2 * np.pi * day / 365)
    treated = (random.random(4000) < 0.5 + 0.4 * season).astype(int)
    mean = 0.4 + 0.3 * season + 0.1 * treated
    outcome = (random.random(4000) < mean).astype(int) if is_binary else random.normal(mean, 0.4)
    rows = pd.DataFrame({"day": day, "x": treated, "y": outcome})
    fitted = pt.fit(rows, [("day", "x"), ("day", "y"), ("x", "y")], None)
    _, lower, upper = fitted.average_effect("y", {"x": 1}, {"x": 0})
    assert 0 < lower < 0.1 < upper < 0.2
