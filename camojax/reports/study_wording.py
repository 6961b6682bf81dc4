"""A study's outcomes, verdicts, warnings and notes in words."""

from collections.abc import Iterator

import numpy as np

from camojax.faces.detection.candidates import Doubt
from camojax.faces.preparation import NO_FACE
from camojax.reports.wording import PAPER_GAP, few_people_notes, in_words, model_notes, most_recognising
from camojax.study.generating.results import CONTROL, GeneratedStudy
from camojax.study.manifest import UNPAINTED, group
from camojax.study.matching import PhotoScore
from camojax.study.results import MAX_VALUES, Condition, Study

DRIFT = 0.05  # The generated control may fall this far below the originals. In the paper it does not fall.
DOUBTS = {
    Doubt.UNREADABLE: "the file could not be read",
    Doubt.NO_FACE: NO_FACE,
    Doubt.BYSTANDER: "the face found may be a bystander's (crop the photo about the wearer)",
    Doubt.UNLOCATED: "the eyes and mouth could not be placed (take the photo from the front, in even light)",
    Doubt.TOO_CLOSE: "it is too close to a match to call (take more photos)",
    Doubt.NO_ANCHOR: "no unpainted photo to compare with",
    Doubt.UNSURE_ANCHOR: "the unpainted photos may not show the wearer (add one of them alone)",
    Doubt.STRAY: "it does not match this person's other unpainted photos",
}


def outcome(score: PhotoScore) -> str:
    """Says what a model made of one photo."""
    if score.doubt:
        return f"cannot tell: {DOUBTS[score.doubt]}"
    return "still recognised" if score.determined else "not recognised"


def verdict(study: Study) -> Iterator[str]:
    """Gives each pattern's rates with the most recognised first, then the paint's errors and a next step."""
    conditions = {name: study.conditions[name] for name in study.patterns}
    for name in sorted(conditions, key=lambda n: -max(r["rate"] for r in conditions[n].determined.values())):
        yield _pattern_verdict(name, conditions[name])
    if study.against_plan:
        missing, extra = 100 * np.median(list(study.against_plan.values()), axis=0)
        yield (
            f"In the median photo, about {missing:.0f} % of the planned paint seems missing, and what lies "
            f"elsewhere comes to {extra:.0f} % of it. crops/plan-1.jpg shows where."
        )
    elif study.shown_beside_plan:
        yield (
            "Errors cannot be measured in paint that covers so much of the face. Compare each photo with the "
            "plan by eye, in crops/plan-1.jpg."
        )
    elif study.against_plan is not None:
        yield "No photo could be compared with the plan: take one from the front, in which the paint shows."
    scores = [each.photos[s.name] for each in study.scores for s in study.shots if s.pattern in conditions]
    if study.simulated:
        yield "Next, put the paint on a real face, and score photos of it with `camojax study`."
    elif any(score.determined for score in scores):
        yield (
            "Do not rely on paint in which a photo is still recognised. Next, try a thicker coat. If your "
            "pattern leaves skin bare, `camojax sweep --families strokes` finds one that covers the face."
        )
    elif any(score.doubt for score in scores):
        yield (
            "Next, take more photos, with the wearer alone and facing the camera. Paint on the whole face "
            "often hides it from the detector, so expect some that cannot be scored."
        )
    else:
        yield "Next, score photos from another day and in other light, with as many --models as you have."


def _pattern_verdict(name: str, condition: Condition) -> str:
    model = most_recognising(condition.determined)
    most = ", the most of any model here" if len(condition.determined) > 1 else ""
    doubts = {"near misses": condition.near_misses, "photos that are in doubt": condition.cannot_tell}
    counted = " and ".join(f"{kind} ({counts[model]})" for kind, counts in doubts.items() if counts[model])
    return (
        f"With the paint '{name}' and a determined operator, "
        f"{in_words(condition.determined[model], 'photos')} count as recognised by "
        f"{model}{most}.{f' That includes {counted}.' if counted else ''} With a standard "
        f"operator it is {in_words(condition.rates[model], 'photos')}."
    )


def caveat(study: Study) -> str:
    """Says how far the rates can be trusted."""
    scored = f"scored on {', '.join(each.model.name for each in study.scores)} only."
    if isinstance(study, GeneratedStudy):
        return f"An image model painted these photos, and they were {scored} {PAPER_GAP}"
    if study.simulated:
        return f"This study is simulated: the paint was put on by software. It was {scored} {PAPER_GAP}"
    return (
        f"These photos were {scored} Another system, camera or day may still recognise the wearer: "
        "no pattern makes anybody safe."
    )


def warnings(study: Study) -> Iterator[str]:
    """Says which photos are at fault."""
    if isinstance(study, GeneratedStudy):
        yield from _generated_warnings(study)
    if unread := list(study.faces.skipped.items()):
        yield f"Photos that could not be read: {len(unread)}, such as {unread[0][0]} ({unread[0][1]})."
    if alone := [s.name for s in study.painted if study.scores[0].photos[s.name].doubt is Doubt.NO_ANCHOR]:
        yield f"Photos with no unpainted one to compare with: {len(alone)}, such as {alone[0]}."
    for each in study.scores:
        if strays := [name for name, score in each.photos.items() if score.doubt is Doubt.STRAY]:
            yield (
                f"Unpainted photos that {each.model.name} does not match with their person's others, and "
                f"that are in no rate: {', '.join(strays)}."
            )


def _generated_warnings(study: GeneratedStudy) -> Iterator[str]:
    original = study.conditions[UNPAINTED].rates
    if not (control := study.conditions[CONTROL].rates if CONTROL in study.conditions else {}):
        yield "No control was scored, so nothing shows that the image model keeps identity."
    for model, rate in control.items():
        if model in original and rate["rate"] < original[model]["rate"] - DRIFT:
            yield (
                f"The image model changes faces: with no paint, {model} recognises only "
                f"{in_words(rate, 'photos')}. The rates with paint overstate what the paint does."
            )
    if misfiled := [f"{kit} (like photo {photo:04})" for kit, photo in study.misfiled.items()]:
        yield (
            f"Results that look like another person's photo, and may lie in the wrong kit: {len(misfiled)}, "
            f"such as {', '.join(misfiled[:5])}."
        )


def notes(study: Study) -> Iterator[str]:
    """Says what the rates rest on."""
    models = [each.model for each in study.scores]
    if any(model.source == "fitted" for model in models):
        yield "Thresholds are refitted on the unpainted photos, so their own rate is in-sample."
    yield from model_notes(models)
    if not study.conditions[UNPAINTED].rates:
        yield "Nobody has two unpainted photos, so nothing shows that they match without paint."
    yield from few_people_notes(models, np.arange(study.people))
    columns = [column for column in study.shots[0].labels if column not in ("person", "pattern")]
    if many := [column for column in columns if len(group(study.shots, column)) > MAX_VALUES]:
        yield f"Not broken down, for having more than {MAX_VALUES} values: {', '.join(many)}."
    if isinstance(study, GeneratedStudy):
        yield from study.plan.notes
        if study.missing:
            yield (
                f"Kits with no result, which are in no rate: {len(study.missing)} of {study.kits}. "
                f"The service refused {sum(request.refused for request in study.missing)} of them."
            )
        for named in study.plan.chosen:
            if seen := [m.name for m in models if named.has_seen(m.name, m.recogniser.digest)]:
                yield f"The search for {named.name} saw {', '.join(seen)}."
