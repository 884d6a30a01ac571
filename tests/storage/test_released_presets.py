"""The presets as a release left them after some hundreds of rows, with tickets still waiting.

A preset's rules may be corrected, so these hold what is promised: ordinary rows score as they did,
and learning goes on. To add this release's:
PYTHONPATH=tests python tests/storage/test_released_presets.py
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import few_of

import omdkit
from omdkit.cli import main

RELEASED = Path(__file__).parent / "released"
LEARNED, WAITING = 300, 10
MODELS = {
    "auto-amounts": {"preset": "auto", "task": "regression"},
    "auto-counts": {"preset": "auto", "loss": "poisson"},
    "auto-binary": {"preset": "auto"},
    "forest-amounts": {"preset": "forest", "task": "regression"},
    "live-amounts": {"preset": "live", "task": "regression"},
    "live-binary": {"preset": "live"},
}


def sales(name, count=700):
    """Rows with a gap, a counter, a date, a category, and more ids than the block seats."""
    rng = np.random.default_rng(0)
    price, shop = rng.uniform(1, 9, count).round(2), rng.integers(3, size=count)
    rows = [
        {
            "price": price[k].item(),
            "age": None if k % 9 == 4 else int(rng.integers(40, 60)),
            "order": k + 1,
            "day": str(np.datetime64("2024-01-01") + k // 8),
            "shop": "ABC"[shop[k]],
            "buyer": f"b{rng.integers(80)}",
        }
        for k in range(count)
    ]
    mean = 40 - 3 * price + 5 * shop
    labels = {
        "amounts": (mean + rng.normal(size=count)).round(2),
        "counts": rng.poisson(mean / 4),
        "binary": np.where(mean + rng.normal(0, 4, count) > 30, "yes", "no"),
    }
    return rows, labels[name.partition("-")[2]].tolist()


def stored_models():
    paths = sorted(RELEASED.glob("presets-*/*-*.omd"))
    return few_of(paths, lambda path: path.stem in ("auto-amounts", "live-amounts"))


@pytest.mark.parametrize("path", stored_models(), ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_scores_ordinary_rows_as_it_did_and_goes_on(path):
    stored = json.loads(path.with_suffix(".json").read_text())
    (rows, y), model = sales(path.stem), omdkit.load(path)
    np.testing.assert_allclose(model.decision_function(rows[:LEARNED]), stored["scores"], rtol=1e-8)
    frozen = model.frozen().decision_function(rows[:LEARNED])
    np.testing.assert_allclose(frozen, stored["frozen"], rtol=1e-8)

    rest = LEARNED + WAITING
    model.redeem_many(stored["tickets"], y[LEARNED:rest])
    metrics = omdkit.evaluate(model, rows[rest:], y[rest:]).metrics
    key = "rmse" if "rmse" in metrics else "log_loss"
    assert model.rounds == len(rows)
    assert metrics[key] < 1.05 * stored["later"][key]


def store(folder, name):
    (rows, y), rest = sales(name), LEARNED + WAITING
    model = omdkit.from_spec(MODELS[name] | {"missing": "absent"})
    model.learn(rows[:LEARNED], y[:LEARNED])
    model.save(folder / f"{name}.omd")
    stored = {
        "scores": model.decision_function(rows[:LEARNED]).tolist(),
        "frozen": model.frozen().decision_function(rows[:LEARNED]).tolist(),
        "tickets": model.issue_many(rows[LEARNED:rest]),
    }
    model.redeem_many(stored["tickets"], y[LEARNED:rest])
    stored["later"] = omdkit.evaluate(model, rows[rest:], y[rest:]).metrics
    (folder / f"{name}.json").write_text(json.dumps(stored) + "\n")


CONTINUED = "--task regression --delay 5 --continue --json"


def write_table(path, count):
    rows, y = sales("auto-amounts")
    pd.DataFrame(rows).assign(y=y)[:count].to_csv(path, index=False)


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("presets-*")), ids=lambda path: path.name)
def test_a_bookmark_of_the_default_model_carries_on(cli, tmp_path, folder):
    (tmp_path / "run.omd").write_bytes((folder / "bookmarked.omd").read_bytes())
    write_table(tmp_path / "rows.csv", 700)
    result = cli("train", "rows.csv", "--save", "run.omd", *CONTINUED.split()).json
    assert result["rows"] == result["rounds"] == 700
    assert result["rmse"] < result["constant"]["rmse"]


if __name__ == "__main__":
    (folder := RELEASED / f"presets-{omdkit.__version__}").mkdir()
    for name in MODELS:
        store(folder, name)
    write_table(table := folder / "rows.csv", LEARNED)
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(table), "--save", str(folder / "bookmarked.omd"), *CONTINUED.split()])
    table.unlink()
