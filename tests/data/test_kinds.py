"""A column's kind belongs to the column, and is the same through every door."""

import datetime as dt
import json
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import state_of

import omdkit
from omdkit.data.durations import read_duration

pytestmark = pytest.mark.usefixtures("unchecked_types")
LEVELS = np.array([0, 5, -3, 8, 0, -6, 4, 9, -2.0])
SHOPS = np.random.default_rng(0).integers(1, 9, 400)


def learned(X, y):
    """After a save and a load, so that what a column has shown is also found to be stored."""
    model = omdkit.preset("auto", task="regression")
    model.learn(X, y)
    return pickle.loads(pickle.dumps(model))


def names(*values):
    return learned([{"t": value} for value in values], np.arange(len(values))).feature_names


def column(values):
    return [{"t": value} for value in values]


CODE_FORMS = {
    "category": lambda codes: pd.DataFrame({"t": pd.Categorical(codes)}),
    "category of texts": lambda codes: pd.DataFrame({"t": pd.Categorical(map(str, codes))}),
    "texts": lambda codes: column(map(str, codes)),
    "whole numbers": lambda codes: column(map(int, codes)),
    "floats": lambda codes: pl.DataFrame({"t": np.array(codes, float)}),
}


@pytest.mark.parametrize("first", list(CODE_FORMS)[:3])
@pytest.mark.parametrize("later", CODE_FORMS)
def test_codes_are_read_alike_in_every_form(first, later):
    model = learned(CODE_FORMS[first](SHOPS), LEVELS[SHOPS])
    np.testing.assert_allclose(model.predict(CODE_FORMS[later]([3, 5])), [8, -6], atol=0.5)
    model.learn(CODE_FORMS[later]([11]), [0])
    assert set(model.feature_names) == {f"t={k}" for k in (*range(1, 9), 11)}


@pytest.mark.parametrize("later", CODE_FORMS)
def test_amounts_stay_amounts_in_every_form(later):
    model = learned(column(SHOPS.tolist()), 2.0 * SHOPS)
    np.testing.assert_allclose(model.predict(CODE_FORMS[later]([3, 5])), [6, 10], atol=0.1)


@pytest.mark.parametrize("first", ["12.5", "12", "$12.50", "n/a", "unknown", None])
@pytest.mark.parametrize("form", [float, int])
def test_an_odd_first_value_does_not_make_amounts_codes(first, form):
    amounts = [form(amount) for amount in np.random.default_rng(0).uniform(1, 99, 300)]
    model = learned(column([first, *amounts]), [25, *np.multiply(2, amounts)])
    np.testing.assert_allclose(model.predict(column([70, "70", "70.0"])), 140, atol=1)


@pytest.mark.parametrize("first", [["unknown"], ["<0.5"], ["12", "unknown"]])
def test_a_first_word_does_not_make_quoted_amounts_codes(first):
    amounts = np.random.default_rng(0).uniform(1, 99, 300).round(2)
    model = learned(column([*first, *map(str, amounts)]), [*[25] * len(first), *2 * amounts])
    assert model.predict_one({"t": "70.123"}) == pytest.approx(140, abs=1)


def test_bools_have_one_meaning():
    for first, later in [("True", "false"), (True, False)], [(True, False), ("TRUE", "False")]:
        model = learned(column(first * 50), [7, 1] * 50)
        np.testing.assert_allclose(model.predict(column(later)), [7, 1], atol=0.1)


def test_a_code_finds_its_leading_zeros_again():
    model = learned(column(["10115", "01067", "02134"] * 30), [1, 2, 3] * 30)
    np.testing.assert_allclose(model.predict(column([1067, "2134", 10115.0])), [2, 3, 1], atol=0.2)


@pytest.mark.parametrize(
    ("long", "short", "word"),
    [
        ("I want a refund now", "Refund!", "t:refund"),
        ("我想要退款谢谢你", "退款", "t:退款"),
        ("Где мой заказ и деньги", "ЗАКАЗ", "t:заказ"),
        ("call me on 42 today", 42, "t:42"),
    ],
)
def test_short_cells_are_words_once_a_column_has_shown_free_text(long, short, word):
    assert word not in names(short)
    model = learned(column(["no thanks to all that", long] * 60), [0, 10] * 60)
    assert model.predict_one({"t": short}) > model.predict_one({"t": "thanks"}) + 0.5


def test_one_long_value_does_not_merge_a_columns_categories():
    groups = ["not known at this time", *["A+", "A-"] * 100]
    model = learned(column(groups), [5, *[0, 10] * 100])
    np.testing.assert_allclose(model.predict(column(["A+", "A-"])), [0, 10], atol=0.3)


def test_a_kind_that_changes_inside_a_batch_holds_from_the_next_row():
    cells = ["ok", "ok", "ok", "all of it is ok", "ok", "ok"]
    frame = pd.DataFrame({"t": cells, "n": ["7", "7", "7", "7.5", "7", "7"]})
    whole, single = (omdkit.preset("auto") for _ in range(2))
    whole.learn(frame, [0, 1] * 3)
    for k, x in enumerate(frame.to_dict("records")):
        single.learn_one(x, k % 2)
    assert state_of(whole) == state_of(single)


def test_scoring_a_row_settles_nothing():
    model = learned(column(["a", "b"]), [0, 1])
    before = state_of(model)
    model.predict(column(["four words of text", 3.5, "2024-03-25T20:05+09:00"]))
    assert state_of(model) == before


TIME_FORMS = {
    "frame": lambda at: pd.DataFrame({"t": at}),
    "text": lambda at: column(at.astype(str)),
    "objects": lambda at: column(at.to_pydatetime()),
}


def office_hours(at):
    return 10.0 * ((at.hour >= 9) & (at.hour < 18))


@pytest.mark.parametrize("form", TIME_FORMS)
@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", "Europe/London", "America/Denver", "Australia/Sydney"]
)
def test_an_instant_has_one_answer_in_any_zone(form, zone):
    at = pd.date_range("2024-02-15", periods=1700, freq="h", tz=zone)
    model = learned(TIME_FORMS[form](at), office_hours(at))
    asked = pd.date_range("2024-02-20", periods=60, freq="149h", tz=zone)
    wanted = model.predict(TIME_FORMS[form](asked))
    np.testing.assert_allclose(wanted, office_hours(asked), atol=3)
    for other in "UTC", "Asia/Kolkata":
        for written in TIME_FORMS.values():
            np.testing.assert_allclose(model.predict(written(asked.tz_convert(other))), wanted)


def test_a_named_zone_knows_a_summer_that_it_has_not_seen():
    at = pd.date_range("2024-01-01", periods=600, freq="h", tz="Europe/Berlin")
    model = learned(pd.DataFrame({"t": at}), office_hours(at))
    found = model.predict(column(["2024-07-01T06:30Z", "2024-07-01T07:30Z", "2024-12-02T07:30Z"]))
    np.testing.assert_allclose(found, [0, 10, 0], atol=2)


def test_times_in_any_order_keep_their_zone():
    winters, summer = ["2023-01-10T12:00+01:00", "2023-12-10T12:00+01:00"], "2023-07-10T12:00+02:00"
    hours = [name for name in names(*winters, summer, "2023-07-11T10:00Z") if ":hour=" in name]
    assert hours == ["t:hour=12"]


def test_a_frame_has_summer_time_after_2037():
    at = dt.datetime(2050, 7, 1, 12, tzinfo=ZoneInfo("Europe/Berlin"))
    assert "t:hour=12" in learned(pd.DataFrame({"t": [at]}), [1]).feature_names


def test_a_ticket_keeps_the_zone():
    frame = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=3, tz="Europe/Berlin")})
    model = omdkit.preset("auto", task="regression")
    for ticket in json.loads(json.dumps(model.issue_many(frame))):
        model.redeem(ticket, 1.0)
    assert state_of(model) == state_of(learned(frame, [1.0] * 3))


@pytest.mark.parametrize(("zone", "offset"), [("WEST", "+01:00"), ("MSK", "+03:00"), ("QQT", "")])
def test_abbreviations(zone, offset):
    models = [
        learned(column([f"2024-07-01 20:05{ending}"]), [1]) for ending in (f" {zone}", offset)
    ]
    assert "t:hour=20" in models[0].feature_names
    assert state_of(models[0]) == state_of(models[1])


@pytest.mark.parametrize(
    "text",
    [
        *("Mar 25 20:05:00", "Mar  5 20:05:00", "25 Mar 20:05"),
        *("Tue,  5 Mar 2024 20:05:00 +0100", "Tue, 5 Mar 2024 20:05:00 +0300 (+03)"),
    ],
)
def test_the_times_of_logs_and_mail(text):
    assert "t:hour=20" in names(text)
    assert ("t:elapsed" in names(text)) == ("2024" in text)


@pytest.mark.parametrize("seconds", [0, 59.5, 2186, 86_399, 93_784, 10**7, -3600])
def test_durations_are_their_seconds(seconds):
    length = pd.Timedelta(seconds=seconds)
    for text in str(length), str(length.to_pytimedelta()), length.isoformat():
        assert text.startswith("P-") or read_duration(text) == (seconds, True)


@pytest.mark.parametrize(
    "written",
    [
        lambda s: column(f"{k // 3600}:{k // 60 % 60:02}:{k % 60:02}" for k in s),
        lambda s: column(
            f"{k // 60}:{k % 60:02}" if k < 3600 else str(dt.timedelta(0, k)) for k in s
        ),
        lambda s: column(np.array(s, "m8[s]").astype("m8[ms]")),
        lambda s: pd.DataFrame({"t": pd.to_timedelta(s, "s")}),
        lambda s: pl.DataFrame({"t": [dt.timedelta(0, k) for k in s]}),
    ],
)
def test_a_column_of_durations_is_an_amount(written):
    seconds = np.random.default_rng(0).integers(1500, 6000, 1000).tolist()
    model = learned(written(seconds), np.divide(seconds, 100))
    np.testing.assert_allclose(model.predict(written([1700, 2900, 5000])), [17, 29, 50], atol=1)


@pytest.mark.parametrize("form", [int, float, str])
@pytest.mark.parametrize("layout", ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_dates_in_digits_are_dates(form, layout):
    days = pd.date_range("2019-12-20 00:00", periods=90)
    y = 5.0 * (days.day_of_week > 4)
    model, wanted = learned(column(map(form, days.strftime(layout))), y), learned(column(days), y)
    assert model.named_weights() == wanted.named_weights()
    assert model.predict_one({"t": 20200404}) == wanted.predict_one({"t": 20200404})


def test_amounts_that_look_like_dates_by_chance_stay_amounts():
    assert names(20_249_999, 20_240_325) == ["t"]
    assert "t:month=7" not in names(20_240_325, 20_249_999, 20_240_701)
    assert "t:month=2" not in names(*range(20_240_101, 20_240_210))
    assert "t:month=7" in names(20_240_325, 99_991_231, 0, 20_240_701)


@pytest.mark.parametrize(
    "index",
    [
        lambda at: at,
        lambda at: at.rename("at").to_period("h"),
        lambda at: pd.MultiIndex.from_arrays([np.arange(at.size), at]),
    ],
)
def test_an_index_of_times_is_a_feature(index):
    at = pd.date_range("2024-01-01", periods=600, freq="h")
    frame = pd.DataFrame({"x": 1.0}, index(at))
    model = learned(frame, office_hours(at))
    np.testing.assert_allclose(model.predict(frame), office_hours(at), atol=1.5)
    plain = omdkit.compose("adagrad", "hinge")
    plain.learn(frame, at.hour % 2)
    assert plain.feature_names == ["x"]


@pytest.mark.parametrize(
    ("value", "format", "name"),
    [
        (2024.10, "%Y.%m", "t:month=10"),
        (2024.01, "%Y.%m", "t:month=1"),
        (0.75, "excel", "t:hour=18"),
        ("1.7113971E+09", "unix", "t:hour=20"),
    ],
)
def test_numbers_with_a_format(value, format, name):
    model = omdkit.preset("auto", features=[{"name": "calendar", "column": "t", "format": format}])
    model.learn_one({"t": value}, 1)
    assert name in model.feature_names
    assert ("t:elapsed" in model.feature_names) == (format != "excel")


def test_words_are_folded():
    assert names("Die große STRASSE ist zu") == names("die GROSSE Straße ist zu")
    assert {"t:acme", "t:tm"} < set(names("we like Acme™ a lot"))


@pytest.mark.parametrize("preset", ["auto", "forest", "live"])
def test_the_presets_take_gaps_and_compose_does_not(preset):
    omdkit.preset(preset).learn_one({"a": 1.0, "b": None}, 1)
    for model in omdkit.preset(preset, missing="error"), omdkit.compose("robust", "newton"):
        with pytest.raises(omdkit.errors.RowError, match="missing"):
            model.learn_one({"a": 1.0, "b": None}, 1)


@pytest.mark.parametrize("form", [float, str])
def test_dates_that_a_spreadsheet_saved_as_numbers_are_still_dates(form):
    times = pd.date_range("2024-01-01 06:00", periods=60, freq="18h")
    days = (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    written, counted = [{"at": str(at)} for at in times], [{"at": form(day)} for day in days]
    clean, mixed = (omdkit.preset("auto", task="regression") for _ in range(2))
    wanted = clean.learn(written, y := np.array(times.day_of_week))
    np.testing.assert_array_equal(mixed.learn(written[:30] + counted[30:], y), wanted)
    np.testing.assert_array_equal(clean.predict(counted), clean.predict(written))


@pytest.mark.parametrize("first", ["45352", "A17"])
def test_a_stray_date_does_not_make_dates_of_postcodes(first):
    model = omdkit.preset("auto", task="regression")
    model.learn([{"zip": code} for code in (first, "2024-03-01", "45353", "45354")], np.ones(4))
    assert {"zip=45353", "zip=45354"} < set(model.feature_names)
