"""--continue ends where an unbroken run ends: the same model, figures and scores."""

import gzip
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import few_of, state_of

import omdkit
from omdkit.readers import source

ROWS = 1500


def frame(task="binary", rows=ROWS):
    """With blanks, a text of two lines, and of several classes one that comes late."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3)).round(3), columns=[*"abc"])
    X["city"] = rng.choice(["Oslo", "Lima", "San\nJosé"], rows)
    X["t"] = np.cumsum(rng.integers(0, 4, rows))
    amount = (X.a * (X.city == "Lima") + X.b + 0.3 * rng.normal(size=rows)).round(2)
    X.loc[rng.random(rows) < 0.2, "c"] = np.nan
    classes = np.where(amount > 0, "yes", "no")
    several = np.where((X.a > 1) & (X.index > 900), "maybe", classes)
    return X.assign(y={"binary": classes, "multiclass": several, "regression": amount}[task])


def text_of(name, table):
    if name.endswith(".jsonl"):
        return table.to_json(orient="records", lines=True)
    if name.endswith((".svm", ".vw")):
        bar = "| " if name.endswith(".vw") else ""
        rows = zip(np.where(table.y == "yes", 1, -1), table.a, table.b, table.c, strict=True)
        return "".join(f"{y} {bar}1:{a} 2:{b} 3:{c}\n" for y, a, b, c in rows)
    return table.to_csv(index=False)


def write(name, text):
    content = text.encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def outcome(cli, stem, *flags):
    result = cli("train", *flags, "--save", f"{stem}.omd", "--scores", f"{stem}.txt", "--json").json
    return result, Path(f"{stem}.txt").read_text(), state_of(omdkit.load(f"{stem}.omd"))


CASES = {
    "auto": ("d.csv", "binary", []),
    "late": ("d.csv", "regression", ["--delay", "40"]),
    "live": ("d.csv", "multiclass", ["--preset", "live", "--delay", "30", "--time", "t"]),
    "json": ("d.jsonl", "multiclass", ["--checkpoint-every", "170"]),
    "gzip": ("d.csv.gz", "regression", ["--preset", "live", "--drop", "t"]),
    "svmlight": ("d.svm", "binary", ["--delay", "9"]),
    "vw": ("d.vw", "binary", []),
}


@pytest.mark.parametrize("chunk", few_of([2**22, 3000], (3000).__eq__))
@pytest.mark.parametrize("case", few_of(CASES, {"auto", "late"}.__contains__))
@pytest.mark.full
def test_a_file_that_grows_even_by_half_a_line(cli, monkeypatch, case, chunk):
    monkeypatch.setattr(source, "CHUNK", chunk)
    name, task, flags = CASES[case]
    text, flags = text_of(name, frame(task)), [name, "--task", task, *flags]
    ends = [text.index("\n", len(text) * k // 5) + 1 for k in (1, 2, 4)]
    for end in ends[0], ends[1] - 2, ends[1] - 1, ends[2], len(text):
        write(name, text[:end])
        with pytest.raises(SystemExit):  # the half line may be a bad row
            omdkit.cli.main(["train", *flags, "--save", "m.omd", "--scores", "m.txt", "--continue"])
    cli("list")
    content, written = Path("m.omd").read_bytes(), Path("m.omd").stat().st_mtime_ns
    wanted = outcome(cli, "whole", *flags)
    assert wanted[0]["rounds"] == ROWS
    assert wanted[0]["missing"] > 200 or case == "vw"
    assert outcome(cli, "m", *flags, "--continue") == wanted
    assert (content, written) == (Path("m.omd").read_bytes(), Path("m.omd").stat().st_mtime_ns)


def test_rows_that_were_learned_are_not_parsed_again(cli, monkeypatch):
    from omdkit.readers.csv_parser import CsvParser

    monkeypatch.setattr(source, "CHUNK", 3000)
    text, parse, lines = text_of("d.csv", frame(rows=10_000)), CsvParser.parse, []
    flags = "--preset", "auto", "--save", "m.omd", "--continue", "--json"
    cli("train", write("d.csv", text), *flags)
    monkeypatch.setattr(CsvParser, "parse", lambda p, c: lines.append(c.lines) or parse(p, c))
    assert cli("train", write("d.csv", text + "1,2,3,Oslo,9,yes\n"), *flags).json["rows"] == 10_001
    assert sum(lines) < 2000


@pytest.mark.parametrize("flags", [[], ["--delay", "25"]])
@pytest.mark.full
def test_a_bad_row_is_mended_or_skipped(cli, flags):
    text = text_of("d.csv", frame().drop(columns="city"))
    lines = text.splitlines(keepends=True)
    broken = "".join([*lines[:1201], "oops,yes\n", *lines[1201:]])
    for content, more in (text, []), (broken, ["--skip-bad"]):
        Path("m.omd").unlink(missing_ok=True)
        saving = "--save", "m.omd", "--scores", "m.txt"
        assert "line 1202" in cli("train", write("d.csv", broken), *flags, *saving, code=2).err
        assert omdkit.load("m.omd").rounds == 1200
        given = write("d.csv", content), *flags, *more
        assert outcome(cli, "m", *given, "--continue") == outcome(cli, "whole", *given)


@pytest.mark.full
def test_a_folder_that_gains_files(cli):
    table, folder = frame(), Path("parts")
    folder.mkdir()
    for k, start in enumerate(range(0, ROWS, 500)):
        table[start : start + 500].to_parquet(folder / f"{k}.parquet")
        found = outcome(cli, "m", folder, "--delay", "7", "--continue")
    assert found == outcome(cli, "whole", folder, "--delay", "7")
    assert found[0]["rounds"] == ROWS
    flags = folder, "--delay", "7", "--save", "m.omd", "--continue"
    (folder / "2.parquet").unlink()
    assert "a file is missing after" in cli("train", *flags, code=2).err
    table[:499].to_parquet(folder / "0.parquet")
    assert "0.parquet has changed" in cli("train", *flags, code=2).err


@pytest.mark.parametrize("flags", [[], ["--delay", "5"]])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("a,b", "b,a", 1),
        lambda text: text.replace("0.126", "0.127", 1),
        lambda text: text[:30_000] + text[30_000:].replace("Oslo", "Lima", 1),
        lambda text: text[: text.index(",yes\n", 20_000) + 5],
        lambda text: text[:-4] + text[-4:].replace("no", "yes").replace("\n", " \n"),
    ],
)
@pytest.mark.full
def test_a_file_that_changed_otherwise_is_refused(cli, monkeypatch, change, flags):
    monkeypatch.setattr(source, "CHUNK", 3000)
    text = text_of("d.csv", frame())
    outcome(cli, "m", write("d.csv", text), *flags)
    before = Path("m.omd").read_bytes(), Path("m.txt").read_bytes()
    flags = *flags, "--save", "m.omd", "--scores", "m.txt", "--continue"
    assert "d.csv has changed" in cli("train", write("d.csv", change(text)), *flags, code=2).err
    assert (Path("m.omd").read_bytes(), Path("m.txt").read_bytes()) == before
    cli("train", write("moved.csv", text.replace("\n", "\r\n")), *flags)


def test_what_cannot_be_carried_on_is_refused(cli):
    name, flags = write("d.csv", text_of("d.csv", frame())), ("--save", "m.omd", "--continue")
    assert "needs --save" in cli("train", name, "--continue", code=2).err
    cli("train", name, *flags, "--preset", "auto", "--delay", "5", "--scores", "s.txt")
    assert "another --delay" in cli("train", name, *flags, code=2).err
    flags += "--delay", "5"
    assert "--preset 'auto'" in cli("train", name, *flags, "--preset", "arow", code=2).err
    Path("s.txt").write_text("0.5\n")
    assert "does not start with" in cli("train", name, *flags, "--scores", "s.txt", code=2).err
    omdkit.load("m.omd").save("m.omd")
    assert "add --resume m.omd" in cli("train", name, *flags, code=2).err
    assert cli("train", name, *flags, "--resume", "m.omd", "--json").json["rounds"] == 2 * ROWS


def test_resume_keeps_its_meaning(cli):
    first, rest = (write(f"{k}.csv", text_of("d.csv", frame()[k::2])) for k in (0, 1))
    cli("train", first, "--save", "m.omd", "--scores", "s.txt")
    again = cli("train", first, "--resume", "m.omd", "--scores", "s.txt", "--json")
    assert "learns them again" in again.err
    assert (again.json["rounds"], Path("s.txt").read_text().count("\n")) == (ROWS, ROWS // 2)
    for _ in range(2):
        done = cli("train", rest, "--resume", "m.omd", "--save", "m.omd", "--continue", "--json")
        assert (done.json["rows"], done.json["rounds"]) == (ROWS // 2, ROWS)


def test_a_bookmark_holds_no_row(cli):
    table = frame().assign(a=lambda rows: rows.a + 0.000123456)
    cli(
        "train",
        write("d.csv", table.to_csv(index=False)),
        "--preset=auto",
        "--save",
        "m.omd",
        "--delay",
        "900",
    )
    content = Path("m.omd").read_bytes()
    assert sum(value.tobytes() in content for value in table.a.to_numpy()) < 10


def test_scores_that_could_not_be_written_are_written_later(cli):
    name = write("d.csv", text_of("d.csv", frame()))
    flags = name, "--checkpoint-every", "400"
    stopped = cli("train", *flags, "--save", "m.omd", "--scores", "/dev/full", code=2).err
    assert "cannot write /dev/full" in stopped
    assert f"with {omdkit.load('m.omd').rounds} rows learned; m.omd holds them" in stopped
    assert outcome(cli, "m", *flags, "--continue") == outcome(cli, "whole", *flags)


@pytest.mark.full
@pytest.mark.parametrize("flags", [[], ["--preset", "live", "--delay", "48"]])
def test_kills_at_random_moments(cli, flags):
    name = write("d.csv", text_of("d.csv", frame(rows=100_000 if flags else 300_000)))
    flags = [name, *flags, "--checkpoint-every", "2500"]
    wanted, rng, rounds = outcome(cli, "whole", *flags), random.Random(0), []
    command = [sys.executable, "-m", "omdkit", "train", *flags, "--save", "m.omd"]
    for k in range(8):
        written = Path("m.omd").stat().st_mtime_ns if k else None
        with subprocess.Popen([*command, "--scores", "m.txt", *["--continue"] * bool(k)]) as run:
            while not Path("m.omd").exists() or Path("m.omd").stat().st_mtime_ns == written:
                assert run.poll() is None
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.1))
            run.send_signal(signal.SIGTERM if k % 3 == 2 else signal.SIGKILL)
        rounds.append(omdkit.load("m.omd").rounds)
    assert rounds == sorted(set(rounds))
    assert rounds[-1] < wanted[0]["rounds"]
    assert outcome(cli, "m", *flags, "--continue") == wanted


def test_no_model_is_chosen_for_a_run_that_carries_on(cli):
    Path("t.csv").write_text("a,y\n1,yes\n2,no\n")
    cli("train", "t.csv", "--preset", "perceptron", "--save", "m.omd")
    assert "model: " not in cli("train", "t.csv", "--save", "m.omd", "--continue").err
    assert omdkit.load("m.omd").spec["rule"]["name"] == "perceptron"
