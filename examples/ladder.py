"""Prints each pattern's rates under both operators, by model, and for the darkest fifth of the people.

Usage: python examples/ladder.py FACES MODELS PATTERNS
"""

import sys

from camojax import load_patterns
from camojax.calibration.models import calibrate_all
from camojax.evaluation.groups import find_factors
from camojax.faces.loading import load_split
from camojax.recognisers.loading import load_recognisers
from camojax.scoring.judge import load_judge
from camojax.workflows.jax_setup import configured_jax

faces, specs, patterns = sys.argv[1:]
with configured_jax():
    models, split = calibrate_all(load_recognisers(specs), load_split(faces))
    judge, pairs = load_judge(split.faces, seed=0), split.report.matching
    (tones,) = (factor for factor in find_factors(split.faces, pairs) if factor.name == "skin tone")
    print("pattern", "operator", *(model.name for model in models), "mean", "darkest", "others", sep=" | ")
    for named in load_patterns(patterns):
        for operator in ("standard", "determined"):
            matched = judge.score(models, pairs, [named.overlay], operator).matched[:, 0]
            groups = matched, matched[:, tones.members == 0], matched[:, tones.members > 0]
            rates = *matched.mean(axis=1), *(group.mean() for group in groups)
            print(named.name, operator, *(f"{rate:.3f}" for rate in rates), sep=" | ", flush=True)
