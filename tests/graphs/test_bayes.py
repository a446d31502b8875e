import json

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.graphs.parent_sets import edge_shares, from_adjacency
from ppltrees.graphs.search import sampler
from ppltrees.graphs.search.convergence import diagnose


def chain(size):
    links = [pt.binary(f"x{at}", [f"x{at - 1}"], [0.1, 0.85]) for at in range(1, size)]
    return pt.Network([pt.binary("x0"), *links])


def test_the_algorithm_is_chosen_by_size():
    assert pt.discover(chain(6).experiment(200), "target").draws.algorithm == "exact"
    rows = chain(25).experiment(4000)
    found = pt.discover(rows, "target")
    assert (found.draws.algorithm, found.converged) == ("mcmc", True)
    assert set(found.network.edges) == set(chain(25).edges)
    with pytest.raises(pt.LimitError, match="16 variables"):
        pt.discover(rows, "target", algorithm="exact")


def test_parents_that_matter_only_together_are_found():
    coins = [pt.binary(f"x{at}") for at in range(22)]
    truth = pt.Network([*coins, pt.binary("parity", ["x3", "x17"], [0.05, 0.95, 0.95, 0.05])])
    assert set(pt.discover(truth.experiment(2000), "target").network.edges) == set(truth.edges)


def test_copies_stay_connected_without_redundant_edges():
    frame = pd.DataFrame({name: [0, 1, 1] * 200 for name in "ABCDEF"})
    network = pt.discover(frame, None).network
    assert len(network.edges) == 5
    assert network.query("F", given={"A": 1})[1] > 0.9


def test_sampling_missing_cells_beats_dropping_rows():
    truth = chain(14)
    rows = truth.experiment(500)
    holed = rows.mask((np.random.default_rng(0).random(rows.shape) < 0.2) & (rows.columns != "target"))
    sampled, dropped = pt.discover(holed, "target"), pt.discover(holed.dropna(), "target")
    assert pt.compare(sampled, truth.edges).shd < pt.compare(dropped, truth.edges).shd
    assert sampled.query("x5", do={"x4": 1})[1] == pytest.approx(0.85, abs=0.1)


def test_chains_that_disagree_are_not_called_converged():
    graphs = np.zeros((4, 250, 2, 2), dtype=bool)
    graphs[:3, :, 0, 1] = graphs[3:, :, 1, 0] = True
    assert not diagnose(from_adjacency(graphs), np.zeros((4, 250)), 0).converged
    mixed = np.random.default_rng(0).permutation(graphs.reshape(-1, 2, 2)).reshape(graphs.shape)
    assert diagnose(from_adjacency(mixed), np.zeros((4, 250)), 0).converged
    assert edge_shares(from_adjacency(mixed)).tolist() == [[0, 0.75], [0.25, 0]]


def test_failure_to_converge_is_retried_and_then_reported(monkeypatch, cli, tmp_path):
    monkeypatch.setattr("ppltrees.base.chains.FEWEST_EFFECTIVE_DRAWS", 10**9)
    monkeypatch.setattr(sampler, "ATTEMPTS", sampler.ATTEMPTS[:2])
    chain(4).experiment(40).to_csv(tmp_path / "rows.csv", index=False)
    finished = cli(
        "discover", tmp_path / "rows.csv", "--interventions", "target", "--algorithm", "mcmc", "-o", tmp_path / "p.json"
    )
    assert finished.status == 1
    assert "PROBLEM: The chains did not converge" in finished.out
    assert pt.load(tmp_path / "p.json").diagnostics.moves == 2 * 1000 * sampler.LONG_RUN


def test_strength_gives_the_textbook_tables():
    frame = pd.DataFrame({"A": [0] * 5 + [1] * 5, "B": [0, 0, 0, 0, 1, 0, 1, 1, 1, 1]})
    found = pt.discover(frame, None, prior=pt.GraphPrior(strength=4), required=[("A", "B")], confounders=False)
    assert found.query("B", do={"A": 1})[1] == pytest.approx(5 / 7)
    # The 5% and 95% points of Beta(5, 2).
    assert found.interval("B", do={"A": 1}).loc[1].tolist() == pytest.approx([0.418, 0.937], abs=0.025)


def test_the_pyro_model_has_the_variables_sites_and_takes_do():
    import pyro

    found = pt.discover(chain(3).experiment(3000), "target")
    rows = pyro.poutine.seed(pyro.do(found.model, {"x1": 1}), 0)(4000)
    assert rows["x2"].double().mean() == pytest.approx(0.85, abs=0.04)
    assert rows["x0"].double().mean() == pytest.approx(0.5, abs=0.04)


def test_too_many_required_parents_are_refused_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(20, 41))).add_prefix("x")
    with pytest.raises(pt.LimitError, match="'x40' is required to have 40 parents"):
        pt.discover(frame, None, required=[(f"x{at}", "x40") for at in range(40)])


@pytest.mark.parametrize("array", ["regimes", "graphs"])
def test_a_damaged_file_is_refused(tmp_path, array):
    path = tmp_path / "posterior.json"
    pt.save(pt.discover(chain(3).experiment(50), "target"), path)
    content = json.loads(path.read_text())
    content["arrays"][array] = content["arrays"][array][:-8]
    path.write_text(json.dumps(content))
    with pytest.raises(pt.InputError, match=f"'{array}' is damaged"):
        pt.load(path)


def test_alarm(data):
    truth = pt.load(data / "networks" / "alarm.bif.gz")
    found = pt.discover(truth.experiment(5000), "target")
    assert found.converged
    assert pt.compare(found, truth.edges).shd <= 4
    assert found.unexplained.empty


def test_the_real_sachs_table(data, cli, tmp_path):
    finished = cli(
        "discover", data / "sachs" / "sachs.interventional.txt", "--interventions", "INT", "-o", tmp_path / "p.json"
    )
    found = pt.load(tmp_path / "p.json")
    comparison = pt.compare(found, pt.read_table(data / "sachs" / "reference-edges.csv"))
    assert finished.status == 0
    # The drugs change most of the proteins, so the rows show many links, and few directions.
    assert len(set(map(frozenset, comparison.learned_edges)) & set(map(frozenset, comparison.true_edges))) >= 9
    sure = found.edges[found.edges["probability"] > 0.9]
    assert set(zip(sure["cause"], sure["effect"], strict=True)) <= set(comparison.true_edges)
    assert ["Mek", "Raf"] in found.unexplained.iloc[:, :2].to_numpy().tolist()
