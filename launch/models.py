"""List, download and check recognisers.

With no flags it lists the zoo: each model's licence and size, whether it is on disk, and how far it has been
verified.
"""

import sys

from launch import shared_flags as shared
from launch.command import SWITCH, Flag, run

FLAGS = {
    "models": shared.MODELS,
    "download": Flag(SWITCH, "Fetch the weights of --models now."),
    "check": Flag(SWITCH, "Give the accuracy of --models beside the published figure, and their thresholds."),
    "faces": shared.FACES._replace(help=f"{shared.FACES.help} For --check. Default: lfw."),
    "pairs": shared.PAIRS,
    **{name: shared.PREPARATION[name] for name in ("detector", "aligned")},
}

if __name__ == "__main__":
    sys.exit(run("models", __doc__, FLAGS))
