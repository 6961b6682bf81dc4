"""Detectors and parsers from ONNX files: small graphs with outputs worked out, and trained detectors."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from camojax.errors import InputError
from camojax.faces.alignment import TEMPLATE, move_points, rotate, view
from camojax.faces.detection.detectors import YuNet, align_photo, detect, landmarks_of
from camojax.faces.detection.onnx_models import load_onnx_detector, load_parser
from camojax.faces.loading import Preparation, load_faces
from camojax.faces.photos import read_photo

COLOUR = np.uint8([200, 150, 50])


def write_detector(write_graph, outputs, first_channel):
    """Its outputs are the given ones, plus how far the top left of its first channel is from a value."""
    nodes = [
        make_node("Slice", ["x", "starts", "ends"], ["corner"]),
        make_node("Squeeze", ["corner"], ["level"]),
        make_node("Sub", ["level", "expected"], ["error"]),
        *(make_node("Add", [f"value{i}", "error"], [f"out{i}"]) for i in range(len(outputs))),
    ]
    constants = {
        "starts": np.zeros(4, np.int64),
        "ends": np.ones(4, np.int64),
        "expected": np.array(first_channel, np.float32),
        **{f"value{i}": value.astype(np.float32) for i, value in enumerate(outputs)},
    }
    return write_graph(nodes, constants, {f"out{i}": v.shape for i, v in enumerate(outputs)}, (64, 96))


def test_scrfd(write_graph):
    outputs = [np.zeros((anchors, width)) for width in (1, 4, 10) for anchors in (192, 48, 12)]
    anchor = 2 * (2 * 6 + 3) + 1  # stride 16, row 2, column 3: centred at (48, 32)
    outputs[1][anchor] = 0.9
    outputs[4][anchor] = [1, 1.5, 0.5, 1]
    outputs[7][anchor] = [-0.5, -0.5, 0.25, -0.5, 0, 0, -0.25, 0.5, 0.25, 0.5]
    detect = load_onnx_detector(write_detector(write_graph, outputs, (200 - 127.5) / 128))
    expected = np.array([32, 8, 24, 40, 40, 24, 52, 24, 48, 32, 44, 40, 52, 40])
    for zoom in (1, 3):
        found = detect(np.tile(COLOUR, (64 * zoom, 80 * zoom, 1)))
        np.testing.assert_allclose(found, [[*expected * zoom, 0.9]], atol=1e-4)


def test_retinaface(write_graph, tmp_path, save):
    boxes, scores, landmarks = (np.zeros((1, 252, width)) for width in (4, 2, 10))
    scores[..., 0] = 1
    anchor = 192 + 2 * (1 * 6 + 2)  # stride 16, row 1, column 2: centred at (40, 24), of side 64
    scores[0, anchor] = [0.2, 0.8]
    boxes[0, anchor] = [1, 0, 0, 5 * np.log(0.5)]
    landmarks[0, anchor] = [-1, -1, 1, -1, 0, 0, -1, 1.5, 1, 1.5]
    path = write_detector(write_graph, [boxes, scores, landmarks], 50 - 104)
    photo = np.tile(COLOUR, (64, 96, 1))
    expected = [14.4, 8, 64, 32, 33.6, 17.6, 46.4, 17.6, 40, 24, 33.6, 33.6, 46.4, 33.6, 0.8]
    np.testing.assert_allclose(load_onnx_detector(path)(photo), [expected], atol=1e-4)

    photo[22:27, 38:43] = 255  # the nose, which the crop has at (56, 72)
    faces = load_faces(
        save(tmp_path / "me" / "a.png", photo).parent, Preparation(detector=path, skin="drawn")
    )
    assert faces.crops[0, 71, 56].tolist() == [255] * 3 and faces.crops[0, 30, 56].tolist() == COLOUR.tolist()


@pytest.mark.parametrize("file", ["scrfd_500m_kps.onnx", "retinaface_mnet025.onnx"])
def test_a_trained_detector_finds_the_landmarks_that_yunet_does(file, data, assets):
    detector, yunet = load_onnx_detector(data / "detectors" / file), YuNet()
    for path in sorted(data.glob("lfw/photos/Ab*/*"))[:4]:
        photo = read_photo(path)
        found, wanted = (landmarks_of(detect(photo, each)[0]) for each in (detector, yunet))
        assert np.linalg.norm(found - wanted, axis=1).mean() < 0.12 * np.linalg.norm(wanted[1] - wanted[0])
    turned, turning = rotate(photo, 180)
    landmarks = move_points(move_points(found, turning), align_photo(turned, detector).transform)
    assert np.linalg.norm(landmarks - TEMPLATE, axis=1).mean() < 8


def write_parser(write_graph, shrink=1):
    """Says class 10 where red is above 0.7, and class 0 elsewhere. Its input has free sides."""
    weight, bias = np.zeros((19, 3, 1, 1), np.float32), np.zeros(19, np.float32)
    weight[10, 0], bias[10] = 1, -(0.7 - 0.485) / 0.229
    nodes = [make_node("Conv", ["x", "weight", "bias"], ["classes"], strides=[shrink] * 2)]
    return write_graph(nodes, {"weight": weight, "bias": bias}, {"classes": [1, 19, "a", "b"]}, ("h", "w"))


@pytest.mark.parametrize("shrink", [1, 4])
def test_a_parsers_classes_land_on_the_crop(write_graph, shrink):
    path = write_parser(write_graph, shrink)
    photo, expected = np.full((400, 400, 3), 170, np.uint8), np.zeros((112, 112))
    photo[120:200, 140:260, 0], expected[10:50, 20:80] = 190, 255
    assert abs(load_parser(f"bisenet={path}")(photo, view(100, 100, 0.5)) - expected).mean() < 1 + shrink
    assert not load_parser(f"segformer={path}")(photo, view(100, 100, 0.5)).any()  # its class 10 is the mouth


def test_a_parser_may_leave_every_axis_free(write_graph):
    model = onnx.load(path := write_parser(write_graph))
    for axis, name in zip(model.graph.input[0].type.tensor_type.shape.dim, "nchw", strict=True):
        axis.dim_param = name
    onnx.save(model, path)
    assert load_parser(f"bisenet={path}")(np.tile(COLOUR, (400, 400, 1)), view(100, 100, 0.5)).all()


def test_a_parser_makes_the_masks_of_a_folder(write_graph, write_crops, tmp_path):
    folder, path = write_crops(tmp_path / "me", ["a.png"]), write_parser(write_graph)
    faces = load_faces(folder, Preparation(parser=f"bisenet={path}", aligned=True))
    assert faces.mask_kind == "parser"
    assert ((faces.masks > 127) == (faces.crops[..., 0] > 0.7 * 255)).mean() > 0.95
    with pytest.raises(InputError, match="no skin was found"):
        load_faces(folder, Preparation(parser=f"segformer={path}", aligned=True))


def test_the_wrong_file_is_refused(write_graph):
    path = write_parser(write_graph)
    with pytest.raises(InputError, match="neither RetinaFace nor SCRFD"):
        load_onnx_detector(path)
    with pytest.raises(InputError, match=r"bisenet=file\.onnx or segformer"):
        Preparation(parser=str(path))
    with pytest.raises(InputError, match="19 square class maps"):
        load_parser(f"bisenet={write_detector(write_graph, [np.zeros((3, 2))], 0)}")
    path.write_text("<html>Not found</html>")
    with pytest.raises(InputError, match="not a whole ONNX model"):
        load_onnx_detector(path)
