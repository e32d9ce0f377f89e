"""What is no activation stays float, and a ruined model is not written."""

import numpy as np
import onnx
import pytest

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, report
from support.quantizing import only_output, quantize, snr
from support.runtimes import run_onnx


def samples_of(graph, count=8):
    return {
        name: graph.random.normal(size=(count, *x.shape)).astype(np.float32)
        for name, x in graph.feeds.items()
    }


def test_a_guard_does_not_vanish_in_float16(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=np.array([[0, 0], [3, 4]], np.float32))
    source = graph.save(
        tmp_path / "s.onnx", graph.Div(x, graph.Clip(graph.ReduceL2(x, [1]), 1e-12))
    )
    quantize(source, tmp_path / "m.onnx", "fp16", None)
    assert_close(
        only_output(tmp_path / "m.onnx", graph.feeds),
        np.array([[0, 0], [0.6, 0.8]], np.float32),
        1e-3,
    )


def test_an_index_keeps_its_digits_in_float16(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=np.eye(1, 4096, 4095, np.float32))
    column = graph.Mod(graph.Cast(graph.ArgMax(x, axis=1), to=1), 64.0, fmod=1)
    quantize(graph.save(tmp_path / "s.onnx", column), tmp_path / "m.onnx", "fp16", None)
    assert only_output(tmp_path / "m.onnx", graph.feeds).item() == 63


@pytest.mark.parametrize("ending", ["tflite", "onnx"])
def test_positions_and_sums_outgrow_the_calibrated_length(ending, tmp_path):
    graph = OnnxGraph()
    x = graph.input(1, "n", 4, value=np.zeros((1, 10, 4), np.float32))
    positions = graph.Cast(graph.Range(0, graph.Gather(graph.Shape(x), 1), 1), to=1)
    angles = graph.Mul(graph.Unsqueeze(positions, [1]), [1.0, 0.3, 0.1, 0.03])
    y = graph.Mul(graph.MatMul(x, graph.weight(4, 4)), graph.Cos(angles))
    mean = graph.Div(graph.ReduceSum(graph.Abs(y), [1]), graph.ReduceMax(positions))
    source, target = graph.save(tmp_path / "s.onnx", graph.Add(y, mean)), tmp_path / f"m.{ending}"
    quantize(source, target, "int8", samples_of(graph, 32))
    longer = {"x": graph.random.uniform(-1.5, 1.5, (1, 300, 4)).astype(np.float32)}
    assert snr(only_output(target, longer), only_output(source, longer)) > 25


@pytest.mark.parametrize("mode", ["int8", "int16"])
def test_our_own_sampling_arithmetic_stays_float(mode, tmp_path):
    graph = OnnxGraph()
    x = graph.input(1, 2, 24, 24)
    grid = graph.random.uniform(-1, 1, (1, 24, 24, 2)).astype(np.float32)
    flow = graph.Transpose(graph.Conv(x, graph.weight(2, 2, 1, 1)), perm=[0, 2, 3, 1])
    y = graph.GridSample(
        graph.Conv(x, graph.weight(3, 2, 1, 1)), graph.Add(graph.Mul(flow, 0.01), grid)
    )
    source, target = graph.save(tmp_path / "s.onnx", y), tmp_path / "m.tflite"
    quantize(source, target, mode, samples_of(graph))
    assert snr(only_output(target, graph.feeds), only_output(source, graph.feeds)) > 25


def small_difference(path):
    graph = OnnxGraph()
    x, weights = graph.input(1, 16), graph.random.normal(size=(16, 8)).astype(np.float32)
    twin = weights + np.float32(1e-3) * graph.random.normal(size=(16, 8)).astype(np.float32)
    y = graph.Sub(graph.MatMul(x, weights), graph.MatMul(x, twin))
    return graph, graph.save(path, y, graph.MatMul(x, graph.weight(16, 8)))


def test_a_ruined_output_gets_layers_spared(tmp_path):
    graph, source = small_difference(tmp_path / "s.onnx")
    result = quantize(source, tmp_path / "m.tflite", "int8", samples_of(graph))["quantization"]
    assert result["spared"]
    assert min(output["snr"] for output in result["outputs"]) >= 10


def test_with_an_integer_interface_it_is_refused_until_a_figure_is_given(tmp_path):
    graph, source = small_difference(tmp_path / "s.onnx")
    words = source, tmp_path / "m.tflite", "int8", samples_of(graph), "--io-type", "int8"
    assert "--min-snr" in quantize(*words, status=3)["error"]
    assert not (tmp_path / "m.tflite").exists()
    assert not quantize(*words, "--min-snr", -40)["quantization"]["spared"]


@pytest.mark.parametrize("route", ["onnx", "tflite"])
def test_int8_onnx_loads_and_cannot_saturate(route, tmp_path):
    """Without VNNI, pairs of uint8 times int8 are added in 16 bits."""
    graph = OnnxGraph()
    y = graph.Add(graph.MatMul(graph.input(1, 5, 16), graph.weight(16, 8)), graph.weight(8))
    source, first = graph.save(tmp_path / "s.onnx", y), tmp_path / f"first.{route}"
    quantize(source, first, "int8", samples_of(graph, 32))
    result = convert(first, tmp_path / "m.onnx")
    for tensor in onnx.load(result).graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        assert array.dtype != np.int8 or np.abs(array.astype(int)).max() <= 64
    (got,) = run_onnx(result, graph.feeds, optimized=True).values()
    assert snr(got, only_output(source, graph.feeds)) > 25


@pytest.mark.parametrize("ending", ["tflite", "onnx"])
def test_attention_weights_shrink_with_the_length(ending, tmp_path):
    graph = OnnxGraph()
    x = graph.input(1, "n", 8, value=np.zeros((1, 12, 8), np.float32))
    q, k, v = (graph.MatMul(x, graph.weight(8, 8)) for _ in "qkv")
    scores = graph.Mul(graph.MatMul(q, graph.Transpose(k, perm=[0, 2, 1])), 0.3)
    y = graph.MatMul(graph.Softmax(scores), graph.Add(v, 1.0))
    source, target = graph.save(tmp_path / "s.onnx", y), tmp_path / f"m.{ending}"
    quantize(source, target, "int8", samples_of(graph, 32))
    longer = {"x": graph.random.normal(size=(1, 1000, 8)).astype(np.float32)}
    assert snr(only_output(target, longer), only_output(source, longer)) > 25


def test_layers_are_compared_with_their_equalisation_undone(tmp_path):
    graph = OnnxGraph()
    gains = np.logspace(0, -1.5, 8, dtype=np.float32)
    first = graph.random.normal(size=(8, 3, 3, 3)).astype(np.float32) * gains[:, None, None, None]
    second = graph.random.normal(size=(4, 8, 1, 1)).astype(np.float32) / gains[:, None, None]
    y = graph.Conv(graph.Relu(graph.Conv(graph.input(1, 3, 12, 12), first)), second)
    source, target = graph.save(tmp_path / "s.onnx", y), tmp_path / "m.tflite"
    assert quantize(source, target, "int8", samples_of(graph))["quantization"]["equalized"]
    layers = report("verify", source, target, "--layers", "--tolerance", 0.05)["verification"][
        "layers"
    ]
    assert len(layers) > 1
    assert max(layer["error"] for layer in layers) < 0.05
