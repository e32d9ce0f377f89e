"""--define: a small model as the meaning of a node or an operator."""

import re
import textwrap

import numpy as np
import pytest

from support.caffe_models import Net, layer, noise
from support.darknet_models import conv, write_darknet
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, refusal, run_nnferry
from support.runtimes import run_file
from support.tflite_models import TfliteGraph

SQUARE = "nnf 1 input x: float32 y = Multiply(x, x) output y"
SCALED = "nnf 1 input x: float32 input factor: float32 y = Multiply(x, factor) output y"


def defined(folder, name, text):
    path = folder / f"{len(list(folder.iterdir()))}.nnf"
    path.write_text(text)
    return "--define", f"{name}={path}"


def twice_scaled(folder):
    graph = OnnxGraph()
    x = graph.input("batch", 3, value=np.float32([[1, -2, 3], [4, 5, -6]]))
    first = graph.Scale(x, domain="own", name="first", factor=2.0)
    second = graph.Scale(graph.Relu(first), domain="own", name="second", factor=5.0)
    return graph.save(folder / "a.onnx", second), graph.feeds


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_an_operator_takes_each_nodes_attribute(ending, tmp_path):
    source, feeds = twice_scaled(tmp_path)
    path = convert(source, tmp_path / f"m.{ending}", *defined(tmp_path, "own.Scale", SCALED))
    assert_close(run_file(path, feeds), {"second_out": np.maximum(feeds["x"], 0) * 10})


def test_a_nodes_name_goes_before_its_operator(tmp_path):
    source, feeds = twice_scaled(tmp_path)
    flags = *defined(tmp_path, "first", SQUARE), *defined(tmp_path, "own.Scale", SCALED)
    assert_close(run_nnferry(source, feeds, *flags), [feeds["x"] ** 2 * 5])


def test_a_definition_in_another_format_takes_the_nodes_sizes(tmp_path):
    source, feeds = twice_scaled(tmp_path)
    meaning = OnnxGraph()
    x = meaning.input(7, 2)
    meaning.save(tmp_path / "d.onnx", meaning.Sub(x, meaning.ReduceMean(x, [0])))
    flags = ["--define", f"second={tmp_path / 'd.onnx'}", *defined(tmp_path, "first", SQUARE)]
    squares = feeds["x"] ** 2
    assert_close(
        run_file(convert(source, tmp_path / "m.onnx", *flags), feeds), [squares - squares.mean(0)]
    )


def test_the_refusals_stub_can_be_filled_in(tmp_path):
    graph = OnnxGraph()
    outputs = graph.Both(graph.input(2, 3), graph.input(3), domain="own", name="both", outputs=2)
    source = graph.save(tmp_path / "a.onnx", *outputs)
    message = refusal(source, tmp_path / "m.onnx")
    assert "--define 'both=layer.nnf'" in message
    stub = textwrap.dedent(re.search(r"\n(    nnf 1\n(    .*\n?)*)", message)[1])
    text = stub.replace("...", "Add(x, x2)", 1).replace("...", "Negate(x2)", 1)
    a, b = graph.feeds.values()
    assert_close(run_nnferry(source, graph.feeds, *defined(tmp_path, "both", text)), [a + b, -b])


def test_a_caffe_layer_takes_its_blobs(tmp_path):
    x, factors = noise(2, 3), noise(3)
    source = Net(layer("Mine"), {"x": x}, {"y": [factors]}).save(tmp_path / "m.prototxt")
    assert_close(run_nnferry(source, {"x": x}, *defined(tmp_path, "Mine", SCALED)), [x * factors])


def test_a_tflite_custom_operator(tmp_path):
    graph = TfliteGraph()
    y = graph.custom("Mine", b"", graph.input(2, 3), out=graph.tensor("float32", (2, 3)))
    source = graph.save(tmp_path / "a.tflite", y)
    path = convert(source, tmp_path / "m.onnx", *defined(tmp_path, "custom Mine", SQUARE))
    assert_close(run_file(path, graph.feeds), [graph.feeds["x"] ** 2])


def test_a_darknet_section(tmp_path):
    inputs = write_darknet(tmp_path / "plain.cfg", [conv(2)])
    (wanted,) = run_nnferry(tmp_path / "plain.cfg", inputs).values()
    (tmp_path / "plain.cfg").write_text((tmp_path / "plain.cfg").read_text() + "[mine]\n")
    assert_close(
        run_nnferry(tmp_path / "plain.cfg", inputs, *defined(tmp_path, "mine", SQUARE)), [wanted**2]
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("own.Scale", SQUARE, "factor=5"),
        ("own.Scale", SCALED.replace("factor", "other"), "no input or attribute"),
        ("own.Scale", SQUARE.replace("float32", "int32"), "is int32, but is given float32"),
        ("own.Scale", "nnf 1 constant y: float32 = 1 output y", "its definition takes 0"),
        ("own.Scale", "nnf 1 input x: float32 y = ... output y", ".nnf"),
        ("first", SQUARE, "'second'"),
    ],
)
def test_a_definition_that_does_not_fit(name, text, cause, tmp_path):
    source, _ = twice_scaled(tmp_path)
    assert cause in refusal(source, tmp_path / "m.onnx", *defined(tmp_path, name, text))


def test_a_definition_that_nothing_uses(tmp_path):
    source, _ = twice_scaled(tmp_path)
    flags = *defined(tmp_path, "own.Scale", SCALED), *defined(tmp_path, "thrid", SQUARE)
    assert "'thrid'" in refusal(source, tmp_path / "m.onnx", *flags)
    assert "NAME=FILE" in refusal(source, tmp_path / "m.onnx", "--define", "first", status=2)
