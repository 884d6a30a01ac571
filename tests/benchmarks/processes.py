"""Whole runs of `omdkit train`, beside Vowpal Wabbit and the import of scikit-learn."""

import gzip
import os
import random
import re
import sys

import numpy as np
import pandas as pd
from measuring import (
    OMDKIT,
    RACE_HEADER,
    as_text,
    peak_megabytes,
    process,
    race,
    race_row,
    sparse_rows,
    table,
    write_repeated,
)
from streams import ROOT, data_file

AUTO = "--preset", "auto"
ADAGRAD = "--preset", "adagrad", "--set", "loss=logistic"


def run(folder):
    races = numbers, headlines, new_headlines, classes, starts
    table(RACE_HEADER, (row for rows in races for row in rows(folder)))
    table(["Classes", "Peak memory, MB", "File, MB"], _memory_of_classes(folder))


def _train(*arguments, **options):
    return process(*OMDKIT, "train", *arguments, **options)


def _vw(path, flags=""):
    code = f"import vowpalwabbit as vw; vw.Workspace('-d {path} --quiet {flags}').finish()"
    return process(sys.executable, "-c", code)


def _vw_lines(labels, texts):
    """The peer is handed the words that omdkit has to find."""
    words = (" ".join(re.findall(r"\w+", text.lower())) for text in texts)
    return "".join(f"{y} |t {line}\n" for y, line in zip(labels, words, strict=True)).encode()


def numbers(folder):
    X, y = sparse_rows(20_000, 47_000, 73)
    copies = write_repeated(svmlight := folder / "rows.svm", b"", as_text(X, y), 500)
    (text := folder / "rows.vw").write_bytes(as_text(X, y, " |") * copies)
    *times, peer = race(_train(svmlight, *ADAGRAD), _train(text, *ADAGRAD), _vw(text), repeats=2)
    for name, ours in zip(("svmlight", "Vowpal Wabbit's text"), times, strict=True):
        yield race_row(f"`adagrad`, 500 MB of {name}", "Vowpal Wabbit", (ours, peer), "s")


def headlines(folder):
    source = data_file("streams/clickbait.csv.gz")
    header, _, body = gzip.decompress(source.read_bytes()).partition(b"\n")
    copies = write_repeated(raw := folder / "headlines.csv", header + b"\n", body, 200)
    frame = pd.read_csv(source)
    lines = _vw_lines(2 * frame["clickbait"] - 1, frame["headline"])
    (text := folder / "headlines.vw").write_bytes(lines * copies)
    times = race(_train(raw, *AUTO), _vw(text, "--ngram 2 --loss_function logistic"), repeats=2)
    yield race_row("`auto`, 200 MB of headlines", "Vowpal Wabbit `--ngram 2`", times, "s")


def new_headlines(folder):
    """With each copy's words in a new order, no row repeats and the names pass `auto`'s cap."""
    frame, rng = pd.read_csv(data_file("streams/clickbait.csv.gz")), random.Random(0)
    frame = pd.concat([frame] * 28)
    words = map(str.split, frame["headline"])
    frame["headline"] = [" ".join(rng.sample(headline, len(headline))) for headline in words]
    frame.to_csv(raw := folder / "new.csv", index=False)
    (text := folder / "new.vw").write_bytes(
        _vw_lines(2 * frame["clickbait"] - 1, frame["headline"])
    )
    times = race(_train(raw, *AUTO), _vw(text, "--ngram 2 --loss_function logistic"), repeats=2)
    peak = peak_megabytes(*OMDKIT, "train", raw, *AUTO)
    work = f"`auto`, 50 MB of them with their words shuffled, in {peak:.0f} MB"
    yield race_row(work, "Vowpal Wabbit `--ngram 2`", times, "s")


def classes(folder):
    frame = pd.read_csv(raw := data_file("streams/banking77.csv.gz"))
    labels = pd.factorize(frame["category"])[0] + 1
    (text := folder / "banking.vw").write_bytes(_vw_lines(labels, frame["text"]))
    *times, peer = race(
        _train(raw, *ADAGRAD, "--text", "text"),
        _train(raw, *AUTO),
        _vw(text, "--oaa 77 --ngram 2 --loss_function logistic -b 22"),
        repeats=2,
    )
    for name, ours in zip(("adagrad", "auto"), times, strict=True):
        yield race_row(f"`{name}`, banking77", "Vowpal Wabbit `--oaa 77`", (ours, peer), "s")


def starts(folder):
    """From a fresh install of the checkout, which has nowhere to keep compiled code."""
    site = folder / "site"
    process(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, ROOT)()
    env = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": os.devnull}
    readme = ROOT / "docs/examples/breast_cancer.csv", "--target", "diagnosis"
    runs = (_train(*readme, "--preset", name, env=env, cwd=folder) for name in ("auto", "live"))
    *times, peer = race(*runs, process(sys.executable, "-c", "import sklearn.linear_model"))
    for name, ours in zip(("auto", "live"), times, strict=True):
        work = f"a first run of `{name}` after installing"
        yield race_row(work, "`import sklearn.linear_model`", (ours, peer), "s")


def _memory_of_classes(folder):
    """Words are drawn by Zipf's law, and make about 85,000 names with their pairs."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 50_001)
    words = rng.choice(shares.size, (3000, 30), p=shares / shares.sum())
    texts, model = [" ".join(f"w{k}" for k in row) for row in words], folder / "model.omd"
    for count in 30, 300, 1000:
        labels = [f"class{k}" for k in rng.permutation(np.arange(3000) % count)]
        pd.DataFrame({"text": texts, "y": labels}).to_csv(path := folder / "texts.csv", index=False)
        flags = "--preset", "live", "--task", "multiclass", "--save", model
        peak = peak_megabytes(*OMDKIT, "train", path, *flags)
        yield [f"{count:,}", f"{peak:,.0f}", f"{model.stat().st_size / 1e6:,.0f}"]
