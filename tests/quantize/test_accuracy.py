"""Refinements, hazards and the search for layers to spare: each on a model that needs it."""

import numpy as np
import pytest

from support.corpus import model_of, reference
from support.onnx_models import OnnxGraph
from support.program import convert
from support.quantizing import only_output, quantize, snr

PLAIN = ("--no-equalize", "--no-bias-correction")


def normal(graph, *shape):
    return graph.random.standard_normal(shape, np.float32)


def snr_of(source, result, feeds):
    return snr(only_output(result, feeds), only_output(source, feeds))


def test_equalizing_rescues_quiet_channels(tmp_path):
    graph = OnnxGraph()
    loudness = np.geomspace(0.03, 1, 16, dtype=np.float32).reshape(16, 1, 1, 1)
    x = graph.Relu(graph.Conv(graph.input(1, 4, 12, 10), normal(graph, 16, 4, 1, 1) * loudness))
    x = graph.Conv(x, normal(graph, 16, 1, 3, 3) / loudness, group=16)
    source, samples = graph.save(tmp_path / "float.onnx", x), {"x": normal(graph, 32, 4, 12, 10)}
    plain, equalized = tmp_path / "plain.tflite", tmp_path / "equalized.tflite"
    assert not quantize(source, plain, "int8", samples, *PLAIN)["quantization"]["equalized"]
    assert quantize(source, equalized, "int8", samples)["quantization"]["equalized"]
    assert snr_of(source, equalized, graph.feeds) > snr_of(source, plain, graph.feeds) + 6


def test_equalizing_leaves_room_for_louder_data(tmp_path):
    graph = OnnxGraph()
    loudness = np.geomspace(0.1, 1, 8, dtype=np.float32).reshape(8, 1, 1)
    x = graph.input(value=normal(graph, 1, 8, 12, 10) * np.sqrt(loudness))
    y = graph.Relu(graph.Conv(x, loudness[:, None], group=8))
    y = graph.Conv(y, normal(graph, 8, 1, 3, 3) / loudness[:, None], group=8)
    source, result = graph.save(tmp_path / "float.onnx", y), tmp_path / "m.tflite"
    samples = {"x": normal(graph, 32, 8, 12, 10) * loudness}
    assert quantize(source, result, "int8", samples)["quantization"]["equalized"]
    assert snr_of(source, result, graph.feeds) > 30


def test_biases_make_up_for_rounded_weights(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=normal(graph, 1, 64) + 5)
    source = graph.save(tmp_path / "float.onnx", graph.Gemm(x, graph.weight(80, 64), transB=1))
    samples = {"x": normal(graph, 100, 64) + 5}
    plain, corrected = tmp_path / "plain.onnx", tmp_path / "corrected.onnx"
    quantize(source, plain, "int4-weights", samples, "--no-bias-correction")
    quantize(source, corrected, "int4-weights", samples)
    assert snr_of(source, corrected, graph.feeds) > snr_of(source, plain, graph.feeds) + 10


@pytest.mark.parametrize("method", ["percentile", "least-squares"])
def test_a_long_tail_is_cut_off(method, tmp_path):
    graph = OnnxGraph()
    source = graph.save(tmp_path / "float.onnx", graph.Add(graph.input(1, 50000), 0.001))
    samples = {"x": graph.random.laplace(size=(40, 50000)).astype(np.float32)}
    samples["x"][0, 0] = 40
    steps = {}
    for ranges in ("min-max", method):
        flags = ("--ranges", ranges, "--io-type", "int8")
        said = quantize(source, tmp_path / "m.tflite", "int8", samples, *flags)
        steps[ranges] = said["outputs"][0]["scale"]
    assert steps["min-max"] == pytest.approx(np.ptp(samples["x"]) / 255, rel=1e-3)
    assert 15 / 255 < steps[method] < 0.65 * steps["min-max"]


def test_a_nearly_dead_layer_still_runs(tmp_path):
    graph = OnnxGraph()
    weights = -np.abs(normal(graph, 8, 4, 1, 1))
    weights[0] = 1e-9
    x = graph.input(value=np.abs(normal(graph, 1, 4, 5, 5)))
    source = graph.save(tmp_path / "float.onnx", graph.Relu(graph.Conv(x, weights)))
    quantize(source, tmp_path / "m.tflite", "int8", graph.feeds, *PLAIN, "--min-snr", 0)
    assert np.abs(only_output(tmp_path / "m.tflite", graph.feeds)).max() < 1e-6


@pytest.mark.parametrize("ending", ["tflite", "onnx", "c"])
def test_scores_that_are_joined_to_boxes_keep_two_digits(ending, tmp_path):
    graph = OnnxGraph()
    x = graph.Relu(graph.Conv(graph.input(1, 3, 13, 13), graph.weight(16, 3, 1, 1)))
    boxes = graph.Mul(graph.Sigmoid(graph.Conv(x, graph.weight(4, 16, 1, 1))), 416.0)
    scores = graph.Sigmoid(graph.Conv(x, graph.weight(5, 16, 1, 1)))
    head = graph.Reshape(graph.Concat(boxes, scores, axis=1, name="head"), [1, 9, 169])
    source = graph.save(tmp_path / "float.onnx", graph.Transpose(head, perm=[0, 2, 1]))
    samples = {"x": graph.random.uniform(-1, 1, (16, 3, 13, 13)).astype(np.float32)}
    feeds = {"x": graph.random.uniform(-1, 1, (1, 3, 13, 13)).astype(np.float32)}
    result = tmp_path / f"m.{ending}"
    assert "'head' joins" in " ".join(quantize(source, result, "int8", samples)["notices"])
    error = np.abs(only_output(result, feeds) - only_output(source, feeds))
    assert error[..., 4:].max() < 0.01
    assert error[..., :4].max() < 0.015 * 416
    refused = quantize(source, result, "int8", samples, "--io-type", "int8", status=1)
    assert "--output" in refused["error"]


@pytest.mark.parametrize(
    ("mode", "ending", "least"),
    [("fp16", "onnx", 55), ("fp16", "tflite", 55), ("int8", "tflite", 30), ("int8", "onnx", 30)],
)
def test_masked_attention_stays_finite(mode, ending, least, tmp_path):
    inputs, wanted = reference("traps/masked-attention")
    samples = {name: array[None] for name, array in inputs.items()} if mode == "int8" else None
    result = tmp_path / f"m.{ending}"
    said = quantize(model_of("traps/masked-attention"), result, mode, samples)
    assert "masks were reduced" in " ".join(said["notices"])
    assert snr(only_output(result, inputs), *wanted.values()) > least
    if mode == "fp16":
        assert snr(computed_in_half(result, inputs), *wanted.values()) > 45


def computed_in_half(path, feeds):
    """As a GPU would: ONNX's reference evaluator rounds every result, which the runtimes don't."""
    import onnx
    from onnx.reference import ReferenceEvaluator

    half = onnx.TensorProto.FLOAT16
    if path.suffix == ".onnx":
        return ReferenceEvaluator(str(path)).run(None, feeds)[0]
    model = onnx.load(convert(path, path.with_name("all.onnx"), "--opset", 13))
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            narrow = onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(narrow, tensor.name))
    for node in model.graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT:
            node.attribute[0].i = half
    feeds = {name: x.astype(np.float16) if x.dtype.kind == "f" else x for name, x in feeds.items()}
    return ReferenceEvaluator(model).run(None, feeds)[0]


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_a_norm_of_large_numbers_survives_float16(ending, tmp_path):
    graph = OnnxGraph(opset=23)
    x = graph.input(value=600 * normal(graph, 2, 96))
    source = graph.save(tmp_path / "float.onnx", graph.RMSNormalization(x, graph.weight(96)))
    result = tmp_path / f"m.{ending}"
    assert "norms such as" in " ".join(quantize(source, result, "fp16", graph.feeds)["notices"])
    assert snr(computed_in_half(result, graph.feeds), only_output(source, graph.feeds)) > 50


def test_a_constant_beyond_float16_keeps_its_layers_in_float32(tmp_path):
    graph = OnnxGraph()
    x = graph.Mul(graph.Relu(graph.input(2, 80)), 1e6 * normal(graph, 80), name="huge")
    source = graph.save(tmp_path / "float.onnx", graph.Sqrt(graph.Abs(x)))
    assert "huge" in " ".join(quantize(source, tmp_path / "m.onnx", "fp16", None)["notices"])
    assert (
        snr(computed_in_half(tmp_path / "m.onnx", graph.feeds), only_output(source, graph.feeds))
        > 55
    )


def test_the_one_bad_layer_is_named_and_spared(tmp_path):
    graph = OnnxGraph()
    quiet = normal(graph, 32, 32) / 6
    quiet[0] = 0  # the first feature is always zero, so its huge weights only coarsen the steps
    spoilt = normal(graph, 32, 32) / 6
    spoilt[:, 0] = 100
    x = graph.input(1, 32)
    for name, weights in {"a": quiet, "spoilt": spoilt, "c": quiet.T.copy()}.items():
        x = graph.Tanh(graph.Gemm(x, weights, transB=1, name=name))
    source, samples = graph.save(tmp_path / "float.onnx", x), {"x": normal(graph, 30, 32)}
    result = tmp_path / "m.onnx"
    assert quantize(source, result, "int8-weights", samples)["quantization"]["spared"] == ["spoilt"]
    cost = quantize(source, result, "int8-weights", samples, "--min-snr", -9)["quantization"]
    assert cost["worst_layers"][0]["name"] == "spoilt"
    assert cost["outputs"][0]["snr"] < 10
    assert cost["outputs"][0]["top1_agreement"] < 0.7
    for mode in ("int8-weights", "int8"):
        flags = ("--min-snr", 28, "--no-bias-correction")
        cost = quantize(source, result, mode, samples, *flags)["quantization"]
        assert cost["spared"] == ["spoilt"]
        assert cost["outputs"][0]["top1_agreement"] > 0.85
        assert snr_of(source, result, graph.feeds) > 30
    result.unlink()
    assert (
        "--min-snr" in quantize(source, result, "int8", samples, "--min-snr", 90, status=3)["error"]
    )
    assert not result.exists()
