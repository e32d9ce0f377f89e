"""Circle's own operators and nnpackage, with the classes of Samsung's circle-schema."""

import json

import numpy as np
import pytest

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, refusal, run_nnferry
from support.runtimes import run_onnx, run_tflite
from support.tflite_models import BUILTINS, RELU, TfliteGraph, circle_schema


def circle_operators(path):
    content = path.read_bytes()
    assert content[4:8] == b"CIR0"
    model = circle_schema().Model.ModelT.InitFromPackedBuf(content, 0)
    assert model.version == 0
    names = {code: name for name, (code, _) in BUILTINS.items()}
    codes = [model.operatorCodes[operator.opcodeIndex] for operator in model.subgraphs[0].operators]
    assert all(code.deprecatedBuiltinCode == min(code.builtinCode, 127) for code in codes)
    return [names[code.builtinCode] for code in codes]


def check(graph, y, wanted, builtin, folder):
    """The operator goes back to itself in Circle, and computes `wanted` there and in LiteRT."""
    source = graph.save(folder / "source.circle", y)
    again = convert(source, folder / "again.circle")
    assert circle_operators(again) == [builtin]
    assert_close(run_nnferry(again, graph.feeds), [wanted])
    assert_close(run_tflite(convert(source, folder / "m.tflite"), graph.feeds), [wanted])


@pytest.fixture
def graph():
    return TfliteGraph(schema=circle_schema())


def test_instance_norm(graph, tmp_path):
    scale, bias = (graph.numbers(3, "float32") for _ in range(2))
    y = graph.INSTANCE_NORM(
        graph.input(2, 4, 5, 3), scale, bias, epsilon=0.1, fused_activation_function=RELU
    )
    x = graph.feeds["x"]
    normal = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 0.1)
    check(graph, y, np.maximum(normal * scale + bias, 0), "INSTANCE_NORM", tmp_path)


def test_rms_norm(graph, tmp_path):
    scale = graph.numbers(5, "float32")
    y = graph.RMS_NORM(graph.input(2, 3, 5), scale, epsilon=0.1)
    x = graph.feeds["x"]
    check(
        graph, y, x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * scale, "RMS_NORM", tmp_path
    )


def test_gru(graph, tmp_path):
    """ONE's interpreters compute ONNX's GRU with linear_before_reset, and give the last state."""
    shapes = [(15, 5), (15,), (15, 4), (15,), (1, 5)]
    recurrent, recurrent_bias, weights, bias, state = operands = [
        graph.numbers(shape, "float32") / 2 for shape in shapes
    ]
    y = graph.GRU(graph.input(6, 1, 4), *operands)

    same = OnnxGraph()
    x, biases = same.input(value=graph.feeds["x"]), np.concatenate([bias, recurrent_bias])[None]
    _, last = same.GRU(
        x,
        weights[None],
        recurrent[None],
        biases,
        None,
        state[None],
        hidden_size=5,
        linear_before_reset=1,
        outputs=2,
    )
    wanted = run_onnx(same.save(tmp_path / "same.onnx", last), same.feeds)[last]
    check(graph, y, wanted, "GRU", tmp_path)


def test_circles_codes_mean_nothing_in_tflite(graph, tmp_path):
    source = graph.save(
        tmp_path / "m.tflite", graph.RMS_NORM(graph.input(2, 3, 5), graph.weight(5))
    )
    assert "builtin -6" in refusal(source, tmp_path / "m.circle")


def test_an_nnpackage_is_written_and_read(tmp_path):
    graph = OnnxGraph()
    source = graph.save(tmp_path / "m.onnx", graph.Tanh(graph.input(2, 3)))
    package = convert(source, tmp_path / "package", "--to", "nnpackage")
    manifest = package / "metadata" / "MANIFEST"
    entries = json.loads(manifest.read_text())
    assert (entries["major-version"], entries["model-types"]) == ("1", ["circle"])
    assert circle_operators(package / entries["models"][0]) == ["TANH"]
    assert_close(run_nnferry(package, graph.feeds), run_onnx(source, graph.feeds))

    manifest.write_text(json.dumps(entries | {"models": ["../m.onnx"]}))
    assert "../m.onnx" in refusal(package, tmp_path / "m.tflite")
