"""One device, eight simulated ones, and two processes on loopback, each in processes of its own."""

import json
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from camojax import load_restarts, workflows
from camojax.devices import Devices, chunk_loop
from camojax.errors import InputError
from camojax.runtime.hosts import join
from tests.runtime.on_devices import FLAGS, STEPS
from tests.tiny_search import tiny_recogniser

ROOT = Path(__file__).parents[2]


def launch(*commands):
    program = [sys.executable, "-m", "tests.runtime.on_devices"]
    processes = [subprocess.Popen([*program, *map(str, command)], cwd=ROOT) for command in commands]
    try:
        assert [process.wait(600) for process in processes] == [0] * len(commands)
    finally:
        for process in processes:
            process.kill()


def test_devices_and_processes_agree(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    launch((1, 4, tmp_path / "one"), (8, 3, tmp_path / "eight"))
    with pytest.raises(ZeroDivisionError):
        stop = {"on_step": lambda report: 1 / (5 - report.step), "checkpoint_seconds": 0}
        workflows.sweep(out=tmp_path / "hosts" / "run1", models=[tiny_recogniser()], **FLAGS, **stop)
    (stopped,) = load_restarts(tmp_path / "hosts" / "run1")
    launch(*((1 + 2 * number, 2, tmp_path / "hosts", coordinator, number) for number in (0, 1)))
    one, eight, second, hosts = (
        json.loads((tmp_path / f"{name}.json").read_text())
        for name in ("one/report0", "eight/report0", "hosts/report0", "hosts/report1")
    )
    assert [report["devices"] for report in (one, eight, hosts)] == [1, 8, 4]
    for report in (eight, hosts):
        for restarts, values in one["steps"].items():
            np.testing.assert_allclose(report["steps"][restarts], values, atol=1e-4)
        traffic = report["traffic"]
        assert traffic["collectives"] == ["all-reduce"] * STEPS
        assert traffic["calls"] == ["_step", "backpropagate", "paint", "queue limit", "reading", "run_model"]
        assert traffic["readings"] < STEPS / 4
        assert traffic["seen"] == ["upload", "download"]  # so the watch can see copies
        ours, wanted = (r["results"]["rates"]["tiny0"] for r in (report, one))
        assert ours["painted"] == pytest.approx(wanted["painted"], abs=0.15)
        assert ours["painted"] < ours["random"] - 0.3
    (resumed,) = load_restarts(tmp_path / "hosts" / "run1")
    np.testing.assert_array_equal(resumed.losses[:, :4], stopped.losses[:, :4])
    assert not (tmp_path / "hosts" / "run0").exists()
    assert second["results"] == {}
    assert second["outlasted_scoring"]  # or JAX would abort the first, five minutes later
    assert [report["caches_programs"] for report in (eight, hosts, second)] == [True, False, False]


@pytest.mark.parametrize(
    "flags",
    [("127.0.0.1:1", None, None), (None, 2, 0), ("auto", 2, 0), ("127.0.0.1", 2, 0), ("127.0.0.1:1", 2, 2)],
)
def test_half_given_cluster_flags_are_refused(flags):
    with pytest.raises(InputError, match=r"--(distributed|process_id)"):
        join(*flags)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_float32_products_stay_float32_on_an_accelerator(platform):
    mesh = Devices.every(2).mesh
    with mock.patch.object(type(mesh.devices.flat[0]), "platform", platform):
        (block,) = Devices(mesh, 2).deal(np.ones((4, 3), np.float32))
        traced = chunk_loop(platform).trace(
            lambda w, x: x @ w, block.devices, np.eye(3), block.items, block.counts
        )
    assert "Precision.HIGHEST" in str(traced.jaxpr)


@pytest.mark.parametrize(("device", "chunk"), [("cpu", 3), ("NVIDIA H100", 2)])
def test_a_resumed_run_keeps_its_chunk_only_on_the_same_kind_of_device(device, chunk, tmp_path):
    flags = {
        "models": [tiny_recogniser()],
        "restarts": 4,
        "steps": 4,
        "precision": "float32",
        "out": tmp_path,
    }
    with pytest.raises(ZeroDivisionError):
        workflows.sweep(chunk=3, on_step=lambda report: 1 / 0, **flags)
    record = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"device": device}))
    assert workflows.sweep(**flags)["settings"]["chunk"] == chunk
