from datetime import UTC, date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from mcrl.core.errors import McrlError
from mcrl.logs import read_log


def backwards(steps):
    """A log that holds the steps in reverse, with rewards 0, 1, ... in their true order."""
    rows = [f'1,"{step}",{reward}\n' for reward, step in enumerate(steps)]
    return "episode,step,reward\n" + "".join(reversed(rows))


@pytest.mark.parametrize(
    "steps",
    [
        ["-1", "2", "10", "100000"],
        ["0.5", "2", "1e1"],
        ["1700000000000000001", "1700000000000000002"],
        ["2024-01-31", "2024-02-01 00:00:01", "2024-02-01T09:30"],
        ["2024-02-01 09:00:00.000000001", "2024-02-01T09:00:00.5", "2024-02-01 09:00:01"],
        ["2024-02-01T12:00:00+05:30", "2024-02-01 07:00:00Z", "2024-02-01T03:00:00-0500"],
        ["2024-02-01 12:00 +05:30", "2024-02-01 07:00 UTC", "2024-02-01 03:45 -03:30"],
        ["2024/1/9", "2024/1/10"],
        ["02/01/2024", "13/01/2024", "01/02/2024"],
        ["01/02/2024", "01/13/2024", "02/01/2024"],
        ["31.12.99 23:59", "1.1.00 0:00"],
        ["1/13/2024 12:05 AM", "1/13/2024 9:00 AM", "1/13/2024 12:00 PM", "1/13/2024 1:00:00 pm"],
        ["31-Jan-24", "1 February 2024", "Mar 2, 2024 9:00"],
        ["9:05", "10:00:01"],
    ],
    ids=lambda steps: steps[0],
)
def test_steps_written_as_text(write, episodes_of, steps):
    assert episodes_of(write(backwards(steps))) == [list(range(len(steps)))]


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        (["01/02/2024", "03/03/2024"], "'01/02/2024' is ambiguous"),
        (["01/13/2024", "13/01/2024"], "is not a date without a time zone, day first"),
        (["2024-02-01 09:00:00", "2024-02-01 10:00:00Z"], "is not a date with a time zone"),
        (["2024-02-01 09:00:00Z", "2024-02-01 10:00:00"], "is not a date without a time zone"),
        (["2024-02-30", "2024-02-01"], "is not a date"),
        (["2024-02-01 25:00", "2024-02-01"], "is not a date"),
        (["9999-12-31 00:00:00", "2024-02-01 00:00:00"], "is not a date"),
        (["3", "2024-02-01"], "is not a date"),
        (["2024-02-01 10:00+01:00", "2024-02-01 09:00Z"], "the step is repeated"),
    ],
)
def test_steps_without_a_sure_order(write, episodes_of, steps, problem):
    with pytest.raises(McrlError, match=f"row 3, column 'step': .*{problem}"):
        episodes_of(write(backwards(steps)))


def test_a_late_date_settles_the_order_for_every_part(write, episodes_of, tiny_parts):
    rows = "".join(f"{id},02/01/2024,0\n{id},01/02/2024,1\n" for id in range(20))
    early = write(f"episode,step,reward\n{rows}", "a.csv")
    for telling, order in [("13/01/2024", [0, 1]), ("01/13/2024", [1, 0])]:
        late = write(f"episode,step,reward\nz,{telling},9\n", "b.csv")
        assert episodes_of([early, late]) == [order] * 20 + [[9]]


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize(
    "start",
    [date(2024, 1, 31), datetime(2024, 1, 31), datetime(2024, 1, 31, tzinfo=UTC), timedelta()],
)
def test_typed_times(episodes_of, make, start):
    frame = make({"episode": [1, 1], "step": [start + timedelta(days=1), start], "reward": [1, 0]})
    assert episodes_of(frame) == [[0, 1]]


def test_typed_and_written_times_stand_side_by_side(tmp_path, write, episodes_of):
    typed = pl.DataFrame({"episode": 1, "step": [datetime(2024, 2, 1, 9)], "reward": 1})
    typed.write_parquet(tmp_path / "a.parquet")
    write("episode,step,reward\n1,2024-02-01 10:00,2\n1,2024-02-01 08:00,0\n", "b.csv")
    assert episodes_of(tmp_path) == [[0, 1, 2]]


def test_excel_dates_and_flags(tmp_path, episodes_of):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "d/m/yy h:mm"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Episode", "Step", "Reward", "Terminated"])
        sheet.write_row(1, 0, [1, datetime(2024, 2, 1, 9), 1, True])
        sheet.write_row(2, 0, [1, datetime(2024, 1, 2), 0, False])
    assert episodes_of(tmp_path / "log.xlsx") == [[0, 1]]


@pytest.mark.parametrize(
    ("steps", "numbers"),
    [
        ([2, 1], [1, 2]),
        ([2.0, 1.0], [1, 2]),
        ([2.5, 1.0], None),
        ([date(2024, 1, 2), date(2024, 1, 1)], None),
        (None, None),
    ],
)
def test_the_logs_own_step_numbers(any_form, steps, numbers):
    columns = {"episode": [1, 1], "reward": [0, 0]} | ({"step": steps} if steps else {})
    with read_log(any_form(columns)).parts() as (part,):
        found = part.load().logged_steps()
    assert found is None if numbers is None else (found.tolist(), found.dtype) == (numbers, "i8")
