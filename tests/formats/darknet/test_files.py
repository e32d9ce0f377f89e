"""Real networks, files as people type them, and weights that don't fit."""

import numpy as np
import pytest

from support.corpus import cases, description, model_of, reference, scoreboard
from support.darknet_models import conv, tensors_of, write_darknet
from support.measure import assert_close
from support.program import convert, refusal, report, run_nnferry
from support.routes import as_typed, opencv_outputs

NETWORK = [
    conv(6, 3, "leaky", "batch_normalize=1 pad=1"),
    conv(8, 3, "leaky", "batch_normalize=1 pad=1"),
    "route layers=-1,0",
    conv(14),
    "yolo mask=0,1 anchors=3,4,5,6 num=2 classes=2",
]


@pytest.fixture
def model(tmp_path):
    write_darknet(tmp_path / "m.cfg", NETWORK)
    return tmp_path / "m.cfg"


def refused(model, *flags):
    return refusal(model, model.with_suffix(".onnx"), *flags)


@pytest.mark.parametrize("target", ["run", "onnx", "tflite"])
def test_scoreboard(target):
    scoreboard(target, "darknet")


def test_opencv_5_gives_the_boxes_that_opencv_4_gave(tmp_path):
    old, new = [], []
    for index, case in enumerate(cases("darknet")):
        path, inputs = model_of(case), reference(case)[0]
        old.append((path, path.with_name(description(case)["weights"]), inputs, []))
        new.append((convert(path, tmp_path / f"{index}.onnx", "--bn-epsilon", 1e-6), "", inputs))
    wanted = opencv_outputs(4, tmp_path, old)
    jobs = [(*job, list(outputs)) for job, outputs in zip(new, wanted, strict=True)]
    assert_close(opencv_outputs(5, tmp_path, jobs), wanted)


def test_the_way_of_typing_changes_nothing(model):
    inputs = write_darknet(model, NETWORK)
    wanted, text = run_nnferry(model, inputs), model.read_text()
    habits = text.replace("[convolutional]", "[conv]").replace("5,6", "5,6,\nclasses=2\nclasses=9")
    for typed in [*as_typed(text).values(), habits.encode()]:
        model.write_bytes(typed)
        assert_close(run_nnferry(model, inputs), wanted, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[route]", "[route", "line 17, column 7: expected ']'"),
        ("[route]", "[route] x", "line 17, column 9: expected the end"),
        ("filters=8", "filters 8", "line 12, column 10: expected '='"),
        ("filters=8", 'filters="8', "line 12, column 11: expected the closing quote"),
        ("[net]", "x=1\n[net]", "line 1, column 1: expected a [section]"),
        ("filters=8", "filters=eight", "'conv_1' (convolutional, line 11)"),
        ("filters=8", "filters=8\nxnor=1", "with 'xnor'"),
        ("filters=8", "filters=8\nnovel=1", "attribute 'novel'"),
        ("width", "Width", "line 4: Darknet knows 'Width' only in lower case"),
        ("leaky", "leeky", "'leeky'"),
        ("layers=-1,0", "layers=-1,7", "line 18: layer 2 reads layer 7"),
        ("classes=2", "classes=3", "needs filters=16"),
        ("mask=0,1", "mask=0,2", "picks anchor 2"),
        ("[route]", "[crnn]", "crnn"),
        ("classes=2", "classes=2\n[maxpool]", "reads the boxes of layer 4"),
    ],
)
def test_mistakes_are_located(model, old, new, message):
    model.write_text(model.read_text().replace(old, new))
    assert message in refused(model)


def test_short_weights_name_the_first_layer_without(model):
    weights = model.with_suffix(".weights")
    weights.write_bytes(weights.read_bytes()[:1200])
    assert "'conv_1'" in (message := refused(model))
    assert "cut short" in message
    convert(model, model.with_suffix(".onnx"), "--output", "bn_0")


@pytest.mark.parametrize(
    ("index", "section", "layer"),
    [
        (3, conv(21), "conv_3"),
        (3, conv(7), "conv_3"),
        (0, conv(9, 3, more="batch_normalize=1"), "conv_0"),
    ],
)
def test_weights_of_another_network_name_the_layer(model, index, section, layer):
    other = model.with_name("other.cfg")
    write_darknet(other, [*NETWORK[:index], section, *NETWORK[index + 1 :]])
    assert f"'{layer}'" in refused(model, "--weights", other.with_suffix(".weights"))


@pytest.mark.parametrize("version", [(0, 1), (0, 1001)])
def test_old_weights_have_a_short_header_and_the_oldest_are_transposed(tmp_path, version):
    sections = ["connected output=5 inputs=960 activation=linear"]
    header = np.array([*version, 0, 7], np.int32).tobytes()
    inputs = write_darknet(tmp_path / "m.cfg", sections, header=header)
    bias, matrix = tensors_of(sections, 4)
    matrix = matrix.reshape(960, 5) if version[1] > 1000 else matrix.T
    wanted = inputs["data"].reshape(1, -1) @ matrix + bias
    assert_close(run_nnferry(tmp_path / "m.cfg", inputs), [wanted])


def test_weights_given_as_the_model_point_to_the_cfg(model):
    assert "give the network's .cfg" in refused(model.with_suffix(".weights"))


def test_a_network_of_vectors_declares_inputs(tmp_path):
    (path := tmp_path / "m.cfg").write_text("[net]\ninputs=3\n[softmax]")
    got = run_nnferry(path, {"data": np.zeros((1, 3, 1, 1), np.float32)})
    assert_close(got, [np.full((1, 3, 1, 1), 1 / 3, np.float32)])


def test_a_topology_needs_random_weights(model):
    model.with_suffix(".weights").unlink()
    assert "--random-weights" in refused(model)
    assert report("convert", model, "-o", model.with_suffix(".tflite"), "--random-weights")
