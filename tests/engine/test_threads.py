"""No result depends on the number of threads, or on which of them gets to a row first."""

import numpy as np
import pytest
import scipy.sparse
from support import first_order, state_of, stream

from omdkit.engine import inspection, runner, threads


def learned(monkeypatch, cores, X, y, **options):
    monkeypatch.setattr(threads, "core_count", lambda: cores)
    monkeypatch.setattr(threads.threading, "main_thread", threads.threading.current_thread)
    model = first_order(**options)
    return model.learn(X, y, on_bad="skip").tobytes(), state_of(model)


def damaged_rows():
    X, y = stream(600, 40)
    X[100, 3], X[200, 5], X[300, 7] = np.nan, 1e200, 1e70
    X = scipy.sparse.csr_array(X)
    X.indices[X.indptr[400] : X.indptr[400] + 2] = 9, 2
    return X, y


@pytest.mark.parametrize("dense", [True, False])
def test_rows_inspected_ahead_have_the_same_fate(monkeypatch, dense):
    X, y = damaged_rows()
    X = X.toarray() if dense else X
    alone, verdicts = learned(monkeypatch, 1, X, y), []
    monkeypatch.setattr(inspection, "MANY_ENTRIES", 1)
    assert learned(monkeypatch, 2, X, y) == alone
    monkeypatch.setattr(inspection, "in_background", lambda work: verdicts.append(work()))
    assert learned(monkeypatch, 2, X, y) == alone
    assert verdicts


def test_an_index_out_of_range_gets_no_verdict(monkeypatch):
    monkeypatch.setattr(inspection, "MANY_ENTRIES", 1)
    monkeypatch.setattr(inspection, "in_background", lambda work: work())
    X, y = damaged_rows()
    X.indices[X.indptr[11] - 1] = 10**9
    scores = first_order().learn(X, y, on_bad="skip")
    assert np.isnan(scores[:100]).nonzero()[0].tolist() == [10]


def test_heads_side_by_side(monkeypatch):
    monkeypatch.setattr(runner, "_MANY_ENTRIES", 1)
    X, y = damaged_rows()[0], np.random.default_rng(0).integers(0, 2 + np.arange(600) // 50)
    alone = learned(monkeypatch, 1, X, y, task="multiclass")
    assert learned(monkeypatch, 4, X, y, task="multiclass") == alone
