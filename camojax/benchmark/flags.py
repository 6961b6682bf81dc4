"""The flags that `benchmark` has beyond those of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

from camojax.errors import InputError, require_choice, require_range, to_list
from camojax.patterns.families import PAPER_FAMILIES
from camojax.recognisers.zoo import ZOO
from camojax.sweep.config import SweepFlags
from camojax.sweep.spaces import OWN_FLAGS, kind_of
from camojax.types import Json

USUAL_PARTS = ("scaling", "equal_work", "time_to_quality", "time_to_judged_quality", "without_gradients")
# In the order that they run. Scaling is first, while the process holds little else.
PARTS = (*USUAL_PARTS, "families", "step", "transfer", "embed", "whole_run", "compile_for_gpu")
_RANGES = {
    "repeats": (1, 100),
    "seconds": (0, 600),
    "seeds": (1, 1000),
    "patience": (1, 10_000),
    "goal": (0, 1),
    "baseline_learning_rate": (1e-6, 1),
}


@dataclass(frozen=True)
class BenchmarkFlags:
    """The keywords of `benchmark`, checked. docs/commands.md says what each one means."""

    sweep: SweepFlags  # as given, so its `families` may list several spaces
    parts: Sequence[str] = ()
    made_up: Sequence[str] = ("ir50", "transface")
    repeats: int = 3
    seconds: float = 4
    seeds: int = 9
    goal: float = 0.4
    baseline_learning_rate: float | None = None
    patience: int = 16
    run_baseline: bool | None = None

    def __post_init__(self) -> None:
        for part in self.parts:
            require_choice("parts", part, PARTS)
        for name in self.made_up:
            require_choice("made_up", name, ["none", *(each.name for each in ZOO.values() if each.network)])
        for flag, limits in _RANGES.items():
            if (value := getattr(self, flag)) is not None:
                require_range(flag, value, *limits)
        searches = [self.search, *self.by_family * ("families" in self.chosen_parts)]
        if self.sweep.seed or any(len(search.resolve().spaces) > 1 for search in searches):
            raise InputError(
                "A benchmark takes --seeds in place of `seed`, and one mode of `quick` or `thorough`."
            )
        if "embed" in self.parts and not find_spec("onnxruntime"):
            raise InputError('--parts embed needs onnxruntime: pip install ".[benchmark]".')

    @property
    def by_family(self) -> list[SweepFlags]:
        """The flags of a search in each family or space. Each drops the flags that only the others take."""
        given = to_list(self.sweep.families or PAPER_FAMILIES)
        listed = [each.lower() if isinstance(each, str) else each for each in given]
        taken = {flag for family in listed for flag in OWN_FLAGS[kind_of(family)]}
        dropped: list[Json] = [dict.fromkeys(taken - {*OWN_FLAGS[kind_of(family)]}) for family in listed]
        return [replace(self.sweep, families=f, **flags) for f, flags in zip(listed, dropped, strict=True)]

    @property
    def search(self) -> SweepFlags:
        """The flags of our search in the other parts: all the families if they are bands, else the first."""
        bands = all(kind_of(each.families) == "bands" for each in self.by_family)
        return self.sweep if bands else self.by_family[0]

    @property
    def chosen_parts(self) -> list[str]:
        """The parts to run. By default, families that cannot share a search get only their own part."""
        compared = ["families"] if self.sweep.families and self.by_family[1:] else []
        usual = USUAL_PARTS if self.search is self.sweep or not compared else ()
        return [part for part in PARTS if part in (self.parts or (*usual, *compared))]
