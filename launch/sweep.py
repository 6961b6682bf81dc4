"""Search for a pattern, score it, and write the run folder.

With no flags it uses the built-in model and portraits, and downloads nothing.
Run again with the same --out, it resumes.
"""

import sys

from launch import shared_flags as shared
from launch.command import INTEGER, LIST, NUMBER, SWITCH, TEXT, Flag, run

FLAGS = {
    "faces": shared.FACES,
    "models": shared.MODELS,
    "held_out": Flag(LIST, "Recognisers that only score the winner, and take no part in finding it."),
    "out": shared.OUT,
    "preset": Flag(
        TEXT,
        "`quick` (default; a laptop), `thorough` (an accelerator), `paper` (Algorithm 1) or `personal` "
        "(the default for one person's photos: strokes, or regions with --coverage or with no light paint).",
    ),
    "variants": Flag(INTEGER, "For one person: that many patterns that are unlike each other."),
    "objective": Flag(TEXT, "`ensemble`: one pattern against all models. `each`: restarts on each model."),
    "realism": Flag(
        TEXT, "`camera` (a 3D face, hand and lens; the default for faces with meshes) or `flat`."
    ),
    "restarts": Flag(
        INTEGER, "Starting points of the first round. Default: 64 for bands, and fewer for shapes."
    ),
    "steps": Flag(INTEGER, "Steps of a restart that lasts through every round."),
    "batch": Flag(INTEGER, "Faces in a step of the last round. Earlier rounds scale with it."),
    "models_per_step": Flag(
        INTEGER, "Models in each step, in turn. Default: 2 for `quick` bands, 1 for shapes."
    ),
    "learning_rate": Flag(NUMBER, "Of the first round, as a share of each number's range."),
    "focus": Flag(NUMBER, "How much gradients favour what still matches. Default: 3; `paper` has 0."),
    "darkest": Flag(
        NUMBER, "Search on only this share of the faces: those with the darkest skin. Default: 1."
    ),
    "families": Flag(
        LIST,
        "`strokes` on a base coat, or `regions` for free shapes on bare skin. Default: stripes,chevrons. "
        "A list that has either, or that comes with --held_out, compares its families on one budget.",
    ),
    "strokes": Flag(INTEGER, "For strokes: how many lie on each side of the face. Default: 8."),
    "base": Flag(TEXT, "The paint under strokes, or `none`. Default: `auto`, the palette's lightest."),
    "slants": Flag(TEXT, "`any`, or `diagonal`, the default of `quick` on flat paint."),
    "colours": Flag(
        INTEGER, "How many. Default: 3 for bands, or 6 with `camera`; 3 for regions; 1 for strokes."
    ),
    "coverage": Flag(NUMBER, "For regions: the largest share of the skin that may carry paint. Default: 1."),
    "dark_coverage": Flag(NUMBER, "For regions: the same, for dark paints alone. Default: 0.5."),
    "symmetric": Flag(SWITCH, "For regions: make the left of the face mirror the right."),
    "avoid": Flag(
        LIST,
        "Zones to leave bare: forehead, brows, glasses, nose, cheeks, upper-lip, chin, beard, or a square "
        "picture that is white on them. Regions also avoid the upper lip, unless the list holds `none`.",
    ),
    "palette": Flag(TEXT, "Keep to paints: face-paint, woodland, desert, a CSV file or '#102030,#f0e0d0'."),
    "mode": Flag(TEXT, "`unconstrained`, `constrained` (the default with --palette) or `both`."),
    "opacity": shared.OPACITY,
    "seed": shared.SEED,
    "seeds": Flag(LIST, "A search for each, as 0,1,2, in subfolders, with their mean and spread."),
    "pairs": shared.PAIRS,
    "protocol": shared.PROTOCOL,
    **shared.PREPARATION,
    **shared.MACHINE,
    "checkpoint_seconds": Flag(NUMBER, "Between checkpoints. Default: 30."),
    "distributed": Flag(
        TEXT, "Many hosts: `auto` on a TPU pod or under Slurm, or the first one's HOST:PORT."
    ),
    "processes": Flag(INTEGER, "With HOST:PORT, how many processes there are."),
    "process_id": Flag(INTEGER, "With HOST:PORT, which one this is, from 0."),
}

if __name__ == "__main__":
    sys.exit(run("sweep", __doc__, FLAGS))
