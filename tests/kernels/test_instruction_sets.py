"""Generated code for every instruction set, against LiteRT's reference kernels."""

import re
import subprocess

import numpy as np
import pytest

from support.generated_c import call, run_c
from support.integer_graphs import IntegerGraph, layers
from support.measure import assert_close
from support.platforms import HERE, PLATFORMS
from support.program import convert
from support.runtimes import run_tflite
from support.tflite_models import Kind

SETS = [name for name, platform in PLATFORMS.items() if platform.cpu != "native"]


def float_layers(graph):
    x, window = graph.input(1, 7, 9, 19), {"stride_h": 1, "stride_w": 1}
    y = graph.CONV_2D(x, graph.weight(21, 3, 3, 19), graph.weight(21), **window)
    yield graph.MUL(y, graph.LOGISTIC(y))
    operands = graph.weight(1, 3, 3, 19), graph.weight(19)
    yield graph.GELU(graph.DEPTHWISE_CONV_2D(x, *operands, depth_multiplier=1, **window))
    yield graph.MAX_POOL_2D(x, filter_height=2, filter_width=3, **window)
    yield graph.SOFTMAX(graph.TANH(x), beta=3.0)
    for kind in (Kind("int8", 0.01), Kind("float16")):
        weights = graph.DEQUANTIZE(graph.weight(7, 37, kind=kind), out="float32")
        yield graph.FULLY_CONNECTED(graph.input(2, 37), weights, None)


def assert_as_litert(model, inputs, got):
    wanted = run_tflite(model, inputs, reference_kernels=True)
    for name, array in wanted.items():
        if array.dtype == np.float32:
            assert_close(got[name], array, name=name)
        else:
            assert len(np.unique(array)) > 3, f"{name} tells too little"
            np.testing.assert_array_equal(got[name], array, name)


@pytest.mark.parametrize("platform", SETS)
def test_integers_are_exact_and_floats_close(platform, tmp_path):
    graph = IntegerGraph()
    model = graph.save(tmp_path / "m.tflite", *layers(graph), *float_layers(graph))
    source = convert(model, tmp_path / "m.c", "--cpu", PLATFORMS[platform].cpu)
    assert_as_litert(model, graph.feeds, run_c(source, graph.feeds, platform))


@pytest.mark.parametrize("platform", [*SETS, "openmp", "sanitized"])
def test_blocks_give_the_products_of_the_rounded_numbers(platform, tmp_path):
    random = np.random.default_rng(0)
    x = random.integers(-127, 128, (11, 2, 32))
    x[:, :, 5] = 127  # so that the scale is a power of two, and no number is near a tie
    x = np.float32(
        (x + random.uniform(-0.4, 0, x.shape)).clip(-127)
        * 2.0 ** random.integers(-3, 3, (11, 2, 1))
    )
    steps = 2.0 ** np.round(np.log2(x[:, :, 5:6] / 127))
    x[:, :, 5:6] = 127 * steps
    rounded, wanted = (np.round(x / steps) * steps).reshape(11, 64), {}
    lines = ["nnf 2", "input x: float32[11, 64]", "r = RoundBlocks(x)"]
    for bits, form, count in ((4, "axis=1, block_size=32", 2), (8, "axis=0", 1)):
        levels = random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (37, 64))
        scales = random.integers(1, 200, (37, count)) / 256
        lines += [
            f"constant w{bits}: int{bits}[37, 64]({form}, scale={scales.ravel().tolist()})"
            f" = {levels.ravel().tolist()}",
            f"y{bits} = Dense(r, w{bits})",
        ]
        wanted[f"y{bits}"] = np.float32(rounded @ (levels * scales.repeat(64 // count, 1)).T)
    (tmp_path / "m.nnf").write_text("\n".join([*lines, "output y4", "output y8"]))
    source = convert(tmp_path / "m.nnf", tmp_path / "m.c", "--cpu", PLATFORMS[platform].cpu)
    assert "nn_dense_blocks_int4, &" in source.read_text()
    assert_close(run_c(source, {"x": x.reshape(11, 64)}, platform), wanted, 1e-6)


@pytest.mark.parametrize("cpu", ["native", "cortex-m0", "cortex-m55", "wasm"])
@pytest.mark.parametrize("element", ["int8", "uint8"])
def test_code_for_any_processor_is_right_on_this_one(cpu, element, tmp_path):
    graph = IntegerGraph(1, element)
    model = graph.save(tmp_path / "m.tflite", *layers(graph))
    source = convert(model, tmp_path / "m.c", "--cpu", cpu)
    assert_as_litert(model, graph.feeds, run_c(source, graph.feeds))


def test_a_file_carries_only_the_paths_that_were_asked_for(tmp_path):
    graph = IntegerGraph()
    model = graph.save(tmp_path / "m.tflite", graph.conv(graph.image(1, 5, 5, 4), 4, 8))
    for cpu, wanted in [("x86-64-v3", ["immintrin"]), ("armv8.2", ["arm_neon"]), ("rv32", [])]:
        text = convert(model, tmp_path / "m.c", "--cpu", cpu).read_text()
        assert re.findall(r"#include <(\w*intrin|arm_\w+|wasm_\w+)\.h>", text) == wanted


def test_integers_are_exact_where_int_has_16_bits(tmp_path):
    graph = IntegerGraph()
    y = graph.block(graph.conv(graph.image(1, 5, 5, 2), 2, 4, 3), 4, 4)
    y = graph.MUL(y, graph.conv(y, 4, 4), out=graph.form(0.2))
    y = graph.AVERAGE_POOL_2D(y, filter_height=2, filter_width=2, stride_h=1, stride_w=1)
    y = graph.dense(graph.MEAN(y, np.int32([1]), out=graph.form(0.1)), 4, 9)
    model = graph.save(tmp_path / "m.tflite", graph.probabilities(y))
    source = convert(model, tmp_path / "m.c", "--cpu", "cortex-m0")
    numbers = ",".join(map(str, graph.feeds["x"].flat))
    compiler = ("avr-gcc", "-std=c99", "-Os", "-mmcu=atmega1284p", "-Wall", "-Wextra", "-Werror")
    files = (source, HERE / "bare_metal" / "avr.c", "-o", tmp_path / "m.elf")
    call(*compiler, f"-DINPUT={numbers}", f"-I{tmp_path}", *files)
    words = ["simavr", "-m", "atmega1284p", "-f", "16000000", tmp_path / "m.elf"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, check=True)
    (wanted,) = run_tflite(model, graph.feeds, reference_kernels=True).values()
    assert len(np.unique(wanted)) > 3
    assert wanted.tobytes().hex() in done.stdout + done.stderr
