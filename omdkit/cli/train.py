"""`omdkit train`."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

import click

from omdkit.cli import summary
from omdkit.cli.codes import known_as_numbers
from omdkit.cli.flags import (
    DATA_HELP,
    ModelFlags,
    ReaderFlags,
    SpecFlags,
    data_argument,
    flag_groups,
    json_option,
)
from omdkit.cli.interrupts import Interrupts
from omdkit.cli.outputs import check_outputs
from omdkit.cli.recipes import model_and_batches
from omdkit.cli.terminal import print_json, progress, say
from omdkit.data.files.batch import Batch
from omdkit.data.files.stream import Stream
from omdkit.errors import DataError, OmdkitError, SpecError, file_errors
from omdkit.learning.pace import Pace
from omdkit.model import Model
from omdkit.state import Array
from omdkit.tasks import plain_label
from omdkit.training import Training, batch_input


@click.command(epilog=DATA_HELP)
@data_argument
@flag_groups(flags=ModelFlags, spec=SpecFlags, reader=ReaderFlags)
@click.option("--save", metavar="MODEL", help="Save it, even if stopped.")
@click.option(
    "--checkpoint-every", metavar="ROWS", type=click.IntRange(1), help="Also save this often."
)
@click.option("--scores", metavar="FILE", help="Write each row's score, made before its label.")
@click.option("--scheduler", metavar="ADDRESS|local", help="Train each file on Dask, and merge.")
@json_option
def train(
    data: Sequence[str],
    flags: ModelFlags,
    spec: SpecFlags,
    reader: ReaderFlags,
    save: str | None,
    checkpoint_every: int | None,
    scores: str | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Learn from each row in turn, and report the loss of the scores made along the way."""
    if checkpoint_every and not save:
        raise SpecError("--checkpoint-every needs --save")
    if scheduler and (flags.resume or scores or checkpoint_every or "-" in data):
        raise SpecError("--scheduler takes files, and no --resume, --scores or --checkpoint-every")
    check_outputs([save, scores], [*data, flags.spec])
    check_outputs([scores], [flags.resume])
    with ExitStack() as stack:
        model, stream, batches = stack.enter_context(model_and_batches(data, flags, spec, reader))
        if save:
            model._check_savable()
        first = next(batches)
        if flags.resume and model._table is None:
            _check_codes(model, first)
        if scheduler:
            from omdkit.cli.cluster import train_on_cluster

            stack.close()
            model, record = train_on_cluster(scheduler, model, stream, reader.skip_bad)
            if save:
                model.save(save)
        else:
            write = None
            if scores:
                stack.enter_context(file_errors("write", scores))
                file = stack.enter_context(Path(scores).open("w", encoding="utf-8"))
                write = partial(_write_scores, file, model)
            training = Training(model, reader.skip_bad, write)
            _run(training, stream, chain([first], batches), save, checkpoint_every)
            record = training.record
    result = summary.figures(model, record)
    result["heaviest"] = summary.heaviest_features(model, first)
    if as_json:
        print_json(result | {"rounds": model.rounds, "engine": model.engine, "spec": model.spec})
    else:
        print(summary.describe(model, result, record, "progressive"))


def _check_codes(model: Model, first: Batch) -> None:
    names = (name for rows in batch_input(model, first).blocks for name in rows.names or ())
    for written, known in known_as_numbers(model, names).items():
        raise DataError(
            f"{first.source} has the code {written!r}, and the model learned it as the number "
            f"{known!r}; write the codes as plain numbers, or go on learning in Python"
        )


def _run(
    training: Training,
    stream: Stream,
    batches: Iterator[Batch],
    path: str | None,
    every: int | None,
) -> None:
    model, interrupts = training.model, Interrupts()
    rounds = model.rounds

    def save() -> None:
        if path:
            model._table = stream.table.memo
            model.save(path)

    def keep() -> str:
        if model.rounds == rounds:
            return "No row was learned" + (f", so {path} was not written." if path else ".")
        with interrupts.held():
            save()
        kept = f"{path} holds them" if path else "--save would have kept them"
        learned = model.rounds - rounds
        return f"Stopped after {training.last_place}, with {learned:,} rows learned; {kept}."

    with interrupts.caught():
        try:
            with progress(stream) as show:
                _learn_all(training, batches, interrupts, show, save, every)
            if not training.record.model.rows:
                raise DataError(
                    f"every row was skipped, starting with {training.record.examples[0]}"
                )
            with interrupts.held():
                save()
        except KeyboardInterrupt:
            say(f"Interrupted. {keep()}")
            sys.exit(130)
        except OmdkitError as error:
            if path:
                error.add_note(keep())
            raise


def _learn_all(
    training: Training,
    batches: Iterator[Batch],
    interrupts: Interrupts,
    show: Callable[[str], None],
    save: Callable[[], None],
    every: int | None,
) -> None:
    """A slow model takes its batches in pieces, so that progress and Ctrl-C do not wait."""
    pace, seen, tally = Pace(), 0, training.record.model
    for batch in batches:
        start = 0
        while start < len(batch):
            size = min(pace.rows, len(batch) - start, every - seen % every if every else pace.rows)
            finish = pace.start()
            with interrupts.held():
                training.learn(batch._slice(start, start + size))
                start, seen = start + size, seen + size
                finish(size)
                if every and seen % every == 0:
                    save()
            show(f"{tally.rows:,} rows, loss {tally.means().get('loss', math.nan):.5g}")


def _write_scores(file: TextIO, model: Model, scores: Array) -> None:
    """Several classes' scores make one JSON object a line, since classes may come mid-stream."""
    lines = map(repr, scores.tolist())
    if scores.ndim == 2:
        names = [str(plain_label(label)) for label in model.classes or ()]
        rows = (zip(names, row, strict=True) for row in scores.tolist())
        lines = (json.dumps({name: s for name, s in row if math.isfinite(s)}) for row in rows)  # type: ignore[assignment]
    file.write("\n".join(lines) + "\n")
    file.flush()
