import os
import shutil
import subprocess
import sys
from pathlib import Path

import flax
import jax
import numpy as np
import pytest

import camojax
from camojax.calibration.embeddings import CleanEmbeddings
from camojax.program_cache import code_key, load_trace, program_cache, traced_once
from camojax.workflows import jax_setup
from tests.toy_faces import toy_faces, toy_recogniser


def test_a_trace_is_kept_by_name_and_shape_and_made_again_if_damaged(tmp_path):
    traces = []

    def double(x):
        traces.append(x.shape)
        return 2 * x

    def in_a_new_process(name, size):
        load_trace.cache_clear()
        with program_cache(tmp_path):
            x = np.arange(size, dtype=np.float32)
            np.testing.assert_array_equal(jax.jit(traced_once(double, name, x))(x), 2 * x)

    for name, size in [("a", 3), ("a", 3), ("a", 4), ("b", 3), ("a", 3)]:
        in_a_new_process(name, size)
    assert traces == [(3,), (4,), (3,)]
    for path in tmp_path.glob("trace-*"):
        path.write_bytes(path.read_bytes()[:-9])
    in_a_new_process("a", 3)
    assert len(traces) == 4


def test_a_function_without_a_name_is_not_kept(tmp_path):
    with program_cache(tmp_path):
        assert traced_once(np.negative, None, np.zeros(3)) is np.negative
    assert not any(tmp_path.iterdir())


UPDATED_WHILE_RUNNING = """
import pathlib, sys
from camojax.ops.layer import double
if sys.argv[1:]:
    pathlib.Path("camojax/ops/layer.py").write_text("double = lambda x: 2.0 * x")
import numpy as np
from camojax.program_cache import program_cache, traced_once
with program_cache("cache"):
    print(traced_once(double, "double", np.float32(1))(np.float32(1)))
"""


def test_an_update_after_the_import_does_not_leave_the_old_trace_for_the_new_code(tmp_path):
    shutil.copytree(Path(camojax.__file__).parent, tmp_path / "camojax")
    (tmp_path / "camojax/ops/layer.py").write_text("double = lambda x: 3 * x")
    command = [sys.executable, "-c", UPDATED_WHILE_RUNNING]
    printed = [subprocess.check_output(command + update, cwd=tmp_path) for update in (["update"], [])]
    assert list(map(float, printed)) == [3, 2]


def test_embeddings_are_reused_only_with_the_same_libraries_and_precision(monkeypatch):
    model, faces = toy_recogniser(), toy_faces(1)

    def embedded_so_far():
        CleanEmbeddings(model)(faces, np.arange(1))
        return len(model.shown)

    assert code_key() == code_key()
    assert [embedded_so_far(), embedded_so_far()] == [1, 1]
    with jax.default_matmul_precision("bfloat16"):
        assert embedded_so_far() == 2
    monkeypatch.setattr(flax, "__version__", "99")
    assert embedded_so_far() == 3


@pytest.mark.parametrize("name", ["programs", "embeddings"])
def test_a_workflow_trims_the_cache_to_the_files_used_last(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOJAX_CACHE", str(tmp_path))
    monkeypatch.setattr(jax_setup, "MOST_CACHE_BYTES", 250)
    (tmp_path / name).mkdir()
    for file, read, written in [("old", 2, 2), ("read lately", 9, 1), ("new", 5, 5)]:
        (tmp_path / name / file).write_bytes(bytes(100))
        os.utime(tmp_path / name / file, (read, written))
    with jax_setup.configured_jax():
        assert {path.name for path in (tmp_path / name).iterdir()} == {"read lately", "new"}


COUNT_DEVICES = """
import jax
from camojax.workflows import jax_setup
jax_setup.cv2.getNumberOfCPUs = lambda: 2
with jax_setup.configured_jax():
    print(jax.device_count("cpu"))
"""


@pytest.mark.parametrize(
    ("flags", "count"),
    [("--xla_cpu_enable_fast_math=false\n", 2), ("--xla_force_host_platform_device_count=3\n", 3)],
)
def test_xla_flags_may_name_a_file(flags, count, tmp_path, monkeypatch):
    (tmp_path / "my flags").write_text(flags)
    monkeypatch.setenv("XLA_FLAGS", str(tmp_path / "my flags"))
    monkeypatch.delenv("JAX_NUM_CPU_DEVICES")
    assert int(subprocess.check_output([sys.executable, "-c", COUNT_DEVICES])) == count


def test_xla_flags_that_name_no_file_are_refused(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "xla_dump_to=here")
    with pytest.raises(camojax.InputError, match=r"XLA_FLAGS.*start with --"), jax_setup.configured_jax():
        pass
