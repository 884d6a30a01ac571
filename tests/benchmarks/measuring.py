"""Timing, made-up data and tables, for all the benchmarks."""

import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse

import omdkit

OMDKIT = [sys.executable, "-m", "omdkit"]
LOGISTIC = {"name": "gradient", "loss": "logistic"}
# A child starts with its parent's peak memory, so a small process launches the one measured.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def first_order(reg="euclidean"):
    return omdkit.compose(reg, LOGISTIC, "sqrt")


def race(*jobs, repeats=7, warm_up=True):
    """Each job's best time in seconds. They take turns, so that they share the machine's moods."""
    times = np.zeros((repeats + warm_up, len(jobs)))
    for row in times:
        for k, job in enumerate(jobs):
            began = time.perf_counter()
            job()
            row[k] = time.perf_counter() - began
    return times[warm_up:].min(axis=0)


RACE_HEADER = ["Work", "Peer", "omdkit", "The peer", "Times as fast"]


def _rounded(value):
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def race_row(work, peer, seconds, unit):
    ours, theirs = np.multiply(seconds, {"ns": 1e9, "µs": 1e6, "s": 1}[unit])
    return [
        work,
        peer,
        *(f"{_rounded(figure)} {unit}" for figure in (ours, theirs)),
        f"{theirs / ours:.2f}",
    ]


def process(*command, **options):
    return lambda: subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    )


def peak_megabytes(*command):
    return int(process(sys.executable, "-c", _LAUNCHER, *command)().stdout) / 1024


def table(header, rows):
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def labelled(X):
    rng = np.random.default_rng(1)
    return X, np.sign(X @ rng.normal(size=X.shape[1]) + 0.5 * rng.normal(size=X.shape[0]))


def sparse_rows(rows, columns, entries):
    """Columns are drawn evenly, which is the hardest case for the cache."""
    rng = np.random.default_rng(0)
    indices = np.sort(rng.integers(0, columns - entries + 1, (rows, entries)), axis=1)
    indices = (indices + np.arange(entries)).astype(np.int32).ravel()
    values = rng.normal(size=rows * entries) / np.sqrt(entries)
    pointers = np.arange(rows + 1, dtype=np.int32) * entries
    return labelled(scipy.sparse.csr_array((values, indices, pointers), shape=(rows, columns)))


def dense_rows(rows, columns):
    return labelled(np.random.default_rng(0).normal(size=(rows, columns)) / np.sqrt(columns))


def write_repeated(path, header, body, megabytes):
    """Gives the number of copies of the body."""
    copies = max(1, round(megabytes * 1e6 / len(body)))
    with path.open("wb") as file:
        file.write(header)
        for _ in range(copies):
            file.write(body)
    return copies


def write_csv(path, megabytes):
    """18 number columns, 2 of text, and a yes or no target."""
    X, y = dense_rows(20_000, 18)
    rng = np.random.default_rng(2)
    columns = {f"x{j}": X[:, j].round(6) for j in range(18)}
    columns |= {name: np.char.add(name, rng.integers(0, 12, y.size).astype(str)) for name in "ab"}
    columns["y"] = np.where(y > 0, "yes", "no")
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), sink, options)
    write_repeated(
        path, ",".join(columns).encode() + b"\n", sink.getvalue().to_pybytes(), megabytes
    )
    return path


def as_text(X, y, separator=""):
    """svmlight lines, or with " |" as the separator, Vowpal Wabbit's."""
    X = scipy.sparse.csr_array(X)
    entries = [f" {j}:{value:.6g}" for j, value in zip(X.indices, X.data, strict=True)]
    spans = zip(y, X.indptr[:-1], X.indptr[1:], strict=True)
    return "".join(f"{t:g}{separator}{''.join(entries[a:b])}\n" for t, a, b in spans).encode()
