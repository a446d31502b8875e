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
