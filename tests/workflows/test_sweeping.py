import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from camojax import InputError, load_patterns, workflows
from camojax.files.outputs import claim_output
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import toy_faces, write_crops


def sweep(out, **flags):
    return workflows.sweep(**{"models": [tiny_recogniser()], "restarts": 8, "steps": 12, "out": out} | flags)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, sweep(folder)


def test_the_run_folder(finished):
    folder, returned = finished
    results = json.loads((folder / "results.json").read_text())
    assert results["rates"] == returned["rates"]
    rates = results["rates"]["tiny0"]
    assert rates["painted"] < rates["random"] <= rates["clean"]
    assert results["thresholds"] == {"tiny0": 0.5}
    rounds = results["settings"]["rounds"]
    assert results["gradient_evaluations"] == sum(r["restarts"] * r["steps"] * r["faces"] for r in rounds)
    (best,) = load_patterns(folder / "best.json")
    np.testing.assert_array_equal(Image.open(folder / "best.png"), best.overlay.picture(448))
    restarts = [json.loads(line) for line in (folder / "restarts.jsonl").read_text().splitlines()]
    (winner,) = (restart for restart in restarts if restart["winner"])
    assert len(restarts) == 8
    assert winner["final"].items() <= json.loads((folder / "best.json").read_text()).items()


def test_the_seed_decides_the_pattern_and_default_folders_differ(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    same, other = (tmp_path / sweep(None, seed=seed)["out"] / "best.png" for seed in (0, 1))
    assert same.read_bytes() == (finished[0] / "best.png").read_bytes() != other.read_bytes()
    assert same.parent.parent == tmp_path / "runs"


def test_a_finished_run_says_so_and_is_left_alone(finished, capsys):
    folder, results = finished
    before = contents(folder)
    assert sweep(folder)["rates"] == results["rates"]
    assert "finished already" in capsys.readouterr().err
    assert contents(folder) == before


def test_a_changed_run_is_refused_with_the_difference(finished):
    folder, before = finished[0], contents(finished[0])
    with pytest.raises(InputError, match="--restarts was 8, not 9"):
        sweep(folder, restarts=9)
    with pytest.raises(InputError, match="weights or TOML file of tiny0 changed"):
        sweep(folder, models=[replace(tiny_recogniser(1), name="tiny0")])
    with (
        claim_output(folder, "sweep", record="run.json"),
        pytest.raises(InputError, match="in use by another command"),
    ):
        sweep(folder)
    assert contents(folder) == before


def test_a_folder_that_holds_something_else_is_refused(tmp_path):
    (tmp_path / "best.json").write_text("mine")
    with pytest.raises(InputError, match="already in use"):
        sweep(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["best.json"]


def test_the_paper_preset_has_a_winner_for_each_model_family_and_mode(tmp_path):
    results = sweep(
        tmp_path, models=[tiny_recogniser(0), tiny_recogniser(1)], preset="paper", restarts=2, batch=2
    )
    winners = load_patterns(tmp_path)
    assert len({(w.searched_on, w.pattern.family_name, w.space.mode) for w in winners}) == len(winners) == 8
    assert all(winner.pattern.phase == 0 for winner in winners)
    assert results["gradient_evaluations"] == 8 * 2 * 12 * 2
    assert (tmp_path / "best.json").read_text() == (
        tmp_path / "winners" / f"{winners[0].name}.json"
    ).read_text()


def test_own_paints(tmp_path):
    sweep(tmp_path, palette="#102030,#f0e0d0", colours=2)
    (best,) = load_patterns(tmp_path)
    gaps = np.abs(best.pattern.colours[:, None] - np.array([[[16, 32, 48], [240, 224, 208]]])).max(axis=-1)
    assert (gaps.min(axis=1) <= 4).all()


def test_a_model_that_tells_nobody_apart_stops_the_run_and_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot tell these faces apart"):
        sweep(None, models=[replace(tiny_recogniser(), random_init=False, threshold=-0.99)])
    assert not any(tmp_path.glob("runs/*"))


@pytest.mark.parametrize("flags", [{"steps": 2}, {"steps": 1, "batch": 4}, {"steps": 2, "restarts": None}])
def test_a_run_with_fewer_steps_than_rounds_takes_its_own_rerun(tmp_path, flags):
    assert sweep(tmp_path, **flags)["rates"] == sweep(tmp_path, **flags)["rates"]


def test_a_run_on_crops_resumes_after_the_mesh_was_fetched(tmp_path, data, monkeypatch):
    people = toy_faces(6)
    flags = {"faces": write_crops(tmp_path / "faces", people.names, people.crops), "aligned": True}
    with pytest.raises(ZeroDivisionError):
        sweep(tmp_path / "run", on_step=lambda report: 1 / 0, **flags)
    monkeypatch.setenv("CAMOJAX_ASSETS", str(data / "assets"))
    assert sweep(tmp_path / "run", **flags)["faces"]["mask_kind"] == "drawn"


def test_a_held_out_model_only_scores(finished, tmp_path):
    results = sweep(tmp_path, held_out=[tiny_recogniser(1)])
    assert (tmp_path / "best.json").read_bytes() == (finished[0] / "best.json").read_bytes()
    assert list(results["rates"]) == ["tiny0", "tiny1"]
    assert "tiny1" in results["verdict"][0]
    assert "did not see" in " ".join(results["verdict"])
    with pytest.raises(InputError, match="--held_out was"):
        sweep(tmp_path)
    with pytest.raises(InputError, match="--held_out tiny0 is also in --models"):
        sweep(tmp_path / "other", held_out=[tiny_recogniser()])
