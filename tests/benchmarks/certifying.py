"""`certify` on 100 dense features."""

from functools import partial

from measuring import dense_rows, race, table

import omdkit

_SPECS = {
    "adagrad, logistic": {"preset": "adagrad", "loss": "logistic"},
    "rda, logistic": {"preset": "rda", "loss": "logistic"},
    "pnorm + hinge": {"reg": "pnorm", "rule": "hinge"},
    "vaw": {"preset": "vaw"},
    "second_order + hinge": {"reg": "second_order", "rule": "hinge"},
    "scale_invariant_pnorm": {"preset": "scale_invariant_pnorm"},
    "auto": {"preset": "auto"},
}


def _rows():
    X, y = dense_rows(100_000, 100)
    for name, spec in _SPECS.items():
        omdkit.certify(spec, X[:6000], y[:6000])
        jobs = (partial(omdkit.certify, spec, X[:rows], y[:rows]) for rows in (10_000, 100_000))
        small, large = race(*jobs, repeats=1, warm_up=False)
        yield [name, f"{small:.1f} s", f"{large:.1f} s", f"{large / small:.1f}"]


def run(folder):
    table(["Model", "10,000 rows", "100,000 rows", "Ratio"], _rows())
