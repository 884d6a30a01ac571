"""Pipes that answer each row, signals that lose none, and outputs that fail."""

import contextlib
import json
import os
import resource
import select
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

COMMAND = [sys.executable, "-m", "omdkit"]
PATIENCE = 120  # seconds, which a first compilation may need


def table(rows=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=rows).round(3), "city": rng.choice([*"AB"], rows)})
    return X.assign(y=np.where(X.x + 0.3 * rng.normal(size=rows) > 0, "yes", "no"))


def lines_of(kind, rows=200):
    """Any header is part of the first."""
    frame = table(rows)
    if kind == "svmlight":
        return [f"{int(y == 'yes')} 1:{x}\n" for x, y in zip(frame.x, frame.y, strict=True)]
    if kind == "jsonl":
        return frame.to_json(orient="records", lines=True).splitlines(keepends=True)
    header, first, *rest = frame.to_csv(index=False).splitlines(keepends=True)
    return [header + first, *rest]


class Piped(subprocess.Popen):
    def __init__(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([*COMMAND, *arguments], bufsize=0, **pipes, **options)

    def answer(self, text="", lines=1):
        self.stdin.write(text.encode())
        for _ in range(lines):
            assert select.select([self.stdout], [], [], PATIENCE)[0], f"no answer to {text!r}"
            line = self.stdout.readline()
            assert line, self.stderr.read()
        return line.decode()


@pytest.mark.parametrize("kind", few_of(["csv", "jsonl", "svmlight"], "svmlight".__ne__))
@pytest.mark.full
def test_each_row_is_answered_before_the_next_is_sent(cli, kind):
    lines, flags = lines_of(kind, 30), ["--task", "binary", "--positive", "yes"]
    flags = flags[:2] if kind == "svmlight" else flags
    Path("rows").write_text("".join(lines))
    cli("train", "rows", *flags, "--save", "file.omd", "--scores", "file.txt")
    with Piped("train", "-", *flags, "--scores", "/dev/stdout", "--save", "pipe.omd") as run:
        assert "".join(map(run.answer, lines)) == Path("file.txt").read_text()
        run.communicate()
    assert state_of(omdkit.load("pipe.omd")) == state_of(omdkit.load("file.omd"))
    header, *wanted = cli("predict", "file.omd", "rows").out.splitlines(keepends=True)
    with Piped("predict", "file.omd", "-") as run:
        assert [run.answer(lines[0]), run.answer(), *map(run.answer, lines[1:])] == [
            header,
            *wanted,
        ]
        run.communicate()


@pytest.mark.full
def test_a_pipe_waits_for_what_its_first_row_does_not_show(cli):
    with Piped("train", "-", "--task", "regression", "--scores", "/dev/stdout", "--json") as run:
        run.stdin.write(b"A title\n\nx,city,y\n1,,2\n")
        time.sleep(1.5)
        run.answer("2,Oslo,3\n", lines=2)
        assert json.loads(run.communicate()[0])["rows"] == 2


def test_a_key_that_the_first_row_lacks_still_counts(cli):
    Path("rows.jsonl").write_text("".join(lines_of("jsonl")))
    cli("train", "rows.jsonl", "--save", "m.omd")
    with Piped("predict", "m.omd", "-") as run:
        run.answer('{"city": "A"}\n', lines=2)
        score = float(run.answer('{"x": 1.5}\n').split(",")[1])
        run.communicate()
    assert score == pytest.approx(omdkit.load("m.omd").frozen().decision_one({"x": 1.5}))


@pytest.mark.parametrize(
    ("number", "flags"),
    [
        (signal.SIGTERM, ["--delay", "30"]),
        (signal.SIGHUP, []),
        pytest.param(signal.SIGINT, [], marks=pytest.mark.full),
    ],
)
@pytest.mark.full
def test_a_signal_loses_no_row_that_was_sent(cli, number, flags):
    lines = lines_of("csv")
    with Piped("train", "-", "--save", "m.omd", "--scores", "/dev/stdout", *flags) as run:
        run.answer("".join(lines[:100]), lines=100)
        run.stdin.write("".join(lines[100:]).encode() + b"0.5,A,y")
        run.send_signal(number)
        assert run.wait(PATIENCE) == 130
        assert b"line 201, with 200 rows learned" in run.stderr.read()
    assert omdkit.load("m.omd").rounds == 200


@pytest.mark.full
def test_continue_on_a_pipe_passes_over_a_replay_and_learns_new_rows(cli):
    lines = lines_of("jsonl")

    def train(rows):
        flags = "--save", "m.omd", "--scores", "s.txt", "--continue", "--json"
        with Piped("train", "-", *flags) as run:
            return json.loads(run.communicate("".join(rows).encode())[0])["rounds"]

    assert [train(lines[:50]), train(lines[:120]), train(lines[120:])] == [50, 120, 200]
    Path("rows.jsonl").write_text("".join(lines))
    cli("train", "rows.jsonl", "--scores", "whole.txt")
    assert Path("s.txt").read_text() == Path("whole.txt").read_text()


@pytest.mark.full
def test_a_log_that_has_lost_its_start_is_not_learned_again(cli):
    lines, flags = lines_of("jsonl"), ("train", "-", "--save", "m.omd", "--continue")
    for rows, code in (lines[:120], 0), (lines[70:], 2):
        with Piped(*flags) as run:
            said = run.communicate("".join(rows).encode())[1].decode()
        assert (run.returncode, omdkit.load("m.omd").rounds) == (code, 120)
    assert "learned before, up to line 50" in said


@pytest.mark.full
def test_a_second_run_on_a_model_is_refused_and_a_killed_one_leaves_no_lock(cli):
    Path("rows.jsonl").write_text("".join(lines := lines_of("jsonl")))
    with Piped("train", "-", "--task=binary", "--save=m.omd", "--scores=/dev/stdout") as run:
        run.answer(lines[0])
        assert "another run is writing" in cli("train", "rows.jsonl", "--save=m.omd", code=2).err
        run.kill()
    cli("train", "rows.jsonl", "--save=m.omd")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.full
def test_a_row_with_no_label_is_scored_and_not_learned(cli, task, suffix):
    rows, model = table(), omdkit.preset("live", task=task)
    rows["y"] = rows.x * 2 + 0.5 if task == "regression" else rows.y
    rows.loc[3::4, "y"] = None
    for name, part in ("all", rows), ("labelled", rows.dropna()):
        save = {"csv": part.to_csv, "jsonl": part.to_json, "parquet": part.to_parquet}[suffix]
        save(
            f"{name}.{suffix}",
            index=False,
            **{"orient": "records", "lines": True} if suffix == "jsonl" else {},
        )
    flags = "--task", task, "--json", "--save", "m.omd"
    assert "the label is missing" in cli("train", f"all.{suffix}", *flags, code=2).err
    found = cli("train", f"all.{suffix}", *flags, "--score-unlabelled", "--scores", "s.txt").json
    wanted = cli("train", f"labelled.{suffix}", *flags).json | {"unlabelled": 50}
    assert found | {"heaviest": 0} == wanted | {"heaviest": 0}
    model.learn((before := rows[:-1].dropna()).drop(columns="y"), before.y)
    last = json.loads(Path("s.txt").read_text().splitlines()[199])
    score = list(last.values()) if task == "multiclass" else last
    np.testing.assert_allclose(score, model.decision_function(rows[-1:].drop(columns="y"))[0])


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.full
def test_a_stream_may_start_with_no_labels_and_have_them_late(cli, kind):
    rows = table(1300)
    rows.loc[:1099, "y"] = None
    text = rows.to_csv(index=False) if kind == "csv" else rows.to_json(orient="records", lines=True)
    Path("rows").write_text(text.replace(',"y":null', ""))
    flags = "rows", "--target", "y", "--task", "binary", "--score-unlabelled"
    found = cli("train", *flags, "--delay", "10", "--preset", "live", "--json").json
    assert (found["rows"], found["unlabelled"], found["rounds"]) == (200, 1100, 200)
    assert found["error_rate"] < 0.25
    Path("rows").write_text("".join(text.splitlines(keepends=True)[:50]))
    assert "with no label only scored" in cli("train", *flags).out


@pytest.fixture
def trained(cli):
    table(2000).to_csv("rows.csv", index=False)
    cli("train", "rows.csv", "--save", "m.omd")


def run_into(path, mode, *arguments, **options):
    with Path(path).open(mode) as file:
        return subprocess.run(
            [*COMMAND, *arguments], stdout=file, stderr=subprocess.PIPE, text=True, **options
        )


@pytest.mark.parametrize(
    "arguments",
    few_of(
        [
            "train rows.csv --save new.omd",
            "train rows.csv --save new.omd --json",
            "compare rows.csv --preset auto --save new.omd",
            "predict m.omd rows.csv",
            "list",
            "--help",
        ],
        lambda path: path.endswith("new.omd"),
    ),
)
@pytest.mark.full
def test_a_full_standard_output_is_one_line_after_the_save(trained, arguments):
    done = run_into("/dev/full", "w", *arguments.split())
    assert done.returncode == 2
    assert done.stderr.endswith("error: cannot write standard output: No space left on device\n")
    assert "Traceback" not in done.stderr
    assert Path("new.omd").exists() == ("new.omd" in arguments)


@pytest.mark.full
def test_a_cut_output_is_never_a_success(trained):
    done = run_into(
        *("out.csv", "w", "predict", "m.omd", "rows.csv"),
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert (done.returncode, "File too large" in done.stderr) == (2, True)


@pytest.mark.full
def test_an_open_descriptor_is_written_on(trained):
    Path("log").write_text("earlier\n")
    run_into("log", "a", "predict", "m.omd", "rows.csv", "--output", "/dev/stdout", "--json")
    lines = Path("log").read_text().splitlines()
    assert (lines[0], lines[1][:10], len(lines)) == ("earlier", "prediction", 2003)
    run_into("log", "w", "train", "rows.csv", "--scores", "/dev/stdout", "--json")
    *scores, summary = map(json.loads, Path("log").read_text().splitlines())
    assert len(scores) == summary["rows"] == 2000


def test_scores_into_a_closed_pipe_keep_the_model(trained):
    with Piped("train", "rows.csv", "--scores", "/dev/stdout", "--save", "new.omd") as run:
        run.stdout.close()
        assert run.wait(PATIENCE) == 141
        rounds = omdkit.load("new.omd").rounds
        assert f"with {rounds:,} rows learned; new.omd holds them" in run.stderr.read().decode()


def test_a_signal_leaves_no_temporary_file(trained):
    with Piped("predict", "m.omd", "-", "--output", "out.csv") as run:
        run.stdin.write(b"x,city\n1,A\n")
        while not list(Path().glob(".*.tmp")):
            assert run.poll() is None
            time.sleep(0.02)
        run.terminate()
        assert run.wait(PATIENCE) == 130
    assert {path.name for path in Path().iterdir()} == {"m.omd", "rows.csv"}


@pytest.mark.full
def test_a_scheduler_with_no_workers_that_then_goes_away(trained):
    from distributed import LocalCluster

    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        )
        env = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
        run = Piped("train", "rows.csv", "--scheduler", cluster.scheduler_address, env=env)
        assert any(b"has no workers" in line for line in run.stderr)
    with run:
        assert run.wait(PATIENCE) == 2
        said = run.stderr.read().decode()
        assert (said.count("\n"), said.endswith("it has gone away\n")) == (1, True), said
