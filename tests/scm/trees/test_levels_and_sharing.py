"""Trees whose inputs have levels or feed several gates, against enumeration."""

import json
import warnings
from itertools import combinations, product

import numpy as np
import pytest

import ppltrees as pt
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.outline import answer
from ppltrees.scm.trees.propagation import flat_tree
from ppltrees.scm.trees.settings import every_setting, input_domains, settings_frame
from tests.models import chain

INPUTS = {"threads": [8, 1, 4], "allocator": ["glibc", "jemalloc", "mimalloc"], "a": [0, 1], "b": ["yes", "no"]}
DOMAINS = input_domains(INPUTS | {"c": [False, True]})
ROWS = settings_frame(every_setting(DOMAINS), DOMAINS)


def random_tree(seed, noisy):
    """Leaves are drawn with replacement, unless the seed is a multiple of three."""
    random, sizes = np.random.default_rng(seed), [domain.size for domain in DOMAINS.values()]
    leaves = []
    for number in (random.integers(5, size=7) if seed % 3 else random.permutation(5)).tolist():
        size, code = sizes[number], int(random.integers(1, sizes[number]))
        kinds = [Leaf.equal(number, size, code), Leaf.at_least(number, size, code), Leaf.rank(number, size)]
        leaves.append(kinds[random.integers(2 + noisy)])
    pool, parents = list(range(len(leaves))), []
    while len(pool) > 1:
        parents.append([pool.pop(random.integers(len(pool))) for _ in range(min(len(pool), random.integers(2, 4)))])
        pool.append(len(leaves) + len(parents) - 1)
    tables = [random.permutation(np.linspace(0.05, 0.95, 2 ** len(each))) for each in parents]
    flat = flat_tree(len(leaves), parents, tables if noisy else [table.round() for table in tables])
    return pt.CausalTree.from_flat(flat, DOMAINS, "y", leaves)


def shared_gate():
    gates = [pt.noisy_or("g", ["a", "b"]), pt.noisy_and("u", ["g", "c"], 0.9), pt.noisy_xor("v", ["g", "d"], 0.1)]
    return pt.CausalTree([*gates, pt.noisy_or("y", ["u", "v", "a"], [0.9, 0.8, 0.5])])


def all_rows(tree):
    return settings_frame(every_setting(tree.domains), tree.domains)


def partial_settings(tree):
    for size in range(len(tree.inputs) + 1):
        for names in combinations(tree.inputs, size):
            yield from (
                dict(zip(names, each, strict=True)) for each in product(*(tree.domains[n].states for n in names))
            )


def minimal(settings):
    return [each for each in settings if not any(other.items() < each.items() for other in settings)]


def as_sets(settings):
    return {frozenset(each.items()) for each in settings}


def matching(rows, setting):
    return np.all([np.ones(len(rows), bool), *(rows[name] == level for name, level in setting.items())], axis=0)


@pytest.mark.parametrize("tree", [*(random_tree(seed, True) for seed in range(6)), shared_gate()], ids=range(7))
def test_predictions_queries_samples_and_effects_agree(tree):
    rows, even = all_rows(tree), tree.with_inputs(0.5)
    predicted = tree.predict(rows)
    for row in (3, 11):
        assert predicted[row] == pytest.approx(tree.query("y", do=rows.iloc[row].to_dict())[1])
    assert even.query("y")[1] == pytest.approx(predicted.mean())
    assert even.sample(20_000)["y"].mean() == pytest.approx(predicted.mean(), abs=0.015)
    assert tree.normalize().predict(rows) == pytest.approx(predicted)
    effects, in_rows = even.effects().abs(), tree.node_effects(rows)
    for name, domain in tree.domains.items():
        by_level = np.array([tree.predict(rows.assign(**{name: level})) for level in domain.states])
        assert effects.loc[name, "largest_effect"] == pytest.approx(np.ptp(by_level, axis=0).max())
        assert effects.loc[name, "average_effect"] == pytest.approx(np.ptp(by_level.mean(axis=1)))
        assert in_rows[name].to_numpy() == pytest.approx(by_level[-1] - by_level[0])
    for node in (*tree.conditions, *tree.gates[:-1]):
        off, on = (tree.query("y", do=rows.iloc[5].to_dict() | {node: value})[1] for value in (0, 1))
        assert in_rows[node][5] == pytest.approx(on - off)


@pytest.mark.parametrize("seed", range(12))
def test_cut_sets_and_fixes_match_enumeration(seed):
    tree = random_tree(seed, noisy=seed % 2 == 1)
    threshold = float(np.median(tree.predict(ROWS))) - 1e-9 if seed % 2 else None
    fails = tree.predict(ROWS) >= (threshold or 0.5)
    found = tree.cut_sets(1000, threshold=threshold)
    assert as_sets(found) == as_sets(minimal([s for s in partial_settings(tree) if fails[matching(ROWS, s)].all()]))
    assert list(map(len, tree.cut_sets(3, threshold=threshold))) == sorted(map(len, found))[:3]
    for setting in ROWS[fails].iloc[::9].to_dict("records"):
        changes = [each for each in partial_settings(tree) if not each.items() & setting.items()]
        mending = [each for each in changes if not fails[matching(ROWS, setting | each)].any()]
        assert as_sets(tree.fixes(setting, 1000, threshold=threshold)) == as_sets(minimal(mending))


@pytest.mark.parametrize("seed", range(6))
def test_explanations_steer_their_node(seed):
    tree = random_tree(seed, noisy=False).normalize()
    values, exposure = tree.node_probabilities(ROWS), tree.node_effects(ROWS).abs()
    for node in tree.gates:
        how = {purpose: matching(ROWS, setting) for purpose, setting in tree.explain(node).items()}
        assert values.loc[how["on"], node].min() == values[node].max()
        assert values.loc[how["off"], node].max() == values[node].min()
        assert exposure.loc[how["expose"], node].min() == exposure[node].max()


def test_a_noisy_gate_counts_as_its_logic():
    rules = [pt.noisy_and("u", ["a", "b"], 0.9), pt.binary("v", ["a", "c"], [0, 0, 1, 0])]
    tree = pt.CausalTree([*rules, pt.noisy_or("y", ["u", "v"], [0.9, 0.3], leak=0.02)])
    assert tree.cut_sets() == [{"a": 1, "b": 1}, {"a": 1, "c": 0}]
    assert tree.cut_sets(threshold=0.5) == [{"a": 1, "b": 1}]
    assert tree.fixes({"a": "on", "B": 1}) == [{"a": 0}, {"b": 0, "c": 1}]
    assert tree.fixes({"b": 1}) == []
    with pytest.raises(pt.InputError, match="did you mean 'b'"):
        tree.fixes({"bb": 1})


def test_cut_sets_are_counted_without_being_listed():
    pairs = [pt.noisy_or(f"g{number}", [f"a{number}", f"b{number}"]) for number in range(60)]
    links = [
        pt.noisy_and(f"c{number}", [f"c{number - 1}" if number > 1 else "g0", f"g{number}"]) for number in range(1, 60)
    ]
    found = pt.CausalTree([*pairs, *links]).reading().cut_sets(5)
    assert (found.total, list(map(len, found.settings))) == (2**60, [60] * 5)
    assert len(chain(1200).cut_sets(1)[0]) == 1200


def test_conditions_are_spelled_out_and_matched_alike():
    leaves = [Leaf.at_least(0, 3, 2), Leaf.equal(1, 3, 1), Leaf.rank(3), Leaf.at_least(0, 3, 1)]
    flat = flat_tree(4, [[0, 1], [2, 3], [4, 5]], np.array([0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 1, 1.0]))
    tree = pt.CausalTree.from_flat(flat, INPUTS, "slow", leaves)
    logic = "(threads ≥ 8 AND allocator is jemalloc) OR (b AND threads < 4)"
    assert repr(tree).startswith(f"slow is on exactly when {logic}.")
    assert "inputs that do nothing  a\n" in repr(tree)
    setting = {"threads": "8.0", "allocator": " JEMALLOC", "a": "off", "b": True}
    assert tree.predict(setting)[0] == tree.predict([setting])[0] == tree.query("slow", do=setting)[1] == 1
    with pytest.raises(pt.InputError, match="did you mean 'jemalloc'"):
        tree.predict(setting | {"allocator": "jemaloc"})
    rated = tree.with_inputs({"threads": {8: 0.25, 1: 0.75}, "allocator": {"jemalloc": 1}, "b": 0.9})
    assert rated.query("slow")[1] == pytest.approx(0.25 + 0.75 * 0.9)
    assert tree.with_inputs(rated.rates) == rated


def test_a_target_may_read_levels_itself():
    tree = pt.CausalTree([pt.categorical("O", [0, 1, 2], [], [0.5, 0.25, 0.25]), pt.binary("y", ["O"], [0, 0, 1])])
    assert tree.normalize().predict({"O": [0, 1, 2]}).tolist() == [0, 0, 1]
    assert tree.cut_sets() == [{"O": 2}]


def test_a_gate_with_no_name_is_explained(tmp_path):
    tree = pt.CausalTree([pt.binary("y", ["s", "a", "b"], [0, 0, 1, 1, 0, 1, 0, 1])])
    assert answer(tree.wiring) == "y is on exactly when (NOT s AND a) OR (s AND b)."
    assert "y: on when (NOT s AND a) OR (s AND b)" in repr(tree)
    pt.plot(tree.doubted(["It is a guess."]), tmp_path / "tree.svg")
    assert all(words in (tmp_path / "tree.svg").read_text() for words in ("y: on when (NOT s", "It is a guess."))
    assert "g (as above)" in repr(shared_gate())


@pytest.mark.parametrize("seed", range(3))
def test_problems_travel_and_every_question_warns(seed, tmp_path):
    original = random_tree(seed, noisy=True).doubted(["It is a guess."])
    pt.save(original.with_inputs(0.5).normalize(), tmp_path / "tree.json")
    tree, row = pt.load(tmp_path / "tree.json"), ROWS.iloc[0].to_dict()
    assert tree == original.with_inputs(0.5).normalize()
    questions = {"predict": [row], "node_probabilities": [row], "node_effects": [row], "causal_effect": [row, {"a": 1}]}
    for name, arguments in (questions | {"effects": [], "explain": ["y"], "cut_sets": [], "fixes": [row]}).items():
        with pytest.warns(pt.TrustWarning, match="It is a guess") as caught:
            getattr(tree, name)(*arguments)
        assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert "PROBLEM: It is a guess." in repr(tree)
        assert pt.compare(tree, original).worst_error < 1e-12


def test_a_comparison_finds_the_one_setting_where_logic_differs():
    names = [f"x{number}" for number in range(30)]
    links = [pt.noisy_and(f"g{n}", [f"g{n - 1}" if n > 1 else "x0", names[n]]) for n in range(1, 30)]
    whole = pt.CausalTree([*links, pt.noisy_and("y", ["g29", "x0"])])
    never = pt.CausalTree([*links, pt.binary("y", ["g29", "x0"], [0, 0, 1, 0])])
    assert pt.compare(never, whole).worst_input == dict.fromkeys(names, 1)
    assert pt.compare(pt.CausalTree(links), whole).same_structure


def test_the_command_line_lists_cut_sets_and_fixes(cli, tmp_path):
    tree, path = pt.CausalTree([pt.noisy_and("g", ["a", "b"]), pt.noisy_or("y", ["g", "c"])]), tmp_path / "tree.json"
    pt.save(tree, path)
    assert cli("cut-sets", path).out.endswith("c=1\na=1, b=1\n")
    assert json.loads(cli("fixes", path, "--set", "a=on", "--set", "b=1", "--json").out)["fixes"] == [
        {"a": 0},
        {"b": 0},
    ]
    assert "off at this setting already" in cli("fixes", path).out
    assert cli("fixes", path, "--set", "aa=1").status == 2
    pt.save(tree.doubted(["It is a guess."]), path)
    assert (cli("cut-sets", path).status, cli("fixes", path).status) == (1, 1)
