import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm

import ppltrees as pt
from ppltrees.scm.mechanisms.gates import LogScale
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.numeric import NumericTree
from ppltrees.scm.trees.propagation import flat_tree

INPUTS = {"idle": [0, 1], "threads": [1, 4, 8], "lto": [0, 1]}
EVERY = pd.MultiIndex.from_product(INPUTS.values(), names=list(INPUTS)).to_frame(index=False)
MEDIANS = 10.0 * np.where(EVERY["threads"] >= 8, 3, 1) * np.where(EVERY["lto"], 2, 1)


@pytest.fixture
def tree():
    flat = flat_tree(2, [[0, 1]], [np.log([10.0, 20, 30, 60])])
    return NumericTree.from_flat(flat, INPUTS, "seconds", [Leaf.at_least(1, 3, 2), Leaf.rank(2)], 0.3, LogScale(1e-6))


def test_predictions_samples_and_densities_agree_with_the_lognormal(tree):
    assert tree.predict(EVERY) == pytest.approx(lognorm(0.3, scale=MEDIANS).mean())
    drawn = tree.with_inputs(0.5).sample(4000, do={"threads": 8, "lto": 1})["seconds"]
    assert np.quantile(drawn, [0.1, 0.5, 0.9]) == pytest.approx(lognorm(0.3, scale=60).ppf([0.1, 0.5, 0.9]), rel=0.03)
    density = tree.variable("seconds").mechanism.log_prob(np.array([50.0]), [np.array([2]), np.array([1])])
    assert density == pytest.approx(lognorm(0.3, scale=60).logpdf([50.0]))


def test_it_explains_itself_in_the_targets_units(tree):
    assert "threads ≥ 8 + lto" in repr(tree)
    assert tree.idle_inputs == ("idle",)
    assert tree.cut_sets(threshold=25) == [{"threads": 8}]
    assert tree.fixes({"threads": 8, "lto": 1}, threshold=40) == [{"threads": 1}, {"threads": 4}, {"lto": 0}]
    effects = tree.with_inputs(0.5).effects() / np.exp(0.3**2 / 2)
    assert effects.loc["lto"].tolist() == pytest.approx([30, 50 / 3], rel=0.03)
    assert tree.normalize().predict(EVERY) == pytest.approx(tree.predict(EVERY))


def test_it_is_saved_and_drawn(tree, tmp_path):
    pt.save(tree.doubted(["A doubt."]), tmp_path / "tree.json")
    loaded = pt.load(tmp_path / "tree.json")
    assert (loaded, loaded.problems) == (tree, ("A doubt.",))
    pt.plot(loaded, tmp_path / "tree.svg")
    assert "threads ≥ 8" in (tmp_path / "tree.svg").read_text()
