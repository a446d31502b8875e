from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.simulation.designs import perfect_design
from ppltrees.simulation.experiments import projected_graph, run_design
from ppltrees.simulation.varied_networks import varied_network

ROUNDING = 2e-4


def scored(codes, intervened=None, **options):
    return pt.crn.edge_probabilities(codes[None], None if intervened is None else intervened[None], **options)[0]


@pytest.fixture(params=range(4))
def awkward(request):
    """Missing cells, and ties of every kind: ten copies of one column, a relabelled copy and a constant."""
    random = np.random.default_rng(request.param)
    design = perfect_design(400, 9, random)
    codes = np.column_stack(run_design(varied_network(9, random), design, random))
    intervened = design.hard[design.of_row]
    codes[random.random(codes.shape) < 0.03] = -1
    columns = [*range(9), *[2] * 10, 5, 0]
    codes, intervened = codes[:, columns], intervened[:, columns]
    codes[:, -2], codes[:, -1] = np.where(codes[:, -2] < 0, -1, 30 - codes[:, -2]), 0
    return codes, intervened, random


def test_it_is_equivariant_to_the_order_of_variables(awkward):
    codes, intervened, random = awkward
    order = random.permutation(codes.shape[1])
    expected = scored(codes, intervened)[np.ix_(order, order)]
    assert scored(codes[:, order], intervened[:, order]) == pytest.approx(expected, abs=ROUNDING)


def test_it_is_invariant_to_the_order_of_rows(awkward):
    codes, intervened, random = awkward
    order = random.permutation(len(codes))
    assert np.array_equal(scored(codes[order], intervened[order]), scored(codes, intervened))


def test_it_is_invariant_to_state_labels(awkward):
    codes, intervened, random = awkward
    relabelled = np.column_stack([np.append(random.permutation(99), -1)[column] for column in codes.T])
    assert scored(relabelled, intervened) == pytest.approx(scored(codes, intervened), abs=ROUNDING)


def test_the_result_is_a_distribution_for_each_pair_and_constants_stay_unlinked(awkward):
    chances = scored(*awkward[:2])
    assert (chances >= 0).all() and (chances + chances.T <= 1 + 1e-9).all()
    assert not chances.diagonal().any() and not chances[-1].any() and not chances[:, -1].any()


def test_threads_change_nothing(awkward, monkeypatch):
    tables, results = [np.stack([each, each[::-1]]) for each in awkward[:2]], []
    for threads in "12":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        results.append(pt.crn.edge_probabilities(*tables))
    assert np.array_equal(*results)


@pytest.mark.parametrize("seed", range(5))
def test_units_and_the_order_of_columns_and_rows_do_not_matter_in_a_mixed_table(seed):
    table = pt.crn.episodes(1, steps=300, size=8, seed=seed, generator="varied").table(0)
    numbers = table.select_dtypes(float).columns
    changed = table.assign(**{name: 1e6 - 300 * table[name] for name in numbers[::2]}).iloc[::-1, ::-1]
    first, second = pt.crn.edge_probabilities([table, changed], "target")
    assert (first - second).abs().max(axis=None) < 0.002


def test_a_variable_of_many_states_has_its_rarest_merged():
    random = np.random.default_rng(0)
    town = random.zipf(1.3, 3000) % 60
    frame = pd.DataFrame({"town": [f"t{each}" for each in town], "rent": town % 3 + random.normal(size=3000)})
    (found,) = pt.crn.edge_probabilities([frame.assign(coin=random.integers(2, size=3000))], None, randomized=["town"])
    assert found.at["town", "rent"] > 0.9 and found["coin"].sum() < 0.1


def test_a_batch_of_mixed_sizes_gives_each_tables_own_answer():
    tables = [pt.random_network(size, seed).experiment(200) for seed, size in enumerate([4, 2, 7, 4])]
    for table, found in zip(tables, pt.crn.edge_probabilities(tables, "target"), strict=True):
        names = table.columns[:-1]
        assert list(found.index) == list(found.columns) == list(names)
        alone = scored(table[names].to_numpy(), table["target"].to_numpy()[:, None] == names.to_numpy())
        assert found.to_numpy() == pytest.approx(alone, abs=ROUNDING)


def test_it_is_near_the_bayes_limit_on_the_papers_generator():
    episodes = pt.crn.episodes(400, seed=11)
    right = (pt.crn.edge_probabilities(episodes.values, episodes.intervened) > 0.5) == episodes.edges
    assert 0.94 < right[:, ~np.eye(5, dtype=bool)].mean() < 0.97


@pytest.mark.parametrize(("size", "states", "rows"), [(2, 2, 500), (100, 12, 4000), (6, 24, 20_000), (6, 3, 10**6)])
def test_it_recovers_a_tree_at_the_edges_of_its_range(size, states, rows):
    random = np.random.default_rng(0)
    codes, truth = random.integers(states, size=(rows, size)), np.zeros((size, size), dtype=bool)
    intervened = random.integers(2 * size, size=(rows, 1)) == np.arange(size)
    for child in range(1, size):
        follows = (random.random(rows) < 0.7) & ~intervened[:, child]
        codes[follows, child], truth[(child - 1) // 2, child] = codes[follows, (child - 1) // 2], True
    assert ((scored(codes, intervened) > 0.5) != truth).sum() <= size // 25


def test_it_finds_causes_that_act_only_together():
    truth = pt.Network([pt.binary("a"), pt.binary("b"), pt.noisy_xor("c", ["a", "b"], 0.1), pt.binary("d")])
    (found,) = pt.crn.edge_probabilities([truth.experiment(1000)], "target")
    assert np.array_equal(found > 0.5, projected_graph(truth)[0])


def test_observation_alone_does_not_orient_an_edge():
    table = [[0.9, 0.05, 0.05], [0.1, 0.3, 0.6]]
    rows = pt.Network([pt.binary("a", table=0.15), pt.categorical("b", range(3), ["a"], table)]).sample(5000)
    assert scored(rows.to_numpy(), confounders=False)[[0, 1], [1, 0]] == pytest.approx([0.5, 0.5], abs=0.1)


def test_an_empty_column_is_left_unlinked():
    codes = np.column_stack([np.arange(90) % 3, np.full(90, -1), np.arange(90) % 3])
    chances = scored(codes, confounders=False)
    assert chances[0, 2] == pytest.approx(0.5, abs=0.02) and not chances[1].any()


@pytest.mark.parametrize(
    ("tables", "interventions", "message"),
    [
        (np.zeros((1, 5, 257), dtype=int), None, "256 variables at most"),
        (np.arange(60).reshape(1, 30, 2), None, "column 0 has 30 states"),
        (np.zeros((1, 5, 2)), None, "must be integers"),
        (np.zeros((5, 2), dtype=int), None, "shaped"),
        (np.full((1, 5, 2), 300), None, "numbered from 0"),
        (np.zeros((1, 5, 2), dtype=int), np.zeros((1, 5, 2), dtype=int), "boolean array"),
        (pt.random_network(3).experiment(20), "target", r"pass \[table\]"),
        ([pt.random_network(3).experiment(20)] * 2, ["target", "targt"], r"tables\[1\].*did you mean 'target'"),
    ],
)
def test_what_it_cannot_take_is_refused(tables, interventions, message):
    with pytest.raises(pt.InputError, match=message):
        pt.crn.edge_probabilities(tables, interventions)


def test_the_shipped_weights_are_small_and_match_their_recipes():
    from ppltrees.crn.training.recipe import read_recipe

    assert sum(path.stat().st_size for path in Path(pt.crn.__file__).parent.glob("*.safetensors")) < 10**7
    recipes = {path.stem: read_recipe(path, {}) for path in (Path(__file__).parents[2] / "models/crn").glob("*.toml")}
    assert pt.crn.shipped("relational").settings == recipes["relational"].network
    assert pt.crn.shipped("crn").settings == recipes["tuned-crn"].network
