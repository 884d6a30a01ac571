"""Text and dates on the command line."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from streams import RAW_TABLES, data_file, floored_loss, raw_labels
from support import few_of

import omdkit
from omdkit.readers import source

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"


def hourly(path, format, hours=400, start="2024-03-01"):
    sent = pd.date_range(start, periods=hours, freq="h")
    table = pd.DataFrame({"sent": sent.strftime(format), "y": sent.hour + sent.day_of_week / 2})
    table.to_csv(path, index=False)
    return path


def scores(cli, *arguments):
    cli("train", *arguments, "--scores", "scores")
    return np.loadtxt("scores")


def test_train_says_how_it_reads_columns_and_flags_overrule_it(cli, tmp_path):
    rows = [f"is it {k} or not,{k % 28 + 1}/1/2024,New York,{k},{k % 2},{k / 7}" for k in range(60)]
    (tmp_path / "a.csv").write_text("\n".join(["Note,Sent,City,Paid,n,y", *rows]))
    assert (
        "columns: 'Note' as words; 'Sent' as dates (day first); 'City' as categories; "
        "'Paid', 'n' as numbers\n"
    ) in cli("train", "a.csv").err
    flags = "--categorical=note", "--categorical=1"
    flags += "--text=city", "--date=paid=unix", "--cross=CITY,n"
    assert (
        "columns: 'Note', 'Sent' as categories; 'City' as words; 'Paid' as dates; "
        "'n' as numbers; 'City', 'n' crossed\n"
    ) in cli("train", "a.csv", *flags, "--preset=auto", "--save", "m.omd").err
    names = {"Note=is it 0 or not", "Sent=1/1/2024", "City:new york", "Paid:hour=0"}
    assert names | {"City=New York*n"} < set(omdkit.load("m.omd").feature_names)
    assert cli("predict", "m.omd", "a.csv", "--json").json["rmse"] < 1
    cli("train", "a.csv", *flags, "--resume", "m.omd")
    assert "takes no new stage" in cli("train", "a.csv", "--text=0", "--resume=m.omd", code=2).err
    results = cli("compare", "a.csv", *flags, "--preset=auto", "--preset=adagrad", "--json").json
    stages = {
        entry["name"]: [s["name"] for s in entry["spec"]["features"]]
        for entry in results["results"]
    }
    assert stages["auto"] == ["auto", *stages["adagrad"]] == ["auto", "words", "calendar", "cross"]
    assert "Features: words(column=city" in cli("explain", *flags[2:]).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--text", "snt"], "--text: no column is called 'snt'. Did you mean 'sent'?"),
        (["--cross", "sent"], "--cross: cross: `columns` lists from 2"),
        (["--cross", "sent,y"], "a stage reads the column 'y'. It is not a feature."),
        (["--date", "sent=%Y-%m-%d %Q"], "--date: calendar: a format has no %Q"),
        (
            ["--date", "sent=month_first"],
            "a.csv, line 290: column 'sent': '13/03/2024 00:00' is no",
        ),
    ],
)
def test_bad_flags(cli, flags, message):
    assert message in cli("train", hourly("a.csv", DAY_FIRST), *flags, code=2).err


@pytest.mark.parametrize("format", [DAY_FIRST, MONTH_FIRST, "%d.%m.%y %H:%M"])
@pytest.mark.full
def test_a_late_row_settles_the_order_and_the_model_keeps_it(cli, format, monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 2000)
    clean = scores(cli, hourly("iso.csv", "%Y-%m-%dT%H:%M"), "--save", "iso.omd")
    assert scores(cli, hourly("a.csv", format), "--save", "a.omd") == pytest.approx(clean)
    wanted = cli("predict", "iso.omd", hourly("b.csv", "%F %T", 30, "2024-04-02")).out
    assert cli("predict", "a.omd", hourly("b.csv", format, 30, "2024-04-02")).out == wanted

    learned = omdkit.preset("auto", task="regression")
    for batch in omdkit.read("a.csv"):
        learned.learn(batch.X, batch.y)
    day = pd.Timestamp("2024-04-02")
    for model in (learned, omdkit.load("a.omd"), omdkit.merge([learned, learned])):
        assert model.predict_one({"sent": f"{day:{format}}"}) == model.predict_one({"sent": day})


def test_each_file_may_show_its_own_order_or_borrow_anothers(cli):
    starts = {"2024-03-01": 48, "2024-03-03": 400, "2024-04-01": 400}

    def files(*formats):
        pairs = zip(formats, starts.items(), strict=True)
        return [hourly(f"{start}.csv", format, hours, start) for format, (start, hours) in pairs]

    clean = scores(cli, *files(*["%F %T"] * 3))
    assert scores(cli, *files(DAY_FIRST, DAY_FIRST, MONTH_FIRST)) == pytest.approx(clean)


def test_an_order_that_the_file_does_not_show_needs_the_flag(cli, tmp_path):
    clean = scores(cli, hourly("iso.csv", "%F %T", 100))
    for command in ("train", "compare", "certify"):
        refusal = cli(command, hourly("a.csv", DAY_FIRST, 100), code=2).err
        assert "'01/03/2024 00:00' could have the day or the month first" in refusal
        assert "--date 'sent=day_first'" in refusal
    for format in ("day_first", DAY_FIRST):
        assert scores(cli, "a.csv", "--date", f"sent={format}") == pytest.approx(clean)
    cli("train", "iso.csv", "--save", "m.omd")
    assert "--date 'sent=day_first'" in cli("predict", "m.omd", "a.csv", code=2).err
    told = "a.csv", "--date", "sent=day_first"
    assert cli("predict", "m.omd", *told).out == cli("predict", "m.omd", "iso.csv").out
    assert scores(cli, "--resume=m.omd", *told) == pytest.approx(
        scores(cli, "--resume=m.omd", "iso.csv")
    )
    cli("train", "a.csv", "--categorical", "sent")
    cli("train", "a.csv", "--set", "features=[]")
    (tmp_path / "b.csv").write_text("sent,y\n25/03/2024,1.5\n03/26/2024,2\n")
    assert "has the day first and '03/26/2024' the month" in cli("train", "b.csv", code=2).err


def test_a_date_and_a_time_in_columns_of_their_own(cli):
    sent = pd.date_range("2004-03-10", periods=2000, freq="35min")

    def written(path, date, time):
        table = {"date": sent.strftime(date), "time": sent.strftime(time), "y": sent.hour / 2}
        pd.DataFrame(table).to_csv(path, sep=";", decimal=",", index=False)
        return path

    clean = scores(cli, written("a.csv", "%F", "%T"))
    assert clean[-100:] == pytest.approx(sent.hour[-100:] / 2, abs=0.25)
    assert scores(cli, written("b.csv", "%d/%m/%Y", "%H.%M.%S")) == pytest.approx(clean)
    assert scores(cli, written("c.csv", "%d-%b-%y", "%I:%M %p")) == pytest.approx(clean)


def test_a_spec_names_the_line_of_a_bad_stage(cli, tmp_path):
    text = "preset: auto\nfeatures:\n  - auto\n  - name: words\n    colum: subject\n"
    (tmp_path / "spec.yaml").write_text(text)
    refusal = cli("explain", "--spec", "spec.yaml", code=2).err
    assert "spec.yaml, line 5: features.1.colum" in refusal
    assert "Did you mean 'column'?" in refusal


@pytest.mark.parametrize("name", few_of(RAW_TABLES, {"clickbait", "metro_traffic"}.__contains__))
@pytest.mark.full
def test_raw_tables_come_near_peers_with_features_made_by_hand(
    cli, name, tmp_path, unchecked_types
):
    target, task, ids, peer = RAW_TABLES[name]
    flags = "--target", target, "--task", task, *(f"--categorical={column}" for column in ids)
    cli("train", data_file(f"streams/{name}.csv.gz"), *flags, "--scores", "scores")
    found = list(map(json.loads, (tmp_path / "scores").read_text().splitlines()))
    most = 0.9 if name in ("clickbait", "banking77", "metro_traffic") else 1.2
    assert floored_loss(task, found, raw_labels(name)) < most * peer


@pytest.mark.parametrize("name", ["sent", None])
def test_a_stored_index_of_times_is_a_feature(cli, name):
    clean = scores(cli, hourly("a.csv", "%F %T", 100))
    frame = pd.read_csv("a.csv", parse_dates=["sent"]).set_index("sent").rename_axis(name)
    frame.to_parquet("a.parquet")
    frame.to_csv("b.csv")
    assert scores(cli, "a.parquet") == pytest.approx(clean)
    assert scores(cli, "b.csv", "--date", 0) == pytest.approx(clean)
    table = pa.Table.from_pandas(frame).drop_columns(["y"])
    for X in table, frame.drop(columns="y"):
        assert omdkit.preset("live", task="regression").learn(X, frame["y"]) == pytest.approx(clean)
