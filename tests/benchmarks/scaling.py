"""How time and memory grow with rows and width."""

import tracemalloc

import scipy.sparse
from measuring import dense_rows, first_order, race, sparse_rows, table

import omdkit


def _peak(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _row(title, make, small, large):
    jobs = (lambda: make().learn(*small)), (lambda: make().learn(*large))
    before, after = race(*jobs, repeats=5)
    return [title, f"{after / before:.2f}×", " to ".join(f"{_peak(job):.1f}" for job in jobs)]


def _rows():
    base = X, y = sparse_rows(200_000, 1000, 20)
    padded = scipy.sparse.csr_array((X.data, X.indices, X.indptr), shape=(y.size, 1_000_000)), y
    longer, wider = sparse_rows(2_000_000, 1000, 20), sparse_rows(200_000, 10_000, 20)
    for name, make in (("euclidean", first_order), ("`auto`", lambda: omdkit.preset("auto"))):
        yield _row(f"{name}: 10× the rows", make, base, longer)
        yield _row(f"{name}: 10× the columns, the same count a row", make, base, wider)
        yield _row(
            f"{name}: 10× the dense width", make, dense_rows(20_000, 100), dense_rows(20_000, 1000)
        )
    yield _row("euclidean: 1,000× the columns, the same entries", first_order, base, padded)
    spread = sparse_rows(200_000, 1_000_000, 20)
    yield _row("euclidean: 1,000× the columns, entries spread over all", first_order, base, spread)
    small, large = dense_rows(5000, 30), dense_rows(5000, 300)
    yield _row(
        "`rls`: 10× the width, so 100× the matrix", lambda: omdkit.preset("rls"), small, large
    )


def run(folder):
    table(["Change", "Time", "MB allocated, scores included"], _rows())
