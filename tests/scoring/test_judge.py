import itertools
import json
import shutil

import numpy as np
import pytest

from camojax import InputError, load_patterns, load_recogniser, workflows
from camojax.calibration.models import calibrate
from camojax.evaluation.stages import rank_correlations, read_stage
from camojax.evaluation.summary import JudgedRates
from camojax.faces.loading import load_split
from camojax.patterns.bands import Bands
from camojax.patterns.overlay import Overlay
from camojax.patterns.pattern import make_pattern
from camojax.patterns.storage import write_pattern
from camojax.scoring import precision
from camojax.scoring.judge import Judge, load_judge
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import GREY, LOUD


@pytest.fixture
def photos(data, assets, tmp_path):
    for name in ("Roger_Federer", "Serena_Williams", "Kofi_Annan"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for path in sorted((data / "lfw" / "photos" / name).iterdir())[:4]:
            shutil.copyfile(path, tmp_path / "photos" / name / path.name)
    return tmp_path / "photos"


def test_the_judge_on_real_photos(photos):
    split = load_split(photos, protocol="paper")
    model, pairs = calibrate(load_recogniser("opencv-sface"), split), split.report.matching
    narrow = make_pattern("chevrons", 0.07, 0.8, 0, 255 * np.eye(3))
    overlays = [
        Overlay(Bands(), narrow, 0),
        Overlay(Bands(), narrow, 0.4),
        Overlay(Bands(), narrow._replace(phase=np.float32("nan")), 0.4),
    ]
    judged = load_judge(split.faces, 0).score([model], pairs, overlays)
    bare, painted, broken = judged.similarities[0]
    np.testing.assert_allclose(bare, model.clean_similarities(pairs), atol=0.15)
    assert painted.mean() < bare.mean() - 0.1
    assert np.isnan(broken).all()
    assert not judged.lost[0].any()
    again = load_judge(split.faces, 0).score([model], pairs.take(slice(2)), overlays[1:2])
    np.testing.assert_allclose(again.similarities[0, 0], painted[:2], atol=1e-5)

    # A detector that finds nothing protects nobody.
    blind = load_judge(split.faces, 0)
    blind.detector = lambda photo: np.empty((0, 15))
    measured = JudgedRates.of(blind.score([model], pairs, overlays[:1]))
    assert (
        measured.pairs == len(bare)
        and measured.lost == measured.pairs - measured.rates["opencv-sface"]["count"]
    )
    assert measured.rates["opencv-sface"]["rate"] > 0.8


def test_a_camera_sweep_and_an_evaluation_lead_with_the_same_judged_rate(photos, tmp_path):
    common = {"faces": photos, "models": [tiny_recogniser()]}
    swept = workflows.sweep(
        realism="camera", restarts=5, steps=4, precision="float32", out=tmp_path / "run", **common
    )
    for named in (LOUD, GREY):
        write_pattern(tmp_path / f"{named.name}.json", named)
    patterns = [tmp_path / "run", tmp_path / "loud.json", tmp_path / "grey.json"]
    results = workflows.evaluate(
        pattern=patterns, random_patterns=0, neighbours=0, out=tmp_path / "out", **common
    )
    ((name, judged),) = swept["judged"]["patterns"].items()
    assert results["judged"]["patterns"][name] == judged == results["judged"]["opacities"]["0.4"]
    assert results["determined"]["patterns"][name] == swept["determined"]["patterns"][name]
    rate = judged["rates"]["tiny0"]
    assert f"{rate['count']} of {rate['total']}" in " ".join(results["verdict"])
    assert [(row["stages"], row["patterns"]) for row in results["stages"]] == [
        (list(two), 3) for two in itertools.combinations(["determined", "judged", "flat"], 2)
    ]
    assert "Opacity under the judge" in (tmp_path / "out" / "report.html").read_text()


def test_rank_correlations_by_hand(tmp_path):
    real = {"A": 0.5, "b": 0.9, "c": 0.7, "d": 0.95, "none": 1}
    conditions = {name: {"rates": {"m": {"rate": rate}}} for name, rate in real.items()}
    (tmp_path / "results.json").write_text(json.dumps({"conditions": conditions}))
    flat = {
        name: {"m": rate, "other": 1 - rate} for name, rate in zip("abcd", (0.1, 0.2, 0.3, 0.4), strict=True)
    }
    found = rank_correlations({"flat": flat, "real": read_stage(tmp_path), "few": {"a": {"m": 0.1}}})
    assert [row.correlation for row in found] == [pytest.approx(1 - 6 * 2 / 60), None, None]
    with pytest.raises(InputError, match="--stages"):
        read_stage(tmp_path / "absent")


def test_a_scene_from_the_cache_is_painted_as_a_new_one(photos, monkeypatch):
    faces, first = load_split(photos, protocol="paper").faces, np.arange(2)
    new = load_judge(faces, 0).crops([LOUD.overlay], first)
    monkeypatch.delattr(Judge, "_make_scene")
    np.testing.assert_array_equal(load_judge(faces, 0).crops([LOUD.overlay], first), new)


@pytest.mark.parametrize("name", ["scout", pytest.param("opencv-sface", marks=pytest.mark.slow)])
def test_real_painted_faces_stay_well_within_the_margin_for_bfloat16(photos, monkeypatch, name):
    monkeypatch.setattr(precision, "LEAST_FOR_BFLOAT16", 0)
    monkeypatch.setattr(precision, "bfloat16_is_faster", lambda: True)
    split = load_split(photos, protocol="paper")
    model, pairs = calibrate(load_recogniser(name), split), split.report.matching
    overlays = [named.overlay for named in load_patterns("sheer,stripes,marks,chevrons,stripes-face-paint")]
    crops = np.concatenate([load_judge(split.faces, 0).crops(overlays, pairs.first, d) for d in range(3)])
    rows = np.arange(len(crops))
    pairs = pairs.take(rows % len(pairs.first))
    vectors, bounds = precision.embed_for_outcomes(model, crops, rows, pairs, np.inf, len(crops))
    errors = abs(model.match(vectors, pairs) - model.match(model.recogniser.embed(crops), pairs))
    assert np.count_nonzero(bounds) == len(crops) - precision.CHECKED_CROPS
    assert 1e-5 < errors.max() < 0.6 * bounds.max()
