"""A mix of `auto` and two trackers, with labels on time and late; and what mixing costs."""

import warnings

from measuring import dense_rows, race, table
from real import Real
from streams import RAW_TABLES, ROOT, STREAMS

import omdkit

TRACKING = ROOT / "docs" / "examples" / "tracking.yaml"
DELAY = 48


def run(folder):
    warnings.simplefilter("ignore", omdkit.errors.DataWarning)  # wild members are set aside
    header = ["Stream", "Best linear peer", "`auto`", "Mix", "Ratio"]
    header += [f"`auto`, {DELAY} late", "Mix", "Ratio", "With wild members, over the best"]
    table(header, map(_losses, [*STREAMS, *RAW_TABLES]))
    sizes = 3, 8, 32
    header = ["Loss", *(f"{size} members" for size in sizes)]
    table(header, ([loss, *(_cost(loss, n) for n in sizes)] for loss in ("squared", "logistic")))


def _losses(name):
    stream = Real(name)
    peer, task = stream.linear_peer, stream.task

    def loss_of(members, delay=None):
        return stream.progressive_loss(members[0] if len(members) == 1 else {"mix": members}, delay)

    members = list(omdkit.from_spec(TRACKING).spec["mix"].values())
    loss = "squared" if task == "regression" else "logistic"
    members = [member | {"rule": {"name": "newton", "loss": loss}} for member in members]
    wild = [
        {"preset": preset, "loss": loss, "eta": 1e6} for preset in ("adagrad", "dual_averaging")
    ]
    alone = [loss_of([member]) for member in members]
    row = [name, f"{peer:.4g}"]
    for auto, delay in (alone[0], None), (loss_of(members[:1], DELAY), DELAY):
        mixed = loss_of(members, delay)
        row += f"{auto:.4g}", f"{mixed:.4g}", f"{mixed / auto:.3f}"
    return [*row, f"{loss_of(wild + members) / min(alone):.3f}"]


def _cost(loss, size):
    """Nanoseconds a member and a row, and as a multiple of one member's own round."""
    X, y = dense_rows(400_000, 4)
    specs = [{"preset": "adagrad", "loss": loss, "eta": 0.1 * k} for k in range(1, size + 1)]
    mixed, apart = race(
        lambda: omdkit.mix(specs).learn(X, y),
        lambda: [omdkit.from_spec(spec).learn(X, y) for spec in specs],
        repeats=5,
    )
    return f"{(mixed - apart) / size / y.size * 1e9:.0f} ns ({mixed / apart - 1:.2f})"
