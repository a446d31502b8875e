import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.tables.encoding import encode_table

VALUES = pd.DataFrame({"Raf": [0, 1, 0, 1], "Mek": [1, 1, 0, 0], "p38+": [0, 0, 1, 1]})
WAS_SET = [[False, False, False], [False, True, False], [True, True, False], [False, False, True]]


def was_set(table):
    return table.set_by[table.conditions.of_row].tolist()


@pytest.mark.parametrize(
    "targets",
    [
        ["", "Mek", "Raf;Mek", "p38+"],
        [None, " MEK ", "mek, raf", "P38+"],
        ["none", "Mek", "Raf+Mek", "p38+"],
        ["-", "['Mek']", "Raf Mek", "p38+"],
        [[], ["Mek"], {"Raf", "Mek"}, ("p38+",)],
        [0, 2, "1;2", 3.0],
    ],
)
def test_spellings_of_targets(targets):
    table, _ = encode_table(VALUES.assign(set=targets), "set")
    assert was_set(table) == WAS_SET


def test_a_boolean_frame_is_matched_by_labels():
    flags = pd.DataFrame(WAS_SET, columns=VALUES.columns)
    assert was_set(encode_table(VALUES, flags.iloc[::-1, ::-1])[0]) == WAS_SET
    with pytest.raises(pt.InputError, match="3 rows"):
        encode_table(VALUES, flags[:3])


def test_condition_labels():
    frame = VALUES.assign(line=["WT", "mek_ko", "Double", "p38i"])
    meanings = {"WT": None, "Mek_KO": "Mek", "Double": ["Raf", "Mek"], "p38i": "p38+"}
    table, _ = encode_table(frame, "line", conditions=meanings)
    assert was_set(table) == WAS_SET
    assert table.conditions.labels == ("WT", "Mek_KO", "Double", "p38i")
    with pytest.raises(pt.InputError, match="'Dubble' in row 3 of column 'line'; did you mean 'Double'"):
        encode_table(frame.replace("Double", "Dubble"), "line", conditions=meanings)


def test_numbers_count_the_files_own_columns():
    table, _ = encode_table(VALUES.assign(set=[0, 2, 0, 3]), "set", variables=["p38+", "Mek"])
    assert was_set(table) == [[False, False], [False, True], [False, False], [True, False]]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["", "Mekk", "", ""], "'Mekk' in row 2 of column 'set'; did you mean 'Mek'"),
        (["", "Mek KO", "", ""], "cell 'Mek KO' labels a condition"),
        ([0, 0, 4, 0], "target 4 in row 3"),
        ([0, 9, 0, 0], "target 9 in row 2"),
    ],
)
def test_bad_targets_are_named(targets, message):
    with pytest.raises(pt.InputError, match=message):
        encode_table(VALUES.assign(set=targets), "set")


def test_names_that_differ_only_in_case_are_never_guessed():
    frame = pd.DataFrame({"ab": [0, 1], "AB": [1, 0]})
    assert was_set(encode_table(frame.assign(set=["AB", "ab"]), "set")[0]) == [[False, True], [True, False]]
    with pytest.raises(pt.InputError, match="'Ab'"):
        encode_table(frame.assign(set=["Ab", ""]), "set")


def test_doubtful_readings_get_a_note():
    _, report = encode_table(VALUES.assign(level=["low", "-", "high", "low"], treated=[0, 1, 0, 1]), "treated")
    assert "'-' is a state" in report.notes[0]
    assert "number of column 'Raf'" in report.notes[1]
    assert not encode_table(VALUES.assign(sign=["+", "-"] * 2, set=[0, 1, 2, 0]), "set")[1].notes


def test_states():
    frame = pd.DataFrame(
        {
            "holed": [0.0, 1.0, np.nan, 1.0],
            "level": ["None", "Low", "", "High"],
            "typed": ["High", "high", "High", "low"],
            "genotype": ["AA", "Aa", "aa", "AA"],
            "declared": pd.Categorical(["b", "b", "a", "a"], ["b", "unseen", "a"]),
            "empty": [None] * 4,
        }
    )
    table, report = encode_table(frame, None)
    expected = (0, 1), ("High", "Low", "None"), ("High", "low"), ("AA", "Aa", "aa"), ("b", "unseen", "a")
    assert repr(tuple(each.states for each in table.domains)) == repr(expected)
    assert table.missing_counts.sum() == 2
    assert "'high'" in report.notes[0]
    assert "'empty'" in report.notes[1]


@pytest.mark.parametrize(
    ("column", "bins", "message"),
    [
        (range(60), None, "'odd' looks like an identifier"),
        (range(60), 3, "'odd' looks like an identifier"),
        ([f"well {number}" for number in range(60)], None, "'odd' looks like an identifier"),
        ([*map(str, np.linspace(0, 1, 59)), "n.d."], 3, "row 60 of column 'odd' holds 'n.d.'"),
        (["mg", *"012" * 19, "1", "2"], None, "row 1 of column 'odd' holds 'mg'"),
        ([1.0, np.inf] * 30, None, "row 2 of column 'odd' is infinite"),
        (np.linspace(0, 1, 60), {"odd": [2, 1]}, "rising order"),
    ],
)
def test_columns_that_cannot_be_read_are_refused_by_name(column, bins, message):
    with pytest.raises(pt.InputError, match=message):
        encode_table(pd.DataFrame({"fine": [0, 1] * 30, "odd": column}), None, bins=bins)


def test_bins_fill_equally_and_their_labels_are_true():
    level = np.random.default_rng(0).lognormal(size=300)
    frame = pd.DataFrame({"level": level, "flag": [0, 1] * 150, "mostly_zero": np.where(level > 3, level, 0)})
    table, report = encode_table(frame, None, bins=3)
    low, high = report.bins["level"].cuts
    assert report.bins["level"].states == (f"up to {low}", f"{low} to {high}", f"above {high}")
    assert np.bincount((level > low) * 1 + (level > high)).tolist() == [100, 100, 100]
    assert table.columns[0].tolist() == level.tolist()
    assert (table.domains[1].states, report.bins["mostly_zero"].states) == ((0, 1), ("up to 0", "above 0"))
    assert encode_table(frame, None, bins={"level": [1], "*": 3})[1].bins["level"].states == ("up to 1", "above 1")


def test_limits():
    with pytest.raises(pt.LimitError, match="1,001 variables"):
        encode_table(pd.DataFrame(np.zeros((2, 1001))), None)
    with pytest.raises(pt.LimitError, match="'word' has 101 states"):
        encode_table(pd.DataFrame({"word": [f"w{number}" for number in range(101)] * 3}), None)


@pytest.mark.parametrize("code", [-99, -999.9, 9999])
def test_a_code_for_a_missing_number_is_missing_unless_it_was_set(code):
    numbers = np.random.default_rng(0).normal(size=(200, 2))
    numbers[:15, 0] = code
    table = pd.DataFrame(numbers, columns=["x", "y"]).assign(target=["x"] * 5 + [""] * 195)
    data, reading = encode_table(table, "target")
    assert data.missing_counts.tolist() == [10, 0]
    assert data.columns[0][:5].tolist() == [code] * 5
    assert reading.notes == (f"In 'x', {code} was read as missing, in 10 of the cells.",)


def test_nines_among_numbers_like_them_are_kept():
    table = pd.DataFrame({"x": np.append(np.linspace(0.5, 900, 60), 999), "y": np.append(np.linspace(0, 5, 60), 99)})
    assert not encode_table(table, None)[0].missing_counts.any()
