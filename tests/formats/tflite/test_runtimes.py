"""The ways of LiteRT itself: its memory plan, its GPU accelerator and its old releases."""

import numpy as np
import pytest

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert
from support.quantizing import quantize
from support.runtimes import (
    OLD_LITERT,
    run_in_old_litert,
    run_on_gpu,
    run_onnx,
    run_tflite,
)


def converted(describe, folder, *flags):
    graph = OnnxGraph()
    source = graph.save(folder / "s.onnx", *describe(graph))
    return convert(source, folder / "m.tflite", *flags), graph.feeds, run_onnx(source, graph.feeds)


def reshaped_and_used_again(g):
    product = g.Mul(g.Tanh(g.input(2, 6)), g.input(2, 6))
    total = g.Add(g.Reshape(product, [3, 4]), g.input(3, 4))
    return [g.Max(g.Reshape(g.Exp(total), [2, 6]), product)]


def constant_output(g):
    return [g.Neg(g.input(2)), g.Cast(np.arange(6, dtype=np.float16), to=1)]


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("describe", [reshaped_and_used_again, constant_output])
def test_the_memory_plan(describe, xnnpack, tmp_path):
    result, feeds, wanted = converted(describe, tmp_path)
    assert_close(run_tflite(result, feeds, xnnpack=xnnpack), wanted)


def padded_pools(g):
    x = g.input(1, 4, 5, 5)
    positive = g.Relu(x)
    yield g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    yield g.MaxPool(g.Pad(x, [0, 0, 1, 1] * 2), kernel_shape=[2, 2])
    yield g.MaxPool(positive, kernel_shape=[2, 3], pads=[1, 0, 1, 0])
    yield g.MaxPool(positive, kernel_shape=[3, 2], pads=[1, 0, 1, 0])
    yield g.MaxPool(g.Sub(x, 1e5), kernel_shape=[2, 2])


def outputs_that_are_used(g):
    x = g.MatMul(g.Mul(g.input(1, 4), g.weight(4)), g.weight(4, 3))
    return [x, g.Add(x, g.weight(3))]


def sums_after_divisions(g):
    for shape in (1, 2, 6, 3), (1, 2, 6, 1), (1, 1):
        yield g.MatMul(g.Div(g.input(*shape), g.input(*shape)), g.weight(shape[-1], 5))


def forms_that_it_misreads(g):
    x = g.input(1, 2, 6, 3)
    yield g.ConvTranspose(x, g.weight(2, 3, 3, 3), strides=[2, 2], pads=[0, 0, 1, 1])
    yield g.CumSum(x, 2, exclusive=1, reverse=1)
    yield g.Pad(x, [1, 0, 0, 0] * 2)


@pytest.mark.parametrize(
    "describe", [padded_pools, outputs_that_are_used, sums_after_divisions, forms_that_it_misreads]
)
def test_the_gpu_accelerator(describe, tmp_path):
    result, feeds, wanted = converted(describe, tmp_path, "--profile", "gpu")
    assert_close(run_on_gpu(result, feeds), wanted)


def broadcasts_of_five_axes(g):
    wide, narrow = (2, 1, 3, 1, 2), (1, 2, 1, 3, 2)
    a, b = (g.input(value=g.random.integers(-9, 9, s, np.int32)) for s in (wide, narrow))
    x = g.input(*wide)
    return [g.Add(a, b), g.Mul(a, b), g.Where(g.Greater(x, 0.0), x, g.input(*narrow))]


def strides_beyond_the_kernel(g):
    window = {"group": 4, "pads": [0, 0, 0, 1], "strides": [2, 2]}
    return [g.Conv(g.input(2, 4, 4, 3), g.weight(4, 1, 1, 2), **window)]


def test_the_release_that_would_crash_refuses(tmp_path):
    result, feeds, _ = converted(
        lambda g: [g.Mul(g.input(2, 2, 3, 2, 2), g.input(2, 1, 2, 1))], tmp_path
    )
    assert run_in_old_litert("tflite_2_7", result, feeds) is None


@pytest.mark.parametrize("release", OLD_LITERT)
@pytest.mark.parametrize("describe", [broadcasts_of_five_axes, strides_beyond_the_kernel])
def test_an_old_release_computes(describe, release, tmp_path):
    result, feeds, wanted = converted(describe, tmp_path)
    assert_close(dict(zip(wanted, run_in_old_litert(release, result, feeds), strict=True)), wanted)


@pytest.mark.parametrize("release", OLD_LITERT)
@pytest.mark.parametrize("mode", ["int8", "int8-weights"])
def test_an_old_release_refuses_or_computes_scales_by_channel(release, mode, tmp_path):
    graph = OnnxGraph()
    source = graph.save(tmp_path / "s.onnx", graph.MatMul(graph.input(2, 32), graph.weight(32, 16)))
    quantize(source, result := tmp_path / "m.tflite", mode, graph.feeds)
    got, (wanted,) = (
        run_in_old_litert(release, result, graph.feeds),
        run_onnx(source, graph.feeds).values(),
    )
    assert got is None or np.abs(got[0] - wanted).max() < 0.05 * np.abs(wanted).max()
