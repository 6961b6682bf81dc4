"""Time the search, beside the paper's method in PyTorch.

Writes benchmark.json, a table and a plot. Without the `benchmark` extra it times our side alone.
Scaling, time_to_quality and without_gradients use the first of --models, and the rest use them all.
The part families judges searches in each of --families, by gradients and by CMA-ES, at one opacity.
The part step times the sweep's step beside the same step in a plain `lax.scan`.
The part embed times forward passes beside onnxruntime.
The part transfer searches without each model in turn, and scores the pattern on it.
The part compile_for_gpu estimates each model's cost on a GPU. It needs the `cuda12` extra, and no GPU.
The part whole_run times `thorough` from start to report, resumes it and evaluates it.
"""

import sys

from launch import shared_flags as shared
from launch import sweep
from launch.command import INTEGER, LIST, NUMBER, SWITCH, Flag, run

SEARCH_FLAGS = ("preset", "colours", "coverage", "strokes", "base", "opacity", "steps", "models_per_step")
FLAGS = {
    "faces": shared.FACES,
    "models": shared.MODELS,
    "out": shared.OUT,
    "parts": Flag(
        LIST,
        "Default: scaling,equal_work,time_to_quality,time_to_judged_quality,without_gradients. "
        "Also: families, step, transfer, embed, compile_for_gpu, whole_run.",
    ),
    **{name: sweep.FLAGS[name] for name in SEARCH_FLAGS},
    "families": Flag(
        LIST,
        "Several, such as chevrons,regions,strokes, are compared in the part families, which is then "
        "the only default part unless all are bands. "
        "Other parts search all the bands together, or else the first family.",
    ),
    "made_up": Flag(LIST, "Zoo networks to time with random weights, or `none`. Default: ir50,transface."),
    "repeats": Flag(
        INTEGER, "Of each timing, and seeds of the judged race, families and without_gradients. Default: 3."
    ),
    "seconds": Flag(NUMBER, "The least that one timing of equal work lasts. Default: 4."),
    "seeds": Flag(INTEGER, "Of each search, for time_to_quality. Default: 9."),
    "goal": Flag(NUMBER, "The rate on the validation people that counts as quality. Default: 0.4."),
    "baseline_learning_rate": Flag(
        NUMBER, "Of the paper's method. Default: 0.3 in the flat race, 0.1 in the judged one."
    ),
    "patience": Flag(INTEGER, "Restarts without a gain that end the judged race's baseline. Default: 16."),
    "run_baseline": Flag(SWITCH, "Run PyTorch to the goal on a CPU too, in place of an estimate."),
    "pairs": shared.PAIRS,
    **shared.PREPARATION,
    **shared.MACHINE,
}

if __name__ == "__main__":
    sys.exit(run("benchmark", __doc__, FLAGS))
