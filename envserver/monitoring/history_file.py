"""The history's SQLite file: its schema, and reading and writing its rows.

Each call has a connection of its own, so it holds no lock afterwards, and finds a file that has
been replaced. Each may wait for a lock or a disk.
"""

import json
import os
import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from envserver.monitoring.first_schema import has_the_first_shape
from envserver.monitoring.saved_run import SavedRun

FAILURES = OSError, sqlite3.Error, UnicodeError  # SQLite's message may quote a damaged schema
VERSION = 1
"""Of the schema, in SQLite's `user_version`. The first schema has 0 there."""

_LOCK_SECONDS = 2.0
_FIRST_COLUMNS = "run, owner, open, ended, summary, state"
_FIRST_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    run TEXT PRIMARY KEY, owner TEXT NOT NULL, open INTEGER NOT NULL, ended REAL NOT NULL,
    summary TEXT NOT NULL, state TEXT NOT NULL
)"""
_FIRST_OWNER = re.compile(r"\d+ -?\d+\.\d+")  # a pid, and when that process started


class Row(NamedTuple):
    run: str
    owner: str
    """The id of the daemon that shows it."""
    open: int
    ended: float
    summary: str
    state: str
    revision: int
    """When it was saved, in nanoseconds. Of two rows for one run, the later counts."""

    def checksum(self) -> int:
        return zlib.crc32("\n".join(map(str, self)).encode())

    def saved_run(self) -> SavedRun:
        return SavedRun(json.loads(self.summary), json.loads(self.state))


def read(path: Path) -> tuple[list[Row], int]:
    """The sound rows, and how many are damaged. The file is made or migrated if need be."""
    with _opened(path) as database:
        rows = list(_rows(database))
    return [row for row in rows if row], rows.count(None)


def salvage(path: Path) -> list[Row]:
    """The sound rows that can be had at once from a locked, damaged or unwritable file.

    `immutable` ignores locks. That is safe here, since a row that is half written fails its check.
    Reading from both ends gets round a damaged page.
    """
    found: dict[str, Row] = {}
    for mode, order in (("mode=ro", "ASC"), ("immutable=1", "ASC"), ("immutable=1", "DESC")):
        uri = f"{path.absolute().as_uri()}?{mode}"
        with suppress(*FAILURES), closing(sqlite3.connect(uri, 0, uri=True)) as database:
            for row in filter(None, _rows(database, order)):
                found.setdefault(row.run, row)
            break
    return list(found.values())


def write(path: Path, rows: Iterable[Row], most_runs: int) -> None:
    """Store all of the rows or none, and keep only the newest ended runs."""
    with _opened(path) as database:
        database.execute("BEGIN IMMEDIATE")
        for row in rows:
            later = "SELECT 1 FROM runs WHERE run = ? AND revision > ?"
            if not database.execute(later, (row.run, row.revision)).fetchall():
                columns = *row, row.checksum()
                database.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", columns)
        database.execute(
            "DELETE FROM runs WHERE rowid IN "
            "(SELECT rowid FROM runs WHERE NOT open ORDER BY ended DESC LIMIT -1 OFFSET ?)",
            (most_runs,),
        )
        database.execute("COMMIT")


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    with closing(sqlite3.connect(path, _LOCK_SECONDS, isolation_level=None)) as database:
        version = _version(database)
        # A write-ahead log needs shared memory, which NFS lacks. Leaving that mode fails for as
        # long as a daemon of the first release has the file open, so that one is not disturbed.
        database.execute("PRAGMA journal_mode = DELETE")
        if version < VERSION:
            _migrate(database)
        yield database


def _version(database: sqlite3.Connection) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise sqlite3.NotSupportedError(
            f"a later release of envserver has written it, with schema version {version}"
        )
    return version


def _migrate(database: sqlite3.Connection) -> None:
    """From the first schema, or from nothing. A row that is damaged stays, with no checksum."""
    database.execute("BEGIN IMMEDIATE")
    if _version(database) < VERSION:  # another daemon may have been quicker
        database.execute(_FIRST_SCHEMA)
        sound = list(filter(None, _rows(database)))
        database.execute("ALTER TABLE runs ADD COLUMN revision INTEGER")
        database.execute("ALTER TABLE runs ADD COLUMN checksum INTEGER")
        database.executemany(
            "UPDATE runs SET revision = ?, checksum = ? WHERE run = ?",
            [(row.revision, row.checksum(), row.run) for row in sound],
        )
        database.execute(f"PRAGMA user_version = {VERSION}")
    database.execute("COMMIT")


def _rows(database: sqlite3.Connection, order: str = "ASC") -> Iterator[Row | None]:
    """None stands for a damaged row."""
    database.text_factory = bytes  # bad UTF-8 must cost only its own row
    first = _version(database) < VERSION
    names = _FIRST_COLUMNS if first else f"{_FIRST_COLUMNS}, revision, checksum"
    for stored in database.execute(f"SELECT {names} FROM runs ORDER BY rowid {order}"):
        try:
            columns: list[Any] = [each.decode() if type(each) is bytes else each for each in stored]
            row = _of_first_schema(columns) if first else _checked(columns)
        except (ValueError, TypeError, OverflowError, RecursionError):
            row = None
        yield row


def _checked(columns: list[Any]) -> Row | None:
    row = Row._make(columns[:-1])
    kinds = str, str, int, float, str, str, int
    return row if tuple(map(type, row)) == kinds and row.checksum() == columns[-1] else None


def _of_first_schema(columns: list[Any]) -> Row | None:
    row = Row._make([*columns, 0])
    if not (has_the_first_shape(run := row.saved_run()) and _FIRST_OWNER.fullmatch(row.owner)):
        return None
    if (row.run, row.ended) != (run.summary["run"], run.summary["ended_at"]):
        return None
    return row._replace(revision=int(row.ended * 1e9)) if row.open in (0, 1) else None
