"""Run as a program by test_devices.py: `DEVICES CHUNK OUT [COORDINATOR PROCESS_ID]`."""

import json
import re
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from camojax import devices, workflows
from camojax.runtime import hosts, populations
from tests.tiny_search import make_task, run, tiny_recogniser

STEPS = 40
FLAGS = {"restarts": 13, "steps": 40, "precision": "float32"}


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
    """Lists the collectives of a round, and all that the host does in it besides its readings."""
    real, found, known = devices.Devices.program, [], {}

    def collectives(compiled):
        return re.findall(r"\b(all-\w[\w-]*|collective-\w+|reduce-scatter|send|recv)\(", compiled.as_text())

    def watched(self, *settings):
        def call(*arguments):
            assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(arguments))
            key = program, *map(jax.typeof, jax.tree.leaves(arguments))
            if key not in known:
                known[key] = collectives(program.lower(*arguments).compile())
            found.extend(known[key])
            calls.append(program.__name__)
            results = program(*arguments)
            donated = [arguments[place] for place in settings[0].donated]
            assert all(leaf.is_deleted() for leaf in jax.tree.leaves(donated))
            return results

        program = real(self, *settings)
        call.lower = program.lower
        return call

    def counted(name, function):
        return lambda *arguments, **keywords: calls.append(name) or function(*arguments, **keywords)

    def as_one(name, function):
        def call(*arguments):
            before, result = len(calls), function(*arguments)
            calls[before:] = [name, *(set(calls[before:]) - {"wait"} if name == "queue limit" else ())]
            return result

        return call

    # A CPU's arrays reach NumPy without a transfer that JAX's guard would see, so those ways are watched too.
    calls, array, runner, gradients = [], type(jax.numpy.zeros(1)), populations.Runner, populations.Gradients
    with (
        mock.patch.object(devices.Devices, "program", watched),
        mock.patch.object(devices.Devices, "put", counted("upload", devices.Devices.put)),
        mock.patch.object(runner, "_read", as_one("reading", runner._read)),
        # Only CPUs have this limit. It may wait for old work, but may not copy.
        mock.patch.object(gradients, "_limit_queue", as_one("queue limit", gradients._limit_queue)),
        mock.patch.object(array, "_value", property(counted("download", array._value.fget))),
        mock.patch.object(array, "block_until_ready", counted("wait", array.block_until_ready)),
    ):
        task = make_task((3, STEPS, 5, 0.05))
        states = populations.init_populations(task)
        readings = populations.run_populations(task, states, devices.Devices.every(chunk), seconds=1e6)
        next(readings)
        with jax.transfer_guard_host_to_device("disallow_explicit"):
            list(readings)
        within = set(calls[calls.index("paint") :])
        float(devices.Devices.every(1).put(np.ones(())))
    return {
        "collectives": found,
        "calls": sorted(within),
        "readings": calls.count("reading"),
        "seen": calls[-2:],
    }


def main(count, chunk, out, coordinator=None, process_id=None):
    jax.config.update("jax_num_cpu_devices", int(count))
    cluster = {
        "distributed": coordinator,
        "processes": coordinator and 2,
        "process_id": coordinator and int(process_id),
    }
    hosts.join(**cluster)
    report = {"devices": jax.device_count(), "steps": first_steps(int(chunk))}
    report["traffic"] = jax.device_count() > 1 and traffic(int(chunk))
    # Each process has a folder of its own, as hosts have disks, and the second holds a stopped run.
    folder = Path(out, f"run{jax.process_index()}")
    report["results"] = workflows.sweep(
        out=folder, chunk=int(chunk), models=[tiny_recogniser()], **FLAGS, **cluster
    )
    report["outlasted_scoring"] = any(Path(out).glob("run*/results.json"))
    report["caches_programs"] = jax.config.jax_enable_compilation_cache
    Path(out).mkdir(exist_ok=True)
    Path(out, f"report{jax.process_index()}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
