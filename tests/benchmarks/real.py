"""Any of the real streams in memory, with the loss that its peers were scored by."""

import numpy as np
import pandas as pd
from streams import BEST_OF_ALL, RAW_TABLES, STREAMS, data_file, floored_loss, load, mean_loss

import omdkit


class Real:
    def __init__(self, name):
        self.name = name
        if name in STREAMS:
            (self.X, self.y), self.ids = load(name), ()
            *_, self.task, _, self.linear_peer = STREAMS[name]
        else:
            target, self.task, self.ids, self.linear_peer = RAW_TABLES[name]
            self.X = pd.read_csv(data_file(f"streams/{name}.csv.gz"))
            self.y = self.X.pop(target).to_numpy()
        self.peer = BEST_OF_ALL.get(name, self.linear_peer)

    def model(self, spec):
        options = {"task": self.task, "missing": "absent", "categorical": self.ids}
        return omdkit.from_spec(({"preset": spec} if isinstance(spec, str) else spec) | options)

    def loss(self, scores, classes, rows=slice(None)):
        if self.task == "multiclass":
            names = list(map(str, classes))
            scores = [
                {c: s for c, s in zip(names, row, strict=True) if s > -np.inf} for row in scores
            ]
        measure = mean_loss if self.name in STREAMS else floored_loss
        return measure(self.task, scores, self.y[rows])

    def progressive_loss(self, spec, delay=None):
        model = self.model(spec)
        return self.loss(omdkit.evaluate(model, self.X, self.y, delay=delay).scores, model.classes)
