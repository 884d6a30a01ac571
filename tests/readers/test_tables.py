import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from streams import data_file
from support import first_order, stream
from tables import CLEAN, ROWS, rows_in, saved

import omdkit
from omdkit.errors import DataError
from omdkit.readers.totals import without_totals

AS_SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title rows": "Sales, by city\nExported today\n\n".replace(", ", " ") + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "comment": "# made by a script\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("no\n", "no\n\n,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join(",".join(f'"{c}"' for c in line.split(",")) + "\n" for line in CLEAN.split()),
    "quotes after spaces": CLEAN.replace(",Oslo", ', "Oslo"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row numbers": "".join(
        f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(CLEAN.split())
    ),
    "no header": CLEAN.partition("\n")[2],
    "markers": CLEAN.replace("\n,", "\nN/a,"),
    "UTF-16 with a BOM": CLEAN.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32 with a BOM": CLEAN.encode("utf-32"),
    "R's row names": "".join(
        f'"{k}",{line}\n' if k else f"{line}\n" for k, line in enumerate(CLEAN.split())
    ),
    "the header again": CLEAN.replace("-3.25", "size,city,y\n-3.25"),
    "money": CLEAN.replace("1.5", "US$1.50").replace("-3.25", "($3.25)"),
    "percentages": CLEAN.replace("1.5", "150%").replace("-3.25", "-325 %"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_csv_as_people_save_it(tmp_path, form):
    assert rows_in(saved(tmp_path, AS_SAVED[form])) == ROWS


def test_a_late_value_in_a_nameless_column_is_not_dropped_in_silence(tmp_path):
    path = saved(tmp_path, "a,y,\n" + "1.5,1,\n2.5,0,\n" * 6000 + "1.5,1,7\n")
    with pytest.raises(omdkit.RowError, match="line 12002: .*'7'.*no name.*--drop column2"):
        list(omdkit.read(path))
    assert sum(map(len, omdkit.read(path, drop="column2"))) == 12001


def test_options_for_ambiguous_files(tmp_path):
    path = saved(tmp_path, CLEAN.replace("Lima", "Lim\xe1").encode("cp1252"))
    with pytest.raises(omdkit.RowError, match="line 3: .*--encoding"):
        rows_in(path)
    assert rows_in(path, encoding="cp1252")[1][1] == "Limá"
    path = saved(tmp_path, CLEAN.encode("utf-16-le"))
    with pytest.raises(DataError, match="--encoding"):
        rows_in(path)
    assert rows_in(path, encoding="utf-16-le") == ROWS
    path = saved(tmp_path, "a;y\n1,234;1\n5,678;0\n")
    with pytest.raises(omdkit.RowError, match="line 2: .*--decimal ','"):
        rows_in(path)
    assert rows_in(path, decimal=",") == [(1.234, 1), (5.678, 0)]
    path = saved(tmp_path, "0,1,2\n0.5,0.25,1\n")
    with pytest.raises(DataError, match="--header or --no-header"):
        rows_in(path)
    assert (len(rows_in(path, header=True)), len(rows_in(path, header=False))) == (1, 2)
    assert rows_in(saved(tmp_path, "a,b,y\n-999,07,1\n"), na="-999", categorical="B") == [
        (None, "07", 1)
    ]


@pytest.mark.parametrize("row", [3, pytest.param(300_000, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("cell", "outcome"),
    [
        ("?", None),
        ("N/A", None),
        ("", None),
        ('"2,5"', "--decimal"),
        ("oops", "--na 'oops'"),
        ("3 kg", "--na '3 kg'"),
    ],
)
@pytest.mark.usefixtures("unchecked_types")
def test_an_odd_cell_in_a_number_column(tmp_path, row, cell, outcome):
    path = saved(tmp_path, "a,b,y\n" + "1.5,2,1\n" * (row - 1) + f"{cell},2,1\n" + "2.5,1,0\n" * 5)
    if outcome:
        with pytest.raises(
            omdkit.RowError, match=f"line {row + 1}: column 'a' .*{outcome}.*--categorical"
        ):
            list(omdkit.read(path))
    else:
        assert sum(batch.X["a"].null_count for batch in omdkit.read(path)) == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,Oslo", "2 cells and the table has 3"),
        ("1,Os,lo,no", "4 cells"),
        ('1,Oslo,"no', "not closed"),
    ],
)
def test_a_broken_row_is_never_taken_for_a_title(tmp_path, line, cause):
    with pytest.raises(omdkit.RowError, match=f"line 7: .*{cause}"):
        rows_in(saved(tmp_path, f"{CLEAN}{line}\n"))


def test_quoted_newlines_across_chunks_read_as_duckdb_reads_them(tmp_path):
    rng = np.random.default_rng(0)
    notes = rng.choice(["plain", 'say "hi", then\ngo', "a,b", "é\n\nx" * 9], 60_000)
    frame = pd.DataFrame(
        {"x": rng.normal(size=60_000), "note": notes, "y": rng.integers(0, 2, 60_000)}
    )
    frame.to_csv(path := tmp_path / "notes.csv", index=False)
    assert rows_in(path) == duckdb.read_csv(str(path), header=True, quotechar='"').fetchall()


def test_numbers_round_as_float_does(tmp_path):
    values = (np.random.default_rng(0).normal(size=5000) * np.logspace(-300, 300, 5000)).tolist()
    path = saved(tmp_path, "x,y\n" + "".join(f"{v!r},1\n" for v in values))
    assert [row[0] for row in rows_in(path)] == values


def test_every_format_gives_the_scores_of_the_array(tmp_path):
    X, y = stream(3000)
    frame = pd.DataFrame(X).add_prefix("x").assign(k=np.arange(3000) % 3, y=y)
    frame.to_csv(tmp_path / "d.tsv.gz", sep="\t", index=False)
    frame.to_parquet(tmp_path / "d.parquet", index=True)
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    wanted = first_order().learn(X, y, frame["k"])
    for name in ("d.tsv.gz", "d.parquet", "d.jsonl"):
        model = first_order()
        batches = omdkit.read(tmp_path / name, target="y", weight="k")
        scores = np.concatenate([model.learn(batch.X, batch.y, batch.weight) for batch in batches])
        np.testing.assert_allclose(scores, wanted, atol=1e-12, err_msg=name)


def test_later_files_are_matched_by_name_and_held_to_the_first(tmp_path):
    first = saved(tmp_path, CLEAN)
    batches = list(
        omdkit.read(
            [
                first,
                saved(tmp_path, "Y;CITY;Size\nno;7;1\n", "b.csv"),
                saved(tmp_path, "1,2,no\n", "c.csv"),
            ]
        )
    )
    assert [batch.X.to_pylist() for batch in batches[1:]] == [
        [{"city": "7", "size": 1}],
        [{"size": 1, "city": "2"}],
    ]
    with pytest.raises(DataError, match="d.csv: it lacks columns.*'city'"):
        list(omdkit.read([first, saved(tmp_path, "size,y\n1,no\n", "d.csv")]))


def test_json_lines_keys_come_and_go_but_keep_their_kind(tmp_path):
    lines = [
        '{"a": 1, "y": true}',
        "",
        '{"y": false, "b": "x", "a": "N/A"}',
        '{"a": "2.5", "y": true}',
    ]
    batch = next(omdkit.read(saved(tmp_path, "\n".join(lines) + "\n", "d.jsonl"), "y"))
    assert batch.X == [{"a": 1}, {"b": "x", "a": None}, {"a": 2.5}]
    assert (batch.y.tolist(), batch.lines.tolist()) == ([True, False, True], [1, 3, 4])
    for line, cause in {
        '{"a": "x"}': "holds numbers",
        '{"a": [1]}': "flatten",
        "[1]": "one object",
        '{"a": 1': "one whole",
        '{"a": 1, "a": 2}': "twice",
    }.items():
        with pytest.raises(omdkit.RowError, match=f"line 2: .*{cause}"):
            list(omdkit.read(saved(tmp_path, f"{lines[0]}\n{line}\n", "d.jsonl"), "y"))


def test_json_lines_may_be_nested(tmp_path):
    line = '{"user": {"age": 30, "tags": ["a ", null]}, "raw": {"v": [1]}, "out": {"y": 1.5}}\n'
    batch = next(omdkit.read(saved(tmp_path, line, "d.jsonl"), "out.y", drop=["raw"]))
    assert (batch.X, batch.y.tolist()) == ([{"user.age": 30, "user.tags": ["a"]}], [1.5])


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("d.csv", CLEAN, {"target": "citty"}, "Did you mean 'city'"),
        ("d.csv", CLEAN, {"target": 3}, "from 0 to 2"),
        ("d.csv", "a,a,y\n1,2,3\n", {}, "several columns"),
        ("d.csv", "y\n1\n", {}, "no column left"),
        ("d.parquet", "PAR1 and no more", {}, "not Parquet"),
        ("d.txt", "1 1:1\n0,3 1:0.5 4:1\n", {}, "is multilabel svmlight"),
        ("d.svm", "1 1:1", {"drop": "a"}, "leave --drop out"),
    ],
)
def test_files_that_cannot_be_used(tmp_path, name, content, options, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        list(omdkit.read(saved(tmp_path, content, name), **options))


def test_a_missing_file_is_reported_before_any_is_read(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere.csv"):
        omdkit.read([saved(tmp_path, CLEAN), tmp_path / "nowhere.csv"])


@pytest.mark.full
def test_adult_reads_as_pandas_reads_it():
    frame = pd.read_csv(data_file("adult.csv.gz"), header=None, skipinitialspace=True)
    assert rows_in(data_file("adult.csv.gz")) == list(frame.itertuples(index=False, name=None))


def test_batches_given_in_place_of_rows_are_named_so(tmp_path):
    path = saved(tmp_path, CLEAN.replace(",", "\t"))
    batches = list(omdkit.read(path, delimiter="tab"))
    for given in (omdkit.read(path), batches, batches[0]):
        with pytest.raises(DataError, match="each one's batch.X"):
            first_order().learn(given)


@pytest.mark.usefixtures("unchecked_types")
def test_a_bare_quote_gives_the_same_rows_wherever_chunks_end(tmp_path, monkeypatch):
    notes = ['12" pipe' if k == 30 else f"line {k}\nand the next" for k in range(90)]
    cells = [note if '"' in note else f'"{note}"' for note in notes]
    path = saved(tmp_path, "x,note,y\n" + "".join(f"{k},{c},1\n" for k, c in enumerate(cells)))
    for size in range(400, 460):
        monkeypatch.setattr("omdkit.readers.source.CHUNK", size)
        assert rows_in(path) == [(k, note, 1) for k, note in enumerate(notes)], size


def test_a_stray_quote_in_tsv_is_text_and_joins_no_rows(tmp_path):
    notes = ["plain", '"so it began', "plain", 'a screen of 15"', "plain"]
    text = "x\tnote\ty\n" + "".join(f"{k}\t{note}\t1\n" for k, note in enumerate(notes))
    assert rows_in(saved(tmp_path, text, "d.tsv")) == [(k, note, 1) for k, note in enumerate(notes)]
    quoted = 'x\tnote\ty\n1\t"two\nlines"\t1\n2\tplain\t0\n'
    assert rows_in(saved(tmp_path, quoted, "d.tsv")) == [(1, "two\nlines", 1), (2, "plain", 0)]


def test_files_whose_start_could_mislead(tmp_path):
    assert rows_in(saved(tmp_path, "1.5,a|b,0\n2.5,c|d,1\n")) == [(1.5, "a|b", 0), (2.5, "c|d", 1)]
    assert rows_in(saved(tmp_path, CLEAN.replace("size", "PAR1"))) == ROWS
    starts = [saved(tmp_path, "", "a.csv"), saved(tmp_path, "size,city,y\n", "b.csv")]
    assert rows_in([*starts, saved(tmp_path, CLEAN)]) == ROWS


def test_codes_that_are_mostly_digits_stay_codes(tmp_path):
    tickets = ["17599", "113803", "A/5 21171", "373450", "PC 17599", "0330877"]
    path = saved(tmp_path, "ticket,y\n" + "".join(f"{ticket},1\n" for ticket in tickets))
    assert [row[0] for row in rows_in(path)] == tickets


def test_the_default_target_of_json_lines_is_the_first_objects_last_key(tmp_path):
    lines = '{"a": 1, "y": 5}\n{"a": 2, "b": 7}\n{"a": 3, "y": 6, "c": 8}\n'
    (batch,) = omdkit.read(saved(tmp_path, lines, "d.jsonl"))
    np.testing.assert_equal(batch.y, [5, np.nan, 6])


def test_a_repeated_key_is_named_among_many(tmp_path):
    wide = "{" + "".join(f'"k{k}": 1, ' for k in range(40_000)) + '"k39999": 2}'
    with pytest.raises(omdkit.RowError, match="line 2: the key 'k39999' appears twice"):
        rows_in(saved(tmp_path, '{"a": 1, "y": 1}\n' + wide, "d.jsonl"))


@pytest.mark.parametrize("rows", [12, 60_000])
@pytest.mark.parametrize(
    "total", ["Total,{a},{y:.1f}", "Summe,,{y}", ",{a},", "All,{a},17.5", "合計,{a},{y}"]
)
def test_a_last_row_of_sums_is_left_out_with_a_note(cli, tmp_path, rows, total):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": "Oslo", "a": rng.integers(5, 20, rows)})
    frame["y"] = rng.uniform(10, 30, rows).round(2)
    frame.to_csv("clean.csv", index=False)
    text = frame.to_csv(index=False) + total.format(a=frame.a.sum(), y=frame.y.sum()) + "\n"
    (tmp_path / "total.csv").write_text(text)
    clean, found = (
        cli("train", f"{name}.csv", "--preset", "auto", "--save", f"{name}.omd")
        for name in ("clean", "total")
    )
    assert f"left out total.csv, line {rows + 2}, which sums up" in found.err
    assert "left out" not in clean.err
    weights = [omdkit.load(f"{name}.omd").weights for name in ("clean", "total")]
    np.testing.assert_array_equal(*weights)


NORTH, SOUTH = "n,1,2.5\nn,3,4\nn,2,1.5\n", "s,4,7\n"


@pytest.mark.parametrize(
    "body",
    [
        f"Total,10,15\n{NORTH}{SOUTH}",
        f"{NORTH}n Total,6,8\n{SOUTH}2024 subtotal,4,7\nGRAND TOTAL,10,15\n",
        f"{NORTH}{SOUTH}Total:,,15.1\nAverage,2.5,3.75\n",
        f"{NORTH}{SOUTH}Total,10,15\nSource: the till,x,\n",
    ],
)
def test_sums_that_are_called_a_total_are_left_out_wherever_they_stand(tmp_path, body):
    (tmp_path / "f.csv").write_text(f"shop,a,y\n{body}")
    (batch,) = omdkit.read(tmp_path / "f.csv", numeric=["a"], on_bad="skip")
    assert batch.y.tolist() == [2.5, 4, 1.5, 7]


@pytest.mark.parametrize(
    "body",
    [
        "Shell,2,3\nEsso,4,1\nTotal,5,2\nTotal,11,6\nEsso,1,1\n",
        "women,2020,3\nmen,2020,4\nTotal,2020,7\nwomen,2021,5\n",
    ],
)
def test_total_may_be_an_ordinary_name(tmp_path, body):
    (tmp_path / "f.csv").write_text(f"name,a,y\n{body}")
    assert sum(map(len, omdkit.read(tmp_path / "f.csv"))) == body.count("\n")


@pytest.mark.parametrize("name", ["f.jsonl", "f.json", "f.parquet"])
@pytest.mark.parametrize(("last", "rows"), [("Summe", 12), ("2024-01-05", 13)])
def test_totals_are_left_out_of_every_kind_of_table(tmp_path, name, last, rows):
    frame = pd.DataFrame({"shop": "Oslo", "a": np.arange(12) % 3 + 0.5, "y": np.arange(12) % 4 + 1})
    sums = [["Subtotal", 9.0, 13], [last, 18.0, 30]]
    first, second = (pd.DataFrame([row], columns=frame.columns) for row in sums)
    frame = pd.concat([frame[:6], first, frame[6:], second], ignore_index=True)
    if name == "f.parquet":
        frame.to_parquet(tmp_path / name)
    else:
        frame.to_json(tmp_path / name, orient="records", lines=name == "f.jsonl")
    (batch,) = omdkit.read(tmp_path / name)
    assert batch.y.tolist() == [*[1, 2, 3, 4] * 3, 30][:rows]


def test_predict_answers_for_a_total_and_does_not_judge_it(cli, tmp_path):
    (tmp_path / "clean.csv").write_text(text := f"shop,a,y\n{NORTH}{SOUTH}")
    (tmp_path / "total.csv").write_text(f"{text}Total,10,15\n")
    cli("train", "clean.csv", "--preset", "auto", "--task", "regression", "--save", "m.omd")
    clean, found = (
        json.loads(cli("predict", "m.omd", f"{name}.csv", "--json").out)
        for name in ("clean", "total")
    )
    assert (found["rows"], found["labelled"]) == (5, 4)
    assert found["rmse"] == clean["rmse"]


def test_a_total_under_a_column_of_years_is_left_out_of_each_file(tmp_path):
    rows = "".join(f"{2010 + k},{100 + k},{50 + 2 * k}\n" for k in range(10))
    (path := tmp_path / "f.csv").write_text(f"year,a,y\n{rows}Total,1045,590\n")
    assert [batch.y.sum() for batch in omdkit.read([path, path])] == [590, 590]


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ("Oslo,{a}", [1, 1, 1, 1, 1, 5]),
        ("Oslo,{a}", [1, 2, 3, 6, 12, 24]),
        ("Oslo,{a}", [5, -5, 1, 1]),
        ("Oslo,{a}", [0] * 9),
        ("2024-01-1{k},{a}", [1, 2, 2, 2, 2, 9]),
        ("{k},{a}", [1, 2, 2, 2, 2, 9]),
        ("Oslo,web,{a}", [1, 2, 2, 2, 2, 9]),
        ("Oslo,3{k},2.5,{a}", [1, 2, 2, 2, 2, 9]),
    ],
)
def test_a_row_that_is_a_sum_by_chance_stays(tmp_path, row, column):
    lines = "".join(row.format(k=k, a=a) + "\n" for k, a in enumerate(column))
    (tmp_path / "f.csv").write_text(lines)
    assert sum(map(len, omdkit.read(tmp_path / "f.csv", header=False))) == len(column)


def test_sums_that_other_rows_follow_stay_wherever_a_batch_ends(tmp_path):
    (tmp_path / "f.csv").write_text("a,y\n" + "x,1\nx,2\n" * 5 + "Sum,15\nx,1\n")
    (batch,) = omdkit.read(tmp_path / "f.csv")
    for cut in range(1, 12):
        halves = map(batch.take, np.split(np.arange(12), [cut]))
        assert sum(map(len, without_totals(halves, []))) == 12
