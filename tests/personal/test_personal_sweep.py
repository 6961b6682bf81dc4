import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from camojax import InputError, load_patterns, workflows
from camojax.faces.portraits import vary_portraits
from camojax.patterns.pictures import REACH, grid
from camojax.patterns.storage import named_to_json
from camojax.patterns.zones import MASK_SIDE, Zones
from camojax.personal import preset, searches
from camojax.reports.verdicts import find_verdict
from camojax.sweep.config import SweepFlags
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import write_crops

PAINTS = "#101010,#e8e0d0,#803020"


@pytest.fixture(scope="module", autouse=True)
def few_views():
    """These searches are too short to reach any later view."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("views", "tasks"):
            patch.setattr(f"camojax.personal.{module}.VIEWS", 24)
        yield


@pytest.fixture(scope="module")
def selfies(tmp_path_factory):
    """Five crops that are alike, but no copies of each other."""
    rng, crop = np.random.default_rng(0), vary_portraits(count=1).crops[0]
    noise = rng.normal(0, 25, (5, 14, 14, 1)).repeat(8, axis=1).repeat(8, axis=2)
    crops = (crop[None] + noise).clip(0, 255).astype(np.uint8)
    return write_crops(tmp_path_factory.mktemp("selfies"), [f"{n}.png" for n in range(5)], crops)


def sweep(faces, out, **flags):
    models = [tiny_recogniser(0), tiny_recogniser(1)]
    usual = {"models": models, "aligned": True, "skin": "drawn", "restarts": 2, "steps": 4, "batch": 2}
    return workflows.sweep(**usual | {"faces": faces, "out": out, "precision": "float32"} | flags)


@pytest.fixture(scope="module")
def finished(selfies, tmp_path_factory):
    folder, tasks, make = tmp_path_factory.mktemp("run"), [], searches.make_personal_task
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(searches, "make_personal_task", lambda *given: tasks.append(given) or make(*given))
        return folder, sweep(selfies, folder, palette=PAINTS, avoid="forehead"), tasks


def test_one_persons_photos_get_strokes_in_their_paints_and_zones(finished):
    folder, results, _ = finished
    assert results["settings"].items() >= {"preset": "personal", "families": ["strokes"]}.items()
    (best,) = load_patterns(folder)
    assert {tuple(colour) for colour in best.space.paints(best.pattern)} <= set(
        map(tuple, best.palette.colours)
    )
    cover = best.overlay.render(*grid(MASK_SIDE, REACH), 0)[..., 3]
    assert cover[Zones(("forehead",)).bare].mean() < 0.01 and best.opacity == 0.85
    assert find_verdict(folder, best).sentences == [s for s in results["verdict"] if "get the guide" not in s]
    assert (folder / "contact-sheet.jpg").stat().st_mode & 0o077 == 0


def test_the_order_of_the_models_does_not_matter(selfies, finished, tmp_path):
    models = [tiny_recogniser(1), tiny_recogniser(0)]
    results = sweep(selfies, tmp_path, palette=PAINTS, avoid="forehead", models=models)
    assert results["personal"] == finished[1]["personal"] and results["verdict"] == finished[1]["verdict"]
    assert (tmp_path / "best.json").read_text() == (finished[0] / "best.json").read_text()


def test_a_run_that_began_as_marks_resumes_as_marks_with_its_order_of_models(selfies, tmp_path):
    flags = {"palette": PAINTS, "avoid": "forehead", "models": [tiny_recogniser(1), tiny_recogniser(0)]}
    with pytest.raises(KeyboardInterrupt):
        sweep(
            selfies, tmp_path, coverage=0.25, on_step=lambda _: os.kill(os.getpid(), signal.SIGINT), **flags
        )
    # As 0.3.0 left it, where marks were the default.
    record = json.loads((tmp_path / "run.json").read_text())
    record["given"].remove("coverage")
    del record["inputs"]["the order of the models"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    folder, results = tmp_path, sweep(selfies, tmp_path, **flags)
    assert [fold["left_out"] for fold in results["personal"]["folds"]] == ["tiny1", "tiny0"] * 2
    assert results["settings"].items() >= {"preset": "personal", "coverage": 0.25, "opacity": 0.85}.items()
    (best,) = load_patterns(results["out"])
    assert named_to_json(best) == named_to_json(load_patterns(folder / "best.json")[0])
    assert 0.05 < best.pattern.coverage <= 0.25 and best.opacity == 0.85
    assert {tuple(colour) for colour in best.pattern.colours} <= set(map(tuple, best.palette.colours))
    cover = best.overlay.render(*grid(MASK_SIDE, REACH), 0)[..., 3]
    assert cover[Zones(("forehead",)).bare].mean() < 0.01


def test_every_photo_is_a_test_once_and_no_part_of_its_search(finished):
    _, results, tasks = finished
    folds, names = results["personal"]["folds"], tasks[0][1][0].faces.names
    assert sorted(name for fold in folds for name in fold["photos"]) == sorted(names)
    assert [fold["left_out"] for fold in folds] == ["tiny0", "tiny1"] * 2
    assert len(tasks[0][3]) == 5 and len(tasks[0][1]) == 2
    for fold, (_, models, _, photos, _, _) in zip(folds, tasks[1:], strict=True):
        assert {names[index] for index in photos} == set(names) - set(fold["photos"])
        assert {model.name for model in models} == {"tiny0", "tiny1"} - {fold["left_out"]}


def test_the_answer_leads_and_the_next_step_follows(finished):
    folder, results, _ = finished
    count = results["personal"]["estimate"]["by_any"]["count"]
    assert f"recognised on {count} of your 5 photos" in results["verdict"][0]
    assert results["verdict"][1].startswith("Next, ")
    assert results["personal"]["estimate"]["by_model"]["tiny0"] == results["estimates"]["tiny0"]["painted"]
    page = (folder / "report.html").read_text()
    assert results["verdict"][0] in page and "marks" in page


def test_a_stopped_run_resumes_to_the_same_answer(selfies, finished, tmp_path, monkeypatch):
    flags, search, calls = {"palette": PAINTS, "avoid": "forehead"}, searches.Searches._search, []
    with pytest.raises(KeyboardInterrupt, match="Stopped and saved"):
        sweep(selfies, tmp_path, on_step=lambda _: os.kill(os.getpid(), signal.SIGINT), **flags)

    def stop_before_the_third(*given):
        calls.append(given)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return search(*given)

    monkeypatch.setattr(searches.Searches, "_search", stop_before_the_third)
    with pytest.raises(KeyboardInterrupt, match="Stopped and saved"):
        sweep(selfies, tmp_path, **flags)
    assert sweep(selfies, tmp_path, **flags)["personal"] == finished[1]["personal"]
    assert (tmp_path / "best.json").read_text() == (finished[0] / "best.json").read_text()
    with pytest.raises(InputError, match="--variants was 1, not 2"):
        sweep(selfies, tmp_path, variants=2, **flags)


def test_a_run_that_began_as_bands_resumes_as_bands(selfies, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        sweep(selfies, tmp_path, preset="quick", on_step=lambda _: os.kill(os.getpid(), signal.SIGINT))
    record = json.loads((tmp_path / "run.json").read_text())
    results = sweep(selfies, tmp_path)
    assert "personal" not in results and results["settings"]["families"] == record["flags"]["families"]


def test_variants_are_each_scored_and_compared_with_each_other(selfies, tmp_path):
    results = sweep(selfies, tmp_path, variants=2, models=[replace(tiny_recogniser(), threshold=0.1)])
    first, second = load_patterns(tmp_path)
    assert results["personal"]["variants"] == [first.name, second.name] == list(results["patterns"])
    assert first.overlay.key != second.overlay.key
    assert results["personal"]["linked"]["tiny0"]["total"] == 2 * 5 * 4
    assert any("matches a photo in another in" in text for text in results["verdict"])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"realism": "camera", "palette": "woodland", "steps": 3}, True),
        ({"families": "regions"}, False),
        ({"realism": "flat"}, False),
        ({"preset": "quick"}, False),
        ({"protocol": "paper"}, False),
        ({"objective": "each"}, False),
    ],
)
def test_search_flags_keep_their_meaning(flags, expected):
    assert preset.may_be_personal(SweepFlags(faces="selfies", **flags)) is expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"preset": "personal", "faces": None}, "give --faces"),
        ({"preset": "personal", "families": "stripes"}, "drop --families"),
        ({"variants": 2, "preset": "quick"}, "drop the other preset"),
        ({"variants": 0}, "--variants"),
        ({"restarts": 100_000}, "--restarts is 100000: give a value from 1 to 1,000"),
        ({"coverage": 7}, "--coverage"),
    ],
)
def test_flags_that_do_not_fit_are_refused(selfies, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        sweep(**{"faces": selfies, "out": tmp_path / "run"} | flags)
    assert not (tmp_path / "run").exists()


def test_two_people_are_refused(tmp_path):
    faces = vary_portraits(count=2)
    folder = write_crops(tmp_path / "two", [f"{p}/{n}.png" for n, p in enumerate(faces.people)], faces.crops)
    with pytest.raises(InputError, match="nobody else's"):
        sweep(folder, tmp_path / "run", preset="personal")
