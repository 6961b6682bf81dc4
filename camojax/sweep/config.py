"""A sweep's flags as they were given, and the configuration that they resolve to once the faces are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from camojax.errors import InputError, require_range, take_fields, to_choice
from camojax.faces.loading import PROTOCOLS, Preparation
from camojax.files.fingerprints import hash_function
from camojax.files.hashing import hash_values
from camojax.patterns.arguments import set_fields
from camojax.patterns.bands import Bands
from camojax.patterns.families import FAMILIES, PAPER_FAMILIES
from camojax.patterns.pictures import grid
from camojax.patterns.regions import Regions
from camojax.patterns.space import PatternSpace, Space, shapes_in
from camojax.patterns.strokes import Strokes
from camojax.recognisers.loading import Spec
from camojax.recognisers.zoo import BUILT_IN
from camojax.runtime.autotune import require_machine_flags
from camojax.runtime.populations import StepReport
from camojax.runtime.schedule import SCHEDULES, SHAPE_SCHEDULES, STROKE_SCHEDULES, Schedule
from camojax.search.algorithm import init_from, trainable, update
from camojax.search.losses import FOCUS, MarginLoss, mean_margin
from camojax.sweep.run_record import RunRecord
from camojax.sweep.spaces import SpaceFlags
from camojax.types import Json, Params

MAX_STEPS = 100_000
MAX_RESTART_STEPS = 50_000_000  # the loss of each is kept
SAMPLES_TO_FILL = 128  # that keep one accelerator busy for a few milliseconds

_CHOICES = {
    "preset": [*SCHEDULES | SHAPE_SCHEDULES],
    "objective": ["ensemble", "each"],
    "realism": ["flat", "camera"],
    "protocol": PROTOCOLS,
}
_RANGES = {
    "restarts": (1, 100_000),
    "steps": (1, MAX_STEPS),
    "batch": (1, 4096),
    "learning_rate": (1e-6, 1),
    "models_per_step": (1, 1000),
    "focus": (0, 100),
    "darkest": (0.01, 1),
    "opacity": (0.01, 1),
    "seed": (0, 2**63 - 1),
    "variants": (1, 10),
    "checkpoint_seconds": (0, 86_400),
}
_SCHEDULES: dict[type, dict[str, Schedule]] = {Regions: SHAPE_SCHEDULES, Strokes: STROKE_SCHEDULES}


@dataclass(frozen=True)
class SweepConfig:
    """A sweep's search, with every default filled in."""

    spaces: tuple[Space, ...]  # each is searched by its own restarts
    schedule: Schedule
    preset: str
    objective: str
    realism: str
    opacity: float
    seed: int
    focus: float
    darkest: float
    variants: int
    loss: MarginLoss
    optimiser: optax.GradientTransformation | None
    given_space: PatternSpace | None  # if `families` was an object, and not names
    recorded: Json  # all of this by the flags' names, for run.json and results.json

    def check_for(self, models: int) -> dict[str, str]:
        """Checks the search's size and the user's own functions. Returns a hash of each of those."""
        teams, space = models if self.objective == "each" else 1, self.spaces[0]
        total = teams * len(self.spaces) * self.schedule.rounds[0].restarts * self.schedule.steps
        if total > MAX_RESTART_STEPS:
            raise InputError(
                f"--restarts times --steps, over all modes and models, is {total:,}: "
                f"keep it to {MAX_RESTART_STEPS:,}."
            )
        key = jax.ShapeDtypeStruct((), jax.eval_shape(lambda: jax.random.key(0)).dtype)
        margins, hashes = np.zeros(models // teams, np.float32), {}
        if self.loss is not mean_margin:
            if not callable(self.loss) or jax.eval_shape(self.loss, margins, shapes_in(space)).shape != ():
                raise InputError("`loss` takes a function of (margins, pattern) that returns one number.")
            hashes["the loss function"] = hash_function(self.loss, margins, shapes_in(space))
        if optimiser := self.optimiser:

            def one_step(params: Params) -> Params:
                return update(
                    init_from(params, optimiser), np.float32(0), trainable(params), space, optimiser
                )

            try:
                hashes["the optimiser"] = hash_function(one_step, shapes_in(space))
            except (AttributeError, TypeError) as error:
                raise InputError(
                    f"`optimiser` cannot take a step from plain params, a loss and a gradient ({error}): "
                    "for a line search or Lookahead, write the loop yourself with camojax.Problem."
                ) from None
        if isinstance(self.given_space, Bands | Regions | Strokes):  # by its fields, which outlast our code
            hashes["the settings of the space"] = hash_values(repr(self.given_space))
        elif self.given_space:
            hashes["the space of patterns"] = hash_function(
                lambda key: space.render(space.project(space.init(key)), *grid(2), 0.01), key
            )
        families = {name for each in self.spaces for name in getattr(each, "families", ())}
        for name in families - {*PAPER_FAMILIES}:
            numbers = np.zeros(3 + len(FAMILIES[name].shape), np.float32)
            hashes[f"the family {name}"] = hash_function(FAMILIES[name].across, *numbers)
        return hashes


@dataclass(frozen=True)
class SweepFlags(SpaceFlags):
    """The keywords of `sweep`, each checked by itself. Where one is None, the preset and the faces decide."""

    faces: str | Path | None = None
    models: Spec | Sequence[Spec] = BUILT_IN
    held_out: Spec | Sequence[Spec] | None = None
    pairs: str | Path | None = None
    protocol: str = "held-out"
    preparation: Preparation = field(default_factory=Preparation)
    preset: str | None = None
    variants: int | None = None
    objective: str | None = None
    realism: str | None = None
    restarts: int | None = None
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    models_per_step: int | None = None
    focus: float | None = None
    darkest: float = 1
    opacity: float | None = None
    seed: int = 0
    loss: MarginLoss = mean_margin
    optimiser: Any = None
    on_step: Callable[[StepReport], object] | None = None
    chunk: int | None = None
    precision: str = "auto"
    checkpoint_seconds: float = 30
    distributed: str | None = None
    processes: int | None = None
    process_id: int | None = None

    def __post_init__(self) -> None:
        given = self.given
        set_fields(self, **{k: to_choice(k, str(given[k]), _CHOICES[k]) for k in given.keys() & _CHOICES})
        for flag in given.keys() & _RANGES:
            require_range(flag, given[flag], *_RANGES[flag])
        require_machine_flags(self.chunk, self.precision)
        if isinstance(self.optimiser, optax.MultiSteps):
            set_fields(self, optimiser=self.optimiser.gradient_transformation())
        if self.optimiser is not None and not isinstance(self.optimiser, optax.GradientTransformation):
            raise InputError("`optimiser` takes an optax optimiser, such as optax.lion(0.01).")
        if self.optimiser and self.learning_rate is not None:
            raise InputError("`optimiser` is used as it is given: put the learning rate in it.")
        if self.models_per_step and self.loss is not mean_margin:
            raise InputError("A `loss` of your own gets every model's margin: drop `models_per_step`.")
        if self.on_step is not None and not callable(self.on_step):
            raise InputError("`on_step` takes a function of one argument.")

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "SweepFlags":
        """Reads a workflow's keywords, among which are the fields of `Preparation`."""
        given = {name: value for name, value in keywords.items() if value is not None}
        preparation = Preparation(**take_fields(Preparation, given))
        return cls(**given, preparation=preparation)

    @property
    def given(self) -> dict[str, Any]:
        """The flags that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def wants_camera(self, can_judge: bool) -> bool:
        """Whether the search uses the camera painter, on faces that the judge can or cannot score."""
        by_default = self.preset == "thorough" or (can_judge and self.preset != "paper")
        return self.realism == "camera" if self.realism else by_default

    def continuing(self, earlier: RunRecord) -> "SweepFlags":
        """Keeps what the preset chose when a run began, since a preset may change between releases."""
        given = {*earlier.given, *self.given}
        chosen = {"realism", "slants", "colours", "focus"} & (earlier.flags.keys() - given)
        return replace(self, **{flag: earlier.flags[flag] for flag in chosen})

    def resolve(
        self, can_judge: bool = False, bare: np.ndarray | None = None, accelerators: int = 0, faces: int = 1
    ) -> SweepConfig:
        """Fills in every default, and refuses flags that do not go together.

        Args:
            can_judge: Whether the judge can score the faces, which makes the camera painter the default.
            bare: A picture that is white where the faces' masks allow no paint.
            accelerators: How many GPUs or TPUs `thorough` has to fill.
            faces: How many faces there are to fill them with.
        """
        preset = self.preset or "quick"
        camera = self.wants_camera(can_judge)
        own_loss = self.loss is not mean_margin
        spaces, recorded = self.to_spaces(preset, camera, bare)
        presets = next((own for kind, own in _SCHEDULES.items() if isinstance(spaces[0], kind)), SCHEDULES)
        schedule = presets[preset].scaled(self.restarts, self.steps, self.batch, self.learning_rate)
        # A loss of one's own expects a margin from every model.
        schedule = replace(schedule, models=None if own_loss else self.models_per_step or schedule.models)
        choices: Json = {
            "preset": preset,
            "objective": self.objective or ("each" if preset == "paper" else "ensemble"),
            "realism": "camera" if camera else "flat",
            "opacity": self.opacity or spaces[0].default_opacity,
            "seed": self.seed,
            "focus": FOCUS * (preset != "paper" and not own_loss) if self.focus is None else self.focus,
        }
        first, last = schedule.rounds[0], schedule.rounds[-1]
        recorded |= {"restarts": first.restarts, "steps": schedule.steps, "batch": last.faces}
        recorded |= {"optimiser": "your own"} if self.optimiser else {"learning_rate": first.learning_rate}
        unusual = {
            "loss": getattr(self.loss, "__name__", type(self.loss).__name__) if own_loss else None,
            "models_per_step": self.models_per_step,
            "darkest": self.darkest < 1 and self.darkest,
            "variants": preset == "personal" and (self.variants or 1),
        }
        recorded |= {flag: value for flag, value in unusual.items() if value}
        if preset == "thorough" and self.batch is None:
            schedule = schedule.filling(accelerators * SAMPLES_TO_FILL, min(faces, SAMPLES_TO_FILL))
        return SweepConfig(
            spaces,
            schedule,
            **choices,
            darkest=self.darkest,
            variants=self.variants or 1,
            loss=self.loss,
            optimiser=self.optimiser,
            given_space=self.given_space,
            recorded=choices | recorded | {"protocol": self.protocol, "precision": self.precision},
        )
