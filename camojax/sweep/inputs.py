"""Loads a sweep's models and faces, and hashes them, so that a run never resumes on other inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from camojax.calibration.wearer import find_wearer
from camojax.errors import InputError
from camojax.faces.collection import Split
from camojax.faces.loading import Preparation, load_split
from camojax.files.hashing import hash_values
from camojax.recognisers.loading import load_recognisers
from camojax.recognisers.recogniser import Recogniser
from camojax.recognisers.specs import parse_specs
from camojax.sweep.config import SweepFlags
from camojax.sweep.run_record import RunRecord
from camojax.types import Json


@dataclass(frozen=True)
class Inputs:
    """What a sweep's flags name."""

    searched: list[Recogniser]
    held_out: list[Recogniser]  # these only score the winner
    split: Split
    hashes: Json  # under words that can name a change

    @property
    def recorded(self) -> Json:
        """What run.json lists among the flags."""
        return {"held_out": [model.name for model in self.held_out]} if self.held_out else {}


def load_inputs(flags: SweepFlags, earlier: RunRecord | None) -> Inputs:
    """Loads the models and the faces. For a run that has begun, it reads the faces as that run did."""
    searched, held_out = (
        load_recognisers(specs) if specs else [] for specs in (flags.models, flags.held_out)
    )
    for model in held_out:
        if any(model.name == other.name or model.digest == other.digest for other in searched):
            raise InputError(f"--held_out {model.name} is also in --models: drop it from one of them.")

    def load(pairs: str | Path | None, preparation: Preparation) -> Split:
        wearer = partial(find_wearer, searched, preparation)
        options: Json = {"protocol": flags.protocol, "seed": flags.seed, "select": wearer}
        return load_split(flags.faces, pairs=pairs, preparation=preparation, **options)

    preparation = flags.preparation
    own_masks = preparation.skin or preparation.masks or preparation.parser
    if flags.wants_camera(can_judge=False) and flags.faces is not None and not own_masks:
        preparation = replace(preparation, skin="mesh")  # paint needs a mesh to turn with the head
    split = load(flags.pairs, preparation)

    def earlier_readings() -> Iterator[Split]:
        yield split
        if flags.protocol == "paper":  # runs of 0.2.0 painted the list's own pairs
            yield load(split.pair_list, preparation)
        if split.faces.meshes is not None and not own_masks:  # crops read before the mesh or detector came
            yield load(flags.pairs, replace(preparation, skin="drawn"))
            yield load(flags.pairs, replace(preparation, skin="drawn", aligned=True))

    if earlier:
        split = next(
            (each for each in earlier_readings() if _hashes(each).items() <= earlier.inputs.items()), split
        )
    # A model that came as an object may have new weights under an old digest, so it is hashed itself.
    objects = [choice.loaded for choice in parse_specs(flags.models) if choice.loaded]
    hashes = {
        "the list of models": [model.name for model in searched],
        **{
            f"the weights or TOML file of {m.name}": hash_values(m.digest, m.threshold)
            for m in searched + held_out
        },
        **{f"the weights or function of {model.name}": model.cache_key for model in objects},
    }
    return Inputs(searched, held_out, split, hashes | _hashes(split))


def _hashes(split: Split) -> Json:
    return {
        "the faces or their pairs": split.description["hash"],
        "the skin masks": hash_values(split.faces.masks),
    }
