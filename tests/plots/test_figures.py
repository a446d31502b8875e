from xml.etree import ElementTree

import pytest

import ppltrees as pt
from inference.trees.boxes import as_function, ragged_tree
from tests.models import chain, mixed_network


def words(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_names_stay_text(tmp_path):
    names = ["$\\frac{1$", "<script>&", "größe 大"]
    tree = pt.CausalTree([pt.at_least("$y$", names, 2)])
    pt.plot(tree, tmp_path / "tree.svg")
    assert {*names, "$y$", "2 of 3"} <= set(words(tmp_path / "tree.svg"))
    assert "<script>" not in tree._repr_html_()
    assert "\x1b" not in repr(pt.Network([pt.binary("\x1b[2J")]))


@pytest.mark.parametrize("inputs", [5, 50])
def test_every_input_is_drawn_and_the_same_tree_gives_the_same_file(tmp_path, inputs):
    truth = ragged_tree(3, False, inputs)
    found = pt.learn_tree(as_function(truth), truth.inputs)
    for name in ("first.svg", "second.svg"):
        pt.plot(found, tmp_path / name)
    assert set(truth.inputs) - set(truth.idle_inputs) <= set(words(tmp_path / "first.svg"))
    assert (tmp_path / "first.svg").read_bytes() == (tmp_path / "second.svg").read_bytes()
    errors = pt.plot(found, kind="progress").axes[0].lines[0].get_ydata()
    assert errors[0] > 1e-3 > 1e-9 > errors[-1]
    assert pt.plot(pt.compare(found, truth)).axes[0].get_xlabel() == "True probability"


def test_huge_and_constant_trees_fit_on_a_page():
    for tree in (chain(500), pt.random_tree(10), pt.learn_tree(lambda _: 0.5, ["a"]).tree):
        assert max(pt.plot(tree).get_size_inches()) < 80


def test_interventional_distributions_get_intervals_from_a_posterior(tmp_path):
    truth = mixed_network(0, size=4)
    pt.plot(pt.compare(pt.discover(truth.experiment(500), "target"), truth), tmp_path / "both.svg")
    assert {"90% interval", "learned", "true"} <= set(words(tmp_path / "both.svg"))


def test_what_cannot_be_drawn_is_refused(tmp_path):
    tree = pt.random_tree(1)
    for call in (
        lambda: pt.plot("tree"),
        lambda: pt.plot(tree, kind="matrix"),
        lambda: pt.plot(tree, tmp_path / "a.gif"),
    ):
        with pytest.raises(pt.InputError):
            call()
