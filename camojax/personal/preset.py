"""Decides whether a sweep is a personal one, and which flags `--preset personal` then sets."""

from collections.abc import Sequence
from dataclasses import replace

from camojax.errors import InputError, require_range
from camojax.patterns.arguments import to_palette
from camojax.patterns.strokes import MAX_PAINTS, Strokes
from camojax.search.losses import FOCUS, mean_margin
from camojax.sweep.config import SweepFlags

PERSONAL = "personal"
MAX_RESTARTS = 1000
OPACITY, COVERAGE = 0.85, 0.25  # the second is for regions


def asks_for_personal(flags: SweepFlags) -> bool:
    """Whether the flags ask for a personal sweep, whatever the faces are."""
    return flags.preset == PERSONAL or flags.variants is not None


def may_be_personal(flags: SweepFlags) -> bool:
    """Whether the flags leave the kind of search to the faces."""
    chosen = flags.preset or flags.families is not None or flags.realism == "flat"
    return flags.faces is not None and flags.loss is mean_margin and not (chosen or _clashes(flags))


def as_personal(flags: SweepFlags, resumed: Sequence[str] | None = None) -> SweepFlags:
    """Adds the flags that the preset sets, and refuses any given flag that does not go with it.

    Args:
        flags: The flags that were given.
        resumed: The families of the personal run that is being resumed, if there is one.
    """
    if flags.preset not in (None, PERSONAL):
        raise InputError("--variants is for --preset personal: drop the other preset.")
    wanted = flags.families or resumed or _default_family(flags)
    family = next((name for name in ("strokes", "regions") if wanted in (name, [name], (name,))), None)
    if (clashes := _clashes(flags)) or family is None or flags.faces is None:
        cure = f"drop {clashes[0]}" if clashes else "give --faces" if family else "drop --families"
        raise InputError(
            f"--preset personal and --variants search strokes or regions on one person's photos: {cure}."
        )
    require_range("restarts", flags.restarts or 1, 1, MAX_RESTARTS)
    return replace(
        flags,
        preset=PERSONAL,
        families=family,
        mode=flags.mode or "constrained",
        opacity=flags.opacity or OPACITY,
        focus=FOCUS if flags.focus is None else flags.focus,
        coverage=COVERAGE if flags.coverage is None and family == "regions" else flags.coverage,
    )


def _default_family(flags: SweepFlags) -> str:
    """Strokes protect best, but they need a light and a dark paint."""
    if flags.given.keys() & {"strokes", "base"}:
        return "strokes"
    if (flags.colours or 1) > MAX_PAINTS or flags.given.keys() & {"coverage", "dark_coverage", "symmetric"}:
        return "regions"
    strokes = Strokes(palette=to_palette(flags.palette or "face-paint", 1))
    return "strokes" if strokes.has_contrast else "regions"


def _clashes(flags: SweepFlags) -> list[str]:
    """Lists the flags that ask for another kind of search."""
    found = {
        "--objective each": flags.objective == "each",
        "--mode both": str(flags.mode).lower() == "both",
        "--protocol paper": flags.protocol == "paper",
        "--darkest": flags.darkest < 1,
        **{f"--{flag}": flag in flags.given for flag in ("slants", "pairs", "distributed", "held_out")},
    }
    return [flag for flag, is_given in found.items() if is_given]
