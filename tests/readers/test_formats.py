"""Workbooks, ARFF and JSON arrays give what the same table gives as CSV. So do odd CSV files."""

import bz2
import datetime as dt
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io.arff
import xlwt

import omdkit
from omdkit.data.tasks import infer_task
from omdkit.errors import DataError
from omdkit.protocols import limits
from omdkit.readers import source

pytestmark = pytest.mark.usefixtures("unchecked_types")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-01", periods=60, freq="31h"),
        "zip": RNG.choice(["01067", "10115"], 60),
        "note": RNG.choice(["it's late, again and again", 'say "hi"', "50% off"], 60),
        "size": np.where(np.arange(60) % 9 == 4, np.nan, RNG.normal(size=60).round(3)),
        "y": RNG.normal(size=60).round(3),
    }
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scores(path, **options):
    model = omdkit.preset("auto", task="regression")
    return np.concatenate([model.learn(b.X, b.y, b.weight) for b in omdkit.read(path, **options)])


def wanted(weight=None):
    return omdkit.preset("auto", task="regression").learn(FRAME.drop(columns="y"), FRAME.y, weight)


def rows_of(path, **options):
    tables = [batch.X for batch in omdkit.read(path, **options)]
    return [row for X in tables for row in (X if isinstance(X, list) else X.to_pylist())]


def written(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize("name", ["d.xlsx", "d.ods"])
def test_a_sheet_under_a_title_and_beside_a_cover(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Cover", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    if name == "d.xlsx":
        book = openpyxl.load_workbook(name)
        book["Data"]["A1"] = "Sales, by day"
        book.save(name)
    for options in {}, {"sheet": "data"}, {"sheet": 1}:
        np.testing.assert_allclose(scores(name, **options), wanted())
    with pytest.raises(DataError, match=r"no sheet 'Dta'.*Data"):
        scores(name, sheet="Dta")


def test_an_old_workbook_whatever_its_name():
    book = xlwt.Workbook()
    sheet, style = book.add_sheet("s"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for i, row in enumerate([FRAME.columns, *FRAME.itertuples(index=False)]):
        for j, cell in enumerate(row):
            if cell == cell:
                sheet.write(i, j, cell, *[style] * (j == 0))
    book.save("d.dat")
    np.testing.assert_allclose(scores("d.dat"), wanted())


def test_a_workbooks_cells_notes_and_errors(cli):
    book = openpyxl.Workbook()
    book.active.append(["took", "paid", "y"])
    for k in range(1, 30):
        book.active.append([dt.timedelta(hours=k), k % 2 == 0, "many" if k == 20 else k + 0.5])
    for k in range(9):
        book.create_sheet("Other").append([k, k])
    book.save("d.xlsx")
    assert "d.xlsx, row 21: column 'y'" in cli("train", "d.xlsx", code=2).err
    assert "--sheet names another" in cli("train", "d.xlsx", "--skip-bad").err
    assert rows_of("d.xlsx", on_bad="skip")[25] == {"took": 27 * 3600, "paid": False}
    book.active["XFD1000000"] = 1
    book.save("d.xlsx")
    assert "reaches to XFD1000000" in cli("train", "d.xlsx", code=2).err
    cut = written("cut.xlsx", Path("d.xlsx").read_bytes()[:3000])
    assert "cut or damaged" in cli("train", cut, code=2).err


HEADER = """% made up
@RELATION 'a table'

@attribute day date "dd/MM/yyyy HH:mm"
@attribute zip {01067, 10115}
@attribute 'note' string
@ATTRIBUTE size	real
@attribute y numeric % the target
@data
"""


def arff_cells():
    for day, code, note, size, y in FRAME.itertuples(index=False):
        quoted = "'{}'".format(note.replace("'", "\\'"))
        yield f'"{day:%d/%m/%Y %H:%M}"', code, quoted, "?" if size != size else str(size), str(y)


@pytest.mark.parametrize("chunk", [300, source.CHUNK])
def test_dense_arff(monkeypatch, chunk):
    monkeypatch.setattr(source, "CHUNK", chunk)
    lines = [", ".join(cells) for cells in arff_cells()]
    text = HEADER + "% a comment, in it\n" + "\n".join(lines) + " % the end\n%\n"
    np.testing.assert_allclose(scores(written("d.arff", text)), wanted())
    np.testing.assert_allclose(scores(written("d", gzip.compress(text.encode()))), wanted())
    weights = np.arange(60) % 3 + 1
    text = "\n".join(f"{a}, {{{w}}}" if w > 1 else a for a, w in zip(lines, weights, strict=True))
    np.testing.assert_allclose(scores(written("d.arff", HEADER + text)), wanted(weights))


@pytest.mark.parametrize("space", [",", "\t", "  "])
@pytest.mark.parametrize(("pattern", "cell"), [("yy-MM-dd", "21-04-03"), ("ddMMyyyy", "03042021")])
def test_arffs_date_patterns_and_separators(pattern, cell, space):
    head = f"@relation r\n@attribute t date {pattern}\n@attribute y {{p q}}\n@data\n"
    assert rows_of(written("d.arff", f"{head}{cell}{space}q\n")) == [{"t": "2021-04-03 00:00:00"}]


@pytest.mark.parametrize(
    ("above", "options"),
    [
        (["Report,,,,2024-01-01"], {}),
        (["some,notes,are,put", "in,many,of,the,cells"], {"target": "y"}),
    ],
)
def test_titles_that_fill_several_cells(above, options):
    path = written("d.csv", "\n".join([*above, FRAME.to_csv(index=False)]))
    np.testing.assert_allclose(scores(path, **options), wanted())


def test_a_nameless_index_of_times_counts_and_a_note_beside_the_table_does_not():
    frame = FRAME.set_index("day").rename_axis(None)
    frame.assign(**{"": [None, None, "look at this", *[None] * 57]}).to_csv("d.csv")
    np.testing.assert_allclose(scores("d.csv"), wanted())


def test_arff_is_read_as_scipy_reads_it():
    path = Path(scipy.io.arff.__file__).parent / "tests/data/iris.arff"
    if not path.exists():
        pytest.skip("this SciPy has no test data")
    table = pd.DataFrame(scipy.io.arff.loadarff(path)[0])
    assert rows_of(path) == table.drop(columns="class").to_dict("records")


def test_sparse_arff_and_its_declared_task(cli):
    head = "@relation r\n@attribute a numeric\n@attribute b {no,yes}\n@attribute y {0,1,2}\n@data\n"
    path = written("d.arff", head + "{0 1.5, 2 1}\n{1 yes} % a note\n{}\n{0 ?, 1 no}\n")
    (batch,) = omdkit.read(path)
    assert batch.X == [{"a": 1.5, "b": "no"}, {"b": "yes"}, {"b": "no"}, {"a": None, "b": "no"}]
    assert batch.y.tolist() == ["1", "0", "0", "0"]
    said = cli("train", path).err
    assert said.startswith("model: auto, since the rows are sparse\ntask: multiclass")
    for line, cause in ("{7 1}", "attribute 7"), ("1,no,0", "a sparse row"), ("{0 x}", "'a'"):
        with pytest.raises(DataError, match=f"line 7: .*{cause}"):
            rows_of(written("d.arff", f"{head}{{}}\n{line}\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@relation r\n@attribute a relational\n@data\n", "line 2: attribute 'a' is 'relational'"),
        ("@relation r\n@attribute a numeric\n1\n", "does not end in @data"),
        ('[\n{"a": 1, "y": 2},\n{"a": 1, "y"', "line 3: it is not a whole JSON array"),
        ('[{"a": 1, "y": 2}]\n[{"a": 1, "y": 2}]', "not a whole JSON array"),
        ('[{"a": 1, "y": 2},\n\n 3]', "item 2"),
        ("a;y\n980;1\n1.250;2\n", "pass --decimal ','"),
        ("a,a,y\nx,z,y\n1,2,3\n", "--skip-lines"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(DataError, match=message):
        rows_of(written("given", text))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("quotes", [False, True])
def test_a_json_array(monkeypatch, indent, quotes):
    frame = FRAME.assign(
        day=FRAME.day.astype(str), size=FRAME["size"].map(str if quotes else float)
    )
    path = written("d.json", json.dumps(frame.to_dict("records"), indent=indent))
    np.testing.assert_allclose(scores(path), wanted())
    inside = json.dumps({"count": 60, "data": frame.to_dict("records")}, indent=indent)
    np.testing.assert_allclose(scores(written("inside.json", inside)), wanted())
    with pytest.raises(DataError, match='orient="records"'):
        scores(written("columns.json", frame.to_json(indent=indent)))
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 1000)
    with pytest.raises(DataError, match="over 1,000 bytes"):
        scores(path)


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_no_row_is_read_from_a_damaged_file(monkeypatch, suffix):
    monkeypatch.setattr(source, "CHUNK", 300)
    first, second = map(PACKERS[suffix], (b"a,y\n" + b"1,0\n" * 500, b"7,1\n" * 50))
    assert len(rows_of(written(f"whole.csv.{suffix}", first + second))) == 550
    for k, damaged in enumerate([second[:-5], b"?" + second[1:]]):
        with pytest.raises(DataError, match="cut or damaged"):
            next(omdkit.read(written(f"{k}.csv.{suffix}", first + damaged)))


def test_padding_and_skippable_frames():
    parts = b"a,y\n1,0\n", b"2,1\n"
    padded = bytes(8).join(map(lzma.compress, parts)) + bytes(4)
    frame = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"
    framed = b"".join(frame + pa.compress(part, "zstd", asbytes=True) for part in parts)
    for content in padded, framed:
        assert rows_of(written("d", content)) == [{"a": 1}, {"a": 2}]


def test_a_folders_keys_keep_their_zeros():
    frame = pd.DataFrame({"zip": ["01234", "a b"], "year": [2023, 2024], "a": [1, 2], "y": [0, 1]})
    frame.to_parquet("parts", partition_cols=["zip", "year"])
    assert rows_of("parts") == frame.drop(columns="y").to_dict("records")


@pytest.mark.parametrize("late", ["NO", "01067", 2.5])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.full
def test_a_column_that_starts_empty_has_no_kind_yet(cli, monkeypatch, late, suffix):
    monkeypatch.setattr(source, "CHUNK", 300)
    frame = pd.DataFrame({"x": 1.5, "note": [None] * 1500 + [late] * 9, "y": np.arange(1509) % 2})
    for name, part in ("all", frame), ("start", frame[:1500]):
        lines = part.to_json(orient="records", lines=True)
        written(f"{name}.{suffix}", part.to_csv(index=False) if suffix == "csv" else lines)
    assert rows_of(f"all.{suffix}")[-1] == {"x": 1.5, "note": late}
    cli("train", f"start.{suffix}", "--preset=auto", "--save=m.omd")
    assert cli("predict", "m.omd", f"all.{suffix}", "--json").json["rows"] == 1509


def test_leading_zeros_are_codes_unless_told_otherwise(cli):
    path = written("d.csv", "zip,y\n" + "01067,1.5\n10115,2.5\n" * 9)
    assert "--numeric makes them amounts" in cli("train", path).err
    assert rows_of(path)[0] == {"zip": "01067"}
    assert rows_of(path, numeric="zip")[0] == {"zip": 1067}


def test_other_spellings_of_numbers():
    cells = {"--": None, "#DIV/0!": None, "671.05M": 671.05e6, "3k": 3000, "２７．３５": 27.35}
    path = written("d.csv", "x,y\n" + "".join(f"{cell},1\n" for cell in [*cells, *range(9)]))
    assert [row["x"] for row in rows_of(path)[:5]] == list(cells.values())
    assert rows_of(written("d.csv", "seat,y\n12B,1\n3M,2\n10K,1\n"))[1] == {"seat": "3M"}


@pytest.mark.parametrize("rows", [100, 30_000])
def test_rows_that_leave_their_empty_cells_off(rows):
    lines = [f"{k}.5;{k % 7}" + ("" if k % 3 else ";shut") for k in range(rows)]
    found = rows_of(written("d.csv", "\n".join(["y;n;closed", *lines])), target="y")
    assert found == [{"n": k % 7, "closed": None if k % 3 else "shut"} for k in range(rows)]


def test_a_long_preamble_and_a_header_of_years():
    notes = [f"C{k} = what column {k} measures" for k in range(80)]
    lines = ["name,2000,2001,2002,", *(f"land {k},{k}000,{k}500,{k}900," for k in range(1, 200))]
    found = rows_of(written("d.txt", "\n".join([*notes, "", *lines])))
    assert found[0] == {"name": "land 1", "2000": 1000, "2001": 1500}


def test_predict_takes_no_offence_at_a_target(cli):
    good = "x,y\n" + "".join(f"{k},{k}.5\n" for k in range(30))
    cli("train", written("a.csv", good), "--save", "m.omd")
    done = cli("predict", "m.omd", written("b.csv", good + "3,<0.1\n"), "--json")
    assert (done.json["rows"], done.json["labelled"]) == (31, 30)


def test_vowpal_wabbits_words_may_hold_colons():
    assert rows_of(written("d.vw", "1 | :) note: x:2\n")) == [{":)": 1, "note:": 1, "x": 2}]


COUNTS = {
    "rare": lambda rng: rng.poisson(0.5, 1000),
    "rarer": lambda rng: rng.poisson(0.1, 1000),
    "common": lambda rng: rng.poisson(6, 1000),
    "spread": lambda rng: rng.negative_binomial(1, 0.12, 1000),
    "degrees": lambda rng: rng.integers(-15, 60, 1000),
    "claims": lambda rng: (rng.random(3000) < 0.02) * rng.integers(100, 9000, 3000),
}
CLASSES = {
    "even": lambda rng: rng.integers(0, 10, 1000),
    "uneven": lambda rng: rng.choice(7, 1000, p=[0.76, 0.01, 0.01, 0.15, 0.05, 0.01, 0.01]) + 1,
    "four": lambda rng: rng.choice(4, 1000, p=[0.55, 0.27, 0.12, 0.06]),
    "three": lambda rng: rng.choice(3, 1000, p=[0.8, 0.15, 0.05]),
}


@pytest.mark.parametrize("seed", range(5))
def test_counts_are_told_from_classes(seed):
    rng = np.random.default_rng(seed)
    for draw in COUNTS.values():
        assert infer_task(draw(rng).astype(float))[0] == "regression"
    for y, name in *((draw(rng), "y") for draw in CLASSES.values()), (COUNTS["rare"](rng), "Class"):
        with pytest.raises(DataError, match="could be classes or amounts"):
            infer_task(y.astype(float), name=name)


def test_train_says_first_which_model_it_chose(cli):
    FRAME.to_csv("d.csv", index=False)
    FRAME.assign(y=[f"c{k % 25}" for k in range(60)]).to_csv("many.csv", index=False)
    written("d.svm", "1 1:1\n-1 2:1\n")
    for flags, said in [
        (["d.csv"], "live, the default"),
        (["d.svm"], "auto, since the rows are sparse"),
        (["many.csv"], "auto, since there are 25 classes"),
        (["d.csv", "--set", "max_names=99"], "auto, since --set"),
    ]:
        done = cli("train", *flags, "--json")
        assert done.err.startswith(f"model: {said}")
        assert ("mix" in done.json["spec"]) == said.startswith("live")
