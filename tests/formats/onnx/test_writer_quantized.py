"""Quantized models between ONNX and TFLite, and --dequantize."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.corpus import description, model_of, reference
from support.measure import assert_close, error
from support.onnx_models import OnnxGraph
from support.onnx_quantizer import assert_integer_only, float_operators, quantize
from support.program import convert
from support.runtimes import load_tflite, onnx_operators, run_onnx, run_tflite, tflite_operators

SCHEMES = [
    ("QDQ", "QInt8", "QInt8", {"per_channel": True}),
    ("QDQ", "QInt8", "QInt8", {"extra_options": {"ActivationSymmetric": True}}),
    ("QDQ", "QUInt8", "QInt8", {"per_channel": True}),
    ("QDQ", "QUInt8", "QUInt8", {}),
    ("QOperator", "QUInt8", "QInt8", {"per_channel": True}),
    ("QOperator", "QUInt8", "QUInt8", {}),
    ("QOperator", "QInt8", "QInt8", {}),
]


def small_network(path):
    graph = OnnxGraph()
    x = graph.input(1, 3, 12, 10)
    y = graph.Relu(graph.Conv(x, graph.weight(8, 3, 3, 3), graph.weight(8), pads=[1, 1, 1, 1]))
    y = graph.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    z = graph.Conv(y, graph.weight(8, 1, 3, 3), graph.weight(8), group=8, pads=[1, 1, 1, 1])
    z = graph.Add(y, graph.Conv(graph.Clip(z, 0.0, 6.0), graph.weight(8, 8, 1, 1)))
    z = graph.Concat(graph.Mul(z, graph.Sigmoid(z)), y, axis=1)
    z = graph.Flatten(graph.GlobalAveragePool(z))
    graph.save(path, graph.Gemm(z, graph.weight(20, 16), graph.weight(20), transB=1))
    return graph.feeds


def tflite_scales(path):
    details = load_tflite(path, reference_kernels=True).get_tensor_details()
    return {scale for tensor in details for scale in tensor["quantization_parameters"]["scales"]}


def onnx_scales(path):
    graph = onnx.load(path).graph
    names = {node.input[1] for node in graph.node if node.op_type.endswith("uantizeLinear")}
    arrays = [numpy_helper.to_array(item) for item in graph.initializer if item.name in names]
    return {scale for array in arrays for scale in array.flat}


@pytest.mark.parametrize(("form", "activations", "weights", "options"), SCHEMES)
def test_what_onnx_runtime_quantized(form, activations, weights, options, tmp_path):
    feeds = small_network(exact := tmp_path / "float.onnx")
    source = quantize(exact, tmp_path / "q.onnx", [feeds], form, activations, weights, **options)
    (wanted,) = run_onnx(source, feeds).values()
    steps = 1 / 127  # of the output, as a part of its largest value

    integer = convert(source, tmp_path / "m.tflite")
    assert_integer_only(integer)
    assert onnx_scales(source) <= tflite_scales(integer)
    assert_close(run_tflite(integer, feeds), [wanted], 3 * steps)

    for start in (source, integer):
        back = convert(start, tmp_path / "m.onnx")
        onnx.checker.check_model(str(back), full_check=True)
        assert_close(run_onnx(back, feeds), [wanted], 3 * steps)

    real = convert(source, tmp_path / "real.onnx", "--dequantize")
    assert not onnx_scales(real)
    assert_close(run_onnx(real, feeds), [wanted], 3 * steps)


def round_to(graph, x, scale, zero_point):
    return graph.DequantizeLinear(graph.QuantizeLinear(x, scale, zero_point), scale, zero_point)


def test_float_bias_activation_and_movement_join(tmp_path):
    """As training with simulated quantization leaves them."""
    graph = OnnxGraph()
    x = round_to(graph, graph.input(1, 3, 6, 5), 0.03, np.int8(2))
    weights = round_to(graph, graph.weight(4, 3, 2, 2), 0.01, np.int8(0))
    y = graph.Clip(graph.Conv(x, weights, graph.weight(4)), 0.0, 6.0)
    y = round_to(graph, graph.Reshape(y, [1, 4, 20]), 0.06, np.int8(-20))
    y = round_to(graph, graph.Mul(y, -0.37), 0.02, np.int8(0))
    source = graph.save(tmp_path / "q.onnx", y)
    result = convert(source, tmp_path / "m.tflite")
    assert [name for name in float_operators(result) if name != "TRANSPOSE"] == [
        "QUANTIZE",
        "DEQUANTIZE",
    ]
    assert "RELU6" not in tflite_operators(result)
    got, wanted = run_tflite(result, graph.feeds)[y], run_onnx(source, graph.feeds)[y]
    assert np.abs(got - wanted).max() <= 0.021


def test_float_weights_are_not_quantized(tmp_path):
    graph = OnnxGraph()
    x = round_to(graph, graph.input(2, 8), 0.03, np.int8(0))
    y = round_to(graph, graph.MatMul(x, graph.weight(8, 5)), 0.03, np.int8(0))
    result = convert(graph.save(tmp_path / "q.onnx", y), tmp_path / "m.tflite")
    assert "FULLY_CONNECTED" in float_operators(result)


def test_dequantize_keeps_the_activation_that_a_range_implies(tmp_path):
    graph = OnnxGraph()
    y = round_to(graph, graph.Mul(graph.input(40), 5.0), 6 / 255, np.uint8(0))
    source = graph.save(tmp_path / "q.onnx", y)
    result = convert(source, tmp_path / "m.onnx", "--dequantize")
    assert onnx_operators(result) == ["Mul", "Clip"]
    assert_close(run_onnx(result, graph.feeds), [np.clip(5 * graph.feeds["x"], 0, 6)])


@pytest.mark.parametrize("case", ["tflite/mlperf-resnet8-int8", "tflite/mobilenet-v1-025-uint8"])
def test_quantized_tflite(case, tmp_path):
    source = model_of(case)
    there = convert(source, tmp_path / "m.onnx")
    np.testing.assert_allclose(
        *(sorted(found) for found in (onnx_scales(there), tflite_scales(source))), 1e-6
    )
    assert not {"Relu", "Clip"} & set(onnx_operators(there))
    back = convert(there, tmp_path / "m.tflite")
    assert not float_operators(back)
    assert Counter(tflite_operators(back))["CONV_2D"] == tflite_operators(source).count("CONV_2D")

    model = load_tflite(source)
    ((name, stored),), (wanted,) = reference(case)[0].items(), reference(case)[1].values()
    scale, zero_point = model.get_input_details()[0]["quantization"]
    reals = (scale * (stored.astype(np.float32) - zero_point)).astype(np.float32)
    (got,) = run_onnx(
        convert(source, tmp_path / "real.onnx", "--dequantize"), {name: reals}
    ).values()
    scale, zero_point = model.get_output_details()[0]["quantization"]
    assert got.dtype == np.float32
    assert error(got / scale + zero_point, wanted) <= description(case)["tolerance"]


def test_int16_with_zero_points_runs_in_litert(tmp_path):
    feeds = small_network(exact := tmp_path / "float.onnx")
    source = quantize(exact, tmp_path / "q.onnx", [feeds], "QDQ", "QInt16")
    result = convert(source, tmp_path / "m.tflite")
    assert_close(run_tflite(result, feeds), run_onnx(source, feeds), 3 / 32767)
