"""Recurrent layers in integers."""

import re

import numpy as np
import pytest

from support.generated_c import call
from support.onnx_models import OnnxGraph
from support.program import convert
from support.quantizing import quantize, runner, snr
from support.runtimes import run_onnx, run_tflite

CELLS = {
    "lstm": ("LSTM", 4, {}),
    "lstm-both-ways": ("LSTM", 4, {"direction": "bidirectional"}),
    "gru": ("GRU", 3, {"linear_before_reset": 1}),
    "gru-reset-first": ("GRU", 3, {"direction": "reverse"}),
}


def model_of(cell, folder, units=21):
    graph, (operator, gates, attributes) = OnnxGraph(), CELLS[cell]
    ways = 1 + (attributes.get("direction") == "bidirectional")
    shapes = [(gates * units, 18), (gates * units, units), (2 * gates * units,)]
    weights = [graph.random.normal(0, 0.2, (ways, *shape)).astype(np.float32) for shape in shapes]
    y = graph.add(operator, graph.input(6, 1, 18), *weights, hidden_size=units, **attributes)
    y = graph.Gemm(graph.Reshape(y, [6, -1]), graph.weight(16, ways * units), transB=1)
    samples = {"x": graph.random.standard_normal((32, 6, 1, 18), np.float32)}
    return graph.save(folder / "m.onnx", y), graph.feeds, samples


@pytest.mark.parametrize("mode", ["int8", "int16"])
@pytest.mark.parametrize("ending", ["c", "tflite"])
@pytest.mark.parametrize("cell", CELLS)
def test_the_layer_is_quantized(cell, ending, mode, tmp_path):
    model, inputs, samples = model_of(cell, tmp_path)
    result = tmp_path / f"m.{ending}"
    said = quantize(model, result, mode, samples)["quantization"]
    if (ending, mode) == ("c", "int16"):  # the layer stays whole, over weights of 8 bits
        assert said["weight_bytes"] < 0.5 * said["weight_bytes_before"]
    else:
        assert said["float_layers"] == []
    (got,), (wanted,) = runner(result)(inputs).values(), run_onnx(model, inputs).values()
    assert snr(got, wanted) > {"int8": 25, "int16": 35}[mode]


@pytest.mark.parametrize("cell", CELLS)
def test_int8_code_links_no_floats(cell, tmp_path):
    model, _, samples = model_of(cell, tmp_path)
    quantize(model, tmp_path / "m.c", "int8", samples, "--io-type", "int8", "--cpu", "cortex-m0")
    call("arm-none-eabi-gcc", "-mcpu=cortex-m0", "-O2", "-c", "m.c", folder=tmp_path)
    for name in re.findall(r"U (\S+)", call("arm-none-eabi-nm", tmp_path / "m.o")):
        assert re.fullmatch(r"mem\w+|__aeabi_(u?idiv\w*|lmul|l[al]s[lr])", name)


def test_the_code_of_a_quantized_file_is_exact(tmp_path):
    model, _, samples = model_of("lstm", tmp_path)
    quantize(model, tmp_path / "m.tflite", "int8", samples, "--io-type", "int8")
    inputs = {"x": np.random.default_rng(0).integers(-90, 90, (6, 1, 18), np.int8)}
    (wanted,) = run_tflite(tmp_path / "m.tflite", inputs, reference_kernels=True).values()
    (got,) = runner(convert(tmp_path / "m.tflite", tmp_path / "m.c"))(inputs).values()
    np.testing.assert_array_equal(got, wanted)


def test_steps_that_are_spelled_out_share_their_weights(tmp_path):
    graph = OnnxGraph()
    weights = [graph.random.normal(0, 0.1, (1, 96, 96)).astype(np.float32) for _ in range(2)]
    model = graph.save(
        tmp_path / "m.onnx", graph.RNN(graph.input(12, 1, 96), *weights, hidden_size=96)
    )
    samples = {"x": graph.random.standard_normal((8, 12, 1, 96), np.float32)}
    said = quantize(model, tmp_path / "m.c", "int8", samples, "--cpu", "cortex-m4")["quantization"]
    assert said["weight_bytes"] < 0.5 * said["weight_bytes_before"]
