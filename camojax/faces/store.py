"""The cache of prepared faces: one SQLite file, which several runs can use at once."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from camojax.errors import InputError
from camojax.files.locations import cache_folder

LOCK_SECONDS = 120


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def __contains__(self, key: str) -> bool:
        return self._database.execute("SELECT 1 FROM faces WHERE key = ?", (key,)).fetchone() is not None

    def __getitem__(self, key: str) -> bytes | str:
        return self._database.execute("SELECT value FROM faces WHERE key = ?", (key,)).fetchone()[0]

    def put(self, values: Mapping[str, bytes | str]) -> None:
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO faces VALUES (?, ?)", values.items())


@contextmanager
def open_store() -> Iterator[Store]:
    path = cache_folder("faces") / "faces.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as database:
            database.execute("PRAGMA page_size = 16384")
            database.execute("CREATE TABLE IF NOT EXISTS faces (key TEXT PRIMARY KEY, value)")
            yield Store(database)
    except sqlite3.DatabaseError as error:
        raise InputError(f"The cache {path} failed ({error}): check the disk, or delete that file.") from None
