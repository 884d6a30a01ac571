"""omdkit-coin beside the recorded losses of Vowpal Wabbit's --coin."""

import runpy

import numpy as np
from measuring import table
from streams import ROOT, STREAMS, load, mean_loss

import omdkit

THEIRS = {
    "a1a.t": 0.34105,
    "svmguide3": 0.54249,
    "rcv1_small": 0.4558,
    "spambase": 0.29127,
    "adult": 0.34159,
    "cpusmall": 10.763,
    "california": 77952,
    "wine": 0.85208,
    "trump": 4.9208,
    "elec2": 0.34366,
}


def run(folder):
    # From its file, since the other sections are run with no plugin installed.
    plugin = runpy.run_path(ROOT / "plugins/omdkit-coin/omdkit_coin.py")
    rows, ratios = [], []
    for name, (*_, task, _, _) in STREAMS.items():
        X, y = load(name)
        spec = plugin["coin"](task=task) | {"reg": plugin["Coin"](), "missing": "absent"}
        loss = mean_loss(task, omdkit.compose(**spec).learn(X, y), y)
        ratios.append(loss / THEIRS[name])
        rows.append([name, f"{loss:.5g}", f"{THEIRS[name]:.5g}", f"{ratios[-1]:.3f}"])
    rows.append(["geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.3f}"])
    table(["Stream", "`coin`", "Vowpal Wabbit `--coin`", "Ratio"], rows)
