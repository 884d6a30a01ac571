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
from omdkit.cli.codes import use_known_codes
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
from omdkit.data.batch import Batch
from omdkit.data.feed import Feed
from omdkit.data.targets import Targets
from omdkit.data.tasks import plain_label
from omdkit.evaluation.metrics import Meter
from omdkit.evaluation.tables import printable
from omdkit.evaluation.training import Record
from omdkit.models.classes import log_probabilities
from omdkit.models.factory import load_model
from omdkit.models.model import Model, driver_of
from omdkit.models.steps import Step
from omdkit.protocols.state import Array
from omdkit.readers.options import TableMemo
from omdkit.spec.blueprint import Blueprint
from omdkit.storage.atomic import replacing

_CELLS = 2**16  # written at a time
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
    driver, rows = driver_of(model), 0
    table = driver.front.schema.table
    memo = table or _memo_from_names(model)
    stream = stream_for(data, reader, driver.blueprint, memo, predicting=True, keep=keep)
    record, meter = Record(), Meter(driver.blueprint)
    with ExitStack() as stack:
        first, batches = stack.enter_context(first_and_all(stream))
        file = None if as_json else sys.stdout.buffer
        if output:
            file = stack.enter_context(replacing(output))
        on_screen = bool(file and file.isatty())
        show = (lambda status: None) if on_screen else stack.enter_context(progress(stream))
        for batch in batches:
            with (feed := Feed.of(batch)).named_in_errors():
                use_known_codes(model, feed.input(driver.blueprint.reading))
            for step in driver.score(feed, reader.skip_bad):
                record.count(step)
                scores = step.scores
                if file:
                    columns = list(_columns(driver.blueprint, batch, step, scores))
                    file.writelines(_as_csv(columns, batch is first and not step.start, on_screen))
                if batch.y is not None:
                    _measure(meter, batch, step, scores, record)
                show(f"{(rows := rows + len(scores)):,} rows")
        if file:
            file.flush()
    result = summary.figures(model, record) | {"rows": rows, "labelled": record.model.rows}
    if not record.model.rows:
        result.pop("mistakes", None)
    if as_json:
        print_json(result)
    elif record.model.rows or record.skipped or output:
        (print if output else say)(summary.describe(model, result, record, "held out"))
    if first.y is None and table is None:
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


def _measure(meter: Meter, batch: Batch, step: Step, scores: Array, record: Record) -> None:
    classes, truth = step.classes, Targets.of(batch.y, None, len(batch)).take(step.good_rows)
    if classes.task == "regression":
        known = np.isfinite(truth.y.numbers)
    elif classes.task == "binary" and not classes.room:
        known = truth.y.positions(classes.labels) >= 0
    else:
        known = truth.y.positions([None]) < 0
    if (truth := truth.take(known)).weights.size:
        record.model.add(meter(classes, scores[known], truth), truth.weights)


def _columns(
    blueprint: Blueprint, batch: Batch, step: Step, scores: Array
) -> Iterator[tuple[str, Any]]:
    """A skipped row keeps its place, with empty cells."""
    yield from ((name, values[step.start : step.stop]) for name, values in batch.kept.items())
    answers = step.classes.predictions(scores)
    if blueprint.task != "regression":
        answers = np.array(list(map(plain_label, answers.tolist())), object)
    yield "prediction", step.spread(answers)
    yield "score", step.spread(scores if scores.ndim == 1 else scores.max(axis=1))
    if blueprint.has_probabilities:
        table = step.spread(np.exp(log_probabilities(blueprint.loss, scores)))
        yield "probability", table[:, 1] if scores.ndim == 1 else table.max(axis=1)
        for k, label in enumerate(step.classes.labels if scores.ndim == 2 else ()):
            yield f"probability_{plain_label(label)}", table[:, k]


def _as_csv(columns: list[tuple[str, Any]], with_header: bool, on_screen: bool) -> Iterator[bytes]:
    def as_text(cell: Any) -> Any:
        if not isinstance(cell, str):
            return None if isinstance(cell, float) and math.isnan(cell) else cell
        # A spreadsheet would run such a cell as a formula.
        risky = cell.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell)
        cell = f"'{cell}" if risky or cell.startswith(("\t", "\r")) else cell
        return printable(cell) if on_screen else cell

    def encoded(rows: Any) -> bytes:
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        return text.getvalue().encode("utf-8", "replace")

    if with_header:
        yield encoded([[as_text(name) for name, _ in columns]])
    size = max(_CELLS // len(columns), 1)
    for start in range(0, len(columns[0][1]), size):
        cells = (map(as_text, values[start : start + size].tolist()) for _, values in columns)
        yield encoded(zip(*cells, strict=True))
