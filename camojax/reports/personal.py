"""A personal sweep's answer in sentences, and the tables that it adds to the report."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from camojax.evaluation.summary import Summary
from camojax.metrics.rates import Rate
from camojax.patterns.regions import Regions
from camojax.patterns.space import Space
from camojax.patterns.strokes import Strokes
from camojax.personal.results import Answer, Recognised
from camojax.recognisers.zoo import BUILT_IN, ZOO, Entry
from camojax.reports.tables import Row, Table, rate_cell, tabulate
from camojax.reports.wording import RUN_FOLDER, in_words, most_recognising

ENOUGH_PHOTOS = 6
TOO_OFTEN = 0.25  # the share of the photos above which it is worth searching again before painting
CLEARLY_BETTER = 0.25  # the share of the photos that another pattern must gain, and never fewer than two
MORE_COVERAGE = 0.4
ENOUGH_STROKES = 5  # More than this many showed no clear gain on a model that the search did not see.
SUGGESTED_MODELS = 3


def with_answer(results: Summary, answer: Answer, space: Space) -> Summary:
    """Returns the results with the answer as their verdict.

    Each pattern's own verdict goes into its guide, so it leaves out the next step.
    """
    patterns, grounds = {}, [*_variants(answer), _transfer(answer)]
    for name, each in results.patterns.items():
        if name == answer.recommended:
            patterns[name] = replace(each, verdict=[_headline(answer.estimate), _choice(answer), *grounds])
        else:
            patterns[name] = replace(each, verdict=[_headline(answer.compared[name]), *grounds])
    verdict = [_headline(answer.estimate), next_step(answer, space), _choice(answer), *grounds]
    return replace(results, verdict=verdict, patterns=patterns, notes=[*_notes(answer), *results.notes])


def personal_rates(answer: Answer) -> dict[str, dict[str, Rate]]:
    """Returns each operator's rate for the person's own patterns and for the ladder."""
    return {
        name: {"determined operator": each.by_any, "standard operator": each.standard}
        if each.standard
        else {"laid flat": each.by_any}
        for name, each in (answer.compared | {answer.recommended: answer.estimate}).items()
    }


def personal_tables(answer: Answer) -> Iterator[Table]:
    """Yields the person's own patterns beside the ladder, and then whether variants match each other."""
    rows: list[Row] = []
    for name, each in answer.compared.items():
        cells = {"any model": rate_cell(each.by_any)}
        if each.standard:
            cells = {"determined": rate_cell(each.by_any), "standard": rate_cell(each.standard)}
        by_model = {model: rate_cell(rate) for model, rate in each.by_model.items()}
        label = name + " (recommended)" * (name == answer.recommended)
        rows.append((["published" if name in answer.ladder else "your paints", label], cells | by_model))
    caption = (
        "Your photos on which at least one model still recognises you, and then each model's count. Patterns "
        "in your paints come first. The published ones follow in their own paints, from least paint to most."
    )
    caption += " Each model's count is for the determined operator." * bool(answer.estimate.standard)
    yield tabulate("compared", "Your pattern and the ladder", caption, ["kind", "pattern"], rows)
    if answer.linked:
        rows = [([model], {"pairs that match": rate_cell(rate)}) for model, rate in answer.linked.items()]
        caption = (
            "Each held-out photo in each variant, against each of your other photos in each other variant."
        )
        yield tabulate("linked", "One variant against another", caption, ["model"], rows)


def next_step(answer: Answer, space: Space) -> str:
    """Says what to do next. It always names the guide, even where another search should come first."""
    guide = f"get the guide with `camojax paint --pattern {RUN_FOLDER} --photo PHOTO`"
    if advice := _reason_to_repeat(answer, space):
        return f"Next, {advice}. To paint this pattern all the same, {guide}."
    return f"Next, {guide}, paint your face, photograph it, and check the real paint with `camojax study`."


def _reason_to_repeat(answer: Answer, space: Space) -> str | None:
    rate, again = answer.estimate.by_any, "run it again with a new --out and"
    if list(answer.estimate.by_model) == [BUILT_IN]:
        return f"{again} --models opencv-sface, since {BUILT_IN} is only a small stand-in"
    if 2 * answer.turned > rate["count"] > TOO_OFTEN * rate["total"]:
        return f"{again} photos from the front, since a head that is turned too far counts as recognised"
    if rate["total"] < ENOUGH_PHOTOS:
        return (
            f"{again} {ENOUGH_PHOTOS} photos or more from different days, since these are too few to rely on"
        )
    if rate["rate"] <= TOO_OFTEN:
        return (
            f"{again} photos from different days, since these are much alike" if answer.one_sitting else None
        )
    if isinstance(space, Regions) and space.coverage < MORE_COVERAGE:
        return f"{again} more paint: --coverage {MORE_COVERAGE}, or --strokes 8 with a light and a dark paint"
    if not (isinstance(space, Strokes) and space.has_contrast):
        return f"{again} --strokes 8, with a light and a dark paint, since this pattern is often recognised"
    if space.strokes < ENOUGH_STROKES:
        return f"{again} --strokes {ENOUGH_STROKES}, since this pattern is often recognised"
    return "uncover more skin to paint if you can, and do not rely on this pattern"


def _headline(outcome: Recognised) -> str:
    """Says on how many photos the person is still recognised, and by which models."""
    count, total, rates = outcome.by_any["count"], outcome.by_any["total"], outcome.by_model
    worst = sorted((name for name in rates if rates[name]["count"]), key=lambda name: -rates[name]["count"])
    each = [f"{name} on {rates[name]['count']}" for name in worst]
    by = _listed(each) if each and len(rates) > 1 else _listed(list(rates), "or")
    text = f"you would still be recognised on {count} of your {total} photos"
    if not outcome.standard:
        return f"In simulated paint {text}, by {by}."
    return (
        f"In simulated paint and against a determined operator, {text}, by {by}. "
        f"A standard operator recognises {outcome.standard['count']}."
    )


def _notes(answer: Answer) -> Iterator[str]:
    """Says which models to add, and how the figures were measured."""
    yield from _further_models(answer.estimate.by_model)
    yield (
        f"Each photo was painted with a pattern from one of {len(answer.folds)} searches that never had that "
        "photo, and was compared with the closest of your other photos. The pattern that was searched on all "
        "of them was judged too, and the worse count stands."
    )
    if answer.estimate.standard:
        yield "The first line counts a near miss as recognised, as a study does. The table of rates does not."
    if answer.estimate != answer.compared[answer.recommended]:
        yield (
            f"{answer.recommended} looks better in the comparison than in the first line, which allows for "
            "its having been chosen on the same photos."
        )
    if answer.linked:
        yield (
            "Your photos hold no strangers to refit a threshold for painted faces on, so variants are "
            "compared at each model's own threshold."
        )


def _choice(answer: Answer) -> str:
    """Says where best.json came from, and whether a pattern on the ladder is clearly better."""
    counts = {name: outcome.by_any["count"] for name, outcome in answer.compared.items()}
    text = "best.json is a pattern of your own."
    if answer.fitted_from:
        text = (
            f"best.json is the published pattern {answer.fitted_from} in your paints, since a pattern of "
            f"your own did no better (recognised on {next(iter(counts.values()))})."
        )
    rate, rival = answer.estimate.by_any, min(answer.ladder, key=counts.__getitem__, default=None)
    if rival and rate["count"] - counts[rival] >= max(2, CLEARLY_BETTER * rate["total"]):
        return (
            f"{text} The published pattern {rival} protects you clearly better: you are recognised on "
            f"{counts[rival]}. It has its own paints and zones: see `camojax paint --pattern {rival}`."
        )
    return f"{text} No pattern on the report's ladder protects you clearly better."


def _variants(answer: Answer) -> list[str]:
    if not answer.variants:
        return []
    counts = [str(answer.compared[name].by_any["count"]) for name in answer.variants]
    model = most_recognising(answer.linked)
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
        "Each photo was also scored by a model that was left out of its search. Those recognised "
        f"{in_words(answer.left_out, 'photos')}."
    )
    if answer.known_to_start:
        return (
            f"{text} That flatters the pattern: {_listed(answer.known_to_start)} had a part in it all the "
            "same, through a published pattern or a distilled model. Other models may do better."
        )
    return f"{text} Only that is evidence about other models."


def _further_models(given: Collection[str]) -> list[str]:
    """Suggests a model that can be downloaded, from each family that the run lacked."""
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
