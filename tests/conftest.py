import os
import tempfile
from pathlib import Path

import jax
import jaxtyping
import pytest
from hypothesis import settings

from tests.shape_checks import jaxtyped_if_needed

DATA = Path(os.environ.get("CAMOJAX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

jaxtyping.jaxtyped = jaxtyped_if_needed  # the hook looks it up by this name
jaxtyping.install_import_hook("camojax", "tests.shape_checks.check_arrays")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keeps tests out of the user's cache and assets. Parallel workers inherit the one cache."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="camojax-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["CAMOJAX_CACHE"] = cache.name
    os.environ.pop("CAMOJAX_ASSETS", None)
    # As a workflow would set it, whichever test starts JAX.
    os.environ["JAX_NUM_CPU_DEVICES"] = "2"
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session")
def data():
    """The folder of real faces and trained recognisers."""
    if not DATA.is_dir():
        pytest.skip("needs LFW and trained recognisers: set CAMOJAX_TEST_DATA (docs/development.md)")
    return DATA


@pytest.fixture
def short_searches(monkeypatch):
    """Cuts the default search for shapes to 60 steps, for examples that run as they are written."""
    from camojax.runtime.schedule import SHAPE_SCHEDULES  # only now, so that its shapes are checked

    monkeypatch.setitem(SHAPE_SCHEDULES, "quick", SHAPE_SCHEDULES["quick"].scaled(steps=60))


@pytest.fixture
def assets(data, monkeypatch):
    """Makes the real detector, mesh and opencv-sface available without a download."""
    monkeypatch.setenv("CAMOJAX_ASSETS", str(data / "assets"))
    return data / "assets"
