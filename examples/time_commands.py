"""Times each command, and its Python call, at two sizes: `python examples/time_commands.py LFW_PHOTOS`.

It starts from an empty cache, so later rows find faces and programs there. Any further arguments name the
only commands to time.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from camojax import workflows
from camojax.patterns.storage import PUBLISHED

ALBUMS = [sorted(folder.iterdir()) for folder in sorted(Path(sys.argv[1]).absolute().glob("*/"))]
LARGEST = max(ALBUMS, key=len)


def linked(name, photos):
    """A folder of links, given each one's place in it."""
    for place, photo in photos.items():
        Path(name, place).parent.mkdir(parents=True, exist_ok=True)
        Path(name, place).unlink(missing_ok=True)
        Path(name, place).symlink_to(photo)
    return name


def people(count, parts=("", "", "")):
    albums = [album for album in ALBUMS if len(album) >= 3][:count]
    photos = {
        Path(a[0].parent.name, part, p.name): p for a in albums for part, p in zip(parts, a, strict=False)
    }
    return linked(f"{parts[0]}people-{count}", photos)


def selfies(count):
    """LFW has too few photos of anybody, so they are sheared into more."""
    Path(folder := f"me-{count}").mkdir()
    for number in range(count):
        shear, picture = 0.04 * (number // len(LARGEST)), Image.open(LARGEST[number % len(LARGEST)])
        picture.transform(picture.size, Image.AFFINE, (1, shear, -125 * shear, 0, 1, 0)).save(
            f"{folder}/{number}.png"
        )
    return folder


def copies(count):
    pattern = json.loads((PUBLISHED / "chevrons.json").read_text())
    for number in range(count):
        Path(f"{number}.json").write_text(json.dumps(pattern | {"phase": number / 10}))
    return ",".join(f"{number}.json" for number in range(count))


def photo(megapixels):
    Image.open(LARGEST[0]).resize([round(1000 * megapixels**0.5)] * 2).save(f"{megapixels}.jpg")
    return f"{megapixels}.jpg"


SCOUT = {"models": "scout"}
SCORED = SCOUT | {"random_patterns": 10, "neighbours": 2}
JOBS = [  # the command, what grows, the smaller size, and the flags for a size
    ("prepare", "people", 40, lambda n: {"faces": people(n)}),
    ("sweep", "restarts", 64, lambda n: {"restarts": n}),
    ("sweep", "people", 40, lambda n: {"faces": people(n)}),
    ("sweep", "selfies", 8, lambda n: {"faces": selfies(n)}),
    ("evaluate", "people", 40, lambda n: SCORED | {"pattern": "chevrons", "faces": people(n)}),
    ("evaluate", "patterns", 1, lambda n: SCORED | {"pattern": copies(n), "faces": people(40)}),
    ("study", "people", 20, lambda n: SCOUT | {"faces": people(n, ("none", "none", "paint"))}),
    ("paint", "megapixels", 4.8, lambda n: {"pattern": "marks", "photo": photo(n)}),
    ("generate", "people", 6, lambda n: {"pattern": "marks", "faces": people(400), "people": n}),
    ("models", "people", 40, lambda n: SCOUT | {"check": True, "faces": people(n)}),
    ("audit", "people", 40, lambda n: SCOUT | {"pattern": "marks", "faces": people(n), "sensitivity": True}),
    ("distil", "labels", 200, lambda n: {"faces": people(400), "labels": n, "examples": 6 * n}),
]

with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["CAMOJAX_CACHE"] = f"{scratch}/cache"
    for command, unit, small, make_flags in [job for job in JOBS if job[0] in sys.argv[2:]] or JOBS:
        figures = []
        for size in (small, 10 * small):
            flags, started = make_flags(size), time.perf_counter()
            words = [sys.executable, "-m", f"launch.{command}", *(f"--{k}={v}" for k, v in flags.items())]
            subprocess.run(words, check=True, capture_output=True)
            between = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()):
                getattr(workflows, command)(**flags)
            figures.append((f"{size:g}", f"{between - started:.1f}", f"{time.perf_counter() - between:.1f}"))
        sizes, *cells = ("; ".join(pair) for pair in zip(*figures, strict=True))
        print(f"| `{command}` | {sizes} {unit} | {' | '.join(cells)} |", flush=True)
