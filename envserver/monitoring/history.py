"""The runs that a daemon remembers, in SQLite.

A user's daemons on one machine share a file. Each sees its own runs, and takes over those of the
daemons that had stopped when it started.
"""

import json
import logging
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

log = logging.getLogger(__name__)

MOST_RUNS = 1000
_LOCK_SECONDS = 2.0
_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    run TEXT PRIMARY KEY, owner TEXT NOT NULL, open INTEGER NOT NULL, ended REAL NOT NULL,
    summary TEXT NOT NULL, state TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS runs_by_end ON runs (ended, owner, open);
"""


class SavedRun(NamedTuple):
    summary: dict[str, Any]
    """Its entry under `ended` in the status document."""
    state: dict[str, Any]
    """What it takes to draw its charts, and to go on with it."""


class History:
    """If the file fails, this warns once and keeps the runs from then on in memory."""

    def __init__(
        self, path: Path | None = None, owner: str = "", alive: Callable[[str], bool] = bool
    ) -> None:
        """With no path, nothing is written. `alive` tells whether another owner is running."""
        self._path, self._owner = path, owner
        self._database = _in_memory()
        if path is not None:
            try:
                self._database = _open(path)
            except (OSError, sqlite3.Error) as error:
                self._give_up(error)
        for (other,) in self._execute("SELECT DISTINCT owner FROM runs"):
            if other == owner or not alive(other):
                self._execute("UPDATE runs SET owner = ?, open = 0 WHERE owner = ?", owner, other)

    def _execute(self, statement: str, *parameters: object) -> list[Any]:
        try:
            return self._database.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            self._give_up(error)
            return self._database.execute(statement, parameters).fetchall()

    def _give_up(self, error: Exception) -> None:
        log.warning(
            "The history of runs cannot be kept in %s (%s). It will last until the daemon stops.",
            self._path,
            error,
        )
        self._database.close()
        self._database = _in_memory()

    def save(self, run: SavedRun, is_open: bool) -> None:
        """An open run is saved as it would be shown if the daemon were killed now."""
        key, ended = run.summary["run"], run.summary["ended_at"]
        row = key, self._owner, is_open, ended, *map(json.dumps, run)
        self._execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", *row)
        if not is_open:
            self._execute(
                "DELETE FROM runs WHERE rowid IN "
                "(SELECT rowid FROM runs WHERE NOT open ORDER BY ended DESC LIMIT -1 OFFSET ?)",
                MOST_RUNS,
            )

    def find(self, key: str) -> SavedRun | None:
        rows = self._execute("SELECT summary, state FROM runs WHERE run = ?", key)
        return SavedRun(*map(json.loads, rows[0])) if rows else None

    def ended(self, skip: int, count: int) -> list[dict[str, Any]]:
        """Newest first."""
        rows = self._execute(
            "SELECT summary FROM runs WHERE owner = ? AND NOT open "
            "ORDER BY ended DESC LIMIT ? OFFSET ?",
            *(self._owner, count, skip),
        )
        return [json.loads(summary) for (summary,) in rows]

    def count_ended(self) -> int:
        rows = self._execute("SELECT count(*) FROM runs WHERE owner = ? AND NOT open", self._owner)
        return int(rows[0][0])

    def close(self) -> None:
        self._database.close()


def _in_memory() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.executescript(_SCHEMA)
    return database


def _open(path: Path) -> sqlite3.Connection:
    """With a write-ahead log, a write does not wait for the disk."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    database = sqlite3.connect(path, _LOCK_SECONDS, isolation_level=None)
    try:
        database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_SCHEMA}")
    except sqlite3.Error:
        database.close()
        raise
    return database
