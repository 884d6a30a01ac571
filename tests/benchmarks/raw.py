"""`omdkit train` on raw tables, against linear peers that were given features made by hand."""

import json
import re
import sys

import numpy as np
import pandas as pd
from measuring import OMDKIT, process, race, table, write_repeated
from river.feature_extraction import BagOfWords
from river.linear_model import LogisticRegression
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from streams import RAW_TABLES, data_file, floored_loss, raw_labels

import omdkit


def run(folder):
    rows, ratios = [], []
    for name, (target, task, ids, peer) in RAW_TABLES.items():
        flags = ["--target", target, "--task", task, *(f"--categorical={own}" for own in ids)]
        train = *OMDKIT, "train", data_file(f"streams/{name}.csv.gz"), *flags
        result = json.loads(process(*train, "--json", "--scores", folder / "scores")().stdout)
        scores = list(map(json.loads, (folder / "scores").read_text().splitlines()))
        loss = floored_loss(task, scores, raw_labels(name))
        ratios.append(loss / peer)
        figures = f"{loss:.5g}", f"{peer:.5g}", f"{loss / peer:.3f}"
        rows.append([name, f"{result['rows']:,}", *figures])
    rows.append(["geometric mean", "", "", "", f"{np.exp(np.log(ratios).mean()):.3f}"])
    table(["Table", "Rows", "`auto`", "Best linear peer", "Ratio"], rows)
    table(["Work", "Peer", "omdkit, µs a row", "The peer", "Times as fast"], _speeds(folder))


def _speeds(folder):
    X = pd.read_csv(data_file("streams/clickbait.csv.gz"))
    y = np.where(X.pop("clickbait") == 1, 1, -1)

    def row(work, peer, times, count):
        ours, theirs = times / count * 1e6
        return [work, peer, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}"]

    def scikit_learn():
        words = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), binary=True)
        SGDClassifier("log_loss").partial_fit(words.fit_transform(X["headline"]), y, [-1, 1])

    times = race(lambda: omdkit.preset("auto").learn(X, y), scikit_learn)
    yield row("headlines in a frame", "`CountVectorizer`, `SGDClassifier`", times, y.size)

    def one_by_one(model):
        for x, label in zip(X[:10_000].to_dict("records"), (y > 0).tolist(), strict=False):
            model.learn_one(x, label)

    times = race(
        lambda: one_by_one(omdkit.preset("auto")),
        lambda: one_by_one(BagOfWords(on="headline", ngram_range=(1, 2)) | LogisticRegression()),
        repeats=3,
    )
    yield row("headlines one by one", "River `BagOfWords`, `LogisticRegression`", times, 10_000)

    words = (" ".join(re.findall(r"\w+", own.lower())) for own in X["headline"])
    lines = "".join(f"{label} |h {own}\n" for label, own in zip(y, words, strict=True))
    copies = write_repeated(path := folder / "rows.vw", b"", lines.encode(), 100)
    peer = f"import vowpalwabbit as vw; vw.Workspace('-d {path} --quiet').finish()"
    times = race(process(*OMDKIT, "train", path), process(sys.executable, "-c", peer), repeats=3)
    yield row("`omdkit train`, 100 MB of its words", "Vowpal Wabbit", times, copies * y.size)
