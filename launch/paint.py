"""Write a guide for painting a pattern in a mirror: stroke by stroke, or for other patterns with a stencil.

Writes guide.html, face.svg, pattern.svg and results.json, which hold no photo. With --photo it also writes
my-guide.html and painted.png, which do.
"""

import sys

from launch import shared_flags as shared
from launch.command import LIST, NUMBER, TEXT, Flag, run

FLAGS = {
    "pattern": shared.PATTERN,
    "photo": Flag(
        TEXT, "A photo of you from the front, not grinning, to draw on. Copies carry no EXIF data."
    ),
    "out": shared.OUT,
    "eye_distance": Flag(NUMBER, "Millimetres between the wearer's pupils. Default: 63."),
    "opacity": Flag(NUMBER, "How much of the skin's colour the paint replaces. Default: as it was searched."),
    "models": Flag(LIST, "The recognisers that tolerance is measured on. Default: scout."),
    "faces": Flag(TEXT, "The photos that it is measured on, or `lfw`. Default: two built-in portraits."),
    **{flag: shared.PREPARATION[flag] for flag in ("detector", "skin", "aligned")},
}

if __name__ == "__main__":
    sys.exit(run("paint", __doc__, FLAGS))
