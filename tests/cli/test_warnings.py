"""What a run says about data that would give a misleading model."""

import re

import numpy as np
import pandas as pd
import pytest
from streams import data_file
from support import stream

X, Y = stream(400, 3, density=1)
FRAME = pd.DataFrame(X).add_prefix("x").assign(y=np.where(Y > 0, "yes", "no"))
AMOUNTS = FRAME.assign(y=X @ [1, 2, 3])
NOISE = np.random.default_rng(5).permutation

DOUBTFUL = {
    "sorted classes": (FRAME.sort_values("y"), "sorted by their label.*shuffle"),
    "sorted amounts": (AMOUNTS.sort_values("y", ascending=False), "sorted by their label"),
    "ids": (FRAME.assign(id=[f"u{k}" for k in range(400)]), "repeats in 'id'.*--drop 'id'"),
    "NA": (FRAME.assign(y=FRAME["y"].mask(FRAME.index % 50 == 7, "NA")), "'NA' looks like.*--na"),
    "no signal": (FRAME.assign(y=NOISE(FRAME["y"])), "log loss is no better than the constant"),
    "no signal in amounts": (AMOUNTS.assign(y=NOISE(AMOUNTS["y"])), "no better than the constant"),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_each_is_one_line_with_the_way_out(cli, case):
    frame, pattern = DOUBTFUL[case]
    frame.to_csv("d.csv", index=False)
    run = cli("train", "d.csv", "--target", "y", "--keep-order", "--json")
    (warning,) = run.json["warnings"]
    assert re.search(pattern, warning)
    assert f"warning: {warning}" in run.err.splitlines()


def test_one_row_that_outweighs_all_the_others(cli):
    for weight, count in (398, 0), (1e9, 1):
        FRAME.assign(w=np.where(FRAME.index == 7, weight, 1)).to_csv("d.csv", index=False)
        warnings = cli("train", "d.csv", "--target", "y", "--weight", "w", "--json").json[
            "warnings"
        ]
        assert sum("one row has a weight of 1e+09" in warning for warning in warnings) == count
        assert count or not any("weight" in warning for warning in warnings)


def test_the_way_out_of_a_missing_class_works(cli):
    DOUBTFUL["NA"][0].to_csv("d.csv", index=False)
    result = cli("train", "d.csv", "--na", "NA", "--skip-bad", "--json").json
    assert (result["classes"], result["skipped"], result["warnings"]) == (["no", "yes"], 8, [])


@pytest.mark.parametrize(
    "name",
    ["adult.csv.gz", "california_housing.csv.gz", "elec2.csv.gz", "a1a.t.libsvm.gz"],
)
@pytest.mark.full
def test_ordinary_files_get_none(cli, name):
    assert cli("train", data_file(name), "--json").json["warnings"] == []


@pytest.mark.parametrize("case", ["sorted classes", "sorted amounts", "NA"])
def test_compare_warns_of_labels_too(cli, case):
    frame, pattern = DOUBTFUL[case]
    frame.to_csv("d.csv", index=False)
    flags = "--preset", "auto", "--keep-order", "--json"
    (warning,) = cli("compare", "d.csv", *flags).json["warnings"]
    assert re.search(pattern, warning)


def test_short_cells_among_free_text_are_no_ids(cli, tmp_path):
    texts = (
        f"link{k}" if k % 5 == 0 else f"this one is {'good' if k % 2 else 'bad'}"
        for k in range(400)
    )
    lines = (f"{text},{k % 2}\n" for k, text in enumerate(texts))
    (tmp_path / "t.csv").write_text("text,y\n" + "".join(lines))
    assert cli("train", "t.csv", "--json").json["warnings"] == []
