"""The rate against the share of skin that is painted: `python examples/by_coverage.py FACES MODELS`."""

import sys
from statistics import mean

from matplotlib.figure import Figure

import camojax

COVERAGES = (0.12, 0.25, 0.5)
options = {"faces": sys.argv[1], "models": sys.argv[2], "families": "regions", "colours": 1, "opacity": 0.85}
runs = [camojax.workflows.sweep(coverage=c, out=f"runs/coverage-{c}", **options)["rates"] for c in COVERAGES]

figure = Figure((5.5, 3.5), layout="constrained")
axes = figure.add_subplot(
    xlabel="Most skin painted, as a share", ylabel="Share still recognised", ylim=(0, 1)
)
for model in runs[0]:
    (line,) = axes.plot(COVERAGES, [run[model]["determined"] for run in runs], ".-", label=model)
    axes.plot(COVERAGES, [run[model]["judged"] for run in runs], ":", c=line.get_color())
random = [mean(rates["determined_random"] for rates in run.values()) for run in runs]
axes.plot(COVERAGES, random, ".--", c="grey", label="random marks, mean")
axes.legend(title="Dotted: a standard operator")
figure.savefig("runs/coverage.png", dpi=100)
