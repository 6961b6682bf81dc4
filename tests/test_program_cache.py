import jax
import numpy as np

from camojax.program_cache import load_trace, program_cache, traced_once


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
