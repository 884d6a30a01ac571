"""The public calls beside scikit-learn, River, padasip and Vowpal Wabbit."""

import os
import sys

import numpy as np
import padasip
from measuring import (
    OMDKIT,
    as_text,
    dense_rows,
    first_order,
    process,
    race,
    sparse_rows,
    table,
    write_repeated,
)
from river.linear_model import LogisticRegression
from sklearn.linear_model import SGDClassifier
from streams import data_file

import omdkit


def run(folder):
    table(["Work", "Peer", "omdkit", "The peer", "Times as fast"], _rows(folder))
    train = *OMDKIT, "train", data_file("a1a.libsvm")
    warm, peer = race(process(*train), process(sys.executable, "-c", "import sklearn.linear_model"))
    print(f"A warm run on a1a: {warm:.2f} s, or {warm / peer:.2f} times scikit-learn's import.")
    for name in ("auto", "scale_invariant_pnorm"):
        cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / name)}
        (first,) = race(process(*train, "--preset", name, env=cold), repeats=1, warm_up=False)
        print(f"The first ever run of {name} takes {first:.1f} s.")


def _row(work, peer, times, count, unit="ns"):
    ours, theirs = times / count * {"ns": 1e9, "µs": 1e6, "s": 1}[unit]
    return [work, peer, f"{ours:.3g} {unit}", f"{theirs:.3g} {unit}", f"{theirs / ours:.2f}"]


def _rows(folder):
    ratios = []
    for work, make in {
        "CSR 500k × 123, 11 a row": lambda: sparse_rows(500_000, 123, 11),
        "CSR 200k × 47k, 73 a row": lambda: sparse_rows(200_000, 47_000, 73),
        "CSR 300k × 4M, 40 a row": lambda: sparse_rows(300_000, 4_000_000, 40),
        "dense 400k × 50": lambda: dense_rows(400_000, 50),
    }.items():
        X, y = make()
        times = _against_sklearn(X, y)
        ratios.append(times[1] / times[0])
        yield _row(work, "`SGDClassifier.partial_fit`", times, y.size)
    yield ["geometric mean of those four", "", "", "", f"{np.exp(np.log(ratios).mean()):.2f}"]
    yield _row(
        "score then learn a dict of 20", "River `LogisticRegression`", *_against_river(), "µs"
    )
    for width, rows in ((20, 20_000), (100, 3_000)):
        times = _against_padasip(*dense_rows(rows, width))
        yield _row(f"`rls`, {width} features", "padasip `FilterRLS.run`", times, rows, "µs")
    yield _row("`omdkit train`, 500 MB svmlight", "Vowpal Wabbit", _against_vw(folder), 1, "s")


def _against_sklearn(X, y):
    def peer():
        SGDClassifier(loss="log_loss", penalty=None, shuffle=False).partial_fit(X, y, [-1, 1])

    return race(lambda: first_order().learn(X, y), peer, repeats=15)


def _against_river():
    X, y = dense_rows(20_000, 20)
    names = [f"feature{j}" for j in range(20)]
    stream = list(
        zip((dict(zip(names, x, strict=True)) for x in X.tolist()), (y > 0).tolist(), strict=True)
    )

    def test_then_train(score, learn):
        for x, label in stream:
            score(x)
            learn(x, label)

    return race(
        lambda: test_then_train((model := first_order()).decision_one, model.learn_one),
        lambda: test_then_train((model := LogisticRegression()).predict_proba_one, model.learn_one),
        repeats=15,
    ), y.size


def _against_padasip(X, y):
    return race(
        lambda: omdkit.preset("rls").learn(X, y),
        lambda: padasip.filters.FilterRLS(X.shape[1], mu=1.0, w="zeros").run(y, X),
    )


def _against_vw(folder):
    X, y = sparse_rows(20_000, 47_000, 73)
    copies = write_repeated(folder / "rows.svm", b"", as_text(X, y), 500)
    (folder / "rows.vw").write_bytes(as_text(X, y, " |") * copies)
    peer = f"import vowpalwabbit as vw; vw.Workspace('-d {folder / 'rows.vw'} --quiet').finish()"
    return race(
        process(
            *OMDKIT, "train", folder / "rows.svm", "--preset", "adagrad", "--set", "loss=logistic"
        ),
        process(sys.executable, "-c", peer),
        repeats=3,
    )
