"""Train the built-in recogniser again, from any teacher.

It learns from the search people only, and is saved after each of five stages.
"""

import sys

from launch import shared_flags as shared
from launch.command import INTEGER, LIST, TEXT, Flag, run

FLAGS = {
    "faces": shared.FACES._replace(required=True),
    "models": Flag(LIST, "The teacher. Default: opencv-sface."),
    "start": Flag(TEXT, "A student of the same teacher to go on from: `scout`, or scout=FOLDER."),
    "labels": Flag(INTEGER, "Faces that go through the teacher, bare or painted. Default: 130,000."),
    "examples": Flag(INTEGER, "Faces that the student trains on, repeats included. Default: 800,000."),
    "seed": shared.SEED,
    "out": shared.OUT,
    "pairs": shared.PAIRS,
    **shared.PREPARATION,
}

if __name__ == "__main__":
    sys.exit(run("distil", __doc__, FLAGS))
