"""All the data in what the user named is read, or the run is refused."""

import bz2
import gzip
import json
import lzma
import zlib

import polars as pl
import pyarrow
import pytest

import mcrl
from mcrl import McrlError, read_log
from mcrl.logs import limits, read_table

HEADER = ["episode", "reward"]


def value(source, **options):
    return mcrl.predict(read_log(source, **options)).value


def notes(source, **options):
    return " ".join(mcrl.predict(read_log(source, **options)).notes)


def day(number):
    return f"episode,reward\n{number}00,{number}\n"


@pytest.mark.parametrize(
    "above",
    [
        "episode,reward\n1,0\n2,0\n3,0",
        "episode,reward\nann,0",
        "episode;reward\n1;0",
        "Report\n\nEpisode,Reward\n1,0\n",
        "reward\n0\n0",
        "id,r\n1,0\n2,0",
        "1,0,s",
        "ann,0,s",
    ],
)
def test_rows_above_the_header_do_not_pass_for_a_title(write, workbook, above):
    text = f"{above}\nepisode,reward,state\n4,9,s\nbob,9,s\n"
    sources = [write(text)]
    if ";" not in text:
        sources.append(workbook(Log=[line.split(",") for line in text.splitlines()]))
    for source in sources:
        with pytest.raises(McrlError, match=r"row \d: the row looks like part of a table"):
            value(source)


def test_nor_do_those_of_a_policy(write):
    path = write("state,action\nidle,go\nstate,action,probability\nnew,go,1\n")
    with pytest.raises(McrlError, match="row 1: the row looks like part of a table"):
        read_table(path, expected=["state", "action", "probability"])


@pytest.mark.parametrize(
    "above",
    [
        "Rewards, by episode",
        "Exported,2024-02-01\nRows,2\n",
        "Reward,in dollars\nEpisode,one customer",
        "# episode,reward\n# 1,2",
        "2024",
        "Revenue: 1,234,567",
        "Episode,Reward",
    ],
)
def test_a_true_title_is_skipped_and_said_to_be(write, above):
    path = write(f"{above}\nepisode,reward,state\n1,9,s\n2,7,s\n")
    assert value(path) == 8
    assert f"The header is on row {above.count(chr(10)) + 2}" in notes(path)


@pytest.mark.parametrize(
    "other",
    [[[*HEADER, "state"], [2, 9, "s"]], [HEADER, [2, 9]], [["reward"], [9]], [[2, 9], [3, 9]]],
)
def test_a_second_sheet_of_the_log_is_not_skipped(workbook, other):
    with pytest.raises(McrlError, match=r"several sheets: 'May', 'June'.*sheets=NAME"):
        value(workbook(May=[HEADER, [1, 1]], June=other))


def test_sheets_can_be_named(workbook, write):
    path = workbook(May=[HEADER, [7, 1]], June=[[*HEADER, "note"], [8, 9, "x"]], July=[HEADER])
    assert value(path, sheets=["May", "June"]) == 5
    assert value(read_log(path, sheets=["May"]), sheets=["June"]) == 9
    assert "2 rows from 2 sheets of 1 file" in notes(path, sheets=["May", "June"])
    assert "not read: 'June', 'July'" in notes(path, sheets="May")
    with pytest.raises(McrlError, match=r"no sheet 'Mai'\. Its sheets are 'May', 'June', 'July'"):
        value(path, sheets=["Mai"])
    with pytest.raises(McrlError, match="sheets does not apply"):
        value(write(day(1)), sheets=["May"])


def test_sheets_of_notes_and_rules_need_no_option(workbook):
    path = workbook(
        Notes=[["Column", "Meaning"], ["reward", "dollars"], ["state", "segment"]],
        Rule=[["state", "action"], ["s", "go"]],
        Log=[[*HEADER, "state", "action"], [1, 4, "s", "go"]],
    )
    assert value(path) == 4
    assert "sheet 'Log'" in notes(path)


def test_a_folder_of_every_format(tmp_path, write):
    packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zz": zlib.compress}
    packers["zst"] = lambda data: pyarrow.compress(data, "zstd", asbytes=True)
    for number, (extension, pack) in enumerate(packers.items(), 1):
        write(pack(day(number).encode()), f"day{number}.csv.{extension}")
    write('[{"episode": 600, "reward": 6}]', "day6.json")
    write(bz2.compress(b'{"episode": 700, "reward": 7}'), "day7.jsonl.bz2")
    write("About these files", "README.md")
    assert value(tmp_path) == value(tmp_path / "day*") == 4
    assert "Read 7 rows from 7 files (day1.csv.gz, " in notes(tmp_path)


@pytest.mark.parametrize(
    "name", ["day2.csv.zip", "day2.feather", "day2.xls", "log.csv.1", "part-0"]
)
def test_a_file_that_cannot_be_read_is_not_passed_over(tmp_path, write, name):
    write(day(1), "day1.csv")
    write(day(2), f"more/{name}")
    for source in (tmp_path, tmp_path / "*", tmp_path / "**"):
        with pytest.raises(McrlError, match=f"{name}, which may hold rows but cannot be read"):
            value(source)
    assert value(tmp_path / "*.csv") == 1


def test_nor_is_a_broken_link(tmp_path, write):
    write(day(1), "day1.csv")
    (tmp_path / "day2.csv").symlink_to(tmp_path / "gone.csv")
    with pytest.raises(McrlError, match=r"day2\.csv: there is no such file"):
        value(tmp_path)


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_that_was_cut_off(write, extension):
    data = "".join(["episode,reward\n", *(f"{n},{n * n % 997}\n" for n in range(5000))]).encode()
    packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    packed = packers.get(extension, lambda _: pyarrow.compress(data, "zstd", asbytes=True))(data)
    with pytest.raises(McrlError, match="Cannot read"):
        value(write(packed[:-200], f"log.csv.{extension}"))


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_a_table_that_keeps_superseded_rows(tmp_path, write, record, kind):
    write("{}", record)
    (tmp_path / "data").mkdir()
    pl.DataFrame({"episode": [1], "reward": [1]}).write_parquet(tmp_path / "data/0.parquet")
    for source in (tmp_path, tmp_path / "data", tmp_path / "**/*.parquet"):
        with pytest.raises(McrlError, match=f"{kind} table, whose files also hold rows"):
            value(source)


@pytest.mark.parametrize("pattern", ["", "**/*.csv", "**", "*"])
def test_what_spark_leaves_behind(tmp_path, write, pattern):
    write("", "part-00000.csv")
    write(day(1), "part-00001.csv")
    write(gzip.compress(b"\n"), "part-00002.csv.gz")
    write(day(9), "_temporary/0/part-00001.csv")
    write("", "_SUCCESS")
    assert value(tmp_path / pattern) == 1
    assert "Passed over as empty: " in notes(tmp_path / pattern)
    assert value(tmp_path / "_temporary/**/*.csv") == value(tmp_path / "_t*/0/*.csv") == 9


@pytest.mark.parametrize("extension", ["csv", "parquet", "ndjson"])
def test_folders_are_columns(tmp_path, extension):
    for episode, (ended, part) in enumerate([("true", "3"), ("true", "a%2Fb"), ("false", "3")]):
        folder = tmp_path / f"terminated={ended}" / f"state_1={part}"
        folder.mkdir(parents=True)
        frame = pl.DataFrame({"episode": [episode], "state_0": [0], "reward": [episode]})
        getattr(frame, f"write_{extension}")(folder / f"0.{extension}")
    result = mcrl.predict(read_log(tmp_path))
    assert result.horizon == 1
    assert result.table.select("state_1", "value").rows() == [("3", 1), ("a/b", 1)]
    assert mcrl.predict(read_log(tmp_path / "terminated=true")).horizon is None


def test_a_folder_may_hold_the_id_or_a_blank(tmp_path, write):
    write("reward\n1\n2\n", "episode=a/0.csv")
    write("reward\n5\n", "episode=b/0.csv")
    before = read_log(tmp_path).fingerprint()
    assert value(tmp_path) == 4
    (tmp_path / "episode=b").rename(tmp_path / "episode=__HIVE_DEFAULT_PARTITION__")
    assert read_log(tmp_path).fingerprint() != before
    with pytest.raises(McrlError, match="column 'episode': the cell is blank"):
        value(tmp_path)


@pytest.mark.parametrize("key", ["truncated", "Time_Out"])
@pytest.mark.parametrize("name", ["log.jsonl", "log.json"])
def test_a_key_that_first_appears_late(write, key, name):
    rows = [{"episode": n, "reward": 1} for n in range(20_000)]
    rows += [{"episode": 0, "reward": 1}, {"episode": -1, "reward": 1, key: True}]
    text = json.dumps(rows) if name == "log.json" else "\n".join(map(json.dumps, rows))
    assert len(text) > 2 * limits.HEAD_BYTES
    with pytest.raises(McrlError, match=r"1 of 20,001 episodes .* were cut short"):
        value(write(text, name))


def test_a_late_column_of_a_policy_is_seen(write, tiny_parts):
    text = '{"state": 1, "action": 1}\n' * 50 + '{"state": 2, "action": 1, "odd": "x"}'
    assert read_table(write(text, "policy.jsonl")).texts("odd") == [(50, "x")]


@pytest.mark.parametrize(
    "text",
    [
        '{"episode": 1, "reward": 2}\n{"episode": 2, "reward": 4}\n',
        '[{"episode": 1, "reward": 2}, {"episode": 2, "reward": 4}]',
        '\ufeff[\n {"episode": 1,\n  "reward": 2},\n {"episode": 2, "reward": 4}\n]\n',
        '{\n"episode": 1, "reward": 2\n}\n{\n"episode": 2, "reward": 4\n}',
        '{"episode": 1, "reward": 2, "loss": NaN}\n{"episode": 2, "reward": 4, "q": [-Infinity]}',
        '{"episode": [1, 1, 2], "reward": [1, 1, 4]}',
    ],
)
def test_json_as_it_is_written(write, text):
    assert value(write(text, "log.json")) == 3


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"episode": 1, "reward": NaN}', "row 1, column 'reward': the cell is blank"),
        ('[{"episode": 1, "reward": Infinity}]', "row 1, column 'reward': .* not a finite number"),
        ('[{"episode": 1, "reward": 1}, 3]', "row 2: the row is not a JSON object"),
        ('[{"episode": 1, "reward": 1},\n{', "not valid JSON.*line 2"),
        ("[" * 9999, "nest deeper"),
        ("[]", "is empty"),
    ],
    ids=range(6),
)
def test_json_that_is_refused(write, text, problem):
    with pytest.raises(McrlError, match=problem):
        value(write(text, "log.json"))


def test_a_json_array_has_a_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "JSON_DOCUMENT_BYTES", 10)
    with pytest.raises(McrlError, match="Write it as JSON Lines"):
        value(write('[{"episode": 1, "reward": 1}]', "log.json"))


@pytest.fixture(params=["jsonl", "json", "parquet", "csv", "polars", "pandas"])
def with_lists(request, tmp_path):
    def with_lists(columns):
        frame, path = pl.DataFrame(columns), tmp_path / f"log.{request.param}"
        if request.param == "csv":
            pl.DataFrame({k: list(map(str, v)) for k, v in columns.items()}).write_csv(path)
        elif request.param in ("polars", "pandas"):
            return frame if request.param == "polars" else frame.to_pandas()
        else:
            getattr(frame, f"write_{request.param.replace('jsonl', 'ndjson')}")(path)
        return path

    return with_lists


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"episode": ["x", "y"], "terminated": [True, True]},
        {"episode": [[1, 1], [2]], "step": [[0, 1], [0]], "done": [[False, True], [True]]},
        {"state": [[[0, 1], [1, 1], [2, 1]], [[0, 1], [5, 5]]]},
    ],
)
def test_rows_that_hold_whole_episodes(with_lists, episodes_of, more):
    columns = {"state": [["a", "b"], ["a"]], "action": [[0, 1], [1]], "reward": [[1.0, 2.5], [4.0]]}
    a, b = [(0, 1), (1, 1)] if "state" in more else "ab"
    source = with_lists(columns | more)
    assert episodes_of(source, ["state", "action"]) == [[(a, 0, 1), (b, 1, 2.5)], [(a, 1, 4)]]
    assert value(source) == value(source, one_step=True) == 3.75


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ({"terminated": [[False, True], [False, True]]}, "column 'terminated': .* not as long"),
        ({"reward": [[1], []]}, "column 'reward': the list is empty"),
        ({"episode": [7, 7]}, "the step is repeated"),
        ({"terminated": [True, False]}, "1 of 2 episodes .* cut short"),
    ],
)
def test_lists_that_are_refused(with_lists, more, problem):
    with pytest.raises(McrlError, match=problem):
        value(with_lists({"reward": [[1, 2], [4]]} | more))


def test_an_encoding_can_be_named(write):
    path = write("episode,state,reward\n1,東南,1\n2,南,3\n".encode("shift_jis"))
    result = mcrl.predict(read_log(path, encoding="shift_jis"))
    assert set(result.table["state"]) == {"東南", "南"}
    assert "read as Windows-1252. --encoding names another" in notes(path)
    for encoding, problem in [("ascii", "not text in ascii"), ("zip", "not known")]:
        with pytest.raises(McrlError, match=problem):
            value(path, encoding=encoding)


def test_the_summary_says_what_was_read(write):
    path = write("id,step,click\n1,0,1\n1,1,1\n")
    assert mcrl.predict(read_log(path, columns={"episode": "id", "reward": "click"})).notes == [
        f"Read 2 rows from {path}. Columns: episode=id, step, reward=click.",
        "The log has no terminated column, so its episodes are taken as complete.",
    ]


@pytest.mark.parametrize(
    ("source", "path", "taken"),
    [
        ("logs", "logs/values.csv", True),
        ("logs", "logs/new/../out/values.parquet", True),
        ("logs", "link/values.jsonl", True),
        ("logs", "logs/checkpoint", True),
        ("logs", "logs/_out/values.csv", False),
        ("logs", "logs/plot.png", False),
        ("logs", "logs/saved.run", False),
        ("logs", "logs2/values.csv", False),
        ("logs/*.csv", "logs/values.csv", True),
        ("logs/*.csv", "logs/values.parquet", False),
        ("logs/*.csv", "logs/out/values.csv", False),
        ("**/day*.csv", "other/deep/days.csv", True),
        ("log?", "logs/out/values.csv", True),
        ("logs/day1.csv", "logs/values.csv", False),
        ("logs/day1.csv", "link/day1.csv", True),
    ],
)
def test_which_new_files_would_join_a_log(tmp_path, write, monkeypatch, source, path, taken):
    monkeypatch.chdir(tmp_path)
    write(day(1), "logs/day1.csv")
    log = read_log(source)
    (tmp_path / "link").symlink_to("logs")
    assert log.would_read(path) is taken
    assert not read_log(pl.DataFrame({"reward": [1]})).would_read(path)
