"""Forecasts of series whose future is known, and the promises about chunks, files and bad rows."""

import io
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from omdkit_forecast import Forecaster, load
from scipy.signal import lfilter

from omdkit.errors import DataError, ModelFileError, RowError, SpecError

WEEK = np.array([10.0, 12, 14, 13, 18, 30, 25])
STORED = Path(__file__).parent / "format1"


def shops(days=200, count=4, seed=0):
    """Each has its own size, a weekly pattern, and offers that add half its size."""
    rng, times = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=days)
    frame = pd.DataFrame({"id": np.tile(np.arange(count), days), "at": times.repeat(count)})
    frame["town"], frame["offer"] = (
        np.where(frame.id % 2, "Oslo", "Lima"),
        rng.random(len(frame)) < 0.2,
    )
    level = WEEK[frame["at"].dt.day_of_week] + 8 * frame.offer + rng.normal(size=len(frame))
    return frame.assign(y=10.0**frame.id * level)


def learned(frame, horizon=7, **options):
    forecaster = Forecaster(horizon, "at", "y", "id" if "id" in frame else None, **options)
    forecaster.learn(frame)
    return forecaster


def single(times, values, horizon=3, **options):
    return learned(pd.DataFrame({"at": times, "y": values}), horizon, **options).forecast()


def test_it_finds_each_series_pattern_and_uses_what_is_known_ahead():
    frame = shops(514)
    forecaster, future = learned(frame[:2000], 14), frame[2000:]
    truth = future.sort_values(["id", "at"], ignore_index=True)
    blind, told = forecaster.forecast(), forecaster.forecast(future[["id", "at", "offer"]])
    assert blind[["id", "at"]].astype(str).equals(truth[["id", "at"]].astype(str))
    pattern = WEEK[truth["at"].dt.day_of_week]
    assert np.abs(blind.prediction / 10.0**truth.id - (pattern + 1.6)).mean() < 1.3
    assert np.abs(told.prediction / 10.0**truth.id - (pattern + 8 * truth.offer)).mean() < 1.3
    with pytest.raises(DataError, match="lack 'offer'"):
        forecaster.forecast(future[["id", "at"]])
    with pytest.raises(DataError, match=r"none for 2025-05-28.* in series 3"):
        forecaster.forecast(future[:-1])


@pytest.mark.parametrize(
    ("freq", "season"),
    [("5min", 288), ("h", 24), ("D", 7), ("B", 5), ("W", 52), ("MS", 12), ("ME", 12), ("QE", 4)],
)
def test_the_step_and_the_season_follow_from_times_with_some_missing(freq, season):
    times = pd.date_range("2001-01-01", periods=6 * season + 63, freq=freq)
    values = np.resize(np.random.default_rng(0).uniform(10, 20, season), times.size)
    kept = np.flatnonzero(np.arange(times.size - 3) % 11 != 5)
    found = single(times[kept], values[kept])
    last = kept[-1] + 1
    assert found["at"].tolist() == times[last : last + 3].tolist()
    np.testing.assert_allclose(found.prediction, values[last : last + 3], atol=0.3)


@pytest.mark.parametrize(
    "end", ["2024-03-30 20:00", "2024-04-02", "2024-10-26 20:00", "2024-10-29"]
)
def test_seasons_follow_the_wall_clock_through_daylight_saving(end):
    past = pd.date_range(end=end, periods=600, freq="h", tz="Europe/Oslo")
    future = pd.date_range(past[-1], periods=25, freq="h")[1:]
    day = np.random.default_rng(0).uniform(10, 20, 24)
    found = single(past, day[past.hour], 24)
    assert found["at"].tolist() == future.tolist()
    np.testing.assert_allclose(found.prediction, day[future.hour], atol=0.3)


@pytest.mark.parametrize("count", [9, 60])
@pytest.mark.parametrize("freq", ["SMS", "SME", "SMS-20", "BME", "BMS", "BQE", "2W", "15D", "W"])
def test_times_keep_to_their_days_of_the_month(freq, count):
    times = pd.date_range("2019-01-01 09:00", periods=count + 8, freq=freq)
    found = single(times[:count].delete(4), np.delete(np.arange(count), 4), 8)
    assert found["at"].tolist() == times[count:].tolist()


@pytest.mark.parametrize("day", [1, 15])
def test_a_series_keeps_its_own_day_beside_last_working_days(day):
    ends = pd.date_range("2003-01-01", periods=213, freq="BME")
    days = pd.date_range("2018-01-01", periods=39, freq="MS") + pd.Timedelta(days=day - 1)
    frame = pd.DataFrame({"id": [0] * 210 + [1] * 36, "at": [*ends[:210], *days[:36]], "y": 1.0})
    assert learned(frame, 3).forecast()["at"].tolist() == [*ends[210:], *days[36:]]


@pytest.mark.parametrize("freq", ["YS", "MS", "ME"])
def test_short_series_with_equal_gaps_still_follow_the_calendar(freq):
    times = pd.date_range("2020-06-30", periods=6, freq=freq)
    frame = pd.DataFrame({"id": [0, 1, 2] * 3, "at": times[:3].repeat(3), "y": 1.0})
    assert learned(frame, 3).forecast()["at"].tolist() == [*times[3:]] * 3


@pytest.mark.parametrize("daily", [0, 300])
def test_one_moved_date_does_not_end_a_weekly_step(daily):
    weeks = pd.date_range("2023-02-03", periods=13, freq="7D")
    times = [*pd.date_range("2022-01-01", periods=daily), *weeks[:10]]
    times[daily + 6] -= pd.Timedelta(days=1)
    frame = pd.DataFrame({"id": [0] * daily + [1] * 10, "at": times, "y": 1.0})
    assert learned(frame, 3).forecast()["at"][-3:].tolist() == [*weeks[10:]]


def test_paydays_that_avoid_weekends_have_a_yearly_season():
    days = pd.date_range("2019-01-01", periods=24 * 5, freq="SME")
    times = pd.DatetimeIndex(map(pd.offsets.BDay().rollback, days))
    values = 100.0 + 50 * (days.month == 12)
    found = single(times[:96], values[:96], 24)
    assert found["at"].tolist() == times[96:].tolist()
    np.testing.assert_allclose(found.prediction, values[96:], rtol=0.02)


def test_a_series_with_a_longer_step_keeps_it_until_a_row_falls_between(tmp_path):
    months = pd.date_range("2023-01-01", periods=20, freq="MS")
    weeks = pd.date_range("2024-03-04", periods=20, freq="7D")
    rent = pd.DataFrame({"id": 8, "at": months[:17], "y": 900.0 + 10 * np.arange(17)})
    orders = pd.DataFrame({"id": 9, "at": weeks[:17], "y": 5.0})
    frame = pd.concat([shops()[["id", "at", "y"]], rent, orders], ignore_index=True)
    found = (forecaster := learned(frame, 3)).forecast()
    assert found["at"][-6:].tolist() == [*months[17:], *weeks[17:]]
    np.testing.assert_allclose(found.prediction[-6:], [1070, 1080, 1090, 5, 5, 5], rtol=0.02)

    between = pd.DataFrame({"id": [9], "at": weeks[16] + pd.Timedelta(days=3), "y": 5.0})
    in_rows = learned(frame[:800], 3)
    for row in range(800, len(frame)):
        in_rows.learn(frame[row : row + 1])
    in_rows.save(tmp_path / "f")
    (resumed := load(tmp_path / "f")).learn(between)
    forecaster.learn(between)
    found = forecaster.forecast()
    assert resumed.forecast().equals(found)
    assert found["at"][-3:].tolist() == [weeks[16] + pd.Timedelta(days=k) for k in (4, 5, 6)]


def test_awkward_series_are_ordinary():
    days, rng = pd.date_range("2020-01-01", periods=300), np.random.default_rng(0)
    assert (single(days, 0.1, interval=0.9)[["prediction", "low", "high"]] == 0.1).all(axis=None)
    rare = single(days, 5.0 * (rng.random(300) < 0.1), 14, interval=0.9)
    assert rare.low.min() == 0 <= rare.prediction.min() <= rare.prediction.mean() < 1
    assert single(days, np.arange(299.0, -1, -1)).prediction.tolist() == [0, 0, 0]
    noise = rng.normal(size=300)
    moved = single(days, noise + 1000 * (np.arange(300) > 270))
    np.testing.assert_allclose(moved.prediction, 1000, atol=15)
    paused = days.where(np.arange(300) < 290, days + pd.Timedelta(days=7000))
    found = single(paused, WEEK[paused.day_of_week])
    np.testing.assert_allclose(found.prediction, WEEK[found["at"].dt.day_of_week], atol=0.1)
    counted = single(np.arange(60), np.resize([1.0, 5, 3], 60), season=3)
    assert counted.round(2).to_numpy().tolist() == [[60, 1], [61, 5], [62, 3]]


@pytest.mark.parametrize("share", [0.03, 0.3])
def test_forecasts_of_sales_that_are_mostly_0_add_up(share):
    frame, rng = shops(250, 60)[["id", "at"]], np.random.default_rng(1)
    frame["y"] = (rng.random(len(frame)) < share) * (1.0 + rng.poisson(2, len(frame)))
    predictions = learned(frame, 14).forecast().prediction
    assert predictions.mean() == pytest.approx(3 * share, rel=0.15)
    assert predictions.std() < 0.6 * 3 * share


def test_a_series_that_is_0_on_all_days_but_one_keeps_that_day():
    days = pd.date_range("2024-01-01", periods=140)
    found = single(days, 50.0 * (days.day_of_week == 0), 7)
    np.testing.assert_allclose(found.prediction, [50, 0, 0, 0, 0, 0, 0], atol=0.1)


def test_a_new_series_is_forecast_at_once():
    forecaster = learned(shops())
    forecaster.learn([{"id": 9, "at": "2024-07-18", "y": 42}])
    assert [row["prediction"] for row in forecaster.forecast() if row["id"] == 9] == [42] * 7


@pytest.mark.full
def test_chunks_files_and_kinds_of_frame_give_the_same_forecast(tmp_path):
    frame = shops(420).drop(np.arange(50, 1600, 13))
    wanted = learned(frame, interval=0.8).forecast()
    forecaster = Forecaster(7, "at", "y", "id", interval=0.8)
    cuts, kinds = [0, 1, 2, 90, 201, 700, 701, 1500, None], [pl.from_pandas, pa.table, pd.DataFrame]
    for k in range(len(cuts) - 1):
        forecaster.learn(kinds[k % 3](frame[cuts[k] : cuts[k + 1]]))
        if k > 1:
            assert type(forecaster.forecast()) is type(kinds[k % 3](frame))
        forecaster.save(tmp_path / "f")
        forecaster = load(tmp_path / "f")
    pd.testing.assert_frame_equal(forecaster.forecast().to_pandas(), wanted, check_exact=True)


def test_memory_does_not_grow_with_the_past():
    windows = [learned(shops(days, 1)).state.series["0"].window.size for days in (3000, 6000)]
    assert windows[0] == windows[1] < 3000


@pytest.mark.full
def test_a_backtest_never_looks_ahead_and_its_naive_errors_are_right(monkeypatch):
    from omdkit_forecast.learner import Learner

    made, forecast = [], Learner.forecast
    monkeypatch.setattr(Learner, "forecast", lambda *a: made.append(forecast(*a)) or made[-1])
    days = np.arange(60)
    frame = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=60), "y": 2.0 * days})
    found = Forecaster(8, "at", "y").backtest(frame)
    assert found.naive.tolist() == [2, 4, 6, 8, 10, 12, 14, 16]
    assert found["seasonal naive 7"].tolist() == [14] * 7 + [28]
    Forecaster(8, "at", "y").backtest(frame.assign(y=frame.y.where(days <= 45, 7.0)))
    before, after = np.split(np.array(made), 2)  # from days 40 to 51
    np.testing.assert_array_equal(before[:6], after[:6])
    assert (before[6:] != after[6:]).all()


@pytest.mark.full
def test_bands_cover_each_step_of_random_walks():
    walks = np.random.default_rng(0).normal(size=(206, 300)).cumsum(axis=0)
    times = np.arange(200).repeat(300)
    frame = pd.DataFrame(
        {"id": np.tile(np.arange(300), 200), "at": times, "y": walks[:200].ravel()}
    )
    found = learned(frame, 6, interval=0.9).forecast()
    widths = (found.high - found.low).to_numpy().reshape(-1, 6).mean(axis=0)
    np.testing.assert_allclose(widths, 2 * 1.645 * np.sqrt(np.arange(1, 7)), rtol=0.2)
    truth = walks[200:].T.ravel()
    assert ((found.low <= truth) & (truth <= found.high)).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("at", [20, 400])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "already has a value for this time"),
        ({"at": pd.Timestamp("2020-01-01")}, "already had a later time"),
        ({"at": pd.NaT}, "not a time"),
        ({"y": np.inf}, "too large"),
    ],
)
@pytest.mark.full
def test_a_bad_row_is_named_and_changes_nothing(change, cause, at):
    frame = shops(110)[["id", "at", "y"]]
    bad = frame[at - 1 : at].assign(**change).astype(frame.dtypes)
    spoilt = pd.concat([frame[:at], bad, frame[at:]])
    stopped, skipping = Forecaster(7, "at", "y", "id"), Forecaster(7, "at", "y", "id")
    with pytest.raises(RowError, match=cause) as caught:
        stopped.learn(spoilt)
    stopped.learn(frame[at:])
    assert [caught.value.row] == [error.row for error in skipping.learn(spoilt, "skip")] == [at]
    assert stopped.forecast().equals(wanted := learned(frame).forecast())
    assert skipping.forecast().equals(wanted)


def test_what_cannot_be_meant_is_refused(tmp_path):
    for options in {"horizon": 0}, {"interval": 90}, {"season": [2, 3, 4]}, {"series": "at"}:
        with pytest.raises(SpecError, match=next(iter(options))):
            Forecaster(**{"horizon": 1, "time": "at", "target": "y"} | options)
    with pytest.raises(DataError, match="no column 'when'"):
        Forecaster(1, "when", "y").learn(shops(3))
    with pytest.raises(DataError, match="step between them is not known"):
        learned(shops(1)).forecast()
    learned(shops()).save(tmp_path / "f")
    (tmp_path / "cut").write_bytes((tmp_path / "f").read_bytes()[:-99])
    with pytest.raises(ModelFileError, match="not a forecaster"):
        load(tmp_path / "cut")
    assert not any("pickle" in name for name in zipfile.ZipFile(tmp_path / "f").namelist())


@pytest.mark.parametrize("name", ["opening", "settled"])
def test_stored_files_forecast_as_they_did(name):
    found = load(STORED / f"{name}.omf").forecast()[["prediction", "low", "high"]]
    np.testing.assert_allclose(found, np.loadtxt(STORED / f"{name}.txt"), rtol=1e-6)


def test_the_band_follows_a_known_column():
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=214).repeat(20)
    frame = pd.DataFrame({"id": np.arange(times.size) % 20, "at": times})
    frame["offer"] = rng.random(times.size) < 0.15
    frame["y"] = rng.poisson(50 + 50 * frame.offer)
    later = frame[-14 * 20 :]
    found = learned(frame[: -14 * 20], 14, interval=0.9).forecast(later).merge(later)
    covered = found.y.between(found.low, found.high).groupby(found.offer).mean()
    assert covered.min() > 0.85
    assert found.low[found.offer].mean() > 65
    assert found.high[~found.offer].mean() < 80


def test_days_that_never_come_need_no_future_row():
    frame = shops(207).query("at.dt.day_of_week < 6")
    past, later = frame[frame["at"] < "2024-07-19"], frame[frame["at"] >= "2024-07-19"]
    forecaster = learned(past, known=["offer"])
    found = forecaster.forecast(later).merge(later)
    np.testing.assert_allclose(found.prediction, found.y, rtol=0.3)
    assert len(found) == 4 * 6
    with pytest.raises(DataError, match="none for 2024-07-19"):
        forecaster.forecast(later[1:])
    errors = Forecaster(7, "at", "y", "id", known=["offer"]).backtest(frame).mean()
    assert errors.model < errors["seasonal naive 7"]


def test_years_with_weeks_are_refused():
    weeks = pd.date_range("2023-11-06", periods=20, freq="7D").strftime("%G%V").astype(int)
    with pytest.raises(DataError, match="years and weeks"):
        single(weeks, np.ones(20))


@pytest.mark.parametrize(("order", "format"), [("day", "%d/%m/%Y"), ("month", "%m/%d/%Y")])
def test_the_command_is_told_the_order_of_unclear_dates(cli, order, format):
    months = pd.date_range("2020-01-01", periods=31, freq="MS").strftime(format)
    frame = pd.DataFrame({"at": months, "offer": np.arange(31) % 2, "y": [*range(30), None]})
    frame.to_csv("a.csv", index=False)
    flags = shlex.split("a.csv --time at --target y --horizon 1")
    assert "--date-order" in cli("forecast", *flags, code=2).err
    flags += "--date-order", f"{order}_first"
    plain, informed = (cli("forecast", *flags, *more) for more in ((), ("--future", "a.csv")))
    assert all("2022-07-01" in run.out for run in (plain, informed))
    assert ("pass --future" in plain.err, "pass --future" in informed.err) == (True, False)


def test_the_command_writes_what_python_gives_and_goes_on(cli):
    frame = shops(107).assign(id=lambda rows: "0" + rows.id.astype(str))
    for name, rows in {"a": frame[:300], "b": frame[300:400], "c": frame[400:]}.items():
        rows.drop(columns=["y", "town"] if name == "c" else []).to_csv(f"{name}.csv", index=False)
    flags = shlex.split("--time at --target y --series id --horizon 7 --interval 0.9")
    run = cli("forecast", "a.csv", "b.csv", *flags, "--future", "c.csv", "--plot", "p.png")
    assert "4 series; step: 1 day; seasons: 7 and 364" in run.err
    found = pd.read_csv(io.StringIO(run.out), dtype={"id": str})
    wanted = learned(frame[:400], interval=0.9, known=["offer"]).forecast(frame[400:])
    assert (found.id.tolist(), found["at"][0]) == (wanted.id.tolist(), "2024-04-10")
    np.testing.assert_allclose(found.high, wanted.high, rtol=1e-6)
    whole = cli("forecast", "a.csv", "b.csv", *flags).out
    cli("forecast", "a.csv", *flags, "--save", "f.omf")
    assert cli("forecast", "b.csv", "--resume", "f.omf").out == whole
    assert "a.csv, line 2" in cli("forecast", "a.csv", "--resume", "f.omf", code=2).err
    errors = pd.read_csv(io.StringIO(cli("forecast", "a.csv", *flags, "--backtest").out))
    assert errors.ahead.tolist() == list(range(1, 8))
    assert errors.model.mean() < errors["seasonal naive 7"].mean() < errors.naive.mean()


def test_the_command_counts_all_that_it_skips(cli):
    lines = ["at,y", *(f"2024-{month:02},{month}" for month in range(1, 13))]
    lines[4:4] = ["2024-03,9", "2024-04,1,2,3"]
    Path("a.csv").write_text("\n".join(lines))
    flags = shlex.split("--time at --target y --horizon 1")
    assert "a.csv, line 5" in cli("forecast", "a.csv", *flags, code=2).err
    run = cli("forecast", "a.csv", *flags, "--skip-bad")
    assert "skipped 2 rows" in run.err
    assert run.out.splitlines()[1].startswith("2025-01-01,")


def test_a_lone_wild_value_is_passed_over_and_spikes_that_recur_are_not():
    days, values = (
        pd.date_range("2020-01-06", periods=200),
        np.random.default_rng(0).normal(100, 1, 200),
    )
    for places in [190], [150, 199], [197, 198]:
        spoilt = np.where(np.isin(np.arange(200), places), 1e6, values)
        np.testing.assert_allclose(single(days, spoilt, 7).prediction, 100, atol=2)
    spikes = values + 100 * ((np.arange(200) > 30) & (days.day_of_week == 5))
    found = single(days, spikes, 7)
    np.testing.assert_allclose(
        found.prediction, 100 + 100 * (found["at"].dt.day_of_week == 5), atol=6
    )


def test_dates_as_numbers_and_periods_are_dates():
    months = pd.period_range("2020-01", "2023-12", freq="M")
    for times in months, months.strftime("%Y%m").astype(int), months.strftime("%Y%m01").astype(int):
        assert str(single(times, np.arange(48.0))["at"][0])[:10] == "2024-01-01"
    assert single(np.arange(200_001, 200_049), 1.0)["at"][0] == 200_049


@pytest.mark.full
def test_bands_hold_far_ahead_where_errors_come_in_runs():
    rng, hours = np.random.default_rng(0), pd.date_range("2020", periods=2500, freq="h")
    covered = []
    for _ in range(4):
        y = lfilter([1], [1, -0.98], rng.normal(size=2500)) + 5 * np.sin(
            hours.hour / 24 * 2 * np.pi
        )
        found = Forecaster(24, "at", "y", interval=0.9).backtest(
            pd.DataFrame({"at": hours, "y": y})
        )
        covered.append(found.coverage[12:].mean())
    assert 0.84 < np.mean(covered) < 0.96
