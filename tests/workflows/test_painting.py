import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.distance import cdist

from camojax.errors import InputError
from camojax.faces.alignment import view
from camojax.faces.photos import read_photo
from camojax.faces.portraits import read_portrait
from camojax.faces.preparation import FacePreprocessor
from camojax.painting.photos import paint_photo
from camojax.patterns.bands import Bands
from camojax.patterns.mean_face import DRAWN_EYES
from camojax.patterns.overlay import Overlay
from camojax.patterns.palettes import Palette
from camojax.patterns.pattern import make_pattern
from camojax.patterns.pictures import encode_picture
from camojax.patterns.storage import NamedPattern, write_pattern
from camojax.scoring.flat import FlatScorer
from camojax.types import PIXEL_MM
from camojax.workflows import paint
from launch import paint as command
from launch.command import run
from tests.toy_faces import LOUD, toy_faces, toy_recogniser, write_crops
from tests.toy_heads import toy_mesh

COLOURS = [[250, 0, 0], [0, 250, 0], [0, 0, 250]]
PAINTS = Palette("box", (("<script>alert(1)</script>", "#fa0000"), ("a & b", "#00fa00"), ("sky", "#0000fa")))
NAMED = NamedPattern("<script>", Bands(palette=PAINTS), make_pattern("chevrons", 1 / 16, 0.9, 0.4, COLOURS))
FINISHED = Path(__file__).parents[1] / "stored/0.2.0/finished"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


def test_a_photo_is_painted_as_its_crop_is():
    faces = toy_faces(1)
    crop = FlatScorer(faces).crops(
        [Overlay(NAMED.space, NAMED.pattern, 0.4, paper_mask=True)], np.zeros(1, int)
    )[0]
    photo, mask = np.full((300, 201, 3), 7, np.uint8), np.zeros((300, 201), np.uint8)
    photo[150:262, 40:152], mask[150:262, 40:152] = faces.crops[0], 255
    painted = paint_photo(NAMED.overlay, photo, mask, view(40, 150, 1))
    np.testing.assert_allclose(painted[150:262, 40:152], crop, atol=1)
    assert (painted[mask == 0] == 7).all()


@pytest.fixture(scope="module")
def guided(tmp_path_factory):
    folder, faces = tmp_path_factory.mktemp("paint"), toy_faces(4, 3)
    write_pattern(folder / "<script>.json", NAMED)
    flags = {
        "pattern": folder / "<script>.json",
        "faces": write_crops(folder / "faces", faces.names, faces.crops),
        "models": [toy_recogniser(threshold=0.5)],
        "aligned": True,
    }
    paint(**flags, photo=folder / "faces/p0/0.png", skin="drawn", eye_distance=70.5, out=folder / "out")
    return folder / "out", flags


def test_the_guide_is_in_the_wearers_millimetres_and_names_stay_text(guided):
    page = (guided[0] / "guide.html").read_text(encoding="utf-8")
    assert "Each band is 14\u00a0mm wide" in page  # 7 pixels, where the pupils are 35.24 apart
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "There is no verdict" in page


def test_only_the_private_files_hold_the_photo(guided):
    for name in ("guide.html", "face.svg", "pattern.svg"):
        assert not re.search("<img|<image|data:|https", (guided[0] / name).read_text(encoding="utf-8"))
    assert "data:image/png" in (guided[0] / "my-guide.html").read_text(encoding="utf-8")
    for name in ("my-guide.html", "painted.png"):
        assert os.name == "nt" or not (guided[0] / name).stat().st_mode & 0o077


def test_the_preview_is_bare_within_4_mm_of_the_eyes(guided):
    changed = (read_photo(guided[0] / "painted.png") != read_photo(guided[1]["faces"] / "p0/0.png")).any(
        axis=2
    )
    gaps = cdist(np.argwhere(changed)[:, ::-1], np.vstack(DRAWN_EYES)) * PIXEL_MM
    assert gaps.min() == pytest.approx(4, abs=0.71 * PIXEL_MM)  # from a pixel's centre to its corner


@pytest.mark.parametrize("name", ["pattern.svg", "face.svg"])
def test_the_svg_files_hold_the_shapes(guided, name):
    shapes = ElementTree.parse(guided[0] / name).find(".//*[@class='shapes']")
    assert {path.get("fill") for path in shapes} == {code for _, code in PAINTS.paints}


def test_a_runs_guide_carries_its_verdict_and_no_counts_of_its_own(tmp_path):
    paint(pattern=FINISHED, models=toy_recogniser(threshold=0.5), out=tmp_path)
    page = (tmp_path / "guide.html").read_text(encoding="utf-8")
    assert re.findall(r"\d+ of \d+", page) == ["1 of 22"]
    assert not (tmp_path / "my-guide.html").exists()


def browse(folder, page, *flags):
    (folder / "guide.html").write_text(page, encoding="utf-8")
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    quiet = ["--headless", "--disable-background-networking", f"--user-data-dir={folder}/data"]
    subprocess.run([CHROMIUM, *root, *quiet, *flags, "guide.html"], cwd=folder, check=True)


@pytest.mark.slow
@pytest.mark.skipif(not (CHROMIUM and shutil.which("pdftoppm")), reason="needs Chromium and Poppler")
@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_drawing_prints_mirrored_and_the_stencil_at_true_size(guided, tmp_path, paper):
    picture = np.zeros((560, 560, 4), np.uint8)
    picture[340:380, 340:420] = 255, 0, 0, 255  # 20 by 10 crop pixels, on the wearer's left cheek
    mark = {"format": 2, "family": "mark", "picture": encode_picture(picture), "opacity": 1}
    (tmp_path / "mark.json").write_text(json.dumps(mark))
    paint(**guided[1] | {"pattern": tmp_path / "mark.json"}, eye_distance=70.5, out=tmp_path / "out")
    page = (tmp_path / "out/guide.html").read_text(encoding="utf-8")
    hidden = "<style>li svg, .card svg { visibility: hidden; }"  # the other places where red shows
    browse(
        tmp_path,
        page.replace("@page {", f"@page {{ size: {paper};").replace("<style>", hidden),
        "--print-to-pdf=guide.pdf",
    )
    subprocess.run(["pdftoppm", "-r", "127", "-png", "guide.pdf", "page"], cwd=tmp_path, check=True)
    first, *_, last = (read_photo(path).astype(int) for path in sorted(tmp_path.glob("page-*.png")))
    drawing = np.argwhere((first == (255, 0, 0)).all(axis=2)) / 5  # in millimetres
    assert drawing[:, 1].max() < 10 + 190 / 3  # left of the first column's middle
    stencil = np.argwhere(last[..., 0] - last[..., 1] > 25) / 5
    assert np.ptp(stencil, axis=0) == pytest.approx([20, 40], abs=1)
    assert stencil[:, 1].min() > last.shape[1] / 10
    ruler = np.flatnonzero((inked := last.max(axis=2) < 128)[inked.sum(axis=1).argmax()])
    assert max(map(len, np.split(ruler, np.flatnonzero(np.diff(ruler) > 1) + 1))) / 5 == pytest.approx(
        100, abs=0.5
    )


def test_the_painted_photo_is_upright_at_full_size_and_has_no_location(guided, assets, tmp_path, monkeypatch):
    monkeypatch.setattr("camojax.reports.wearers.GRIN_WIDTH", 2)  # she grins
    upright = Image.fromarray(read_portrait("eileen-collins")[0][:256]).resize((3400, 1700))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (51, 30, 0)}
    upright.rotate(90, expand=True).save(tmp_path / "me.jpg", exif=exif, quality=95)
    paint(**guided[1], photo=tmp_path / "me.jpg", out=tmp_path / "out")
    with Image.open(tmp_path / "out/painted.png") as painted:
        assert painted.size == upright.size
        assert not painted.getexif()
        assert not painted.info
        changed = abs(np.asarray(painted, np.int16) - np.asarray(upright)).max(axis=2) > 25
    middle = np.argwhere(changed).mean(axis=0)[::-1] * 512 / 3400
    assert middle == pytest.approx([224, 122], abs=10)  # her nose
    assert (tmp_path / "out/my-guide.html").exists()
    assert json.loads((tmp_path / "out/results.json").read_text())["eye_distance"] == 63


def test_a_turned_head_gets_no_guide_and_a_profile_is_refused(guided, assets, tmp_path, monkeypatch):
    photo = guided[1]["faces"] / "p0/0.png"
    monkeypatch.setattr(FacePreprocessor, "mesh_of", lambda *_: toy_mesh(50))
    with pytest.raises(InputError, match="turned too far"):
        paint(**guided[1], photo=photo, out=tmp_path)
    monkeypatch.setattr(FacePreprocessor, "mesh_of", lambda *_: toy_mesh(25))
    paint(**guided[1], photo=photo, out=tmp_path)
    assert (tmp_path / "painted.png").exists()
    assert not (tmp_path / "my-guide.html").exists()


def test_a_pattern_that_paints_nothing_is_refused(tmp_path):
    bare = {"format": 2, "family": "bare", "picture": encode_picture(np.zeros((8, 8, 4), np.uint8))}
    (tmp_path / "bare.json").write_text(json.dumps(bare))
    with pytest.raises(InputError, match="no shape"):
        paint(pattern=tmp_path / "bare.json", out=tmp_path / "out")


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("eye_distance", "6.3"),
        ("opacity", "40"),
        ("photo", "absent.jpg"),
        ("out", "."),
        ("detector", "p.json"),
    ],
)
def test_bad_flags_give_one_line_and_leave_nothing(flag, value, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_pattern(tmp_path / "p.json", LOUD)
    assert run("paint", "", command.FLAGS, ["--pattern", "p.json", f"--{flag}", value]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert value in line
    assert [path.name for path in tmp_path.iterdir()] == ["p.json"]
