import json
import os

import numpy as np
import pytest
from PIL import Image

from camojax import workflows
from camojax.errors import InputError
from camojax.faces.loading import Preparation, load_faces, load_split
from camojax.files.locations import cache_folder
from launch import prepare
from launch.command import run


def test_photos_become_a_folder_that_loads_without_any_model(
    assets, tmp_path, save, collins, hopper, monkeypatch
):
    photos, out = tmp_path / "photos", tmp_path / "out"
    for name, photo in {"ann/1.bmp": collins, "ann/1.jpg": collins[:, ::-1], "bé/x y.webp": hopper}.items():
        save(photos / name, photo)
    (photos / "ann/2.jpg").write_bytes(b"")
    assert run("prepare", "", prepare.FLAGS, ["--faces", str(photos), "--out", str(out)]) == 0

    crops = {"ann/1.png", "ann/1.jpg.png", "bé/x y.png"}
    written = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    others = {"contact-sheet.jpg", "prepared.json", "run.flags"}
    assert written == {*crops, *(f"masks/{name}" for name in crops), *others}
    assert json.loads((out / "prepared.json").read_text())["skipped"] == {"ann/2.jpg": "the file is empty"}
    before = load_faces(photos)
    red, _, blue = np.asarray(Image.open(out / "contact-sheet.jpg"))[4 + 75, 4 + 38]
    assert blue > red and before.crops[0, 75, 38, 2] < before.crops[0, 75, 38, 0]  # a tinted cheek

    monkeypatch.delenv("CAMOJAX_ASSETS")
    after = load_faces(out)
    assert after.mask_kind == "mesh" and not after.skipped and after.people.tolist() == [0, 0, 1]
    masks = [dict(zip(faces.digests, map(bytes, faces.masks), strict=True)) for faces in (before, after)]
    assert masks[0] == masks[1]


@pytest.mark.parametrize("listed", [False, True])
def test_a_prepared_folder_splits_as_its_source_does(tmp_path, write_crops, listed):
    write_crops(tmp_path / "top", [f"p{n}/{photo}.jpg" for n in range(8) for photo in range(3)])
    if listed:
        (tmp_path / "top/Pairs.CSV").write_text("".join(f"p{n}/0.jpg,p{n}/2.jpg,1\n" for n in range(8)))
    out = workflows.prepare(tmp_path, out=tmp_path / "inside", aligned=True).out
    source, prepared = load_split(tmp_path, preparation=Preparation(aligned=True)), load_split(out)
    assert prepared.description["hash"] == source.description["hash"]
    assert len(prepared.faces.names) == (16 if listed else 24)


def test_a_name_that_is_not_utf8(tmp_path, write_crops):
    folder = write_crops(tmp_path / "me", ["a.png"])
    (folder / "a.png").rename(folder / os.fsdecode(b"caf\xe9.png"))
    assert len(load_split(workflows.prepare(folder, out=tmp_path / "out", aligned=True).out).faces.names) == 1


def test_nothing_is_overwritten_and_a_refusal_leaves_nothing(tmp_path, write_crops):
    folder = write_crops(tmp_path / "me", ["a.png"])
    with pytest.raises(InputError, match="already in use"):
        workflows.prepare(folder, out=folder)
    with pytest.raises(InputError, match="--aligned"):
        workflows.prepare(folder, out=tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.png", "me"]


def test_an_interrupted_run_does_not_pass_for_a_whole_one_and_can_be_finished(
    tmp_path, write_crops, monkeypatch
):
    def interrupt(faces):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("camojax.workflows.preparing.contact_sheet", interrupt)
        workflows.prepare(write_crops(tmp_path / "me", ["a.png"]), out=tmp_path / "out", aligned=True)
    with pytest.raises(InputError, match="not prepared to the end"):
        load_faces(tmp_path / "out")

    (tmp_path / "me/a.png").rename(tmp_path / "me/b.png")
    workflows.prepare(faces=tmp_path / "me", out=tmp_path / "out", aligned=True)
    assert load_faces(tmp_path / "out").names == ("b.png",)


def test_crops_and_the_cache_are_private(tmp_path, write_crops):
    photos, out = write_crops(tmp_path / "me", ["ann/may/1.png", "bob/1.png"]), tmp_path / "out"
    out.mkdir(0o755)
    workflows.prepare(photos, out=out, aligned=True)
    paths = [out, *out.rglob("*"), *cache_folder("faces").iterdir()]
    assert [path.name for path in paths if path.stat().st_mode & 0o077] == ["prepared.json"]
