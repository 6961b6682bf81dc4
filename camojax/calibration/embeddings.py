"""Embeddings of unpainted faces, computed once for each model and kept in the user's private cache."""

import numpy as np

from camojax.console import progress
from camojax.faces.collection import Faces
from camojax.files.hashing import hash_values
from camojax.files.store import open_store
from camojax.program_cache import code_key
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Embeddings, Indices

BATCH = 256  # faces handed to a model at once


class CleanEmbeddings:
    """A model's embeddings of faces, by index. Runs share them, and a killed one loses a batch at most."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._known: dict[str, np.ndarray] = {}  # by the crop's digest
        self._store_name = hash_values(recogniser.cache_key, code_key())

    def missing(self, faces: Faces, indices: Indices) -> list[int]:
        """Returns the faces that have yet to go through the model, one for each distinct crop."""
        wanted = {faces.digests[i]: i for i in indices.tolist() if faces.digests[i] not in self._known}
        if wanted:
            with open_store("embeddings", self._store_name) as store:
                for digest in wanted:
                    if vector := store.get(digest):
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
        with open_store("embeddings", self._store_name) as store:
            store.put({digest: vector.tobytes() for digest, vector in fresh.items()})
