"""Turn photos into aligned crops and skin masks.

The folder that it writes is itself a valid --faces, and holds a contact sheet to check by eye.
"""

import sys

from launch import shared_flags as shared
from launch.command import run

FLAGS = {"faces": shared.FACES._replace(required=True), "out": shared.OUT, **shared.PREPARATION}

if __name__ == "__main__":
    sys.exit(run("prepare", __doc__, FLAGS))
