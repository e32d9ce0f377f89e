"""Small ONNX models that together reach every row of the ONNX writer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert
from support.runtimes import run_onnx

NEWEST_IN_RUNTIME = 28


@dataclass
class Case:
    build: Callable[[OnnxGraph], list[str]]
    opsets: range  # that can express it
    source_opset: int

    def save(self, path: Path) -> dict[str, np.ndarray]:
        graph = OnnxGraph(opset=self.source_opset)
        graph.save(path, *self.build(graph))
        return graph.feeds

    def check(self, folder: Path, opset: int) -> onnx.ModelProto:
        """Convert, and let ONNX's checker and ONNX Runtime judge."""
        feeds = self.save(folder / "source.onnx")
        result = convert(folder / "source.onnx", folder / "m.onnx", "--opset", opset)
        onnx.checker.check_model(str(result), full_check=True)
        assert_close(run_onnx(result, feeds), run_onnx(folder / "source.onnx", feeds))
        model = onnx.load(result)
        assert model.opset_import[0].version == opset
        # Opset 9 is written in the version that declares weights as inputs.
        assert model.ir_version == helper.find_min_ir_version_for(model.opset_import) - (opset == 9)
        return model


CASES: dict[str, Case] = {}


def case(first: int = 9, last: int = NEWEST_IN_RUNTIME, source: int = 21) -> Any:
    def register(build: Callable[[OnnxGraph], list[str]]) -> None:
        CASES[build.__name__] = Case(build, range(first, last + 1), source)

    return register


def integers(graph: OnnxGraph, low: int, high: int, *shape: int, element: Any = np.int64) -> str:
    return graph.input(value=graph.random.integers(low, high, shape).astype(element))


def free(graph: OnnxGraph, *shape: int | str) -> str:
    sizes = [{"n": 3, "h": 11, "w": 14}.get(str(size), size) for size in shape]
    return graph.input(*shape, value=graph.random.standard_normal(sizes, np.float32))


def subgraph(graph: OnnxGraph, start: int, inputs: Any, outputs: Any) -> onnx.GraphProto:
    """Moves the nodes from `start` on into a graph of their own."""
    nodes = graph.nodes[start:]
    graph.nodes[start:] = [helper.make_node("Identity", ["x"], [f"{n.name}_"]) for n in nodes]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, f"from{start}", inputs, results)


@case()
def unary(g):
    x = g.input(3, 5)
    small, large = g.Tanh(x), g.Add(g.Abs(x), 1.5)
    names = "Neg Sign Floor Ceil Round Exp Sin Cos Atan Sinh Cosh Asinh Erf Sigmoid Relu Softplus"
    return [
        *(g.add(name, x) for name in (*names.split(), "Softsign", "HardSwish", "Mish", "Selu")),
        *(g.add(name, small) for name in ("Tan", "Asin", "Acos", "Atanh")),
        *(g.add(name, large) for name in ("Log", "Acosh", "Reciprocal")),
        g.Reciprocal(g.Sqrt(large)),
        g.Clip(x, -0.5, 0.7),
        g.Clip(x, None, 0.2),
        g.LeakyRelu(x, alpha=0.3),
        g.Elu(x, alpha=0.7),
        g.HardSigmoid(x, alpha=0.3, beta=0.4),
        g.Gelu(x),
        g.Gelu(x, approximate="tanh"),
        g.Mul(small, g.Sigmoid(small)),
        g.IsNaN(g.Log(x)),
        g.Identity(x),
    ]


@case()
def binary(g):
    a, b = g.input(2, 3, 5), g.input(3, 1)
    i, j = integers(g, -20, 20, 4, 5), integers(g, 1, 7, 5)
    p, q = g.Less(a, b), g.GreaterOrEqual(a, 0.1)
    return [
        *(g.add(name, a, b) for name in ("Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu")),
        *(g.add(name, i, j) for name in ("Div", "Mod", "Equal", "LessOrEqual", "Greater")),
        *(g.add(name, p, q) for name in ("And", "Or", "Xor")),
        g.Mod(i, j, fmod=1),
        g.Pow(g.Abs(a), b),
        g.Not(g.Equal(i, j)),
        g.Not(p),
        g.Where(p, a, b),
        g.Clip(i, -3, 11),
        g.Cast(a, to=TensorProto.INT32),
    ]


@case(first=10)
def float_remainder(g):
    return [g.Mod(g.input(2, 3, 5), g.input(3, 1), fmod=1)]


@case(first=18)
def bits(g):
    i, j = integers(g, 0, 200, 4, 5, element=np.uint8), integers(g, 0, 7, 5, element=np.uint8)
    return [
        *(g.add(f"Bitwise{name}", i, j) for name in ("And", "Or", "Xor")),
        *(g.BitShift(i, j, direction=way) for way in ("LEFT", "RIGHT")),
        g.BitwiseNot(i),
    ]


@case(source=28)
def signed_shifts(g):
    i, j = integers(g, -99, 99, 4, 5, element=np.int32), integers(g, 0, 9, 5, element=np.int32)
    return [g.BitShift(i, j, direction=way) for way in ("LEFT", "RIGHT")]


@case()
def movement(g):
    x = g.input(2, 8, 6, 4)
    return [
        g.Reshape(x, [4, -1, 3]),
        g.Transpose(x, perm=[2, 0, 3, 1]),
        g.Slice(x, [1, -1], [7, -99], [1, 3], [2, -1]),
        g.Slice(x, [4], [0], [2], [-3]),
        g.Gather(x, 3, axis=2),
        *g.Split(x, [3, 1, 4], axis=1, outputs=3),
        g.Concat(x, g.Neg(x), axis=2),
        g.Expand(g.input(3, 1), [2, 3, 4]),
        g.Tile(x, [1, 2, 1, 3]),
        g.Pad(x, [0, 1, 2, 0, 1, 0, 1, 3], 0.5),
        *(g.Pad(x, [0, 0, 2, 1, 0, 0, 1, 3], mode=mode) for mode in ("reflect", "edge", "wrap")),
        *(g.DepthToSpace(x, blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
        g.SpaceToDepth(x, blocksize=2),
    ]


@case()
def indexing(g):
    x, some = g.input(4, 5, 3), g.constant(np.array([[[1, 0, 2]], [[-1, 3, 0]]], np.int32))
    rows = g.input(value=np.array([[3, 1], [0, -2]]))
    return [
        g.Gather(x, integers(g, -5, 5, 2, 3), axis=1),
        g.GatherElements(x, some, axis=1),
        g.GatherND(x, rows),
        g.GatherND(x, integers(g, 0, 5, 4, 1), batch_dims=1),
        g.ScatterElements(x, some, g.input(2, 1, 3), axis=1),
        g.ScatterND(x, rows, g.input(2, 3)),
        g.OneHot(rows, 4, [0.5, 2.0], axis=1),
        g.ReverseSequence(x, g.input(value=np.array([5, 1, 3, 2])), batch_axis=0, time_axis=1),
        g.NonZero(g.Greater(x, 0.3)),
    ]


@case(first=18)
def combining_scatters(g):
    x, rows, updates = g.input(4, 3), g.input(value=np.array([[3], [0], [3]])), g.input(3, 3)
    return [g.ScatterND(x, rows, updates, reduction=way) for way in ("add", "mul", "max", "min")]


@case()
def reductions(g):
    x = g.input(2, 3, 4, 5)
    kinds = ("Sum", "Mean", "Prod", "Max", "Min", "L2", "LogSumExp")
    return [
        *(g.add(f"Reduce{kind}", x, [1, 3], keepdims=len(kind) % 2) for kind in kinds),
        g.GlobalAveragePool(x),
        g.GlobalMaxPool(x),
        g.ArgMax(x, axis=2, keepdims=0),
        g.ArgMin(g.Round(x), axis=3, select_last_index=1),
        *g.TopK(x, [2], axis=2, outputs=2),
        *g.TopK(x, [3], largest=0, outputs=2),
        g.CumSum(x, 2, exclusive=1, reverse=1),
        g.Softmax(x, axis=1),
        g.LogSoftmax(x),
    ]


@case()
def norms(g):
    x = g.input(2, 6, 4, 5)
    return [
        g.BatchNormalization(x, *(g.weight(6, positive=True) for _ in range(4))),
        g.LayerNormalization(x, g.weight(5), g.weight(5), epsilon=0.01),
        g.LayerNormalization(x, g.weight(4, 5), axis=2),
        g.InstanceNormalization(x, g.weight(6), g.weight(6)),
        g.GroupNormalization(x, g.weight(6), g.weight(6), num_groups=2),
        g.LpNormalization(x, axis=1),
        g.LRN(x, size=3, alpha=0.3, beta=0.6, bias=1.5),
    ]


@case(source=23)
def attention(g):
    q, k, v = g.input(2, 4, 3, 8), g.input(2, 2, 5, 8), g.input(2, 2, 5, 6)
    allowed = g.input(value=np.arange(15).reshape(3, 5) % 4 != 1)
    return [
        g.Attention(q, k, v, g.input(2, 1, 3, 5), scale=0.4),
        g.Attention(q, k, v, allowed),
        g.Attention(q, k, v, is_causal=1),
        g.RMSNormalization(q, g.weight(8)),
    ]


@case()
def products(g):
    a, b = g.input(3, 4), g.input(2, 5, 4)
    return [
        g.Gemm(a, g.weight(4, 6), g.weight(6)),
        g.Gemm(a, g.input(5, 3), transA=1, transB=1),
        g.Add(g.MatMul(b, g.weight(4, 7)), g.weight(7)),
        g.MatMul(b, g.Transpose(g.input(2, 3, 4), perm=[0, 2, 1])),
        g.Einsum(b, b, a, equation="bij,bik,lk->bjl"),
    ]


@case()
def convolutions(g):
    x = g.input(2, 4, 9, 8)
    return [
        g.Conv(x, g.weight(6, 2, 3, 2), g.weight(6), group=2, strides=[2, 1], pads=[1, 0, 2, 1]),
        g.Conv(x, g.weight(3, 4, 2, 3), dilations=[2, 1]),
        g.Conv(g.input(1, 3, 9), g.weight(2, 3, 4), auto_pad="SAME_LOWER"),
        g.Conv(g.input(1, 2, 4, 5, 6), g.weight(3, 2, 2, 3, 1)),
        g.ConvTranspose(x, g.weight(4, 3, 3, 2), g.weight(3), strides=[2, 3], pads=[1, 0, 0, 1]),
        g.ConvTranspose(x, g.weight(4, 3, 2, 3), group=2, strides=[3, 2], output_padding=[2, 1]),
        g.ConvTranspose(x, g.weight(4, 1, 2, 2), group=4, dilations=[2, 1]),
        g.ConvTranspose(x, g.input(4, 3, 2, 2), group=2),
    ]


@case(source=22)
def pools(g):
    x = g.input(2, 3, 9, 8)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
    overhanging = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1}
    return [
        *g.MaxPool(x, outputs=2, **window),
        g.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 3]),
        g.MaxPool(x, **overhanging),
        *(
            g.AveragePool(x, count_include_pad=counts, **settings)
            for counts in (0, 1)
            for settings in (window, overhanging)
        ),
    ]


@case()
def resizes(g):
    x = g.input(1, 2, 5, 7)
    rules = ("asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel")
    return [
        *(
            g.Resize(x, None, None, [1, 2, 9, 4], mode=mode, coordinate_transformation_mode=rule)
            for mode in ("nearest", "linear", "cubic")
            for rule in rules
        ),
        g.Resize(x, None, [1.0, 1.0, 1.7, 0.6], mode="linear"),
        g.Resize(x, None, [1.0, 1.0, 2.0, 3.0], nearest_mode="ceil"),
        g.Resize(g.input(2, 3, 5), None, None, [2, 3, 8], mode="linear"),
    ]


@case(last=21)
def sampling(g):
    x, boxes = g.input(2, 3, 8, 9), np.array([[0.5, 1, 9, 7], [2, 3, 12.5, 11]], np.float32)
    regions = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    return [
        g.GridSample(x, g.input(2, 4, 5, 2), padding_mode="border", align_corners=1),
        g.GridSample(x, g.input(2, 4, 5, 2), mode="cubic"),
        g.RoiAlign(x, g.input(value=boxes), [1, 0], sampling_ratio=2, **regions),
        g.MaxRoiPool(x, np.hstack([np.float32([[1], [0]]), boxes]), pooled_shape=[2, 3]),
    ]


@case()
def fourier(g):
    return [g.DFT(g.input(3, 8, 2)), g.DFT(g.input(2, 3, 4, 2), inverse=1)]


@case(first=10)
def suppression(g):
    corners = g.random.uniform(0, 1, (1, 12, 2)).astype(np.float32)
    boxes = g.input(value=np.concatenate([corners, corners + 0.6], axis=2))
    return [g.NonMaxSuppression(boxes, g.input(1, 1, 12), [9], [0.4], [-0.5])]


@case()
def recurrence(g):
    x, lengths = g.input(5, 3, 4), g.input(value=np.array([5, 2, 4], np.int32))

    def weights(ways, gates):
        rows = gates * 6
        return g.weight(ways, rows, 4), g.weight(ways, rows, 6), g.weight(ways, 2 * rows)

    states = g.input(2, 3, 6), g.input(2, 3, 6), g.weight(2, 18)
    both = {"hidden_size": 6, "direction": "bidirectional"}
    hard = {"activation_alpha": [0.3], "activation_beta": [0.5], "hidden_size": 6}
    return [
        *g.LSTM(x, *weights(2, 4), lengths, *states, outputs=3, **both),
        g.LSTM(x, *weights(1, 4), activations=["HardSigmoid", "Relu", "Relu"], **hard),
        *g.GRU(x, *weights(2, 3), linear_before_reset=1, outputs=2, **both),
        g.GRU(x, *weights(1, 3), hidden_size=6, direction="reverse", clip=0.4),
        g.RNN(x, *weights(1, 1)[:2], hidden_size=6, activations=["Relu"]),
    ]


@case()
def free_sizes(g):
    x = free(g, "n", 4, "h", "w")
    n, h, w = (g.Shape(x, start=axis, end=axis + 1) for axis in (0, 2, 3))
    count = g.Squeeze(g.Mul(h, w))
    return [
        g.Reshape(x, [0, 2, 2, -1]),
        g.Reshape(x, g.Concat(w, g.Mul(n, [4]), h, axis=0)),
        g.Unsqueeze(x, [1]),
        g.Slice(x, [1, -3], [-1, 99], [2, 3]),
        g.Slice(x, [0], [12], [3], [5]),
        g.Slice(x, [-1], [-99], [2], [-2]),
        g.Slice(x, [-2], [1], [2], [-1]),
        g.Slice(x, g.Div(h, [2]), g.Sub(w, [4]), [2]),
        g.Gather(x, -1, axis=3),
        g.Tile(x, g.Concat([1, 1, 2], n, axis=0)),
        g.Expand(g.input(4, 1), g.Concat(n, [1], w, axis=0)),
        g.Pad(x, g.Concat([0] * 7, g.Mod(g.Neg(w), [4]), axis=0)),
        g.Range(2, count, 7),
        g.Range(0.5, g.Cast(count, to=TensorProto.FLOAT), 10.0),
        g.Shape(g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2])),
        g.Conv(x, g.weight(2, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
        g.Resize(x, None, [1.0, 1.0, 2.0, 1.5], mode="linear"),
        g.Resize(x, None, None, g.Concat(n, [4], w, [5], axis=0), mode="linear"),
        g.Reshape(g.input(3, 4), g.input(value=np.array([2, 6]))),
    ]


@case()
def control(g):
    x = g.input(2, 3)
    branches = {}
    for side, operator in (("then_branch", "Sin"), ("else_branch", "Identity")):
        start = len(g.nodes)
        branches[side] = subgraph(g, start, [], [g.add(operator, x)])
    chosen = [g.If(g.input(value=np.array(flag)), **branches) for flag in (True, False)]

    start, declare = len(g.nodes), helper.make_tensor_value_info
    carried = [
        declare("step", TensorProto.INT64, []),
        declare("go", TensorProto.BOOL, []),
        declare("sum", TensorProto.FLOAT, [2, 3]),
    ]
    total = g.Add(g.Mul("sum", x), g.Cast("step", to=TensorProto.FLOAT))
    body = subgraph(g, start, carried, [g.Identity("go"), total, g.Neg(total)])
    results = g.Loop(g.input(value=np.array(4)), np.array(True), x, body=body, outputs=2)
    return [*chosen, g.Reshape(results[0], [2, 3]), results[1]]


@case(last=27)
def quantization(g):
    x, scales = g.input(2, 3, 4), [0.02, 0.05, 0.01]
    nibbles = helper.make_tensor("nibbles", TensorProto.INT4, [32, 3], np.arange(96) % 15 - 7)
    g.initializers.append(nibbles)
    blocks = g.DequantizeLinear("nibbles", g.weight(2, 3, positive=True), axis=0, block_size=16)
    return [
        g.QuantizeLinear(x, 0.02, np.uint8(100)),
        g.QuantizeLinear(x, scales, np.int8([3, -4, 0]), axis=1),
        g.QuantizeLinear(x, 0.001, np.int16(7)),
        g.DequantizeLinear(integers(g, -99, 99, 2, 3, element=np.int8), scales, np.int8([1, 2, 3])),
        g.MatMul(g.input(2, 5, 32), blocks),
    ]
