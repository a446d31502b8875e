import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import ppltrees as pt
from inference.trees.boxes import ragged_tree
from ppltrees.scm.trees import kernels
from ppltrees.scm.trees.logic.gates import read_logic
from ppltrees.scm.trees.normal_form import canonical, tidy
from ppltrees.scm.trees.outline import outline
from ppltrees.scm.trees.probes import no_wishes, steer
from ppltrees.scm.trees.propagation import backward, forward, peak_effects, plain_forward, target_probability
from tests.models import chain, enumerated, every_setting, uniform_settings

TREES = [(seed, seed % 3 == 0) for seed in range(15)]


@pytest.mark.parametrize("seed", range(4))
def test_propagation_matches_pgmpy_and_enumeration(seed):
    tree = ragged_tree(seed, False, inputs=7)
    rows = uniform_settings(tree.inputs, 3, seed)
    for predicted, (_, row) in zip(tree.predict(rows), rows.iterrows(), strict=True):
        assert predicted == pytest.approx(tree.query(tree.target, do=row.to_dict())[1], abs=1e-12)
        assert predicted == pytest.approx(enumerated(tree, tree.target, row.to_dict())[1], abs=1e-12)


@pytest.mark.parametrize(("seed", "deterministic"), TREES)
def test_normal_forms_keep_every_prediction(seed, deterministic):
    tree = ragged_tree(seed, deterministic, inputs=10)
    normal, rows = tree.normalize(), every_setting(tree.inputs)
    assert normal.predict(rows) == pytest.approx(tree.predict(rows), abs=1e-12)
    for gate in normal.gates[:-1]:
        assert (normal.variable(gate).table[..., 1].min(), normal.variable(gate).table[..., 1].max()) == (0, 1)
    for flat in (canonical(tree.flat).layout().flat, tidy(tree.flat)):
        assert target_probability(flat, rows.to_numpy()) == pytest.approx(tree.predict(rows), abs=1e-10)


def test_normalize_folds_a_constant_gate_into_its_child():
    tree = pt.CausalTree([pt.binary("h", ["a", "b"], [0.3] * 4), pt.binary("y", ["h", "c"], [0, 0.5, 1, 1])])
    assert tree.normalize().idle_inputs == ("a", "b")
    assert tree.normalize().variable("y").table[:, 1] == pytest.approx([0.3, 0.65])


@pytest.mark.parametrize("seed", range(6))
def test_the_chain_rule_of_causal_effects(seed):
    tree = ragged_tree(seed, False, inputs=9)
    before, other = uniform_settings(tree.inputs, 2, seed).to_dict("records")
    for node in tree.gates[:-1]:
        after = {name: other[name] for name in tree.ancestors([node]) if name in other}
        context = {name: value for name, value in before.items() if name not in after}
        off, on = (tree.query(tree.target, do=context | {node: value})[1] for value in (0, 1))
        assert tree.node_effects(before)[node][0] == pytest.approx(on - off, abs=1e-12)
        assert tree.causal_effect(before, after) == pytest.approx(
            tree.causal_effect(before, after, on=node) * (on - off), abs=1e-12
        )


def test_the_table_gradient_matches_differences():
    flat, settings = ragged_tree(4, False, inputs=9).flat, np.random.default_rng(0).random((9, 5))
    values = forward(flat, settings)
    for entry, slope in enumerate(kernels.table_gradient(flat, values, backward(flat, values))):
        raised = flat._replace(tables=flat.tables + (np.arange(len(flat.tables)) == entry))
        assert forward(raised, settings)[-1] - values[-1] == pytest.approx(slope, abs=1e-12)


@pytest.mark.parametrize(("seed", "deterministic"), TREES[:6])
def test_explanations_match_enumeration(seed, deterministic):
    tree = ragged_tree(seed, deterministic, inputs=8)
    rows, effects, normal = every_setting(tree.inputs), tree.effects(), tree.normalize()
    values, exposure = normal.node_probabilities(rows), normal.node_effects(rows).abs()
    for name in tree.inputs:
        changes = tree.predict(rows.assign(**{name: 1})) - tree.predict(rows.assign(**{name: 0}))
        assert abs(effects.loc[name, "largest_effect"]) == pytest.approx(np.abs(changes).max(), abs=1e-12)
        assert effects.loc[name, "average_effect"] == pytest.approx(changes.mean(), abs=1e-12)
    for node in (*normal.gates, *normal.inputs):
        how = {key: rows[list(each)].eq(pd.Series(each)).all(axis=1) for key, each in tree.explain(node).items()}
        assert values.loc[how["on"], node].min() == pytest.approx(values[node].max())
        assert values.loc[how["off"], node].max() == pytest.approx(values[node].min())
        assert exposure.loc[how["expose"], node].min() == pytest.approx(exposure[node].max())


@pytest.mark.parametrize(("seed", "deterministic"), TREES[:6])
def test_steered_rows_expose_their_node_in_the_wished_state(seed, deterministic):
    tree = ragged_tree(seed, deterministic, inputs=10).normalize()
    nodes = tree.flat.parents
    turn, wishes = np.arange(len(nodes)), no_wishes(tree.flat, len(nodes))
    wishes[turn, nodes] = turn % 2
    rows = pd.DataFrame(steer(tree.flat, nodes, wishes, 0.5, 0.5, np.random.default_rng(0)), columns=tree.inputs)
    best = tree.node_effects(every_setting(tree.inputs)).abs().max().to_numpy()[nodes]
    assert np.abs(tree.node_effects(rows).to_numpy()[turn, nodes]) == pytest.approx(best, rel=0.02)
    assert tree.node_probabilities(rows).to_numpy()[turn, nodes] == pytest.approx(turn % 2, abs=0.02)


def test_predict_matches_by_name_and_reads_words():
    tree = pt.CausalTree([pt.binary("y", ["a", "b"], [0.1, 0.2, 0.3, 0.4])])
    assert tree.predict(pd.DataFrame({"note": "x", "B": ["OFF", " yes"], "a": [True, False]})).tolist() == [0.3, 0.2]
    with pytest.raises(pt.InputError, match="row 2 of column 'a' is blank"):
        tree.predict(pd.DataFrame({"a": [1, None], "b": [0, 0]}))
    with pytest.raises(pt.InputError, match="'b'"):
        tree.predict({"a": 1})


def test_unknown_rates_are_never_guessed():
    tree = pt.CausalTree([pt.noisy_and("y", ["a", "b"])])
    for call in (lambda: tree.query("y", do={"a": 1}), lambda: tree.sample(3, do={"a": 1}), lambda: tree.model(2)):
        with pytest.raises(pt.InputError, match="rate of input '[ab]'"):
            call()
    assert tree.query("y", do={"a": 1}, given={"b": 1})[1] == 1
    assert tree.with_inputs({"b": 0.25}).query("y", do={"a": 1})[1] == pytest.approx(0.25)
    assert pyro.do(tree.model, data={"a": torch.tensor(1), "b": torch.tensor(1)})(2)["y"].tolist() == [1, 1]
    assert "average_effect" not in tree.effects()


def test_what_is_not_a_tree_is_refused():
    with pytest.raises(pt.InputError, match="'h' is noisy and feeds both"):
        pt.CausalTree([pt.noisy_or("h", ["a", "b"], 0.9), pt.noisy_or("g", ["h", "c"]), pt.noisy_or("y", ["h", "g"])])
    with pytest.raises(pt.InputError, match="'O' has levels.*condition"):
        pt.CausalTree([pt.categorical("O", [0, 1, 2], [], [1, 0, 0]), pt.binary("y", ["O", "a"], [0.5] * 6)])
    with pytest.raises(pt.InputError, match="one target"):
        pt.CausalTree([pt.noisy_or("h", ["a", "b"]), pt.noisy_or("y", ["c", "d"])])


@pytest.mark.parametrize(
    ("gate", "kind", "negated"),
    [
        (pt.noisy_or("y", ["a", "b"], [0.3, 0.5], 0.1), "OR", (False, False)),
        (pt.noisy_and("y", ["a", "b", "c"], 0.6), "AND", (False,) * 3),
        (pt.binary("y", ["a", "b"], [0.05, 0.02, 0.9, 0.1]), "AND", (False, True)),
        (pt.noisy_xor("y", ["a", "b", "c"], 0.2), "XOR", (False,) * 3),
        (pt.at_least("y", list("abcd"), 3, 0.1), "3 of 4", (False,) * 4),
        (pt.binary("y", ["a", "b"], [0.1, 0.3, 0.4, 0.6]), "sum", (False, False)),
        (pt.binary("y", ["a", "b"], [0.1, 0.5, 0.9, 0.4]), "table", (False, False)),
    ],
)
def test_gates_are_named(gate, kind, negated):
    assert read_logic(gate.table[:, 1].reshape((2,) * len(gate.parents))) == (kind, negated)


@pytest.mark.parametrize("seed", range(25))
def test_the_outline_of_a_logic_tree_computes_its_function(seed):
    original = ragged_tree(seed, True, inputs=8)
    tree, rows = pt.CausalTree.from_flat(tidy(original.flat), original.inputs), every_setting(original.inputs)

    def value(branch):
        operands = np.array([value(each) for each in branch.operands])
        if not branch.operands:
            on = rows[branch.name].to_numpy()
        elif branch.kind == "table":
            on = branch.table[np.ravel_multi_index(operands, (2,) * len(operands))]
        elif branch.kind == "XOR":
            on = operands.sum(axis=0) % 2
        else:
            on = operands.sum(axis=0) >= ({"AND": len(operands), "OR": 1}.get(branch.kind) or int(branch.kind[0]))
        return on.astype(int) ^ branch.negated

    assert value(outline(tree.wiring)).tolist() == original.predict(rows).tolist()


def test_nothing_depends_on_recursion_depth(tmp_path):
    tree = chain(2000)
    rows = uniform_settings(tree.inputs, 20)
    assert np.ptp(tree.predict(rows)) > 0.5
    assert tree.normalize().predict(rows) == pytest.approx(tree.predict(rows), abs=1e-9)
    pt.save(tree, tmp_path / "chain.json")
    assert pt.load(tmp_path / "chain.json") == tree
    first = rows.iloc[0].to_dict()
    assert tree.query(tree.target, do=first)[1] == pytest.approx(tree.predict(first)[0])
    assert len(tree.explain("x0")["expose"]) == 1999
    assert "cut short" in repr(tree)
    assert pt.compare(tree.normalize(), tree).same_structure


@pytest.mark.parametrize("degree", [2, 3, 5])
def test_the_passes_without_numba_equal_the_compiled_ones(degree):
    flat = pt.random_tree(2, degree, seed=degree).normalize().flat
    rates = np.random.default_rng(0).random((flat.inputs, 50))
    assert np.array_equal(plain_forward(flat, rates), kernels.forward(flat, rates))
    assert np.array_equal(np.abs(peak_effects(flat)), kernels.peak_sizes(flat))
