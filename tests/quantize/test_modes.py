"""Every mode in every target, judged by the target's own runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from support.onnx_models import OnnxGraph
from support.onnx_quantizer import float_operators
from support.program import convert, refusal, report
from support.quantizing import only_output, quantize, runner, snr
from support.runtimes import run_file, run_onnx, tflite_operators


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """A model, its samples, a further input, and its output for that."""
    graph = OnnxGraph()
    weight = graph.weight
    x = graph.input(1, 6, 9, 8, name="image")
    x = graph.Relu(graph.Conv(x, weight(32, 6, 3, 2), weight(32), strides=[2, 1], name="first"))
    y = graph.Conv(x, weight(32, 1, 3, 3), weight(32), group=32, pads=[1, 1, 1, 1])
    y = graph.Conv(graph.Clip(y, 0.0, 6.0), weight(32, 32, 1, 1))
    x = graph.MaxPool(graph.Add(x, y), kernel_shape=[2, 2], strides=[2, 2])
    x = graph.ConvTranspose(x, weight(32, 8, 2, 2), weight(8), strides=[2, 2])
    x = graph.Tanh(graph.Gemm(graph.Flatten(x), weight(96, 192), weight(96), transB=1))
    x = graph.Gemm(x, weight(200, 96), weight(200), transB=1, name="last")
    path = graph.save(tmp_path_factory.mktemp("network") / "float.onnx", x)
    samples = {"image": graph.random.standard_normal((24, 6, 9, 8), np.float32)}
    return path, samples, graph.feeds, only_output(path, graph.feeds)


# The least signal-to-noise ratio, and the largest share of the float file's size.
MODES = {
    ("fp16",): (55, 0.56),
    ("int8-weights",): (35, 0.38),
    ("int4-weights",): (13, 0.28),
    ("int4-weights", "--block-size", "0"): (13, 0.26),
    ("int8",): (27, 0.4),
    ("int16",): (35, 0.42),
}


@pytest.mark.parametrize("ending", ["tflite", "onnx", "c"])
@pytest.mark.parametrize("words", MODES, ids=" ".join)
def test_a_mode_is_small_and_costs_what_it_reports(words, ending, network, tmp_path):
    source, samples, feeds, wanted = network
    result, (least, share) = tmp_path / f"m.{ending}", MODES[words]
    said = quantize(source, result, words[0], samples, *words[1:])
    assert said["verification"]["status"] in ("passed", "rounding")
    run = runner(result)
    assert snr(*run(feeds).values(), wanted) > least
    rows = [{"image": image[None]} for image in samples["image"]]
    found = snr(
        [[*run(row).values()] for row in rows], [[only_output(source, row)] for row in rows]
    )
    # ONNX Runtime's processor kernels compute float16 layers in float32.
    slack = 10 if (words[0], ending) == ("fp16", "onnx") else 1
    assert found == pytest.approx(said["quantization"]["outputs"][0]["snr"], abs=slack)
    if ending == "c":
        quantize(source, result, words[0], samples, *words[1:], "--weights-file", "--no-verify")
        result = result.with_suffix(".bin")
    assert result.stat().st_size < share * source.stat().st_size


@pytest.mark.parametrize("mode", ["fp16", "int8-weights", "int4-weights", "int8", "int16"])
def test_circle_gives_what_tflite_does(mode, network, tmp_path):
    source, samples, feeds, wanted = network
    quantize(source, tmp_path / "m.circle", mode, samples)
    assert snr(only_output(tmp_path / "m.circle", feeds), wanted) > MODES[mode,][0]


@pytest.mark.parametrize("element", ["int8", "uint8"])
def test_an_integer_interface_leaves_no_float(element, network, tmp_path):
    source, samples, feeds, wanted = network
    for result in (tmp_path / "m.tflite", tmp_path / "m.onnx", tmp_path / "m.c"):
        said = quantize(source, result, "int8", samples, "--io-type", element)
        (given,), (made,) = said["inputs"], said["outputs"]
        assert (given["name"], given["dtype"], made["dtype"]) == ("image", element, element)
        limits = np.iinfo(element)
        stored = np.rint(feeds["image"] / given["scale"]) + given["zero_point"]
        got = only_output(result, {"image": stored.clip(limits.min, limits.max).astype(element)})
        assert snr((got.astype(float) - made["zero_point"]) * made["scale"], wanted) > 27
    assert float_operators(tmp_path / "m.tflite") == []


def test_a_quantized_model_changes_its_interface_without_new_rounding(network, tmp_path):
    source, samples, feeds, _ = network
    first, second = tmp_path / "first.tflite", tmp_path / "second.tflite"
    quantize(source, first, "int8", samples)
    convert(first, second, "--io-type", "int8")
    assert float_operators(second) == []
    third = convert(second, tmp_path / "third.tflite", "--io-type", "float")
    np.testing.assert_array_equal(only_output(third, feeds), only_output(first, feeds))
    assert "--dequantize" in refusal(first, tmp_path / "again.tflite", "--quantize", "fp16")
    assert "--quantize int8" in refusal(source, tmp_path / "again.tflite", "--io-type", "int8")


def test_samples_keep_the_layout_of_the_source(network, tmp_path):
    source, samples, feeds, wanted = network
    quantize(source, tmp_path / "m.tflite", "int8", samples, "--io-layout", "nhwc")
    got = only_output(tmp_path / "m.tflite", {"image": feeds["image"].transpose(0, 2, 3, 1)})
    assert snr(got, wanted) > 27


def test_onnx_runtime_fuses_every_convolution_in_its_precise_mode(network, tmp_path):
    source, samples, _, _ = network
    quantize(source, tmp_path / "m.onnx", "int8", samples)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.add_session_config_entry("session.x64quantprecision", "1")
    onnxruntime.InferenceSession(str(tmp_path / "m.onnx"), options)
    operators = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert operators.count("QLinearConv") == 3


def test_a_kept_layer_stays_float(network, tmp_path):
    source, samples, _, _ = network
    said = quantize(source, tmp_path / "m.tflite", "int8", samples, "--keep-float", "first")
    assert "first" in said["quantization"]["float_layers"]
    assert float_operators(tmp_path / "m.tflite").count("CONV_2D") == 1
    flags = ("--quantize", "fp16", "--keep-float", "frist")
    assert "first" in refusal(source, tmp_path / "n.tflite", *flags, status=2)


def test_a_table_is_looked_up_before_it_is_widened(tmp_path):
    graph = OnnxGraph()
    rows = graph.random.standard_normal((500, 48), np.float32)
    rows *= np.geomspace(0.01, 10, 500, dtype=np.float32)[:, None]
    tokens = graph.input("n", value=np.array([3, 17, 0, 9]))
    source = graph.save(tmp_path / "float.onnx", graph.Gather(rows, tokens))
    for result in (tmp_path / "m.tflite", tmp_path / "m.onnx"):
        quantize(source, result, "int8-weights", None)
        assert result.stat().st_size < 0.3 * rows.nbytes
        assert snr(only_output(result, graph.feeds), rows[graph.feeds["x"]]) > 40
    assert "DEQUANTIZE" not in tflite_operators(tmp_path / "m.tflite")


def test_free_sizes_and_the_order_of_the_interface_survive(tmp_path):
    graph = OnnxGraph()
    b, a = (graph.input("n", 20, name=name, value=np.ones((3, 20), np.float32)) for name in "ba")
    y = graph.MatMul(graph.Sub(b, graph.Relu(a)), graph.weight(20, 30))
    source = graph.save(tmp_path / "float.onnx", graph.Sigmoid(y), y)
    samples = {name: graph.random.standard_normal((50, 20), np.float32) for name in "ab"}
    feeds = {name: samples[name][:7] for name in "ba"}
    wanted = run_onnx(source, feeds)
    for result in (tmp_path / "m.tflite", tmp_path / "m.onnx"):
        quantize(source, result, "int8", samples)
        got = run_file(result, feeds)
        assert list(got) == list(wanted)
        assert min(snr(got[name], wanted[name]) for name in got) > 30


def test_blocks_stay_integers_in_tflite(network, tmp_path):
    source, _, feeds, _ = network
    blocks, result = tmp_path / "blocks.onnx", tmp_path / "m.tflite"
    quantize(source, blocks, "int4-weights", None)
    assert not report("convert", blocks, "-o", result)["notices"]
    assert result.stat().st_size < 0.4 * source.stat().st_size
    assert snr(only_output(result, feeds), only_output(blocks, feeds)) > 80
    quantize(blocks, result, "int4-weights", None)
    assert result.stat().st_size < 0.28 * source.stat().st_size
    assert snr(only_output(result, feeds), only_output(blocks, feeds)) > 20


@pytest.mark.parametrize(
    ("target", "flags", "status", "words"),
    [
        ("m.tflite", "--quantize int8", 2, "--calibrate"),
        ("m.tflite", "--quantize int3", 2, "int4-weights"),
        ("m.tflite", "--min-snr 20", 2, "needs --quantize"),
        ("m.tflite", "--quantize fp16 --io-type int8", 2, "needs --quantize int8"),
        ("m.tflite", "--quantize int4-weights --block-size 48", 2, "multiple of 32"),
        ("m.prototxt", "--quantize fp16", 2, "float weights"),
        ("m.onnx", "--quantize int4-weights --opset 17", 2, "--opset 21"),
        ("m.circle", "--quantize int4-weights --block-size 32", 1, "blocks"),
    ],
)
def test_what_cannot_be_done_is_refused(target, flags, status, words, network, tmp_path):
    assert words in refusal(network[0], tmp_path / target, *flags.split(), status=status)
