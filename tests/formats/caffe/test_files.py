"""The forms that Caffe's two files take, and what is said about bad ones."""

import shutil

import numpy as np
import pytest

from support.caffe_models import blob_message, caffemodel, layer, noise, record
from support.corpus import corpus, model_of, reference
from support.measure import assert_close
from support.program import nnferry, refusal, run_nnferry

X = noise(2, 3, 4, 5)
W, B = noise(4, 3, 1, 1), noise(4)
CONVOLVED = np.einsum("nchw,oc->nohw", X, W[:, :, 0, 0]) + B[:, None, None]
RECTIFIED = np.maximum(CONVOLVED, 0)
HEADER = 'input: "x" input_shape { dim: 2 dim: 3 dim: 4 dim: 5 }\n'
CONV = layer("Convolution", "convolution_param { num_output: 4 kernel_size: 1 }", name="conv")
RELU = layer("ReLU", bottoms="y", name="relu")


@pytest.fixture
def save(tmp_path):
    def write(text, weights=None):
        path = tmp_path / "m.prototxt"
        path.write_bytes(text.encode())
        path.with_suffix(".caffemodel").write_bytes(weights or caffemodel({"conv": [W, B]}))
        return path

    return write


def refused(path, *flags):
    return refusal(path, path.with_suffix(".onnx"), *flags)


def data_layer(kind, settings):
    return layer(kind, settings, "", "x label", "feed")


@pytest.mark.parametrize(
    "declaration",
    [
        HEADER,
        'input: "x" input_dim: 2 input_dim: 3 input_dim: 4 input_dim: 5\n',
        layer("Input", "input_param { shape: { dim: [2, 3, 4, 5] } }", "", "x"),
        data_layer(
            "MemoryData", "memory_data_param { batch_size: 2 channels: 3 height: 4 width: 5 }"
        ),
        data_layer("ImageData", "image_data_param { batch_size: 2 new_height: 4 new_width: 5 }"),
        data_layer("DummyData", "dummy_data_param { num: 2 channels: 3 height: 4 width: 5 }"),
        data_layer(
            "DummyData", "dummy_data_param { shape { dim: [2, 3, 4, 5] } shape { dim: 2 } }"
        ),
    ],
)
def test_ways_to_declare_an_input(save, declaration):
    assert_close(run_nnferry(save(declaration + CONV + RELU), {"x": X}), {"y": RECTIFIED})


@pytest.mark.parametrize(
    "declaration",
    [
        'input: "x"\n',
        data_layer("HDF5Data", "hdf5_data_param { batch_size: 2 }"),
        data_layer("Python", ""),
    ],
)
def test_an_input_without_a_shape(save, declaration):
    path = save(declaration + CONV)
    assert "--shape x=1,3,224,224" in refused(path)
    assert_close(run_nnferry(path, {"x": X}, "--shape", "2,3,4,5"), {"y": CONVOLVED})


def test_train_val(save):
    def feed(phase, batch):
        settings = (
            f"include {{ phase: {phase} }} data_param {{ batch_size: {batch} backend: LMDB }}"
        )
        return data_layer("Data", settings + " transform_param { crop_size: 4 scale: 0.5 }")

    path = save(
        feed("TEST", 2)
        + feed("TRAIN", 64)
        + CONV
        + layer("Power", "power_param { scale: 9 } include { phase: TRAIN }", "y", name="noise")
        + layer("Unheard", "exclude { phase: TEST }", "y", name="training")
        + layer(
            "AbsVal", 'include { stage: "deploy" } include { min_level: 1 }', "y", name="staged"
        )
        + layer("ReLU", 'include { not_stage: "deploy" max_level: 0 }', "y", name="relu")
        + layer("Accuracy", "include { phase: TEST }", "y label", "accuracy")
        + layer("SoftmaxWithLoss", "loss_weight: 1", "y label", "loss")
    )
    assert_close(run_nnferry(path, {"x": X[..., :4]}), {"y": RECTIFIED[..., :4]})
    done = nnferry("convert", path, "-o", path.with_suffix(".onnx"))
    assert "pixels, divided by 2" in done.stdout


def test_the_networks_state_chooses_stages(save):
    staged = layer("ReLU", 'include { stage: "deploy" }', "y", name="relu")
    path = save('state { stage: "deploy" }\n' + HEADER + CONV + staged)
    assert_close(run_nnferry(path, {"x": X}), {"y": RECTIFIED})


def test_names_around_layers_that_work_in_place(save):
    path = save(HEADER + layer("AbsVal", tops="x", name="abs") + CONV + RELU)
    inputs = {"x": np.abs(X) * -1}
    before = np.einsum("nchw,oc->nohw", np.abs(X), W[:, :, 0, 0]) + B[:, None, None]
    got = run_nnferry(path, inputs, "--output", "conv", "--output", "y", "--output", "relu")
    assert_close(got, {"conv": before, "y": np.maximum(before, 0), "relu": np.maximum(before, 0)})
    assert_close(run_nnferry(path, {"conv": CONVOLVED}, "--input", "conv"), {"y": RECTIFIED})


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t").replace(":", " : "),
        lambda text: text.replace('"', "'").replace(" {", ":{"),
        lambda text: "# é layer {\n" + text.replace("{ ", '{ # a "note" }\n'),
        lambda text: text.replace("kernel_size: 1", "kernel_size: 0x1; bias_term: True,"),
    ],
)
def test_text_as_people_type_it(save, retype):
    path = save(retype(HEADER + CONV + RELU))
    assert_close(run_nnferry(path.rename(path.with_suffix(".txt")), {"x": X}), {"y": RECTIFIED})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + CONV.replace("num_output: 4", "num_output: four"), ["line 2", "column"]),
        (HEADER + CONV.replace("kernel_size", "hole: 2 kernel_size"), ["line 2", "'hole'", "conv"]),
        (HEADER + CONV.replace("kernel_size: 1", ""), ["conv", "kernel size"]),
        (HEADER + RELU, ["relu", "'y'"]),
        (HEADER + layer("Odd") + layer("Even", bottoms="y", tops="z"), ["Odd", "Even"]),
        (HEADER + layer("ReLU", tops="y z"), ["2 tops"]),
        ('net: "train_val.prototxt"\nbase_lr: 0.01\n', ["solver"]),
    ],
)
def test_bad_topologies(save, text, words):
    message = refused(save(text))
    assert all(word in message for word in words), message


def test_unknown_fields_that_only_serve_training_are_skipped(save):
    extras = 'param { lr_mult: 1 mask: true } convolution_param { weight_filler { odd: "x" }'
    path = save(HEADER + CONV.replace("convolution_param {", extras))
    assert_close(run_nnferry(path, {"x": X}), {"y": CONVOLVED})


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ({"other": [W, B]}, "no weights for a layer of this name"),
        ({"conv": [W.reshape(3, 4, 1, 1), B]}, "[4, 3, 1, 1]"),
        ({"conv": [W]}, "more blobs"),
        ({"conv": [W, B, B]}, "holds 3"),
    ],
)
def test_weights_of_another_network(save, weights, words):
    message = refused(save(HEADER + CONV, caffemodel(weights)))
    assert "'conv'" in message and words in message and "another network" in message


@pytest.mark.parametrize(("size", "layer_name"), [(0, "conv1"), (50_000, "conv2"), (-100, "ip2")])
def test_short_weights_name_the_first_lost_layer(tmp_path, size, layer_name):
    path = shutil.copy(model_of("caffe/lenet-v1"), tmp_path / "m.prototxt")
    whole = corpus("caffe/lenet-v1/lenet_iter_10000.caffemodel").read_bytes()
    (tmp_path / "m.caffemodel").write_bytes(whole[:size])
    assert f"'{layer_name}'" in refused(path)


def test_weights_as_doubles_in_old_shapes_and_shared(save):
    def legacy(array):
        sizes = (1,) * (4 - array.ndim) + array.shape
        head = b"".join(record(number + 1, size) for number, size in enumerate(sizes))
        return record(6, head + record(5, array.tobytes()))

    old = record(2, record(4, b"conv") + record(5, 4) + legacy(W) + legacy(B))
    doubles = caffemodel({"conv": [W.astype(np.float64), B.astype(np.float64)]})
    for weights in (old, doubles):
        assert_close(run_nnferry(save(HEADER + CONV, weights), {"x": X}), {"y": CONVOLVED})
    shared = CONV.replace(
        "convolution_param", 'param { name: "w" } param { name: "b" } convolution_param'
    )
    twin = shared.replace('"conv"', '"twin"').replace('"y"', '"z"')
    got = run_nnferry(save(HEADER + shared + twin), {"x": X})
    assert_close(got, {"y": CONVOLVED, "z": CONVOLVED})


def test_weights_inside_the_prototxt(tmp_path):
    path = tmp_path / "m.prototxt"
    path.write_text(HEADER + layer("Scale", "blobs { shape { dim: 3 } data: [1, 2, -3] }"))
    assert_close(run_nnferry(path, {"x": X}), {"y": X * np.float32([1, 2, -3])[:, None, None]})


def test_a_training_snapshot_alone():
    inputs, outputs = reference("caffe/lenet-v1")
    snapshot = corpus("caffe/lenet-v1/lenet_iter_10000.caffemodel")
    (scores,) = run_nnferry(snapshot, inputs, "--shape", "64,1,28,28").values()
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    assert_close(powers / powers.sum(axis=1, keepdims=True), outputs["prob"])


def test_a_caffemodel_that_is_not_enough(save):
    path = save("").with_suffix(".caffemodel")
    assert "no topology" in refused(path)
    shape = record(143, record(1, record(1, bytes([2, 3]))))
    feed = record(100, record(2, b"Input") + record(4, b"x") + shape)
    links = record(1, b"p") + record(3, b"x") + record(4, b"y")
    # One fork keeps the order under the number that BVLC gave to Clip.
    path.write_bytes(feed + record(100, links + record(2, b"Permute") + record(148, b"")))
    assert "convert the prototxt" in refused(path)
    path.write_bytes(
        feed + record(100, links + record(2, b"Bias") + record(7, blob_message(B[:3])))
    )
    assert_close(run_nnferry(path, {"x": X[:, :, 0, 0]}), {"y": X[:, :, 0, 0] + B[:3]})
