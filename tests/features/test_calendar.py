import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import features_of

import omdkit
from omdkit.errors import DataWarning, RowError, SpecError
from omdkit.plugin import Cell, Column, Known, read_date, read_dates

MOMENT = dt.datetime(2024, 3, 25, 20, 5)
EPOCH = dt.datetime(1970, 1, 1)
ALL_PARTS = ["minute", "hour", "weekday", "day", "month", "hour_of_week"]
ALL_PARTS += ["time_of_day", "time_of_year", "elapsed"]


def calendar(value, **parameters):
    return features_of({"t": value}, {"name": "calendar", "column": "t", **parameters})


def expected(moment):
    utc = moment.replace(tzinfo=moment.tzinfo or dt.UTC)
    years = (utc - dt.datetime(2000, 1, 1, tzinfo=dt.UTC)) / dt.timedelta(days=365.25)
    day = f"{moment:%a}".lower()
    parts = f"hour={moment.hour}", f"weekday={day}", f"month={moment.month}"
    found = {f"t:{part}": 1 for part in (*parts, f"hour_of_week={day} {moment.hour}")}
    return found | {"t:elapsed": pytest.approx(years, abs=1e-12)}


SPELLINGS = [
    *("2024-03-25T20:05:00", "2024-03-25 20:05", "2024-03-25T20:05:00.123456789Z"),
    *("2024-03-25 20:05:00+00:00", "2024-03-25 20:05:00 UTC", "20240325T200500", "20240325T2005Z"),
    *("2024/03/25 20:05:00", "2024/3/25 20:05", "2024.03.25 20:05", "2024年3月25日 20:05"),
    *("25/03/2024 20:05", "25/3/24 20:05", "3/25/2024 8:05 PM", "3/25/24 8:05:00\u202fpm"),
    *("25.03.2024 20:05:00", "25.03.24 20:05", "25. 3. 2024 20:05", "25-03-2024 20.05.00"),
    *("25-Mar-24 20:05", "25-MAR-2024 20:05", "25MAR2024:20:05:00", "25/Mar/2024:20:05:00 +0000"),
    *("March 25, 2024 8:05 p.m.", "Monday, March 25th, 2024 at 8:05PM", "25 March 2024, 20:05"),
    *("Mon, 25 Mar 2024 20:05:00 GMT", "Mon Mar 25 20:05:00 2024", " 2024-03-25  20:05 "),
    "Mon Mar 25 20:05:00 +0000 2024",
    *(MOMENT, MOMENT.replace(tzinfo=dt.UTC), pd.Timestamp(MOMENT), np.datetime64(MOMENT, "ns")),
]


@pytest.mark.parametrize("value", SPELLINGS, ids=ascii)
def test_one_moment_has_the_same_features_however_it_is_spelled(value):
    assert calendar(value) == features_of({"t": value}, "auto") == expected(MOMENT)


@pytest.mark.parametrize(
    ("value", "format"),
    [
        *((1_711_397_100, "unix"), (1_711_397_100.9, "%s"), ("1711397100", "unix")),
        *((1_711_397_100_000, "unix_ms"), (1_711_397_100_500_000_000, "unix_ns")),
        *(("085 2024 8.05pm", "%j %Y %I.%M%p"), (202403252005, "%Y%m%d%H%M")),
        (45376.836805555, "excel"),
        *((MOMENT, "%d/%m/%Y"), (MOMENT, "unix"), ("24/03/25 20:05", "%y/%m/%d %H:%M")),
    ],
)
def test_formats(value, format):
    assert calendar(value, format=format) == expected(MOMENT)


def test_a_number_gets_back_its_leading_zeros():
    assert calendar(515, format="%H%M") == {"t:hour=5": 1}
    assert calendar(1022024, format="%d%m%Y") == expected(dt.datetime(2024, 2, 1))


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "+05:30"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_frames_take_parts_in_the_columns_own_zone(zone, unit):
    series = pd.Series([MOMENT]).dt.as_unit(unit).dt.tz_localize(zone)
    moment = series[0].to_pydatetime()
    frames = [pd.DataFrame({"t": series}), pa.table({"t": series})]
    frames += [pd.DataFrame({"t": series.astype(kind)}) for kind in (object, "category")]
    if zone != "+05:30":
        frames.append(pl.DataFrame({"t": [moment]}))
    for x in (*frames, {"t": moment}, {"t": moment.isoformat()}):
        assert features_of(x, "auto") == expected(moment)


def test_a_column_of_several_zones_keeps_each():
    moments = [MOMENT.replace(tzinfo=ZoneInfo(zone)) for zone in ("Asia/Tokyo", "Europe/Oslo")]
    model = omdkit.preset("auto")
    model.learn(pd.DataFrame({"t": pd.Series([*moments], dtype=object)}), [0, 1])
    assert [name for name in model.feature_names if "hour=" in name] == ["t:hour=20"]
    assert calendar("25 Mar 2024 20:05 EST") == calendar("2024-03-25T20:05-05:00")


def test_a_date_alone_is_its_midnight_and_a_time_alone_has_its_hour_and_its_seconds():
    day = MOMENT.date()
    for x in (day, "2024-03-25", "25-Mar-24", "3/25/2024", np.datetime64(day)):
        assert features_of({"t": x}, "auto") == expected(dt.datetime(2024, 3, 25))
    assert features_of(pa.table({"t": [day]}), "auto") == expected(dt.datetime(2024, 3, 25))
    for x in ("Mar-24", "March 2024", "2024-03"):
        assert features_of({"t": x}, "auto") == expected(dt.datetime(2024, 3, 1))
    for x in (MOMENT.time(), "20:05", "8:05:00 PM", "8 pm", "20.00.00", "20:05:00.5+01:00"):
        seconds = 72_000 if x in ("8 pm", "20.00.00") else 72_300
        assert features_of({"t": x}, "auto") == {"t:hour=20": 1, "t": seconds}
    assert features_of(pa.table({"t": [MOMENT.time()]}), "auto") == {"t:hour=20": 1, "t": 72_300}
    assert features_of({"t": "12:30 AM"}, "auto") == {"t:hour=0": 1, "t": 1800}


def test_every_part():
    assert calendar(MOMENT, parts=ALL_PARTS) == expected(MOMENT) | {
        **{"t:minute=5": 1, "t:day=25": 1},
        **{"t:time_of_day": (20 * 60 + 5) / 1440, "t:time_of_year": (31 + 29 + 24) / 366},
    }


@settings(max_examples=60)
@given(
    st.lists(st.datetimes(dt.datetime(1000, 1, 1)), min_size=1, max_size=8),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M:%S %p", "%B %d %Y %H%M%S", "%Y %j %T"]),
)
def test_moments_are_those_of_datetime(moments, format):
    texts = [moment.strftime(format) for moment in moments]
    seconds = [(moment - EPOCH) // dt.timedelta(seconds=1) for moment in moments]
    assert read_dates(Column("t", texts), format).clock.tolist() == seconds
    assert [read_date(Cell("t", text), format).clock for text in texts] == seconds


@given(
    st.lists(
        st.from_regex(
            r"[0-3]?[0-9][-/.][0-3]?[0-9][-/.](20)?[0-9]{2}( [0-2][0-9]:[0-6]5)?", fullmatch=True
        )
        | st.text("0129:-/T Z+\n", max_size=20),
        max_size=10,
    ),
    st.sampled_from([None, "day_first", "month_first", "time"]),
)
@pytest.mark.full
def test_a_column_reads_as_its_cells_do(texts, order):
    column = Column("t", texts, order)
    for k, (known, *rest) in enumerate(zip(*read_dates(column), strict=True)):
        date = read_date(column.cell(k))
        assert date.known == known
        assert known == Known.NOTHING or [*date[1:]] == rest


@pytest.mark.parametrize(
    "text",
    ["2023-02-29", "2024-13-01", "31/31/2024", "25:60", "13:00 PM", "1.2.10", "1234-05", "soon"],
)
def test_what_is_no_date_stays_a_category_or_is_a_bad_row(text):
    assert features_of({"t": text}, "auto") == {f"t={text}": 1}
    with pytest.raises(RowError, match=f"column 't': '{text}' is no date.*--date 't="):
        calendar(text)


def test_missing_dates_give_nothing():
    for value in (None, pd.NaT, np.datetime64("NaT", "s"), "", "NA", " null"):
        assert calendar(value) == {}


def test_an_order_that_is_in_doubt_is_never_guessed():
    with pytest.raises(RowError, match="day or its month first.*--date 't=day_first'"):
        calendar("03/04/2024 20:05")
    with pytest.warns(DataWarning, match="column 't'.*only their time.*day_first"):
        assert features_of({"t": "03/04/2024 20:05"}, "auto") == {"t:hour=20": 1}
    assert calendar("03/04/2024", format="day_first") == expected(dt.datetime(2024, 4, 3))
    assert calendar("03/04/2024", format="month_first") == expected(dt.datetime(2024, 3, 4))
    assert calendar("04/04/2024") == expected(dt.datetime(2024, 4, 4))
    assert calendar("03.04.2024") == expected(dt.datetime(2024, 4, 3))
    with pytest.raises(RowError, match="in the format 'day_first'"):
        calendar("03/25/2024", format="day_first")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"format": "%Q"}, "has no %Q; it takes"),
        ({"format": "dd/mm/yyyy"}, "as %d/%m/%Y"),
        ({"format": "%d/%m %H"}, "gives the year"),
        ({"parts": ["weekdays"]}, "features.0.parts.*Did you mean 'weekday'"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(SpecError, match=message):
        calendar("2024-01-01", **parameters)


def test_an_unknown_zone_is_reported_with_its_column():
    table = pa.table({"t": pa.array([0], pa.timestamp("s", "Mars/Olympus"))})
    with pytest.raises(omdkit.errors.DataError, match="column 't' cannot be read as dates"):
        omdkit.preset("auto").learn(table, [1])
