"""Embeddings of unpainted faces, computed once for each model and kept in the user's private cache."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from camojax.console import progress
from camojax.errors import InputError
from camojax.faces.collection import Faces
from camojax.files.hashing import hash_values
from camojax.files.locations import cache_folder
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Embeddings, Indices

BATCH = 256  # faces handed to a model at once
LOCK_SECONDS = 60


class CleanEmbeddings:
    """One SQLite file for each model, so two runs can share it and a killed one loses a batch at most."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._known: dict[str, np.ndarray] = {}  # by the crop's digest
        self._path = cache_folder("embeddings") / f"{hash_values(recogniser.digest)}.sqlite"

    def missing(self, faces: Faces, indices: Indices) -> list[int]:
        """The faces that have yet to go through the model, one for each distinct crop."""
        wanted = {faces.digests[i]: i for i in indices.tolist() if faces.digests[i] not in self._known}
        if wanted:
            with self._database() as database:
                for digest in wanted:
                    for (vector,) in database.execute("SELECT vector FROM crops WHERE digest = ?", [digest]):
                        self._known[digest] = np.frombuffer(vector, np.float32)
        return [index for digest, index in wanted.items() if digest not in self._known]

    def __call__(self, faces: Faces, indices: Indices) -> Embeddings:
        if missing := self.missing(faces, indices):
            with progress(f"Unpainted faces through {self._recogniser.name}", len(missing)) as advance:
                for start in range(0, len(missing), BATCH):
                    batch = missing[start : start + BATCH]
                    self._embed(faces, batch)
                    advance(len(batch))
        return np.array([self._known[faces.digests[index]] for index in indices.tolist()])

    def _embed(self, faces: Faces, batch: list[int]) -> None:
        vectors = np.asarray(self._recogniser.embed(faces.crops[batch]), np.float32)
        fresh = {faces.digests[index]: vector for index, vector in zip(batch, vectors, strict=True)}
        self._known |= fresh
        with self._database() as database:
            rows = [(digest, vector.tobytes()) for digest, vector in fresh.items()]
            database.executemany("INSERT OR IGNORE INTO crops VALUES (?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=LOCK_SECONDS)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS crops (digest TEXT PRIMARY KEY, vector BLOB)")
                with database:
                    yield database
        except sqlite3.Error as error:
            raise InputError(
                f"The cache file {self._path} cannot be used ({error}): delete it, or set CAMOJAX_CACHE "
                "to a folder with room."
            ) from None
