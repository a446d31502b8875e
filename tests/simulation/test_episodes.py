import numpy as np
import pytest
import torch

import ppltrees as pt
from ppltrees.simulation.episodes import episodes


def test_each_step_follows_the_network_under_its_intervention():
    drawn = episodes(3, steps=30_000, seed=1, sharpness=0.7)
    for episode in range(3):
        network = drawn.network(episode)
        for target, value in [(0, 1), (2, 0), (4, 1)]:
            rows = drawn.values[episode][
                (drawn.targets[episode] == target) & (drawn.values[episode, :, target] == value)
            ]
            assert len(rows) == pytest.approx(3000, abs=4.5 * 52)
            exact = [network.query(name, do={f"x{target}": value})[1] for name in network.names]
            assert rows.mean(axis=0) == pytest.approx(exact, abs=4.5 * 0.5 / len(rows) ** 0.5)


@pytest.mark.parametrize(("bias", "expected"), [("range", {-2, -1, 0, 1, 2}), ("ends", {-2, 2})])
def test_each_episode_has_a_fresh_network_from_the_prior(bias, expected):
    drawn = episodes(4000, steps=1, bias=bias)
    assert not np.tril(drawn.edges).any()
    possible = drawn.weights[:, *np.triu_indices(5, 1)]
    for weight, share in {-1: 0.25, 0: 0.5, 1: 0.25}.items():
        assert (possible == weight).mean() == pytest.approx(share, abs=4.5 * 0.5 / possible.size**0.5)
    assert set(drawn.biases[drawn.edges.sum(axis=1) == 3].tolist()) == expected


def test_random_network_is_the_same_generator():
    assert episodes(1, seed=7).network(0) == pt.random_network(5, seed=7)


def test_a_table_names_each_rows_target():
    drawn = episodes(2, steps=9, size=3)
    table = drawn.table(1)
    assert table["target"].tolist() == [f"x{column}" for column in np.nonzero(drawn.intervened[1])[1]]
    assert np.array_equal(table[["x0", "x1", "x2"]], drawn.values[1])


def test_the_seed_alone_decides():
    before = torch.get_rng_state()
    assert np.array_equal(episodes(4, seed=3).values, episodes(4, seed=3).values)
    assert not np.array_equal(episodes(4, seed=3).values, episodes(4, seed=4).values)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    "bad", [{"count": 0}, {"count": 10**9}, {"size": 99}, {"bias": "wide"}, {"sharpness": float("nan")}]
)
def test_bad_arguments_are_refused(bad):
    with pytest.raises(pt.InputError):
        episodes(**{"count": 1} | bad)


MIXED = pt.Network(
    [
        pt.linear("weather", latent=True),
        pt.linear("water", {"weather": 1.0}),
        pt.categorical("seed", ["old", "new"], [], [0.5, 0.5]),
        pt.linear("crop", {"water": 0.5, "weather": 1.0}, noise=0.3),
    ]
)


def test_episodes_on_a_mixed_network_follow_it():
    drawn = episodes(2, steps=6000, generator=MIXED)
    table = drawn.table(1)
    assert drawn.values.shape == drawn.intervened.shape == (2, 6000, 3) and drawn.network(1) is MIXED
    assert set(table["seed"]) == {"old", "new"} and not np.array_equal(*drawn.values)
    assert np.argwhere(drawn.edges[0]).tolist() == np.argwhere(np.triu(drawn.confounded[0])).tolist() == [[0, 2]]
    for target, slope in {"water": 0.5, "seed": 1.0, "crop": 0.0}.items():
        rows = table[table["target"] == target]
        assert np.polyfit(rows["water"], rows["crop"], 1)[0] == pytest.approx(slope, abs=0.08)


def test_varied_episodes_have_fresh_networks_that_can_be_saved_and_asked(tmp_path):
    drawn = episodes(8, steps=20, size=4, generator="varied")
    assert len(set(drawn.networks)) == 8 and np.array_equal(drawn.values, episodes(8, 20, 4, generator="varied").values)
    numeric = next(each for each in drawn.networks if not each.variable(each.names[-1]).states)
    pt.save(numeric, tmp_path / "system.json")
    assert pt.load(tmp_path / "system.json") == numeric
    low, high = numeric.sample(20_000)[numeric.names[-1]].quantile([0.47, 0.53])
    assert low <= numeric.query(numeric.names[-1])["50%"] <= high


def test_episodes_take_a_pyro_prior_but_not_one_of_changing_size():
    sizes = iter([3, 3, 3, 4])
    assert episodes(2, generator=lambda: pt.random_network(next(sizes))).values.dtype.kind == "i"
    with pytest.raises(pt.InputError, match=r"drew \[3, 4\]"):
        episodes(2, generator=lambda: pt.random_network(next(sizes)))
    with pytest.raises(pt.InputError, match="which yours replaces"):
        episodes(2, generator=MIXED, sharpness=1)
    with pytest.raises(pt.InputError, match="paper's generator"):
        pt.crn.bayes_limit(episodes(1, generator=MIXED))
