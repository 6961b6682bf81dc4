"""`sweep --seeds`: a search for each seed, in a folder of its own, and their mean and spread."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from camojax.console import note
from camojax.errors import InputError, require_range
from camojax.evaluation.seeds import summarise_seeds
from camojax.evaluation.summary import Headline
from camojax.files.outputs import claim_output
from camojax.files.writing import as_json, write_json
from camojax.patterns.storage import SEED_FOLDER
from camojax.reports.exports import write_latex
from camojax.reports.tables import seeds_table
from camojax.reports.terminal import show_seeds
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
    numbers = _parse_seeds(seeds)
    for flag in ("seed", "distributed"):
        if flags.get(flag) is not None:
            raise InputError(f"--seeds does not go with --{flag}: run one sweep for each --seed.")
    with claim_output(out, "sweep-seeds", record=RECORD) as folder:
        paths = {seed: folder / SEED_FOLDER.format(seed) for seed in numbers}
        if others := sorted(set(folder.glob(SEED_FOLDER.format("*"))) - set(paths.values())):
            raise InputError(
                f"--out {folder} also holds {others[0].name}: add its seed, or name a new folder."
            )
        runs: dict[int, Headline] = {}
        # Those that exist come first, so that changed flags are refused before any new search.
        for seed in sorted(numbers, key=lambda seed: not paths[seed].exists()):
            note(f"Seed {seed}, {len(runs) + 1} of {len(numbers)}.")
            try:
                runs[seed] = Headline.from_json(sweep(**flags | {"seed": seed, "out": paths[seed]}))
            except KeyboardInterrupt:
                where = shlex.quote(str(folder))
                raise KeyboardInterrupt(
                    f"Stopped. To go on, run the same command with --out {where}"
                ) from None
        runs = {seed: runs[seed] for seed in numbers}
        results = seeds_with_sentences(summarise_seeds(runs), runs)
        write_latex(folder / "tables", [seeds_table(results)])
        write_json(folder / RECORD, as_json(results))
    show_seeds(results, folder)
    note(f"Wrote {folder}: {RECORD} has these figures, and --pattern takes the folder for each seed's best.")
    return as_json(results) | {"out": str(folder)}


def _parse_seeds(seeds: str | Sequence[int | str]) -> list[int]:
    try:
        numbers = [int(str(word)) for word in (seeds.split(",") if isinstance(seeds, str) else seeds)]
    except (TypeError, ValueError):
        numbers = []
    if not 2 <= len(set(numbers)) == len(numbers) <= MAX_SEEDS:
        raise InputError(
            f"--seeds takes 2 to {MAX_SEEDS} different whole numbers, as 0,1,2. For one, use --seed."
        )
    for seed in numbers:
        require_range("seeds", seed, 0, 2**63 - 1)
    return numbers
