import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from camojax.errors import InputError
from camojax.faces.loading import Preparation, load_split
from camojax.faces.portraits import read_portrait
from camojax.files.writing import write_png
from camojax.patterns.storage import write_pattern
from camojax.scoring.flat import FlatScorer
from camojax.workflows import evaluate, study
from launch import evaluate as evaluate_command
from launch import study as study_command
from launch.command import run
from tests.toy_faces import GREY, LOUD, toy_faces, toy_recogniser, write_crops

CROPS = {"aligned": True, "skin": "drawn"}
FEW = {"random_patterns": 2, "neighbours": 2, "control_people": 10}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """Forty people with a pair each, under the paper's protocol so that all are reported on."""
    folder, toy, faces = tmp_path_factory.mktemp("evaluate"), toy_recogniser(), toy_faces(40)
    write_crops(folder / "faces", faces.names, faces.crops)
    (folder / "pairs.txt").write_text(
        "".join(f"p{n}/1.png p{n}/0.png 1\np{n}/0.png p{(n + 1) % 40}/0.png 0\n" for n in range(40))
    )
    write_pattern(folder / "a_b%.json", LOUD)
    write_pattern(folder / "=1+1.json", GREY)
    source = {"faces": folder / "faces", "pairs": folder / "pairs.txt", "protocol": "paper"}
    patterns = [folder / "a_b%.json", folder / "=1+1.json"]
    results = evaluate(pattern=patterns, models=[toy], out=folder / "out", **source, **CROPS, **FEW)
    return folder / "out", results, toy, load_split(**source, preparation=Preparation(**CROPS))


def test_evaluate_writes_its_files_and_no_photo(evaluated):
    out, results, _, _ = evaluated
    assert {path.name for path in out.iterdir()} == {"results.json", "report.html", "pairs.csv", "tables"}
    assert json.loads((out / "results.json").read_text())["rates"] == results["rates"]
    tables = "rates transfer groups differences controls neighbours opacities operating_points gallery"
    assert {path.stem for path in out.glob("tables/*.tex")} == {*tables.split(), "same_paint", "each_control"}
    assert {path.stem for path in out.glob("tables/*.csv")} == {
        path.stem for path in out.glob("tables/*.tex")
    }
    figures = {path.stem: path.read_bytes()[:5] for path in out.glob("tables/*.pdf")}
    assert figures == dict.fromkeys(
        ["opacities", "similarities-1", "transfer", "opacities-1", "patterns-1"], b"%PDF-"
    )
    for path in out.glob("tables/*.tex"):
        body = path.read_text().partition("\n")[2]
        assert "a_b" not in body
        assert len({line.count(" & ") for line in body.splitlines() if line.endswith(r"\\")}) == 1
    assert (out / "report.html").read_text(encoding="utf-8").count("<image") == 3


def test_the_rates_can_be_recounted_from_the_csv(evaluated):
    out, results, _, _ = evaluated
    rows = read_csv(out / "pairs.csv")
    for kind, key in [
        ("clean", ("none", "", "0")),
        ("random", ("random", "", "0.4")),
        ("painted", ("first", "a_b%", "0.4")),
    ]:
        own = [
            row
            for row in rows
            if (row["paint"], row["pattern"], row["opacity"], row["same_person"]) == (*key, "1")
        ]
        assert (
            np.mean([float(row["cosine"]) >= float(row["threshold"]) for row in own])
            == results["rates"]["toy"][kind]
        )
    assert "'=1+1" in {row["pattern"] for row in rows}


def test_one_persons_photos_are_evaluated_with_previews_on_request(tmp_path):
    faces = toy_faces(1, 6)
    write_pattern(tmp_path / "p.json", replace(LOUD, origin={"seed": 4}))
    results = evaluate(
        pattern=tmp_path / "p.json",
        faces=write_crops(tmp_path / "me", faces.names, faces.crops),
        models=[toy_recogniser(threshold=0.5)],
        previews=True,
        out=tmp_path / "out",
        **CROPS,
        **FEW,
    )
    assert (results["seed"], results["estimates"]["toy"]["painted"]["interval"]) == (4, None)
    assert results["evaluation"]["toy"]["gallery"] is None
    assert Image.open(tmp_path / "out" / "previews.png").height == 224


def test_a_pattern_is_scored_at_its_own_opacity_unless_another_is_given(evaluated, tmp_path):
    folder, toy = evaluated[0].parent, evaluated[2]
    write_pattern(tmp_path / "thin.json", replace(LOUD, opacity=0.2))
    flags = {"faces": folder / "faces", "pairs": folder / "pairs.txt", "protocol": "paper", **CROPS, **FEW}
    own, thick = (
        evaluate(
            pattern=tmp_path / "thin.json", models=[toy], opacity=level, out=tmp_path / str(level), **flags
        )
        for level in (None, 0.4)
    )
    assert (own["opacity"], thick["opacity"]) == (0.2, 0.4)
    assert (
        own["rates"]["toy"]["painted"]
        > thick["rates"]["toy"]["painted"]
        == evaluated[1]["rates"]["toy"]["painted"]
    )
    assert "On toy, thin does not do measurably better than random paint." in own["warnings"]


def test_a_simulated_study_gives_the_rates_of_evaluate(evaluated, tmp_path):
    out, expected, toy, split = evaluated
    pairs, faces = split.report.matching, split.faces
    painted = FlatScorer(faces).crops([LOUD.overlay], pairs.first)
    write_crops(tmp_path / "in", [f"{n}/loud/1.png" for n in range(40)], painted)
    write_crops(tmp_path / "in", [f"{n}/none/0.png" for n in range(40)], faces.crops[pairs.second])
    options = {"faces": tmp_path / "in", "models": [toy], "aligned": True, "simulated": True}
    results = study(**options, thresholds=out, out=tmp_path / "given")
    rate = results["conditions"]["loud"]["rates"]["toy"]
    assert 0 < rate["rate"] < 1
    assert rate == expected["estimates"]["toy"]["painted"]
    assert "This study is simulated" in (tmp_path / "given" / "report.html").read_text(encoding="utf-8")

    write_crops(tmp_path / "in", [f"{n}/none/1.png" for n in range(40)], faces.crops[pairs.first])
    refitted = study(**options, out=tmp_path / "refitted")
    assert refitted["models"]["toy"]["threshold_source"] == "strangers"
    assert refitted["thresholds"]["toy"] == pytest.approx(expected["thresholds"]["toy"], abs=0.1)
    with pytest.raises(InputError, match="no threshold for these weights of toy"):
        study(**options | {"models": [toy_recogniser()]}, thresholds=out)


def test_a_manifest_breaks_rates_down_and_its_names_stay_text(tmp_path):
    faces = toy_faces(2, 4)
    crops = faces.crops.copy()
    crops[[3, 7]] = 255 - crops[[3, 7]]
    write_crops(tmp_path, faces.names, crops)
    people = ["<script>"] * 4 + ["=1+1"] * 4
    rows = map(
        ",".join, zip(faces.names, people, ["none", "none", "a_b%", "a_b%"] * 2, "nnny" * 2, strict=True)
    )
    (tmp_path / "m.csv").write_text("\n".join(["photo,person,pattern,glasses", *rows]))
    out = tmp_path / "out"
    results = study(
        manifest=tmp_path / "m.csv", models=[toy_recogniser(threshold=0.5)], aligned=True, out=out
    )
    glasses = {
        value: entry["a_b%"]["rates"]["toy"] for value, entry in results["breakdowns"]["glasses"].items()
    }
    assert {value: (rate["count"], rate["total"]) for value, rate in glasses.items()} == {
        "n": (2, 2),
        "y": (0, 2),
    }
    assert results["rates"] == {"toy": {"clean": 1, "painted": 0.5, "determined": 0.5}}
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert {row["person"] for row in read_csv(out / "pairs.csv")} == {"<script>", "'=1+1"}
    assert (
        r"a\_b\% & \textless{}script\textgreater{} & toy & 1 of 2 & 1 of 2"
        in (out / "tables" / "breakdown-1.tex").read_text()
    )


def test_one_person_reads_each_outcome_and_a_lost_face_is_not_protected(assets, tmp_path, capsys):
    photo = read_portrait("eileen-collins")[0][:300, 100:400]
    photos = {"none/1.png": photo, "red/1.png": photo // 10 * 9, "red/wall.png": np.full_like(photo, 90)}
    folder = write_crops(tmp_path / "me", photos, photos.values())
    (folder / "red" / "cut.jpg").touch()
    results = study(faces=folder, models="opencv-sface", out=tmp_path / "out")
    red = results["conditions"]["red"]
    assert (red["photos"], red["lost"], red["rates"]["opencv-sface"]["rate"]) == (1, 2, 1)
    assert "3 of 3 photos count as recognised" in results["verdict"][0]
    assert "photos that are in doubt (2)" in results["verdict"][0]
    assert "cut.jpg" in results["warnings"][0]
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "still recognised" in lines["red/1.png"]
    assert "cannot tell: no face was found" in lines["red/wall.png"]

    write_png(folder / "red" / "1.png", photos["red/wall.png"])
    results = study(faces=folder, models="opencv-sface", out=tmp_path / "none found")
    assert results["rates"] == {"opencv-sface": {"painted": 1, "determined": 1}}
    assert results["conditions"]["red"]["lost"] == 3
    assert results["verdict"][-1].startswith("Next, take more photos")

    write_png(folder / "none" / "1.png", photos["red/wall.png"])
    with pytest.raises(InputError, match="no sign of protection"):
        study(faces=folder, models="opencv-sface")


def test_a_bystander_does_not_pass_for_protection(assets, tmp_path):
    me, other = (
        np.array(Image.fromarray(read_portrait(name)[0]).resize((200, 200)))
        for name in ("eileen-collins", "grace-hopper")
    )
    wall = np.full_like(me, 90)
    rows = {
        "none/1.png": [wall, me, wall],
        "red/hidden.png": [wall, wall, other],
        "red/aside.png": [wall, wall, me // 10 * 9],
        "red/changed.png": [wall, other, wall],
    }
    folder = write_crops(tmp_path / "me", rows, map(np.hstack, rows.values()))
    results = study(faces=folder, models="opencv-sface", out=tmp_path / "out")
    outcomes = {photo["photo"]: photo["scores"]["opencv-sface"]["outcome"] for photo in results["photos"]}
    assert "bystander" in outcomes.pop("red/hidden.png")
    assert outcomes == {"red/aside.png": "still recognised", "red/changed.png": "not recognised"}
    red = results["conditions"]["red"]
    assert (red["lost"], red["rates"]["opencv-sface"]["rate"], results["warnings"]) == (1, 2 / 3, [])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--opacities=0.3,thick", "--opacities takes numbers"),
        ("--opacities=nan", "--opacities is nan"),
        ("--opacity=0", "--opacity is 0"),
        ("--random_patterns=-1", "--random_patterns is -1"),
        ("--neighbours=1", "--pattern absent is not"),
    ],
)
def test_evaluate_checks_its_flags_first(flags, message, capsys):
    assert (
        run("evaluate", "", evaluate_command.FLAGS, ["--pattern=absent", "--faces=f", "--models=m", flags])
        == 2
    )
    assert message in capsys.readouterr().err


def test_study_asks_for_photos(capsys):
    assert run("study", "", study_command.FLAGS, ["--models=m"]) == 2
    assert "--manifest" in capsys.readouterr().err
