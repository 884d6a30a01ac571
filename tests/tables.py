"""One small table, and ways to save and read it."""

import omdkit

CLEAN = "size,city,y\n1.5,Oslo,yes\n2,Lima,no\n-3.25,Oslo,no\n,Rome,yes\n4,,yes\n"
ROWS = [
    (1.5, "Oslo", "yes"),
    (2, "Lima", "no"),
    (-3.25, "Oslo", "no"),
    (None, "Rome", "yes"),
    (4, None, "yes"),
]


def rows_in(path, **options):
    return [
        (*x.values(), label)
        for batch in omdkit.read(path, **options)
        for x, label in zip(
            batch.X if isinstance(batch.X, list) else batch.X.to_pylist(), batch.y, strict=True
        )
    ]


def saved(tmp_path, content, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
