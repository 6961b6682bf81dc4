"""A sweep's settings: a preset, and the flags that override it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from camojax.errors import InputError, require_choice, require_range
from camojax.patterns.families import FAMILIES, PAPER_FAMILIES
from camojax.patterns.palettes import Palette, load_palette
from camojax.patterns.space import MAX_COLOURS, MIN_COLOURS, PIGMENT_RANGE, SLANTS, Space
from camojax.search.losses import Loss, mean_margin, require_loss
from camojax.search.schedule import SCHEDULES, Schedule
from camojax.types import DEFAULT_OPACITY, Json

OBJECTIVES = ("ensemble", "each")
REALISMS = ("flat", "camera")
MODES = ("unconstrained", "constrained", "both")
MAX_RESTARTS, MAX_STEPS, MAX_BATCH = 100_000, 100_000, 4096
MAX_RESTART_STEPS = 50_000_000  # the loss of each is kept


@dataclass(frozen=True)
class Settings:
    preset: str
    objective: str
    realism: str
    spaces: tuple[Space, ...]  # each is searched by its own restarts
    schedule: Schedule
    opacity: float
    seed: int

    def check_for(self, models: int) -> None:
        teams = models if self.objective == "each" else 1
        require_loss(self.schedule.loss, self.spaces[0], models // teams)
        total = teams * len(self.spaces) * self.schedule.rounds[0].restarts * self.schedule.steps
        if total > MAX_RESTART_STEPS:
            raise InputError(
                f"--restarts times --steps, over all modes and models, is {total:,}: "
                f"keep it to {MAX_RESTART_STEPS:,}."
            )

    def describe(self) -> Json:
        """By the flags' names, so that a difference between two runs can be named."""
        first, last = self.schedule.rounds[0], self.schedule.rounds[-1]
        modes = {space.mode for space in self.spaces}
        palette, loss = self.spaces[-1].palette, self.schedule.loss
        return {
            "preset": self.preset,
            "objective": self.objective,
            "realism": self.realism,
            "restarts": first.restarts,
            "steps": self.schedule.steps,
            "batch": last.faces,
            "learning_rate": first.learning_rate,
            "focus": self.schedule.focus,
            "mode": modes.pop() if len(modes) == 1 else "both",
            "palette": palette and [code for _, code in palette.paints],
            "families": list(dict.fromkeys(name for space in self.spaces for name in space.families)),
            "slants": self.spaces[0].slants,
            "colours": self.spaces[0].colours,
            "opacity": self.opacity,
            "seed": self.seed,
        } | ({} if loss is mean_margin else {"loss": getattr(loss, "__name__", type(loss).__name__)})


def make_settings(
    *,
    preset: str = "quick",
    objective: str | None = None,
    realism: str | None = None,
    restarts: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    focus: float = 0,
    mode: str | None = None,
    palette: str | Path | None = None,
    families: str | Sequence[str] = PAPER_FAMILIES,
    slants: str | None = None,
    colours: int | None = None,
    opacity: float = DEFAULT_OPACITY,
    seed: int = 0,
    loss: Loss = mean_margin,
    presets: Mapping[str, Schedule] = SCHEDULES,
) -> Settings:
    preset = preset.lower()
    require_choice("preset", preset, SCHEDULES)
    paper = preset == "paper"
    objective = (objective or ("each" if paper else "ensemble")).lower()
    require_choice("objective", objective, OBJECTIVES)
    realism = (realism or ("camera" if preset == "thorough" else "flat")).lower()
    require_choice("realism", realism, REALISMS)
    # On flat paint upright bands score well at first, crowd out the diagonal ones, and transfer badly.
    slants = (slants or ("diagonal" if (preset, realism) == ("quick", "flat") else "any")).lower()
    require_choice("slants", slants, SLANTS)
    if colours is None:
        colours = 6 if realism == "camera" and not paper else 3
    for flag, value, low, high in (
        ("restarts", restarts, 1, MAX_RESTARTS),
        ("steps", steps, 1, MAX_STEPS),
        ("batch", batch, 1, MAX_BATCH),
        ("learning_rate", learning_rate, 1e-6, 1),
        ("focus", focus, 0, 100),
        ("colours", colours, MIN_COLOURS, MAX_COLOURS),
        ("opacity", opacity, 0.01, 1),
        ("seed", seed, 0, 2**63 - 1),
    ):
        if value is not None:
            require_range(flag, value, low, high)
    listed = families.split(",") if isinstance(families, str) else families
    names = tuple(dict.fromkeys(name.strip().lower() for name in listed or [""]))
    for name in names:
        require_choice("families", name, FAMILIES)
    # The paper gives each family its own restarts; halving lets them compete.
    groups = [(name,) for name in names] if paper else [names]
    palettes = _palettes(
        mode or ("constrained" if palette else "both" if paper else "unconstrained"), palette
    )
    levels = PIGMENT_RANGE if realism == "camera" else (0, 255)
    spaces = tuple(
        Space(group, colours, paints, not paper, levels, slants) for paints in palettes for group in groups
    )
    schedule = replace(presets[preset], focus=focus, loss=loss).scaled(restarts, steps, batch, learning_rate)
    return Settings(preset, objective, realism, spaces, schedule, opacity, seed)


def _palettes(mode: str, palette: str | Path | None) -> list[Palette | None]:
    mode = mode.lower()
    require_choice("mode", mode, MODES)
    if mode == "unconstrained":
        if palette:
            raise InputError("--palette does nothing with --mode unconstrained: drop one of them.")
        return [None]
    paints = load_palette(str(palette or "face-paint"))
    return [None, paints] if mode == "both" else [paints]
