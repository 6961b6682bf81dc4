"""A study's outcomes, verdicts, warnings and notes in words."""

import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from camojax.evaluation.calibration import model_notes
from camojax.evaluation.manifest import UNPAINTED
from camojax.evaluation.study import MAX_VALUES, Condition, Study
from camojax.evaluation.study_matching import PhotoScore
from camojax.evaluation.wording import PAPER_GAP, few_people_notes, in_words, most_recognising
from camojax.faces.detection.candidates import Doubt
from camojax.faces.preparation import NO_FACE

SIMULATED = (
    "This study is simulated: the paint was put on by software. It was scored on {} only. " + PAPER_GAP
)
REAL = (
    "These photos were scored on {} only. Another system, camera or day may still recognise the wearer: "
    "no pattern makes anybody safe."
)
DOUBTS = {
    Doubt.NO_FACE: NO_FACE,
    Doubt.BYSTANDER: "the face found may be a bystander's (crop the photo about the wearer)",
    Doubt.UNLOCATED: "the detector is unsure where a face is (try another --detector)",
    Doubt.NEAR_MISS: "it nearly matches, and might with a better alignment",
    Doubt.NO_ANCHOR: "no unpainted photo to compare with",
    Doubt.UNSURE_ANCHOR: "the unpainted photos may not show the wearer (add one of them alone)",
    Doubt.STRAY: "it does not match this person's other unpainted photos",
}


def outcome(score: PhotoScore) -> str:
    """What a model says of one photo."""
    if score.doubt:
        return f"cannot tell: {DOUBTS[score.doubt]}"
    return "still recognised" if score.recognised else "not recognised"


def verdicts(conditions: Mapping[str, Condition]) -> list[str]:
    """A sentence or two for each pattern, the most recognised first."""

    def highest_rate(name: str) -> float:
        return max((rate["rate"] for rate in conditions[name].rates.values()), default=-1)

    return [_verdict(name, conditions[name]) for name in sorted(conditions, key=highest_rate, reverse=True)]


def _verdict(name: str, condition: Condition) -> str:
    sentence = f"With {name}, no photo could be scored."
    if rates := condition.rates:
        model = most_recognising(rates, rates)
        most = ", the most of any model here" if len(rates) > 1 else ""
        sentence = f"With {name}, {model} still recognises {in_words(rates[model], 'photos')}{most}."
    lost = f" Photos of which we cannot tell, and which do not count as protected: {condition.lost}."
    return sentence + lost * bool(condition.lost)


def warnings(study: Study) -> Iterator[str]:
    """Which photos are at fault."""
    if unread := list(study.faces.skipped.items()):
        yield f"Photos that could not be read: {len(unread)}, such as {unread[0][0]} ({unread[0][1]})."
    painted = [shot.name for shot in study.shots if shot.pattern != UNPAINTED]
    first = study.scores[0].photos
    if alone := [name for name in painted if name in first and first[name].doubt is Doubt.NO_ANCHOR]:
        yield f"Photos with no unpainted one to compare with: {len(alone)}, such as {alone[0]}."
    for each in study.scores:
        if strays := [name for name, score in each.photos.items() if score.doubt is Doubt.STRAY]:
            yield (
                f"Unpainted photos that {each.model.name} does not match with their person's others, and "
                f"that are in no rate: {', '.join(strays)}."
            )


def notes(study: Study) -> Iterator[str]:
    """What the rates rest on."""
    models = [each.model for each in study.scores]
    if any(model.source == "fitted" for model in models):
        yield "Thresholds are refitted on the unpainted photos, so their own rate is in-sample."
    yield from model_notes(models)
    compared = study.compared(study.shots)
    if all(shot.pattern != UNPAINTED for shot in compared):
        yield "Nobody has two unpainted photos, so nothing shows that they match without paint."
    yield from few_people_notes(
        models, np.arange(len({s.person for s in compared if s.pattern != UNPAINTED}))
    )
    if many := [
        name for name, values in study.columns().items() if len(values) > MAX_VALUES and name != "person"
    ]:
        yield f"Not broken down, for having more than {MAX_VALUES} values: {', '.join(many)}."


def plan_verdict(shares: Mapping[str, Mapping[str, float]]) -> str:
    """How far the paint is from its plan, given each photo's missing and extra paint."""
    if not shares:
        return "No photo could be compared with the plan: take one from the front, in which the paint shows."
    missing, extra = (
        statistics.median(each[kind] for each in shares.values()) for kind in ("missing", "extra")
    )
    return (
        f"In the median photo, about {100 * missing:.0f} % of the planned paint seems missing, and what lies "
        f"elsewhere comes to {100 * extra:.0f} % of it. crops/plan-1.jpg shows where."
    )
