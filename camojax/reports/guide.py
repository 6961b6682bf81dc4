"""The painting guide's files. Only my-guide.html holds a photo."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from camojax.evaluation.tolerance import ENOUGH, LEAST_EFFECT, Tolerance
from camojax.files.writing import png_bytes
from camojax.patterns.mean_face import EYE_CLEARANCE_MM
from camojax.patterns.palettes import to_hex
from camojax.patterns.storage import NamedPattern
from camojax.patterns.strokes import Strokes
from camojax.reports.directions import direct
from camojax.reports.drawing import Drawing
from camojax.reports.outlines import MARGIN, svg_path, trace
from camojax.reports.paints import choose_paints, nearest_paint
from camojax.reports.stroke_steps import list_steps
from camojax.reports.templating import write_page
from camojax.reports.verdicts import Verdict
from camojax.reports.wording import PAPER_GAP, most_recognising
from camojax.types import Json

GUIDE, OWN_GUIDE = "guide.html", "my-guide.html"
SKIN_TONES = np.array([[240, 205, 180], [190, 135, 95], [95, 62, 44]])
NEGLIGIBLE = 0.02  # the share of the painted area that a drawing may alter without a warning
SKETCH = (  # a brow and half of the nose, as points (u, v), which help to read a step's picture
    ((0.07, -0.125), (0.17, -0.145), (0.28, -0.105)),
    ((0.07, 0.12), (0.093, 0.16), (0.07, 0.19), (0, 0.205)),
)
ERROR_WORDS = {
    "shift": ("Out of place", " mm"),
    "turn": ("Turned", "°"),
    "scale": ("Wider or narrower", " %"),
    "colour": ("White or black mixed in", " %"),
}


@dataclass(frozen=True)
class Evidence:
    """What a guide says beside its drawing."""

    tolerance: Tolerance
    opacity: float
    eye_distance: float  # millimetres
    seen: list[str]  # those of the tolerance's models that the pattern's search saw
    built_in: bool  # whether the tolerance was measured on the built-in portraits


def write_guide(
    out: Path, named: NamedPattern, drawing: Drawing, verdict: Verdict | None, results: Evidence
) -> None:
    """Writes my-guide.html if the drawing is on a photo, and otherwise the files that can be shared."""
    wearer, opacity, tolerance = drawing.wearer, drawing.opacity, results.tolerance
    picture: Json = {
        "shapes": drawing.shapes,
        "wearer": wearer,
        "opacity": opacity,
        "outline": trace(wearer.face),
        "margin": MARGIN,
    }
    if shared := wearer.photo is None:
        write_page(out / "pattern.svg", **picture)
        write_page(out / "face.svg", **picture)
    strokes = isinstance(named.space, Strokes)
    write_page(
        out / (GUIDE if shared else OWN_GUIDE),
        template="strokes.html" if strokes else GUIDE,
        private=not shared,
        **picture,
        skin=trace(wearer.skin),
        eyes=svg_path(wearer.eyes),
        photo=None if wearer.photo is None else base64.b64encode(png_bytes(wearer.photo)).decode(),
        name=named.name,
        results=results,
        verdict=describe_verdict(verdict, named, results.opacity),
        approximation=describe_approximation(drawing),
        **(_stroke_steps if strokes else _shape_steps)(named, drawing),
        clearance=EYE_CLEARANCE_MM,
        error_words=ERROR_WORDS,
        enough=ENOUGH,
        # Counts on the portraits would read as a verdict on the wearer.
        model=not results.built_in and most_recognising(tolerance.painted),
        evidence=describe_evidence(results),
        caveat=PAPER_GAP,
    )


def _shape_steps(named: NamedPattern, drawing: Drawing) -> Json:
    """What the template needs to have each shape measured, outlined and filled."""
    paints, opacity = dict.fromkeys(shape.paint for shape in drawing.shapes), drawing.opacity
    owned = named.palette.paints if named.palette else ()
    return {
        "on_skin": {p: [to_hex(tone + opacity * (p.colour - tone)) for tone in SKIN_TONES] for p in paints},
        "unused": [name for name, code in owned if code not in {paint.code for paint in paints}],
        "directions": {shape.number: direct(shape, drawing.wearer) for shape in drawing.shapes},
        "overall": named.space.directions(named.pattern, drawing.wearer.pixel_mm),
    }


def _stroke_steps(named: NamedPattern, drawing: Drawing) -> Json:
    """What the template needs to have a base sponged on, and then each stroke painted."""
    space, wearer = cast(Strokes, named.space), drawing.wearer
    paints = choose_paints(named, wearer.skin)
    lines = [wearer.place(np.array(line) * (side, 1)) for line in SKETCH for side in (1, -1)]
    return {
        "base": None if space.base_colour is None else nearest_paint(paints, space.base_colour),
        "steps": list_steps(named.pattern, paints, wearer),
        "zones": space.zones,
        "sketch": svg_path(lines).replace("Z", ""),
    }


def describe_verdict(verdict: Verdict | None, named: NamedPattern, opacity: float) -> list[str]:
    """Returns sentences that say whose faces the pattern's run scored, and what it found."""
    if verdict is None:
        return [
            "There is no verdict on how well this pattern works for you, because it was not read from the "
            "folder of a finished run. To measure it, run camojax evaluate with your own photos as --faces."
        ]
    sentences = [f"The search's verdict, on {_whose(verdict.built_in, verdict.people)}:", *verdict.sentences]
    if opacity != named.opacity:
        sentences.append(f"That was at opacity {named.opacity:g}, and does not hold at {opacity:g}.")
    return sentences + verdict.warnings


def describe_approximation(drawing: Drawing) -> str:
    """Returns a warning if the drawing differs from the pattern, and otherwise an empty string."""
    if drawing.altered <= NEGLIGIBLE:
        return ""
    return (
        "The guide is approximate: the pattern has more colours or finer detail than is drawn here, so "
        f"{100 * drawing.altered:.0f} % of its painted area differs. Every figure is for the exact pattern."
    )


def describe_evidence(results: Evidence) -> str:
    """Says which faces and models the tolerances were measured on."""
    rates, effects = results.tolerance.painted, results.tolerance.effect
    whose = _whose(results.built_in, next(iter(rates.values()))["people"])
    sentences = [f"Tolerances were measured with simulated paint and {', '.join(rates)}, on {whose}."]
    if results.seen:
        sentences.append(f"The search saw {', '.join(results.seen)}, so other models may be affected less.")
    if unmoved := [name for name, effect in effects.items() if effect < LEAST_EFFECT]:
        sentences.append(f"The pattern has next to no effect on {', '.join(unmoved)}.")
    return " ".join(sentences)


def _whose(built_in: bool, people: int) -> str:
    if built_in:
        return "two built-in portraits, which say little about your face"
    return "one person's photos" if people == 1 else f"photos of {people} people"
