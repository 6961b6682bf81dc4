"""Measures personal patterns on LFW, with a model and on photos that their runs never had.

The models take turns to be left out, one for each person. CAMOJAX_PERSONAL overrides parts of `USUAL`, as in
"people=20 variants=10 part=test out=runs/quality". `variants` is how many people also get five variants.
`held_out` names a further model, which takes part in no search and only scores the patterns.
With `out`, each person's counts are saved there, and a second run goes on from them.
"""

import itertools
import json
import os
import shutil
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from camojax import load_patterns, load_recogniser, workflows
from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Pairs
from camojax.faces.detection.masks import too_turned
from camojax.faces.preparation import Preparation, prepare_files
from camojax.metrics.thresholds import false_accept_threshold
from camojax.personal.searches import Searches
from camojax.personal.starts import ladder, published_patterns
from camojax.personal.tasks import embed_variants
from camojax.personal.validation import across_variants, linked
from camojax.scoring.judge import load_judge
from camojax.scoring.scenes import render_texture
from camojax.study.manifest import UNPAINTED, Shot
from camojax.study.results import run_study
from camojax.workflows import personalising

USUAL = "people=4 variants=0 part=validation models=mobilefacenet,edgeface_xs,dlib,opencv-sface"
FOLDS = {"validation": slice(4201, 4801), "test": slice(4801, 6001)}  # lines of pairs.txt
LEAST_PHOTOS, MOST_PHOTOS, HELD_BACK = 6, 10, 2
WITH_A_COMPANION = {"John_Allen_Muhammad"}  # A second person recurs in the photos, so a sweep refuses them.
VARIANTS, STRANGERS, FALSE_MATCH_RATE = 5, 30, 0.01


def find_albums(data, part):
    """Returns the large albums in a fixed shuffled order, and one photo each of some other people."""
    lines = (data / "lfw/photos/pairs.txt").read_text().splitlines()[FOLDS[part]]
    names = sorted({word for line in lines for word in line.split() if not word.isdigit()})
    albums = {name: sorted((data / "lfw/photos" / name).iterdir())[:MOST_PHOTOS] for name in names}
    large = [name for name in names if len(albums[name]) >= LEAST_PHOTOS]
    strangers = [albums[name][0] for name in names if name not in large][:STRANGERS]
    shuffled = np.random.default_rng(0).permutation(large)
    return [albums[name] for name in shuffled if name not in WITH_A_COMPANION], strangers


def tally(outcomes):
    return [int(np.sum(outcomes)), int(np.size(outcomes))]


class Person:
    """One person's photos, of which a sweep gets all but the last two, with all the models but one."""

    def __init__(self, album, strangers, recognisers, left_out, folder):
        paths, self.folder = (*album, *strangers), folder
        people = [0] * len(album) + [1] * len(strangers)
        self.faces = replace(prepare_files(paths, people=people), paths=paths)
        self.album, self.strangers = (np.flatnonzero(self.faces.people == person) for person in (0, 1))
        self.searched = [each for each in recognisers if each is not left_out]
        calibrated = left_out, self.faces, left_out.threshold, "stored", None, CleanEmbeddings(left_out)
        self.left_out = CalibratedModel(*calibrated, album=self.album)
        (folder / "given").mkdir(parents=True, exist_ok=True)
        for path in album[:-HELD_BACK]:
            shutil.copyfile(path, folder / "given" / path.name)

    def sweep(self, name, **flags):
        return workflows.sweep(
            faces=self.folder / "given", models=self.searched, out=self.folder / name, **flags
        )

    def on_new_photos(self, patterns):
        """Counts the held-back photos that the left-out model recognises, at its own threshold."""
        tests, judge = self.album[-HELD_BACK:], load_judge(self.faces, seed=1)
        pairs = Pairs(tests, self.album[:HELD_BACK], tests >= 0, tests * 0)
        overlays = [named.overlay for named in patterns.values()]
        return {
            f"{name}, left-out model, {operator}": tally(row)
            for operator in ("standard", "determined")
            for name, row in zip(
                patterns, judge.score([self.left_out], pairs, overlays, operator).matched[0], strict=True
            )
        }

    def measure_own(self, monkeypatch):
        monkeypatch.setattr(personalising, "ladder", lambda _: [])  # It has no part in the answer's count.
        answer = self.sweep("run")["personal"]
        (best,) = load_patterns(self.folder / "run")
        counts = self.on_new_photos({"own": best} | {p.name: p for p in ladder(published_patterns())})
        counts[f"own, left-out model, determined, {self.left_out.name}"] = counts[
            "own, left-out model, determined"
        ]
        rates = {
            "the answer": answer["estimate"]["by_any"],
            "the answer's left-out model": answer["left_out"],
        }
        counts |= {name: [rate["count"], rate["total"]] for name, rate in rates.items()}
        counts["runs that recommend a published pattern"] = tally([bool(answer["fitted_from"])])
        return counts | self.study(best, [name for fold in answer["folds"] for name in fold["photos"]])

    def measure_held_out(self, monkeypatch):
        """Scores the pattern of `measure_own` with a model that no run was given."""
        (best,) = load_patterns(self.folder / "run")
        counts = self.on_new_photos({"own": best} | {p.name: p for p in ladder(published_patterns())})
        return {name.replace("left-out", "held-out"): count for name, count in counts.items()}

    def study(self, best, names):
        """Gives `study` the run's photos as its judge painted them. None is compared with its original."""
        judge, texture, shots = load_judge(self.faces, seed=0), render_texture(best.overlay), []
        for index in self.album:
            if (path := self.faces.paths[index]).name in names:
                painted = self.folder / f"painted-{index}.png"
                Image.fromarray(judge.photograph(int(index), texture, best.opacity)).save(painted)
                shots.append(Shot(path.name, path, {"person": "me", "pattern": UNPAINTED}))
                shots.append(Shot(painted.name, painted, {"person": "me", "pattern": "best"}, path.name))
        thresholds = {each.name: each.threshold for each in self.searched}
        scores = run_study(shots, self.searched, thresholds, Preparation(), 0).scores
        photos = [[each.photos[shot.name] for each in scores] for shot in shots[1::2]]
        found = np.array([any(score.determined for score in photo) for photo in photos])
        doubted = np.array([any(score.doubt for score in photo) for photo in photos])
        return {"study, recognised": tally(found), "study, cannot tell": tally(doubted & ~found)}

    def measure_variants(self, monkeypatch):
        """Searches for the variants, but leaves out the folds, which only estimate their counts."""
        run, variants = Searches.run, []

        def without_folds(searches, models, split, scorer, folds, count):
            variants.extend(run(searches, models, split, scorer, [], count)[0])
            raise StopIteration

        monkeypatch.setattr(Searches, "run", without_folds)
        with pytest.raises(StopIteration):
            self.sweep("variants", variants=VARIANTS)
        judge, overlays = load_judge(self.faces, seed=1), [named.overlay for named in variants]
        strangers = self.strangers[~too_turned(self.faces, self.strangers)]
        own, others = (
            embed_variants([self.left_out], judge, overlays, i)[0] for i in (self.album, strangers)
        )
        refitted = false_accept_threshold(across_variants(own, others).ravel(), FALSE_MATCH_RATE)
        thresholds = {"its own threshold": self.left_out.threshold, "1 % of painted strangers": refitted}
        return self.on_new_photos({f"variant {n}": named for n, named in enumerate(variants, 1)}) | {
            f"two variants match, left-out model, {words}": tally(
                linked(replace(self.left_out, threshold=threshold), own, self.album, self.album[-HELD_BACK:])
            )
            for words, threshold in thresholds.items()
        }


@pytest.mark.slow
def test_personal_patterns_beat_marks_and_the_answer_holds_in_a_study(data, assets, tmp_path, monkeypatch):
    wanted = dict(word.split("=") for word in f"{USUAL} {os.environ.get('CAMOJAX_PERSONAL', '')}".split())
    out = Path(wanted.get("out", tmp_path)).absolute()
    monkeypatch.setenv("CAMOJAX_CACHE", str(out / "cache"))
    recognisers = [
        load_recogniser(path if (path := data / "models" / f"{name}.onnx").exists() else name)
        for name in wanted["models"].split(",")
    ]
    (albums, strangers), totals = find_albums(data, wanted["part"]), defaultdict(lambda: np.zeros(2, int))
    held_out = [load_recogniser(wanted["held_out"])] if "held_out" in wanted else []
    for measure, people, scorers in (
        (Person.measure_own, "people", recognisers),
        (Person.measure_held_out, "people", held_out),
        (Person.measure_variants, "variants", recognisers),
    ):
        for album, left_out in zip(albums[: int(wanted[people])], itertools.cycle(scorers)):
            folder = out / album[0].parent.name
            if not (saved := folder / f"{measure.__name__}.json").exists():
                with pytest.MonkeyPatch.context() as patch:
                    counts = measure(Person(album, strangers, recognisers, left_out, folder), patch)
                saved.write_text(json.dumps(counts))
                print(f"Saved {saved} after {time.process_time():.0f} CPU seconds.")
            for name, count in json.loads(saved.read_text()).items():
                totals[name] += count

    rates = {name: count / total for name, (count, total) in totals.items()}
    lines = (
        f"{name}: {count} of {total} ({rates[name]:.2f})" for name, (count, total) in sorted(totals.items())
    )
    print(f"\n{wanted}", *lines, sep="\n")
    assert rates["own, left-out model, determined"] <= rates["marks, left-out model, determined"]
    assert rates["the answer"] >= rates["study, recognised"]
