"""Core ML without coremltools: the corpus, the interface, and damaged packages."""

import numpy as np
import pytest

from support.corpus import model_of, scoreboard
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, refusal, run_nnferry
from support.runtimes import assert_converts, run_file, run_onnx


def test_corpus_cases_survive_the_round_trip():
    scoreboard("coreml", "traps", "caffe-text/Input_001", "tflite/mlperf-kws-int8")


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_classifier_reads_a_seven(tmp_path, ending):
    image = np.zeros((1, 28, 28), np.uint8)
    image[0, 6:9, 7:21] = 255
    for row in range(9, 24):
        image[0, row, 22 - row // 2 : 25 - row // 2] = 255
    model = convert(model_of("coreml/mnist"), tmp_path / f"m.{ending}")
    assert run_file(model, {"image": image})["classLabel"].tolist() == [7]


def test_interface_is_restored(tmp_path):
    graph = OnnxGraph()
    x = graph.input("n", 3, name="in/put:0", value=np.arange(12).reshape(4, 3))
    limit = graph.input(name="tensor", value=np.array(4))
    source = graph.save(tmp_path / "m.onnx", graph.Greater(x, limit), graph.Sub(x, limit))
    summary = nnferry("convert", source, "-o", tmp_path / "m.mlpackage", "--narrow").stdout
    assert "'in/put:0' is called 'in_put_0'" in summary
    assert "'tensor' is int32[1]" in summary
    got, wanted = run_nnferry(tmp_path / "m.mlpackage", graph.feeds), run_onnx(source, graph.feeds)
    assert {name: y.dtype for name, y in got.items()} == {n: y.dtype for n, y in wanted.items()}
    assert_close(got, wanted)


def test_quantized_tensor_of_six_axes(tmp_path):
    graph = OnnxGraph()
    stored = graph.QuantizeLinear(graph.input(2, 3, 2, 4, 3, 5), 0.02, np.int8(3))
    moved = graph.Transpose(stored, perm=[2, 4, 0, 1, 3, 5])
    source = graph.save(tmp_path / "m.onnx", graph.DequantizeLinear(moved, 0.02, np.int8(3)))
    assert_converts(source, tmp_path / "m.mlpackage", graph.feeds)


def test_truncated_weights_are_refused(tmp_path):
    graph = OnnxGraph()
    source = graph.save(tmp_path / "m.onnx", graph.MatMul(graph.input(2, 8), graph.weight(8, 5)))
    package = convert(source, tmp_path / "m.mlpackage")
    weights = package / "Data/com.apple.CoreML/weights/weight.bin"
    weights.write_bytes(weights.read_bytes()[:-4])
    assert "a weight" in refusal(package, tmp_path / "back.onnx")
