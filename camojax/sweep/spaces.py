"""The spaces of patterns that a sweep's flags stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from camojax.errors import InputError, did_you_mean, require_range, to_choice, to_list
from camojax.faces.photos import read_photo
from camojax.files.hashing import hash_values
from camojax.files.locations import user_path
from camojax.patterns.arguments import to_names, to_palette
from camojax.patterns.bands import SLANTS, Bands
from camojax.patterns.colours import MAX_COLOURS, MAX_PAINTS_IN_SHAPES, PIGMENT_RANGE
from camojax.patterns.families import FAMILIES, PAPER_FAMILIES
from camojax.patterns.palettes import Palette
from camojax.patterns.regions import Regions
from camojax.patterns.space import PatternSpace, Space, as_space
from camojax.patterns.strokes import Strokes
from camojax.patterns.zones import ZONES, Zones, mean_skin
from camojax.types import Json

MODES = ("unconstrained", "constrained", "both")
LEAST_SKIN = 0.02  # a share of the mean face's: a few of the smallest marks
SHAPES = ("regions", "strokes")
# The flags that each kind of family takes, besides `avoid`. A space of one's own takes none.
OWN_FLAGS = {
    "bands": ("mode", "palette", "colours", "slants"),
    "regions": ("mode", "palette", "colours", "coverage", "dark_coverage", "symmetric"),
    "strokes": ("mode", "palette", "colours", "strokes", "base"),
    "own": (),
}


@dataclass(frozen=True)
class SpaceFlags:
    """The flags that say which patterns are searched. None is the default."""

    families: str | Sequence[str] | PatternSpace | None = None
    mode: str | None = None
    palette: str | Path | None = None
    colours: int | None = None
    slants: str | None = None
    avoid: str | Path | Sequence[str | Path] = ()
    coverage: float | None = None
    dark_coverage: float | None = None
    symmetric: bool | None = None
    strokes: int | None = None
    base: str | None = None

    @property
    def given_space(self) -> PatternSpace | None:
        """The space that `families` is, unless it holds names."""
        return None if isinstance(self.families, str | Sequence) else self.families

    def to_spaces(self, preset: str, camera: bool, bare: np.ndarray | None) -> tuple[tuple[Space, ...], Json]:
        """Returns the spaces, and these flags as resolved. `bare` is white where masks allow no paint."""
        if self.given_space is not None:
            self._allow_only("a space of your own")
            zones, flags = self._zones((), bare)
            space = as_space(self.given_space, zones)
            return (space,), flags | {"families": [space.name]}

        listed: Any = PAPER_FAMILIES if self.families is None else self.families
        names = to_names("families", to_list(listed) or [""], [*FAMILIES, "regions", "strokes"])
        paper, regions = preset == "paper", "regions" in names
        if (alone := {"regions", "strokes"} & {*names}) and (paper or len(names) > 1):
            raise InputError(
                f"--families {min(alone)} is searched alone, and not by --preset paper: drop the other."
            )
        if "strokes" in names:
            return self._for_strokes(bare)
        if self.strokes is not None or self.base is not None:
            raise InputError("--strokes and --base are for strokes: add --families strokes.")
        zones, flags = self._zones(Regions.zones.names if regions else (), bare)
        mode = to_choice("mode", self.mode or ("constrained" if self.palette else MODES[2 * paper]), MODES)
        palettes, levels = self._palettes(mode, 1 if regions else 2), PIGMENT_RANGE if camera else (0, 255)
        flags |= {"families": list(names), "mode": mode}
        flags["palette"] = palettes[-1] and [code for _, code in palettes[-1].paints]
        if regions:
            own = self._for_regions(palettes[-1])
            return tuple(Regions(palette=p, zones=zones, levels=levels, **own) for p in palettes), flags | own

        self._allow_only("stripes or chevrons: add --families regions", *OWN_FLAGS["bands"])
        # On flat paint upright bands score well at first, crowd out the diagonal ones, and transfer badly.
        slants = to_choice(
            "slants", self.slants or ("diagonal" if preset == "quick" and not camera else "any"), SLANTS
        )
        colours = (6 if camera and not paper else 3) if self.colours is None else self.colours
        if colours == 1:
            raise InputError("--colours 1 needs bare skin beside it: add --families regions.")
        require_range("colours", colours, 2, MAX_COLOURS)
        # The paper gives each family its own restarts; halving lets them compete.
        groups = [(name,) for name in names] if paper else [names]
        spaces = (
            Bands(g, colours, p, not paper, levels, slants, paper, zones) for p in palettes for g in groups
        )
        return tuple(spaces), flags | {"slants": slants, "colours": colours}

    def _for_strokes(self, bare: np.ndarray | None) -> tuple[tuple[Space, ...], Json]:
        self._allow_only("strokes", *OWN_FLAGS["strokes"])
        zones, flags = self._zones((), bare)
        mode = to_choice("mode", self.mode or "constrained", MODES)
        given = {key: getattr(self, key) for key in ("strokes", "base", "colours")}
        own = {key: getattr(Strokes, key) if value is None else value for key, value in given.items()}
        palettes = self._palettes(mode, 1)
        flags |= {"families": ["strokes"], "mode": mode}
        flags["palette"] = palettes[-1] and [code for _, code in palettes[-1].paints]
        return tuple(Strokes(palette=palette, zones=zones, **own) for palette in palettes), flags | own

    def _for_regions(self, palette: Palette | None) -> Json:
        if self.slants:
            raise InputError("--slants is for stripes and chevrons: drop it.")
        defaults = {
            key: getattr(Regions, key) for key in ("colours", "coverage", "dark_coverage", "symmetric")
        }
        defaults["colours"] = min(Regions.colours, len(palette.paints) if palette else Regions.colours)
        own = defaults | {key: value for key in defaults if (value := getattr(self, key)) is not None}
        require_range("colours", own["colours"], 1, MAX_PAINTS_IN_SHAPES)
        for flag in ("coverage", "dark_coverage"):
            require_range(flag, own[flag], LEAST_SKIN, 1)
        return own

    def _allow_only(self, kind: str, *allowed: str) -> None:
        for flag in (field.name for field in fields(SpaceFlags)):
            if flag not in ("families", "avoid", *allowed) and getattr(self, flag) is not None:
                raise InputError(f"--{flag} does nothing to {kind}.")

    def _palettes(self, mode: str, fewest: int) -> list[Palette | None]:
        if mode == "unconstrained":
            if self.palette:
                raise InputError("--palette does nothing with --mode unconstrained: drop one of them.")
            return [None]
        paints = to_palette(self.palette or "face-paint", fewest)
        return [None, paints] if mode == "both" else [paints]

    def _zones(self, usual: tuple[str, ...], bare: np.ndarray | None) -> tuple[Zones, Json]:
        names, pictures = set(), []
        for word in map(str, to_list(self.avoid)):
            if (name := "-".join(word.lower().replace("_", " ").split())) in ZONES or name == "none":
                names.add(name)
            elif (path := user_path(word)).is_file():
                pictures.append(_read_zone(path))
            else:
                raise InputError(
                    f"--avoid {word} is not a picture or one of {', '.join(ZONES)}."
                    + did_you_mean(name, ZONES)
                )
        zones = Zones(tuple(sorted(names - {"none"} if "none" in names else {*names, *usual})))
        for picture in pictures:
            zones = zones.with_picture(picture)
        flags = (
            {"avoid": [*zones.names, *[hash_values(zones.picture)[:12]] * bool(pictures)]} if zones else {}
        )
        zones = zones if bare is None else zones.with_picture(bare)
        if (~zones.bare)[mean_skin()].mean() < LEAST_SKIN:
            raise InputError("--avoid and the masks leave no skin to paint: avoid less.")
        return zones, flags


def kind_of(family: object) -> str:
    """Returns the family's key in `OWN_FLAGS`."""
    return "own" if not isinstance(family, str) else family if family in SHAPES else "bands"


def _read_zone(path: Path) -> np.ndarray:
    picture = read_photo(path).max(axis=2)
    if picture.shape[0] != picture.shape[1] or not picture.any():
        raise InputError(f"--avoid {path} must be square, as the crop is, and white where no paint may go.")
    return picture * np.uint8(255) if picture.max() == 1 else picture
