"""Search for a pattern, score it, and write the run folder."""

import sys

from launch import shared_flags as shared
from launch.command import run

FLAGS = {"faces": shared.FACES, "models": shared.MODELS, "out": shared.OUT}

if __name__ == "__main__":
    sys.exit(run("sweep", __doc__, FLAGS))
