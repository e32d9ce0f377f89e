"""Written files, judged by ncnn against ONNX Runtime on the source."""

import random

import numpy as np
import pytest

from support.expected import assert_listed
from support.measure import assert_close, error
from support.ncnn_runtime import layer_types, run_like
from support.onnx_models import OnnxGraph
from support.onnx_node_cases import node_cases, sweep
from support.program import convert, nnferry, refusal, report
from support.random_graphs import KINDS, RandomGraph
from support.routes import load_arrays
from support.runtimes import run_onnx


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_runs(source, result, *feeds):
    for inputs in feeds:
        wanted = run_onnx(source, inputs)
        assert_close(run_like(result, inputs, wanted), wanted)
        # By default ncnn rounds some weights to float16, and on Arm all numbers.
        assert_close(run_like(result, inputs, wanted, is_exact=False), wanted, 2e-2)


def written(graph, folder, *outputs, flags=(), feeds=()):
    source = graph.save(folder / "m.onnx", *outputs)
    result = convert(source, folder / "m.param", *flags)
    assert_runs(source, result, graph.feeds, *feeds)
    return result


def classifier():
    graph = OnnxGraph()
    x = graph.Conv(graph.input(1, 3, 13, 18), graph.weight(8, 3, 3, 3), graph.weight(8))
    norm = [graph.weight(8, positive=True) for _ in range(4)]
    x = graph.Clip(graph.BatchNormalization(x, *norm), 0.0, 6.0)
    x = graph.HardSwish(graph.Conv(x, graph.weight(8, 1, 3, 3), group=8, strides=[2, 1]))
    gate = graph.Sigmoid(graph.Conv(graph.GlobalAveragePool(x), graph.weight(8, 8, 1, 1)))
    x = graph.LeakyRelu(graph.ConvTranspose(graph.Mul(x, gate), graph.weight(8, 16, 2, 2)))
    x = graph.Flatten(graph.GlobalMaxPool(x))
    return graph, graph.Relu(graph.Gemm(x, graph.weight(5, 16), graph.weight(5), transB=1))


def test_activations_are_fused_and_nothing_is_reshaped(tmp_path):
    graph, y = classifier()
    assert layer_types(written(graph, tmp_path, y)) == [
        *("Convolution", "ConvolutionDepthWise", "Split", "Pooling", "InnerProduct", "BinaryOp"),
        *("Deconvolution", "Pooling", "InnerProduct"),
    ]


def test_from_tflite_only_the_input_is_permuted(tmp_path):
    graph, y = classifier()
    source = graph.save(tmp_path / "m.onnx", y)
    lite = convert(source, tmp_path / "m.tflite", "--io-layout", "nhwc")
    assert layer_types(convert(lite, tmp_path / "last.param")).count("Permute") == 1
    result = convert(lite, tmp_path / "first.param", "--io-layout", "nchw")
    assert "Permute" not in layer_types(result)
    assert_runs(source, result, graph.feeds)


def test_float16_weights(tmp_path):
    graph = OnnxGraph()
    x = graph.Conv(graph.input(1, 16, 9), graph.weight(33, 16, 3), graph.weight(33))
    x = graph.Add(graph.Transpose(x, perm=[2, 0, 1]), graph.weight(7, 1, 33))
    x, _ = graph.LSTM(
        x, graph.weight(1, 80, 33), graph.weight(1, 80, 20), hidden_size=20, outputs=2
    )
    y = graph.MatMul(x, graph.weight(20, 31))
    whole = written(graph, tmp_path, y).with_suffix(".bin").stat().st_size
    half = convert(tmp_path / "m.onnx", tmp_path / "half.param", "--quantize", "fp16")
    assert half.with_suffix(".bin").stat().st_size < 0.52 * whole
    wanted = run_onnx(tmp_path / "m.onnx", graph.feeds)
    assert 0 < error(run_like(half, graph.feeds, wanted)[y], wanted[y]) < 2e-3
    again = convert(half, tmp_path / "again.param")
    assert again.with_suffix(".bin").stat().st_size < 0.52 * whole
    flags = "--quantize", "int8-weights"
    assert "only fp16" in refusal(tmp_path / "m.onnx", tmp_path / "no.param", *flags, status=2)


@pytest.mark.parametrize("seed", range(60))
def test_windows_with_any_batch_and_padding(seed, tmp_path):
    choose, graph = random.Random(seed).choice, OnnxGraph(seed, opset=19)
    rank, groups = choose([1, 2, 2, 3]), choose([1, 1, 2, 4])
    x = graph.input(choose([1, 2, 3]) if rank < 3 else 1, 4, *[9, 11, 8][:rank])

    def each(*choices, count=rank):
        return [choose(choices) for _ in range(count)]

    window = {"strides": each(1, 2, 3), "pads": each(0, 1, count=2 * rank)}
    pool = {"kernel_shape": each(2, 3), "ceil_mode": choose([0, 1]), **window}
    layer = {"dilations": each(1, 1, 2), "group": groups, **window}
    extensions = [choose(range(stride)) for stride in window["strides"]]
    outputs = [
        graph.Conv(x, graph.weight(8, 4 // groups, *each(1, 2, 3)), graph.weight(8), **layer),
        graph.ConvTranspose(
            *(x, graph.weight(4, 2, *each(1, 2, 4)), graph.weight(2 * groups)),
            **{"output_padding": extensions, **layer},
        ),
        graph.MaxPool(x, **pool),
        graph.AveragePool(x, count_include_pad=choose([0, 1]), **pool),
    ]
    written(graph, tmp_path, *outputs)


@pytest.mark.parametrize("kind", KINDS)
def test_random_graphs(kind, tmp_path):
    seeds, refused = [f"{kind} {seed}" for seed in range(40)], []
    for seed, title in enumerate(seeds):
        graph, result = RandomGraph(seed, kind), tmp_path / "m.param"
        source = graph.save(tmp_path / "m.onnx")
        # Without --shape, a batch that is the only free size would become 1.
        sizes = zip(graph.feeds[0]["x"].shape, graph.feeds[-1]["x"].shape, "abcdefgh", strict=False)
        shape = ",".join(str(size) if size == other else name for size, other, name in sizes)
        done = nnferry("convert", source, "-o", result, "--shape", shape, status=None)
        if done.returncode == 1:
            refused.append(title)
        else:
            assert done.returncode == 0, done.stderr
            for inputs in graph.feeds:
                wanted = run_onnx(source, inputs)
                assert_close(run_like(result, inputs, wanted, is_free=kind == "free"), wanted)
    assert_listed("random-ncnn", seeds, refused)


def test_a_sample_of_onnxs_node_tests(tmp_path):
    # ncnn's vectorized functions give finite numbers for infinite ones.
    cases = [case for case in node_cases()[::13] if "special_values" not in case.name]
    sweep(cases, "param", tmp_path).assert_as_expected("nodes-ncnn")


def test_free_sizes(tmp_path):
    graph = OnnxGraph()
    x = graph.input(1, 3, "height", "width", value=noise(1, 3, 12, 17))
    fine = graph.Conv(x, graph.weight(8, 3, 2, 3), auto_pad="SAME_LOWER", strides=[2, 2])
    coarse = graph.MaxPool(fine, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    larger = graph.Resize(coarse, None, None, graph.Shape(fine), mode="linear")
    inner = graph.Slice(graph.Add(fine, larger), [1, -4], [-1, 99], [2, 3], [1, 2])
    halved = graph.Resize(x, None, [1.0, 1.0, 0.5, 0.5], mode="linear")
    tokens = graph.Softmax(graph.Transpose(graph.Reshape(fine, [1, 8, -1]), perm=[0, 2, 1]))
    back = graph.Reshape(graph.Transpose(tokens, perm=[0, 2, 1]), graph.Shape(fine))
    feeds = [{"x": noise(1, 3, *size)} for size in ((21, 10), (16, 32))]
    written(graph, tmp_path, inner, halved, graph.DepthToSpace(back, blocksize=2), feeds=feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [(0.5, 1.5), (0.75, 2.5), (1.25, 0.25)])
def test_fractions_scale_free_sizes(mode, scales, tmp_path):
    graph = OnnxGraph()
    x = graph.input(1, 3, "height", "width", value=noise(1, 3, 12, 17))
    nearest = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    y = graph.Resize(
        x, None, [1.0, 1.0, *scales], mode=mode, **nearest if mode == "nearest" else {}
    )
    feeds = [{"x": noise(1, 3, *size)} for size in ((21, 10), (7, 303))]
    assert layer_types(written(graph, tmp_path, y, feeds=feeds)) == ["Interp"]


def test_a_free_batch(tmp_path):
    graph = OnnxGraph()
    x = graph.input("batch", 3, "height", 6, value=noise(1, 3, 5, 6))
    source = graph.save(tmp_path / "m.onnx", graph.Conv(x, graph.weight(4, 3, 3, 3)))
    assert "make that 1 with --shape" in refusal(source, tmp_path / "m.param")
    assert_runs(source, convert(source, tmp_path / "m.param", "--shape=1,3,height,6"), graph.feeds)
    source = convert(source, tmp_path / "batch.onnx", "--shape=batch,3,5,6")
    assert "free batch is 1" in nnferry("convert", source, "-o", tmp_path / "m.param").stdout
    assert_runs(source, tmp_path / "m.param", graph.feeds)


def test_outputs_keep_their_order_whoever_else_reads_them(tmp_path):
    graph = OnnxGraph()
    x = graph.input(1, 4, 6)
    graph.input(2, name="unused")
    first = graph.Tanh(x, name="with spaces\nand " + "é" * 200)
    early, _, late = graph.Split(graph.Exp(first), axis=2, num_outputs=3, outputs=3)
    last = graph.Relu(graph.Sub(early, late))
    outputs = last, late, graph.Identity(x), early, graph.Identity(last), graph.Neg([1.0, 2.0])
    written(graph, tmp_path, *outputs)


def test_settings_keep_every_bit(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=np.ones(3, np.float32))
    numbers = [1.2345678e-7, -123456792.0, 1 / 3, 3.4028235e38]
    outputs = [graph.Mul(x, np.float32(number)) for number in numbers]
    result = written(graph, tmp_path, *outputs)
    wanted = run_onnx(tmp_path / "m.onnx", graph.feeds)
    assert_close(run_like(result, graph.feeds, wanted), wanted, 0)


def test_infinities_which_no_setting_can_hold(tmp_path):
    graph = OnnxGraph()
    x, y = graph.input(1, 4, 5), graph.input(4, 1)
    masked = graph.Where(graph.GreaterOrEqual(x, y), x, -np.inf)
    written(
        graph, tmp_path, masked, graph.Pad(x, [0, 0, 1, 0, 1, 0], np.inf), graph.Add(x, -np.inf)
    )


@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"scale": 0.3}])
def test_attention_is_one_layer(attributes, tmp_path):
    graph = OnnxGraph(opset=23)
    operands = graph.input(2, 4, 5, 8), graph.input(2, 2, 5, 8), graph.input(2, 2, 5, 6)
    result = written(graph, tmp_path, graph.Attention(*operands, **attributes))
    assert set(layer_types(result)) <= {"Reshape", "MemoryData", "SDPA"}


def test_an_unrolled_cell_stores_its_weights_once(tmp_path):
    graph = OnnxGraph()
    weights = graph.weight(1, 48, 9), graph.weight(1, 48, 16), graph.weight(1, 96)
    result = written(graph, tmp_path, graph.GRU(graph.input(30, 1, 9), *weights, hidden_size=16))
    assert "GRU" not in layer_types(result)
    assert result.with_suffix(".bin").stat().st_size < 2.5 * 4 * 48 * (9 + 16)


def test_state_is_explicit(tmp_path):
    graph = OnnxGraph()
    total = graph.Add(graph.input(1, 5), graph.input(1, 5, name="sum"))
    source, result = graph.save(tmp_path / "m.onnx", graph.Tanh(total), total), tmp_path / "m.param"
    summary = report("convert", source, "-o", result, "--carry", f"sum={total}")
    assert_close(load_arrays(summary["state_file"]), {"sum": np.zeros((1, 5), np.float32)})
    wanted = list(run_onnx(source, graph.feeds).values())
    names = [summary["outputs"][0]["name"], summary["state"][0]["output"]]
    assert_close(run_like(result, graph.feeds, dict(zip(names, wanted, strict=True))), wanted)


def test_an_embedding(tmp_path):
    source, table = tmp_path / "m.nnf", np.arange(6, dtype=np.float32).reshape(3, 2)
    source.write_text(
        "nnf 1 input x: int32[1, 4] constant table: float32[3, 2] = [0, 1, 2, 3, 4, 5]\n"
        "y = Gather(table, x) output y"
    )
    tokens = np.array([[2, 0, 1, 2]], np.int32)
    wanted = {"y": table[tokens]}
    assert_close(run_like(convert(source, tmp_path / "m.param"), {"x": tokens}, wanted), wanted)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('input "a b": float32[2] y = Abs("a b")', "no spaces"),
        ("input x: float32[2, 3, 2, 3, 2] y = Abs(x)", "at most four axes"),
        ("input x: float32[2] y = Greater(x, x)", "'y' is bool"),
        ("input x: float32[2] y = ArgReduce(x, reduction=maximum, element=int32)", "ArgReduce"),
    ],
)
def test_refusals(text, cause, tmp_path):
    (tmp_path / "m.nnf").write_text(f"nnf 1 {text} output y")
    assert cause in refusal(tmp_path / "m.nnf", tmp_path / "m.param")
