"""What is on disk: a snapshot of the model, and SQLite with the ids and the lessons since."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

import omdkit
from omdkit.errors import FileError
from omdkit_serve.served import Lesson

FORMAT = 1
DATABASE = "omdkit.sqlite"
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB)",
    "CREATE TABLE lessons (number INTEGER PRIMARY KEY, lesson BLOB)",
    "CREATE TABLE ids (id TEXT UNIQUE, time REAL, row BLOB, answer BLOB, ticket BLOB, y BLOB)",
    "CREATE INDEX by_time ON ids (time, ticket IS NOT NULL)",
)
_IDS_A_QUERY, _LOG_BYTES = 500, 2**25


class Known(NamedTuple):
    """What is kept under an id. All but `row`, which is a hash of x, are JSON."""

    row: bytes
    answer: bytes | None
    ticket: bytes | None
    """Until the label comes."""
    y: bytes | None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(exist_ok=True, parents=True)
            if not (path / DATABASE).exists() and any(path.glob("model-*.omd")):
                raise FileError(
                    f"it has a snapshot and no {DATABASE}; restore that, or use another"
                )
            with ExitStack() as on_failure:
                self._db = sqlite3.connect(path / DATABASE, timeout=0, isolation_level=None)
                on_failure.callback(self.close)
                self._open()
                on_failure.pop_all()
        except (sqlite3.DatabaseError, OSError) as error:
            is_locked = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            cause = "another server is using it" if is_locked else getattr(error, "strerror", None)
            raise FileError(f"cannot serve {path}: {cause or error}") from None

    def _open(self) -> None:
        # The lock that this takes lasts as long as the process, however that ends.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute(f"PRAGMA journal_size_limit = {2**24}")
        with self._transaction():
            self._check_format()
        self.facts = {name: from_json(own) for name, own in self._db.execute("SELECT * FROM facts")}
        self.last = self._one("SELECT max(number) FROM lessons") or self.facts.get("snapshot", 0)
        """The number of the last lesson."""
        self._log_bytes = int(self._one("SELECT total(length(lesson)) FROM lessons"))

    def _check_format(self) -> None:
        if (found := self._one("PRAGMA user_version")) > FORMAT:
            raise FileError(
                f"it has format {found}, and this omdkit-serve reads up to format {FORMAT}; upgrade"
            )
        if not found:
            for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                self._db.execute(statement)

    def _one(self, query: str, *values: Any) -> Any:
        return self._db.execute(query, values).fetchone()[0]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    @property
    def snapshot(self) -> Path:
        return self.path / f"model-{self.facts['snapshot']}.omd"

    def save(self, model: omdkit.Model, **facts: Any) -> None:
        """A model that has learned every lesson. Only once it is safe does the database name it."""
        path, facts = self.path / f"model-{self.last}.omd", facts | {"snapshot": self.last}
        model.save(path)
        if os.name == "posix":  # the file's name has to be on the disk too
            number = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(number)
            finally:
                os.close(number)
        with self._transaction():
            pairs = [(name, to_json(own)) for name, own in facts.items()]
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", pairs)
            self._db.execute("DELETE FROM lessons")
        self.facts, self._log_bytes = self.facts | facts, 0

    def tidy(self) -> None:
        """Remove older snapshots, and those that a kill or a full disk left unfinished."""
        for pattern in "model-[0-9]*.omd", ".model-[0-9]*.tmp":
            for path in set(self.path.glob(pattern)) - {self.snapshot}:
                path.unlink()

    def lessons(self, after: int) -> Iterator[Lesson]:
        query = "SELECT lesson FROM lessons WHERE number > ? ORDER BY number"
        return (from_json(lesson) for (lesson,) in self._db.execute(query, (after,)))

    def find(self, ids: Collection[str]) -> dict[str, Known]:
        found, left = dict[str, Known](), list(ids)
        for start in range(0, len(left), _IDS_A_QUERY):
            some = left[start : start + _IDS_A_QUERY]
            marks = ",".join("?" * len(some))
            query = f"SELECT id, row, answer, ticket, y FROM ids WHERE id IN ({marks})"
            found |= {own[0]: Known(*own[1:]) for own in self._db.execute(query, some)}
        return found

    def commit(self, lessons: Sequence[Lesson], ids: Mapping[str, Known], now: float) -> None:
        texts = list(map(to_json, lessons))
        with self._transaction():
            self._db.executemany(
                "INSERT INTO lessons VALUES (?, ?)", enumerate(texts, self.last + 1)
            )
            rows = ((id, now, *own) for id, own in ids.items())
            self._db.executemany("REPLACE INTO ids VALUES (?, ?, ?, ?, ?, ?)", rows)
        self.last += len(lessons)
        self._log_bytes += sum(map(len, texts))

    @property
    def has_long_log(self) -> bool:
        return self._log_bytes > max(_LOG_BYTES, 4 * self.snapshot.stat().st_size)

    def probe(self) -> None:
        """Raises unless there is room to write."""
        with self._transaction():
            self._db.execute("INSERT INTO lessons VALUES (-1, randomblob(65536))")
            self._db.execute("DELETE FROM lessons WHERE number = -1")

    def pending(self, before: float = float("inf")) -> int:
        query = "SELECT total(ticket IS NOT NULL) FROM ids INDEXED BY by_time WHERE time < ?"
        return int(self._one(query, before))

    def expire(self, before: float) -> int:
        """Forget older ids. Gives how many of them had no label."""
        count = self.pending(before)
        self._db.execute("DELETE FROM ids WHERE time < ?", (before,))
        return count

    @property
    def bytes_used(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return int(pages * self._one("PRAGMA page_size"))

    def close(self) -> None:
        self._db.close()
