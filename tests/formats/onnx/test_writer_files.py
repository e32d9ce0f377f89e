"""What a written ONNX file looks like: names, sizes, compact forms and weights."""

import re
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.onnx_writer_cases import CASES, free, subgraph
from support.program import convert, refusal, report
from support.runtimes import assert_converts, onnx_operators, run_onnx


def simplified(graph, folder, *outputs, flags=()):
    source = graph.save(folder / "source.onnx", *outputs)
    return assert_converts(source, folder / "m.onnx", graph.feeds, *flags)


def test_names_survive(tmp_path):
    graph = OnnxGraph()
    x = free(graph, "n", 3, "h", "w")
    y = graph.Conv(x, graph.weight(4, 3, 3, 3, name="kernel"), name="stem")
    y = graph.Transpose(graph.Relu(y, name="activation"), perm=[0, 2, 3, 1], name="turn")
    y = graph.Add(graph.MatMul(y, graph.weight(4, 5), name="head"), graph.weight(5), name="bias")
    written = onnx.load(simplified(graph, tmp_path, y)).graph
    assert [node.name for node in written.node] == ["stem", "activation", "turn", "head", "bias"]
    assert list(written.node[0].input) == ["x", "kernel"]
    sizes = written.input[0].type.tensor_type.shape.dim
    assert [size.dim_param or size.dim_value for size in sizes] == ["n", 3, "h", "w"]


@pytest.mark.parametrize("sizes", [(1, 4, 9, 16), (2, 4, 20, 23)])
def test_free_sizes_stay_free(sizes, tmp_path):
    feeds = CASES["free_sizes"].save(source := tmp_path / "source.onnx")
    feeds["x"] = np.random.default_rng(1).standard_normal(sizes, np.float32)
    assert_converts(source, tmp_path / "m.onnx", feeds)


def test_empty_cache(tmp_path):
    graph = OnnxGraph()
    x = graph.input("n", "past", 6, value=np.zeros((2, 0, 6), np.float32))
    sizes = graph.Concat([2], graph.Shape(x, start=1, end=2), graph.Shape(x, end=1), [3], axis=0)
    simplified(graph, tmp_path, graph.Reshape(x, sizes, allowzero=1))


def test_free_sizes_cost_few_nodes(tmp_path):
    graph = OnnxGraph()
    x = free(graph, "n", "h", 12)
    n, h = (graph.Unsqueeze(graph.Gather(graph.Shape(x), axis), [0]) for axis in (0, 1))
    y = graph.Reshape(x, graph.Concat(n, h, [3, 4], axis=0))
    y = graph.Slice(y, [1], [-1], [1]), graph.Gather(y, -1, axis=1)
    assert sorted(onnx_operators(simplified(graph, tmp_path, *y))) == ["Gather", "Reshape", "Slice"]


def test_recurrent_layer_needs_no_more_nodes(tmp_path):
    for direction, ways in (("forward", 1), ("bidirectional", 2)):
        graph = OnnxGraph()
        weights = graph.weight(ways, 24, 4), graph.weight(ways, 24, 6), graph.weight(ways, 48)
        y = graph.LSTM(graph.input(5, 3, 4), *weights, hidden_size=6, direction=direction)
        assert onnx_operators(simplified(graph, tmp_path, y)) == ["LSTM"]


def test_operators_are_native_where_the_opset_has_them(tmp_path):
    CASES["norms"].save(source := tmp_path / "source.onnx")
    new, old = (
        Counter(onnx_operators(convert(source, tmp_path / "m.onnx", *flags)))
        for flags in ((), ("--opset", 13))
    )
    assert (new["LayerNormalization"], new["GroupNormalization"]) == (2, 1)
    assert (old["LayerNormalization"], old["InstanceNormalization"]) == (0, 2)


def test_float16_stays(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=graph.random.standard_normal((1, 3, 6, 5)).astype(np.float16))
    y = graph.Relu(graph.Conv(x, graph.random.standard_normal((4, 3, 2, 2)).astype(np.float16)))
    source = graph.save(tmp_path / "source.onnx", y)
    result = assert_converts(source, tmp_path / "m.onnx", graph.feeds, tolerance=1e-2)
    assert onnx_operators(result) == ["Conv", "Relu"]
    assert onnx.load(result).graph.initializer[0].data_type == TensorProto.FLOAT16


def test_four_bit_weights_stay(tmp_path):
    model = CASES["quantization"].check(tmp_path, 21)
    assert TensorProto.INT4 in {tensor.data_type for tensor in model.graph.initializer}


def test_equal_weights_are_stored_once(tmp_path):
    graph = OnnxGraph()
    weights = graph.random.standard_normal((8, 8), np.float32)
    y = graph.MatMul(graph.Tanh(graph.MatMul(graph.input(2, 3, 8), weights)), weights.copy())
    assert len(onnx.load(simplified(graph, tmp_path, y)).graph.initializer) == 1


def test_same_input_gives_same_bytes(tmp_path):
    for name in ("control", "free_sizes", "recurrence"):
        CASES[name].save(source := tmp_path / "source.onnx")
        first, second = (convert(source, tmp_path / f"{index}.onnx") for index in range(2))
        assert first.read_bytes() == second.read_bytes()


def test_external_data(tmp_path):
    graph = OnnxGraph()
    y = graph.Tanh(graph.Gemm(graph.input(2, 40), graph.weight(40, 50), graph.weight(50)))
    y = graph.MatMul(y, graph.weight(50, 30))
    result = simplified(graph, tmp_path, y, flags=["--external-data"])
    onnx.checker.check_model(str(result), full_check=True)
    assert result.stat().st_size < 2000
    assert (tmp_path / "m.onnx.data").stat().st_size == 2 * 4096 + 50 * 30 * 4


def test_branch_that_makes_no_sense_fails_only_when_taken(tmp_path):
    graph = OnnxGraph()
    x, flag = free(graph, "n", 4), graph.input(value=np.array(True))
    good = subgraph(graph, 0, [], [graph.Neg(x)])
    bad = subgraph(graph, 1, [], [graph.Reshape(x, [2, 4], name="needs_two")])
    source = graph.save(tmp_path / "s.onnx", graph.If(flag, then_branch=good, else_branch=bad))
    result = convert(source, tmp_path / "m.onnx", "--shape", "x=3,4")
    onnx.checker.check_model(str(result), full_check=True)
    assert_close(run_onnx(result, graph.feeds), [-graph.feeds[x]])
    with pytest.raises(Exception, match="needs_two"):
        run_onnx(result, {**graph.feeds, flag: np.array(False)})


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.opsets[0] > 9])
def test_a_refusal_names_the_first_opset_that_would_do(name, tmp_path):
    CASES[name].save(source := tmp_path / "source.onnx")
    first = CASES[name].opsets[0]
    for opset in (9, first - 1):
        message = refusal(source, tmp_path / "m.onnx", "--opset", opset)
        assert max(map(int, re.findall(r"--opset (\d+) or higher", message))) == first


def test_old_opsets_keep_the_usual_layers_native(tmp_path):
    graph = OnnxGraph()
    y = graph.Clip(graph.Conv(graph.input(1, 3, 9, 8), graph.weight(4, 3, 2, 2)), 0.0, 6.0)
    y = graph.MaxPool(y, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    y = graph.Resize(y, None, [1.0, 1.0, 2.0, 3.0])
    y = graph.Softmax(graph.MatMul(graph.Flatten(y), graph.weight(384, 5)))
    for opset, resize in ((9, "Upsample"), (10, "Resize"), (11, "Resize")):
        written = onnx_operators(simplified(graph, tmp_path, y, flags=["--opset", opset]))
        assert written == ["Conv", "Clip", "MaxPool", resize, "Reshape", "Gemm", "Softmax"]


def test_old_opsets_keep_nan_and_infinity(tmp_path):
    graph = OnnxGraph()
    numbers = np.float32([np.nan, np.inf, -np.inf, 0.5, 1.5, -2.5, -0.49999997, 8388609])
    a, b = graph.input(value=numbers), graph.input(value=numbers[:, None])
    tests = [graph.add(name, a, b) for name in ("Equal", "LessOrEqual", "GreaterOrEqual")]
    outputs = graph.Round(a), graph.Not(graph.Equal(b, a)), *tests
    source = graph.save(tmp_path / "source.onnx", *outputs)
    got = run_onnx(convert(source, tmp_path / "m.onnx", "--opset", 9), graph.feeds)
    np.testing.assert_equal(got, run_onnx(source, graph.feeds))


def test_flags_that_an_opset_rules_out(tmp_path):
    CASES["products"].save(source := tmp_path / "source.onnx")
    flags = "--opset", 12, "--quantize", "int8-weights"
    assert "--opset 13" in refusal(source, tmp_path / "m.onnx", *flags, status=2)
    for opset in (8, 30, "new"):
        assert "opset" in refusal(source, tmp_path / "m.onnx", "--opset", opset, status=2)


def test_the_summary_counts_the_files_own_transposes(tmp_path):
    graph = OnnxGraph()
    keys = graph.Transpose(graph.input(2, 5, 3, 4), perm=[0, 2, 3, 1])
    weights = graph.Softmax(graph.MatMul(graph.input(2, 3, 6, 4), keys))
    source = graph.save(tmp_path / "s.onnx", graph.MatMul(weights, graph.input(2, 3, 5, 7)))
    summary = report("convert", source, "-o", tmp_path / "m.onnx")
    written = [node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node]
    assert summary["transposes"] == written.count("Transpose") == 1
