import subprocess
import sys

import numpy as np
import pytest
from jaxtyping import TypeCheckError

from camojax.faces.detection.mesh import yaw

# The libraries are imported first, since what they do at import is not ours to undo.
SCRIPT = """
import importlib, logging, os, pathlib, pkgutil, signal, sys, warnings
import cv2, flax.nnx, jax, matplotlib.figure, onnx, optax, orbax.checkpoint, pillow_heif, pooch
import scipy.ndimage, scipy.optimize, scipy.spatial, scipy.stats, skimage.transform
from PIL import Image
Image.init()

our_filters = []

def noting_ours(add_filter):
    def noting(*arguments, **keywords):
        if sys._getframe(1).f_globals["__name__"].startswith(("camojax", "launch")):
            our_filters.append(arguments)
        add_filter(*arguments, **keywords)
    return noting

warnings.filterwarnings = noting_ours(warnings.filterwarnings)
warnings.simplefilter = noting_ours(warnings.simplefilter)

def state():
    return {
        "Pillow": (Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN)),
        "hooks": (sys.excepthook, sys.unraisablehook, warnings.showwarning, signal.getsignal(signal.SIGINT)),
        "warning filters": list(our_filters),
        "environment": dict(os.environ),
        "logging": (logging.root.level, list(logging.root.handlers), logging.getLogger("absl").level),
        "OpenCV": cv2.getNumThreads(),
        "JAX": dict(jax.config.values),
        "matplotlib": dict.copy(matplotlib.rcParams),
    }

before = state()
import camojax, launch
for package in (camojax, launch):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if ".baseline." not in module.name:  # those import PyTorch
            importlib.import_module(module.name)
from camojax.faces.photos import read_photo
pillow_heif.from_pillow(Image.new("RGB", (64, 64))).save(sys.argv[1])
assert read_photo(pathlib.Path(sys.argv[1])).shape == (64, 64, 3)
print([name for name, value in state().items() if value != before[name]])
"""


def test_importing_every_module_and_reading_a_photo_change_nothing_global(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "a.heic"], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_the_tests_hold_functions_to_their_annotated_shapes():
    with pytest.raises(TypeCheckError):
        yaw(np.zeros((468, 2)))
