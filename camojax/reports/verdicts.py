"""What a pattern's own run said of it, read from the results.json beside it."""

from pathlib import Path
from typing import NamedTuple

from camojax.errors import InputError
from camojax.faces.loading import BUILT_IN
from camojax.files.reading import read_json
from camojax.patterns.storage import NamedPattern, named_from_json, named_to_json
from camojax.runtime.run_folder import RESULTS


class Verdict(NamedTuple):
    """A run's verdict on one pattern, and the faces that it is about."""

    sentences: list[str]
    warnings: list[str]
    built_in: bool  # whether the faces were the built-in portraits
    people: int


def find_verdict(path: Path, named: NamedPattern) -> Verdict | None:
    """None unless `path` is a finished run or a file in one, and that run scored this very pattern."""
    if not path.exists():  # a published pattern's name
        return None
    folder = path if path.is_dir() else path.absolute().parent
    try:
        results = read_json((folder.parent if folder.name == "winners" else folder) / RESULTS)
        entries, faces = results["patterns"], results["faces"]
        for place, (name, entry) in enumerate(entries.items()):
            if named_to_json(named_from_json(name, entry["pattern"])) == named_to_json(named):
                others = entries.keys() - {name}
                sentences = (entry if place or "personal" in results else results)["verdict"]
                if "personal" in results and "outcomes" not in entry:
                    sentences = sentences[:1]  # 0.3.0 went on to name the run's path.
                return Verdict(
                    list(sentences),
                    [text for text in results["warnings"] if not any(other in text for other in others)],
                    faces["source"] == BUILT_IN,
                    faces["people"],
                )
    except (InputError, OSError, ValueError, LookupError, TypeError, AttributeError):
        pass  # no such file, or another program's: the guide says that it has no verdict
    return None
