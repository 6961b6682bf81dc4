import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from camojax.errors import InputError
from camojax.faces import loading
from camojax.faces.detection.masks import drawn_mask
from camojax.faces.loading import Preparation, load_faces
from camojax.faces.photos import read_photo
from camojax.faces.portraits import vary_portraits
from camojax.faces.preparation import NO_FACE, FacePreprocessor
from camojax.files.locations import cache_folder

CROPS = Preparation(aligned=True)


@pytest.fixture
def crops(tmp_path, save):
    faces = vary_portraits(count=6)
    for name, crop in zip(faces.names, faces.crops, strict=True):
        save(tmp_path / "crops" / f"{name}.png", crop)
    return tmp_path / "crops"


def shrink(photo):
    return cv2.resize(photo[:256, :256], (112, 112), interpolation=cv2.INTER_AREA)


def test_aligned_crops_need_no_download(crops, downloads):
    faces = load_faces(crops)
    assert faces.mask_kind == "drawn" and faces.meshes is None and not downloads
    assert (faces.masks == drawn_mask()).all() and np.bincount(faces.people).tolist() == [6, 6]
    assert (faces.crops == [read_photo(crops / name) for name in faces.names]).all()


def test_aligned_crops_get_meshes_when_the_model_is_on_disk(crops, request):
    drawn = load_faces(crops)
    request.getfixturevalue("assets")
    faces = load_faces(crops)
    assert faces.mask_kind == "mesh" and faces.meshes.shape == (12, 468, 3) and faces.digests == drawn.digests
    assert len({mask.tobytes() for mask in faces.masks}) == 12
    assert (load_faces(crops, Preparation(skin="drawn")).masks == drawn.masks).all()


def test_a_stray_photo_does_not_stop_crops_offline(crops, save, collins):
    save(crops / "cover.jpg", collins)
    assert "could not be downloaded" in load_faces(crops).skipped["cover.jpg"]


def test_small_photos_are_not_taken_for_crops(tmp_path, save, collins, hopper, request):
    for name, photo in {"a.png": collins, "b.png": hopper}.items():
        save(tmp_path / name, shrink(photo))
    with pytest.raises(InputError, match=r"face_detection_yunet.*pass --aligned"):
        load_faces(tmp_path)
    request.getfixturevalue("assets")
    save(tmp_path / "c.png", collins)
    small, _, clean = (cv2.blur(crop, (9, 9)).ravel() for crop in load_faces(tmp_path).crops)
    assert np.corrcoef(small, clean)[0, 1] > 0.9


def test_a_small_photo_among_crops_is_aligned(assets, crops, save, collins):
    save(crops / "z/small.png", shrink(collins))
    faces = load_faces(crops)
    unchanged = [
        (read_photo(crops / name) == crop).all() for name, crop in zip(faces.names, faces.crops, strict=True)
    ]
    assert unchanged == [True] * 12 + [False]


@pytest.mark.parametrize("kind", ["aligned", "photos"])
def test_lfw_at_the_size_of_crops(data, tmp_path, save, kind, downloads):
    for path in sorted((data / "lfw" / kind).glob("C[a-e]*/*.jpg"))[:40]:
        save(tmp_path / path.name, shrink(read_photo(path)))
    if kind == "aligned":
        assert len(load_faces(tmp_path).names) == 40 and not downloads
    else:
        with pytest.raises(InputError, match="face_detection_yunet"):
            load_faces(tmp_path)


def test_formats_names_and_litter(assets, tmp_path, save, collins):
    inner = tmp_path / "lfw" / "lfw"
    names = [
        "Zoë Ó/a.JPG",
        "Zoë Ó/b 2.jpeg",
        *(f"山田/{s}.{s}" for s in ("avif", "bmp", "heic", "tiff", "webp")),
    ]
    for name in names:
        save(inner / name, collins, **({} if name.endswith("tiff") else {"quality": 90}))
    save(inner / "山田/z.jpg", collins, "PNG")
    for litter in (
        "lfw/.DS_Store",
        "lfw/lfw/山田/._z.jpg",
        "lfw/lfw/Thumbs.db",
        "__MACOSX/a.jpg",
        "notes.txt",
    ):
        (tmp_path / litter).parent.mkdir(exist_ok=True)
        (tmp_path / litter).write_bytes(b"\0\5\26\7")
    (inner / "山田/loop").symlink_to(inner)
    faces = load_faces(tmp_path)
    assert faces.names == tuple(f"lfw/lfw/{name}" for name in [*names, "山田/z.jpg"]) and not faces.skipped
    assert faces.people.tolist() == [0] * 2 + [1] * 6
    assert abs(faces.crops / 1 - faces.crops[-1]).mean(axis=(1, 2, 3)).max() < 8


def test_unusable_photos_are_listed_and_the_rest_go_on(assets, tmp_path, save, collins, capsys):
    whole = save(tmp_path / "good.jpg", collins).read_bytes()
    save(tmp_path / "wall.jpg", np.full_like(collins, 200))
    (tmp_path / "empty.jpg").write_bytes(b"")
    (tmp_path / "half.jpg").write_bytes(whole[: len(whole) // 2])
    faces = load_faces(tmp_path)
    assert faces.names == ("good.jpg",) and len(faces.crops) == len(faces.masks) == len(faces.meshes) == 1
    assert faces.skipped == {
        "empty.jpg": "the file is empty",
        "half.jpg": "the file is cut off or damaged",
        "wall.jpg": NO_FACE,
    }
    assert "Skipped wall.jpg: no face" in capsys.readouterr().err


def test_nothing_usable_is_refused_before_any_download(tmp_path, downloads, monkeypatch):
    with pytest.raises(InputError, match="not a folder"):
        load_faces(tmp_path / "missing")
    with pytest.raises(InputError, match="holds no photos"):
        load_faces(tmp_path)
    (tmp_path / "a.jpg").write_text("text")
    with pytest.raises(InputError, match=r"no usable photo.*a\.jpg: it is not a picture"):
        load_faces(tmp_path)
    monkeypatch.setattr(loading, "MAX_PHOTOS", 0)
    with pytest.raises(InputError, match="more than 0 photos"):
        load_faces(tmp_path)
    assert not downloads


def test_masks_from_a_folder(tmp_path, write_crops, save):
    write_crops(tmp_path, ["me/a.jpg", "me/b.jpg"])
    (tmp_path / "skin").mkdir()
    preparation = Preparation(masks=tmp_path / "skin", aligned=True)
    for mask in (drawn_mask(), 255 - drawn_mask()):
        save(tmp_path / "skin/me/a.png", mask)
        faces = load_faces(tmp_path, preparation)
        assert faces.mask_kind == "files" and faces.names == ("me/a.jpg",) and (faces.masks == mask).all()
    assert "b.png cannot be used (no such file" in faces.skipped["me/b.jpg"]
    with pytest.raises(InputError, match="--masks and --skin"):
        Preparation(masks=tmp_path, skin="drawn")


def test_the_cache_goes_by_content(tmp_path, write_crops, monkeypatch):
    first = load_faces(write_crops(tmp_path / "one", ["a.png", "b.png"]), CROPS)
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    before = (tmp_path / "two/b.png").stat()
    shutil.copy(write_crops(tmp_path, ["c.png"]) / "c.png", tmp_path / "two/b.png")
    os.utime(tmp_path / "two/b.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    prepared, prepare = [], FacePreprocessor.prepare
    monkeypatch.setattr(
        FacePreprocessor, "prepare", lambda *args: prepared.append(args[1].name) or prepare(*args)
    )
    second = load_faces(tmp_path / "two", CROPS)
    assert prepared == ["b.png"]
    assert second.digests[0] == first.digests[0] and second.digests[1] != first.digests[1]


def test_the_cache_is_private_and_serves_several_runs_at_once(tmp_path, write_crops):
    write_crops(tmp_path, [f"{n}.png" for n in range(150)])
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: load_faces(tmp_path, CROPS).digests, range(3)))
    assert len(set(results)) == 1 and len(set(results[0])) == 150
    assert stat.S_IMODE(cache_folder("faces").stat().st_mode) == 0o700
    (cache_folder("faces") / "faces.sqlite").write_bytes(b"damaged" * 1000)
    with pytest.raises(InputError, match="delete that file"):
        load_faces(tmp_path, CROPS)
