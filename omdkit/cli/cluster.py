"""`omdkit train --scheduler`."""

import logging
import sys
from contextlib import redirect_stdout
from typing import Any

from omdkit.errors import FileError, SpecError, needs_extra
from omdkit.evaluation.training import Record
from omdkit.models.merging import check_mergeable
from omdkit.models.model import Model
from omdkit.readers.stream import Stream


def train_on_cluster(
    address: str, model: Model, stream: Stream, skip_bad: bool
) -> tuple[Model, Record]:
    check_mergeable(model)
    with needs_extra("dask"):
        import distributed

    from omdkit.adapters.dask import file_tasks, merge_tree

    graph = merge_tree(file_tasks(model, stream.parts, stream.options, skip_bad, stream.table.memo))
    with _connect(address, len(stream.paths)) as client:
        future = client.compute(graph)
        if sys.stderr.isatty():
            with redirect_stdout(sys.stderr):
                distributed.progress(future)  # type: ignore[no-untyped-call]
        outcome = future.result()
    return outcome.unwrap()  # type: ignore[no-any-return]


def _connect(address: str, shards: int) -> Any:
    from dask.system import CPU_COUNT
    from distributed import Client

    if address == "local":
        return Client(  # type: ignore[no-untyped-call]
            n_workers=min(shards, CPU_COUNT),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        )
    try:
        return Client(address)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise FileError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    except ValueError as error:
        raise SpecError(
            f"--scheduler takes 'local' or an address like tcp://host:8786: {error}"
        ) from None
