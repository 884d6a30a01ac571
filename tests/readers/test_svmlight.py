import gzip
import math
from decimal import Decimal

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import data_file
from streams import svmlight as read_by_sklearn
from support import run_python

import omdkit
from omdkit.errors import DataError
from omdkit.readers import svmlight
from omdkit.readers.source import Chunk


def parse(data):
    return svmlight.parse_chunk(Chunk(data, 1, data.count(b"\n")), "f", 10**18)


def test_the_forms_that_people_write(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(
        b"\xef\xbb\xbf# note\r\n+1 1:5\r\n\r\n-1\r\n1\tqid:3\t0:1  2:-.5e1 # x:\xe9\r\n"
        b" 0 2:1 2:2 1:7"
    )
    (batch,) = omdkit.read(path)
    assert batch.X.toarray().tolist() == [[0, 5, 0], [0, 0, 0], [1, 0, -5], [0, 7, 3]]
    assert (batch.y.tolist(), batch.lines.tolist()) == ([1, -1, 1, 0], [2, 4, 5, 6])


@pytest.mark.parametrize(
    "name", ["a1a.t", "rcv1_small", "cpusmall", "mq2008_vali", "segment_zero_based"]
)
def test_real_files_read_as_scikit_learn_reads_them(name):
    X, y = read_by_sklearn(f"{name}.libsvm.gz")
    batches = list(omdkit.read(data_file(f"{name}.libsvm.gz")))
    for batch in batches:
        batch.X.resize(len(batch), X.shape[1])
    assert (scipy.sparse.vstack([batch.X for batch in batches]) != X).nnz == 0
    assert np.array_equal(np.concatenate([batch.y for batch in batches]), y)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:x", "index 2 must be a number"),
        ("1 2:1,5", "'1,5'"),
        ("1 -2:1", "from 0 up"),
        ("1 2", "index:value"),
        ("1 2:", "index:value"),
        ("1 2:1_0", "'1_0'"),
        ("2:1", "label"),
        ("1 " + "9" * 30 + ":1", "past the limit"),
    ],
)
def test_a_bad_line_is_named_after_the_good_ones(tmp_path, line, cause):
    path = tmp_path / "data.svm"
    path.write_text(f"1 1:1\n\n{line}\n-1 1:2\n")
    batches = omdkit.read(path)
    assert next(batches).y.tolist() == [1]
    with pytest.raises(omdkit.RowError, match=f"data.svm, line 3: .*{cause}"):
        next(batches)
    assert next(omdkit.read(path, on_bad="skip")).y.tolist() == [1, -1]


def test_a_cut_gzip_file_and_an_endless_line(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"1 1:1\n" * 1000)[:-9])
    with pytest.raises(DataError, match="cut or damaged"):
        list(omdkit.read(tmp_path / "cut.gz"))
    (tmp_path / "long.svm.gz").write_bytes(gzip.compress(b"1 1:1\n1" + b" 1:1" * 2**25, 1))
    with pytest.raises(DataError, match="line 2: it runs past the limit"):
        list(omdkit.read(tmp_path / "long.svm.gz"))


def assert_rounds_as_float(texts):
    values = parse("".join(f"1 0:{text}\n" for text in texts).encode()).X.data
    assert values.tobytes() == np.array([float(text) for text in texts]).tobytes()


@settings(max_examples=300)
@given(
    st.from_regex(
        r"[-+]?([0-9]{1,25}\.?[0-9]{0,25}|\.[0-9]{1,25})([eE][-+]?[0-9]{1,3})?", fullmatch=True
    )
)
def test_any_decimal_rounds_as_float_does(text):
    assert_rounds_as_float([text])


def test_random_floats_and_the_halfway_points_between_them():
    rng = np.random.default_rng(0)
    floats = (rng.normal(size=20_000) * 10.0 ** rng.integers(-320, 300, 20_000)).tolist()
    floats += rng.random(20_000).tolist()
    halves = [(Decimal(v) + Decimal(math.nextafter(v, math.inf))) / 2 for v in floats[::4]]
    assert_rounds_as_float(
        [f(v) for v in floats for f in (repr, "{:.6g}".format, "{:.18e}".format)]
    )
    assert_rounds_as_float([f"{v:.{digits}e}" for v in halves for digits in (16, 19, 27)])
    assert_rounds_as_float(
        [str(2**53 + k) for k in range(-3, 9)] + ["-0", "1e23", "8.5e-324", "1e999"]
    )


PIECES = [
    *(bytes([c]) for c in b"0123456789:: \t\n#.-+eEq\0\xff"),
    b"qid:",
    b"1:1",
    b" ",
    b"9" * 18,
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=2), max_size=30))
def test_on_any_bytes_the_scanner_agrees_with_plain_python(pieces):
    data = b"".join(pieces) + b"\n"
    batch, row = parse(data), 0
    for line in data.decode("utf-8", "surrogateescape").split("\n"):
        if line.partition("#")[0].strip(" \t"):
            span = slice(*batch.X.indptr[row : row + 2])
            if row in batch.problems:
                with pytest.raises(DataError):
                    svmlight.parse_line(line, 10**18)
            else:
                found = batch.y[row], batch.X.indices[span].tolist(), batch.X.data[span].tolist()
                np.testing.assert_equal(found, svmlight.parse_line(line, 10**18))
            row += 1
    assert row == len(batch)


@pytest.mark.parametrize("setting", ["NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT"])
@pytest.mark.parametrize(
    "max_index",
    [10**18, 2**26 - 1],
    ids=["64-bit indices", "32-bit indices"],
)
@pytest.mark.full
def test_fuzzing_with_bounds_checks_on(setting, max_index):
    script = f"""
import random
from omdkit.readers.source import Chunk
from omdkit.readers.svmlight import parse_chunk
random.seed(0)
for _ in range(20_000):
    data = b"".join(random.choices({PIECES!r}, k=random.randrange(25))) + b"\\n"
    parse_chunk(Chunk(data, 1, data.count(b"\\n")), "f", {max_index}).X.check_format()
print("done")
"""
    assert run_python("-c", script, env={setting: 1}).stdout == "done\n"


def test_those_bounds_checks_catch_a_read_past_the_end():
    script = """
import numpy as np
from omdkit.readers.decimals import byte_at
from omdkit.engine.bits import word_at
from omdkit.engine.native.loader import Routine
from omdkit.engine.native.units import FAILED
from omdkit.engine.records import Record
class Places(Record):
    data: np.typing.NDArray[np.uint8]
    byte: int
    word: int
@Routine
def read(given: Places) -> int:
    return byte_at(given.data, given.byte) + word_at(given.data, given.word)
for places in ((8, 1), (9, 1), (8, 2)):
    given = Places(np.zeros(9, np.uint8), *places)
    print(read.bound(given, False)() == FAILED)
"""
    done = run_python("-c", script, env={"NUMBA_BOUNDSCHECK": 1})
    assert done.stdout.split() == ["False", "True", "True"]
