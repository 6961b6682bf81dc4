"""`sweep` with several families: the same budget for each, in a folder of its own, and their comparison."""

import bisect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from camojax.console import note
from camojax.errors import InputError, to_list
from camojax.evaluation.comparison import compare_families
from camojax.files.outputs import claim_output
from camojax.files.writing import as_json, write_json
from camojax.patterns.arguments import to_names
from camojax.patterns.families import FAMILIES
from camojax.patterns.space import as_space
from camojax.patterns.storage import COMPARISON, SEED_FOLDER
from camojax.personal.preset import asks_for_personal
from camojax.recognisers.specs import parse_specs
from camojax.reports.comparison import comparison_table, comparison_with_sentences, write_comparison
from camojax.reports.terminal import show_summary
from camojax.sweep.config import MAX_STEPS, SweepConfig, SweepFlags
from camojax.sweep.spaces import OWN_FLAGS, SHAPES, kind_of
from camojax.types import Json
from camojax.workflows.seeds import parse_seeds, sweep_each


def families_to_compare(flags: Json) -> dict[str, Any]:
    """Returns each family by its folder's name, or nothing if the flags ask for one sweep."""
    listed = to_list(flags.get("families"))
    if len(listed) < 2 or SweepFlags.of(flags).preset == "paper":
        return {}
    names = to_names("families", [each for each in listed if isinstance(each, str)], [*FAMILIES, *SHAPES])
    families: dict[str, Any] = {name: name for name in names}
    for space in (each for each in listed if not isinstance(each, str)):
        name = as_space(space).name
        families[f"{name}-{len(families) + 1}" if name in families else name] = space
    only_bands = all(kind_of(family) == "bands" for family in families.values())
    return families if len(families) > 1 and (flags.get("held_out") or not only_bands) else {}


def compare(
    sweep: Callable[..., Json], families: dict[str, Any], seeds: Any, out: str | Path | None, flags: Json
) -> Json:
    """Runs or resumes `sweep` for each family and seed, and returns what families.json holds."""
    given = SweepFlags.of(flags)
    if given.distributed or asks_for_personal(given):
        raise InputError(
            "Several --families do not go with --distributed, --variants or --preset personal: "
            "run one sweep for each family."
        )
    numbers = [given.seed] if seeds is None else parse_seeds(seeds, flags, fewest=1)
    plans = _on_equal_terms(families, flags, len(parse_specs(given.models)))
    paths = {name: {f"{name}/{SEED_FOLDER.format(seed)}": seed for seed in numbers} for name in plans}
    wanted = {path: plans[name] | {"seed": seed} for name in plans for path, seed in paths[name].items()}
    with claim_output(out, "sweep-families", record=COMPARISON) as folder:
        runs = sweep_each(sweep, folder, wanted)
        results = compare_families({name: [runs[path] for path in paths[name]] for name in plans})
        results = comparison_with_sentences(results, runs)
        write_comparison(folder / "tables", results)
        write_json(folder / COMPARISON, as_json(results))
    show_summary(comparison_table(results), results, folder)
    note(f"Wrote {folder}: {COMPARISON} and tables/ have these figures, and --pattern takes the folder.")
    return as_json(results) | {"out": str(folder)}


def _on_equal_terms(families: dict[str, Any], flags: Json, models: int) -> dict[str, Json]:
    """Returns each family's flags, with the highest opacity and the largest budget among them."""
    # A flag that no family takes stays in, so that it is refused.
    shared_out, plans = {flag for family in families.values() for flag in OWN_FLAGS[kind_of(family)]}, {}
    for name, family in families.items():
        others = shared_out - {*OWN_FLAGS[kind_of(family)]}
        plans[name] = {flag: flags[flag] for flag in flags.keys() - others} | {"families": family}
    configs = {name: SweepFlags.of(plan).resolve() for name, plan in plans.items()}
    opacity = max(config.opacity for config in configs.values())
    budget = max(_evaluations(config, models) for config in configs.values())
    for name, config in configs.items():
        # A batch that is given does not grow to fill an accelerator, which would change the budget.
        batch = config.schedule.rounds[-1].faces
        unscaled = SweepFlags.of(plans[name] | {"steps": None}).resolve()
        plans[name] |= {"opacity": opacity, "batch": batch, "steps": _steps_for(budget, unscaled, models)}
    return plans


def _steps_for(budget: int, config: SweepConfig, models: int) -> int:
    """Returns the fewest steps that spend the budget."""
    return bisect.bisect_left(range(MAX_STEPS), budget, lo=1, key=lambda n: _evaluations(config, models, n))


def _evaluations(config: SweepConfig, models: int, steps: int | None = None) -> int:
    """Counts a search's gradient evaluations, with its own number of steps or with `steps`."""
    schedule = config.schedule.scaled(steps=steps)
    used = models if config.objective == "each" else len(schedule.models_at(0, models))
    return schedule.evaluations * len(config.spaces) * used
