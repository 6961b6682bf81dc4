"""Works out what the search's painter needs of each face, once: it is kept in the user's private cache."""

from collections.abc import Callable

import numpy as np

from camojax.faces.collection import Faces
from camojax.faces.detection.masks import paintable_masks
from camojax.faces.detection.mesh import load_mean_face
from camojax.faces.exposure import measure_exposure
from camojax.faces.parallel import map_in_batches
from camojax.files.hashing import hash_values
from camojax.files.store import open_store
from camojax.painting.surface import Surface, flat_uv, split_light, wrap_uv
from camojax.types import CROP, Indices, Masks

VERSION = 1  # part of the cache's keys: raise it when a change alters surfaces or paintable masks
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

    def surface(index: int) -> bytes:
        crop, mask, mesh = _inputs(faces, index)
        uv = flat_uv() if mesh is None or mean_face is None else wrap_uv(mesh, *mean_face)
        exposure = measure_exposure(crop, mask, mesh)
        light = split_light(crop, exposure.lit_skin)
        return np.array(
            (uv.transpose(2, 0, 1), light, exposure.white, exposure.colourfulness), _RECORD
        ).tobytes()

    records = np.frombuffer(_cached("surfaces", "Wrapping faces", surface, faces, indices), _RECORD)
    return Surface(*(records[field].copy() for field in Surface._fields))


def cached_paintable_masks(faces: Faces, indices: Indices) -> Masks:
    """Returns `paintable_masks`, which take milliseconds a face to work out."""

    def mask(index: int) -> bytes:
        return paintable_masks(faces, np.array([index])).tobytes()

    found = _cached(f"paintable-{faces.mask_kind}", "Finding bare skin", mask, faces, indices)
    return np.frombuffer(found, np.uint8).reshape(-1, CROP, CROP).copy()


def _inputs(faces: Faces, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    return faces.crops[index], faces.masks[index], None if faces.meshes is None else faces.meshes[index]


def _cached(name: str, label: str, work: Callable[[int], bytes], faces: Faces, indices: Indices) -> bytes:
    """Joins each face's bytes from the store `name`, and first works out those that it lacks."""
    keys = [hash_values(VERSION, *_inputs(faces, index)) for index in indices.tolist()]
    with open_store("faces", name) as store:
        jobs = {key: index for key, index in zip(keys, indices.tolist(), strict=True) if key not in store}
        for batch in map_in_batches(label, work, jobs):
            store.put(batch)
        return b"".join(map(store.get, keys))
