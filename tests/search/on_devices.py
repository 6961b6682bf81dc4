"""Run as a program by test_devices.py: `DEVICES CHUNK OUT [COORDINATOR PROCESS_ID]`."""

import json
import re
import sys
from pathlib import Path

import jax
import numpy as np

from camojax import workflows
from camojax.search import devices, hosts
from tests.tiny_search import make_task, run, tiny_recogniser


def first_steps(chunk):
    """With 3 restarts there are more devices than restarts."""
    steps = {}
    for restarts in (16, 13, 3):
        progress = run(make_task((restarts, 1, 5, 0.05)), chunk)
        state = progress.restarts
        leaves = [progress.losses, *state.adam.mu[1:], *state.pattern[1:4], state.pattern.colours / 255]
        steps[restarts] = np.concatenate([leaf.ravel() for leaf in leaves]).tolist()
    return steps


def traffic(chunk):
    """The collective operations in the very programs that a search runs."""
    real, found = devices.advance, {}

    def watched(*arguments, **static):
        text = real.lower(*arguments, **static).compile().as_text()
        found[restarts] = re.findall(r"\b(all-\w[\w-]*|collective-\w+|reduce-scatter|send|recv)\(", text)
        return real(*arguments, **static)

    devices.advance = watched
    for restarts in (13, 3):
        run(make_task((restarts, 1, 5, 0.05)), chunk)
    devices.advance = real
    return found


def main(count, chunk, out, coordinator=None, process_id=None):
    jax.config.update("jax_num_cpu_devices", int(count))
    cluster = {
        "distributed": coordinator,
        "processes": coordinator and 2,
        "process_id": coordinator and int(process_id),
    }
    hosts.join(**cluster)
    devices.on_cpu = lambda: False  # so that they share out faces, as accelerators do
    report = {"devices": jax.device_count(), "steps": first_steps(int(chunk)), "traffic": traffic(int(chunk))}
    options = {"models": [tiny_recogniser()], "restarts": 13, "steps": 40, "precision": "float32"}
    report["results"] = workflows.sweep(out=Path(out, "run"), chunk=int(chunk), **options, **cluster)
    Path(out).mkdir(exist_ok=True)
    Path(out, f"report{jax.process_index()}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
