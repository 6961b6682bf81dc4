"""Run as a program by test_devices.py: `DEVICES CHUNK OUT [COORDINATOR PROCESS_ID]`."""

import json
import re
import sys
from pathlib import Path

import jax
import numpy as np

from camojax import devices, workflows
from camojax.runtime import hosts
from tests.tiny_search import make_task, run, tiny_recogniser


def first_steps(chunk):
    """With 3 restarts there are more devices than restarts."""
    steps = {}
    for restarts in (16, 13, 3):
        state = run(make_task((restarts, 1, 5, 0.05)), chunk)
        params = state.search.params
        leaves = [state.losses, *state.search.opt_state[0].mu[1:], *params[1:4], params.colours / 255]
        steps[restarts] = np.concatenate([leaf.ravel() for leaf in leaves]).tolist()
    return steps


def traffic(chunk):
    """The collective operations in the very programs that a search runs."""
    real, found = devices.chunk_loop, []

    def collectives(compiled):
        return re.findall(r"\b(all-\w[\w-]*|collective-\w+|reduce-scatter|send|recv)\(", compiled.as_text())

    def watched(*arguments):
        found.extend(collectives(real("cpu").lower(*arguments).compile()))
        return real("cpu")(*arguments)

    watched.lower = real("cpu").lower
    devices.chunk_loop = lambda platform: watched
    run(make_task((3, 1, 5, 0.05)), chunk)
    devices.chunk_loop = real
    spread = devices.Devices.every(1).put(np.ones(jax.device_count(), np.float32), split=True)
    return {"search": found, "a sum": collectives(jax.jit(jax.numpy.sum).lower(spread).compile())}


def main(count, chunk, out, coordinator=None, process_id=None):
    jax.config.update("jax_num_cpu_devices", int(count))
    cluster = {
        "distributed": coordinator,
        "processes": coordinator and 2,
        "process_id": coordinator and int(process_id),
    }
    hosts.join(**cluster)
    report = {"devices": jax.device_count(), "steps": first_steps(int(chunk)), "traffic": traffic(int(chunk))}
    options = {"models": [tiny_recogniser()], "restarts": 13, "steps": 40, "precision": "float32"}
    report["results"] = workflows.sweep(out=Path(out, "run"), chunk=int(chunk), **options, **cluster)
    report["outlasted_scoring"] = Path(out, "run", "results.json").exists()
    report["caches_programs"] = jax.config.jax_enable_compilation_cache
    Path(out).mkdir(exist_ok=True)
    Path(out, f"report{jax.process_index()}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
