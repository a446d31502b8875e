from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.tables import sources
from ppltrees.tables.writing import table_text, write_table

INPUTS = Path(__file__).parent / "inputs"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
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
        ("a,b\nmg,s\n1,2\n3,4\n", "'mg', 's' above numbers"),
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


def test_other_marks_for_thousands_and_a_spreadsheets_errors(read):
    assert read('a,b\n"1,234.5",1 200\n0.5,#DIV/0!\n').fillna(0).to_dict("list") == {"a": [1234.5, 0.5], "b": [1200, 0]}
    assert read("a;b\n1\xa0234,5;1\n0,5;2\n")["a"].tolist() == [1234.5, 0.5]


def test_one_column_and_space_separated(read):
    assert read("wet grass\nvery wet\ndry\n").to_dict("list") == {"wet grass": ["very wet", "dry"]}
    assert read('"a" "b"\n1 2\n3 4\n').to_dict("list") == {"a": [1, 3], "b": [2, 4]}


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 10)
    with pytest.raises(pt.LimitError):
        read(CLEAN)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.xlsx", "out.parquet"])
def test_written_text_is_inert_and_comes_back(tmp_path, name):
    awkward = ["=1+1", "+", "-x", "@sum", "'=quoted", "NA", 'a "b", c;', "two\nlines", "None"]
    frame = pd.DataFrame({"=name": awkward, "number": np.arange(9) - 4})
    write_table(frame, tmp_path / name)
    assert pt.read_table(tmp_path / name).to_dict("list") == frame.to_dict("list")
    assert not [line for line in table_text(frame).splitlines() if line[0] in "=+-@"]


def test_a_header_that_looks_like_data_costs_no_other_row(read):
    rows = np.random.default_rng(0).integers(2, size=(2000, 2))
    with pytest.warns(UserWarning, match="header .* seems to be missing"):
        assert read(pd.DataFrame(rows).to_csv(index=False)).to_numpy().tolist() == rows.tolist()
    for content, count in (
        ((INPUTS / "no-header.csv").read_text(), 11),
        ("1.5,0.2\n2.5,3\n", 1),
        ("x,u\nx,v\ny,u\nx,u\n", 3),
    ):
        with pytest.warns(UserWarning, match="header .* seems to be missing"):
            assert len(read(content)) == count
    assert list(read("2019,2020\n1,2\n")) == ["2019", "2020"]


def test_tetrads_stars_and_the_row_names_of_r():
    assert pt.read_table(INPUTS / "star-missing.tsv").isna().sum().tolist() == [8, 8, 0]
    assert pt.read_table(INPUTS / "r-write-table.txt").to_dict("list") == {"A": [0, 1, 0, 1], "B": [0, 1, 0, 0]}


@pytest.mark.parametrize("last", ["Total,3,9", ",3,9", "Mean:,0.5,1.5", "alle,3,9"])
def test_a_row_of_totals_is_named_and_left_out(read, last):
    table = "site,a,b\n" + "x,0,1\ny,1,2\n" * 3
    with pytest.warns(UserWarning, match=f"holds totals: .*'{last[-1] if last[-1] == '9' else '1.5'}'"):
        pd.testing.assert_frame_equal(read(table + last), read(table))
    assert len(read(table + "x,3,9")) == len(read(table + "z,3,8")) == 7


def test_a_variable_called_na_can_be_a_target(read):
    frame = read("NA,K,target\n1,NA,NA\nNA,2,K\n3,4,\n")
    assert (frame["target"].fillna("").tolist(), frame.isna().sum().tolist()) == (["NA", "K", ""], [1, 1, 1])


def test_a_workbook_with_titles_and_several_sheets(read, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="empty")
        pd.DataFrame({"note": ["read me"]}).to_excel(book, sheet_name="notes", index=False)
        read(CLEAN).to_excel(book, sheet_name="Plate 7", index=False, startrow=2, startcol=1)
        book.sheets["Plate 7"]["A1"] = "Run in May"
    for sheet in ("plate 7", 3, "3"):
        pd.testing.assert_frame_equal(pt.read_table(path, sheet), read(CLEAN))
    with pytest.warns(UserWarning, match="Read sheet 'notes'.*For 'Plate 7'"):
        assert list(pt.read_table(path)) == ["note"]
    for sheet, message in (("plate 8", "did you mean 'Plate 7'"), (0, "count from 1")):
        with pytest.raises(pt.InputError, match=message):
            pt.read_table(path, sheet)


def test_text_in_a_workbook_is_no_formula(tmp_path):
    import openpyxl

    write_table(pd.DataFrame({"flag": ["=1+1", "-O2"]}), tmp_path / "sheet.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "sheet.xlsx").active.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("-O2", "s")]


@pytest.mark.parametrize("name", ["cut.xlsx", "cut.parquet"])
def test_a_damaged_or_absent_file_gets_one_line(read, tmp_path, name):
    with pytest.raises(pt.InputError, match="No such file"):
        pt.read_table(tmp_path / name)
    write_table(read(CLEAN), tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(pt.InputError, match="not a whole"):
        pt.read_table(tmp_path / name)
