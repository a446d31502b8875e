import numpy as np
import pytest

import ppltrees as pt
from tests.models import every_setting

GALILEO = """// Two of three pumps, or the power.
toplevel "No flow";
"No flow" OR pumps "power";  /* either
                                is enough */
pumps 2of3 "p1" "p2" "p3";
"spare part" and "p1" "p2";
"p1" prob=0.1; "p2" prob = 1e-1 dorm=0;
"p3" prob=.1;
"power" lambda=0.002;
"""
OPEN_PSA = """<?xml version="1.0"?>
<opsa-mef><define-fault-tree name="plant">
  <define-gate name="top"><label>No flow</label>
    <or><gate name="plant.pumps"/><and><house-event name="winter"/><not><event name="heater"/></not></and></or>
  </define-gate>
  <define-gate name="pumps">
    <atleast min="2"><basic-event name="p1"/><basic-event name="p2"/><basic-event name="p3"/></atleast>
  </define-gate>
  <define-basic-event name="p1"><parameter name="pump"/></define-basic-event>
</define-fault-tree><model-data>
  <define-parameter name="pump"><mul><float value="0.05"/><int value="2"/></mul></define-parameter>
  <define-basic-event name="p2"><float value="0.1"/></define-basic-event>
  <define-basic-event name="p3"><exponential><float value="0.001"/><float value="105.360516"/></exponential>
  </define-basic-event>
  <define-basic-event name="heater"><float value="0.5"/></define-basic-event>
  <define-house-event name="winter"><constant value="true"/></define-house-event>
</model-data></opsa-mef>
"""


@pytest.fixture
def read(tmp_path):
    def load(text):
        path = tmp_path / ("tree.xml" if text.startswith("<") else "tree.dft")
        path.write_text(text)
        return pt.load(path)

    return load


def test_galileo_text(read, tmp_path):
    tree = read(GALILEO)
    assert tree.query("No flow", do={"power": 0})[1] == pytest.approx(0.028)
    assert tree.cut_sets() == [{"power": 1}, {"p1": 1, "p2": 1}, {"p1": 1, "p3": 1}, {"p2": 1, "p3": 1}]
    assert "power" not in tree.rates, "a failure rate is no probability"
    with pytest.raises(pt.InputError, match="only read"):
        pt.save(tree, tmp_path / "out.dft")


def test_open_psa_xml(read):
    tree = read(OPEN_PSA)
    assert tree.query("top")[1] == pytest.approx(1 - 0.972 * 0.5)
    assert tree.query("top", do={"winter": 0})[1] == pytest.approx(0.028)
    assert {"heater": 0, "winter": 1} in tree.cut_sets()


@pytest.mark.parametrize("width", [2, 8, 11])
@pytest.mark.parametrize(
    ("formula", "holds"),
    [
        ("and", lambda on, width: on == width),
        ("nand", lambda on, width: on < width),
        ("or", lambda on, _: on > 0),
        ("nor", lambda on, _: on == 0),
        ("xor", lambda on, _: on % 2 == 1),
        ('atleast min="2"', lambda on, _: on >= 2),
        ('cardinality min="1" max="5"', lambda on, _: (on >= 1) & (on <= 5)),
        ('cardinality min="0" max="1"', lambda on, _: on <= 1),
    ],
)
def test_gates_of_any_width(read, formula, holds, width):
    events = "".join(f'<basic-event name="h{number}"/>' for number in range(width))
    tree = read(f'<opsa-mef><define-gate name="y"><{formula}>{events}</{formula.split()[0]}></define-gate></opsa-mef>')
    rows = every_setting(tree.inputs)
    assert np.array_equal(tree.predict(rows), holds(rows.sum(axis=1), width))


def test_a_wide_gate_is_shown_as_one(read):
    names = [f"e{number}" for number in range(70)]
    tree = read(f"toplevel y; y or {' '.join(names)}; {' '.join(f'{name} prob=0.01;' for name in names)}")
    assert tree.query("y")[1] == pytest.approx(1 - 0.99**70)
    assert repr(tree).count(": OR") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GALILEO.replace("2of3", "pand"), "'pumps' is a dynamic gate"),
        (GALILEO.replace("2of3", "2of4"), "2of4 gate, but has 3"),
        (GALILEO.replace('"p3" prob=.1;', ""), "unknown event 'p3' under 'pumps'"),
        (GALILEO.replace("prob=.1;", "prob=1.1;"), "'p3' is 1.1"),
        (GALILEO.replace("prob=.1;", "prob=.1"), "semicolon missing"),
        (GALILEO.replace("prob=.1;", "prob=0,1;"), "'0,1', not a number"),
        (GALILEO[:-3], "cut short"),
        (GALILEO + '"p1" prob=0.2;', "'p1' is defined twice"),
        ("toplevel y; y or g; g or f; f or g;", "cycle"),
        ("y or a; a prob=0;", "one top event"),
        (OPEN_PSA[:-20], "cut short"),
        (OPEN_PSA.replace('<gate name="plant.pumps"/>', ""), "but has 'top', 'pumps'"),
        (OPEN_PSA.replace("<model-data>", "<model-data><define-CCF-group/>"), "common-cause"),
        (OPEN_PSA.replace('<float value="0.05"/>', '<parameter name="pump"/>'), "defined by itself"),
        (OPEN_PSA.replace('min="2"', 'min="two"'), "'two', not a number"),
    ],
    ids=range(15),
)
def test_what_cannot_be_read_is_named(read, text, message):
    with pytest.raises(pt.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("name", "published"), [("chinese", 1.17058e-3), ("das9202", 1.01154e-2), ("baobab2", 7.13018e-4)]
)
def test_published_probabilities(data, name, published):
    tree = pt.load(data / "fault-trees" / f"{name}.xml")
    assert tree.query(tree.target)[1] == pytest.approx(published, rel=5e-6)
    if name == "chinese":
        assert len(tree.cut_sets(limit=1000)) == 392
