"""Packed text gives what Python's strings give, from the scanners to the model's state."""

import csv
import random
import zlib

import numpy as np
import pytest
from support import LOGISTIC, state_of, write_spec

import omdkit
from omdkit.data import hashing, name_index
from omdkit.data.texts import Texts
from omdkit.engine.native import loader
from omdkit.features import Auto, Words
from omdkit.protocols.stage import Column
from omdkit.readers import cell_scanner, vw
from omdkit.readers.source import Chunk

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("unchecked_types")]

PIECES = [
    *("the", "The", "refund", "a", "_", "x" * 7, "x" * 8, "x" * 17, "it's", "3.5", "2024", "PM"),
    *("café", "Где", "退款", "👍", "e\u0301", "\u00a0", '"', ",", "\t", "\n", "\1", "\x1c", "  "),
]
DATES = ["8 PM", "Sept.-24", "Wed 3 Sep 24 3pm (Central European Time)", "5 Jan 2024 at 8:30 PM"]


def texts(count=1500):
    rng = random.Random(0)
    made = (rng.choices([*PIECES, f"w{k}"], k=rng.choice([1, 3, 9, 40])) for k in range(count))
    return [*DATES, *(rng.choice([" ", " ", ""]).join(own) for own in made)]


@pytest.mark.parametrize(
    "stage", [Words("t"), Words("t", pairs=False, characters=3), Auto()], ids=repr
)
def test_scanned_words_are_those_of_each_row(stage):
    column = Column("t", texts())
    made = stage.batch([column])
    assert not isinstance(made.names, list)
    names = list(made.names)
    for row in range(len(column.values)):
        own = made.rows == row
        found = [(names[k], v) for k, v in zip(made.features[own], made.values[own], strict=True)]
        assert found == list(stage.features([column.cell(row)]).items()), column.values[row]


@pytest.mark.parametrize(
    "options",
    [
        {"features": "auto"},
        {"features": "auto", "max_names": 300},
        {"features": "auto", "hash_bits": 8},
        {"features": [{"name": "words", "column": "t"}, {"name": "cross", "columns": ["t", "c"]}]},
        {},
    ],
    ids=str,
)
def test_a_file_of_prose_teaches_what_its_dicts_do(cli, tmp_path, monkeypatch, options):
    rows = [{"n": k % 5 + 0.5, "t": t.strip(), "c": "ab"[k % 2]} for k, t in enumerate(texts(2400))]
    y = [len(x["t"]) % 2 for x in rows]
    with (tmp_path / "f.csv").open("w", newline="", encoding="utf-8") as file:
        lines = ([*x.values(), label] for x, label in zip(rows, y, strict=True))
        csv.writer(file, lineterminator="\n").writerows([[*rows[0], "y"], *lines])
    monkeypatch.setattr(cell_scanner, "SMALL_CHUNK", 0)
    monkeypatch.setattr("omdkit.readers.source.CHUNK", 60_000)
    assert next(omdkit.read(tmp_path / "f.csv")).data.prose
    model = omdkit.compose("euclidean", LOGISTIC, "sqrt", missing="absent", **options)
    write_spec(tmp_path / "s.yaml", **model.spec)
    cli("train", "f.csv", "--spec", "s.yaml", "--save", "m.omd")
    for x, label in zip(rows, y, strict=True):
        model.learn_one(x, label)
    trained = omdkit.load(tmp_path / "m.omd")
    assert trained.feature_names == model.feature_names
    assert state_of(trained)[1] == state_of(model)[1]


@pytest.mark.parametrize("odd", ["", "colour:red :2", "|a^b c", "|a:2 w1"])
@pytest.mark.parametrize("compiled", [True, False])
def test_packed_names_of_vowpal_wabbit_teach_what_its_dicts_do(monkeypatch, odd, compiled):
    if not compiled:
        monkeypatch.setattr(loader, "_works", False)
    rng = random.Random(0)
    lines = [
        f"{k % 2} |a "
        + " ".join(f"w{rng.randrange(500)}:{rng.random():.3f}" for _ in range(40))
        + f" | é{k} a_long_name_{k % 7} {odd}"
        for k in range(60)
    ]
    batch = vw.parse_chunk(Chunk("\n".join([*lines, ""]).encode(), 1, len(lines)), "f")
    assert isinstance(batch.data.names, list) == ("|a" in odd)
    packed, plain = (omdkit.compose("euclidean", LOGISTIC, "sqrt") for _ in range(2))
    for _ in range(2):
        scores = packed.learn(batch.data, batch.y)
        np.testing.assert_allclose(scores, plain.learn(batch.X, batch.y), rtol=1e-12, atol=1e-15)
    assert packed.named_weights() == pytest.approx(plain.named_weights())


def test_the_index_follows_a_list_that_grows():
    rng, index, known = random.Random(0), name_index.NameIndex(), [7]
    words = list(dict.fromkeys(["", "7", *texts(3000)]))
    asked = Texts.of(words)
    asked = Texts(asked.data, asked.spans + [[k % 2, 0, 0] for k in range(len(words))], ["", "é:"])
    waiting = rng.sample(list(asked), len(words))
    for count in (0, 1, 40, 1500):
        known += [waiting.pop() for _ in range(count)]
        places = {name: k for k, name in enumerate(known)}
        assert index.places(asked, known).tolist() == [places.get(name, -1) for name in asked]


def test_checksums_are_zlibs():
    names = Texts.of(texts(50))
    names = Texts(names.data, names.spans, ["é:"])
    assert hashing._checksums(names).tolist() == [zlib.crc32(name.encode()) for name in names]
