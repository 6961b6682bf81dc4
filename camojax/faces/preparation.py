"""Turns photo files into crops, meshes and masks, on all cores and through the cache."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from camojax.errors import InputError, require_choice
from camojax.faces.alignment import Photo, drift, zoom_of
from camojax.faces.collection import Faces
from camojax.faces.detection.detectors import YUNET, Aligned, Detector, YuNet, align_photo
from camojax.faces.detection.masks import (
    Mask,
    drawn_mask,
    mesh_mask,
    paintable_mask,
    place_drawn_mask,
    read_mask,
)
from camojax.faces.detection.mesh import MESH_MODEL, Mesh, MeshFinder, move_mesh
from camojax.faces.detection.onnx_models import Parser, load_onnx_detector, load_parser, split_parser
from camojax.faces.folders import png_names
from camojax.faces.parallel import map_in_batches
from camojax.faces.photos import UnusablePhoto, photo_size, read_photo
from camojax.faces.portraits import ALIGNED_LIKENESS, likeness
from camojax.files.downloads import fetch, find_on_disk
from camojax.files.hashing import hash_file, hash_values
from camojax.files.locations import user_path
from camojax.files.store import open_store
from camojax.types import CROP

VERSION = 7  # part of the cache's keys: raise it when a change alters crops, meshes or masks
NO_FACE = "no face was found"
WORKING_SIDE = 1600  # larger photos are decoded at a fraction of their size
_CROP_TOLERANCE = 14  # pixels by which detectors differ on the crop of a turned head

RECORD = np.dtype(
    [
        ("mesh", np.float32, (468, 3)),
        ("transform", np.float64, (3, 3)),
        ("crop", np.uint8, (CROP, CROP, 3)),
        ("mask", np.uint8, (CROP, CROP)),
        ("digest", "S64"),
    ]
)

_SAMPLE = 24  # photos that decide whether a set holds aligned crops


@dataclass(frozen=True)
class Preparation:
    """How photos become crops and masks. Each field is the flag of that name."""

    detector: str | Path | None = None  # a RetinaFace or SCRFD ONNX file, in place of YuNet
    parser: str | None = None  # "bisenet=file.onnx" or "segformer=file.onnx"
    masks: str | Path | None = None  # a folder of masks made elsewhere
    skin: str | None = None  # "mesh" or "drawn"
    aligned: bool = False  # take every 112 x 112 picture as a crop, unchecked

    def __post_init__(self) -> None:
        given = [f"--{flag}" for flag in ("parser", "masks", "skin") if getattr(self, flag) is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each say where masks come from: give one.")
        if self.skin is not None:
            require_choice("skin", self.skin, ("mesh", "drawn"))
        if self.masks is not None and not user_path(self.masks).is_dir():
            raise InputError(f"--masks {self.masks} is not a folder: check the path.")
        if self.detector is not None and not user_path(self.detector).is_file():
            raise InputError(f"--detector {self.detector} is not a file: give a RetinaFace or SCRFD model.")
        if self.parser is not None:
            split_parser(self.parser)


def load_detector(file: str | Path | None = None) -> Detector:
    """Loads YuNet, or the RetinaFace or SCRFD in an ONNX file."""
    return YuNet() if file is None else load_onnx_detector(user_path(file))


class FacePreprocessor:
    """Prepares single photos. A sample decides whether they are aligned crops, which need no download."""

    def __init__(self, preparation: Preparation, sample: Sequence[Path]) -> None:
        self._preparation = preparation
        sizes = {path: size for path in sample if (size := photo_size(path))}
        scores = [_likeness(path) for path, size in sizes.items() if size == (CROP, CROP)]
        doubtful, typical = np.quantile(scores or [0], [0.1, 0.5])
        self._has_crops = preparation.aligned or bool(typical >= ALIGNED_LIKENESS)
        sure = preparation.aligned or (self._has_crops and doubtful >= ALIGNED_LIKENESS / 2)
        self._mostly_photos = bool(sizes) and not (sure and 2 * len(scores) > len(sizes))

        detector = user_path(preparation.detector) if preparation.detector else None
        if detector is None and self._mostly_photos:
            small = " If these pictures are aligned crops, pass --aligned." if scores else ""
            fetch(YUNET, small)
        self._checks_crops = not preparation.aligned and bool(detector or find_on_disk(YUNET))

        kind = "parser" if preparation.parser else "files" if preparation.masks else preparation.skin
        if kind == "mesh" or (kind is None and self._mostly_photos):
            fetch(MESH_MODEL, " --skin drawn needs no mesh.")
        self.mesh_model = None if kind == "drawn" else find_on_disk(MESH_MODEL)
        self.mask_kind = kind or ("mesh" if self.mesh_model else "drawn")

        parser_kind, parser_file = split_parser(preparation.parser) if preparation.parser else (None, None)
        self.digest = hash_values(
            VERSION,
            (self._has_crops, self._checks_crops, bool(self.mesh_model)),
            (self.mask_kind, parser_kind),
            [file and hash_file(file) for file in (detector, parser_file)],
        )[:16]
        self._lock = threading.Lock()
        self._detector: Detector | InputError | None = None
        self._parser: Parser | None = None
        self._find_mesh = MeshFinder() if self.mesh_model else None
        self._drawn = drawn_mask()

    def prepare(self, path: Path, mask_file: Path | None) -> bytes | str:
        """Returns the bytes of the photo's `RECORD`, or the reason why it cannot be used."""
        try:
            photo, aligned = self.align(path)
        except UnusablePhoto as error:
            return error.reason
        record = np.zeros((), RECORD)
        record["crop"], record["digest"] = aligned.crop, hash_values(aligned.crop)
        record["transform"] = aligned.transform
        if self._find_mesh:
            record["mesh"] = self._find_mesh(aligned.crop)
        if mask_file:
            try:
                record["mask"] = read_mask(mask_file)
            except UnusablePhoto as error:
                return f"its mask {mask_file} cannot be used ({error.reason})"
        else:
            record["mask"] = self.mask_of(photo, aligned, record["mesh"] if self._find_mesh else None)
        return record.tobytes() if record["mask"].any() else "no skin was found"

    def mask_of(self, photo: Photo, aligned: Aligned, mesh: Mesh | None) -> UInt8[np.ndarray, "112 112"]:
        """Returns the crop's skin mask: the parser's, the mesh's or the drawn one."""
        if parser := self._load_parser():
            return parser(photo, aligned.transform)
        return self._drawn if mesh is None else mesh_mask(mesh)

    def skin_in(self, photo: Photo, aligned: Aligned) -> Mask:
        """Returns where paint may go in the whole photo, from the mesh's mask or else the drawn one."""
        back, shape, mesh = np.linalg.inv(aligned.transform), photo.shape[:2], self.mesh_of(aligned)
        mask = place_drawn_mask(back, shape) if mesh is None else mesh_mask(move_mesh(mesh, back), shape)
        soft = cv2.blur(mask, (int(zoom_of(back)) | 1,) * 2)  # as a crop's edges are
        return paintable_mask(soft, mesh, back, photo)

    def mesh_of(self, aligned: Aligned) -> Mesh | None:
        """Returns the face's mesh in crop pixels, or None if there is no mesh model."""
        return self._find_mesh(aligned.crop) if self._find_mesh else None

    def align(self, path: Path, least_side: int | None = WORKING_SIDE) -> tuple[Photo, Aligned]:
        """Returns the photo (whole without `least_side`) and its central face. Raises `UnusablePhoto`."""
        photo = read_photo(path, least_side)
        unchanged = photo, Aligned(photo, np.eye(3))
        may_be_crop = self._has_crops and photo.shape[:2] == (CROP, CROP)
        if may_be_crop:
            if (photo == photo[0, 0]).all():
                raise UnusablePhoto(path, NO_FACE)
            if not self._checks_crops or likeness(photo) >= ALIGNED_LIKENESS:
                return unchanged
        detector = self.detector_for(path)
        aligned = align_photo(photo, detector)
        if aligned is None:
            raise UnusablePhoto(path, NO_FACE)
        if may_be_crop and drift(aligned.transform, np.eye(3)) < _CROP_TOLERANCE:
            return unchanged
        if zoom_of(aligned.transform) > 1 and max(photo_size(path) or [0]) > max(photo.shape):
            # A small face in a large photo needs the pixels that were left out.
            whole = read_photo(path)
            if sharper := align_photo(whole, detector):
                return whole, sharper
        return photo, aligned

    def detector_for(self, path: Path) -> Detector:
        """Returns the detector, which is loaded at its first use. If that fails, the error names `path`."""
        with self._lock:
            if self._detector is None:
                try:
                    self._detector = load_detector(self._preparation.detector)
                except InputError as error:
                    self._detector = error
        if not isinstance(self._detector, InputError):
            return self._detector
        if self._preparation.detector or self._mostly_photos:
            raise self._detector
        raise UnusablePhoto(path, "it is not an aligned crop, and the detector could not be downloaded")

    def _load_parser(self) -> Parser | None:
        with self._lock:
            if self._parser is None and self._preparation.parser:
                self._parser = load_parser(self._preparation.parser)
        return self._parser


def _likeness(path: Path) -> float:
    try:
        return likeness(read_photo(path))
    except UnusablePhoto:
        return ALIGNED_LIKENESS  # a damaged file is evidence of neither kind


def prepare_files(
    paths: Sequence[Path],
    preparation: Preparation = Preparation(),
    *,
    names: Sequence[str] | None = None,
    people: Sequence[Hashable] | None = None,
) -> Faces:
    """Prepares the usable photos, in order. The others are in `skipped`, with reasons such as `NO_FACE`.

    A photo's mask in `preparation.masks` has the photo's name. Equal labels in `people` mean one person.
    """
    names = [str(path) for path in paths] if names is None else names
    masks: Sequence[Path | None] = [None] * len(paths)
    if preparation.masks:
        masks = [user_path(preparation.masks) / name.lstrip("/") for name in png_names(names)]
    contents = [_hash_files(photo, mask) for photo, mask in zip(paths, masks, strict=True)]
    preprocessor = make_preprocessor(paths, preparation, contents)
    keys = [preprocessor.digest + content for content in contents]

    # Filled in place, so that each face is in memory once.
    fields = ["crop", "mask", "digest", "transform", *(["mesh"] if preprocessor.mesh_model else [])]
    columns = {field: np.empty(len(keys), RECORD[field]) for field in fields}
    kept: list[int] = []
    skipped: dict[str, str] = {}
    with open_store("faces", "faces") as store:
        todo = {key: (paths[index], masks[index]) for index, key in enumerate(keys) if key not in store}
        # Other failures are cheap to find again, and their cause may pass.
        passing: dict[str, str] = {}
        for batch in map_in_batches("Preparing faces", lambda job: preprocessor.prepare(*job), todo):
            passing |= {key: why for key, why in batch.items() if isinstance(why, str) and why != NO_FACE}
            store.put({key: value for key, value in batch.items() if key not in passing})
        for index, key in enumerate(keys):
            value = passing.get(key) or store.get(key)
            if isinstance(value, str):
                skipped[names[index]] = value
                continue
            record = np.frombuffer(value, RECORD)
            for field, column in columns.items():
                column[len(kept)] = record[field][0]
            kept.append(index)

    numbers: dict[Hashable, int] = {}
    labels = [None if people is None else people[index] for index in kept]
    return Faces(
        names=tuple(names[index] for index in kept),
        people=np.array([numbers.setdefault(label, len(numbers)) for label in labels], int),
        crops=columns["crop"][: len(kept)],
        masks=columns["mask"][: len(kept)],
        meshes=columns["mesh"][: len(kept)] if preprocessor.mesh_model else None,
        digests=tuple(digest.decode() for digest in columns["digest"][: len(kept)]),
        mask_kind=preprocessor.mask_kind,
        skipped=skipped,
        transforms=columns["transform"][: len(kept)],
    )


def make_preprocessor(
    paths: Sequence[Path], preparation: Preparation, contents: Sequence[str] = ()
) -> FacePreprocessor:
    """Makes a preprocessor from a sample chosen by hash, so that names and order change nothing."""
    by_content = dict(zip(contents or map(_hash_files, paths), paths, strict=True))
    return FacePreprocessor(preparation, [by_content[content] for content in sorted(by_content)[:_SAMPLE]])


def _hash_files(*paths: Path | None) -> str:
    """Hashes the files' contents. An unreadable file is hashed by its path, and is skipped later."""
    digests = []
    for path in filter(None, paths):
        try:
            digests.append(hash_file(path))
        except OSError:
            digests.append(hash_values(path))
    return "".join(digests)
