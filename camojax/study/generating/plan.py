"""Which photos get which patterns. It is fixed by the first run, and kept in the folder's kits.json."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camojax.errors import InputError, require_range
from camojax.evaluation.controls import draw_controls
from camojax.faces.detection.masks import too_turned
from camojax.faces.folders import KITS_RECORD
from camojax.faces.loading import find_folder, load_split
from camojax.faces.preparation import Preparation
from camojax.files.reading import read_json
from camojax.files.writing import write_json
from camojax.patterns.storage import NamedPattern, named_from_json, named_to_json
from camojax.types import CROP, Json

MAX_REQUESTS = 10_000


@dataclass(frozen=True)
class PlanSettings:
    """The fields are `generate`'s flags. The paper has 92 photos of 32 people."""

    faces: str
    seed: int
    people: int = 32
    photos: int = 3
    random_patterns: int = 1
    opacity: float | None = None  # each pattern's own
    detector: str | None = None
    skin: str | None = None
    aligned: bool = False

    def __post_init__(self) -> None:
        require_range("people", self.people, 1, MAX_REQUESTS)
        require_range("photos", self.photos, 2, 100)
        require_range("random_patterns", self.random_patterns, 0, 100)
        require_range("opacity", 1 if self.opacity is None else self.opacity, 0.01, 1)

    @property
    def preparation(self) -> Preparation:
        return Preparation(detector=self.detector, skin=self.skin, aligned=self.aligned)


@dataclass(frozen=True)
class Plan:
    """The photos and patterns of a run. Each photo gets a request for each pattern, and a control."""

    settings: PlanSettings
    patterns: list[NamedPattern]  # the user's, then the random ones
    photos: list[tuple[int, str]]  # each one's person, counted from 1, and its path
    notes: list[str]

    @property
    def chosen(self) -> list[NamedPattern]:
        return self.patterns[: len(self.patterns) - self.settings.random_patterns]

    def save(self, folder: Path) -> None:
        record = {
            "settings": dataclasses.asdict(self.settings),
            "patterns": [(named.name, named_to_json(named)) for named in self.patterns],
            "photos": self.photos,
            "notes": self.notes,
        }
        write_json(folder / KITS_RECORD, record)

    def require_same(self, folder: Path, patterns: Sequence[NamedPattern], flags: Json) -> None:
        """A rerun may leave flags out. It may not change one, or results would meet the wrong kits."""
        changed = [flag for flag, value in flags.items() if value != getattr(self.settings, flag)]
        asked, kept = (
            [named.overlay.picture(CROP).tobytes() for named in each] for each in (patterns, self.chosen)
        )
        if asked and asked != kept:
            changed.append("pattern")
        if changed:
            raise InputError(
                f"--out {folder} holds kits made with another --{changed[0]}: "
                "leave that flag out, or name a new folder."
            )


def draw_plan(patterns: Sequence[NamedPattern], settings: PlanSettings) -> Plan:
    """Draws the photos from the test people, so that none was searched on."""
    split = load_split(settings.faces, seed=settings.seed, preparation=settings.preparation)
    faces, pairs, rng = split.faces, split.report.matching, np.random.default_rng([settings.seed, 1004])
    distinct = np.array(list({faces.digests[i]: i for i in np.unique(pairs[:2])}.values()), int)
    turned, notes = too_turned(faces, distinct), list(split.notes)
    if turned.any():
        notes.append(f"Heads turned too far to paint were left out: {turned.sum()} of {len(turned)} photos.")
    distinct = distinct[~turned]
    albums = [distinct[faces.people[distinct] == person] for person in np.unique(faces.people[distinct])]
    albums = [albums[n] for n in rng.permutation(len(albums)) if len(albums[n]) > 1][: settings.people]
    if not albums:
        raise InputError(
            f"--faces {settings.faces} leaves nobody with two different photos to report on: add photos."
        )
    folder = find_folder(settings.faces).resolve()
    photos = [
        (person, str(folder / faces.names[index]))
        for person, album in enumerate(albums, 1)
        for index in rng.permutation(album)[: settings.photos]
    ]
    drawn = draw_controls(patterns[0].overlay, settings.random_patterns, settings.seed).get("random", [])
    random = [
        NamedPattern(f"random #{n}", each.space, each.params, each.opacity) for n, each in enumerate(drawn, 1)
    ]
    if (requests := len(photos) * (1 + len(patterns) + len(random))) > MAX_REQUESTS:
        raise InputError(f"That makes {requests:,} kits, and the limit is {MAX_REQUESTS:,}: lower --people.")
    return Plan(settings, [*patterns, *random], photos, notes)


def read_plan(folder: Path) -> Plan | None:
    """The plan that an earlier run saved in the folder, if any."""
    if not (path := folder / KITS_RECORD).exists():
        return None
    try:
        record = read_json(path)
        patterns = [named_from_json(name, data) for name, data in record["patterns"]]
        photos = [(int(person), str(photo)) for person, photo in record["photos"]]
        return Plan(PlanSettings(**record["settings"]), patterns, photos, list(record["notes"]))
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is not as generate wrote it: restore it, or name a new --out.") from None
