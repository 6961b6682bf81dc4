"""The results of a sweep or an evaluation in sentences: verdicts, warnings and notes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from camojax.calibration.models import CalibratedModel
from camojax.evaluation.full import EvaluationResults
from camojax.evaluation.seeds import SeedsResults
from camojax.evaluation.summary import Gain, Headline, PatternResults, Summary
from camojax.faces.collection import Split
from camojax.metrics.rates import MIN_PEOPLE, Rate
from camojax.patterns.storage import NamedPattern
from camojax.scoring.judge import Judge
from camojax.scoring.scorer import Scorer
from camojax.types import Indices

MAX_DEAD_GRADIENTS = 0.1  # share of steps
MOST_NAMED = 3  # groups in a verdict
RUN_FOLDER = "RUN_FOLDER"  # stands for a run's path in sentences, which are shared. The terminal fills it in
OPERATORS = (
    "A determined operator tries eight alignments of each face, and gets whichever of crisp and soft edges "
    "hides less. A standard one tries two alignments, and its rate compares with the paper's."
)
ONE_STUDY = "The only real measurement is one study of 20 people, each photographed in one sitting."
PAPER_GAP = (
    "In the paper, a pattern that left 29 % of faces recognised in simulation left 76 % on real people "
    "with the four models that it was searched on, 80 % with all ten, and 97 % with the worst. "
    "No pattern makes anybody safe."
)
NO_MESH = "These faces have no mesh, so the camera painter laid the pattern flat, and there was no judge."
FOR_EVIDENCE = f"python -m launch.evaluate --pattern {RUN_FOLDER} --faces lfw --models opencv-sface,auraface"
ONLY_BUILT_IN = (
    "This run used only the built-in model, whose own score is no evidence about other recognisers. "
    f"For evidence, run `{FOR_EVIDENCE}`."
)
UNMEASURED = "Transfer was not measured, so other models may do better."
ADVERSARIES = {
    "threshold_only": "refits the threshold only",
    "painted_gallery": "paints the gallery",
    "corrected": "corrects the embeddings",
    "fine_tuned": "fine-tunes the model",
}


def with_sentences[Results: Summary](
    results: Results,
    models: Sequence[CalibratedModel],
    split: Split,
    patterns: Sequence[NamedPattern],
    scorer: Scorer,
) -> Results:
    """Returns the results of a sweep or an evaluation with their verdicts, caveat, warnings and notes."""
    described = {n: replace(p, verdict=pattern_verdict(p, results.unit)) for n, p in results.patterns.items()}
    first, *further = described[patterns[0].name].verdict
    verdict = [f"For {patterns[0].name}, the first pattern: {first}" if patterns[1:] else first, *further]
    notes = [
        *split.notes,
        *model_notes(models),
        *few_people_notes(models, split.faces.people[split.report.first]),
    ]
    notes += _judge_notes(results, padded=isinstance(scorer, Judge) and bool(scorer.padded))
    if isinstance(results, EvaluationResults):
        verdict += _evaluation_verdict(results)
        notes += _distractor_notes(results)
    how = "put on by a simulated hand and camera (the judge)" if results.judged else "laid flat on photos"
    levels = " or ".join(dict.fromkeys(f"{named.opacity:g}" for named in patterns))
    names = ", ".join(results.models)
    caveat = f"This is simulation: paint {how} at opacity {levels}, and scored on {names} only."
    return replace(
        results,
        patterns=described,
        verdict=verdict,
        caveat=" ".join([caveat, *[OPERATORS] * bool(results.determined), PAPER_GAP]),
        warnings=[*_search_warnings(results, patterns), *_control_warnings(results.gains)],
        notes=notes,
    )


def seeds_with_sentences(results: SeedsResults, runs: Mapping[int, Headline]) -> SeedsResults:
    """Leads with the model that recognises most or, on one person's photos, with all the models together."""
    first, *others = runs.values()
    kind = next(k for k in ("determined", "judged", "painted") if k in next(iter(results.each.values())))
    model = max(results.rates, key=lambda name: results.rates[name][kind])
    who, rates, most = model, results.each[model][kind], ", the most of any model" * (len(results.rates) > 1)
    if results.by_any:
        who, rates, most = "at least one model" if most else model, [r["rate"] for r in results.by_any], ""
    verdict = [
        f"Over {len(rates)} seeds{' and with a determined operator' * (kind == 'determined')}, {who} still "
        f"recognises {percent(sum(rates) / len(rates))} of {first.unit} on average "
        f"(from {percent(min(rates))} to {percent(max(rates))}){most}."
    ]
    if kind == "determined":
        verdict.append(
            f"With a standard operator, {model} recognises {percent(results.rates[model]['judged'])}."
        )
    return replace(
        results,
        verdict=[*verdict, UNMEASURED],
        caveat=first.caveat,
        warnings=[f"Seed {seed}: {text}" for seed, run in runs.items() for text in run.warnings],
        notes=[text for text in first.notes if all(text in run.notes for run in others)],
    )


def percent(share: float) -> str:
    """Writes a share in per cent, and never rounds a few faces to none or to all."""
    return f"{100 * share:.{0 if 0.01 <= share <= 0.99 or share in (0, 1) else 2}f} %"


def in_words(rate: Rate, things: str = "pairs") -> str:
    """Writes a share with its interval, or a count where there is no interval."""
    if rate["interval"] is None:
        return f"{rate['count']} of {rate['total']} {things}"
    low, high = map(percent, rate["interval"])
    return f"{percent(rate['rate'])} of {things} (95 % interval {low} to {high})"


def most_recognising(rates: Mapping[str, Rate], among: Collection[str] = ()) -> str:
    """Returns the model with the highest rate, of all or of those `among`."""
    return max(among or rates, key=lambda model: rates[model]["rate"])


def pattern_verdict(results: PatternResults, unit: str) -> list[str]:
    """Leads with the worst news: from a model that the search did not see or, in an album, from any model."""
    stage, rates = next(iter(results.rates.items()))

    def sentence(who: str, by_stage: Mapping[str, Rate], which: str) -> str:
        found = f"{who} still recognises {in_words(by_stage[stage], unit)}{which}."
        if stage != "determined":
            return f"With a standard operator, {found}" if stage == "judged" else found
        standard = in_words(by_stage["judged"], unit)
        return f"With a determined operator, {found} With a standard operator it is {standard}."

    def worst(among: Collection[str], verb: str, alone: str) -> str:
        model = most_recognising(rates, among)
        which = f"the most among the models that the search {verb}" if len(among) > 1 else alone
        return sentence(model, {each: row[model] for each, row in results.rates.items()}, f", {which}")

    verdict = [worst(results.seen, "saw", "and the search saw it")] if results.seen else []
    if unseen := [model for model in rates if model not in results.seen]:
        verdict.insert(0, worst(unseen, "did not see", "and the search did not see it"))
    else:
        verdict[0] += f" {UNMEASURED}"
    if unit == "photos" and len(rates) > 1:
        who = "at least one model" if stage == "determined" else "At least one model"
        verdict.insert(0, sentence(who, results.by_any, ""))
    if searched := len(results.searched_photos):
        verdict.append(
            f"The search saw {searched} of these {results.by_any[stage]['total']} photos, which flatters the "
            "pattern: new photos would be a fair test."
        )
    return verdict


def model_notes(models: Sequence[CalibratedModel]) -> list[str]:
    """Says what is in doubt about the models or their thresholds. Each note names all that it is about."""
    doubts = {
        "These people are too few to rule out a mistake in the TOML file of {}, which would make paint look "
        "better than it is. `camojax models --check --faces lfw` checks it once and for all.": [
            model.name for model in models if not model.checked
        ],
        "These faces are too few or too easy to fit a threshold for {}, so it is the score that 1 % of pairs "
        "of strangers reach.": [model.name for model in models if model.source == "strangers"],
        "The rates of {} mean nothing, as its weights are made-up.": [
            model.name for model in models if model.recogniser.random_init
        ],
    }
    return [note.format(", ".join(names)) for note, names in doubts.items() if names]


def few_people_notes(models: Sequence[CalibratedModel], people: Indices) -> Iterator[str]:
    """Says what could not be fitted or estimated on so few people."""
    if len(set(people.tolist())) < MIN_PEOPLE and not models[0].counts_photos:
        yield f"With fewer than {MIN_PEOPLE} people to report on, rates are counts, with no interval."
    if stored := ", ".join(model.name for model in models if model.source == "stored"):
        yield f"The faces are too few or too easy to fit a threshold, so the stored one is used for {stored}."


def _evaluation_verdict(results: EvaluationResults) -> Iterator[str]:
    """Names the first few groups that do clearly worse, and the most that any adversary achieved."""
    worse = [(group, model) for group in results.groups if (model := group.clearly_worse_on)]
    for group, model in worse[:MOST_NAMED]:
        inside, outside = (in_words(rates[model]) for rates in group.deciding)
        yield (
            f"By {group.factor}, one group does clearly worse: {group.group}. There {model} still recognises "
            f"{inside}, against {outside} elsewhere."
        )
    if worse[MOST_NAMED:]:
        yield f"So do {len(worse) - MOST_NAMED} more: see the table by group."
    if results.adversary:
        attacks = next(iter(results.adversary.values()))
        rates = {(model, way): a.recognised for model, ways in attacks.items() for way, a in ways.items()}
        model, way = max(rates, key=lambda key: rates[key]["rate"])
        yield (
            f"An adversary who knows the pattern and {ADVERSARIES[way]} recognises "
            f"{in_words(rates[model, way])} with {model}, at a threshold that 1 % of strangers reach."
        )


def _search_warnings(results: Summary, patterns: Sequence[NamedPattern]) -> Iterator[str]:
    for named in patterns:
        if named.dead_gradients > MAX_DEAD_GRADIENTS:
            yield (
                f"Gradients were zero or not finite in {100 * named.dead_gradients:.0f} % of the steps that "
                f"found {named.name}: a better pattern may exist, so a high rate does not show that a model "
                "is robust."
            )
        if named.in_sample and results.protocol != "paper":
            yield f"{named.name} was searched with --protocol paper: on its own faces, rates are in-sample."
        if named.is_personal and not named.photos and results.unit == "photos":
            yield f"{named.name} does not record which photos it was searched on: any of those flatter it."
    for model, count in results.not_numbers.items():
        if count:
            yield f"{count} scores from {model} were not numbers. They count as recognised."


def _control_warnings(gains: Iterable[Gain]) -> list[str]:
    """Gives one warning for each pattern and control, naming the models on which it is not surely ahead."""
    doubts: dict[str, dict[str, None]] = defaultdict(dict)
    for gain in gains:
        if (gain.difference["interval"] or [gain.difference["rate"]])[-1] >= 0:
            control = f"{gain.control} paint" + ", with both laid flat" * gain.only_flat
            doubts[f"{gain.pattern} does not do measurably better than {control}"][gain.model] = None
    return [f"On {', '.join(models)}, {doubt}." for doubt, models in doubts.items()]


def _judge_notes(results: Summary, padded: bool) -> Iterator[str]:
    if not results.judged:
        return
    lead = next(iter(results.judged.patterns.values()))
    if lead.lost:
        yield (
            f"Under the judge the detector lost {lead.lost:,} of {lead.pairs:,} painted faces. They stay in "
            "the rate, scored with the alignment of the bare photo."
        )
    if lead.turned:
        yield f"{lead.turned:,} of {lead.pairs:,} faces are turned too far to paint, and count as recognised."
    if padded:
        yield "Where the judge had an aligned crop and no whole photo, it padded the crop."


def _distractor_notes(results: EvaluationResults) -> Iterator[str]:
    for model, found in results.evaluation.items():
        if found.gallery and found.gallery.left_out:
            yield (
                f"Distractors left out for {model}, as they may show somebody in --faces: "
                f"{len(found.gallery.left_out):,}. results.json lists them."
            )
