"""Manifests, signatures, and files as other writers and editors leave them."""

import base64
import json
import struct

import numpy as np
import pytest

from support.caffe_models import noise, record
from support.measure import assert_close
from support.program import refusal, report, run_nnferry
from support.tfjs_models import constant, node, placeholder, read_json, stored, write_model

X, W = noise(2, 3), noise(3, 4)
GRAPH = [placeholder("x", -1, 3), constant("w", 3, 4), node("y", "MatMul", "x", "w")]


def edited(model, edit):
    file = read_json(model)
    edit(file)
    model.write_text(json.dumps(file))
    return model


def entries(file):
    return file["weightsManifest"][0]["weights"]


def refused(model, *flags):
    return refusal(model, model.with_name("result.onnx"), *flags)


def names(model):
    about = report("inspect", model)
    return [[tensor["name"] for tensor in about[side]] for side in ("inputs", "outputs")]


def sequential(*layers):
    first = {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [None, 3]}}
    return {"class_name": "Sequential", "config": {"name": "m", "layers": [first, *layers]}}


def dense(name, units=4):
    return {"class_name": "Dense", "config": {"name": name, "units": units, "use_bias": False}}


# Signatures.

SIGNATURE = {
    "inputs": {"frozen": {"name": "w:0"}, "gone": {"name": "unknown:0"}, "data": {"name": "x:0"}},
    "outputs": {"y:0": {"name": "y:0"}, "echo": {"name": "x:0"}},
}


@pytest.mark.parametrize(
    ("more", "wanted"),
    [
        ({}, [["x"], ["y"]]),
        ({"signature": SIGNATURE}, [["data"], ["y", "echo"]]),
        ({"userDefinedMetadata": {"signature": SIGNATURE}}, [["data"], ["y", "echo"]]),
    ],
)
def test_the_interface(more, wanted, tmp_path):
    model = write_model(tmp_path, GRAPH, {"w": W}, **more)
    assert names(model) == wanted
    assert_close([run_nnferry(model, {wanted[0][0]: X})["y"]], [X @ W])


def test_cutting_a_graph(tmp_path):
    nodes = [*GRAPH, node("z", "Relu", "y"), node("last", "Mystery", "z")]
    model = write_model(tmp_path, nodes, {"w": W})
    assert "Mystery" in refused(model)
    got = run_nnferry(model, {"y": X @ W}, "--input=y", "--shape=y=2,4", "--output=z")
    assert_close(got, {"z": np.maximum(X @ W, 0)})


# Other spellings.


@pytest.mark.parametrize(
    "spell", [lambda text: base64.b64encode(text).decode().rstrip("="), list], ids=["bare", "list"]
)
def test_json_from_the_protobuf_library_of_javascript(spell, tmp_path):
    shape = {"dim": [{"size": 3}, {"size": 4}]}
    parts = {"list": {"s": [spell(b"NoOp"), spell(b"LeakyRelu")]}}
    nodes = [
        placeholder("x", 2, 3),
        node("w", "Const", value={"tensor": {"dtype": 1, "tensor_shape": shape}}),
        node("y", "_FusedMatMul", "x", "w", fused_ops=parts, leakyrelu_alpha={"f": "0.5"}),
    ]
    got = run_nnferry(write_model(tmp_path, nodes, {"w": W}), {"x": X})
    assert_close(got, {"y": np.maximum(X @ W, X @ W / 2)})


def test_a_convolution_from_early_tfjs(tmp_path):
    settings = {"name": "y", "filters": 4, "kernel_size": 1, "use_bias": False, "rank": 1}
    first = {"class_name": "Conv1D", "config": settings | {"batch_input_shape": [None, 2, 3]}}
    topology = {"class_name": "Sequential", "config": [first], "keras_version": "tfjs-layers 0.6.1"}
    model = write_model(tmp_path, topology, {"y/kernel": W[None]})
    assert_close(run_nnferry(model, {"y_input": X[None]}), {"y": X[None] @ W})


def test_a_file_from_an_editor(tmp_path):
    model = write_model(tmp_path, sequential(dense("y")), {"y/kernel": W})
    text = json.dumps(dict(reversed(read_json(model).items())), indent="\t")
    renamed = tmp_path / "download"
    renamed.write_bytes(b"\xef\xbb\xbf\r\n" + text.replace("\n", "\r\n").encode())
    assert_close(run_nnferry(renamed, {"x": X}), {"y": X @ W})


def test_a_binary_graph_from_before_release_1(tmp_path):
    def message(name, operator, *inputs, **attributes):
        fields = [record(1, name), record(2, operator), *(record(3, each) for each in inputs)]
        pairs = [record(1, key.encode()) + record(2, value) for key, value in attributes.items()]
        return record(1, b"".join(fields + [record(5, pair) for pair in pairs]))

    shape = record(2, record(1, 3)) + record(2, record(1, 4))
    model = tmp_path / "tensorflowjs_model.pb"
    model.write_bytes(
        message(b"x", b"Placeholder", dtype=record(6, 1))
        + message(b"w", b"Const", value=record(8, record(1, 1) + record(2, shape)))
        + message(b"y", b"MatMul", b"x", b"w")
    )
    usual = write_model(tmp_path, GRAPH, {"w": W})
    assert "weights_manifest.json" in refused(model, "--shape=2,3")
    usual.rename(tmp_path / "weights_manifest.json").write_text(
        json.dumps(
            [
                {
                    "paths": ["model.bin"],
                    "weights": [{"name": "w", "shape": [3, 4], "dtype": "float32"}],
                }
            ]
        )
    )
    assert_close(run_nnferry(model, {"x": X}), {"y": X @ W})


# Weights.


def test_strings_and_complex_numbers_among_the_weights(tmp_path):
    z = (W[0, :3] + 1j * W[1, :3]).astype(np.complex64)
    text = np.frombuffer(struct.pack("<I3sI", 3, b"abc", 0), np.uint8)
    nodes = [placeholder("x", 2, 3), constant("s", 2, dtype="DT_STRING")]
    nodes += [constant("z", 3, dtype="DT_COMPLEX64"), node("i", "Imag", "z")]
    model = write_model(tmp_path, [*nodes, node("y", "Mul", "x", "i")], {"s": text, "z": z})
    edited(model, lambda file: entries(file)[0].update(shape=[2], dtype="string"))
    assert_close(run_nnferry(model, {"x": X}), {"y": X * z.imag})


def test_quantized_integers_are_rounded(tmp_path):
    nodes = [placeholder("x", 2, 3), constant("order", 2, dtype="DT_INT64")]
    nodes += [node("y", "Transpose", "x", "order")]
    model = write_model(tmp_path, nodes, {"order": np.uint8([255, 0])})
    levels = {"dtype": "uint8", "min": 0, "scale": 0.0039}
    edited(model, lambda file: entries(file)[0].update(dtype="int32", quantization=levels))
    assert_close(run_nnferry(model, {"x": X}), {"y": X.T})


@pytest.mark.parametrize("name", ["keras3-h5", "js-recurrent"])
def test_the_order_of_the_manifest_does_not_matter(name, tmp_path):
    """But for stacked cells, which only their order tells apart."""
    model, inputs, wanted = stored(name, tmp_path)
    file = read_json(model)
    (group,) = file["weightsManifest"]
    numbers = np.fromfile(model.parent / group["paths"][0], np.float32)
    ends = np.cumsum([np.prod(entry["shape"], dtype=int) for entry in entries(file)])
    pairs = zip(entries(file), np.split(numbers, ends), strict=False)
    weights = {entry["name"]: array.reshape(entry["shape"]) for entry, array in pairs}
    stacked = [name for name in weights if name.startswith("rnn")]
    order = [name for name in reversed(weights) if name not in stacked] + stacked
    shuffled = write_model(tmp_path, file["modelTopology"], {name: weights[name] for name in order})
    assert_close(run_nnferry(shuffled, inputs), wanted)


def test_layers_of_the_same_name_in_two_models(tmp_path):
    models = [
        {"class_name": "Sequential", "config": {"name": name, "layers": [dense("d", 3)]}}
        for name in "ab"
    ]
    first, second = W[:, :3].copy(), W[:, 1:].copy()
    model = write_model(tmp_path, sequential(*models), {"b/d/kernel": second, "a/d/kernel": first})
    assert_close(run_nnferry(model, {"x": X}), [X @ first @ second])
    model = write_model(tmp_path, sequential(*models), {"d/kernel": first})
    assert "may belong to several layers" in refused(model)


def test_a_custom_layer_is_defined(tmp_path):
    custom = {"class_name": "Gain", "config": {"name": "y", "factor": 3}}
    model = write_model(tmp_path, sequential(custom), {"y/gain": X[0]})
    assert "Gain" in refused(model)
    (tmp_path / "gain.nnf").write_text(
        "nnf 1 input x: float32 input factor: float32 input gain: float32 "
        "a = Multiply(x, factor) y = Multiply(a, gain) output y"
    )
    got = run_nnferry(model, {"x": X}, f"--define=Gain={tmp_path / 'gain.nnf'}")
    assert_close(got, {"y": X * 3 * X[0]})


# Refusals.


def with_paths(*paths):
    return lambda file: file["weightsManifest"][0].update(paths=paths)


def with_entry(**changes):
    return lambda file: entries(file)[0].update(changes)


def with_product(*more, **attributes):
    product = node("y", "_FusedMatMul", "x", "w", *more, **attributes)
    return lambda file: file["modelTopology"].update(node=[*GRAPH[:2], product])


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (with_paths("other.bin"), "'other.bin', which is not beside it"),
        (with_paths("https://example.org/model.bin"), "Download them"),
        (with_paths("model.bin", "model.bin"), "lists 'model.bin' twice"),
        (with_paths(), "the weights end within 'w'"),
        (with_entry(shape=[3, 5]), "'model.bin' or a file before it is cut short"),
        (with_entry(shape=[3, 3]), "holds more than the manifest lists"),
        (with_entry(shape=[-3, 4]), "-3"),
        (with_entry(name="v"), "the manifest of weights lacks 'w'"),
        (with_entry(dtype="float64"), "weight 'w' has the type float64"),
        (with_entry(quantization={"dtype": "int4"}), "weight 'w' has the type int4"),
        (with_entry(shape=[48], quantization={"dtype": "uint8"}), "is missing from 'quantization'"),
        (lambda file: file.pop("weightsManifest"), "the manifest of weights lacks 'w'"),
        (with_product(fused_ops={"list": {"s": ["QWJz"]}}), "fused with Abs"),
        (with_product(fused_ops={"list": {"s": ["Q Jz"]}}), "should be base64"),
        (with_product("w"), "it has 3 inputs"),
        (with_product(T={"type": "DT_NEW"}), "unknown value 'DT_NEW'"),
        (with_product(mystery={"i": "1"}), "attribute 'mystery'"),
    ],
)
def test_a_faulty_graph_model(edit, cause, tmp_path):
    assert cause in refused(edited(write_model(tmp_path, GRAPH, {"w": W}), edit))


CROP = {"class_name": "CenterCrop", "config": {"name": "y", "height": 1, "width": 1}}


@pytest.mark.parametrize(
    ("layer", "weights", "cause"),
    [
        (dense("y"), {}, "weight 'kernel' is missing"),
        (dense("y"), {"y/kernel": W.T}, "has the shape [4, 3]"),
        (dense("y"), {"y/kernel": W, "y/bias": W[0]}, "'y/bias' that it doesn't take"),
        (CROP, {}, "crop differently"),
    ],
)
def test_a_faulty_layers_model(layer, weights, cause, tmp_path):
    assert cause in refused(write_model(tmp_path, sequential(layer), weights))
