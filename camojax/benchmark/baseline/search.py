"""Algorithm 1 of the paper, unconstrained: our renderer and loss, and torch's Adam."""

import math
import time
from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from camojax.benchmark.baseline.forms import Form
from camojax.benchmark.baseline.networks import make_twin
from camojax.benchmark.engine import Snapshot
from camojax.patterns.bands import MAX_WIDTH, MIN_WIDTH
from camojax.patterns.families import FAMILIES
from camojax.patterns.pattern import Pattern
from camojax.patterns.space import take
from camojax.runtime.task import Task
from camojax.types import CROP

MOVED = ("width", "angle", "colours")  # the paper has no phase
BOUNDS = ((MIN_WIDTH, MAX_WIDTH), (0, math.pi), (0, 255))


def render(
    chevrons: Tensor,
    width: Tensor,
    angle: Tensor,
    phase: Tensor,
    colours: Float[Tensor, "restarts colours 3"],
) -> Float[Tensor, "restarts 112 112 3"]:
    centres = (torch.arange(CROP, device=width.device) + 0.5) / CROP - 0.5
    chevrons, width, angle, phase = (values[:, None, None] for values in (chevrons, width, angle, phase))
    across = torch.where(chevrons, centres.abs(), centres) * angle.cos() + centres[:, None] * angle.sin()
    count = colours.shape[1]
    offset = (across / width + phase)[..., None] - (torch.arange(count, device=width.device) + 0.5)
    from_middle = (offset - count * (offset / count).round()).abs()
    return ((0.5 - from_middle) * (width[..., None] * CROP) + 0.5).clamp(0, 1) @ colours[:, None]


class Baseline:
    """A task's first model in PyTorch. Restarts are batched: one alone is a batch of one."""

    def __init__(self, task: Task, form: Form) -> None:
        self.task, self.target, self.device = task, task.populations[0].models[0], form.device
        self._twin = make_twin(self.target.recogniser, form)
        self._cosines = (
            torch.compile(self._paint_and_match, dynamic=False) if form.compiled else self._paint_and_match
        )
        self._faces = [
            torch.tensor(x, device=self.device) for x in (task.crops, task.masks, self.target.anchors)
        ]

    def _paint_and_match(
        self, pattern: list[Tensor], crops: Tensor, masks: Tensor, anchors: Tensor
    ) -> Tensor:
        crops, cover = crops.float(), masks[..., None] * (self.task.opacity / 255)
        painted = crops + cover * (render(*pattern)[:, None] - crops)
        vectors = self._twin(painted.flatten(0, 1)).unflatten(0, painted.shape[:2])
        return (vectors * anchors).sum(-1) / vectors.norm(dim=-1)

    def parameters(self, patterns: Pattern) -> dict[str, Tensor]:
        chevrons = np.asarray(patterns.family) == list(FAMILIES).index("chevrons")
        fields = {"chevrons": chevrons} | {name: getattr(patterns, name) for name in Pattern._fields[1:5]}
        return {
            name: torch.tensor(values, device=self.device, requires_grad=name in MOVED)
            for name, values in fields.items()
        }

    def backward(
        self, parameters: dict[str, Tensor], first: int, faces: int
    ) -> Float[Tensor, "restarts faces"]:
        """Adds the gradient of each restart's mean margin over some faces, and returns the margins."""
        shown = torch.arange(first, first + faces, device=self.device) % len(self.task.crops)
        cosines = self._cosines(list(parameters.values()), *(values[shown] for values in self._faces))
        margins = (cosines - self.target.threshold) / self.target.headroom
        margins.mean(1).sum().backward()
        return margins.detach()


def run_restart(task: Task) -> Iterator[Snapshot]:
    """Runs a task's first restart in plain PyTorch. Its clock stands still while the caller looks."""
    baseline, best = Baseline(task, Form()), take(task.starts[0], slice(1))
    seconds, resumed = 0.0, time.perf_counter()
    (stage,), parameters = task.schedule.rounds, baseline.parameters(best)
    groups = [
        {"params": [parameters[name]], "lr": stage.learning_rate * (high - low)}
        for name, (low, high) in zip(MOVED, BOUNDS, strict=True)
    ]
    adam = torch.optim.Adam(groups)
    annealing = torch.optim.lr_scheduler.CosineAnnealingLR(adam, stage.steps)
    lowest, stale = (math.inf, math.inf), 0
    for step in range(stage.steps):
        adam.zero_grad()
        margins = baseline.backward(parameters, step * stage.faces, stage.faces)
        scores = (~(margins < 0)).float().mean().item(), margins.mean().item()
        stale = 0 if scores[0] < lowest[0] else stale + 1
        if scores < lowest:
            lowest = scores
            best = best._replace(**{name: parameters[name].numpy(force=True).copy() for name in MOVED})
        adam.step()
        annealing.step()
        for name, bounds in zip(MOVED, BOUNDS, strict=True):
            parameters[name].data.clamp_(*bounds)
        seconds += time.perf_counter() - resumed
        yield Snapshot.of(task, seconds, (step + 1) * stage.faces, take(best, 0))
        resumed = time.perf_counter()
        if stale == task.schedule.patience:
            break
