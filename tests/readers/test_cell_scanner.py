"""The compiled pass over CSV agrees with reading it cell by cell, on any text."""

import random

import pytest

from omdkit.data.notation import Notation
from omdkit.readers import cell_scanner
from omdkit.readers.columns import Columns
from omdkit.readers.csv_parser import CsvParser
from omdkit.readers.source import Chunk

NUMBERS = ["1", "-2.5e3", "0.12345678901", " 7 ", '"4"', "", "?", "1e-320", "nan", "+.5"]
WORDS = ["x", " é ", '"a,b"', '"say ""hi"""', '"two\nlines"', '5" disk', "", '""', "1"]
DAMAGE = [",", "\n", '"', " ", "x", "\n\n"]


def outcome(batch):
    return batch.X.to_pylist(), batch.y.tolist(), batch.lines.tolist(), dict(batch.problems)


@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.parametrize("compiled", [True, False])
def test_agrees_with_the_csv_module(monkeypatch, compiled):
    if not compiled:  # as plain Python, NumPy checks every index
        monkeypatch.setattr(cell_scanner, "native", lambda *_: None)
    kinds = {"a": "number", "b": "text", "y": "text"}
    columns = Columns(["a", "skipped", "b", "y"], ["a", "b"], "y", None, [], kinds, [])
    parser, rng = CsvParser("f", ",", Notation(), columns), random.Random(0)
    for _ in range(1500):
        rows = [[rng.choice(NUMBERS), *rng.choices(WORDS, k=3)] for _ in range(3)]
        text = "\n".join(map(",".join, rows))
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(DAMAGE) * rng.randrange(2) + text[at:] + "\n"
        chunk = Chunk(text.encode(), 1, text.count("\n"))
        assert outcome(parser.parse(chunk)) == outcome(parser._by_cell(chunk)), text
