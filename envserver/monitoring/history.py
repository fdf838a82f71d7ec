"""The runs that a daemon remembers.

They are answered from memory, and a thread writes them to a file, so the broker never waits for a
lock or a disk. A user's daemons on one machine share that file. Each shows its own runs, and takes
over those of the daemons that had stopped when it started.

What is not in the file yet lies beside it, in files that the next daemon takes in if this one
cannot: the rows that the file would not take, and the copies of the open runs' meters.
"""

import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Container
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

from envserver.monitoring import history_file
from envserver.monitoring.history_file import FAILURES, Row
from envserver.monitoring.meter import read_copy
from envserver.monitoring.saved_run import SavedRun, brought_up_to_date

log = logging.getLogger(__name__)

MOST_RUNS = 1000
_RETRY_SECONDS = 1.0
_REST_PER_WORK = 20
_CLOSE_SECONDS = 10.0
_ROWS, _METER = ".runs", ".meter"


class History:
    def __init__(
        self, path: Path | None = None, owner: str = "", running: Callable[[], Container[str]] = set
    ) -> None:
        """With no path, nothing is written. `running` gives the owners that have not stopped."""
        self._owner = owner
        self._lock = threading.Lock()
        """For the next two. It is never held while a file is in use."""
        self._rows: dict[str, Row] = {}
        self._unsaved: dict[str, Row] = {}
        self._writer = None
        if path is not None:
            self._writer = _Writer(self, path, owner, running)
            self._writer.start()

    def save(self, run: SavedRun, is_open: bool) -> None:
        """An open run is saved as it would be shown if the daemon were killed now."""
        known = self._rows.get(run.summary["run"])
        revision = max(time.time_ns(), known.revision + 1 if known else 0)
        self.take(_row_of(run, self._owner, is_open, revision))
        if self._writer is not None:
            self._writer.wake.set()

    def take(self, row: Row) -> None:
        """Remember a row, unless its run has a later one. One of this daemon's is to be written."""
        with self._lock:
            if (known := self._rows.get(row.run)) and known.revision >= row.revision:
                return
            self._rows[row.run] = row
            if self._writer is not None and row.owner == self._owner:
                self._unsaved[row.run] = row
            if len(self._rows) > MOST_RUNS:
                for old in self._ended()[MOST_RUNS:]:
                    del self._rows[old.run]
                    self._unsaved.pop(old.run, None)

    def unsaved(self) -> list[Row]:
        with self._lock:
            return list(self._unsaved.values())

    def note_saved(self, rows: list[Row]) -> None:
        with self._lock:
            for row in rows:
                if self._unsaved.get(row.run) is row:
                    del self._unsaved[row.run]

    def meter_file(self, run: str) -> Path | None:
        """Where a new meter of this run is to keep its copy."""
        ending = f".{run}.{secrets.token_hex(4)}{_METER}"
        return self._writer.beside(ending) if self._writer else None

    def find(self, key: str) -> SavedRun | None:
        row = self._rows.get(key)
        return row.saved_run() if row else None

    def ended(self, skip: int, count: int) -> list[dict[str, Any]]:
        """Newest first."""
        return [json.loads(row.summary) for row in self._own_ended()[skip : skip + count]]

    def summaries(self) -> list[str]:
        """Of the same runs, in JSON."""
        return [row.summary for row in self._own_ended()]

    def ended_since(self, date: float) -> list[SavedRun]:
        return [row.saved_run() for row in self._own_ended() if row.ended >= date]

    def count_ended(self) -> int:
        return len(self._own_ended())

    def _own_ended(self) -> list[Row]:
        with self._lock:
            return [row for row in self._ended() if row.owner == self._owner]

    def _ended(self) -> list[Row]:
        ended = (row for row in self._rows.values() if not row.open)
        return sorted(ended, key=lambda row: row.ended, reverse=True)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def _row_of(run: SavedRun, owner: str, is_open: bool, revision: int) -> Row:
    key, ended = run.summary["run"], float(run.state.get("closed_at", run.summary["ended_at"]))
    summary, state = map(json.dumps, run)
    return Row(key, owner, int(is_open), ended, summary, state, revision)


class _Writer:
    """Keeps the files up to date with a History. It tries for as long as it takes."""

    def __init__(
        self, history: History, path: Path, owner: str, running: Callable[[], Container[str]]
    ) -> None:
        self._history, self._path, self._owner, self._running = history, path, owner, running
        self._prefix = f"unsaved-{path.stem}."
        self._has_read = self._failing = False
        self._set_aside: dict[str, int] = {}
        """The revision of each run in this daemon's own file of rows."""
        self._taken_in: list[Path] = []
        """Stopped daemons' files, to be deleted once what they hold has been written."""
        self.wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="envserver history", daemon=True)

    def beside(self, ending: str) -> Path:
        return self._path.with_name(f"{self._prefix}{self._owner}{ending}")

    def start(self) -> None:
        """The earlier runs are known when this returns."""
        self._catch_up()
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self.wake.set()
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        last = False
        while not last:
            self.wake.wait(_RETRY_SECONDS if self._failing else None)
            self.wake.clear()
            last, started = self._closing.is_set(), time.thread_time()
            self._catch_up()
            if not self._has_read:  # a large damaged file is slow to fail, and fails every time
                self._closing.wait(_REST_PER_WORK * (time.thread_time() - started))

    def _catch_up(self) -> None:
        try:
            if not self._has_read:
                self._read()
            if rows := self._history.unsaved():
                history_file.write(self._path, rows, MOST_RUNS)
        except FAILURES as error:
            self._on_failure(error)
            return
        self._history.note_saved(rows)
        self._delete_what_is_written(rows)
        if self._failing:
            log.info("The history in %s is up to date again", self._path)
            _delete(self.beside(_ROWS))
        self._failing, self._set_aside = False, {}

    def _read(self) -> None:
        rows, damaged = history_file.read(self._path)
        if damaged:
            log.warning("%s has damaged runs, which are left out: %d", self._path, damaged)
        self._has_read = True
        self._take_in(rows)

    def _on_failure(self, error: Exception) -> None:
        if not self._failing:
            log.warning(
                "The history of runs cannot be kept in %s (%s). Runs are kept in memory and beside "
                "that file, and are added to it as soon as it works or has been moved away.",
                *(self._path, error),
            )
            if not self._has_read:
                self._take_in(history_file.salvage(self._path))
        self._failing = True
        rows = [r for r in self._history.unsaved() if self._set_aside.get(r.run) != r.revision]
        if rows:
            with suppress(*FAILURES):
                history_file.write(self.beside(_ROWS), rows, MOST_RUNS)
                self._set_aside.update((row.run, row.revision) for row in rows)
                self._delete_what_is_written(rows)

    def _take_in(self, rows: list[Row]) -> None:
        """Take over the runs of stopped daemons, with what those left beside the file."""
        files: list[Path] = []
        with suppress(OSError):
            files = list(self._path.parent.glob(f"{escape(self._prefix)}*"))
        running = self._running()
        meters: dict[str, list[Path]] = {}
        for file in files:
            owner, _, rest = file.name.removeprefix(self._prefix).partition(".")
            stopped = owner != self._owner and owner not in running
            if file.suffix == _ROWS:
                rows = rows + self._rows_in(file, stopped)
            elif file.suffix == _METER and stopped:
                meters.setdefault(rest.partition(".")[0], []).append(file)
        for row in {row.run: row for row in sorted(rows, key=lambda row: row.revision)}.values():
            if row.owner != self._owner and row.owner not in running:
                row = self._taken_over(row, meters.get(row.run, []))
            self._history.take(row)
        if self._has_read:  # or else their runs may be among those that could not be read
            self._taken_in += (file for theirs in meters.values() for file in theirs)

    def _rows_in(self, file: Path, stopped: bool) -> list[Row]:
        if stopped:
            with suppress(*FAILURES):
                rows = history_file.read(file)[0]
                self._taken_in.append(file)
                return rows
        return history_file.salvage(file)

    def _taken_over(self, row: Row, meters: list[Path]) -> Row:
        readings, date = {}, 0.0
        for file in meters:
            with suppress(OSError):
                if reading := read_copy(file):
                    readings[file.name], date = reading, max(date, file.stat().st_mtime)
        if not readings:
            return row._replace(owner=self._owner, open=0, revision=row.revision + 1)
        run = brought_up_to_date(row.saved_run(), readings, date)
        return _row_of(run, self._owner, False, row.revision + 1)

    def _delete_what_is_written(self, rows: list[Row]) -> None:
        while self._taken_in:
            _delete(self._taken_in.pop())
        for row in rows:
            if not row.open and _METER in row.state:
                for name in row.saved_run().state.get("meters", ()):
                    _delete(self._path.with_name(name))


def _delete(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
