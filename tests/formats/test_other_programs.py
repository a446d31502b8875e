"""Files of other programs: networks with their tables, and graphs alone."""

from pathlib import Path

import numpy as np
import pytest

import ppltrees as pt
from tests.models import mixed_network

INPUTS = sorted((Path(__file__).parent / "inputs").iterdir())
DOUBTED = pt.Network(
    [pt.binary("u", latent=True), pt.binary("a", ["u"], [0.1, 0.8]), pt.binary("b", ["u", "a"], [0.1, 0.2, 0.3, 0.4])]
).doubted(['The "chains" did not converge; 50% of them <stuck>.'], [("b", "a")])


@pytest.fixture
def written(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.name)
def test_the_whole_of_bif_and_xmlbif(path):
    assert pt.load(path).query("B")["yes"] == pytest.approx(0.59, abs=1e-4)


def test_the_bif_of_javabayes(written):
    text = """network "Dog Problem" { //2 variables
        property "credal-set constant-density-bounded 1.1" ; property url http://example.org/{x} ; }
    variable "light on" { type discrete[3] { "true" "so so" "property" }; property "position = (218, 195)" ; }
    variable out? { type discrete[2] { very far, near }; }
    probability ( "light on" out? ) { table 0.6 .33 0.3 .33 1e-1 .33 ; }
    probability ( out? ) { default 0.15 0.85 ; }"""
    net = pt.load(written("dog.bif", text))
    assert net.query("light on", given={"out?": "very far"}).to_dict() == pytest.approx(
        {"true": 0.6, "so so": 0.3, "property": 0.1}
    )
    assert net.query("light on", given={"out?": "near"}).tolist() == pytest.approx([1 / 3] * 3)


def test_xmlbif_of_version_two(written):
    text = """<BIF VERSION="0.2"><NETWORK>
    <VARIABLE><NAME>A</NAME><VALUE>lo</VALUE><VALUE>hi</VALUE></VARIABLE>
    <VARIABLE><NAME>B</NAME><VALUE>no</VALUE><VALUE>yes</VALUE></VARIABLE>
    <PROBABILITY><FOR>A</FOR><TABLE>0.3 0.7</TABLE></PROBABILITY>
    <PROBABILITY><FOR>B</FOR><GIVEN>A</GIVEN><TABLE>0.9 0.2 0.1 0.8</TABLE></PROBABILITY></NETWORK></BIF>"""
    assert pt.load(written("old.xml", text)).query("B")["yes"] == pytest.approx(0.59)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl"])
def test_what_agrum_writes(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    net = mixed_network(3)
    pt.save(net, tmp_path / "ours.bif")
    gum.saveBN(gum.loadBN(str(tmp_path / "ours.bif")), str(tmp_path / f"theirs.{suffix}"))
    found = pt.load(tmp_path / f"theirs.{suffix}")
    assert np.allclose(found.query(net.names), net.query(net.names), atol=1e-6)


@pytest.mark.parametrize("word", ["up to 1.5", "0.5", "<5", "default", "table", "größe", "1e", "-1", "1a", "a.b-c%"])
@pytest.mark.parametrize("role", ["state", "name"])
def test_agrum_reads_our_bif_or_xmlbif_is_offered(tmp_path, word, role):
    gum = pytest.importorskip("pyagrum")
    name, states = (word, ("a", "b")) if role == "name" else ("x", (word, "b"))
    net, path = pt.Network([pt.categorical(name, states, [], [0.25, 0.75])]), tmp_path / "m.bif"
    try:
        pt.save(net, path)
    except pt.InputError as error:
        assert "XMLBIF" in str(error) and word not in ("1a", "a.b-c%")
        pt.save(net, path := tmp_path / "m.bifxml")
    assert gum.loadBN(str(path)).variable(name).labels() == states


@pytest.mark.parametrize("name", ["m.bif", "m.bifxml"])
def test_doubts_survive_the_formats_that_cannot_show_them(tmp_path, name):
    with pytest.warns(UserWarning, match="direction of 'a - b'"):
        pt.save(DOUBTED, tmp_path / name)
    loaded = pt.load(tmp_path / name)
    assert (loaded, loaded.problems, loaded.unoriented) == (DOUBTED, DOUBTED.problems, {("a", "b")})
    assert pytest.importorskip("pyagrum").loadBN(str(tmp_path / name)).sizeArcs() == 3


HUGIN = """% A comment { with a brace
class garden { inputs = (); node_size = (80 40);
discrete chance node A { label = "50% \\"wet\\"; }"; states = ("lo" "hi"); position = (1 2); }
node N { states = ("" ""); subtype = number; state_values = (1 5); }
node B { states = (no yes ); }
potential (A |) { data = ( 0.3 0.7 ); experience = 10; }
potential (N) { data = (0.5 0.5); }
potential (B | A N) { data = ((( 0.9 0.1 ) % A=lo N=1
    ( 0.8 0.2 )) (( 0.2 0.8 ) ( 0.1 0.9 ))); }
}"""
XDSL = """<?xml version="1.0" encoding="ISO-8859-1"?><smile version="1.0" id="n"><nodes>
<cpt id="A"><state id="lo"/><state id="hi"/><probabilities>0.3 0.7</probabilities></cpt>
<deterministic id="C"><state id="on"/><state id="off"/><parents>A</parents>
<resultingstates>off on</resultingstates></deterministic>
<noisymax id="B"><state id="yes"/><state id="no"/><parents>A C</parents><strengths>1 0 0 1</strengths>
<parameters>0.8 0.2 0 1 0.5 0.5 0 1 0.1 0.9</parameters></noisymax>
</nodes><extensions><genie><node id="A"><name>Größe</name></node></genie></extensions></smile>"""


def test_hugin_and_genie(written):
    assert pt.load(written("m.net", HUGIN)).query("B", given={"N": 1})["yes"] == pytest.approx(0.59)
    net = pt.load(written("m.xdsl", XDSL, "latin-1"))
    assert net.variable("B").table[..., 1] == pytest.approx(0.9 * np.array([[0.5, 1], [0.1, 0.2]]))
    assert net.query("C")["on"] == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.net", HUGIN[:-30], "cut short"),
        ("m.net", HUGIN.replace("discrete chance", "continuous"), "'A' is a continuous node"),
        ("m.net", HUGIN.replace("data = (0.5 0.5);", ""), "'N' has no data"),
        ("m.net", HUGIN.replace("0.1 0.9", "0.1"), "7 numbers where it needs 8"),
        ("m.net", "*Vertices 3", "cut short"),
        ("m.xdsl", XDSL.replace("cpt", "decision"), "'A' is a decision node"),
        ("m.xdsl", XDSL.replace("off on", "off"), "needs 2 rows"),
        ("m.xdsl", XDSL.replace("0.2 0 1", "0.2 1 0"), "not laid out as expected"),
        ("m.dot", "digraph { a -> b }", "no tables"),
    ],
)
def test_what_cannot_be_read_is_named(written, name, text, message):
    with pytest.raises(pt.InputError, match=message):
        pt.load(written(name, text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "g.dot",
            'strict digraph "G" { rankdir=LR; node [shape=box]; z:s -> x -> "wet grass"; /* c */ alone\n'
            '"wet grass" -> x [dir=both, style=dashed] }',
        ),
        (
            "g.gv",
            'digraph { 1 [label=z]; 2 [label=<<b>x</b>>]; 3 [label="wet grass"]; subgraph c { alone }\n'
            "2 -> 1 [dir=back]; edge [dir=both] { edge [dir=forward] 2 -> 3 } 2 -> 3 }",
        ),
        (
            "g.dagitty",
            'dag {\nbb="0,0,1,1"\nalone\nx [exposure,pos="-2.2,1.5"]\n"wet grass" <- x <- z\nx <-> "wet grass"\n}',
        ),
        ("g.txt", 'dag { z -> {x} x -> "wet grass" "wet grass" <-> x alone }'),
        ("g.txt", "# my graph\nz --> x -> wet grass\nx <-> wet grass; alone\n"),
        ("g.csv", "z,x\nx,wet grass\nx,<->,wet grass\nalone\n"),
        ("g.tsv", "My graph\nTo\tFrom\tkind\nx\tz\tdirected\nwet grass\tx\t\nx\twet grass\tbidirected\n\talone\t\n"),
    ],
)
def test_one_graph_in_every_spelling(written, name, text):
    graph, hidden = pt.read_graph(written(name, text)), "U(wet grass, x)"
    assert set(graph.edges) == {("z", "x"), ("x", "wet grass"), (hidden, "x"), (hidden, "wet grass")}
    assert dict(graph.nodes(data="latent")) == dict.fromkeys(["z", "x", "wet grass", "alone"], False) | {hidden: True}


def test_an_adjacency_matrix(written):
    assert list(pt.read_graph(written("g.csv", ",a,b,c\na,0,1,0\nb,0,0,0\nc,1,0,0\n")).edges) == [
        ("a", "b"),
        ("c", "a"),
    ]


@pytest.mark.parametrize("name", ["g.dot", "g.dagitty", "g.json"])
def test_our_drawings_read_back_with_no_arrow_of_unknown_direction(tmp_path, name):
    awkward = pt.binary('a "b" & c\\ -> {d}', ["b"], [0, 1])
    net = pt.Network([*DOUBTED.variables.values(), awkward]).doubted(DOUBTED.problems, DOUBTED.unoriented)
    pt.save(net, tmp_path / name)
    graph = pt.read_graph(tmp_path / name)
    assert list(graph.edges(data=True)) == list(net.graph.edges(data=True))
    assert dict(graph.nodes(data="latent")) == dict(net.graph.nodes(data="latent"))
    assert "did not converge" in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("digraph { a -> b", "cut short"),
        ("digraph {\na -> -> b }", "line 2"),
        ("pag { a @-> b }", "PAG"),
        ("", "no variable"),
    ],
)
def test_a_broken_graph_names_its_fault(written, text, message):
    with pytest.raises(pt.InputError, match=message):
        pt.read_graph(written("g.dot", text))
