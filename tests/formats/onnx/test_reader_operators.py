"""The reader's operators with varied attributes and opsets, judged by ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert
from support.runtimes import run_file

MICROSOFT = {"domain": "com.microsoft"}
AUTO_PADS = ["SAME_UPPER", "SAME_LOWER", "VALID"]


def normal(graph, *shape):
    return graph.random.standard_normal(shape, np.float32)


def paddings(rank):
    return [{"pads": [1, 0, 1][:rank] + [0, 1, 1][:rank]}] + [{"auto_pad": p} for p in AUTO_PADS]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(check, rank):
    graph = OnnxGraph(opset=11)
    x, kernel = graph.input(2, 6, *[9, 8, 7][:rank]), [3, 4, 2][:rank]
    results = [graph.Conv(x, graph.weight(5, 6, *kernel), dilations=[2, 1, 3][:rank])]
    for padding, groups in itertools.product(paddings(rank), [1, 2, 6]):
        window = {"strides": [2, 3, 1][:rank], "group": groups, **padding}
        bias = graph.weight(12)
        results.append(graph.Conv(x, graph.weight(12, 6 // groups, *kernel), bias, **window))
        weights = graph.weight(6, 12 // groups, *kernel)
        results.append(graph.ConvTranspose(x, weights, bias, **window))
    check(graph, *results)


def test_sizes_of_transposed_convolutions(check):
    graph = OnnxGraph()
    x, weights = graph.input(1, 2, 5, 4), graph.weight(2, 3, 3, 2)
    variants = [
        {"output_padding": [1, 2], "pads": [1, 0, 0, 1]},
        {"output_padding": [1, 0], "dilations": [2, 3]},
        {"output_shape": [10, 10]},
        {"output_shape": [12, 12]},
        {"output_shape": [10, 8], "auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_UPPER"},
    ]
    check(graph, *[graph.ConvTranspose(x, weights, strides=[2, 3], **more) for more in variants])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools(check, rank):
    graph = OnnxGraph(opset=19)
    x = graph.input(2, 3, *[9, 8, 7][:rank])
    results = [graph.GlobalAveragePool(x), graph.GlobalMaxPool(x)]
    for padding in [*paddings(rank), {**paddings(rank)[0], "ceil_mode": 1}]:
        window = {"kernel_shape": [3, 4, 2][:rank], "strides": [2, 3, 2][:rank], **padding}
        results += [graph.AveragePool(x, count_include_pad=flag, **window) for flag in (0, 1)]
        results += [graph.LpPool(x, p=3, **window), *graph.MaxPool(x, outputs=2, **window)]
        results.append(graph.MaxPool(x, outputs=2, storage_order=1, **window)[1])
    check(graph, *results)


def test_deformable_convolution_and_folding(check):
    graph = OnnxGraph(opset=19)
    x, weights = graph.input(2, 4, 7, 6), graph.weight(6, 2, 3, 2)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    offsets, mask = graph.input(2, 24, 3, 5), graph.input(2, 12, 3, 5)
    operands = [x, weights, offsets, graph.weight(6), mask]
    check(
        graph,
        graph.DeformConv(*operands, group=2, offset_group=2, **window),
        graph.Col2Im(graph.input(2, 24, 15), [7, 6], [3, 2], **window),
    )


def test_resize(check):
    graph = OnnxGraph(opset=19)
    x = graph.input(1, 2, 7, 5)
    modes = [{"mode": "linear"}, {"mode": "cubic"}, {"nearest_mode": "floor"}, {}]
    rules = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    results = []
    for mode, rule in itertools.product(modes, rules):
        settings = {"coordinate_transformation_mode": rule, **mode}
        results.append(graph.Resize(x, None, [1.0, 1.0, 1.7, 0.7], **settings))
        results.append(graph.Resize(x, None, None, [1, 2, 3, 11], **settings))
    check(graph, *results)


@pytest.mark.parametrize("scale", [1 / 3, 0.1, 1 / 300, 0.75, 5 / 3])
@pytest.mark.parametrize("length", [899, 900, 901])
def test_a_free_size_is_scaled_by_a_fraction(check, scale, length):
    graph = OnnxGraph(opset=19)
    x = graph.input(1, 2, "n", value=graph.random.random((1, 2, length), np.float32))
    check(graph, graph.Resize(x, None, [1.0, 1.0, scale], mode="linear"))


def test_opset_7(check):
    graph = OnnxGraph(opset=7)
    x = graph.input(2, 3, 4, 5)
    statistics = [graph.weight(3, 4, 5, positive=True) for _ in range(4)]
    check(
        graph,
        graph.BatchNormalization(x, *statistics, spatial=0),
        graph.Clip(x, min=-0.3),
        graph.Dropout(x, ratio=0.3),
        graph.Hardmax(x, axis=2),
        graph.LogSoftmax(x, axis=2),
        graph.LRN(x, size=3, alpha=0.3),
        graph.Pad(x, pads=[0, 0, 1, -1, 0, 1, 2, 0], value=1.5),
        graph.ReduceSum(x, axes=[1, 3], keepdims=0),
        graph.Slice(x, starts=[1, -3], ends=[9, -1], axes=[1, 3]),
        graph.Softmax(x),
        *graph.Split(x, axis=3, split=[2, 3], outputs=2),
        graph.Squeeze(graph.Unsqueeze(x, axes=[0, 3]), axes=[3]),
        *graph.TopK(x, k=2, axis=2, outputs=2),
        graph.Upsample(x, scales=[1.0, 1.0, 1.5, 2.0]),
        graph.Upsample(x, scales=[1.0, 1.0, 1.5, 2.0], mode="linear"),
    )


def test_opset_10(check):
    graph = OnnxGraph(opset=10)
    x = graph.input(2, 3, 7, 5)
    check(
        graph,
        graph.Resize(x, [1.0, 1.0, 0.6, 2.5]),
        graph.Resize(x, [1.0, 1.0, 0.6, 2.5], mode="linear"),
        graph.Slice(x, [-1, -100], [-(2**63), -100], [2, 3], [-2, -1]),
        graph.Slice(x, [1], [2**63 - 1], [-1], [2**40]),
    )


def test_products(check):
    graph = OnnxGraph()
    results = []
    for swap_a, swap_b, bias in itertools.product([0, 1], [0, 1], [(5,), (1, 5), (3, 1), ()]):
        a = graph.input(*((4, 3) if swap_a else (3, 4)))
        for make, alpha in [(graph.weight, 1.0), (graph.weight, 0.5), (graph.input, 2.0)]:
            b, c = make(*((5, 4) if swap_b else (4, 5))), normal(graph, *bias)
            results.append(graph.Gemm(a, b, c, transA=swap_a, transB=swap_b, alpha=alpha, beta=0.7))
    for a, b in [((4,), (4, 5)), ((2, 3, 4), (4, 5)), ((2, 3, 4), (4,)), ((2, 1, 3, 4), (6, 4, 5))]:
        results.append(graph.MatMul(graph.input(*a), graph.weight(*b)))
    a, b = graph.input(4, 2, 3), graph.input(2, 5, 4)
    flags = {"transA": 1, "transB": 1, "transBatchA": 1}
    check(graph, *results, graph.FusedMatMul(a, b, alpha=0.3, **flags, **MICROSOFT))


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers(check, operator, gates, direction):
    graph = OnnxGraph(opset=14)
    count, units = 1 + (direction == "bidirectional"), 6
    operands = [graph.input(5, 3, 4)]
    operands += [graph.weight(count, gates * units, size) for size in (4, units)]
    optional = [graph.weight(count, 2 * gates * units), np.int32([5, 2, 4])]
    optional += [graph.input(count, 3, units)]
    special = {
        "RNN": {"activations": ["Relu"] * count},
        "GRU": {"linear_before_reset": 1},
        "LSTM": {
            "activations": ["HardSigmoid", "Tanh", "Tanh"] * count,
            "activation_alpha": [0.25] * count,
            "activation_beta": [0.5] * count,
        },
    }[operator]
    if operator == "LSTM":
        optional += [graph.input(count, 3, units), graph.weight(count, 3 * units)]
    settings = {"hidden_size": units, "direction": direction, "outputs": 2 + (operator == "LSTM")}
    check(
        graph,
        *graph.add(operator, *operands, **settings),
        *graph.add(operator, *operands, *optional, **settings),
        *graph.add(operator, *operands, *optional, **special, **settings),
    )


def test_free_sizes_flow_through_shape_arithmetic(check):
    graph = OnnxGraph()
    x = graph.input("batch", 4, "length", value=normal(graph, 3, 4, 6))
    length = graph.Gather(graph.Shape(x), 2)
    half = graph.Unsqueeze(graph.Div(length, 2), [0])
    check(
        graph,
        graph.Reshape(x, graph.Concat([0], half, [-1], axis=0)),
        graph.Slice(x, half, [-1], [2]),
        graph.Range(1, length, 2),
        graph.Expand(graph.ReduceMean(x, [2]), graph.Shape(x)),
        graph.Resize(x, None, [1.0, 1.0, 1.5], mode="linear"),
        *graph.Split(x, axis=2, num_outputs=2, outputs=2),
    )


def test_sizes_that_depend_on_data(check):
    graph = OnnxGraph()
    x = graph.input(3, 4, 5)
    is_large = graph.Greater(graph.input(4), 0.0)
    boxes, scores = graph.Abs(graph.input(2, 30, 4)), graph.input(2, 3, 30)
    check(
        graph,
        graph.NonZero(graph.Relu(x)),
        graph.Compress(x, is_large, axis=1),
        graph.Reshape(x, graph.input(value=[0, -1, 2])),
        *graph.TopK(x, graph.input(value=[3]), largest=0, outputs=2),
        graph.NonMaxSuppression(boxes, scores, [7], [0.2], [0.5]),
        graph.NonMaxSuppression(boxes, scores, [2**63 - 1], [0.3], center_point_box=1),
    )


def test_sequences(check):
    graph = OnnxGraph()
    x = graph.input(2, 7, 3)
    pieces = graph.SplitToSequence(x, 3, axis=1)
    changed = graph.SequenceInsert(graph.SequenceErase(pieces, 0), graph.Neg(x), -1)
    rows = graph.SplitToSequence(x, axis=-1, keepdims=0)
    check(
        graph,
        graph.SequenceAt(pieces, -1),
        graph.SequenceLength(changed),
        graph.ConcatFromSequence(changed, axis=1),
        graph.ConcatFromSequence(rows, axis=1, new_axis=1),
    )


def test_every_way_to_store_a_tensor(check):
    graph = OnnxGraph(opset=13)
    results = []
    for name in ["FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT16", "INT32", "UINT32", "UINT64"]:
        values = [[3, 100, 0], [7, 1, -2 if name[0] != "U" else 2]]
        tensor = helper.make_tensor("", getattr(TensorProto, name), [2, 3], np.ravel(values))
        results.append(graph.Constant(value=tensor))
    for indices in ([1, 5], [[0, 1], [1, 2]]):
        parts = [
            numpy_helper.from_array(array) for array in (np.float32([2, 3]), np.int64(indices))
        ]
        sparse = graph.Constant(sparse_value=helper.make_sparse_tensor(*parts, [2, 3]))
        results.append(graph.Add(graph.input(2, 3), sparse))
    check(graph, *results, graph.Constant(value_floats=[1.5, 2]), graph.Constant(value_int=-4))


def test_fourier_transforms(check):
    graph = OnnxGraph(opset=17)
    signal, spectrum = graph.input(2, 50, 1), graph.input(2, 6, 5, 2)
    check(
        graph,
        graph.STFT(signal, 7, graph.HannWindow(12)),
        graph.STFT(signal, 5, None, 16, onesided=0),
        graph.MatMul(graph.input(3, 257), graph.MelWeightMatrix(40, 512, 16000, 60.0, 7600.0)),
        graph.DFT(signal, 64, onesided=1),
        graph.DFT(spectrum, axis=1, inverse=1),
        graph.DFT(spectrum, 4, axis=2),
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding_by_amounts_that_are_data(check, mode):
    graph = OnnxGraph(opset=19)
    x = graph.input(2, "rows", 5, value=normal(graph, 2, 4, 5))
    amounts = [[0, 3, 1, 1, 0, 4], [0, 0, 0, 0, 0, 0], [0, 1, -1, 0, -1, 2]]
    check(graph, *[graph.Pad(x, graph.input(value=pads), mode=mode) for pads in amounts])


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_padding_that_goes_around_the_axis(tmp_path, mode, target):
    """ONNX Runtime refuses to reflect so far, and NumPy defines it."""
    graph = OnnxGraph(opset=19)
    y = graph.Pad(graph.input(2, 4), graph.input(value=[3, 9, 0, 5]), mode=mode)
    result = convert(graph.save(tmp_path / "m.onnx", y), tmp_path / f"result.{target}")
    assert_close(run_file(result, graph.feeds), [np.pad(graph.feeds["x"], [(3, 0), (9, 5)], mode)])


def test_the_last_of_repeated_updates_stays(check):
    graph = OnnxGraph()
    x, places = graph.input(4, 3), [[2], [0], [2], [2], [0]]
    check(
        graph,
        graph.ScatterND(x, places, graph.input(5, 3)),
        graph.ScatterND(x, graph.input(value=places), graph.input(5, 3)),
        graph.ScatterElements(x, graph.input(value=[[1, 1, -2]] * 4), graph.input(4, 3), axis=1),
    )


@pytest.mark.parametrize("element", [np.int8, np.uint8, np.int16, np.int32])
def test_bitwise_operators(check, element):
    graph, limits = OnnxGraph(), np.iinfo(element)
    edges = np.array([limits.min, limits.max, limits.max // 3, 0, 1, limits.min // 7], element)
    a, b = graph.input(value=edges), graph.input(value=edges[:, None])
    check(graph, graph.BitwiseAnd(a, b), graph.BitwiseOr(a, b))
