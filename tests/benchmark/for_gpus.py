"""Run as a program, with `OUT`: compiles for H100s every program that a sweep and an evaluation run."""

import json
import re
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax.sharding import NamedSharding

CALLS = {}
real_jit = jax.jit


class RecordingJit:
    """Remembers one call of each of our programs, for each shape of its arguments."""

    def __init__(self, function, **options):
        self.jitted = real_jit(function, **options)
        self.ours = sys._getframe(1).f_globals["__name__"].startswith("camojax")

    def __getattr__(self, name):
        return getattr(self.jitted, name)

    def __call__(self, *arguments, **keywords):
        leaves = jax.tree.leaves(arguments)
        if self.ours and not keywords and not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            shapes = [leaf.shape if is_array(leaf) else type(leaf) for leaf in leaves]
            functions = [each for each in leaves if callable(each)]
            CALLS[self.jitted.__name__, str(shapes), str(functions)] = self.jitted, arguments
        return self.jitted(*arguments, **keywords)


def is_array(leaf):
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def main(out):
    jax.jit = RecordingJit
    from camojax import devices, workflows
    from camojax.benchmark.gpu_targets import H100, compile_program, load_cuda_plugin
    from camojax.program_cache import disable_program_cache
    from camojax.runtime import gradients

    made, jitted_program = {}, devices.Devices.program

    def program(self, *arguments):
        made[jitted_program(self, *arguments).jitted] = arguments
        return jitted_program(self, *arguments)

    devices.Devices.program = program
    jax.config.update("jax_num_cpu_devices", 1)
    load_cuda_plugin()
    # A stored or hoisted trace is the CPU's, where a GPU traces the function for itself.
    disable_program_cache()
    gradients.hoist = lambda kernel, name, devices, shared, items: (kernel, devices.put(shared))
    workflows.sweep(out=out / "run", restarts=4, steps=4, realism="camera", precision="bfloat16")
    workflows.sweep(out=out / "shapes", restarts=2, steps=2, realism="camera", families="regions")
    workflows.evaluate(pattern=out / "run", faces=None, models="scout", opacities=[], out=out / "scores")
    jax.jit = real_jit

    compiled = {1: defaultdict(list), 8: defaultdict(list), "others": []}

    def moved(array, gpus):
        if not is_array(array):
            return array
        spec = getattr(getattr(array, "sharding", None), "spec", devices.SAME)
        shape = (gpus.mesh.size * array.shape[0], *array.shape[1:]) if any(spec) else array.shape
        return jax.ShapeDtypeStruct(shape, array.dtype, sharding=NamedSharding(gpus.mesh, spec))

    for (name, *_), (jitted, arguments) in list(CALLS.items()):
        sharded = jitted in made or name == "_run_chunks"
        for count in (1, 8) if sharded else (1,):
            gpus = H100.devices(count, 4)
            on_gpus = jax.tree.map(partial(moved, gpus=gpus), arguments)
            if name == "_run_chunks":
                on_gpus = on_gpus[0], gpus, *on_gpus[2:]
            text = compile_program(
                gpus.program(*made[jitted]) if jitted in made else jitted, *on_gpus
            ).as_text()
            if sharded:
                compiled[count][name].append(
                    re.findall(
                        r"\b(all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)(?:-start)?\(",
                        text,
                    )
                )
            else:
                compiled["others"].append(name)
    (out / "compiled.json").write_text(json.dumps(compiled))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
