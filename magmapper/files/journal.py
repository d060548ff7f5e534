"""The SQLite file that holds a scan while it runs, because HDF5 does not survive a kill."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.errors import InputError, MagmapperError
from magmapper.files.atomic import replacing
from magmapper.files.scan_record import FORMAT_VERSION, SAMPLE, LogEntry, ScanRecord, dwell_dtype

SUFFIX = ".journal"
RESERVE_BYTES = 2**19
_SCHEMA = f"""
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE header (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE dwells (id INTEGER PRIMARY KEY, dwell BLOB NOT NULL);
    CREATE TABLE samples (id INTEGER PRIMARY KEY, samples BLOB NOT NULL);
    CREATE TABLE log (t_s REAL NOT NULL, message TEXT NOT NULL);
"""


class CannotStore(MagmapperError):
    """The disk is full or gone. What the journal held before is intact."""


def journal_path(scan: Path) -> Path:
    return scan.with_name(scan.name + SUFFIX)


class Journal:
    """The writer. When a method returns, what it was given is on the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_full = False
        """The last write fitted only because the reserve was given up."""
        with self._storing():
            self._database = sqlite3.connect(path, timeout=30)
            try:
                # With a write-ahead log, no reader can hold up the scan.
                self._database.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 64;"
                )
            except sqlite3.Error:
                self._database.close()
                raise
        with suppress(OSError):  # random bytes, which no file system can compress
            _beside(path, "-reserve").write_bytes(os.urandom(RESERVE_BYTES))

    @classmethod
    def create(cls, path: Path, record: ScanRecord, samples: Iterable[np.ndarray] = ()) -> "Journal":
        """A journal that holds `record` and the samples of each of its dwells, whole or not at all."""
        _remove_companions(path)
        try:
            with replacing(path) as draft, closing(sqlite3.connect(draft)) as database, database:
                database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_SCHEMA}")
                _write(database, record.header, zip(record.dwells, samples, strict=True), record.log)
        except sqlite3.Error as error:
            raise CannotStore(f"Cannot write {path}: {error}.") from None
        return cls(path)

    def write(
        self,
        header: Mapping[str, Any] | None = None,
        dwells: list[tuple[np.ndarray, np.ndarray]] | None = None,
        log: list[LogEntry] | None = None,
    ) -> None:
        """In one transaction: set header keys, and append dwells with their samples, and log entries."""
        with self._storing():
            try:
                with self._database:
                    _write(self._database, header or {}, dwells or [], log or [])
            except sqlite3.OperationalError:
                self.is_full = True
                _beside(self.path, "-reserve").unlink(missing_ok=True)
                with suppress(sqlite3.OperationalError):
                    self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                with self._database:
                    _write(self._database, header or {}, dwells or [], log or [])

    def samples(self) -> Iterator[np.ndarray]:
        """Those of each dwell in turn."""
        for (blob,) in self._database.execute("SELECT samples FROM samples ORDER BY id"):
            yield np.frombuffer(blob, SAMPLE)

    def close(self, *, remove: bool = False) -> None:
        self._database.close()
        # Windows cannot remove a file that is being read. It stays, and holds the same as the scan file.
        with suppress(OSError):
            _beside(self.path, "-reserve").unlink(missing_ok=True)
            if remove:
                self.path.unlink()
                _remove_companions(self.path)

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise CannotStore(f"Cannot write {self.path}: {error}. Is the disk full?") from None


def read_journal(path: Path) -> ScanRecord:
    """A snapshot, which does not disturb a writer."""
    # Without a write-ahead log there is no writer, and a plain reader would leave a log behind.
    mode = "mode=ro" if _beside(path, "-wal").exists() else "mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, timeout=10)) as database:
            database.execute("BEGIN")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}. Upgrade magmapper to read it.")
            header = {key: json.loads(value) for key, value in database.execute("SELECT * FROM header")}
            rows = b"".join(row for (row,) in database.execute("SELECT dwell FROM dwells ORDER BY id"))
            dwells = np.frombuffer(rows, dwell_dtype(len(header["coil_names"])))
            return ScanRecord(header, dwells, tuple(database.execute("SELECT * FROM log ORDER BY rowid")))
    except InputError:
        raise
    except (sqlite3.Error, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not the journal of a scan: {error}") from None


def _write(
    database: sqlite3.Connection,
    header: Mapping[str, Any],
    dwells: Iterable[tuple[np.ndarray, np.ndarray]],
    log: Iterable[LogEntry],
) -> None:
    entries = [(key, json.dumps(value)) for key, value in header.items()]
    database.executemany("INSERT OR REPLACE INTO header VALUES (?, ?)", entries)
    for dwell, samples in dwells:
        database.execute("INSERT INTO dwells (dwell) VALUES (?)", [dwell.tobytes()])
        database.execute("INSERT INTO samples (samples) VALUES (?)", [samples.tobytes()])
    database.executemany("INSERT INTO log VALUES (?, ?)", log)


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def _remove_companions(path: Path) -> None:
    for ending in ("-wal", "-shm"):
        _beside(path, ending).unlink(missing_ok=True)
