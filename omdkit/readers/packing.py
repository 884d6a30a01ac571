"""Compressed files, told by their first bytes, and folders of parts."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from omdkit.errors import DataError, OmdkitError, file_errors


def _by_arrow(codec: str) -> Any:
    def opened(raw: Any) -> Any:
        import pyarrow as pa

        return io.BufferedReader(pa.CompressedInputStream(raw, codec))

    return opened


def _only_member(raw: Any) -> Any:
    if not raw.seekable():
        raise DataError("a zip keeps its contents' list at the end, so it must be a file")
    archive = zipfile.ZipFile(raw)
    names = [name for name in archive.namelist() if name[-1] != "/" and _is_data(PurePath(name))]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise DataError("it is a workbook; save the sheet as CSV")
    if len(names) != 1:
        raise DataError(f"it is a zip of {len(names)} files; unpack it and name those to read")
    return archive.open(names[0])


_PACKINGS = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": ("bzip2", bz2.open),
    rb"\xfd7zXZ": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd": ("zstd", _by_arrow("zstd")),
    rb"\x04\x22\x4d\x18": ("lz4", _by_arrow("lz4")),
    rb"PK\x03\x04": ("zip", _only_member),
}
_DAMAGE = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def unpacked(raw: Any, name: str) -> Iterator[tuple[Any, str]]:
    """The content, and the suffix of its own name."""
    start = raw.peek(10)
    packing, opened = next((v for k, v in _PACKINGS.items() if re.match(k, start)), ("", None))
    if opened is None:
        yield raw, _suffix(name)
        return
    try:
        try:
            stream = opened(raw)
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
        with stream:
            yield stream, _suffix(stream.name if packing == "zip" else name)
    except _DAMAGE as error:
        if isinstance(error, OmdkitError):
            raise
        raise DataError(f"{name}: the {packing} data is cut or damaged: {error}") from None


def _suffix(name: str) -> str:
    return PurePath(re.sub(r"\.(gz|bz2|xz|zst|lz4)$", "", name.lower())).suffix


class Part(NamedTuple):
    path: str
    keys: Mapping[str, Any] = {}
    """The columns that its folders' names give, as in year=2024."""


def _is_data(path: PurePath) -> bool:
    """Spark, Dask and file managers keep their own notes under such names."""
    return not any(name.startswith(("_", ".")) for name in path.parts)


def parts_of(path: str) -> list[Part]:
    """A file is its own one part. A folder's come in the order of their names, 2 before 10."""
    if not (folder := Path(path)).is_dir():
        return [Part(path)]
    with file_errors("read", path):
        files = [f for f in folder.rglob("*") if f.is_file() and _is_data(f.relative_to(folder))]
    if not files:
        raise DataError(f"{path} is a folder with no data files")
    names = sorted(map(str, files), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    if not any("=" in str(file.parent.relative_to(folder)) for file in files):
        return [Part(name) for name in names]
    import pyarrow as pa
    from pyarrow import dataset

    try:
        found = dataset.dataset(names, partitioning="hive", partition_base_dir=str(folder))
        columns = found.partitioning.schema.names
        keys = [
            dataset.get_partition_keys(own.partition_expression) for own in found.get_fragments()
        ]
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{path} has key=value folders, which need Parquet files: {error}"
        ) from None
    kinds = found.partitioning.schema.types
    return [
        Part(name, {c: pa.scalar(own.get(c), kind) for c, kind in zip(columns, kinds, strict=True)})
        for name, own in zip(names, keys, strict=True)
    ]
