"""`omdkit forecast`."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv
from rich.console import Console
from rich.progress import Progress

import omdkit
from omdkit.errors import DataError, RowError, SpecError
from omdkit.plugin import replacing
from omdkit_forecast import frames
from omdkit_forecast.backtest import backtest
from omdkit_forecast.forecaster import Forecaster, load
from omdkit_forecast.plots import plot_forecast

Tables = Iterator[tuple[Any, list[str]]]
_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option("--time", metavar="COLUMN", help="The times, dates or numbers of the rows.")
@click.option(
    "--date-order", type=click.Choice(["day_first", "month_first"]), help="If dates are unclear."
)
@click.option("--target", metavar="COLUMN", help="What to forecast.")
@click.option("--series", metavar="COLUMN", help="What tells the series apart.")
@click.option("--horizon", type=int, help="How many steps ahead.")
@click.option("--season", type=int, multiple=True, help="In steps. Default: from the times.")
@click.option("--interval", metavar="LEVEL", type=float, help="Give bands, as at 0.9.")
@click.option("--future", metavar="FILE", help="The coming rows' columns that are known ahead.")
@click.option("--backtest", "is_backtest", is_flag=True, help="Write past errors by step instead.")
@click.option("--output", metavar="FILE", help="For the CSV. Default: standard output.")
@click.option("--plot", metavar="FILE", help="Draw the history, the forecast and any band.")
@click.option("--save", metavar="FILE", help="Save the forecaster.")
@click.option("--resume", metavar="FILE", help="Go on from a saved one, with later rows.")
@click.option("--skip-bad", is_flag=True, help="Leave out bad rows, and count them.")
def forecast(
    data: Sequence[str],
    date_order: str | None,
    future: str | None,
    is_backtest: bool,
    output: str | None,
    plot: str | None,
    save: str | None,
    resume: str | None,
    skip_bad: bool,
    **options: Any,
) -> None:
    """Learn the series in DATA, and write their next steps as CSV."""
    options = {name: value for name, value in options.items() if value not in (None, ())}
    inputs = {Path(path).resolve() for path in (*data, future) if path}
    written = [Path(path).resolve() for path in (output, plot, save) if path]
    if inputs & set(written) or len(set(written)) < len(written):
        raise SpecError("--output, --plot and --save must each have a file of its own")
    if resume and options:
        raise SpecError(f"--{next(iter(options))} is settled by the forecaster in {resume}")
    if not resume and (lacking := {"time", "target", "horizon"} - options.keys()):
        raise SpecError(f"give --{', --'.join(sorted(lacking))}")
    ahead = _joined(_tables([future], options.get("series"), None, None)) if future else None
    if not resume:
        named = options["time"], options["target"], options.get("series")
        options["known"] = (
            [name for name in ahead.column_names if name not in named] if ahead else []
        )
    forecaster = load(resume) if resume else Forecaster(**options)

    skipped: list[RowError] | None = [] if skip_bad else None
    tables = _tables(data, forecaster.columns.series, forecaster.columns.target, skipped)
    if date_order:
        dated = partial(frames.with_date_order, name=forecaster.columns.time, order=date_order)
        tables = ((dated(table), places) for table, places in tables)
        ahead = ahead and dated(ahead)
    if not future:
        tables = _noting_empty_end(tables, forecaster)
    errors = _learn(forecaster, tables, is_backtest, skipped)
    if skipped:
        _console.print(f"skipped {len(skipped):,} rows, such as {skipped[0]}")
    learner = forecaster.settled()
    seasons = " and ".join(map(str, learner.lags.seasons)) or "none"
    _console.print(f"{len(learner.series):,} series; step: {learner.step}; seasons: {seasons}")
    if slower := [series for series in learner.series.values() if series.step]:
        example = f"{slower[0].step} for {slower[0].name!r}"
        _console.print(f"{len(slower):,} of them have a longer step, such as {example}")
    if save:
        forecaster.save(save)
    found = frames.as_table(forecaster.forecast(ahead))
    if plot:
        plot_forecast(forecaster, found, plot)
    _write(errors or found, output)


def _tables(
    paths: Sequence[str], series: str | None, target: str | None, skipped: list[RowError] | None
) -> Tables:
    """With each row's place. The target is read as any column is, so that it can have gaps."""
    codes, numbers = ([name] if name else [] for name in (series, target))
    on_bad: Any = "raise" if skipped is None else skipped.append
    batches = omdkit.read(paths, labelled=False, categorical=codes, numeric=numbers, on_bad=on_bad)
    try:
        for batch in batches:
            yield frames.as_table(batch.X), list(map(batch.place, range(len(batch))))
    except (DataError, SpecError) as error:  # the reader names its own flags
        message = (
            str(error).replace("--categorical:", "--series:").replace("--numeric:", "--target:")
        )
        raise DataError(message.partition(". If it marks")[0]) from None


def _noting_empty_end(tables: Tables, forecaster: Forecaster) -> Tables:
    """Last rows with no target are often meant as the future."""
    seems_future = False
    for table, places in tables:
        yield table, places
        has_others = not set(table.column_names) <= set(forecaster.columns)
        seems_future = has_others and not table[forecaster.columns.target][-1].is_valid
    if seems_future:
        _console.print("note: the last rows have no target; to use their columns, pass --future")


def _joined(tables: Any) -> Any:
    if not (found := [table for table, _ in tables]):
        raise DataError("there are no rows")
    return pa.concat_tables(found, promote_options="permissive")


def _learn(
    forecaster: Forecaster, tables: Any, is_backtest: bool, skipped: list[RowError] | None
) -> Any:
    """Gives a backtest's table. Bad rows go to `skipped`, if that is given."""
    on_bad: Any = "raise" if skipped is None else "skip"
    found = None
    if is_backtest:
        tables = list(tables)
        tables = [(_joined(tables), [place for _, places in tables for place in places])]
    with Progress(console=_console, transient=True, disable=not _console.is_terminal) as progress:
        task = progress.add_task("learning", total=tables[0][0].num_rows if is_backtest else None)
        for table, places in tables:
            try:
                if is_backtest:
                    found, errors = backtest(
                        forecaster, table, on_bad, lambda n: progress.advance(task, n)
                    )
                else:
                    errors = forecaster.learn(table, on_bad)
                    progress.update(task, description=places[-1])
            except RowError as error:
                cause = f"{error.cause}. --skip-bad leaves such rows out"
                raise RowError(error.row, cause, place=places[error.row]) from None
            if skipped is not None:
                skipped += [
                    RowError(error.row, error.cause, place=places[error.row]) for error in errors
                ]
    return found


def _write(table: Any, output: str | None) -> None:
    for k, column in enumerate(table.columns):
        if pa.types.is_timestamp(column.type) and not np.any(
            column.cast(pa.int64()).to_numpy() % 10**6
        ):
            table = table.set_column(
                k, table.column_names[k], column.cast(pa.timestamp("s", column.type.tz))
            )
        elif pa.types.is_string(column.type):  # a spreadsheet would run these as formulas
            texts = [f"'{t}" if t.startswith(tuple("=+-@\t\r")) else t for t in column.to_pylist()]
            table = table.set_column(k, table.column_names[k], pa.array(texts))
    if output:
        with replacing(output) as file:
            pyarrow.csv.write_csv(table, file)
    else:
        pyarrow.csv.write_csv(table, sys.stdout.buffer)
