"""`omdkit certify`."""

import sys
from collections.abc import Sequence

import click

from omdkit.certification import certify_batches, check_size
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
from omdkit.cli.outputs import check_outputs, check_plot, save_plot
from omdkit.cli.recipes import model_and_batches
from omdkit.cli.terminal import print_json, progress, say
from omdkit.errors import RowError, SpecError
from omdkit.factory import as_blank_model
from omdkit.training import batch_input, marked_weights


@click.command(epilog=DATA_HELP)
@data_argument
@flag_groups(flags=ModelFlags, spec=SpecFlags, reader=ReaderFlags)
@click.option("--tightest", is_flag=True, help="Search for the tightest u for regret bounds too.")
@plot_option
@json_option
def certify(
    data: Sequence[str],
    flags: ModelFlags,
    spec: SpecFlags,
    reader: ReaderFlags,
    tightest: bool,
    plot: str | None,
    as_json: bool,
) -> None:
    """Evaluate every theorem that applies on this stream. Exits with 1 if a bound is violated."""
    if reader.weight is not None:
        raise SpecError("the theorems are stated for rows of weight 1; use --drop for that column")
    check_plot(plot)
    check_outputs([plot], [*data, flags.spec, flags.resume])
    held, rows, entries, skipped = [], 0, 0, 0
    with (
        model_and_batches(data, flags, spec, reader) as (model, stream, batches),
        progress(stream) as show,
    ):
        scout = as_blank_model(model)  # finds bad rows while their lines are still known
        for batch in batches:
            given = batch_input(scout, batch)
            bad: dict[int, str] = {}
            rows += given.count
            entries += sum(block.matrix.values.size for block in given.blocks)
            check_size(scout, rows, entries, max(given.width, scout._learner.features.width))
            try:
                scout._learn(
                    given,
                    batch.y,
                    marked_weights(batch),
                    bad.__setitem__ if reader.skip_bad else None,
                )
            except RowError as error:
                raise batch._error(error.row, error.cause) from None
            if bad:
                skipped += len(bad)
                batch = batch._without(bad)
                given = batch_input(scout, batch)
            held += [(given, batch.y)] * bool(len(batch))
            show(f"{rows:,} rows")
        report = certify_batches(as_blank_model(model), held, "tightest" if tightest else None)
    if skipped:
        say(f"note: skipped {skipped:,} bad rows")
    if as_json:
        print_json(report.to_dict())
    else:
        print(report)
    save_plot(report, plot)
    if not report.holds:
        sys.exit(1)
