"""64 bits become 32 only where that changes nothing, or is accepted."""

import numpy as np
import pytest

from support.generated_c import run_c
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, refusal
from support.runtimes import assert_converts, run_onnx, run_tflite

MILLISECONDS = np.array([1_700_000_000_000, -5_500])


def seconds(path):
    graph = OnnxGraph()
    return graph.save(path, graph.Div(graph.input(value=MILLISECONDS), 1000))


@pytest.mark.parametrize("ending", ["tflite", "mlpackage"])
def test_what_may_not_fit_is_refused_and_narrow_accepts_it(ending, tmp_path):
    source, target = seconds(tmp_path / "s.onnx"), tmp_path / f"m.{ending}"
    assert "It converts with --narrow" in refusal(source, target)
    assert convert(source, target, "--narrow").exists()


def test_c_has_the_wide_types(tmp_path):
    result = convert(seconds(tmp_path / "s.onnx"), tmp_path / "m.c")
    (got,) = run_c(result, {"x": MILLISECONDS}).values()
    assert got.tolist() == [1_700_000_000, -5]


def test_a_range_that_fits_needs_no_flag(tmp_path):
    graph = OnnxGraph()
    row = graph.Div(graph.ArgMax(graph.input(2, 64), axis=1), 8)
    assert_converts(graph.save(tmp_path / "s.onnx", row), tmp_path / "m.tflite", graph.feeds)


@pytest.mark.parametrize("ending", ["tflite", "mlpackage"])
def test_the_positions_of_a_text_model_need_no_flag(ending, tmp_path):
    graph = OnnxGraph()
    tokens = graph.input(1, "n", value=np.array([[5, 3, 1, 1]]))
    is_word = graph.Cast(graph.Not(graph.Equal(tokens, 1)), to=7)
    positions = graph.Add(graph.Mul(graph.CumSum(is_word, 1), is_word), 1)
    y = graph.Add(
        graph.Gather(graph.weight(9, 4), tokens), graph.Gather(graph.weight(99, 4), positions)
    )
    assert_converts(graph.save(tmp_path / "s.onnx", y), tmp_path / f"m.{ending}", graph.feeds)


def test_integer_products_sum_exactly(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=graph.random.integers(200, 256, (2, 4099), np.uint8))
    weights = graph.random.integers(200, 256, (4099, 3), np.uint8)
    source = graph.save(tmp_path / "s.onnx", graph.MatMulInteger(x, weights))
    got = run_tflite(convert(source, tmp_path / "m.tflite"), graph.feeds)
    assert_close(got, run_onnx(source, graph.feeds), 0)
