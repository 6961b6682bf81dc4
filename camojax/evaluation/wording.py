"""Rates, verdicts, warnings and notes in words."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from camojax.calibration.models import CalibratedModel
from camojax.evaluation.same_paint import Attack
from camojax.metrics.rates import MIN_PEOPLE, Rate
from camojax.patterns.storage import NamedPattern
from camojax.types import Indices

MAX_DEAD_GRADIENTS = 0.1  # share of steps
MAX_FLAT_EXCESS = 0.2  # of the flat rate over the judged one
PAPER_GAP = (
    "In the paper, a pattern that left 29 % of faces recognised in simulation left 76 % on real people "
    "with the four models that it was searched on, 80 % with all ten, and 97 % with the worst. "
    "No pattern makes anybody safe."
)
UNMEASURED = "Transfer was not measured, so other models may do better."
ADVERSARIES = {
    "threshold_only": "refits the threshold only",
    "painted_gallery": "paints the gallery",
    "corrected": "corrects the embeddings",
    "fine_tuned": "fine-tunes the model",
}


class Gain(NamedTuple):
    """A pattern beside a control, on one model."""

    model: str
    pattern: str
    control: str
    difference: Rate  # the pattern's rate less the control's
    only_flat: bool = False  # in results that are otherwise the judge's


def percent(share: float) -> str:
    """Never rounds a few faces to none, or to all."""
    return f"{100 * share:.{0 if 0.01 <= share <= 0.99 or share in (0, 1) else 2}f} %"


def in_words(rate: Rate, things: str = "pairs") -> str:
    """A share with its interval, or a count where there is none."""
    if rate["interval"] is None:
        return f"{rate['count']} of {rate['total']} {things}"
    low, high = map(percent, rate["interval"])
    return f"{percent(rate['rate'])} of {things} (95 % interval {low} to {high})"


def most_recognising(rates: Mapping[str, Rate], among: Collection[str]) -> str:
    """The model with the highest rate."""
    return max(among, key=lambda model: rates[model]["rate"])


def transfer_verdict(rates: Mapping[str, Rate], seen: Collection[str], unit: str = "pairs") -> list[str]:
    """Leads with the worst news from a model that the search did not see."""

    def worst(among: Collection[str], verb: str, alone: str) -> str:
        model = most_recognising(rates, among)
        which = f"the most among the models that the search {verb}" if len(among) > 1 else alone
        return f"{model} still recognises {in_words(rates[model], unit)}, {which}."

    known = [worst(seen, "saw", "and the search saw it")] if seen else []
    if unseen := [model for model in rates if model not in seen]:
        return [worst(unseen, "did not see", "and the search did not see it"), *known]
    return [f"{known[0]} {UNMEASURED}"]


def lead_verdict(names: Sequence[str], verdict: list[str]) -> list[str]:
    """The first pattern's verdict, which names it if there are others."""
    return [f"With {names[0]}, the first pattern: {verdict[0]}", *verdict[1:]] if names[1:] else [*verdict]


def adversary_verdict(attacks: Mapping[str, Mapping[str, Attack]]) -> str:
    """The most that any method achieved on any model."""
    rates = {(model, way): a.recognised for model, ways in attacks.items() for way, a in ways.items()}
    model, way = max(rates, key=lambda key: rates[key]["rate"])
    return (
        f"An adversary who knows the pattern and {ADVERSARIES[way]} recognises "
        f"{in_words(rates[model, way])} with {model}, at a threshold that 1 % of strangers reach."
    )


def seeds_verdict(rates: Mapping[str, Sequence[float]], unit: str) -> list[str]:
    """Leads with the model that recognises most, given each model's rate under each seed's pattern."""
    model, each = max(rates.items(), key=lambda item: sum(item[1]))
    most = ", the most of any model" * (len(rates) > 1)
    return [
        f"Over {len(each)} seeds, {model} still recognises {percent(sum(each) / len(each))} of {unit} "
        f"on average (from {percent(min(each))} to {percent(max(each))}){most}.",
        UNMEASURED,
    ]


def simulation_caveat(patterns: Sequence[NamedPattern], models: Sequence[str], judged: bool) -> str:
    """What was simulated, and how far that is from real paint."""
    how = "put on by a simulated hand and camera (the judge)" if judged else "laid flat on photos"
    levels, names = " or ".join(dict.fromkeys(f"{named.opacity:g}" for named in patterns)), ", ".join(models)
    return f"This is simulation: paint {how} at opacity {levels}, and scored on {names} only. {PAPER_GAP}"


def control_warnings(gains: Iterable[Gain]) -> list[str]:
    """One warning for each pattern and control, naming the models on which it is not surely ahead."""
    doubts: dict[str, dict[str, None]] = defaultdict(dict)
    for model, pattern, control, difference, only_flat in gains:
        if (difference["interval"] or [difference["rate"]])[-1] >= 0:
            flat = ", with both laid flat" * only_flat
            doubts[f"{pattern} does not do measurably better than {control} paint{flat}"][model] = None
    return [f"On {', '.join(models)}, {doubt}." for doubt, models in doubts.items()]


def flat_paint_warnings(name: str, rates: Mapping[str, Mapping[str, Rate]], unit: str) -> Iterable[str]:
    """Where flat paint does far worse than the judge's, the verdict rests on the judge's guesses."""
    flat, judged = rates["flat"], rates.get("judged", rates["flat"])
    if worse := [model for model in flat if flat[model]["rate"] > judged[model]["rate"] + MAX_FLAT_EXCESS]:
        model = most_recognising(flat, worse)
        yield (
            f"With {name} laid flat, with sharp edges and no shading, {model} recognises "
            f"{in_words(flat[model], unit)}. Real paint may do as badly: soften its edges, and check it."
        )


def search_warnings(named: NamedPattern, protocol: str) -> Iterable[str]:
    """What was amiss in a pattern's search. A seed moves nobody between the parts of a split."""
    share = named.origin.get("dead_gradients")
    if isinstance(share, int | float) and share > MAX_DEAD_GRADIENTS:
        yield (
            f"Gradients were zero or not finite in {100 * share:.0f} % of the steps that found {named.name}: "
            "a better pattern may exist, so a high rate does not show that a model is robust."
        )
    if named.origin.get("protocol") == "paper" != protocol:
        yield f"{named.name} was searched with --protocol paper: if on these faces, its rates are in-sample."


def not_a_number_warnings(model: str, count: int) -> list[str]:
    return [f"{count} scores from {model} were not numbers. They count as recognised."] if count else []


def few_people_notes(models: Sequence[CalibratedModel], people: Indices) -> Iterable[str]:
    """What could not be fitted or estimated on so few people."""
    if len(set(people.tolist())) < MIN_PEOPLE and not models[0].counts_photos:
        yield f"With fewer than {MIN_PEOPLE} people to report on, rates are counts, with no interval."
    if stored := ", ".join(model.name for model in models if model.source == "stored"):
        yield f"The faces are too few or too easy to fit a threshold, so the stored one is used for {stored}."


def untrained_notes(models: Sequence[CalibratedModel]) -> list[str]:
    names = [model.name for model in models if model.recogniser.random_init]
    return [f"{name} has made-up weights, so its rates mean nothing." for name in names]


def distractor_notes(left_out: Mapping[str, Sequence[str]]) -> list[str]:
    """A note for each model's gallery from which distractors were left out."""
    return [
        f"Distractors left out for {model}, as they may show somebody in --faces: {len(names):,}, such as "
        f"{names[0]}. results.json lists them."
        for model, names in left_out.items()
        if names
    ]
