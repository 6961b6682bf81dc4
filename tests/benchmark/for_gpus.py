"""Run as a program, with `OUT`: compiles for H100s every program that a sweep and an evaluation run."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import jax
import numpy as np
from jax.sharding import SingleDeviceSharding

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
    from camojax import workflows
    from camojax.benchmark.gpu_targets import H100, WITHOUT_AUTOTUNING, compile_kernel, load_cuda_plugin
    from camojax.ops.platforms import lowering_for
    from camojax.program_cache import disable_program_cache
    from camojax.runtime import gradients

    load_cuda_plugin()
    # A stored or hoisted trace is the CPU's, where a GPU traces the function for itself.
    disable_program_cache()
    gradients.hoist = lambda kernel, name, devices, shared, items: (kernel, devices.put(shared))
    workflows.sweep(out=out / "run", restarts=4, steps=4, realism="camera", precision="bfloat16")
    workflows.sweep(out=out / "shapes", restarts=2, steps=2, realism="camera", families="regions")
    workflows.evaluate(pattern=out / "run", faces=None, models="scout", opacities=[], out=out / "scores")
    jax.jit = real_jit

    compiled, gpu = (
        {1: defaultdict(list), 8: defaultdict(list), "others": []},
        SingleDeviceSharding(H100.devices(1, 1).mesh.devices[0]),
    )
    for (name, *_), (jitted, arguments) in list(CALLS.items()):
        if name == "_run_chunks":
            kernel, _, shared, items, _ = arguments
            for count in (1, 8):
                text = compile_kernel(kernel, H100.devices(count, 64), shared, items).as_text()
                collectives = re.findall(r"\b(all-\w[\w-]*|collective-[\w-]+|reduce-scatter)\(", text)
                compiled[count][getattr(kernel, "__name__", type(kernel).__name__)] += collectives
        else:
            on_gpu = jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=gpu) if is_array(x) else x,
                arguments,
            )
            with lowering_for("gpu"):
                jitted.lower(*on_gpu).compile(WITHOUT_AUTOTUNING)
            compiled["others"].append(name)
    (out / "compiled.json").write_text(json.dumps(compiled))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
