"""The Encoder against its plain oracle, on streams of every kind of cell."""

import math
import random
from pathlib import Path

import attrs
import numpy as np
import plain_encoder as plain
import pytest
from support import few_of, first_order, run_python, state_of

import omdkit
from omdkit.data.encoder import answers
from omdkit.data.inputs import as_input
from omdkit.data.vocabulary import Names, Vocabulary
from omdkit.engine.native import loader
from omdkit.errors import DataError, RowError
from omdkit.models.model import driver_of
from omdkit.plugin import Cell, FeatureStage, read_date

pytestmark = [
    pytest.mark.usefixtures("unchecked_types"),
    pytest.mark.filterwarnings("ignore:some dates"),
]

PIECES = [
    *("the", "The", "refund", "a", "_", "x" * 7, "x" * 8, "x" * 25, "it's", "3.5", "2024", "PM"),
    *("café", "Где", "退款", "สวัสดี", "👍", "e\u0301", "\u00a0", "ΟΔΟΣ", "ﬁn", "İ", "\ud800"),
    *('"', ",", "\t", "\n", "\0", "\x1c", "  ", "\u3000", "\u200d", "Ｆｕｌｌ"),
]
DATES = [
    "Wednesday, September 4th, 24",
    *("8 PM", "Sept.-24", "Wed 3 Sep 24 3pm (Central European Time)", "5 Jan 2024 at 8:30 PM"),
    *("2024-02-29", "2023-02-29", "1969-07-20T20:17:40-05:00", "31/12/2024", "03/04/2024 08:00"),
    *(
        "1st March 1900",
        "\u00a08:30\u202fa.m.",
        "2024年3月25日",
        "8:30z",
        "20240325T2005",
        "1.2.10",
    ),
    *("2024-03-25T20:05+09:00", "00:36:26", "36:26", "PT5M", "20240325", 20240325, 202403252005),
    *(45352, "45352", 45352.75, "45352.1"),
]
NUMBERS = [0, 1, -1, -33, 255, 70_000, -(2**31) - 1, 2**53 + 1, -(2**63), 10**30, 2.5, 3.0, True]
SHORT = ["Oslo", "Zu\u0308rich", "01", "1", "2.50", "-0", "NA", " 12 ", "$1,200", "true", "a=b"]
PARTS = ["minute", "day", "time_of_day", "time_of_year", "elapsed"]


def cell(rng):
    prose = rng.choice([" ", " ", ""]).join(rng.choices(PIECES, k=rng.choice([1, 3, 3, 9, 60])))
    kinds = NUMBERS, SHORT, DATES, [prose], [None, math.nan, ""], [f"id{rng.randrange(300)}"]
    return rng.choice(rng.choice(kinds))


def rows(seed, count=150):
    rng = random.Random(seed)
    for k in range(count):
        x = {name: cell(rng) for name in ("a", "b", "code", "é", 7, "a=b") if rng.random() < 0.95}
        x["at"] = rng.uniform(-6e10, 2e11)
        x[f"new{k // 6}"] = cell(rng)  # a column's first values settle its kind
        if rng.random() < 0.3:
            x["user"] = {"tags": rng.choices(SHORT, k=rng.randrange(4)), 1: {"n": cell(rng)}}
        yield dict(rng.sample(list(x.items()), len(x))) if rng.random() < 0.3 else x


def dated(values):
    return plain.calendar("at", read_date(Cell("at", values["at"]), "unix"), PARTS)


STAGES = [
    "auto",
    {"name": "words", "column": "b", "pairs": False, "characters": 3},
    {"name": "calendar", "column": "at", "format": "unix", "parts": PARTS},
    {"name": "cross", "columns": ["a", "code", 7]},
    "length",
]
NAMED = [
    (["b"], False, lambda values: plain.words("b", values["b"], False, 3)),
    (["at"], False, dated),
    (["a", "code", 7], True, plain.cross),
]
CASES = {
    "bare": ("hybrid", {}, {}),
    "staged": ("robust", {"features": STAGES[:4]}, {"has_auto": True, "named": NAMED}),
    "capped": ("robust", {"features": "auto", "max_names": 40}, {"has_auto": True}),
    "hashed": ("robust", {"features": "auto", "hash_bits": 6}, {"has_auto": True}),
}


def encoded(model, x):
    encoder = driver_of(model).front.encoder
    with driver_of(model).locked():
        driver_of(model).plan.is_open = True
        (block,) = as_input([x], encoder.schema.reading).blocks
        slots, values, _ = next(encoder.each_row(block, view := encoder.views[0]))
        names = range(2**20) if view.hash_bits else view.names_from(0)
    return {names[slot]: value for slot, value in zip(slots, values, strict=True)}


def agrees_with_the_oracle(case, seed, count=150, engine=None):
    reg, options, about = CASES[case]
    hashing = {key: options[key] for key in options.keys() - {"features"}}
    oracle = plain.PlainEncoder(
        categorical=["code"], takes_gaps=reg == "robust", **about, **hashing
    )
    options = options | {"categorical": ["code"], "missing": "absent", "engine": engine}
    single, whole = (omdkit.compose(reg, "newton", **options) for _ in range(2))
    stream = list(rows(seed, count))
    for k, x in enumerate(stream):
        assert encoded(single, x) == pytest.approx(oracle.row(x), nan_ok=True), x
        single.decision_one(stream[k // 2])
        single.learn_one(x, k % 3)
        oracle.learn(x)
    whole.learn(stream, np.arange(count) % 3)
    assert state_of(whole) == state_of(single)
    assert set(whole.feature_names or oracle.names) == set(oracle.names)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("seed", few_of(range(4), lambda seed: not seed))
def test_agrees_with_its_oracle(case, seed):
    agrees_with_the_oracle(case, seed)


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
def test_as_plain_python_it_agrees_too(monkeypatch, case):
    monkeypatch.setattr(loader, "_works", False)
    agrees_with_the_oracle(case, 9, count=20)


@pytest.mark.full
def test_it_stays_in_bounds():
    fuzz = """
import sys, warnings
sys.path[:0] = {paths}
import test_encoder
warnings.simplefilter("ignore")
for seed, case in enumerate([*test_encoder.CASES] * 2, 10):
    test_encoder.agrees_with_the_oracle(case, seed, 100, "reference")
"""
    paths = [str(Path(__file__).parent), str(Path(plain.__file__).parent)]
    run_python("-c", fuzz.format(paths=paths), env={"NUMBA_BOUNDSCHECK": 1, "NUMBA_OPT": 0})


def test_replies_that_are_forgotten_are_asked_for_again(monkeypatch):
    stream, y = list(rows(5)), np.arange(150) % 2
    kept, forgetful = (first_order(features=STAGES, missing="absent") for _ in range(2))
    wanted = kept.learn(stream, y, on_bad="skip")
    monkeypatch.setattr(answers, "_MOST_KEPT", 3)
    np.testing.assert_array_equal(forgetful.learn(stream, y, on_bad="skip"), wanted)


def test_a_vocabulary_keeps_its_numbers_as_it_grows_and_shrinks():
    names = list(dict.fromkeys([7, "7", "", -7, *(str(x["at"]) * 2 for x in rows(0, 3000))]))
    numbered = Names(Vocabulary())
    for stop in 1, 40, 2000, 500, 3000:
        numbered.vocabulary.kept = min(len(numbered), stop)
        numbered.extend(names[:stop])
        assert list(numbered) == names[:stop]
        assert numbered[-1] == names[stop - 1]


def test_nested_objects_give_dotted_names_and_lists_categories():
    model = first_order()
    model.learn_one({"user": {"age": 30, "home": {"city": "Oslo"}}, "tags": ("b", "a", "b")}, 1)
    assert model.feature_names == ["user.age", "user.home.city=Oslo", "tags=a", "tags=b"]
    assert model.named_weights()["tags=b"] == model.named_weights()["tags=a"]


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1.0


LOOP = {}
LOOP["again"] = LOOP


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (nested(9), "nested more than 8 deep"),
        (LOOP, "nested more than 8 deep"),
        ({"a.b": 1, "a": {"b": 2}}, "two of its values would be called 'a.b'"),
        ({"v": [0.5, 0.1]}, "'v' is a list that holds 0.5"),
        ({"v": [{"a": "b"}]}, "may hold only texts"),
        ({"t": ["one", "two"]}, "'t' holds a list, and a stage reads one value"),
        ({"v": b"bytes"}, "neither a number nor text"),
        ({"v": 1 + 2j}, "neither a number nor text"),
        ({b"v": 1.0}, "name is text or a whole number"),
        ({1.5: 1.0}, "name is text or a whole number"),
    ],
)
@pytest.mark.parametrize("before", [{"n": 1.0}, {"n": "text"}])
def test_a_row_that_has_no_meaning_changes_nothing(x, cause, before):
    model = first_order(features=[{"name": "words", "column": "t"}])
    model.learn([nested(8), before], [0, 1])
    model.learn_one(before, 1)
    state = state_of(model)
    for learn in (lambda: model.learn_one({"new": 1} | x, 1)), (lambda: model.learn([x], [1])):
        with pytest.raises(RowError, match=cause):
            learn()
    assert state_of(model) == state


@pytest.mark.parametrize("width", few_of(range(15, 35), (21).__eq__))
def test_a_column_that_comes_as_room_runs_out_is_kept(width):
    usual = {f"c{k}": 1.0 for k in range(width)}
    X = [usual | {"late": None}] * 4 + [usual | {"late": k % 3} for k in range(20)]
    whole, single = (omdkit.preset("auto", missing="absent") for _ in range(2))
    whole.learn(X, np.arange(24) % 2)
    for k, x in enumerate(X):
        single.learn_one(x, k % 2)
    assert state_of(single) == state_of(whole)
    assert driver_of(whole).front.schema.known.counts()["late"] == 24


@attrs.frozen
class Large(FeatureStage):
    name = "large"
    column: str

    def features(self, cells):
        return {"large": float(cells[0].value > 5)}


def test_a_stage_that_raises_spoils_no_other_row():
    model = first_order(features=[Large("e")])
    X = [{"a": "é"}, {"a": "è"}, {"a": "à"}, {"a": "ù", "e": 3}, {"e": "7"}]
    model.learn(X, [0, 1, 0, 1, 0])
    with pytest.raises(TypeError):
        model.decision_one({"e": "many"})
    model.learn_one({"a": "ü", "e": 9}, 1)
    assert model.rounds == 6


@attrs.frozen
class Guard(FeatureStage):
    name = "guard"
    keeps_columns, reads = True, ()

    def features(self, cells):
        if cells[0].value == "bad":
            raise ValueError("it is bad")
        return {}


def test_a_cell_that_is_refused_is_refused_each_time():
    model = first_order(features=[Guard()], hash_bits=10)
    model.learn([{"e": "fine"}] * 2, [0, 1])
    for _ in range(3):
        with pytest.raises(RowError, match="'e': it is bad"):
            model.learn_one({"e": "bad"}, 1)


def test_too_many_names_for_a_full_matrix_are_refused_before_any_is_learned():
    model = omdkit.preset("rls", features="auto")
    with pytest.raises(DataError, match="past a full matrix's limit"):
        model.learn([{"t": f"the word w{k} is new"} for k in range(4000)], np.ones(4000))
    assert model.rounds == 0


def test_all_members_of_live_share_one_vocabulary(tmp_path):
    model = omdkit.preset("live")
    model.learn([{"text": "a rare word: quagga"}, {"text": "b"}], [0, 1])
    model.save(tmp_path / "m.omd")
    assert (tmp_path / "m.omd").read_bytes().count(b'"text:quagga"') == 1
    assert len(driver_of(model).front.encoder.views) == 1
