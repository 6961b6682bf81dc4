"""A sweep's settings: a preset, and the flags that override it."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import optax

from camojax.errors import InputError, require_range, to_choice
from camojax.files.fingerprints import hash_function
from camojax.patterns.families import PAPER_FAMILIES
from camojax.patterns.pictures import grid
from camojax.patterns.regions import Regions
from camojax.patterns.space import Space
from camojax.patterns.strokes import Strokes
from camojax.runtime.schedule import SCHEDULES, SHAPE_SCHEDULES, STROKE_SCHEDULES, Schedule
from camojax.search.algorithm import init_from, trainable, update
from camojax.search.losses import MarginLoss, mean_margin
from camojax.sweep.spaces import SpaceFlags
from camojax.types import Json, Params

OBJECTIVES = ("ensemble", "each")
REALISMS = ("flat", "camera")
FOCUS = 3  # or the mean margin is ruled by whichever model falls furthest
MAX_RESTARTS, MAX_STEPS, MAX_BATCH = 100_000, 100_000, 4096
MAX_RESTART_STEPS = 50_000_000  # the loss of each is kept
# A resumed run takes these from its record, so that a preset may change between releases.
PRESET_FLAGS = ("realism", "slants", "colours", "focus", "restarts", "steps", "batch", "learning_rate")


@dataclass(frozen=True)
class Settings:
    """A sweep's search, with every default resolved."""

    flags: Json  # by the flags' names, so that a difference between two runs can be named
    spaces: tuple[Space, ...]  # each is searched by its own restarts
    schedule: Schedule
    preset: str
    objective: str
    realism: str
    opacity: float
    seed: int
    focus: float
    darkest: float
    loss: MarginLoss
    optimiser: optax.GradientTransformation | None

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
        params, margins, hashes = jax.eval_shape(space.init, key), np.zeros(models // teams, np.float32), {}
        if self.loss is not mean_margin:
            if not callable(self.loss) or jax.eval_shape(self.loss, margins, params).shape != ():
                raise InputError("`loss` takes a function of (margins, pattern) that returns one number.")
            hashes["the loss function"] = hash_function(self.loss, margins, params)
        if optimiser := self.optimiser:

            def one_step(params: Params) -> Params:
                return update(
                    init_from(params, optimiser), np.float32(0), trainable(params), space, optimiser
                )

            try:
                hashes["the optimiser"] = hash_function(one_step, params)
            except TypeError as error:
                raise InputError(
                    f"`optimiser` cannot take a step from a loss and a gradient alone ({error}): "
                    "for a line search, call camojax.search.step yourself."
                ) from None
        if "mode" not in self.flags or {*self.flags["families"]} - {
            *PAPER_FAMILIES,
            "regions",
            "strokes",
        }:  # not one of ours
            hashes["the space of patterns"] = hash_function(
                lambda key: space.render(space.project(space.init(key)), *grid(2), 0.01), key
            )
        return hashes


def make_settings(
    *,
    preset: str = "quick",
    objective: str | None = None,
    realism: str | None = None,
    restarts: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    models_per_step: int | None = None,
    focus: float | None = None,
    darkest: float = 1,
    opacity: float | None = None,
    seed: int = 0,
    loss: MarginLoss = mean_margin,
    optimiser: optax.GradientTransformation | None = None,
    can_judge: bool = False,
    bare: np.ndarray | None = None,
    **space: Any,
) -> Settings:
    """Checks a sweep's flags, and fills in those that are None. `space` takes the fields of `SpaceFlags`.

    Two things depend on the faces: `can_judge` makes the camera the default, and `bare` is white
    where their masks allow no paint.
    """
    preset = to_choice("preset", preset, SCHEDULES | SHAPE_SCHEDULES)
    paper = preset == "paper"
    objective = to_choice("objective", objective or ("each" if paper else "ensemble"), OBJECTIVES)
    camera = preset == "thorough" or (can_judge and not paper)
    realism = to_choice("realism", realism or ("camera" if camera else "flat"), REALISMS)
    for flag, value, low, high in (
        ("restarts", restarts, 1, MAX_RESTARTS),
        ("steps", steps, 1, MAX_STEPS),
        ("batch", batch, 1, MAX_BATCH),
        ("learning_rate", learning_rate, 1e-6, 1),
        ("models_per_step", models_per_step, 1, 1000),
        ("focus", focus, 0, 100),
        ("darkest", darkest, 0.01, 1),
        ("opacity", opacity, 0.01, 1),
        ("seed", seed, 0, 2**63 - 1),
    ):
        if value is not None:
            require_range(flag, value, low, high)
    if optimiser is not None and not isinstance(optimiser, optax.GradientTransformation):
        raise InputError("`optimiser` takes an optax optimiser, such as optax.lion(0.01).")
    if models_per_step and loss is not mean_margin:
        raise InputError("A `loss` of your own gets every model's margin: drop `models_per_step`.")
    if optimiser and learning_rate is not None:
        raise InputError("`optimiser` is used as it is given: put the learning rate in it.")

    spaces, flags = SpaceFlags(**space).resolve(preset, realism == "camera", bare)
    opacity = opacity or spaces[0].default_opacity
    presets = SHAPE_SCHEDULES if isinstance(spaces[0], Regions) else SCHEDULES
    presets = STROKE_SCHEDULES if isinstance(spaces[0], Strokes) else presets
    schedule = presets[preset].scaled(restarts, steps, batch, learning_rate)
    # A loss of one's own expects a margin from every model.
    schedule = replace(schedule, models=(models_per_step or schedule.models) if loss is mean_margin else None)
    first, last, focus = (
        schedule.rounds[0],
        schedule.rounds[-1],
        focus if focus is not None else FOCUS * (not paper and loss is mean_margin),
    )
    flags |= {"restarts": first.restarts, "steps": schedule.steps, "batch": last.faces}
    flags |= {"optimiser": "your own"} if optimiser else {"learning_rate": first.learning_rate}
    flags |= {} if loss is mean_margin else {"loss": getattr(loss, "__name__", type(loss).__name__)}
    flags |= {"models_per_step": models_per_step} if models_per_step else {}
    flags |= {} if darkest == 1 else {"darkest": darkest}
    plain = dict(preset=preset, objective=objective, realism=realism, opacity=opacity, seed=seed, focus=focus)  # noqa: C408
    return Settings(plain | flags, spaces, schedule, darkest=darkest, loss=loss, optimiser=optimiser, **plain)  # type: ignore[arg-type]
