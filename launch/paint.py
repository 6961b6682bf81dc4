"""Put a pattern on a photo, and write a one-page guide for painting it.

Writes guide.html, face.svg, pattern.svg, results.json and, with --photo, painted.png.
"""

import sys

from launch import shared_flags as shared
from launch.command import LIST, NUMBER, TEXT, Flag, run

FLAGS = {
    "pattern": shared.PATTERN,
    "photo": Flag(TEXT, "A photo to paint at full size. The copy carries no location or other EXIF data."),
    "out": shared.OUT,
    "eye_distance": Flag(NUMBER, "Millimetres between the wearer's pupils. Default: 63."),
    "opacity": Flag(NUMBER, "How much of the skin's colour the paint replaces. Default: as it was searched."),
    "models": Flag(LIST, "The recognisers that tolerance is measured on. Default: scout."),
    "faces": Flag(TEXT, "The photos that it is measured on, or `lfw`. Default: two built-in portraits."),
    **{flag: shared.PREPARATION[flag] for flag in ("detector", "skin", "aligned")},
}

if __name__ == "__main__":
    sys.exit(run("paint", __doc__, FLAGS))
