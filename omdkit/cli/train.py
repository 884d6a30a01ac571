"""`omdkit train`."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import attrs
import click

from omdkit.cli import summary
from omdkit.cli.flags import (
    DATA_HELP,
    ModelFlags,
    ReaderFlags,
    SpecFlags,
    data_argument,
    flag_groups,
    json_option,
    plot_option,
)
from omdkit.cli.interrupts import Interrupts
from omdkit.cli.outputs import check_outputs, check_plot, save_plot
from omdkit.cli.recipes import model_and_batches
from omdkit.cli.terminal import print_json, progress, say
from omdkit.data.batch import Batch
from omdkit.data.tasks import plain_label
from omdkit.errors import DataError, OmdkitError, SpecError, file_errors
from omdkit.evaluation.advice import warnings_for
from omdkit.evaluation.delays import delay_of
from omdkit.evaluation.importance import RowSample
from omdkit.evaluation.progressive import plot_curves
from omdkit.evaluation.training import Training
from omdkit.models.model import driver_of
from omdkit.models.single import Single
from omdkit.models.steps import Step
from omdkit.readers.stream import Stream
from omdkit.spec.saving import spec_for_file

_BEYOND_LINEAR = (
    "auto is linear. Most tables do better with --preset forest, or live if labels keep coming."
)


@click.command(epilog=DATA_HELP)
@data_argument
@flag_groups(flags=ModelFlags, spec=SpecFlags, reader=ReaderFlags)
@click.option("--save", metavar="MODEL", help="Save it, even if stopped.")
@click.option(
    "--checkpoint-every", metavar="ROWS", type=click.IntRange(1), help="Also save this often."
)
@click.option("--scores", metavar="FILE", help="Write each row's score, made before its label.")
@click.option("--delay", metavar="ROWS|DURATION", help="How late each label comes: 48, or 2h.")
@click.option("--time", metavar="COLUMN", help="Each row's time, for a delay that is a duration.")
@plot_option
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
    delay: str | None,
    time: str | None,
    plot: str | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Learn from each row in turn, and report the loss of the scores made along the way."""
    if checkpoint_every and not save:
        raise SpecError("--checkpoint-every needs --save")
    if scheduler and (flags.resume or scores or checkpoint_every or delay or plot or "-" in data):
        raise SpecError(
            "--scheduler takes files, and no --resume, --scores, --checkpoint-every, --delay or "
            "--plot"
        )
    lateness, timing = delay_of(delay, by_time=time is not None), {}
    sample = None
    keep = () if time is None else (time,)
    check_plot(plot)
    check_outputs([save, scores, plot], [*data, flags.spec])
    check_outputs([scores, plot], [flags.resume])
    with ExitStack() as stack:
        model, stream, batches = stack.enter_context(
            model_and_batches(data, flags, spec, reader, keep=keep, keep_flag="time")
        )
        driver_of(model).check_not_frozen()
        if save:
            spec_for_file(driver_of(model).blueprint.arguments())
        if scheduler:
            from omdkit.cli.cluster import train_on_cluster

            stack.close()
            model, record = train_on_cluster(scheduler, model, stream, reader.skip_bad)
            if save:
                model.save(save)
        else:
            file = None
            if scores:
                stack.enter_context(file_errors("write", scores))
                file = stack.enter_context(Path(scores).open("w", encoding="utf-8"))
            if lateness and (memo := stream.table.memo):
                mark = memo["decimal"] or memo.get("found_decimal") or "."
                lateness = attrs.evolve(lateness, decimal=mark)
            sample = None if isinstance(driver_of(model).learner, Single) else RowSample()
            training = Training(model, reader.skip_bad, lateness, bool(plot), sample)
            _run(training, stream, batches, save, checkpoint_every, file)
            record = training.record
            timing = {"waiting": training.late.mean_waiting} if training.late else {}
    result: dict[str, Any] = summary.figures(model, record) | timing
    result["heaviest"] = (
        summary.heaviest_columns(model, sample)
        if sample
        else summary.heaviest_features(model, record.sample)
    )
    names = driver_of(model).learner.names
    result["warnings"] = list(warnings_for(record.order, result, record.sample, names))
    if as_json:
        print_json(result | {"rounds": model.rounds, "engine": model.engine, "spec": model.spec})
    else:
        print(summary.describe(model, result, record, "progressive"), flush=True)
        if stream.table.memo and flags.means_auto:
            print(f"\n{_BEYOND_LINEAR}", flush=True)
    if (most := driver_of(model).blueprint.max_names) and len(names) > most:
        say(f"note: names past the first {most:,} are hashed; --set max_names=N keeps more")
    say(*(f"warning: {warning}" for warning in result["warnings"]))
    if result["task"] == "multiclass" and driver_of(model).front.classes.room:
        driver_of(model).remark_on_class_weights()
    save_plot(lambda: plot_curves(training.curves, driver_of(model).blueprint.title), plot)


def _run(
    training: Training,
    stream: Stream,
    batches: Iterator[Batch],
    path: str | None,
    every: int | None,
    scores: TextIO | None,
) -> None:
    model, interrupts = training.model, Interrupts()
    rounds = model.rounds

    def save() -> None:
        if path:
            driver_of(model).front.schema.table = stream.table.memo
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
                _learn_all(training, batches, interrupts, show, save, every, scores)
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
    scores: TextIO | None,
) -> None:
    seen, tally = 0, training.record.model

    def should_stop(done: int) -> bool:
        show(f"{seen + done:,} rows, loss {tally.means().get('loss', math.nan):.5g}")
        return interrupts.is_waiting

    for batch in batches:
        cuts = range(every - seen % every, len(batch) + 1, every) if every else ()
        with interrupts.held():
            for step in training.steps(batch, cuts=cuts, should_stop=should_stop):
                if scores:
                    _write_scores(scores, step)
                if step.stop in cuts:
                    save()
        should_stop(len(batch))
        seen += len(batch)
    with interrupts.held():
        training.finish()


def _write_scores(file: TextIO, step: Step) -> None:
    """Several classes' scores make one JSON object a line, since classes may come mid-stream."""
    scores = step.spread(step.scores)
    lines = map(repr, scores.tolist())
    if scores.ndim == 2:
        names = [str(plain_label(label)) for label in step.classes.labels]
        rows = (zip(names, row.tolist(), strict=True) for row in scores)
        lines = (json.dumps({name: s for name, s in row if math.isfinite(s)}) for row in rows)  # type: ignore[assignment]
    file.write("\n".join(lines) + "\n")
    file.flush()
