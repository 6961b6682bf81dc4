import json
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from flax import nnx
from PIL import Image
from safetensors.numpy import save_file

from camojax.ops import kernels
from camojax.ops.platforms import lowering_for
from camojax.recognisers.loading import load_recogniser, made_up_recogniser
from camojax.recognisers.networks import layers, transformers
from camojax.recognisers.networks.layers import Checkpoint
from camojax.recognisers.recogniser import cast_to_bf16
from tests.recognisers import seeded

FROM_TIMM = json.loads(Path(__file__).with_name("edgeface.json").read_text())
PUBLISHED = {
    "ir18": "iresnet18",
    "ir50": "iresnet50",
    "ir100": "iresnet100",
    "facenet-casia": "facenet",
    "transface": "transface_s",
    "swinface": "swinface",
}


def relative_error(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


def load_arrays(name, arrays, folder):
    path = folder / "weights.safetensors"
    save_file(arrays, path)
    recogniser = load_recogniser(f"{name}={path}")
    path.unlink()
    return recogniser


def error_against(record, name, folder):
    facenet = name.startswith("facenet")
    arrays = {
        key: seeded.weight(key, shape, 2.2 if facenet else 1) for key, shape in record["weights"].items()
    }
    arrays |= {key: np.zeros(1, np.int64) for key in record.get("other_entries", [])}
    recogniser = load_arrays(name, arrays, folder)
    pictures = seeded.pictures(record["input_shape"]).transpose(0, 2, 3, 1)
    if facenet:  # its reference is 160 pixels wide, which no crop is, and of unit length
        found = jax.jit(lambda w, x: nnx.merge(recogniser.network.graph, w)(x))(recogniser.weights, pictures)
        found /= np.linalg.norm(found, axis=1, keepdims=True)
    else:
        found = jax.jit(recogniser.network)(recogniser.weights, pictures * 127.5 + 127.5)
    return relative_error(found, np.array(record["embeddings"]))


def sizes(names):
    """The larger sizes of a network only repeat or widen its blocks, so they are left to -m slow."""
    larger = ("ir50", "ir100", "edgeface-s", "edgeface-base")
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in larger)) for name in names]


@pytest.mark.parametrize("name", sizes(PUBLISHED))
def test_a_network_reproduces_its_publishers_embeddings(name, data, tmp_path):
    record = json.loads((data / "architectures" / f"{PUBLISHED[name]}.json").read_text())
    assert error_against(record, name, tmp_path) < 1e-4


@pytest.mark.parametrize("name", sizes(FROM_TIMM))
def test_edgeface_reproduces_timms_embeddings(name, tmp_path):
    assert error_against(FROM_TIMM[name], name, tmp_path) < 1e-4


def test_edgeface_with_trained_weights_matches_onnxruntime_on_real_faces(data, tmp_path):
    path = data / "models" / "edgeface_xs.onnx"
    graph = onnx.load(path).graph
    arrays = {entry.name: onnx.numpy_helper.to_array(entry) for entry in graph.initializer}
    # The export transposed each dense weight and left it unnamed, but named the bias that follows.
    weight_before = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for bias, product in (node.input for node in graph.node if node.op_type == "Add"):
        if bias in arrays and product in weight_before:
            arrays[bias.replace("bias", "weight")] = arrays.pop(weight_before[product]).T.copy()
    files = sorted((data / "lfw" / "aligned").glob("Aaron*/*"))[:3]
    faces = np.stack([Image.open(file) for file in files])
    session = onnxruntime.InferenceSession(path)
    inputs = (faces.transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32)
    expected = np.concatenate([session.run(None, {graph.input[0].name: one[None]})[0] for one in inputs])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert relative_error(load_arrays("edgeface-xs", arrays, tmp_path).embed(faces), expected) < 1e-4


@pytest.mark.parametrize(("width", "depth", "size"), [(512, 12, "s"), (512, 24, "b"), (768, 24, "l")])
def test_transface_takes_its_size_from_the_shapes(width, depth, size):
    shapes = {f"blocks.{i}.attn.qkv.weight": (3 * width, width) for i in range(depth)}
    shapes["pos_embed"] = (1, 144, width)
    checkpoint = Checkpoint({key: np.broadcast_to(0, shape) for key, shape in shapes.items()})
    assert transformers.transface_size(checkpoint) == size
    assert transformers.TRANSFACE_SIZES[size] == (width, depth)


@pytest.mark.parametrize("name", ["ir18", "facenet-casia", "swinface", "transface", "edgeface-s"])
def test_products_take_exactly_the_kernels_and_on_a_gpu_take_bfloat16_maps(name, monkeypatch):
    recogniser, multiplied, types = made_up_recogniser(name), [], set()

    def spy(layer):
        def spied(x, kernel, *rest, **options):
            multiplied.append(kernel)
            types.add(("vectors" if x.ndim == 2 else "maps", x.dtype.name))
            return layer(x, kernel, *rest, **options)

        return spied

    def find_kernels(weights, faces):
        recogniser.network(weights, faces)
        handed = set(map(id, multiplied))
        for path, leaf in jax.tree.leaves_with_path(weights):
            assert path[-1].key.endswith("kernel") == (id(leaf) in handed), path

    monkeypatch.setattr(layers, "_apply", lambda block, x: block(x))
    monkeypatch.setattr(kernels, "conv", spy(kernels.conv))
    monkeypatch.setattr(kernels, "dense", spy(kernels.dense))
    with lowering_for("gpu"):
        jax.eval_shape(find_kernels, cast_to_bf16(recogniser).weights, np.zeros((1, 112, 112, 3), np.float32))
    assert types == {("maps", "bfloat16"), ("vectors", "float32")}
    assert {(type(leaf), leaf.dtype.name) for leaf in jax.tree.leaves(recogniser.weights)} == {
        (np.ndarray, "float32")
    }


@pytest.mark.parametrize(
    "names", [("ir50", "idiff-face", "sface-synthetic"), ("facenet-casia", "facenet-vggface2")]
)
def test_models_of_one_architecture_share_a_network_but_not_weights(names):
    models = [made_up_recogniser(name) for name in names]
    assert len({model.network for model in models}) == 1
    assert len({model.digest for model in models}) == len(names)
    assert models[0].network != made_up_recogniser("edgeface-xxs").network


def test_random_weights_follow_the_seed():
    first, again, other = (made_up_recogniser("edgeface-xxs", seed) for seed in (1, 1, 2))
    assert first.random_init
    assert first.digest == again.digest != other.digest
