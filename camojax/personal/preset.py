"""Decides whether a sweep is a personal one, and which flags `--preset personal` then sets."""

from collections.abc import Sequence

from camojax.errors import InputError, require_range
from camojax.patterns.palettes import load_palette
from camojax.patterns.strokes import MAX_PAINTS, Strokes
from camojax.types import Json

PERSONAL = "personal"
MAX_VARIANTS, MAX_RESTARTS = 10, 1000
_DEFAULTS = {"preset": PERSONAL, "mode": "constrained", "opacity": 0.85, "focus": 3}
_FAMILIES = {"strokes": {}, "regions": {"coverage": 0.25}}  # with the defaults of each
# These flags ask for another kind of search: the first at these values, and the second at any.
_OTHER_VALUES = {"objective": "each", "mode": "both", "protocol": "paper"}
_OTHER_FLAGS = ("slants", "darkest", "pairs", "distributed")


def may_be_personal(flags: Json) -> bool:
    """Whether the flags that were given leave the kind of search to the faces."""
    named = flags.keys() & {"preset", "families", "loss"}
    return "faces" in flags and not (named or _clashes(flags) or str(flags.get("realism")).lower() == "flat")


def personal_defaults(flags: Json, resumed: Sequence[str] | None = None) -> Json:
    """Returns the flags that the preset sets, and refuses any given flag that does not go with it.

    Args:
        flags: The flags that were given.
        resumed: The families of the personal run that is being resumed, if there is one.
    """
    if str(flags.get("preset", PERSONAL)).lower() != PERSONAL:
        raise InputError("--variants is for --preset personal: drop the other preset.")
    wanted = flags.get("families") or resumed or _default_family(flags)
    family = next((name for name in _FAMILIES if wanted in (name, [name], (name,))), None)
    if (clashes := _clashes(flags)) or family is None or "faces" not in flags:
        cure = f"drop {clashes[0]}" if clashes else "give --faces" if family else "drop --families"
        raise InputError(
            f"--preset personal and --variants search strokes or regions on one person's photos: {cure}."
        )
    require_range("variants", flags.get("variants", 1), 1, MAX_VARIANTS)
    require_range("restarts", flags.get("restarts", 1), 1, MAX_RESTARTS)
    return _DEFAULTS | {"families": family} | _FAMILIES[family]


def _default_family(flags: Json) -> str:
    """Strokes protect best, but they need a light and a dark paint."""
    if flags.keys() & {"strokes", "base"}:
        return "strokes"
    many_colours = flags.get("colours", 1) not in range(MAX_PAINTS + 1)
    if many_colours or flags.keys() & {"coverage", "dark_coverage", "symmetric"}:
        return "regions"
    palette = load_palette(str(flags.get("palette") or "face-paint"), 1)
    return "strokes" if Strokes(palette=palette).has_contrast else "regions"


def _clashes(flags: Json) -> list[str]:
    values = [
        f"--{flag} {value}" for flag, value in _OTHER_VALUES.items() if str(flags.get(flag)).lower() == value
    ]
    return values + [f"--{flag}" for flag in _OTHER_FLAGS if flag in flags]
