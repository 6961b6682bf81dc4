"""A study as results.json and pairs.csv hold it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from camojax.evaluation.summary import Histogram, describe_models, histogram
from camojax.faces.preparation import NO_FACE
from camojax.files.hashing import hash_values
from camojax.reports import study_wording as wording
from camojax.reports.study_tables import generated_columns
from camojax.study.generating.results import CONTROL, GeneratedStudy
from camojax.study.manifest import UNPAINTED, Shot
from camojax.study.matching import ModelScores, PhotoScore
from camojax.study.results import Study
from camojax.types import Json

PAIR_COLUMNS = ("model", "photo", "anchor", "cosine", "threshold", "match")  # then the photo's labels


def study_to_json(study: Study) -> Json:
    """Returns the contents of results.json."""
    conditions, found = study.conditions, set(study.faces.names)
    lead, models = conditions[study.patterns[0]], [each.model.name for each in study.scores]
    headline = {"clean": conditions[UNPAINTED].rates, "painted": lead.rates, "determined": lead.determined}
    results: Json = {}
    if study.against_plan is not None:
        results["against_plan"] = {name: errors._asdict() for name, errors in study.against_plan.items()}
    if isinstance(study, GeneratedStudy):
        headline["control"] = conditions[CONTROL].rates if CONTROL in conditions else {}
        results["generated"] = {
            "columns": list(map(asdict, generated_columns(study))),
            "kits": study.kits,
            "results": study.kits - len(study.missing),
            "refused": [request.folder.name for request in study.missing if request.refused],
        }
    return results | {
        "rates": {m: {kind: by[m]["rate"] for kind, by in headline.items() if m in by} for m in models},
        **describe_models([each.model for each in study.scores]),
        "determined_thresholds": {each.model.name: each.raised for each in study.scores},
        "verdict": list(wording.verdict(study)),
        "caveat": wording.caveat(study),
        "warnings": list(wording.warnings(study)),
        "notes": list(wording.notes(study)),
        "simulated": study.simulated,
        "conditions": {name: asdict(condition) for name, condition in conditions.items()},
        "breakdowns": {
            column: {value: {name: asdict(c) for name, c in each.items()} for value, each in values.items()}
            for column, values in study.breakdowns.items()
        },
        "photos": [_photo(study, shot) for shot in study.painted],
        "histograms": {s.model.name: bins for s in study.scores if (bins := _histogram(study, s))["counts"]},
        "faces": {
            "hash": hash_values(study.faces.digests, [s.labels for s in study.shots if s.name in found]),
            "photos": len(found),
            "people": study.people,
            "skipped": {s.name: NO_FACE for s in study.shots if s.name not in found} | study.faces.skipped,
        },
        "seed": study.seed,
    }


def pair_rows(study: Study) -> Iterator[Sequence[object]]:
    """Gives each scored photo's cosine with each of its anchors, at its best alignment."""
    for each in study.scores:
        for shot in study.shots:
            match, threshold = each.photos[shot.name].match, each.model.threshold
            for anchor, cosine in zip(match.anchors, match.cosines.tolist(), strict=True) if match else ():
                scored = round(cosine, 7), round(threshold, 7), int(cosine >= threshold)
                yield each.model.name, shot.name, study.faces.names[anchor], *scored, *shot.labels.values()


def _photo(study: Study, shot: Shot) -> Json:
    def described(score: PhotoScore) -> Json:
        return {
            "similarity": score.match and score.match.similarity,
            "standard_similarity": score.match and score.match.standard,
            "outcome": wording.outcome(score),
            "near_miss": score.near_miss,
        }

    scores = {each.model.name: described(each.photos[shot.name]) for each in study.scores}
    return {"photo": shot.name, "labels": shot.labels, "scores": scores}


def _histogram(study: Study, each: ModelScores) -> Histogram:
    series = {"different people": each.strangers}
    for pattern in study.conditions:
        matches = (each.photos[shot.name].match for shot in study.shots if shot.pattern == pattern)
        series[pattern] = np.array([match.similarity for match in matches if match])
    return histogram(series, each.model.threshold)
