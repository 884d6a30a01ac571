"""`omdkit train` on raw tables, against linear peers that were given features made by hand."""

import json

import numpy as np
from measuring import OMDKIT, process, table
from streams import RAW_TABLES, data_file, floored_loss, raw_labels


def run(folder):
    rows, ratios = [], []
    for name, (target, task, ids, peer) in RAW_TABLES.items():
        flags = [
            "--preset",
            "auto",
            "--target",
            target,
            "--task",
            task,
            *(f"--categorical={column}" for column in ids),
        ]
        train = *OMDKIT, "train", data_file(f"streams/{name}.csv.gz"), *flags
        result = json.loads(process(*train, "--json", "--scores", folder / "scores")().stdout)
        scores = list(map(json.loads, (folder / "scores").read_text().splitlines()))
        loss = floored_loss(task, scores, raw_labels(name))
        ratios.append(loss / peer)
        figures = f"{loss:.5g}", f"{peer:.5g}", f"{loss / peer:.3f}"
        rows.append([name, f"{result['rows']:,}", *figures])
    rows.append(["geometric mean", "", "", "", f"{np.exp(np.log(ratios).mean()):.3f}"])
    table(["Table", "Rows", "`auto`", "Best linear peer", "Ratio"], rows)
