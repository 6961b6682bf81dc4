"""Refuses a model's TOML file whose channel order or scaling is wrong.

Such a mistake hardly lowers a model's accuracy on clean faces, but it makes paint look far better than it
is. It shows in d', the separation of one person's cosines from those of strangers.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy import special

from camojax.errors import InputError
from camojax.faces.collection import Faces, Pairs
from camojax.files.hashing import hash_values
from camojax.files.locations import cache_folder
from camojax.metrics.thresholds import separation
from camojax.recognisers.preprocessing import Preprocessing
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Embeddings, Indices

FEWEST_PEOPLE = 5  # below this, a right file cannot be told from a wrong one
SCREENED_PEOPLE = 20  # settings that are clearly worse on these are not tried on more
ENOUGH_PEOPLE = 100  # on whom a scale that is off by two shows
MOST_PEOPLE, PHOTOS_EACH = 150, 3
LEAST_GAIN = 0.01  # as a share of d': nearly equal settings are not told apart
SIGNIFICANCE = 0.005  # for an equally good setting. Wrong ones are worse, so false stops are far rarer
USUAL_SCALINGS = [
    ((127.5,) * 3, (127.5,) * 3),
    ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    ((0.0,) * 3, (255.0,) * 3),
    ((0.0,) * 3, (1.0,) * 3),
]
_USUAL_MEAN, _USUAL_STD = (136, 108, 89), (65, 57, 55)  # of red, green and blue in LFW's crops


def check_preprocessing(recogniser: Recogniser, faces: Faces, pairs: Pairs) -> bool:
    """Raises `InputError` if other settings than the user's surely separate the pairs' people better.

    Returns False if the people are too few to rule that out. A pass is cached.
    """
    if (given := recogniser.user_preprocessing) is None:
        return True
    sample, people = _sample(faces, pairs)
    count = len(np.unique(people))
    passed = cache_folder("checks") / hash_values(recogniser.cache_key)
    passed_here = passed.with_name(
        hash_values(recogniser.cache_key, [faces.digests[i] for i in sample], people)
    )
    if passed.exists():
        return True
    if count >= FEWEST_PEOPLE and not passed_here.exists():
        if better := _better_settings(recogniser, given, faces.crops[sample], people):
            settings, gain = better
            raise InputError(
                f"The TOML file of {recogniser.name} seems wrong, which would make paint look better than it "
                f"is. With {_changes(given, settings)}, it separates {count} of these people better (d' is "
                f"{gain:.0%} higher): write that in the file."
            )
        (passed if count >= ENOUGH_PEOPLE else passed_here).touch()
    return count >= ENOUGH_PEOPLE


def _sample(faces: Faces, pairs: Pairs) -> tuple[Indices, Indices]:
    """Picks a few photos each of people who have several, and numbers those people from 0."""
    photos = np.unique(pairs.take(pairs.same & (pairs.first != pairs.second))[:2])
    chosen = np.random.default_rng(0).permutation(np.unique(faces.people[photos]))[:MOST_PEOPLE]
    albums = [photos[faces.people[photos] == person][:PHOTOS_EACH] for person in chosen]
    return np.concatenate([photos[:0], *albums]), np.repeat(np.arange(len(albums)), list(map(len, albums)))


def _alternatives(given: Preprocessing) -> list[Preprocessing]:
    scalings = [(given.mean, tuple(factor * std for std in given.std)) for factor in (0.5, 2)]
    others = [replace(given, mean=mean, std=std) for mean, std in [*scalings, *USUAL_SCALINGS]]
    others.append(replace(given, channels=given.channels[::-1]))
    return [settings for settings in dict.fromkeys(others) if settings != given]


def _better_settings(
    recogniser: Recogniser, given: Preprocessing, crops: np.ndarray, people: Indices
) -> tuple[Preprocessing, float] | None:
    """Returns the alternative that is best among those that are surely better, with its gain in d'."""
    # On dim or tinted photos a wrong setting could really help, so they get an ordinary exposure first.
    levels = crops.reshape(-1, 3)[::11]
    scaled = (crops - levels.mean(axis=0)) / (levels.std(axis=0) + 1e-6)
    pixels = (scaled * _USUAL_STD + _USUAL_MEAN).clip(0, 255).astype(np.float32)

    def embed(settings: Preprocessing, chosen: slice) -> Embeddings:
        return recogniser.embed(_as_if(settings, given, pixels[chosen]))

    screened, better = int(np.sum(people < SCREENED_PEOPLE)), {}
    own = embed(given, slice(None))
    sure = float(special.stdtrit(people.max(), 1 - SIGNIFICANCE))
    for settings in _alternatives(given):
        try:
            embeddings = embed(settings, slice(screened))
            gains, errors = _gains(embeddings, own[:screened], people[:screened])
            if screened < len(people):
                if (gains + errors < 0).all():
                    continue
                embeddings = np.concatenate([embeddings, embed(settings, slice(screened, None))])
                gains, errors = _gains(embeddings, own, people)
        except InputError:  # far out of range, a network may give NaN
            continue
        if gains[0] > LEAST_GAIN and (gains > np.maximum(sure * errors, LEAST_GAIN)).any():
            better[settings] = float(gains[0])
    return max(better.items(), key=lambda item: item[1], default=None)


def _gains(other: Embeddings, own: Embeddings, people: Indices) -> Float[np.ndarray, "2 measures"]:
    """Returns the share by which `other` raises each measure of separation, and its standard error.

    The errors come from a paired jackknife: both settings are scored without each person in turn.
    """
    count = people.max() + 1
    draws = 1 - np.eye(count + 1, count, -1, dtype=int)
    base = separation(own, people, draws)
    gains = (separation(other, people, draws) - base) / np.maximum(base[:, :1], 0.01)
    return np.array([gains[:, 0], gains[:, 1:].std(axis=1) * np.sqrt(count - 1)])


def _as_if(
    settings: Preprocessing, given: Preprocessing, pixels: Float[np.ndarray, "n 112 112 3"]
) -> Float[np.ndarray, "n 112 112 3"]:
    """Changes pixels so that `given` makes the input that `settings` would, with nothing compiled again."""
    read = pixels[..., :: -1 if settings.channels == "bgr" else 1]
    scale = np.divide(given.std, settings.std, dtype=np.float32)
    moved = read * scale + (given.mean - scale * settings.mean).astype(np.float32)
    return moved[..., :: -1 if given.channels == "bgr" else 1]


def _changes(given: Preprocessing, better: Preprocessing) -> str:
    """Returns the lines of TOML that differ."""

    def written(value: str | tuple[float, ...]) -> str:
        if isinstance(value, str):
            return f'"{value}"'
        return f"{value[0]:g}" if len(set(value)) == 1 else str(list(value))

    changed = [(key, value) for key, value in vars(better).items() if value != getattr(given, key)]
    return " and ".join(f"{key} = {written(value)}" for key, value in changed)
