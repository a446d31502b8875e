import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.tables import reading
from ppltrees.tables.writing import table_text, write_table

CLEAN = "größe,dose,level,target\n1,0.5,None,\n0,1.5,Low,dose\n,2.5,High,größe\n1,0.5,Low,\n"


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return pt.read_table(path)

    return run


def test_types_follow_the_cells_and_none_is_a_state(read):
    frame = read(CLEAN)
    assert frame["größe"].dtype == "Int64"
    assert frame["größe"].dropna().tolist() == [1, 0, 1]
    assert frame["dose"].tolist() == [0.5, 1.5, 2.5, 0.5]
    assert frame["level"].tolist() == ["None", "Low", "High", "Low"]
    assert frame["target"].isna().tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Plate 7\n" + CLEAN,
        "Plate 7,,,\n,,,\n" + CLEAN,
        "Plate 7, run in May\nby the night shift\n\n" + CLEAN,
        "# exported, unedited\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n"),
        "," + CLEAN.replace("\n", "\n,"),
        CLEAN.replace(",\n", "\n"),
        CLEAN.replace("ö", "o\u0308"),
        CLEAN.replace("\n,", "\nNA,").replace("\n1,", "\n1.0,"),
        CLEAN.replace("dose\n", "dose\ngröße,dose,level,target\n"),
        CLEAN.rstrip("\n"),
    ],
)
def test_files_as_people_save_them(read, content):
    pd.testing.assert_frame_equal(read(content), read(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n1,2,3\n4,5\n", "line 3 .* column 'c'"),
        ("a,b\n1,2\n3,4,5\n", "line 3 .* past column 'b'"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 .* past column 'b'"),
        ('a,b\n1,"2\n3,4\n5,6\n', "line 2 .* quote"),
        ("a,b,a\n1,2,3\n", "'a' twice"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_damage_is_named(read, content, message):
    with pytest.raises(pt.InputError, match=message):
        read(content)


def test_codes_lists_and_flags_stay_text(read):
    frame = read('code,list,flag\n007,"1,2",TRUE\n7,3,FALSE\n')
    assert frame.to_dict("list") == {"code": ["007", "7"], "list": ["1,2", "3"], "flag": ["TRUE", "FALSE"]}


def test_dots_group_thousands_beside_decimal_commas(read):
    assert read("a;b;c\n1;1.450;1,5\n0;686;0,5\n")["b"].tolist() == [1450, 686]
    assert read("a;b\n1;1.450,5\n0;686\n")["b"].tolist() == [1450.5, 686]
    assert read("a,b\n1,1.450\n0,686\n")["b"].tolist() == [1.45, 686]
    with pytest.raises(pt.InputError, match="column 'b'.* 1.450 may mark"):
        read("a;b\n1;1.450\n0;686\n")


def test_one_column_and_space_separated(read):
    assert read("wet grass\nvery wet\ndry\n").to_dict("list") == {"wet grass": ["very wet", "dry"]}
    assert read('"a" "b"\n1 2\n3 4\n').to_dict("list") == {"a": [1, 3], "b": [2, 4]}


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10)
    with pytest.raises(pt.LimitError):
        read(CLEAN)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz"])
def test_written_text_is_inert_and_comes_back(tmp_path, name):
    awkward = ["=1+1", "+", "-x", "@sum", "'=quoted", "NA", 'a "b", c;', "two\nlines", "None"]
    frame = pd.DataFrame({"=name": awkward, "number": np.arange(9) - 4})
    write_table(frame, tmp_path / name)
    assert pt.read_table(tmp_path / name).to_dict("list") == frame.to_dict("list")
    assert not [line for line in table_text(frame).splitlines() if line[0] in "=+-@"]
