"""Runs the stages of a sweep's objective on the devices. Images stay there from one stage to the next."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from camojax.devices import Block, Devices, Kernel, side_by_side
from camojax.recognisers.recogniser import cast_to_bf16
from camojax.runtime.hoisting import hoist
from camojax.runtime.task import AnchoredModel, Population, Task
from camojax.search.objective import MarginGradient, Samples, Scores, backpropagate, paint_samples
from camojax.types import CROP, Params


def margin_programs(
    models: Sequence[AnchoredModel], devices: Devices, in_bfloat16: Collection[str]
) -> list[tuple[Kernel, Any]]:
    """Each model's `MarginGradient`, with its weights on the devices. They are compiled side by side."""

    def prepare(model: AnchoredModel) -> tuple[Kernel, Any]:
        narrow = model.recogniser.name in in_bfloat16
        recogniser = cast_to_bf16(model.recogniser) if narrow else model.recogniser
        nothing = np.zeros((0, CROP, CROP, 3), np.float32), model.anchors_for(np.arange(0))
        kernel, name = MarginGradient(recogniser.network), recogniser.graph_name
        program = hoist(kernel, name and f"margins of {name}", devices, recogniser.weights, nothing)
        devices.compile(*program, nothing)
        return program

    return side_by_side(prepare, models, lambda model: model.recogniser.network)


class Gradients:
    """Gives each sample's scores and gradient for one population, computed on all the devices."""

    def __init__(
        self, task: Task, population: Population, devices: Devices, in_bfloat16: Collection[str] = ()
    ) -> None:
        self._models, self._devices, self._faces = population.models, devices, len(task.crops)
        self._objective = devices.put(task.objective(population))
        self._programs = margin_programs(self._models, devices, in_bfloat16)

    def __call__(self, samples: Samples, models: Sequence[int] | None = None) -> tuple[Scores, Params]:
        """`models` are those that look at these samples, by their place. By default, all do."""
        models = range(len(self._models)) if models is None else models

        def stages(block: Block) -> Block:
            samples, anchors = block.items
            images = replace(block, items=samples).apply(paint_samples, self._objective).items
            margins = [
                replace(block, items=(images, each)).apply(*self._programs[model]).items
                for model, each in zip(models, anchors, strict=True)
            ]
            return replace(block, items=(samples, margins)).apply(backpropagate, self._objective)

        faces = np.asarray(samples.sample_index) % self._faces
        return self._devices.run(
            stages, (samples, [self._models[model].anchors_for(faces) for model in models])
        )
