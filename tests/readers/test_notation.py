"""Numbers as people write them."""

import pytest
from tables import rows_in, saved

import omdkit
from omdkit.data.notation import read_number

WRITTEN = {
    "1,234": 1234,
    "1,234,567.5": 1234567.5,
    "12,34,567": 1234567,
    "1'234.5": 1234.5,
    "1\u202f234": 1234,
    "$5.00": 5,
    "US$16,185.00": 16185,
    "-$5": -5,
    "$-5": -5,
    "\u22125": -5,
    "($1,200.50)": -1200.5,
    "$(7)": -7,
    "(300)": -300,
    "12.5 €": 12.5,
    "EUR 3": 3,
    "12%": 0.12,
    "-0.5 %": -0.005,
}


@pytest.mark.parametrize("cell", WRITTEN)
def test_with_either_decimal_mark(cell):
    assert read_number(cell, ".") == WRITTEN[cell]
    if cell != "12,34,567":  # such groups go with a point only
        assert read_number(cell.translate(str.maketrans(".,", ",.")), ",") == WRITTEN[cell]


@pytest.mark.parametrize(
    "cell",
    ["1,23", "0,123", "1,2345", "1,234 567", "$", "%", "(3", "--3", "1.2.3", "555 1234", "5kg"],
)
def test_what_only_resembles_a_number_is_none(cell):
    assert read_number(cell, ".") is None


def test_a_file_settles_its_own_decimal_mark(tmp_path):
    path = saved(tmp_path, "a;y\n1.234;1.234,50 €\n2.000;7,00 €\n")
    assert rows_in(path) == [(1234, 1234.5), (2000, 7)]
    assert rows_in(saved(tmp_path, 'a,y\n"1,234",1\n"5,678",0\n')) == [(1234, 1), (5678, 0)]


def test_a_numeric_marker_matches_however_it_is_written(tmp_path):
    path = saved(tmp_path, "a;y\n-200,0;1\n-200;0\n-200,5;1\n")
    assert rows_in(path, na="-200") == [(None, 1), (None, 0), (-200.5, 1)]


@pytest.mark.parametrize(("first", "second"), [("$5", "€6"), ("5%", "$6"), ("5%", "6")])
def test_a_column_in_two_units_is_remarked_on(cli, tmp_path, first, second):
    path = saved(tmp_path, f"a,y\n{first},1\n{second},0\n0,1\n")
    assert f"column 'a' has {first!r} and {second!r}" in cli("train", path).err
    assert "column 'a'" not in cli("train", saved(tmp_path, f"a,y\n{first},1\n0,0\n")).err


def test_telephone_numbers_and_addresses_stay_text(tmp_path):
    cells = [("(555) 123-4567", "192.168.100.200"), ("(555) 765-4321", "192.168.100.201")]
    path = saved(tmp_path, "phone,host,y\n" + "".join(f"{a},{b},1\n" for a, b in cells))
    assert next(omdkit.read(path)).X.to_pylist()[0] == {"phone": cells[0][0], "host": cells[0][1]}
