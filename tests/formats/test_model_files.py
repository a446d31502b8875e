import gzip
import json
from pathlib import Path

import pytest

import ppltrees as pt
from tests.models import mixed_network

BIF = """network garden {
}
variable vegetable1 {
  type discrete [ 2 ] { None, <5 };
}
variable Rain {
  type discrete [ 2 ] { yes, no };
}
probability ( Rain ) {
  table 0.25, 0.75;
}
probability ( vegetable1 | Rain ) {
  (no) 0.9, 0.1;
  (yes) 0.2, 0.8;
}
"""


def awkward():
    return pt.Network(
        [
            pt.categorical("größe", [10, 2], [], [1 / 3, 2 / 3]),
            pt.categorical("wet grass", ["1", "0"], ["größe"], [[0.1, 0.9], [1e-300, 1]]),
            pt.categorical("x", [True, False], ["wet grass"], [[0.1, 0.9], [0.7, 0.3]], latent=True),
            pt.categorical("X", [0.5, 1.5], ["x"], [[0.1, 0.9], [0.7, 0.3]]),
            pt.categorical('<alone> & "quoted"', ["a, b", "c;"], [], [0.5, 0.5]),
        ]
    )


@pytest.mark.parametrize("name", ["model.json", "model.json.gz", "model.xmlbif"])
def test_awkward_names_and_states_come_back_identical(tmp_path, name):
    pt.save(awkward(), tmp_path / name)
    assert pt.load(tmp_path / name) == awkward()


@pytest.mark.parametrize(
    "network",
    [
        awkward(),
        pt.Network([pt.binary("x"), pt.binary("X")]),
        pt.Network([pt.categorical("x", [1, "high"], [], [0.5, 0.5])]),
        pt.Network([pt.categorical("x", ["a, b", "c"], [], [0.5, 0.5])]),
        pt.CausalTree([pt.noisy_or("y", ["unknown", "rates"])]),
    ],
)
def test_bif_refuses_what_it_cannot_hold_and_keeps_the_old_file(tmp_path, network):
    (tmp_path / "model.bif").write_text("old")
    with pytest.raises(pt.InputError):
        pt.save(network, tmp_path / "model.bif")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["model.json", "model.bif", "MODEL.BIF.GZ", "model.xml"])
@pytest.mark.parametrize("model", [mixed_network(0), pt.random_tree(2)], ids=["network", "tree"])
def test_round_trip(tmp_path, name, model):
    pt.save(model, tmp_path / name)
    assert pt.load(tmp_path / name) == model


def test_pgmpy_reads_what_we_write(tmp_path):
    from pgmpy.readwrite import BIFReader, XMLBIFReader

    for name, reader in (("model.bif", BIFReader), ("model.xmlbif", XMLBIFReader)):
        pt.save(mixed_network(0), tmp_path / name)
        assert pt.Network.from_pgmpy(reader(tmp_path / name).get_model()) == mixed_network(0)


@pytest.mark.parametrize(
    "text",
    [
        BIF,
        BIF.rstrip(),
        "\ufeff" + BIF.replace("\n", "  \r\n"),
        " ".join(BIF.split()),
        "// A garden\n\n" + BIF.replace("table 0.25,", "/* a guess */ table 0.25"),
        BIF.replace("| Rain", "| RAIN").replace("(no)", "( No )"),
    ],
)
def test_bif_as_people_save_it(tmp_path, text):
    (tmp_path / "garden.bif").write_bytes(text.encode())
    net = pt.load(tmp_path / "garden.bif")
    assert net.query("vegetable1").to_dict() == pytest.approx({"None": 0.725, "<5": 0.275})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("plain garbage", "line 1"),
        (BIF[:-10], "line 12"),
        (BIF[: BIF.index("probability ( veg")], "'vegetable1' has no table"),
        (BIF.replace("  (no) 0.9, 0.1;\n", ""), "has 1 rows"),
        (BIF.replace("(no)", "(yes)"), "must appear once"),
        (BIF.replace("(no)", "(noo)"), "did you mean 'no'"),
        (BIF.replace("0.75", "0.759"), "sums to 1.009"),
        (BIF.replace("( Rain )", "( Rain | vegetable1 )").replace("0.25, 0.75", "1, 1, 0, 0"), "cycle"),
    ],
)
def test_broken_bif_names_its_fault(tmp_path, text, message):
    (tmp_path / "garden.bif").write_text(text)
    with pytest.raises(pt.InputError, match=message):
        pt.load(tmp_path / "garden.bif")


@pytest.mark.parametrize("name", ["model.json", "model.xmlbif", "model.bif.gz"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    pt.save(mixed_network(0, size=3), tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole) - 3, 37):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(pt.InputError, match="cannot read"):
            pt.load(tmp_path / name)


def test_a_later_format_version_is_refused_by_number(tmp_path):
    pt.save(mixed_network(0), path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(pt.InputError, match="version is 99"):
        pt.load(path)


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    (tmp_path / "bomb.bif.gz").write_bytes(gzip.compress(b" " * (2**25 + 1), 1))
    with pytest.raises(pt.LimitError, match="32 MiB"):
        pt.load(tmp_path / "bomb.bif.gz")


def test_names_stay_text_in_dot(tmp_path):
    import pydot

    name = 'a"] ; evil -> node [label="\\N <b>'
    pt.save(pt.CausalTree([pt.noisy_or("y", [name, "b"])]), tmp_path / "tree.dot")
    (graph,) = pydot.graph_from_dot_file(tmp_path / "tree.dot")
    assert (len(graph.get_nodes()), len(graph.get_edges())) == (3, 2)


def test_a_learned_tree_comes_back_whole(tmp_path):
    found = pt.learn_tree(lambda flags: flags["a"] * 0.3, ["a", "target"])
    pt.save(found, tmp_path / "found.json")
    loaded = pt.load(tmp_path / "found.json")
    assert (loaded.tree, repr(loaded)) == (found.tree, repr(found))
    assert loaded.answers.equals(found.answers)
    assert loaded.history.equals(found.history)


@pytest.mark.parametrize("name", ["outage.json", "cooling.json", "web-service.json", "garden.bif"])
def test_the_ready_made_models_answer(name):
    net = pt.load(Path(__file__).parents[2] / "models" / name)
    assert 0 < net.query(net.causal_order[-1]).min() <= 0.5
