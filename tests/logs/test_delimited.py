import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcrl.core.errors import McrlError
from mcrl.logs import limits, read_table

EXPECTED = ("state", "action", "probability")
CLEAN = "state,action,probability\ncafé,7,0.25\n1.5,007,0.75\n"


def table_of(tmp_path, content, name="policy.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, expected=EXPECTED)


def contents(table):
    state, action, probability = map(table.find, EXPECTED)
    return table.labels(state), table.labels(action), table.numbers(probability).tolist()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": 'The 5" rule, by state\nAction\n\n' + CLEAN,
    "padded title": "New rule,,\n,,\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", '\n\n,,\n  \n"","",""\n'),
    "header spelling": CLEAN.replace("state,action,probability", " STATE ,Ac_tion,Proba bility"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": 'state,"action",probability\n"café", "7" ,"0.25"\n1.5,"007",0.75\n',
    "index column": ",state,action,probability\n0,café,7,0.25\n1,1.5,007,0.75\n",
    "extra column": 'state,action,probability,x\ncafé,7,0.25,"a,\n""b"""\n1.5,007,0.75,\n',
    "percentages": CLEAN.replace("0.25", "25%").replace("0.75", "75.0 %"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    table = table_of(tmp_path, SAVED_AS[form])
    assert contents(table) == (["café", "1.5"], [7, "007"], [0.25, 0.75])


def test_gzip(tmp_path):
    table = table_of(tmp_path, gzip.compress(CLEAN.encode("utf-16")), "policy.csv.gz")
    assert table.labels("state") == ["café", "1.5"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_only_accent_may_come_after_the_head(tmp_path, encoding):
    text = "state,action\n" + "plain,1\n" * 40_000 + "café,2\n"
    table = table_of(tmp_path, text.encode(encoding))
    assert (table.height, table.labels("state")[-1]) == (40_001, "café")


def label_in(tmp_path, text, encoding):
    quoted = text.replace('"', '""')
    return table_of(tmp_path, f'state,action\n"x{quoted}x",1\n'.encode(encoding)).labels("state")[0]


@settings(max_examples=100)
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_taken_for_another_encoding(tmp_path, text, encoding):
    assert label_in(tmp_path, text, encoding) == f"x{text}x"


@given(st.text("abc ,\néüß€“”–ñç", min_size=1))
def test_short_windows_1252(tmp_path, text):
    assert label_in(tmp_path, f"{text}é", "cp1252") == f"x{text}éx"


def test_labels_are_never_merged_by_number_parsing(tmp_path):
    table = table_of(tmp_path, "state\n7\n007\n-7\n+7\n7.0\n1.1\n1.10\nNA\n")
    assert table.labels("state") == [7, "007", -7, "+7", "7.0", "1.1", "1.10", "NA"]


def test_a_comma_in_a_label_stays_where_numbers_have_points(tmp_path):
    table = table_of(tmp_path, "state;action;probability\n13,2;0.5;0.25\n")
    assert table.labels("state") == ["13,2"]


def test_rows_are_numbered_as_an_editor_shows_them(tmp_path):
    table = table_of(tmp_path, 'Title\n\nstate,action\n"a\nb",1\n\nc,2\n')
    assert table.place(0).endswith("policy.csv, row 4")
    assert table.place(1, "action").endswith("policy.csv, row 7, column 'action'")


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        (
            'x,y\n1.234,1\n"1,234.5",1\n"1,234,567",1\n−2,1\n1e3,1',
            [1.234, 1234.5, 1234567, -2, 1e3],
        ),
        ("x;y\n1,234;1\n1.234,5;1\n1 234,5;1\n1,5E-3;1", [1.234, 1234.5, 1234.5, 0.0015]),
        ("x,y\n(2.75),1\n2.75-,1", [-2.75, -2.75]),
        ("x;y\n1,234;0,5", [1.234]),
        ("x;y\n1.234;0.5", [1.234]),
        ('x,y\n"0,125",1', [0.125]),
        ("x\n" + "1\n" * 500 + "0.5", [1] * 500 + [0.5]),
    ],
)
def test_numbers_as_spreadsheets_show_them(tmp_path, content, numbers):
    assert table_of(tmp_path, content).numbers("x").tolist() == numbers


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('x,y\n1,1\n"1,234",1', "'1,234' is ambiguous"),
        ("x;y\n1;1\n1,234;1", "'1,234' is ambiguous"),
        ("x;y\n1;1\n1.234;1", "'1.234' is ambiguous"),
        ("x;y\n0,5;1\n1.234;1", "'1.234' is ambiguous"),
        ("x,y\n1,1\n,1", "the cell is blank"),
        ('x\n1\n""', "the cell is blank"),
        ("x,y\n1,1\nn/a,1", "'n/a' is not a number"),
        ("x,y\n1,1\n1 2,1", "'1 2' is not a number"),
        ("x,y\n1,1\nNaN,1", "'NaN' is not a finite number"),
        ("x,y\n1,1\n1e999,1", "'1e999' is not a finite number"),
    ],
)
def test_a_bad_number_is_refused_with_its_place(tmp_path, content, problem):
    with pytest.raises(McrlError, match=f"policy.csv, row 3, column 'x': {problem}"):
        table_of(tmp_path, content).numbers("x")


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("b,2", "the row has 2 cells, but the header has 3"),
        ("b,2,0,5", "the row has 4 cells, but the header has 3"),
        ('5" nail,2,1', "a quote stands inside a cell"),
        ('"b"c,2,1', "a quote stands inside a cell"),
        ('"b,2,1', "a quote is opened and never closed"),
        pytest.param("b" * 30_000_000 + ",2,1", "the row is longer than the limit", id="long"),
    ],
)
def test_a_malformed_row_is_refused_with_its_number(tmp_path, row, problem):
    with pytest.raises(McrlError, match=f"policy.csv, row 3: {problem}"):
        table_of(tmp_path, f"state,action,probability\na,1,1\n{row}\nc,3,1\n")


def test_two_columns_of_one_name_matter_only_when_asked_for(tmp_path):
    table = table_of(tmp_path, "state,Action,action \n1,2,3\n")
    assert (table.find("State"), table.find("reward")) == ("state", None)
    with pytest.raises(McrlError, match="2 columns that could be 'action'"):
        table.find("action")


def test_a_header_alone_is_a_table_without_rows(tmp_path):
    assert contents(table_of(tmp_path, "state,action,probability")) == ([], [], [])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_chunks_never_split_a_row(tmp_path, monkeypatch, newline):
    monkeypatch.setattr(limits, "HEAD_BYTES", 32)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 37)
    labels = [f"é{newline}{number}" for number in range(40)]
    text = f"state,action{newline}" + "".join(f'"{s}",1{newline * 2}' for s in labels)
    table = table_of(tmp_path, text)
    assert table.labels("state") == labels
    assert table.place(39).endswith(f"row {2 + 3 * 39}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_a_large_file_is_decoded_as_it_streams(tmp_path, tiny_parts, encoding, newline):
    labels = ["é" * number for number in range(1, 60)]
    text = newline.join(["state,action", *(f"{label},1" for label in labels)])
    assert table_of(tmp_path, text.encode(encoding)).labels("state") == labels


def test_a_file_that_changes_its_encoding_is_refused(tmp_path, tiny_parts):
    with pytest.raises(McrlError, match=r"row 102: the text is not UTF-8.*encoding="):
        table_of(tmp_path, ("state,action\n" + "é,1\n" * 100).encode() + "é,1".encode("cp1252"))


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(McrlError, match="10,001 columns"):
        table_of(tmp_path, ",".join(f"c{number}" for number in range(10_001)))
    with pytest.raises(McrlError, match="row 1: the row is longer"):
        table_of(tmp_path, "x" * 600_000)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(McrlError, match="unpacks to more than 100 times"):
        table_of(tmp_path, gzip.compress(b"state\n" + b"1\n" * 500_000), "policy.csv.gz")
    monkeypatch.setattr(limits, "WHOLE_TABLE_ROWS", 1)
    with pytest.raises(McrlError, match="limit of 1 rows"):
        table_of(tmp_path, CLEAN)


ODD = ["", " ", "7", '"7"', '"a,b"', ' "a" ', '""', '"a""b"', 'a"b', '"a"b"c"', '"a\nb"', "\r", '"']


@settings(max_examples=150)
@given(
    rows=st.lists(
        st.lists(st.sampled_from(ODD[:5]) | st.sampled_from(ODD), min_size=2, max_size=4)
    ),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_the_quick_way_lets_nothing_pass_that_the_checks_would_not(tmp_path, rows, newline):
    def outcome():
        try:
            table = table_of(tmp_path, newline.join([",".join(EXPECTED), *map(",".join, rows)]))
        except McrlError as error:
            return str(error)
        return list(map(table.texts, EXPECTED)), list(map(table.place, range(table.height)))

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mcrl.logs.delimited._has_plain_quotes", lambda *_: False)
        assert quick == outcome()
