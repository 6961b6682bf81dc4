"""Compiling for GPUs without one. The plug-in must load before JAX starts, so each case is a process."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from camojax.benchmark.hlo_kernels import count_launches

HAS_PLUGIN = any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
needs_plugin = pytest.mark.skipif(not HAS_PLUGIN, reason="needs the cuda12 extra, but no GPU")

PROGRAM = """HloModule example

%fused (p: f32[1000]) -> f32[1000] {
  %p = f32[1000]{0} parameter(0)
  ROOT %unseen = f32[1000]{0} negate(%p)
}

%inner (i: (f32[10])) -> (f32[10]) {
  %i = (f32[10]{0}) parameter(0)
  %x = f32[10]{0} get-tuple-element(%i), index=0
  %copy.1 = f32[10]{0} copy(%x)
  ROOT %t = (f32[10]{0}) tuple(%copy.1)
}

%chunk (c: (f32[10], bf16[4,5])) -> (f32[10]) {
  %c = (f32[10]{0}, /*index=1*/bf16[4,5]{1,0}) parameter(0)
  %a = bf16[4,5]{1,0} get-tuple-element(%c), index=1
  %flat = bf16[20]{0} bitcast(%a)
  %one = f32[] constant(1)
  %act = (pred[20]{0}, u8[0]{0}) fusion(%flat, %one), kind=kLoop, calls=%fused, metadata={op_name="f(x)"}
  ROOT %w = (f32[10]{0}) while(%c), body=%inner, backend_config={"known_trip_count":{"n":"3"}}
}

ENTRY %main (m: f32[1000]) -> (f32[10]) {
  %m = f32[1000]{0} parameter(0)
  %before = f32[1000]{0} fusion(%m), kind=kLoop, calls=%fused
  %small = (f32[10]{0}) while(%m), body=%inner
  ROOT %loop = (f32[10]{0}) while(%before), body=%chunk
}
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_kernels_and_bytes_by_hand():
    assert count_launches(PROGRAM) == [
        ("before", 8000),
        ("copy.1", 80),
        ("act", 20 + 40 + 4),
        *[("copy.1", 80)] * 3,
    ]


@pytest.mark.skipif(HAS_PLUGIN, reason="needs an environment without the CUDA plug-in")
def test_without_the_plugin_it_names_the_extra(tmp_path):
    done = python("-m", "launch.benchmark", "--parts", "compile_for_gpu", "--out", tmp_path / "out")
    assert done.returncode
    assert "cuda12" in done.stderr
    assert "Traceback" not in done.stderr


@needs_plugin
def test_the_benchmark_estimates_both_gpus(tmp_path):
    done = python(
        "-m", "launch.benchmark", "--parts", "compile_for_gpu", "--made_up", "none", "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    h100 = json.loads((tmp_path / "benchmark.json").read_text())["compile_for_gpu"]["scout"]
    assert (h100["estimated"], h100["precision"], h100["t4"]["precision"]) == (True, "bfloat16", "float32")
    assert 1 < h100["megabytes_per_evaluation"] < h100["t4"]["megabytes_per_evaluation"] < 25
    assert 1 < h100["painter_megabytes"] < 4
    assert h100["compile_seconds"] > 0
    assert "(estimate)" in (tmp_path / "benchmark.md").read_text()


@pytest.mark.slow
@needs_plugin
def test_every_program_of_a_sweep_and_an_evaluation_compiles_for_one_gpu_and_for_eight(tmp_path):
    done = python("-m", "tests.benchmark.for_gpus", tmp_path)
    assert done.returncode == 0, done.stderr
    compiled = json.loads((tmp_path / "compiled.json").read_text())
    for count in ("1", "8"):
        assert {"start", "paint", "run_model", "backpropagate", "_step", "_run_chunks"} <= compiled[
            count
        ].keys()
    collectives = {name: found for name, found in compiled["8"].items() if any(found)}
    assert collectives.keys() == {"_step"}
    assert all(len(found) == 1 for found in collectives["_step"])
    assert "_init_each" in compiled["others"]
