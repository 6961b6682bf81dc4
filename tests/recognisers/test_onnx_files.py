import cv2
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

from camojax import InputError, load_recogniser
from camojax.calibration.models import calibrate
from camojax.faces.loading import load_split
from camojax.recognisers.preprocessing import read_settings
from tests.graphs import TOML, make_model, run_oracle, save_model, tiny_model

FACES = np.random.default_rng(0).integers(0, 256, (70, 112, 112, 3), np.uint8)
SFACE = "face_recognition_sface_2021dec_int8bq.onnx"


def unit(vectors):
    vectors = np.reshape(vectors, (len(vectors), -1))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def flat_model(*shape):
    text = f"(float[{','.join(map(str, shape))}] x) => (float[] y) {{ f = Flatten(x) y = MatMul(f, w) }}"
    return make_model(text, w=(int(np.prod(shape[1:])), 16))


@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ((1, 112, 112, 3), lambda face: face),
        ((3, 3, 112, 112), lambda face: face.transpose(2, 0, 1)),
        (("N", 3, 112, 96), lambda face: face[:, 8:104].transpose(2, 0, 1)),
        (("N", 160, 160, 3), lambda face: cv2.resize(face, (160, 160))),
    ],
)
def test_size_layout_and_batch_come_from_the_graph(tmp_path, shape, arrange):
    toml = 'channels = "bgr"\nmean = [100, 120, 140]\nstd = [50, 60, 70]\ntemplate = "arcface"'
    model = flat_model(*shape)
    scaled = np.float32((FACES[..., ::-1] - [100.0, 120, 140]) / [50, 60, 70])
    inputs = np.array([arrange(face) for face in scaled]) * np.float32(1)
    batch = shape[0] if shape[0] != "N" else 1
    wanted = unit([outputs[0][0] for outputs in run_oracle(model, inputs[:, None].repeat(batch, axis=1))])
    recogniser = load_recogniser(save_model(model, tmp_path / "m.onnx", toml))
    for count in (0, 1, 5, 70):
        np.testing.assert_allclose(recogniser.embed(FACES[:count]), wanted[:count], atol=1e-4)


def pooling_model(*shape, channels=3):
    text = f"""(float[{",".join(map(str, shape))}] x) => (float[] y) {{
        c = Conv<strides=[4,4]>(x, w) r = Relu(c) p = GlobalAveragePool(r) y = Flatten(p)
    }}"""
    return make_model(text, w=(16, channels, 4, 4))


def embed_by_oracle(model, pixels):
    inputs = np.float32((np.array(pixels) - 127.5) / 128).transpose(0, 3, 1, 2)
    return unit([outputs[0] for outputs in run_oracle(model, inputs[:, None])])


@pytest.mark.parametrize(("declared", "channels"), [(1, "rgb"), (1, "bgr"), (1, "gray"), ("C", "grey")])
def test_a_graph_with_one_channel_reads_grey(tmp_path, declared, channels):
    model = pooling_model(1, declared, 128, 128, channels=1)
    grey = [cv2.resize(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), (128, 128)) for x in np.float32(FACES[:2])]
    recogniser = load_recogniser(save_model(model, tmp_path / "m.onnx", TOML.replace("rgb", channels)))
    wanted = embed_by_oracle(model, np.array(grey)[..., None])
    np.testing.assert_allclose(recogniser.embed(FACES[:2]), wanted, atol=1e-4)


def test_size_sets_the_sides_that_a_graph_leaves_free(tmp_path):
    model, path = pooling_model("N", "C", "H", "W"), tmp_path / "m.onnx"
    sized = load_recogniser(save_model(model, path, TOML + "size = 160"))
    wanted = embed_by_oracle(model, [cv2.resize(x, (160, 160)) for x in np.float32(FACES[:2])])
    np.testing.assert_allclose(sized.embed(FACES[:2]), wanted, atol=1e-4)
    assert sized.digest != load_recogniser(save_model(model, path)).digest


def test_a_graph_made_half_precision_by_onnxruntime(tmp_path):
    model = convert_float_to_float16(tiny_model(), keep_io_types=True)
    found = load_recogniser(save_model(model, tmp_path / "m.onnx")).embed(FACES[:2])
    np.testing.assert_allclose(found, embed_by_oracle(model, FACES[:2]), atol=2e-3)


@pytest.mark.parametrize("batch", [8, 10**6])
def test_a_fixed_batch_costs_what_a_free_one_does(tmp_path, batch):
    def saved_for_gradient(batch):
        model = load_recogniser(save_model(pooling_model(batch, 3, 112, 112), tmp_path / "m.onnx"))
        pullback = jax.eval_shape(lambda x: jax.vjp(model.network, model.weights, x), np.float32(FACES[:3]))
        return sum(leaf.size for leaf in jax.tree.leaves(pullback))

    assert saved_for_gradient(batch) == saved_for_gradient("N")


@pytest.mark.parametrize(
    ("model", "toml", "words"),
    [
        (pooling_model(1, 3, 20_000, 20_000), TOML, "at most 1,024"),
        (pooling_model(1, 3, 112, 112), TOML + "size = 160", "fixed at 112 x 112"),
        (pooling_model(1, 3, 112, 112), TOML.replace("rgb", "grey"), "three channels"),
        (pooling_model(1, 1, 112, 112), TOML.replace("128]", "64]"), "one number each"),
        (pooling_model(1, 5, 112, 112), TOML, "takes 1 x 5 x 112 x 112"),
        (pooling_model(1, 3, 112, 100), TOML, "does not fit an input of 112 x 100"),
        (
            make_model("(float[1,3,8,8] x, float gain) => (float[] y) { y = Mul(x, gain) }"),
            TOML,
            "1 x 3 x 8 x 8 as 'x' and a scalar as 'gain'",
        ),
        (
            make_model("(float[1,3,8,8] x) => (float[] y) { r = RandomUniform<shape=[8]>() y = Mul(x, r) }"),
            TOML,
            "RandomUniform.*for inference",
        ),
        (
            make_model("(float[999,3,8,8] x) => (float[] y) { y = Add(x, k) }", k=(999, 1, 1, 1)),
            TOML,
            "batch is fixed at 999",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_input_that_cannot_be_fed_is_refused(tmp_path, model, toml, words):
    with pytest.raises(InputError, match=rf"m\.onnx cannot be used.*{words}"):
        load_recogniser(save_model(model, tmp_path / "m.onnx", toml))


def test_the_embedding_is_found_among_several_outputs(tmp_path):
    text = """(float[1,3,112,112] x) => (float[1,1] length, int64[1,1] who, float[1,16] y, float[1,16] z) {
        f = Flatten(x) y = MatMul(f, w) z = Neg(y) length = ReduceL2<axes=[1]>(y) who = ArgMax<axis=1>(y)
    }"""
    model = make_model(text, w=(3 * 112 * 112, 16))
    only = load_recogniser(save_model(flat_model(1, 3, 112, 112), tmp_path / "a.onnx")).embed(FACES[:2])
    np.testing.assert_allclose(
        load_recogniser(save_model(model, tmp_path / "b.onnx")).embed(FACES[:2]), only, atol=1e-5
    )
    chosen = load_recogniser(save_model(model, tmp_path / "c.onnx", TOML + 'output = "z"'))
    np.testing.assert_allclose(chosen.embed(FACES[:2]), -only, atol=1e-5)


def with_classifier(outputs, classes=1000):
    text = f"""(float[1,3,112,112] x) => ({", ".join(f"float[] {name}" for name in outputs)}) {{
        f = Flatten(x) y = MatMul(f, w) embedding = Identity(y) unit = LpNormalization(y)
        scores = MatMul(y, head) shares = Softmax(scores)
    }}"""
    return make_model(text, w=(3 * 112 * 112, 16), head=(16, classes))


@pytest.mark.parametrize("classes", [1000, 16, 10])
@pytest.mark.parametrize("outputs", [("scores", "y"), ("shares", "unit")])
def test_a_classifiers_scores_are_not_taken_for_the_embedding(tmp_path, outputs, classes):
    with pytest.raises(InputError, match=rf"{classes:,} numbers.*16 numbers.*output = .* in m\.toml"):
        load_recogniser(save_model(with_classifier(outputs, classes), tmp_path / "m.onnx"))


@pytest.mark.parametrize(
    ("outputs", "toml"),
    [(("y", "scores"), ""), (("scores", "embedding"), ""), (("scores", "y"), 'output = "y"')],
)
def test_the_embedding_beside_a_classifier_is_found_by_its_place_or_name(tmp_path, outputs, toml):
    found = load_recogniser(save_model(with_classifier(outputs), tmp_path / "m.onnx", TOML + toml))
    wanted = embed_by_oracle(with_classifier(["y"]), FACES[:2])
    np.testing.assert_allclose(found.embed(FACES[:2]), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "name", "off"),
    [
        ("bool", "phase_train", np.array(False)),
        ("bool[1]", "is_training", np.array([False])),
        ("float", "keras_learning_phase", np.array(0, np.float32)),
    ],
)
def test_a_training_switch_is_turned_off(tmp_path, kind, name, off):
    text = f"""({kind} {name}, float[N,3,112,112] x) => (float[] y) {{
        on = Cast<to=9>({name})
        z = If(on) <then_branch = a () => (p) {{ p = Tanh(x) }}, else_branch = b () => (q) {{ q = Relu(x) }}>
        f = Flatten(z) y = MatMul(f, w)
    }}"""
    model = make_model(text, w=(3 * 112 * 112, 16))
    pixels = np.float32((FACES[:2] - 127.5) / 128).transpose(0, 3, 1, 2)
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": pixels, name: off})
    found = load_recogniser(save_model(model, tmp_path / "m.onnx")).embed(FACES[:2])
    np.testing.assert_allclose(found, unit(wanted), atol=1e-4)


def test_a_graph_that_mixes_the_faces_of_its_fixed_batch_is_refused(tmp_path):
    text = """(float[4,3,112,112] x) => (float[] y) {
        m = ReduceMean<axes=[0]>(x) c = Sub(x, m) f = Flatten(c) y = MatMul(f, w)
    }"""
    path = save_model(make_model(text, w=(3 * 112 * 112, 16)), tmp_path / "m.onnx")
    with pytest.raises(InputError, match="changes with its batch"):
        load_recogniser(path).embed(FACES[:1])


def test_an_embedding_that_is_not_finite_is_an_error(tmp_path):
    model = tiny_model()
    model.graph.initializer[1].CopyFrom(
        numpy_helper.from_array(np.full((784, 16), np.nan, np.float32), "last")
    )
    with pytest.raises(InputError, match="not finite"):
        load_recogniser(save_model(model, tmp_path / "m.onnx")).embed(FACES[:1])


def test_without_a_toml_file_the_message_shows_one_that_works(tmp_path):
    onnx.save(tiny_model(), tmp_path / "m.onnx")
    with pytest.raises(InputError, match=r"needs m\.toml") as refusal:
        load_recogniser(tmp_path / "m.onnx")
    (tmp_path / "m.toml").write_text(str(refusal.value).rpartition(": ")[2].replace(" | ", "\n"))
    assert load_recogniser(tmp_path / "m.onnx").name == "m"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TOML.replace("\n", "\r\n\r\n"),
        TOML.upper(),
        "# Mine\n" + TOML.replace("[127.5, 127.5, 127.5]", "127.5").replace('"rgb"', "' RGB '"),
    ],
)
def test_toml_as_people_save_it(tmp_path, text):
    (tmp_path / "clean.toml").write_text(TOML)
    (tmp_path / "M.TOML").write_bytes(text.encode())
    assert read_settings(tmp_path / "m.onnx") == read_settings(tmp_path / "clean.onnx")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TOML.replace("127.5", "127,5"), "decimal points"),
        (TOML.replace('"', "\u201d"), "plain quotes"),
        (TOML + "treshold = 0.3", "Did you mean threshold"),
        (TOML + "threshold = 1.1", "not a distance"),
        (TOML.replace("128", "0"), "std must be above 0"),
        (TOML.replace("rgb", "cmyk"), "channels"),
        (TOML + "size = 20000", "from 2 to 1,024"),
        (TOML + "size = [3, 112, 112]", "height, width"),
        ('channels = "rgb"', "add mean and std and template"),
    ],
)
def test_a_bad_toml_file_is_named_with_the_cure(tmp_path, text, words):
    (tmp_path / "m.toml").write_bytes(text.encode())
    with pytest.raises(InputError, match=rf"m\.toml.*{words}"):
        read_settings(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["opencv-sface", "edgeface_xs", "mobilefacenet", "dlib"])
def test_trained_recognisers_match_onnxruntime(name, data, assets):
    crops = np.array(
        [cv2.imread(str(path))[..., ::-1] for path in sorted(data.glob("lfw/aligned/Al*/*"))[:67]]
    )
    pixels = crops.astype(np.float32)
    if name == "opencv-sface":
        path, recogniser = assets / SFACE, load_recogniser(name)
    else:
        path = data / "models" / f"{name}.onnx"
        recogniser, scaling = load_recogniser(path), read_settings(path).preprocessing
        pixels = np.float32((pixels - scaling.mean) / scaling.std)
    if name == "dlib":
        to_chip = np.array([[1.5, 0, -8.85], [0, 1.5, -30.9]])
        pixels = np.array(
            [cv2.warpAffine(x, to_chip, (150, 150), borderMode=cv2.BORDER_REPLICATE) for x in pixels]
        )
    wanted = unit(
        [outputs[0] for outputs in run_oracle(onnx.load(path), pixels.transpose(0, 3, 1, 2)[:, None])]
    )
    for count in (1, 6, 67):
        assert (recogniser.embed(crops[:count]) * wanted[:count]).sum(axis=1).min() > 0.9999


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "accuracy", "threshold"),
    [
        ("opencv-sface", 0.9942, 0.327),
        ("edgeface_xs", 0.9953, 0.224),
        ("mobilefacenet", 0.9937, 0.270),
        ("dlib", 0.9883, 0.903),
    ],
)
def test_trained_recognisers_score_on_lfw_as_in_onnxruntime(name, accuracy, threshold, data, assets):
    recogniser = load_recogniser(name if name == "opencv-sface" else data / "models" / f"{name}.onnx")
    calibrated = calibrate(recogniser, load_split(data / "lfw" / "aligned", protocol="paper"))
    assert calibrated.accuracy == pytest.approx(accuracy, abs=0.003)
    assert calibrated.threshold == pytest.approx(threshold, abs=0.04)
