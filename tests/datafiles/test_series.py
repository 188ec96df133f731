import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from learnwindow.datafiles.series import read_series

Y = np.random.default_rng(0).normal(size=60).round(4)
HOURS = pd.date_range("1999-12-30 20:00", periods=60, freq="h")
DAYS = pd.date_range("1999-12-01", periods=60)
MONTHS = pd.date_range("1997-01-01", periods=60, freq="MS")
QUARTERS = pd.date_range("1990-01-01", periods=60, freq="QS")


@pytest.fixture
def read(tmp_path):
    def write_and_read(columns, /, rows=slice(None), **options):
        pd.DataFrame({**columns, "y": columns.get("y", Y)}).iloc[rows].to_csv(tmp_path / "a.csv", index=False)
        return read_series(tmp_path / "a.csv", "Y", **options)

    return write_and_read


def said(series):
    return " ".join(series.notes)


CLOCKS = {
    **{form: {"when": DAYS.strftime(form)} for form in (
        "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%A, %B %d, %Y",
        "%b-%d-%Y",
    )},
    **{form: {"when": HOURS.strftime(form)} for form in (
        "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S", "%Y-%m-%d %H:%M CET",
    )},
    **{f"monthly {form}": {"when": MONTHS.strftime(form)} for form in ("%Y-%m", "%b %Y", "%Y-%b", "%b-%y", "%m/%Y")},
    "month ends": {"when": MONTHS + pd.offsets.MonthEnd()},
    "months in London": {"when": MONTHS.tz_localize("Europe/London")},
    "quarters": {"when": QUARTERS.to_period("Q")},
    "daylight saving": {"when": pd.date_range("2023-10-28", periods=60, freq="h", tz="Europe/Berlin")},
    "date and time": {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H:%M:%S")},
    "date and hour": {"dteday": HOURS.date, "hr": HOURS.hour + 1},
    "parts": {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour},
    "year and month": {"Year": MONTHS.year, "Month": MONTHS.month},
    "year and quarter": {"year": QUARTERS.year, "quarter": QUARTERS.quarter},
    "day of year": {"year": DAYS.year, "doy": DAYS.day_of_year},
    "years": {"YEAR": np.arange(1700, 1760)},
    "packed": {"date": DAYS.strftime("%Y%m%d")},
    "spreadsheet serial": {"date": (MONTHS - pd.Timestamp("1899-12-30")).days},
    "unix": {"timestamp": HOURS.as_unit("ms").asi8},
    **{f"packed {form}": {"date": DAYS.strftime(form)} for form in ("%d%m%Y", "%m%d%Y", "%d%m%y")},
    "packed hours": {"date": HOURS.strftime("%Y%m%d%H")},
    "across the pivot of two-digit years": {"when": (MONTHS - pd.DateOffset(years=30)).strftime("%b-%y")},
    "month names": {"Year": MONTHS.year, "Month": MONTHS.strftime("%B")},
    "quarter names": {"year": QUARTERS.year, "quarter": [f"Q{q}" for q in QUARTERS.quarter]},
    "year and week": {"year": 2021 + np.arange(60) // 52, "week": 1 + np.arange(60) % 52},
    "seconds": {"time (s)": np.arange(60) * 0.1},
}  # fmt: skip


@pytest.mark.parametrize("name", CLOCKS)
def test_rows_are_sorted_and_gaps_filled_however_time_is_written(read, name):
    rows = [*range(30, 60), *range(20), 5, *range(22, 30)]
    series = read(CLOCKS[name], rows)
    assert series.columns == ("y",)
    assert_array_equal(series.values[:, 0], np.where(np.isin(np.arange(60), [20, 21]), np.nan, Y))
    for remark in ("out of time order, first at line 32", "1 duplicate row", "1 gap in time, of 2 steps"):
        assert remark in said(series)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_typed_dates(tmp_path, suffix):
    frame, path = pd.DataFrame({"y": Y}, index=HOURS)[::-1], tmp_path / f"a.{suffix}"
    frame.to_parquet(path) if suffix == "parquet" else frame.to_excel(path)
    series = read_series(path, "y")
    assert_array_equal(series.values[:, 0], Y)
    assert series.notes == ("The rows ran from newest to oldest, and were reversed.",)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_regular_steps_tell_day_from_month(read, form):
    series = read({"when": MONTHS.strftime(form)})
    assert_array_equal(series.values[:, 0], Y)
    assert series.notes == ()


def test_dates_in_doubt_are_refused(read):
    with pytest.raises(ValueError, match=r"line 2, column 'when': '01/02/2024' could be 2024-0.-0. or 2024"):
        read({"when": ["01/02/2024", "05/01/2024", "03/07/2024", "09/04/2024"], "y": Y[:4]})
    with pytest.raises(ValueError, match=r"line 3, column 'when': '2024-02-30' is not a date"):
        read({"when": ["2024-02-28", "2024-02-30", "2024-03-01"], "y": Y[:3]})


@pytest.mark.parametrize(
    ("when", "remark"),
    [
        (pd.bdate_range("2024-01-01", periods=60), "too much to fill, so a lag counts rows"),
        (pd.to_datetime(np.cumsum(np.abs(Y) * 1000).round(), unit="s"), "unevenly spaced"),
        (HOURS.date, "Many rows share a time"),
        (["2024-01-01"] * 60, "No dates or times were found"),
    ],
    ids=["trading days", "events", "coarse", "constant"],
)
def test_rows_stand_where_no_even_grid_fits(read, when, remark):
    series = read({"when": when})
    assert_array_equal(series.values[:, 0], Y)
    assert remark in said(series)


def test_several_series_in_one_file_are_refused(read):
    with pytest.raises(ValueError, match=r"2, told apart by 'city', each over 'when'.*where 'city' is 'a'"):
        read({"when": DAYS[:30].repeat(2), "city": ["a", "b"] * 30})
    with pytest.raises(ValueError, match="line 2 and line 32 are both at 1999-12-01"):
        read({"when": DAYS[:30].append(DAYS[:30])})


def test_a_repeated_or_missing_time_is_left_out(read):
    when = DAYS.to_series().reset_index(drop=True)
    when[10], when[20] = when[9], pd.NaT
    series = read({"when": when})
    assert_array_equal(series.values[:, 0], np.where(np.isin(np.arange(60), [10, 20]), np.nan, Y))
    assert "other values, first line 12 (1999-12-10)" in said(series)
    assert "no valid time, first line 22" in said(series)


def test_each_column_is_used_or_skipped_with_a_reason(read):
    columns = {"No": np.arange(60), "when": HOURS, "hour": HOURS.hour, "k": 3, "city": "Köln", "void": None}
    series = read(columns | {"time": Y**2, "flawed": ["about 1", *Y[1:]], "=1+1": -Y})
    assert series.columns == ("y", "time", "=1+1")
    assert_array_equal(series.values[:, 2], -Y)
    assert series.skipped == {
        "No": "a row counter",
        "when": "dates or times",
        "hour": "part of the date",
        "k": "constant",
        "city": "text, not numbers",
        "void": "no values",
        "flawed": "line 2, column 'flawed': 'about 1' is not a number: correct it, or leave the cell empty",
    }


def test_columns_can_be_chosen(read):
    series = read({"hour": HOURS.hour, "x": -Y}, columns=["HOUR", "y"])
    assert (series.columns, series.skipped) == (("y", "hour"), {"x": "not among the columns asked for"})
    with pytest.raises(ValueError, match="line 2, column 'city': 'Köln' is not a number"):
        read({"city": "Köln"}, columns=["city"])


def test_a_wide_file_uses_its_first_columns(read):
    series = read({f"x{index}": Y + index for index in range(40)})
    assert len(series.columns) == 32
    assert list(series.skipped) == [f"x{index}" for index in range(31, 40)]


def test_codes_for_missing_values_count_only_far_from_the_data(read):
    y, x = Y.copy(), Y * 1000
    y[[0, 5, 6]], x[5] = [np.nan, -9999, np.inf], -999
    series = read({"y": y, "x": x})
    assert_array_equal(np.argwhere(np.isnan(series.values)), [[4, 0], [5, 0]])
    assert "Took 2 values in 'y' as missing, first '-9999.0' at line 7" in said(series)
    assert "Left out 1 row before the first value" in said(series)
