"""Whole runs of `omdkit train`, beside Vowpal Wabbit and the import of scikit-learn."""

import gzip
import os
import random
import re
import shutil
import sys

import pandas as pd
from measuring import (
    OMDKIT,
    RACE_HEADER,
    as_text,
    process,
    race,
    race_row,
    sparse_rows,
    table,
    write_repeated,
)
from streams import ROOT, data_file

ADAGRAD = "--preset", "adagrad", "--set", "loss=logistic"


def run(folder):
    races = numbers, headlines, new_headlines, classes, starts
    table(RACE_HEADER, (row for rows in races for row in rows(folder)))


def _train(*arguments, **options):
    return process(*OMDKIT, "train", *arguments, **options)


def _vw(path, flags=""):
    code = f"import vowpalwabbit as vw; vw.Workspace('-d {path} --quiet {flags}').finish()"
    return process(sys.executable, "-c", code)


def _vw_lines(labels, texts):
    """The peer is handed the words that omdkit has to find."""
    words = (" ".join(re.findall(r"\w+", own.lower())) for own in texts)
    return "".join(f"{y} |t {own}\n" for y, own in zip(labels, words, strict=True)).encode()


def numbers(folder):
    X, y = sparse_rows(20_000, 47_000, 73)
    copies = write_repeated(svmlight := folder / "rows.svm", b"", as_text(X, y), 500)
    (text := folder / "rows.vw").write_bytes(as_text(X, y, " |") * copies)
    *times, peer = race(_train(svmlight, *ADAGRAD), _train(text, *ADAGRAD), _vw(text), repeats=4)
    for name, ours in zip(("svmlight", "Vowpal Wabbit's text"), times, strict=True):
        yield race_row(f"`adagrad`, 500 MB of {name}", "Vowpal Wabbit", (ours, peer), "s")


def headlines(folder):
    source = data_file("streams/clickbait.csv.gz")
    header, _, body = gzip.decompress(source.read_bytes()).partition(b"\n")
    copies = write_repeated(raw := folder / "headlines.csv", header + b"\n", body, 200)
    frame = pd.read_csv(source)
    lines = _vw_lines(2 * frame["clickbait"] - 1, frame["headline"])
    (text := folder / "headlines.vw").write_bytes(lines * copies)
    times = race(_train(raw), _vw(text, "--ngram 2 --loss_function logistic"), repeats=2)
    yield race_row("`auto`, 200 MB of headlines", "Vowpal Wabbit `--ngram 2`", times, "s")


def new_headlines(folder):
    """With each copy's words in a new order, no row repeats and the names pass `auto`'s cap."""
    frame, rng = pd.read_csv(data_file("streams/clickbait.csv.gz")), random.Random(0)
    frame = pd.concat([frame] * 28)
    words = map(str.split, frame["headline"])
    frame["headline"] = [" ".join(rng.sample(own, len(own))) for own in words]
    frame.to_csv(raw := folder / "new.csv", index=False)
    (text := folder / "new.vw").write_bytes(
        _vw_lines(2 * frame["clickbait"] - 1, frame["headline"])
    )
    times = race(_train(raw), _vw(text, "--ngram 2 --loss_function logistic"), repeats=2)
    work = "`auto`, 50 MB of them with their words shuffled"
    yield race_row(work, "Vowpal Wabbit `--ngram 2`", times, "s")


def classes(folder):
    frame = pd.read_csv(raw := data_file("streams/banking77.csv.gz"))
    labels = pd.factorize(frame["category"])[0] + 1
    (text := folder / "banking.vw").write_bytes(_vw_lines(labels, frame["text"]))
    *times, peer = race(
        _train(raw, *ADAGRAD, "--text", "text"),
        _train(raw),
        _vw(text, "--oaa 77 --ngram 2 --loss_function logistic -b 22"),
        repeats=3,
    )
    for name, ours in zip(("adagrad", "auto"), times, strict=True):
        yield race_row(f"`{name}`, banking77", "Vowpal Wabbit `--oaa 77`", (ours, peer), "s")


def starts(folder):
    readme = ROOT / "docs/examples/breast_cancer.csv", "--target", "diagnosis"
    train = _train(*readme, env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")})

    def first():
        shutil.rmtree(folder / "cache", ignore_errors=True)
        train()

    scikit_learn = process(sys.executable, "-c", "import sklearn.linear_model")
    *times, peer = race(first, train, scikit_learn, repeats=3)
    for name, ours in zip(("first run, with an empty cache", "second run"), times, strict=True):
        yield race_row(f"a {name}", "`import sklearn.linear_model`", (ours, peer), "s")
