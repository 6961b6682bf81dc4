"""Measures personal patterns on LFW, by a model and on photos that their runs never had.

The models take turns to be left out, one for each person. CAMOJAX_PERSONAL overrides parts of `USUAL`, as in
"people=20 part=test".
"""

import itertools
import os
import shutil
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from camojax import load_patterns, load_recogniser, workflows
from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.models import CalibratedModel
from camojax.evaluation.same_paint import FALSE_MATCH_RATE
from camojax.faces.collection import Pairs
from camojax.faces.loading import load_faces
from camojax.metrics.rates import recognised
from camojax.metrics.thresholds import false_accept_threshold
from camojax.personal.starts import published_patterns
from camojax.personal.variants import across_variants, embed_variants, linked
from camojax.scoring.judge import load_judge

USUAL = "people=4 variants=1 part=validation models=mobilefacenet,edgeface_xs,dlib,opencv-sface"
FOLDS = {"validation": slice(4201, 4801), "test": slice(4801, 6001)}  # lines of pairs.txt
LEAST_PHOTOS, MOST_PHOTOS, HELD_BACK = 6, 10, 2


def lay_out(data, folder, part):
    """Copies the photos of the people who have enough, and returns their names in a fixed shuffled order."""
    lines = (data / "lfw/photos/pairs.txt").read_text().splitlines()[FOLDS[part]]
    names = sorted({word for line in lines for word in line.split() if not word.isdigit()})
    albums = {name: sorted((data / "lfw/photos" / name).iterdir())[:MOST_PHOTOS] for name in names}
    albums = {name: album for name, album in albums.items() if len(album) >= LEAST_PHOTOS}
    for name, album in albums.items():
        (folder / name).mkdir(parents=True)
        for path in album:
            shutil.copy(path, folder / name)
    return np.random.default_rng(0).permutation(list(albums)).tolist()


def refitted(model, painted, strangers):
    """At the threshold that 1 % of other people reach, when they wear another of this person's variants."""
    impostors = across_variants(painted, strangers).ravel()
    return replace(model, threshold=false_accept_threshold(impostors, FALSE_MATCH_RATE))


def share(outcomes):
    outcomes = np.concatenate(outcomes)
    return f"{outcomes.sum()} of {outcomes.size} ({outcomes.mean():.2f})"


@pytest.mark.slow
def test_personal_patterns_beat_the_published_ones(data, assets, tmp_path):
    wanted = dict(word.split("=") for word in f"{USUAL} {os.environ.get('CAMOJAX_PERSONAL', '')}".split())
    recognisers = [
        load_recogniser(path if (path := data / "models" / f"{name}.onnx").exists() else name)
        for name in wanted["models"].split(",")
    ]
    names = lay_out(data, tmp_path / "all", wanted["part"])[: int(wanted["people"])]
    faces, variants, published = load_faces(tmp_path / "all"), int(wanted["variants"]), published_patterns()
    everybody, judge = np.arange(len(faces.names)), load_judge(faces, seed=1)
    models = [
        CalibratedModel(each, faces, each.threshold, "stored", None, CleanEmbeddings(each), album=everybody)
        for each in recognisers
    ]
    labels = [*(f"own {n + 1}" for n in range(variants)), *(named.name for named in published)]
    outcomes, estimates = defaultdict(list), defaultdict(list)
    for name, left_out in zip(names, itertools.cycle(models)):
        album = everybody[[photo.startswith(f"{name}/") for photo in faces.names]]
        (given := tmp_path / "given" / name).mkdir(parents=True)
        for index in album[:-HELD_BACK]:
            shutil.copy(faces.paths[index], given)
        searched = [model.recogniser for model in models if model is not left_out]
        results = workflows.sweep(faces=given, models=searched, variants=variants, out=tmp_path / name)
        estimates["first line"].append(results["personal"]["estimate"]["by_any"]["rate"])
        estimates["left-out model"].append(results["personal"]["left_out"]["rate"])
        tests, overlays = (
            album[-HELD_BACK:],
            [p.overlay for p in (*load_patterns(tmp_path / name), *published)],
        )
        pairs = Pairs(tests, album[:HELD_BACK], np.ones(HELD_BACK, bool), np.zeros(HELD_BACK, int))
        tables = judge.score(models, pairs, overlays).similarities
        matched = {m: recognised(table, m.threshold) for m, table in zip(models, tables, strict=True)}
        for label, row in zip(labels, matched.pop(left_out), strict=True):
            outcomes[label, "left out"].append(row)
            outcomes[label, f"left out, {left_out.name}"].append(row)
        for label, rows in zip(labels, np.swapaxes([*matched.values()], 0, 1), strict=True):
            outcomes[label, "searched on"].append(rows.ravel())
            outcomes[label, "searched on, any"].append(rows.any(axis=0))
        if variants > 1:
            strangers = np.setdiff1d(everybody, album)[::4]
            painted = (embed_variants(models, judge, overlays[:variants], i) for i in (album, strangers))
            for model, own, others in zip(models, *painted, strict=True):
                role = "left out" if model is left_out else "searched on"
                for threshold, each in {"refitted": refitted(model, own, others), "own": model}.items():
                    outcomes[f"linked at the {threshold} threshold", role].append(
                        linked(each, own, album, tests)
                    )

    print(f"\n{wanted}", *(f"{key}: {share(rows)}" for key, rows in sorted(outcomes.items())), sep="\n")
    print(
        "The runs' own estimates:", {kind: round(float(np.mean(each)), 2) for kind, each in estimates.items()}
    )
    own, *others = (np.mean(outcomes[label, "left out"]) for label in (labels[0], *labels[variants:]))
    assert own <= min(others)
