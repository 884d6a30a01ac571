"""A forecaster's file, whose format is in docs/model-file.md."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

import omdkit
from omdkit.errors import ModelFileError
from omdkit.plugin import file_errors, replacing, reporting_damage
from omdkit_forecast.corrector import LINE
from omdkit_forecast.learner import Learner
from omdkit_forecast.opening import Opening
from omdkit_forecast.rows import Rows
from omdkit_forecast.series import Series
from omdkit_forecast.steps import Step

FORMAT, _HEADER = 1, "forecaster.json"
Path = str | os.PathLike[str]


def _table_bytes(table: Any) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def write(
    path: Path, options: Mapping[str, Any], form: Mapping[str, Any], state: Opening | Learner
) -> None:
    header: dict[str, Any] = {"format": FORMAT, "options": options, "form": form}
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        if isinstance(state, Opening):
            header["opening"] = [
                [rows.names, *(array.tolist() for array in rows[1:4])] for rows in state.parts
            ]
            for k, rows in enumerate(state.parts):
                archive.writestr(f"opening{k}.arrows", _table_bytes(rows.others))
        else:
            everyone = state.series.values()
            header |= {"step": state.step, "known": state.known, "varying": sorted(state.varying)}
            header["series"] = [
                vars(series) | {"window": series.window.size} for series in everyone
            ]
            windows = np.concatenate([series.window for series in everyone])
            archive.writestr("windows.f8", windows.astype("<f8").tobytes())
            for name, corrector in ("plain", state.plain), ("informed", state.informed):
                archive.writestr(f"{name}/model.omd", corrector.model.dumps())
                archive.writestr(f"{name}/band.omd", corrector.band.dumps())
                archive.writestr(f"{name}/waiting.f8", corrector.waiting.astype("<f8").tobytes())
        archive.writestr(_HEADER, json.dumps(header, allow_nan=False))


@contextmanager
def reading(path: Path) -> Iterator[tuple[dict[str, Any], zipfile.ZipFile]]:
    with (
        reporting_damage(path, "a forecaster"),
        file_errors("read", path),
        zipfile.ZipFile(path) as archive,
    ):
        header = json.loads(archive.read(_HEADER))
        if header["format"] > FORMAT:
            raise ModelFileError("it is from a newer release; upgrade omdkit-forecast")
        yield header, archive


def restore(state: Opening | Learner, header: Mapping[str, Any], archive: zipfile.ZipFile) -> None:
    if isinstance(state, Opening):
        for k, (names, *arrays) in enumerate(header["opening"]):
            others = pa.ipc.open_stream(archive.read(f"opening{k}.arrows")).read_all()
            instants, clocks, values = map(np.array, arrays)
            for error in state.take(Rows(names, instants, clocks, values, others)):
                raise error
        return
    windows, start = np.frombuffer(archive.read("windows.f8"), "<f8"), 0
    for fields in header["series"]:
        window = windows[start : (start := start + fields["window"])].astype(np.float64)
        step = fields["step"] and Step.from_json(*fields["step"])
        state.series[str(fields["name"])] = Series(**fields | {"window": window, "step": step})
    if start != windows.size:
        raise ValueError("its windows do not match its series")
    state.known, state.varying = header["known"], set(header["varying"])
    for name, corrector in ("plain", state.plain), ("informed", state.informed):
        corrector.model = omdkit.loads(archive.read(f"{name}/model.omd"))
        corrector.band = omdkit.loads(archive.read(f"{name}/band.omd"))
        corrector.waiting = np.frombuffer(archive.read(f"{name}/waiting.f8"), "<f8").reshape(
            -1, LINE
        )
