"""`sweep --seeds`: a search for each seed, in a folder of its own, and their mean and spread."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from camojax.console import note
from camojax.errors import InputError, require_range, to_list
from camojax.evaluation.seeds import summarise_seeds
from camojax.evaluation.summary import Headline
from camojax.files.outputs import claim_output
from camojax.files.writing import as_json, write_json
from camojax.patterns.storage import SEED_FOLDER
from camojax.reports.exports import write_tables
from camojax.reports.tables import seeds_table
from camojax.reports.terminal import show_summary
from camojax.reports.wording import seeds_with_sentences
from camojax.types import Json

RECORD = "seeds.json"
MAX_SEEDS = 100


def sweep_seeds(
    sweep: Callable[..., Json],
    seeds: str | Sequence[int | str],
    out: str | Path | None,
    flags: dict[str, Any],
) -> Json:
    """Runs or resumes `sweep` with these flags for each seed, and returns what seeds.json holds."""
    numbers = parse_seeds(seeds, flags)
    if flags.get("distributed") is not None:
        raise InputError("--seeds does not go with --distributed: run one sweep for each --seed.")
    with claim_output(out, "sweep-seeds", record=RECORD) as folder:
        found = sweep_each(sweep, folder, {SEED_FOLDER.format(n): flags | {"seed": n} for n in numbers})
        runs = dict(zip(numbers, map(Headline.from_json, found.values()), strict=True))
        results = seeds_with_sentences(summarise_seeds(runs), runs)
        write_tables(folder / "tables", [seeds_table(results)])
        write_json(folder / RECORD, as_json(results))
    show_summary(seeds_table(results), results, folder)
    note(f"Wrote {folder}: {RECORD} has these figures, and --pattern takes the folder for each seed's best.")
    return as_json(results) | {"out": str(folder)}


def sweep_each(sweep: Callable[..., Json], folder: Path, plans: dict[str, Json]) -> dict[str, Json]:
    """Runs or resumes a sweep in each subfolder that `plans` has flags for, and returns their results."""
    begun = [path for depth in ("", "*/") for path in folder.glob(depth + SEED_FOLDER.format("*"))]
    if others := {path.relative_to(folder).as_posix() for path in begun if path.is_dir()} - plans.keys():
        raise InputError(f"--out {folder} also holds {min(others)}: ask for it too, or name a new folder.")
    runs: dict[str, Json] = {}
    # Those that exist come first, so that changed flags are refused before any new search.
    for name in sorted(plans, key=lambda name: not (folder / name).exists()):
        note(f"Sweep {len(runs) + 1} of {len(plans)}: {name}.")
        try:
            runs[name] = sweep(out=folder / name, **plans[name])
        except KeyboardInterrupt:
            where = shlex.quote(str(folder))
            raise KeyboardInterrupt(f"Stopped. To go on, run the same command with --out {where}") from None
    return {name: runs[name] for name in plans}


def parse_seeds(seeds: str | Sequence[int | str], flags: Json, fewest: int = 2) -> list[int]:
    """Reads `--seeds`, which came with these other flags."""
    if flags.get("seed") is not None:
        raise InputError("--seeds does not go with --seed: drop one of them.")
    try:
        numbers = [int(str(word)) for word in to_list(seeds)]
    except ValueError:
        numbers = []
    if not fewest <= len(set(numbers)) == len(numbers) <= MAX_SEEDS:
        raise InputError(
            f"--seeds takes {fewest} to {MAX_SEEDS} different whole numbers, as 0,1,2. For one, use --seed."
        )
    for seed in numbers:
        require_range("seeds", seed, 0, 2**63 - 1)
    return numbers
