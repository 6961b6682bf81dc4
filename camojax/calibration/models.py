"""Sets a recogniser's threshold on a set of faces, and refuses one that cannot tell them apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float, Int

from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.identities import check_identities, portrait_embeddings
from camojax.calibration.preprocessing_check import check_preprocessing
from camojax.devices import side_by_side
from camojax.errors import InputError
from camojax.faces.collection import Faces, Pairs, Split
from camojax.faces.splitting import LEAST_PEOPLE
from camojax.metrics.rates import (
    MIN_PEOPLE,
    Rate,
    Similarities,
    cosines,
    estimate_rate,
    recognised,
)
from camojax.metrics.thresholds import (
    accuracy,
    best_threshold,
    choose_threshold,
    cross_person_similarities,
    cross_validate,
)
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Embeddings, Indices, Json

MIN_ACCURACY = 0.85  # on LFW, weak models pass 0.9, and a grossly wrong scaling leaves about 0.7
MIN_STUDENT_ACCURACY = 0.7  # a distilled model is weaker, and its scaling cannot be wrong
CHECKED_PAIRS = 400  # a broken model is stopped after this many, not after all
CROSSED_FACES = 2000  # that are all compared with each other, to see how high strangers score


@dataclass(frozen=True, eq=False)
class CalibratedModel:
    """A recogniser with its threshold for one set of faces, and all that it has embedded of them."""

    recogniser: Recogniser
    faces: Faces
    threshold: float
    source: str  # of the threshold: "fitted", "ten-fold", "strangers", "stored" or "given"
    accuracy: float | None  # on the unpainted pairs; None with too few people to measure it
    cache: Callable[[Faces, Indices], Embeddings]  # embeds the anchors, which only an adversary paints
    painted: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)  # kept by `scoring`
    album: Indices | None = None  # of one or two people: the photos that are all anchors of each other
    strangers: Indices = field(default_factory=lambda: np.zeros(0, int))  # a sample of the search people
    checked: bool = True  # False if the people were too few to check its TOML file

    @property
    def name(self) -> str:
        return self.recogniser.name

    @property
    def counts_photos(self) -> bool:
        """Whether a pair stands for its first photo against the closest of its person's other photos."""
        return self.album is not None

    def clean(self, indices: Indices | list[int]) -> Embeddings:
        """Returns the embeddings of these faces, unpainted."""
        return self.cache(self.faces, np.asarray(indices))

    def clean_similarities(self, pairs: Pairs) -> Similarities:
        """Returns each pair's cosine with no paint, by the same rule as `match`."""
        if not len(pairs.first):
            return np.zeros(0, np.float32)
        if self.counts_photos:
            return self.match(self.clean(pairs.first), pairs)
        return _similarities(self.cache, self.faces, pairs)

    def match(
        self, painted: Float[np.ndarray, "*overlays pairs features"], pairs: Pairs
    ) -> Float[np.ndarray, "*overlays pairs"]:
        """Returns each pair's cosine with its anchor, given embeddings that stand for the first photos."""
        if not self.counts_photos:
            return np.einsum("...pf,pf->...p", painted, self.clean(pairs.second))
        return self._album_scores(painted, pairs)[1].max(axis=-1)

    def anchors(
        self, painted: Float[np.ndarray, "*overlays pairs features"], pairs: Pairs
    ) -> Int[np.ndarray, "*overlays pairs"]:
        """Returns the photo with which `match` found each cosine."""
        if not self.counts_photos:
            return np.broadcast_to(pairs.second, painted.shape[:-1])
        album, scores = self._album_scores(painted, pairs)
        return album[scores.argmax(axis=-1)]

    def rate(self, similarities: Similarities, pairs: Pairs) -> Rate:
        """Returns the share of the pairs that these cosines match."""
        return estimate_rate(recognised(similarities, self.threshold), self.faces.people[pairs.first])

    def describe(self) -> Json:
        """Returns the model's entry in results.json."""
        return {"digest": self.recogniser.digest, "threshold_source": self.source, "accuracy": self.accuracy}

    def _album_scores(self, painted: np.ndarray, pairs: Pairs) -> tuple[Indices, np.ndarray]:
        """Returns the album and the cosines with it, which are minus infinity where a photo is no anchor."""
        assert self.album is not None
        album, people, first = np.union1d(self.album, pairs.second), self.faces.people, pairs.first[:, None]
        others = pairs.same[:, None] & (people[first] == people[album]) & (first != album)
        allowed = others | (pairs.second[:, None] == album)
        return album, np.where(allowed, np.asarray(painted) @ self.clean(album).T, -np.inf)


def calibrate_all(recognisers: Sequence[Recogniser], split: Split) -> tuple[list[CalibratedModel], Split]:
    """Checks who is who among the faces, then calibrates each recogniser.

    Returns:
        The models, and the split to use with them. It has the same faces and hash, lacks the pairs that
        were set aside, and has notes that say so.
    """
    side_by_side(Recogniser.compile, [r for r in recognisers if r.graph_name], lambda each: each.network)
    split = check_identities(recognisers, split)
    return [calibrate(recogniser, split) for recogniser in recognisers], split


def calibrate(recogniser: Recogniser, split: Split) -> CalibratedModel:
    """Sets the threshold from the search people, or under the paper's protocol from everybody's folds."""
    in_sample = split.protocol == "paper"
    pairs = split.pairs if in_sample else split.search
    model = calibrate_on(recogniser, split.faces, pairs, in_sample, split.pairs)
    album = np.unique(split.pairs.matching[:2])
    drawn = split.by == "photo" or (split.by != "fold" and not split.pair_list)
    if drawn and not split.built_in and len(np.unique(split.faces.people[album])) < LEAST_PEOPLE:
        return replace(model, album=album)
    return model


def calibrate_on(
    recogniser: Recogniser, faces: Faces, pairs: Pairs, by_fold: bool = False, all_pairs: Pairs | None = None
) -> CalibratedModel:
    """Checks that the recogniser tells the faces apart, and chooses its threshold.

    Args:
        recogniser: The model.
        faces: The faces that the pairs name.
        pairs: The unpainted pairs to fit on.
        by_fold: Whether to fit by the ten-fold protocol.
        all_pairs: Further pairs that checks may use, as they choose nothing. By default, `pairs`.
    """
    cache, all_pairs, stored = CleanEmbeddings(recogniser), all_pairs or pairs, recogniser.threshold
    usable = pairs.take(pairs.first != pairs.second)
    people = len(np.unique(faces.people[usable.matching.first]))
    checked, score = check_preprocessing(recogniser, faces, all_pairs), None
    crossed = np.random.default_rng(0).permutation(np.unique(usable[:2]))[:CROSSED_FACES]
    if min(people, int(np.sum(~usable.same))) >= MIN_PEOPLE:
        if not recogniser.random_init:
            _check_accuracy(recogniser, cache, faces, usable)
        threshold, source, score = _fit(stored, cache, faces, usable, crossed, by_fold)
    elif stored is not None:
        threshold, source, crossed = stored, "stored", crossed[:0]
    else:
        cure = "into its TOML file" if recogniser.user_preprocessing else "to the model's `threshold`"
        raise InputError(
            f"{recogniser.name} has no stored threshold, and fitting one takes {MIN_PEOPLE} people with "
            f"two photos each to search on, not {people}: run it once with --faces lfw, then copy the "
            f"threshold from results.json {cure}."
        )
    if source == "stored" and not recogniser.random_init:
        _check_stored(recogniser, threshold, cache, faces, all_pairs)
    return CalibratedModel(
        recogniser, faces, threshold, source, score, cache, strangers=crossed, checked=checked
    )


def _fit(
    stored: float | None, cache: CleanEmbeddings, faces: Faces, pairs: Pairs, crossed: Indices, by_fold: bool
) -> tuple[float, str, float]:
    """Returns the threshold, its source and its accuracy."""
    similarities = _similarities(cache, faces, pairs)
    fitted, score = best_threshold(similarities, pairs.same), None
    if by_fold and len(np.unique(pairs.fold)) > 1:
        fitted, score = cross_validate(similarities, pairs.same, pairs.fold)
    impostors = cross_person_similarities(cache(faces, crossed), faces.people[crossed])
    threshold, source = choose_threshold(fitted, stored, similarities, pairs.same, impostors)
    if source == "fitted" and score is not None:
        return threshold, "ten-fold", score
    return threshold, source, accuracy(similarities, pairs.same, threshold)


def spread_over(pairs: Pairs, most: int | None) -> Pairs:
    """Takes at most `most` pairs in a fixed shuffled order, since lists come sorted by person."""
    return pairs.take(np.random.default_rng(0).permutation(len(pairs.first))[:most])


def _similarities(cache: Callable[[Faces, Indices], Embeddings], faces: Faces, pairs: Pairs) -> Similarities:
    named, places = np.unique(np.concatenate([pairs.first, pairs.second]), return_inverse=True)
    embeddings = cache(faces, named)
    parts = np.array_split(places.reshape(2, -1), len(places) // 8192 + 1, axis=1)  # bounds memory
    return np.concatenate([cosines(embeddings[first], embeddings[second]) for first, second in parts])


def _check_accuracy(recogniser: Recogniser, cache: CleanEmbeddings, faces: Faces, pairs: Pairs) -> None:
    # As many pairs of each kind, or a list of mostly one kind would flatter any model.
    each = min(CHECKED_PAIRS // 2, int(pairs.same.sum()), int(np.sum(~pairs.same)))
    kinds = [spread_over(pairs.take(kind), each) for kind in (pairs.same, ~pairs.same)]
    sample = Pairs(*map(np.concatenate, zip(*kinds, strict=True)))
    similarities = _similarities(cache, faces, sample)
    score = accuracy(similarities, sample.same, best_threshold(similarities, sample.same))
    if score < (MIN_STUDENT_ACCURACY if recogniser.teachers else MIN_ACCURACY):
        raise _refusal(recogniser, f"at best it gets {score:.0%} of {2 * each} pairs right")


def _check_stored(
    recogniser: Recogniser, threshold: float, cache: CleanEmbeddings, faces: Faces, pairs: Pairs
) -> None:
    sample = spread_over(pairs.matching, CHECKED_PAIRS // 2)
    shown = np.unique([sample.first, sample.second])
    # One person's photos hold no stranger, so the built-in portraits stand in.
    portraits = portrait_embeddings(cache)
    strangers = cross_person_similarities(
        np.concatenate([cache(faces, shown), portraits]),
        np.concatenate([faces.people[shown], -1 - np.arange(len(portraits))]),
    )
    at = f"at its stored threshold of {threshold:.3f} it"
    # A student may well take one person for both portraits.
    if (share := np.mean(~(strangers < threshold))) > 0.5 and not recogniser.teachers:
        raise _refusal(recogniser, f"{at} matches {share:.0%} of pairs of different people")
    if (share := np.mean(_similarities(cache, faces, sample) >= threshold)) < 0.5:
        raise _refusal(recogniser, f"{at} matches only {share:.0%} of pairs of one person")


def _refusal(recogniser: Recogniser, evidence: str) -> InputError:
    cure = "the model's weights and the scaling of its input"
    if recogniser.teachers:
        cure = "them with a full model, such as --models opencv-sface"
    elif recogniser.user_preprocessing:
        cure = "mean, std, channels, template and threshold in the model's TOML file"
    return InputError(
        f"{recogniser.name} cannot tell these faces apart even unpainted ({evidence}), so no rate would mean "
        f"anything: check that each person's photos are in one folder, with nobody else's. Then check {cure}."
    )
