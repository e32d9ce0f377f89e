"""The check must be able to fail, name the layer, and admit when it has proved nothing."""

import numpy as np
import pytest

from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, refusal, report


def network(path, fault=None):
    """Equal sizes throughout, so that no fault shows in a shape."""
    graph = OnnxGraph()
    weights = graph.random.standard_normal((4, 4, 3, 3), np.float32) / 6
    if fault == "weight":
        weights[2, 1, 0, 2] += 0.5
    y = graph.Conv(graph.input(1, 4, 4, 4), graph.weight(4, 4, 1, 1), name="first")
    y = graph.Conv(graph.Tanh(y), weights, pads=[1, 1, 1, 1], name="second")
    pads = [0, 0, 1, 1] if fault == "padding" else [1, 1, 0, 0]
    y = graph.Conv(graph.Tanh(y), graph.weight(4, 4, 2, 2), pads=pads, name="third")
    y = graph.Softmax(graph.Sin(y), axis=2 if fault == "axis" else 1, name="fourth")
    return graph.save(path, graph.Conv(y, graph.weight(4, 4, 1, 1), name="last"))


@pytest.mark.parametrize("ending", ["tflite", "onnx"])
@pytest.mark.parametrize(
    ("fault", "layer"), [("weight", "second"), ("padding", "third"), ("axis", "fourth")]
)
def test_a_fault_exits_3_and_names_its_layer(tmp_path, ending, fault, layer):
    source = network(tmp_path / "source.onnx")
    broken = convert(network(tmp_path / "broken.onnx", fault), tmp_path / f"m.{ending}")
    assert f"from '{layer}'" in nnferry("verify", source, broken, status=3).stderr
    result = report("verify", source, broken, "--layers", status=3)["verification"]
    assert (result["status"], result["layer"]) == ("mismatch", layer)
    assert [row["layer"] for row in result["layers"] if row["error"] > 1e-4] == [layer]


def test_a_sound_conversion_passes_in_either_layout(tmp_path):
    graph = OnnxGraph()
    source = graph.save(
        tmp_path / "s.onnx", graph.Conv(graph.input(1, 3, 6, 7), graph.weight(5, 3, 2, 2))
    )
    for layout in ("keep", "nhwc"):
        result = convert(source, tmp_path / "m.tflite", "--io-layout", layout)
        assert report("verify", source, result)["verification"]["status"] == "passed"


def test_amplified_rounding_is_no_mismatch(tmp_path):
    graph = OnnxGraph()
    y = graph.Conv(graph.input(1, 8, 6, 6), graph.weight(8, 8, 3, 3))
    y = graph.BatchNormalization(y, *[graph.weight(8, positive=True) for _ in range(4)])
    for _ in range(4):  # a chaotic map
        y = graph.Sin(graph.Mul(graph.Tanh(y), 50.0))
    source = graph.save(tmp_path / "s.onnx", y)
    result = report("convert", source, "-o", tmp_path / "m.tflite")["verification"]
    assert result["status"] == "rounding"
    assert result["error"] > 1e-4


def selection(path, threshold=0.0):
    """Which numbers pass the threshold is decided by rounding."""
    graph = OnnxGraph()
    y = graph.Conv(graph.input(1, 8, 16, 16), graph.weight(8, 8, 3, 3))
    y = graph.BatchNormalization(y, *[graph.weight(8, positive=True) for _ in range(4)])
    for _ in range(6):
        y = graph.Sin(graph.Mul(graph.Tanh(y), 50.0))
    return graph.save(path, graph.NonZero(graph.Greater(y, threshold, name="test")))


def test_a_count_that_rounding_changes_is_no_mismatch(tmp_path):
    source = selection(tmp_path / "s.onnx")
    result = report("convert", source, "-o", tmp_path / "m.tflite")["verification"]
    assert (result["status"], result["error"]) == ("rounding", None)
    result = report("verify", source, selection(tmp_path / "m.onnx", 0.5), status=3)["verification"]
    assert (result["status"], result["layer"]) == ("mismatch", "test")


def test_a_mismatch_writes_nothing(tmp_path):
    graph = OnnxGraph()
    times = graph.input(value=np.array([1_700_000_000_000, 5_000]))
    source = graph.save(tmp_path / "s.onnx", graph.Div(times, 1000, name="seconds"))
    np.savez(tmp_path / "in.npz", **graph.feeds)
    target = tmp_path / "m.tflite"
    target.write_bytes(b"precious")
    message = refusal(source, target, "--narrow", "--data", tmp_path / "in.npz", status=3)
    assert "'seconds'" in message
    assert "--narrow" in message
    assert target.read_bytes() == b"precious"


def test_a_constant_output_is_unchecked_until_there_is_data(tmp_path):
    graph = OnnxGraph()
    source = graph.save(tmp_path / "s.onnx", graph.Relu(graph.Sub(graph.input(9), 1e4)))
    result = report("convert", source, "-o", tmp_path / "m.tflite")["verification"]
    assert result["status"] == "unchecked"
    assert "--data" in result["reason"]
    np.save(tmp_path / "x.npy", np.arange(9, dtype=np.float32) * 3e3)
    words = ("convert", source, "-o", tmp_path / "m.tflite", "--data", tmp_path / "x.npy")
    assert report(*words)["verification"]["status"] == "passed"


def test_generated_input_suits_the_model(tmp_path):
    """Valid indices, numbers that have a logarithm, and sizes that a pyramid accepts."""
    graph = OnnxGraph()
    tokens = graph.input("n", value=np.zeros(3, np.int64))
    image = graph.input(1, 2, "h", "w", value=np.zeros((1, 2, 32, 32), np.float32))
    small = graph.MaxPool(image, kernel_shape=[32, 32], strides=[32, 32])
    pyramid = graph.Add(image, graph.Resize(small, None, [1.0, 1.0, 32.0, 32.0]))
    source = graph.save(
        tmp_path / "s.onnx", graph.Gather(graph.weight(7, 4), tokens), graph.Log(pyramid)
    )
    result = report("convert", source, "-o", tmp_path / "m.tflite")["verification"]
    assert result["status"] == "passed"
    assert result["trials"] > 2


def test_a_size_that_was_frozen_shows_at_the_second_size(tmp_path):
    def mean(path, divisor):
        graph = OnnxGraph()
        x = graph.input(3, "n", value=np.zeros((3, 5), np.float32))
        count = divisor or graph.Cast(graph.Shape(x, start=1), to=1)
        return graph.save(path, graph.Div(graph.ReduceSum(x, [1]), count))

    source = mean(tmp_path / "s.onnx", None)
    outcomes = [
        report("verify", source, mean(tmp_path / "m.onnx", float(size)), status=3)["verification"]
        for size in range(8, 24)
    ]
    assert {outcome["trials"] for outcome in outcomes} == {1, 2}


def test_large_numbers_do_not_hide_small_ones(tmp_path):
    def boxes_and_scores(path, gain):
        graph = OnnxGraph()
        x = graph.Sigmoid(graph.input(8))
        return graph.save(path, graph.Concat(graph.Mul(x, 640.0), graph.Mul(x, gain), axis=0))

    models = boxes_and_scores(tmp_path / "a.onnx", 0.1), boxes_and_scores(tmp_path / "b.onnx", 0.13)
    assert report("verify", *models, status=3)["verification"]["status"] == "mismatch"


def test_an_amplified_difference_is_no_rounding(tmp_path):
    def amplifier(path, shift):
        graph = OnnxGraph()
        x = graph.input(8)
        return graph.save(path, graph.Mul(graph.Sub(graph.Add(x, shift), x), 1e6))

    models = amplifier(tmp_path / "a.onnx", 1e-5), amplifier(tmp_path / "b.onnx", 1e-4)
    assert report("verify", *models, status=3)["verification"]["status"] == "mismatch"


def test_a_scatter_into_nothing_is_no_false_alarm(tmp_path):
    graph = OnnxGraph()
    x = graph.input("n", 4, value=np.ones((3, 4), np.float32))
    y = graph.ScatterND(x, graph.input(value=np.array([[1, 2]])), graph.input(1))
    result = report("convert", graph.save(tmp_path / "s.onnx", y), "-o", tmp_path / "m.tflite")
    assert result["verification"]["status"] == "passed"


def test_a_missing_guard_shows_on_silence(tmp_path):
    def normalizer(path, least):
        graph = OnnxGraph()
        x = graph.input(1, 64)
        return graph.save(path, graph.Div(x, graph.Max(graph.ReduceL2(x, [1]), least)))

    report(
        "verify",
        normalizer(tmp_path / "a.onnx", 1e-12),
        normalizer(tmp_path / "b.onnx", 0.0),
        status=3,
    )
