"""Prints what each change to the search for strokes buys, on a model that the search never sees.

Each rate is for 200 pairs of the validation people, as the median of three seeds.

Usage: python examples/tune_strokes.py FACES MODELS LEFT_OUT_MODEL [CHANGE ...]
"""

import sys
from dataclasses import dataclass

import jax
import numpy as np

from camojax import Strokes
from camojax.benchmark.engine import Engine, forget_programs
from camojax.calibration.models import calibrate_all, spread_over
from camojax.convert.operators import OPERATORS
from camojax.faces.loading import load_split
from camojax.ops import kernels
from camojax.program_cache import disable_program_cache
from camojax.recognisers.loading import load_recognisers
from camojax.scoring.judge import load_judge
from camojax.sweep.config import SweepFlags
from camojax.sweep.tasks import make_task
from camojax.sweep.winners import choose_winners
from camojax.workflows.jax_setup import configured_jax


@dataclass(frozen=True)
class LowerThreshold(Strokes):
    """Faces that are a little below the threshold still give a gradient."""

    margin_offset = 0.3


@dataclass(frozen=True)
class RandomStarts(Strokes):
    """Strokes start as random walks, and not as chevrons."""

    def init(self, key):
        first, steps = jax.random.split(key)
        start = super().init(key)
        places = jax.random.uniform(first, (self.strokes, 1, 2)) * np.array([[[0.33, 0.82]]]) - np.array(
            [[[0, 0.3]]]
        )
        walks = 0.08 * jax.random.normal(steps, start.points.shape).cumsum(axis=1)
        return self.project(start._replace(points=places + walks))


@dataclass(frozen=True)
class Thin(Strokes):
    """Every stroke has the least width."""

    def project(self, params):
        return super().project(params._replace(widths=0 * params.widths))


def smooth_relus():
    """Gives every ReLU and PReLU the derivative of a smooth one, for the rest of the process."""

    @kernels.prelu.defjvp
    def _(primals, tangents):
        x, slope = primals
        gate = jax.nn.sigmoid(4 * x / (x.std() + 1e-6))
        return kernels.prelu(x, slope), tangents[0] * (gate + (1 - gate) * slope)

    OPERATORS["Relu"] = lambda node, x: kernels.prelu(x, jax.numpy.zeros(()))
    disable_program_cache()
    forget_programs()


CHANGES = {
    "none": {},
    "five": {"strokes": 5},
    "twelve": {"strokes": 12},
    "third-paint": {"colours": 2},
    "lower-threshold": {"families": LowerThreshold()},
    "random-starts": {"families": RandomStarts()},
    "thin": {"families": Thin()},
    "hard-faces": {"focus": 10},
    "dark-faces": {"darkest": 0.4},
    "longer": {"steps": 1100},
    "smooth-relus": {},  # It must come last.
}

faces, specs, left_out, *names = sys.argv[1:]
with configured_jax():
    (*models, unseen), split = calibrate_all(load_recognisers(f"{specs},{left_out}"), load_split(faces))
    judge, pairs = load_judge(split.faces, seed=0), spread_over(split.choose.matching, 200)
    for name in names or CHANGES:
        rates = []
        if name == "smooth-relus":
            smooth_relus()
        for seed in range(3):
            config = SweepFlags(**{"families": "strokes", "seed": seed} | CHANGES[name]).resolve(
                can_judge=True
            )
            task = make_task(config, models, split)
            states = Engine.tuned(task, None, "auto").search(task)
            winner, *_ = choose_winners(task, states, models, split, judge)
            scores = (judge.score([unseen], pairs, [winner.overlay], op) for op in ("determined", "standard"))
            rates.append([each.matched.mean() for each in scores])
        determined, standard = np.transpose(rates)
        print(
            f"{name} | {np.median(determined):.2f} ({np.median(standard):.2f}) | {np.sort(determined)}",
            flush=True,
        )
