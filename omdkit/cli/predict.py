"""`omdkit predict`."""

import csv
import io
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import click
import numpy as np

from omdkit.cli import summary
from omdkit.cli.codes import with_known_codes
from omdkit.cli.flags import (
    DATA_HELP,
    ReaderFlags,
    data_argument,
    engine_option,
    flag_groups,
    json_option,
)
from omdkit.cli.outputs import check_outputs
from omdkit.cli.recipes import first_and_all, stream_for
from omdkit.cli.terminal import print_json, progress, say
from omdkit.data.files.batch import Batch
from omdkit.data.files.options import TableMemo
from omdkit.errors import RowError
from omdkit.factory import load_model
from omdkit.learning import decisions, sweep
from omdkit.metrics import Meter, Truth
from omdkit.model import Model
from omdkit.state import Array
from omdkit.storage.atomic import replacing
from omdkit.tabulate import printable
from omdkit.tasks import plain_label
from omdkit.training import Record, batch_input

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@click.command(epilog=DATA_HELP)
@click.argument("model_file", metavar="MODEL")
@data_argument
@flag_groups(reader=ReaderFlags)
@click.option("--output", metavar="FILE", help="Default: standard output.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy it to the output. Repeatable.")
@engine_option
@json_option
def predict(
    model_file: str,
    data: Sequence[str],
    reader: ReaderFlags,
    output: str | None,
    keep: tuple[str, ...],
    engine: str | None,
    as_json: bool,
) -> None:
    """Write predictions as CSV, with held-out metrics if the data has the target.

    With --json, standard output holds the metrics alone, and predictions need --output.
    """
    check_outputs([output], [model_file, *data])
    model = load_model(model_file, engine)
    composition, memo = model._learner.composition, model._table or _memo_from_names(model)
    stream = stream_for(data, reader, composition, memo, predicting=True, keep=keep)
    record, meter, rows = Record(), Meter(composition), 0
    with ExitStack() as stack:
        first, batches = stack.enter_context(first_and_all(stream))
        file = (
            stack.enter_context(replacing(output))
            if output
            else None
            if as_json
            else sys.stdout.buffer
        )
        on_screen = bool(file and file.isatty())
        show = (lambda status: None) if on_screen else stack.enter_context(progress(stream))
        for batch in batches:
            scores, good = _scores(model, batch, record, reader.skip_bad)
            if file:
                columns = list(_columns(model, batch, scores, good))
                file.write(_as_csv(columns, batch is first, on_screen))
            if batch.y is not None:
                _measure(model, meter, batch, scores, good, record)
            show(f"{(rows := rows + good.size):,} rows")
        if file:
            file.flush()
    result = summary.figures(model, record) | {"rows": rows, "labelled": record.model.rows}
    if not record.model.rows:
        result.pop("mistakes", None)
    if as_json:
        print_json(result)
    elif record.model.rows or record.skipped or output:
        (print if output else say)(summary.describe(model, result, record, "held out"))
    if first.y is None and model._table is None:
        say("note: the model does not know its target's name; pass --target for held-out metrics")
    if first.y is not None and record.model.rows < rows:
        left_out = rows - record.model.rows
        say(f"note: the metrics leave out {left_out:,} rows whose label is missing or unknown")


def _memo_from_names(model: Model) -> TableMemo | None:
    """For a model that learned from frames or dicts. Text features are called column=value."""
    if (names := model.feature_names) is None:
        return None
    kinds: dict[str, Any] = {
        str(n).partition("=")[0]: "text" if "=" in str(n) else "number" for n in names
    }
    return TableMemo(
        header=list(kinds),
        features=list(kinds),
        kinds=kinds,
        target=None,
        weight=None,
        drop=[],
        na=[],
        decimal=None,
        delimiter=None,
        encoding=None,
    )


def _scores(model: Model, batch: Batch, record: Record, skip_bad: bool) -> tuple[Array, Any]:
    """The scores, and the rows that have one."""
    given, bad = with_known_codes(model, batch_input(model, batch)), dict(batch._problems)
    scores = sweep.score(model._learner, given, bad.setdefault)  # type: ignore[arg-type]
    for row, cause in sorted(bad.items()):
        error: RowError = batch._error(row, cause)
        if not skip_bad:
            raise error
        record.skip(error)
    record.missing += sum(rows.absent for rows in given.blocks)
    return scores, np.delete(np.arange(len(batch)), list(bad))


def _measure(
    model: Model, meter: Meter, batch: Batch, scores: Array, good: Any, record: Record
) -> None:
    heads = model._learner.heads
    truth = Truth.of(batch.y, None, len(batch)).at(good)
    if heads.task == "regression":
        known = np.isfinite(truth.y.numbers)
    elif heads.task == "binary" and not heads.has_room:
        known = truth.positions(list(heads.classes)) >= 0
    else:
        known = truth.positions([None]) < 0
    truth = truth.at(known)
    record.model.add(meter(heads, scores[good[known]], truth), truth.weights)


def _columns(
    model: Model, batch: Batch, scores: Array, good: Any
) -> Iterator[tuple[str, list[Any]]]:
    """A skipped row keeps its place, with empty cells."""
    learner, scores = model._learner, scores[good]

    def spread(values: Any) -> list[Any]:
        cells = np.full(len(batch), None, object)
        cells[good] = values
        return list(cells)

    yield from ((name, values.tolist()) for name, values in batch._kept.items())
    answers = decisions.predictions(learner.heads, scores).tolist()
    yield (
        "prediction",
        spread(answers if model.classes is None else list(map(plain_label, answers))),
    )
    yield "score", spread(scores if scores.ndim == 1 else scores.max(axis=1))
    if decisions.has_probabilities(learner.composition):
        table = decisions.probabilities(learner.composition, scores)
        yield "probability", spread(table[:, 1] if scores.ndim == 1 else table.max(axis=1))
        for label, column in zip(
            learner.heads.classes if scores.ndim == 2 else (), table.T, strict=False
        ):
            yield f"probability_{plain_label(label)}", spread(column)


def _as_csv(columns: list[tuple[str, list[Any]]], with_header: bool, on_screen: bool) -> bytes:
    def as_text(cell: Any) -> Any:
        if not isinstance(cell, str):
            return None if isinstance(cell, float) and math.isnan(cell) else cell
        # A spreadsheet would run such a cell as a formula.
        risky = cell.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell)
        cell = f"'{cell}" if risky or cell.startswith(("\t", "\r")) else cell
        return printable(cell) if on_screen else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if with_header:
        writer.writerow(as_text(name) for name, _ in columns)
    writer.writerows(zip(*(map(as_text, values) for _, values in columns), strict=True))
    return text.getvalue().encode("utf-8", "replace")
