"""run.json: what a run was asked to do, so that it resumes as it began and is never mixed with another."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from camojax.errors import InputError
from camojax.files.reading import read_json
from camojax.files.writing import write_json
from camojax.runtime.autotune import Tuning
from camojax.runtime.run_folder import RECORD
from camojax.runtime.schedule import Round, Schedule
from camojax.types import Json

FORMAT = 3


@dataclass(frozen=True)
class RunRecord:
    """A run's flags and inputs."""

    flags: Json  # resolved
    given: list[str]  # the flags that the user set
    schedule: Schedule
    inputs: Json = field(default_factory=dict)  # a hash of each, under words that can name a change
    tuning: Tuning | None = None
    device: str = ""  # the kind that `tuning` was chosen for
    headroom_of_all: bool = True  # Runs of 0.2.0 and 0.3.0 measure it on only the faces that they search.

    def save(self, folder: Path) -> None:
        """Writes run.json."""
        write_json(folder / RECORD, {"format": FORMAT, **asdict(self)})

    @property
    def preset(self) -> str:
        """The name of the run's preset."""
        return str(self.flags["preset"])

    @property
    def families(self) -> list[str]:
        """The names of the families that it searches."""
        return list(self.flags["families"])

    def continuing(self, earlier: "RunRecord | None", out: object) -> "RunRecord":
        """Takes over the rounds of an earlier run. Refuses one that had other flags or inputs."""
        if earlier is None:
            return self
        # What neither run was given came from a preset, which may have changed between releases.
        chosen = {"restarts", "steps", "batch", "learning_rate"} - {*self.given, *earlier.given}
        flags = self.flags | {
            flag: earlier.flags[flag] for flag in chosen & self.flags.keys() & earlier.flags.keys()
        }
        flags, inputs = json.loads(json.dumps([flags, self.inputs]))
        changes = [
            f"--{key} was {json.dumps(earlier.flags.get(key))}, not {json.dumps(flags.get(key))}"
            for key in earlier.flags | flags
            if earlier.flags.get(key) != flags.get(key)
        ] + [f"{key} changed" for key, value in inputs.items() if earlier.inputs.get(key, value) != value]
        if changes:
            raise InputError(
                f"--out {out} holds another run ({'; '.join(changes)}): undo that, or name a new folder."
            )
        return replace(self, flags=flags, schedule=earlier.schedule, headroom_of_all=earlier.headroom_of_all)


def read_record(folder: Path) -> RunRecord | None:
    """Returns the folder's record, if it has one."""
    if not (path := folder / RECORD).is_file():
        return None
    try:
        data = read_json(path)
        return parse_record(_from_format_2(data) if data["format"] == 2 else data)
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} is damaged, or from a newer camojax: name another --out.") from None


def parse_record(data: Json) -> RunRecord:
    """Raises ValueError, LookupError or TypeError where `data` is not a record."""
    if data.get("format", FORMAT) != FORMAT:
        raise ValueError(data["format"])
    rounds = tuple(Round(*stage) for stage in data["schedule"]["rounds"])
    return RunRecord(
        dict(data["flags"]),
        list(data["given"]),
        Schedule(**data["schedule"] | {"rounds": rounds}),
        dict(data["inputs"]),
        data["tuning"] and Tuning(*data["tuning"]),
        data["device"],
        data.get("headroom_of_all", False),
    )


def _from_format_2(data: Json) -> Json:
    method = "paper" if data["flags"]["preset"] == "paper" else "halving"
    schedule = {"rounds": data["inputs"]["the preset's rounds"], "method": method}
    return data | {"format": FORMAT, "given": [], "schedule": schedule, "tuning": None, "device": ""}
