"""A study as results.json and pairs.csv hold it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from camojax.evaluation import study_wording as wording
from camojax.evaluation.manifest import UNPAINTED, Shot
from camojax.evaluation.study import Condition, Study, group
from camojax.evaluation.study_matching import ModelScores
from camojax.evaluation.summary import Histogram, describe_models, histogram
from camojax.faces.preparation import NO_FACE
from camojax.files.hashing import hash_values
from camojax.metrics.rates import Rate
from camojax.types import Json

PAIR_COLUMNS = ("model", "photo", "anchor", "cosine", "threshold", "match")  # then the photo's labels


def study_to_json(study: Study, simulated: bool) -> Json:
    """The contents of results.json."""
    models, conditions = [each.model for each in study.scores], study.conditions()
    painted = {name: entry for name, entry in conditions.items() if name != UNPAINTED}
    lead = next((entry.rates for entry in painted.values() if entry.rates), {})
    painted_shots, found = [shot for shot in study.shots if shot.pattern != UNPAINTED], set(study.faces.names)
    histograms = {each.model.name: _histogram(study, each) for each in study.scores}
    return {
        "rates": headline_rates(study, {"clean": conditions[UNPAINTED].rates, "painted": lead}),
        **describe_models(models),
        "verdict": wording.verdicts(painted),
        "caveat": (wording.SIMULATED if simulated else wording.REAL).format(
            ", ".join(m.name for m in models)
        ),
        "warnings": list(wording.warnings(study)),
        "notes": list(wording.notes(study)),
        "simulated": simulated,
        "conditions": _conditions(conditions),
        "breakdowns": {
            column: {value: _conditions(entries) for value, entries in values.items()}
            for column, values in study.breakdowns().items()
        },
        "photos": [_photo(study, shot) for shot in painted_shots],
        "histograms": {name: bins for name, bins in histograms.items() if bins["counts"]},
        "faces": {
            "hash": hash_values(study.faces.digests, [s.labels for s in study.shots if s.name in found]),
            "photos": len(found),
            "people": len({shot.person for shot in study.compared(painted_shots)}),
            "skipped": {s.name: NO_FACE for s in study.shots if s.name not in found} | study.faces.skipped,
        },
        "seed": study.seed,
    }


def headline_rates(study: Study, kinds: Mapping[str, Mapping[str, Rate]]) -> Json:
    """`rates[model][kind]`, for those that were measured."""
    names = [each.model.name for each in study.scores]
    return {
        name: {kind: rates[name]["rate"] for kind, rates in kinds.items() if name in rates} for name in names
    }


def pair_rows(study: Study) -> Iterator[Sequence[object]]:
    """For each photo that is in a rate, its best crop's cosine with each anchor."""
    for each in study.scores:
        threshold = each.model.threshold
        for shot in study.compared(study.shots):
            if (score := each.photos[shot.name]).attempt and not score.doubt:
                for anchor, cosine in zip(score.anchors, score.attempt.cosines.tolist(), strict=True):
                    scored = round(cosine, 7), round(threshold, 7), int(cosine >= threshold)
                    yield (
                        each.model.name,
                        shot.name,
                        study.faces.names[anchor],
                        *scored,
                        *shot.labels.values(),
                    )


def _conditions(conditions: Mapping[str, Condition]) -> Json:
    return {name: dict(vars(condition)) for name, condition in conditions.items()}


def _photo(study: Study, shot: Shot) -> Json:
    found = {}
    for each in study.scores:
        if score := each.photos.get(shot.name):
            similarity = score.attempt.similarity if score.attempt and not score.doubt else None
            found[each.model.name] = {"similarity": similarity, "outcome": wording.outcome(score)}
        else:
            found[each.model.name] = {
                "similarity": None,
                "outcome": f"not scored: {study.faces.skipped[shot.name]}",
            }
    return {"photo": shot.name, "labels": shot.labels, "scores": found}


def _histogram(study: Study, each: ModelScores) -> Histogram:
    series = {"different people": each.strangers}
    for pattern, shots in group(sorted(study.shots, key=lambda s: s.pattern != UNPAINTED), "pattern").items():
        scores = (each.photos[shot.name] for shot in study.compared(shots))
        series[pattern] = np.array([s.attempt.similarity for s in scores if s.attempt and not s.doubt])
    return histogram(series, each.model.threshold)
