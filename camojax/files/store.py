"""Key-value stores in the private cache: one SQLite file each, which several runs can use at once."""

import sqlite3
from collections.abc import Generator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from camojax.errors import InputError
from camojax.files.locations import cache_folder, make_private

LOCK_SECONDS = 120


class Store:
    """A table of bytes or text by key. The first value stored under a key stays."""

    def __init__(self, database: sqlite3.Connection, table: str) -> None:
        self._database, self._table = database, table

    def __contains__(self, key: str) -> bool:
        return self._select("1", key) is not None

    def get(self, key: str) -> Any:
        """Returns the key's value, or None."""
        return self._select("value", key)

    def put(self, values: Mapping[str, bytes | str]) -> None:
        """Stores all of the values or, if the process is killed, none."""
        with self._database:
            self._database.executemany(f"INSERT OR IGNORE INTO {self._table} VALUES (?, ?)", values.items())

    def _select(self, column: str, key: str) -> Any:
        row = self._database.execute(f"SELECT {column} FROM {self._table} WHERE key = ?", [key]).fetchone()
        return row and row[0]


@contextmanager
def open_store(kind: str, name: str) -> Generator[Store]:
    """Opens the store `name` in the cache's folder `kind`, such as "faces" or "embeddings"."""
    path = cache_folder(kind) / f"{name}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as database:
            make_private(path)  # its journal takes the same permissions
            database.execute("PRAGMA page_size = 16384")
            database.execute(f"CREATE TABLE IF NOT EXISTS {kind} (key TEXT PRIMARY KEY, value)")
            yield Store(database, kind)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"The cache {path} failed ({error}): delete that file, or set CAMOJAX_CACHE to another disk."
        ) from None
