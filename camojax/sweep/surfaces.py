"""Works out what the search's painter needs of each face, once: it is kept in the user's private cache."""

import numpy as np

from camojax.faces.collection import Faces
from camojax.faces.detection.mesh import load_mean_face
from camojax.faces.exposure import measure_exposure
from camojax.faces.parallel import map_in_batches
from camojax.files.hashing import hash_values
from camojax.files.store import open_store
from camojax.painting.surface import Surface, flat_uv, split_light, wrap_uv
from camojax.types import CROP, Indices

VERSION = 1  # part of the cache's keys: raise it when a change alters surfaces
_RECORD = np.dtype(
    [
        ("uv", np.float16, (2, CROP, CROP)),
        ("light", np.float16, (3, CROP, CROP)),
        ("white", np.float32, 3),
        ("colourfulness", np.float32),
    ]
)


def surfaces(faces: Faces, indices: Indices) -> Surface:
    """Stacks the `Surface` of each face, at 125 kB each. Without meshes, a pattern lies flat."""
    mean_face = None if faces.meshes is None else load_mean_face()

    def inputs(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return faces.crops[index], faces.masks[index], None if faces.meshes is None else faces.meshes[index]

    def surface(index: int) -> bytes:
        crop, mask, mesh = inputs(index)
        uv = flat_uv() if mesh is None or mean_face is None else wrap_uv(mesh, *mean_face)
        exposure = measure_exposure(crop, mask, mesh)
        light = split_light(crop, exposure.lit_skin)
        return np.array(
            (uv.transpose(2, 0, 1), light, exposure.white, exposure.colourfulness), _RECORD
        ).tobytes()

    keys = [hash_values(VERSION, *inputs(index)) for index in indices.tolist()]
    with open_store("faces", "surfaces") as store:
        jobs = {key: index for key, index in zip(keys, indices.tolist(), strict=True) if key not in store}
        for batch in map_in_batches("Wrapping faces", surface, jobs):
            store.put(batch)
        records = np.frombuffer(b"".join(map(store.get, keys)), _RECORD)
    return Surface(*(records[field].copy() for field in Surface._fields))
