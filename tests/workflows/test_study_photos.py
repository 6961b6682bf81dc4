"""Studies of real photos: turned, painted so that the detector slips, or with other people in them."""

import itertools
import re
import shutil
import stat
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from camojax.faces.alignment import TEMPLATE, drift, move_points, rotate, view, warp
from camojax.faces.detection.aligner import align_painted
from camojax.faces.detection.candidates import FACE_ERROR, Doubt, FaceFinder
from camojax.faces.loading import load_faces
from camojax.faces.photos import read_photo
from camojax.faces.portraits import vary_portraits
from camojax.faces.preparation import FacePreprocessor, Preparation
from camojax.files.writing import write_png
from camojax.patterns.storage import load_patterns
from camojax.recognisers.loading import load_recogniser
from camojax.scoring.judge import load_judge
from camojax.scoring.operators import alignments_around
from camojax.scoring.scenes import render_texture
from camojax.workflows import study
from tests.painted_photos import Painter, albums
from tests.toy_faces import toy_faces, toy_recogniser, write_crops

MODEL = "opencv-sface"


@pytest.fixture(scope="module")
def sface(data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAMOJAX_ASSETS", str(data / "assets"))
        yield load_recogniser(MODEL)


@pytest.fixture(scope="module")
def painter(data, sface):
    return Painter(next((data / "lfw/photos/Tony_Blair").iterdir()))


@pytest.fixture(scope="module")
def judged(data, painter, tmp_path_factory):
    """Gives validation people's portraits in the judge's paint, with the bare alignment and two anchors."""
    lone = (paths[:3] for paths in albums(data, 3, folds=[8]) if not painter.is_crowded(paths[2]))
    files, people = {"prototype": data / "strokes-prototype.json"}, []

    def paint(count, pattern):
        people.extend(itertools.islice(lone, max(count - len(people), 0)))
        photos = {f"{number:02}.jpg": paths[2] for number, paths in enumerate(people[:count])}
        judge = load_judge(load_faces(lay_out(tmp_path_factory.mktemp("bare"), photos)), 0)
        (named,) = load_patterns([files.get(pattern, pattern)])
        texture = render_texture(named.overlay)
        return [
            (judge.photograph(n, texture, named.opacity), judge.scene(n).transform, people[n][:2])
            for n in range(count)
        ]

    return paint


def album(data, name):
    return sorted((data / "lfw/photos" / name).iterdir())


def lay_out(folder, photos):
    """Each value is a file to copy or pixels to write."""
    for name, photo in photos.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_png(folder / name, photo) if isinstance(photo, np.ndarray) else shutil.copy(
            photo, folder / name
        )
    return folder


def outcomes(folder, *models, model=MODEL):
    results = study(faces=folder, models=models, out=folder.parent / f"out{len(models)}")
    return {photo["photo"]: photo["scores"][model]["outcome"] for photo in results["photos"]}


def before_and_after(data, painter, names, opacity):
    photos = {}
    for name in names:
        first, second, third = album(data, name)[:3]
        photos |= {f"{name}/none/1.jpg": first, f"{name}/none/2.jpg": second}
        photos[f"{name}/paint/3.png"] = painter(third, opacity)[0]
    return photos


def test_a_turned_photo_is_still_recognised(data, sface, painter, tmp_path):
    first, second, third = album(data, "Tony_Blair")[:3]
    photos = {f"bare/{turn}.png": rotate(read_photo(third), turn)[0] for turn in (60, 90, 180)}
    photos["paint/270.png"] = rotate(painter(third, 0.25)[0], 270)[0]
    folder = lay_out(tmp_path / "me", photos | {"none/1.jpg": first, "none/2.jpg": second})
    assert outcomes(folder, sface) == dict.fromkeys(photos, "still recognised")


def test_paint_that_shifts_the_landmarks_is_not_protection(data, sface, painter, tmp_path):
    photos = before_and_after(data, painter, ["Ann_Veneman", "Carlo_Ancelotti"], 0.4)
    assert set(outcomes(lay_out(tmp_path / "faces", photos), sface).values()) == {"still recognised"}


def test_a_near_miss_is_not_protection(data, sface, painter, tmp_path):
    unpainted, later = album(data, "Robby_Ginepri")
    photo, before = painter(later, 0.4)
    assert matches(sface, painter, warp(photo, before), [unpainted])
    folder = lay_out(tmp_path / "me", {"none/1.jpg": unpainted, "paint/2.png": photo})
    assert outcomes(folder, sface)["paint/2.png"] == "still recognised"


def test_a_near_miss_counts_as_recognised_and_shows_its_number(tmp_path, capsys):
    crops = toy_faces(1, 2).crops
    folder, toy = write_crops(tmp_path / "me", ["none/0.png", "paint/0.png"], crops), toy_recogniser()

    def scored(threshold):
        model = replace(toy, threshold=threshold, random_init=True)
        results = study(faces=folder, models=[model], aligned=True, out=tmp_path / str(threshold))
        return results, results["photos"][0]["scores"]["toy"]

    similarity = scored(0.5)[1]["similarity"]
    (near, score), (far, _) = (scored(1 - (1 - similarity) / times) for times in (1.05, 1.2))
    assert score["outcome"] == "still recognised"
    assert (score["near_miss"], score["similarity"]) == (True, similarity)
    assert near["rates"]["toy"] == {"painted": 0, "determined": 1}
    assert "1 of 1 photos count as recognised by toy. That includes near misses (1)." in near["verdict"][0]
    assert re.search(rf"still recognised \(a near miss\) +{similarity:.3f}", capsys.readouterr().out)
    assert far["rates"]["toy"] == {"painted": 0, "determined": 0}
    assert near["verdict"][-1] != far["verdict"][-1]
    close, score = scored(1 - (1 - similarity) / 1.105)
    assert score["outcome"].startswith("cannot tell: it is too close")
    assert close["rates"]["toy"] == {"painted": 0, "determined": 1}


def test_with_enough_strangers_the_determined_threshold_is_raised(tmp_path):
    faces = toy_faces(40, 2)
    names = [f"{person}/{pattern}/0.png" for person in range(40) for pattern in ("none", "paint")]
    folder, toy = write_crops(tmp_path / "in", names, faces.crops), toy_recogniser(threshold=0.15)
    results = study(faces=folder, models=[toy], aligned=True, out=tmp_path / "out")
    raised = results["determined_thresholds"]["toy"]
    assert raised["paint"] > raised["none"] == 0.15


@pytest.mark.parametrize("people", [10, pytest.param(50, marks=pytest.mark.slow)])
def test_a_face_in_strokes_is_aligned_as_when_bare_or_doubted(painter, judged, tmp_path, people):
    finder, errors, detected = FaceFinder(painter.preprocessor), [], []
    for pattern in ("strokes-5", "strokes", "strokes-12"):
        for photo, bare, _ in judged(people, pattern):
            write_png(tmp_path / "painted.png", photo)
            _, faces, doubt = finder.find(tmp_path / "painted.png", painted=True)
            if not doubt:
                errors.append(drift(faces[0].bare, bare))
                detected.append(drift(faces[0].detected, bare))
    print(f"Undoubted: {len(errors)}. Median, 90th percentile and largest error, then the detector's:")
    print(np.percentile([errors, detected], [50, 90, 100], axis=1).T.round(1))
    assert len(errors) >= 2 * people
    assert np.median(errors) < 3
    assert np.percentile(errors, 90) < 5


def test_a_nose_and_mouth_are_not_taken_for_the_whole_face(data, painter, tmp_path):
    """On this photo the detector makes that mistake, and so does the aligner from two of its starts."""
    portrait = data / "lfw/photos/Arnold_Schwarzenegger/Arnold_Schwarzenegger_0022.jpg"
    judge, (named,) = (
        load_judge(load_faces(lay_out(tmp_path, {"bare.jpg": portrait})), 0),
        load_patterns("strokes"),
    )
    write_png(tmp_path / "painted.png", judge.photograph(0, render_texture(named.overlay), named.opacity))
    _, faces, doubt = FaceFinder(painter.preprocessor).find(tmp_path / "painted.png", painted=True)
    assert drift(faces[0].detected, judge.scene(0).transform) > 20
    assert doubt is Doubt.UNLOCATED


@pytest.mark.slow
def test_a_study_is_no_kinder_than_the_alignments_about_the_true_one(data, sface, painter, tmp_path):
    people = albums(data, 2, folds=[8])
    bare = lay_out(tmp_path / "bare", {f"{number}.jpg": paths[-1] for number, paths in enumerate(people)})
    judge, photos, tries = load_judge(load_faces(bare), 1), {}, {}
    for named in load_patterns("marks,strokes,strokes-12"):
        texture = render_texture(named.overlay)
        for index, file in enumerate(judge.faces.names):
            person = Path(file).stem
            photos[f"{person}/none/0.jpg"] = anchor = people[int(person)][0]
            photos[name := f"{person}/{named.name}/0.png"] = judge.photograph(index, texture, named.opacity)
            tries[name] = alignments_around(judge.scene(index).transform), anchor
    results = study(faces=lay_out(tmp_path / "faces", photos), models=[sface], out=tmp_path / "out")
    said = {each["photo"]: each["scores"][MODEL]["outcome"].partition(":")[0] for each in results["photos"]}
    wrong = [
        name
        for name, (transforms, anchor) in tries.items()
        if said[name] == "not recognised"
        and any(matches(sface, painter, warp(photos[name], each), [anchor]) for each in transforms)
    ]
    counts = Counter(said.values())
    print(f"{counts}, at {results['thresholds']}. Not recognised, but matching when truly aligned: {wrong}")
    assert len(wrong) <= 0.01 * counts["not recognised"] > 0


def test_the_aligner_is_unsure_of_a_picture_without_a_face():
    rng = np.random.default_rng(0)
    for side in (1, 4, 16, 64):
        blotches = cv2.resize(rng.integers(0, 256, (side, side, 3), np.uint8), (200, 200))
        assert align_painted(blotches, view(44, 44, 1)).error > FACE_ERROR


def test_the_aligner_undoes_an_error_on_a_portrait_that_it_never_saw():
    for crop in vary_portraits(count=1).crops:
        photo = np.pad(crop, [(40, 40), (40, 40), (0, 0)], "edge")
        found, wrong = (align_painted(photo, start) for start in (view(40, 40, 1), view(50, 34, 1.1)))
        assert drift(wrong.transform, found.transform) < 2
        assert drift(found.transform, view(40, 40, 1)) < 5


@pytest.mark.slow
def test_only_the_face_is_scored_in_a_large_portrait(sface, judged, tmp_path):
    for photo, bare, _ in judged(4, "prototype"):
        write_png(tmp_path / "large.png", cv2.resize(photo, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC))
        finder = FaceFinder(FacePreprocessor(Preparation(), [tmp_path / "large.png"]))
        (face,) = finder.find(tmp_path / "large.png", painted=True).faces
        assert drift(face.bare @ view(0, 0, 6), bare) < 12


@pytest.mark.parametrize(
    ("name", "number", "opacity"), [("Paul_Burrell", 8, 0.6), ("Condoleezza_Rice", 4, 0.4)]
)
def test_a_misplaced_face_is_not_protection(data, sface, painter, tmp_path, name, number, opacity):
    first, second, *others = album(data, name)
    photo, before = painter(next(path for path in others if path.stem.endswith(f"{number:04}")), opacity)
    assert matches(sface, painter, warp(photo, before), [first, second])
    folder = lay_out(tmp_path / "me", {"none/1.jpg": first, "none/2.jpg": second, "paint/3.png": photo})
    assert outcomes(folder, sface)["paint/3.png"] != "not recognised"


def test_a_bystander_is_not_protection_whichever_models_are_listed(data, sface, painter, tmp_path):
    photos = before_and_after(data, painter, ["Ana_Guevara", "Alejandro_Avila", "Alvaro_Noboa"], 0.6)
    folder = lay_out(tmp_path / "faces", photos)
    alone = outcomes(folder, sface)
    assert "not recognised" not in alone.values()
    assert outcomes(folder, toy_recogniser(threshold=-1, random_init=True), sface) == alone


@pytest.mark.parametrize("unpainted", [1, 2])
def test_a_friend_in_an_unpainted_photo_is_not_taken_for_the_wearer(data, sface, tmp_path, unpainted):
    me, friend = album(data, "Colin_Powell"), read_photo(album(data, "Aaron_Eckhart")[0])
    together = np.hstack([read_photo(me[0])[:, 45:205], friend[:, 30:]])
    photos = {"none/1.png": together, "paint/1.jpg": me[2]} | ({"none/2.jpg": me[1]} if unpainted > 1 else {})
    results = study(faces=lay_out(tmp_path / "me", photos), models=[sface], out=tmp_path / "out")
    assert set(results["rates"][MODEL].values()) == {1}
    assert results["photos"][0]["scores"][MODEL]["outcome"] == "still recognised"


def test_unpainted_photos_are_checked_against_each_other(tmp_path):
    mine, others = toy_faces(2, 4).crops, toy_faces(3, 1, seed=1).crops
    photos = {f"a/none/{n}.png": crop for n, crop in enumerate([*mine[:4], others[0]])}
    photos |= {"b/none/0.png": mine[4], "b/none/1.png": others[1]}
    photos |= {"a/paint/0.png": others[2], "b/paint/0.png": others[2]}
    folder = write_crops(tmp_path / "faces", photos, photos.values())
    results = study(faces=folder, models=[toy_recogniser(threshold=0.5)], aligned=True, out=tmp_path / "out")
    a, b = (photo["scores"]["toy"]["outcome"] for photo in results["photos"])
    assert (a, b.partition(" (")[0]) == (
        "not recognised",
        "cannot tell: the unpainted photos may not show the wearer",
    )
    assert "a/none/4.png" in results["warnings"][0]
    assert results["conditions"]["paint"]["cannot_tell"] == {"toy": 1}


def test_the_crops_that_were_compared_go_on_a_private_sheet_and_not_in_the_report(tmp_path):
    crops = toy_faces(1, 2).crops
    folder = write_crops(tmp_path / "me", ["none/0.png", "paint/0.png"], crops)
    study(faces=folder, models=[toy_recogniser(threshold=0.5)], aligned=True, out=tmp_path / "out")
    (sheet,) = (tmp_path / "out/crops").iterdir()
    assert stat.S_IMODE(sheet.stat().st_mode) == 0o600
    assert np.abs(np.array(Image.open(sheet), int)[4:116, 4:228] - np.hstack(crops[::-1])).mean() < 5
    assert "sheet" not in (tmp_path / "out/report.html").read_text(encoding="utf-8").replace("stylesheet", "")


def matches(sface, painter, crop, unpainted):
    anchors = [painter.preprocessor.align(path)[1].crop for path in unpainted]
    probe, *others = sface.embed(np.array([crop, *anchors]))
    return bool((np.array(others) @ probe).max() >= sface.threshold)


@pytest.mark.slow
@pytest.mark.parametrize("count", [100, 400])
def test_crowded_photos_get_no_false_not_recognised(data, sface, painter, tmp_path, count):
    photos, truth = {}, {}
    for number, paths in enumerate(albums(data, 2)):
        unpainted = paths[: min(2, len(paths) - 1)]
        for path in filter(painter.is_crowded, paths[len(unpainted) :][: 6 * (len(truth) < count)]):
            name = f"{number}/paint/{path.stem}.png"
            photos[name], before = painter(path, (0.4, 0.6)[len(truth) % 2])
            truth[name] = before, matches(sface, painter, warp(photos[name], before), unpainted)
            photos |= {f"{number}/none/{each.name}": each for each in unpainted}
    folder, finder, counts = lay_out(tmp_path / "faces", photos), FaceFinder(painter.preprocessor), Counter()
    for name, outcome in outcomes(folder, sface).items():
        before, matched = truth[name]
        moves = [before @ np.linalg.inv(face.detected) for face in finder.find(folder / name, True).faces]
        found = any(np.linalg.norm((move_points(TEMPLATE, m) - TEMPLATE).mean(axis=0)) < 35 for m in moves)
        counts[outcome.partition(":")[0], found, matched] += 1
    print(f"\n{len(truth)} photos. Outcome, wearer found by the detector, matches aligned as before:")
    print(*(f"{key}: {count}" for key, count in sorted(counts.items())), sep="\n")
    assert {key[1:] for key in counts if key[0] == "not recognised"} <= {(True, False)}


@pytest.mark.parametrize("people", [10, pytest.param(50, marks=pytest.mark.slow)])
@pytest.mark.parametrize("pattern", ["marks", "prototype"])
def test_a_study_recognises_what_the_bare_alignment_would(sface, painter, judged, tmp_path, pattern, people):
    photos, matched = {}, {}
    for number, (photo, bare, unpainted) in enumerate(judged(people, pattern)):
        photos |= {f"{number}/none/{path.name}": path for path in unpainted}
        photos |= {f"{number}/wearer/0.png": photo, f"{(number + 1) % people}/stranger/0.png": photo}
        matched[f"{number}/wearer/0.png"] = matches(sface, painter, warp(photo, bare), unpainted)
    results = study(faces=lay_out(tmp_path / "faces", photos), models=[sface], out=tmp_path / "out")
    said = {each["photo"]: each["scores"][MODEL]["outcome"].partition(":")[0] for each in results["photos"]}
    strangers = Counter(outcome for name, outcome in said.items() if name not in matched)
    wearers = Counter(said[name] for name in matched)
    matching = Counter(said[name] for name in matched if matched[name])
    print(f"Wearers: {wearers}\nThose that match aligned as before: {matching}\nStrangers: {strangers}")
    assert matching["still recognised"] >= 0.8 * matching.total() > 0
    assert matching["not recognised"] == 0
    assert strangers["still recognised"] <= 0.1 * people
    # Ten photos cannot show a share of 0.15, so the quick form allows two.
    assert wearers["cannot tell"] <= max(0.15 * people, 2)
