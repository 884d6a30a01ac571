"""Vowpal Wabbit's text format, held against its own parser."""

import math
from collections import Counter

import numpy as np
import pytest
import vowpalwabbit
from hypothesis import given
from hypothesis import strategies as st
from support import run_python

import omdkit
from omdkit.errors import DataError, RowError
from omdkit.readers.source import Chunk
from omdkit.readers.vw import parse_chunk

LINES = [
    "1 | a b:2.5 c:-1e-2",
    "-1 2.5 |user age:31 city=Oslo |item:0.5 price:8 new",
    "0.25 3 'first |a x |b x |a y:2",
    "1 0.5 tag|a x x:3 x",
    "1 1 0 'zero| 12:0.5 7 |n 12",
    "1 |a\tx:.5\t y:+2  | z|b|c w:0",
    "1 | :0.5 :2 x :3 |n:2 :4 :5",
    "3 |Ünï çödé:2 退款 it's a^b",
    "'unlabelled |a x",
    "|a x:1e3",
    "2 |",
]


def hashed(peer, row):
    """Our features where Vowpal Wabbit would put them."""
    found = Counter()
    for name, value in row.items():
        space, feature = name.split("^", 1) if "^" in name else ("", name)
        found[peer.hash_feature(feature, peer.hash_space(space)) % 2**18] += value
    return {slot: value for slot, value in found.items() if value}


def assert_read_alike(lines):
    peer = vowpalwabbit.Workspace("--quiet --noconstant -b 18")
    batch = parse_chunk(Chunk("\n".join([*lines, ""]).encode(), 1, len(lines)), "lines", ["tag"])
    assert not batch.problems
    for k, line in enumerate(lines):
        example, theirs = peer.parse(line), Counter()
        for slot, value in example.iter_features():
            theirs[slot % 2**18] += value
        theirs = {slot: value for slot, value in theirs.items() if value}
        assert hashed(peer, batch.X[k]) == pytest.approx(theirs, rel=1e-5), line
        label = example.get_simplelabel_label()
        assert batch.y[k] == pytest.approx(label if label < 1e38 else math.nan, nan_ok=True)
        weight = 1 if batch.weight is None else batch.weight[k]
        assert weight == pytest.approx(example.get_simplelabel_weight())
        assert batch.kept["tag"][k] == example.get_tag()
        peer.finish_example(example)
    peer.finish()


def test_lines_read_as_in_vowpal_wabbit():
    assert_read_alike(LINES)
    assert_read_alike(["1 2 |a b c"])  # more tokens than its size suggests


NAMES = st.text("abé=_'.-#", min_size=1, max_size=3)
NUMBERS = st.sampled_from(["1", "2", "0.5", ".25", "1e2", "3."])
VALUED = st.builds(str.__add__, NAMES, st.just("") | NUMBERS.map(":".__add__))
SPACES = st.builds(
    "|{} {}".format, st.just("") | VALUED, st.lists(VALUED, max_size=4).map(" ".join)
)
HEADS = st.builds(
    "{} {}".format,
    st.lists(NUMBERS, min_size=1, max_size=2).map(" ".join),
    st.sampled_from(["", "'id7 ", "'id7", "id7"]),
)


@given(
    st.lists(st.builds(str.__add__, HEADS, st.lists(SPACES, min_size=1).map(" ".join)), min_size=1)
)
@pytest.mark.full
def test_made_up_lines_read_as_in_vowpal_wabbit(lines):
    assert_read_alike(lines)


def test_names_are_readable_and_text_values_are_categories(tmp_path):
    (path := tmp_path / "rows.txt").write_text("\ufeff1 |user:2 age:3 city:Oslo | new\r\n\r\n0 |")
    batches = list(omdkit.read(path))
    assert [x for batch in batches for x in batch.X] == [
        {"user^age": 6, "user^city=Oslo": 2, "new": 1},
        {},
    ]
    assert [line for batch in batches for line in batch.lines] == [1, 3]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1:0.5 2:1 | a", "cost-sensitive label"),
        ("1:2:0.4 | a", "contextual bandit label"),
        ("1,3 | a", "multilabel label"),
        ("shared | a", "shared .multiline. label"),
        ("ccb shared | a", "conditional contextual bandit label"),
        ("slates action 0 | a", "slates label"),
        ("ca 1:2:0.5 | a", "continuous action label"),
        ("1 1 0.5 | a", "initial prediction"),
        ("yes | a", "expected a label"),
        ("1 |n:big a", "scale of a namespace"),
        ("1 |:2 a", "needs a name"),
        ("1 | caf\udce9", "not UTF-8"),
    ],
)
def test_what_is_not_read_is_named_with_its_line(tmp_path, line, cause):
    (path := tmp_path / "rows.vw").write_text(f"1 | a\n{line}\n0 | b\n", errors="surrogateescape")
    with pytest.raises(RowError, match=f"rows.vw, line 2: .*{cause}"):
        list(omdkit.read(path))
    assert [x for batch in omdkit.read(path, on_bad="skip") for x in batch.X] == [
        {"a": 1},
        {"b": 1},
    ]


@pytest.mark.parametrize(
    "text", ["y|a|b\n1|x y|2\n0|z|3\n", "1|x y|2\n0|x y|3\n", "1 | x | 2\n0 | x | 3\n"]
)
def test_a_table_with_bars_stays_a_table(tmp_path, text):
    (path := tmp_path / "rows.txt").write_text(text)
    assert next(omdkit.read(path, 0)).X.num_columns == 2


def test_train_and_predict(cli, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"n^x": x, f"c{k}": 1.0}
        for x, k in zip(rng.normal(size=50), rng.integers(0, 4, 50), strict=True)
    ]
    y, weights = np.sign([x["n^x"] for x in rows]), rng.integers(1, 4, 50)
    lines = [f"'r{k}|n x:{float(x['n^x'])!r} | {[*x][1]}\n" for k, x in enumerate(rows)]
    (tmp_path / "new.vw").write_text("".join(lines))
    (tmp_path / "rows").write_text("".join(map("{:g} {} {}".format, y, weights, lines)))
    cli("train", "rows", "--save", "model.omd", "--scores", "scores")
    assert np.loadtxt("scores") == pytest.approx(omdkit.preset("auto").learn(rows, y, weights))
    assert cli("predict", "model.omd", "new.vw", "--keep", "tag").out.splitlines()[2][:3] == "r1,"
    assert "line 1: the label is missing" in cli("train", "new.vw", code=2).err
    assert "namespaces are not columns" in cli("train", "rows", "--cross", "n,c", code=2).err
    with pytest.raises(DataError, match="no columns but the tag; leave --target out"):
        list(omdkit.read("new.vw", "y"))


@pytest.mark.full
def test_the_scanner_stays_in_bounds(tmp_path):
    fuzz = """
import numpy as np
from omdkit.readers.source import Chunk
from omdkit.readers.vw import parse_chunk
rng = np.random.default_rng(0)
letters = list(b"|| \\t::\\n\\n1.e-a'\\xff")
for _ in range(20_000):
    data = bytes(rng.choice(letters, rng.integers(0, 40)).tolist()) + b"\\n"
    batch = parse_chunk(Chunk(data, 1, data.count(b"\\n")), "fuzz")
    filled = sum(bool(line.strip()) for line in data.split(b"\\n"))
    assert len(batch.X) == len(batch) == filled, data
"""
    run_python("-c", fuzz, env={"NUMBA_BOUNDSCHECK": 1, "NUMBA_CACHE_DIR": tmp_path})
