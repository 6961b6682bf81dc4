"""What `sweep` and `evaluate` say about one person's photos, and what they keep out of files for sharing."""

import json

import pytest

from camojax import workflows
from camojax.evaluation.seeds import summarise_seeds
from camojax.evaluation.summary import Headline
from camojax.reports.wording import seeds_with_sentences
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import toy_faces, toy_recogniser, write_crops

FACES = toy_faces(1, 8)
NAMES = [f"secret-{number}.png" for number in range(8)]
CROPS = {"aligned": True, "skin": "drawn"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A search on six photos, beside a file that is no photo."""
    folder = tmp_path_factory.mktemp("secret")
    faces = write_crops(folder / "secret-faces", NAMES[:6], FACES.crops[:6])
    (faces / "secret-broken.png").write_bytes(b"nothing")
    flags = {"families": "chevrons", "realism": "flat", "restarts": 2, "steps": 3, "protocol": "paper"}
    workflows.sweep(faces=faces, models=[tiny_recogniser()], out=folder / "secret-run", **CROPS, **flags)
    return folder / "secret-run"


def test_files_for_sharing_hold_counts_and_no_name_or_path(run):
    assert "Photos skipped: 1." in (run / "report.html").read_text()
    assert "secret-broken.png" in (run / "results.json").read_text()
    for file in ("report.html", "best.json", "restarts.jsonl"):
        assert "secret" not in (run / file).read_text()


def test_evaluate_scores_every_photo_and_says_which_the_search_saw(run, tmp_path, capsys):
    results = workflows.evaluate(
        pattern=run / "best.json",
        faces=write_crops(tmp_path / "faces", NAMES, FACES.crops),
        models=[toy_recogniser(name, seed=seed, threshold=0.5) for seed, name in enumerate("ab")],
        random_patterns=0,
        neighbours=0,
        out=tmp_path / "out",
        **CROPS,
    )
    assert results["estimates"]["a"]["painted"]["total"] == results["by_any"]["total"] == 8
    assert f"At least one model still recognises {results['by_any']['count']} of 8" in results["verdict"][0]
    assert results["patterns"]["best"]["searched_photos"] == NAMES[:6]
    assert ", ".join(NAMES[:6]) in " ".join(capsys.readouterr().err.split())
    page = (tmp_path / "out" / "report.html").read_text()
    assert "The search saw 6 of these 8 photos" in page and "secret" not in page


def test_seeds_on_one_persons_photos_are_summed_up_by_any_model(run):
    def rate(count):
        return {"rate": count / 6, "count": count, "total": 6, "people": 1, "interval": None}

    saved = json.loads((run / "results.json").read_text()) | {"personal": {"estimate": {"by_any": rate(4)}}}
    runs = {
        seed: Headline.from_json(
            saved | {"estimates": {"a": {"painted": rate(a)}, "b": {"painted": rate(2)}}}
        )
        for seed, a in enumerate((2, 3))
    }
    verdict = seeds_with_sentences(summarise_seeds(runs), runs).verdict
    assert verdict[0].startswith("Over 2 seeds, at least one model still recognises 67 % of photos")
