"""Raised attention, judged by ONNX Runtime on the source and by each target's runtime."""

import numpy as np
import pytest

from support import attention_cases as cases
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert
from support.runtimes import (
    assert_converts,
    load_tflite,
    onnx_operators,
    run_file,
    tflite_operators,
)


def raised_count(source):
    return convert(source, source.with_suffix(".nnf")).read_text().count("= Attention(")


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize("key_heads", [cases.HEADS, 2, 1])
def test_every_spelling_is_raised_and_keeps_its_numbers(key_heads, is_free, tmp_path):
    source = tmp_path / "source.onnx"
    inputs = cases.build(source, key_heads, is_free)
    assert raised_count(source) == len(cases.MASKINGS)
    operators = tflite_operators(assert_converts(source, tmp_path / "m.tflite", inputs))
    assert not {"TRANSPOSE", "BROADCAST_TO", "NOT_EQUAL"} & set(operators)
    assert "IsNaN" not in onnx_operators(assert_converts(source, tmp_path / "m.onnx", inputs))
    native = onnx_operators(assert_converts(source, tmp_path / "m.onnx", inputs, "--opset", 23))
    assert native.count("Attention") == len(cases.MASKINGS)


def test_a_row_that_sees_nothing_stays_nan_without_a_guard(tmp_path):
    graph = OnnxGraph()
    q, k, v = (graph.input(2, 3, size, 4) for size in (5, 7, 7))
    mask = graph.Where(graph.input(value=np.tri(5, 7, -1, bool)), 0.0, -np.inf)
    y = graph.MatMul(graph.Softmax(graph.Add(cases.divided(graph, q, k), mask), axis=-1), v)
    source = graph.save(tmp_path / "source.onnx", y)
    assert raised_count(source) == 1
    assert_converts(source, tmp_path / "m.onnx", graph.feeds)


NEAR_MISSES = {
    "over queries": lambda g, s: g.Softmax(s, axis=2),
    "mild fill": lambda g, s: g.Softmax(g.Where(np.tri(5, 7, 1, bool), s, -2.0), axis=-1),
    "scaled mask": lambda g, s: g.Softmax(g.Mul(g.Add(s, g.input(5, 7)), 0.5), axis=-1),
    "mask with more heads": lambda g, s: g.Softmax(g.Add(s, g.input(3, 5, 7)), axis=-1),
    "cleared by another mask": lambda g, s: g.Where(
        np.tri(5, 7, 2, bool), g.Softmax(g.Where(np.tri(5, 7, 3, bool), s, -1e9), axis=-1), 0.0
    ),
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_what_only_resembles_attention_stays(case, tmp_path):
    graph = OnnxGraph()
    q, k, v = (graph.input(2, 1, size, 4) for size in (5, 7, 7))
    y = graph.MatMul(NEAR_MISSES[case](graph, cases.divided(graph, q, k)), v)
    source = graph.save(tmp_path / "source.onnx", y)
    assert raised_count(source) == 0
    assert_converts(source, tmp_path / "m.tflite", graph.feeds)


def test_layers_with_a_free_length_look_native(tmp_path):
    graph = OnnxGraph()
    x = graph.Gather(graph.weight(20, 48), graph.input(1, "length", value=np.arange(9)[None]))
    allowed = graph.input(1, 1, "length", "length", value=np.tri(9, 9, -1, bool)[None, None])

    def heads(x, count, copies):
        y = graph.Reshape(graph.MatMul(x, graph.weight(48, count * 8)), [1, -1, count, 8])
        y = graph.Unsqueeze(graph.Transpose(y, perm=[0, 2, 1, 3]), [2])
        return graph.Reshape(graph.Expand(y, [1, 1, copies, 1, 1]), [1, count * copies, -1, 8])

    for _ in range(2):
        scores = cases.split_scale(graph, heads(x, 6, 1), heads(x, 2, 3))
        y = graph.MatMul(cases.MASKINGS["infinite"](graph, scores, allowed, None), heads(x, 2, 3))
        x = graph.Reshape(graph.Transpose(y, perm=[0, 2, 1, 3]), [1, -1, 48])
    source = graph.save(tmp_path / "source.onnx", x)
    result = assert_converts(source, tmp_path / "m.tflite", graph.feeds)
    assert "SHAPE" not in tflite_operators(result)
    model = load_tflite(result)
    model.allocate_tensors()
    assert [operator["op_name"] for operator in model._get_ops_details()].count("DELEGATE") == 1
    operators = onnx_operators(
        assert_converts(source, tmp_path / "m.onnx", graph.feeds, "--opset", 23)
    )
    assert not {"Transpose", "Reshape"} & set(operators)


@pytest.mark.parametrize(("target", "flags"), [("tflite", []), ("onnx", ["--opset", 23])])
def test_caches_are_plain_inputs_and_outputs(target, flags, tmp_path):
    graph, key_heads = OnnxGraph(), 2
    x = graph.input(cases.BATCH, "length", 20, value=np.ones((cases.BATCH, 1, 20), np.float32))

    def heads(count):
        y = graph.MatMul(x, graph.weight(20, count * 8))
        return graph.Transpose(graph.Reshape(y, [cases.BATCH, -1, count, 8]), perm=[0, 2, 1, 3])

    empty = np.zeros((cases.BATCH, key_heads, 0, 8), np.float32)
    caches = [
        graph.Concat(
            graph.input(cases.BATCH, key_heads, "past", 8, value=empty), heads(key_heads), axis=2
        )
        for _ in range(2)
    ]
    k, v = (cases.repeated(graph, cache, key_heads, 8) for cache in caches)
    y = graph.MatMul(cases.guarded(graph, cases.split_scale(graph, heads(cases.HEADS), k)), v)
    source = graph.save(tmp_path / "source.onnx", y, *caches)
    assert raised_count(source) == 1
    result = convert(source, tmp_path / f"m.{target}", *flags)
    past = [empty, empty]
    for length in (5, 1, 1):
        tokens = graph.random.standard_normal((cases.BATCH, length, 20), np.float32)
        inputs = dict(zip(graph.feeds, [tokens, *past], strict=True))
        got = run_file(result, inputs)
        assert_close(got, run_file(source, inputs))
        _, *past = got.values()
    assert past[0].shape[2] == 7
