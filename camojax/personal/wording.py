"""A personal sweep's answer in words."""

from collections.abc import Collection, Sequence

from camojax.personal.results import Answer, Recognised
from camojax.recognisers.zoo import BUILT_IN, ZOO, Entry
from camojax.reports.wording import in_words, most_recognising

ENOUGH_PHOTOS = 6
TOO_OFTEN = 0.25  # a share of the photos, above which it is worth searching again before painting
MORE_PAINT = 0.4  # a coverage
SUGGESTED_MODELS = 3
GET_THE_GUIDE = "Next, get the guide"


def headline(outcome: Recognised) -> str:
    """On how many photos the person is still recognised, and by what."""
    count, total, rates = outcome.by_any["count"], outcome.by_any["total"], outcome.by_model
    start = f"In simulated paint you would still be recognised on {count} of your {total} photos"
    if not count:
        return f"{start}, by {_listed(list(rates), 'or')}."
    worst = sorted((name for name in rates if rates[name]["count"]), key=lambda name: -rates[name]["count"])
    each = [f"{name} on {rates[name]['count']}" for name in worst]
    return f"{start}: by {_listed(each)}." if len(rates) > 1 else f"{start}, by {worst[0]}."


def personal_verdict(answer: Answer, coverage: float, folder: str) -> list[str]:
    """The headline, the next step, and then what they rest on. `folder` is quoted for a shell."""
    sentences = [headline(answer.estimate), _next_step(answer, coverage, folder), _recommendation(answer)]
    return [*sentences, *_variants(answer), _transfer(answer)]


def personal_notes(answer: Answer) -> list[str]:
    """Which models to add, and how the figures were measured."""
    notes = [
        *_further_models(answer.estimate.by_model),
        f"Each photo was painted with a pattern from one of {len(answer.folds)} searches that never had that "
        "photo, and was compared with the closest of your other photos. Your own pattern was then searched "
        "on all of them.",
    ]
    if answer.estimate != answer.compared[answer.recommended]:
        notes.append(
            f"{answer.recommended} looks better in the comparison than in the first line, which allows for "
            "its having been chosen on the same photos."
        )
    if answer.linked:
        notes.append(
            "Your photos hold no strangers to refit a threshold for painted faces on, so variants are "
            "compared at each model's own threshold."
        )
    return notes


def _next_step(answer: Answer, coverage: float, folder: str) -> str:
    rate, models = answer.estimate.by_any, list(answer.estimate.by_model)
    if models == [BUILT_IN]:
        return f"Next, run it again with --models opencv-sface: {BUILT_IN} is only a small stand-in."
    if 2 * answer.turned > rate["count"] > TOO_OFTEN * rate["total"]:
        return "Next, run it again on photos from the front: a head turned too far counts as recognised."
    if answer.one_sitting or rate["total"] < ENOUGH_PHOTOS:
        why = "these are much alike" if answer.one_sitting else "these are too few to rely on"
        return f"Next, run it again with {ENOUGH_PHOTOS} photos or more, from different days: {why}."
    if rate["rate"] > TOO_OFTEN and coverage < MORE_PAINT:
        return f"Next, run it again with more paint: --coverage {MORE_PAINT}, and a new --out."
    if rate["rate"] > TOO_OFTEN:
        return "Next, try fewer zones in --avoid, or darker and lighter paints: do not rely on this pattern."
    return (
        f"{GET_THE_GUIDE} with `camojax paint --pattern {folder} --photo PHOTO`, paint your face, "
        "photograph it, and check the real paint with `camojax study`."
    )


def _recommendation(answer: Answer) -> str:
    counts = {name: outcome.by_any["count"] for name, outcome in answer.compared.items()}
    own = answer.variants or list(counts)[:1]
    if answer.fitted_from:
        chosen = (
            f"best.json is the published pattern {answer.fitted_from} in your paints, since a pattern of "
            f"your own did no better (recognised on {counts[own[0]]})."
        )
    else:
        chosen = "best.json is a pattern of your own."
    if not (rivals := [name for name in counts if name not in (*own, answer.recommended)]):
        return chosen
    rival = min(rivals, key=counts.__getitem__)
    other = "other " * bool(answer.fitted_from)
    text = f"{chosen} With the best {other}published pattern, {rival}, you are recognised on {counts[rival]}"
    if counts[rival] < counts[answer.recommended]:
        return f"{text}: it may not keep to your paints, zones or coverage, but consider it."
    return f"{text}."


def _variants(answer: Answer) -> list[str]:
    if not answer.variants:
        return []
    counts = [str(answer.compared[name].by_any["count"]) for name in answer.variants]
    model = most_recognising(answer.linked, answer.linked)
    return [
        f"The {len(counts)} variants in winners/ are recognised on {_listed(counts)} of your photos: "
        "do not wear one that is often recognised.",
        f"A photo in one variant matches a photo in another in {in_words(answer.linked[model])}, by {model}"
        + ", the most of any model" * (len(answer.linked) > 1)
        + ".",
    ]


def _transfer(answer: Answer) -> str:
    if answer.left_out is None:
        return "The search saw this model, so the figure is no evidence about others, which may do better."
    text = (
        "Each photo also met a model that its search went without, which recognised "
        f"{in_words(answer.left_out, 'photos')}."
    )
    if answer.known_to_start:
        return (
            f"{text} That flatters the pattern: {_listed(answer.known_to_start)} had a part in it all the "
            "same, through a published pattern or a distilled model. Other models may do better."
        )
    return f"{text} Only that is evidence about other models."


def _further_models(given: Collection[str]) -> list[str]:
    """One that can be downloaded from each family that the run lacked."""
    families = {ZOO[key].family for name in given if (key := name.replace("_", "-")) in ZOO}
    best: dict[str, Entry] = {}
    for entry in sorted(ZOO.values(), key=lambda each: (each.non_commercial, -(each.published_lfw or 0))):
        if entry.download and entry.family not in families:
            best.setdefault(entry.family, entry)
    ready_first = sorted(best.values(), key=lambda entry: "threshold" not in entry.settings)
    if not (entries := ready_first[:SUGGESTED_MODELS]):
        return []
    listed = _listed([f"{entry.name} ({entry.megabytes} MB)" for entry in entries])
    return [
        f"Worth adding to --models, as they are built differently: {listed}. Where one has no stored "
        "threshold, `camojax models --models NAME --check` finds it."
    ]


def _listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if words[1:] else words[0]
