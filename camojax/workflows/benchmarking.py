"""`benchmark`: the search's speed, beside the paper's method in PyTorch."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from camojax.benchmark.flags import BenchmarkFlags
from camojax.benchmark.parts import Benchmark
from camojax.console import note, show
from camojax.errors import take_fields, to_list
from camojax.files.outputs import claimed, claims_output
from camojax.files.writing import as_json
from camojax.reports.benchmark_files import write_benchmark
from camojax.reports.benchmark_tables import benchmark_tables, benchmark_verdict
from camojax.reports.terminal import show_tables
from camojax.sweep.config import SweepFlags
from camojax.types import Json
from camojax.workflows.evaluating import evaluate
from camojax.workflows.jax_setup import configured_jax
from camojax.workflows.sweeping import sweep


@claims_output()
def benchmark(*, out: str | Path | None = None, **keywords: Any) -> Json:
    """Times the search, and returns what benchmark.json holds. Its files are written after each part.

    `families`, `optimiser` and `loss` may be your own, as in `sweep`. They apply to camojax's search, and the
    searches without gradients get the same space and loss. Give `families` a list of spaces to compare them.
    """
    own = take_fields(BenchmarkFlags, keywords)
    own |= {flag: [word.lower() for word in to_list(own[flag])] for flag in own.keys() & {"parts", "made_up"}}
    flags = BenchmarkFlags(SweepFlags.of(keywords), **own)
    search, folder = flags.search, claimed(out)
    inputs: Json = {"faces": search.faces, "models": search.models, "pairs": search.pairs}
    inputs |= vars(search.preparation)
    thorough: Json = {"preset": "thorough", **keywords, "families": search.families}
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs the same GPU
    with configured_jax():
        for results in Benchmark(flags, partial(sweep, **thorough), partial(evaluate, **inputs)).run():
            write_benchmark(folder, results)
    for line in benchmark_verdict(results):
        show(line)
    show_tables(benchmark_tables(results))
    note(f"Wrote {folder}: benchmark.md has each figure's spread.")
    return as_json(results) | {"out": str(folder)}
