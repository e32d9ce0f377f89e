"""ONNX to TFLite: forms that TFLite lacks or spells differently, and how native the result looks.

Every result is judged in LiteRT, with XNNPACK and with the reference kernels, by ONNX Runtime.
"""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert
from support.runtimes import load_tflite, run_onnx, run_tflite
from support.tflite_models import as_list, parsed, versioned_operators


@pytest.fixture
def graph():
    return OnnxGraph(opset=20)


@pytest.fixture
def check(graph, tmp_path):
    """Converts, compares on the graph's own feeds and on further ones, and gives the operators."""

    def check(outputs, *further_feeds, flags=()):
        source, result = graph.save(tmp_path / "m.onnx", *as_list(outputs)), tmp_path / "m.tflite"
        convert(source, result, *flags)
        for feeds in (graph.feeds, *further_feeds):
            wanted = run_onnx(source, feeds)
            for reference_kernels in (False, True):
                assert_close(run_tflite(result, feeds, reference_kernels), wanted)
        return [name for name, _ in versioned_operators(result)]

    return check


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def on_pixels(graph, layer, *shape):
    """A channels-first layer inside a model that is channels-last, and so needs no TRANSPOSE."""
    rank = len(shape)
    x = graph.Transpose(graph.input(*shape), perm=[0, rank - 1, *range(1, rank - 1)])
    return graph.Transpose(layer(x), perm=[0, *range(2, rank), 1])


def conv(*shape, **attributes):
    return lambda g, x: g.Conv(x, g.weight(*shape), g.weight(shape[0]), **attributes)


def deconv(*shape, **attributes):
    return lambda g, x: g.ConvTranspose(x, g.weight(*shape), **attributes)


def resize(*scales, **attributes):
    return lambda g, x: g.Resize(x, None, [1.0, 1.0, *scales], **attributes)


def pool(kind, **attributes):
    return lambda g, x: g.add(f"{kind}Pool", x, kernel_shape=[3, 3], **attributes)


LAYERS = {
    "same": (conv(5, 6, 3, 5, pads=[1, 2, 1, 2]), "CONV_2D"),
    "same at stride 2": (conv(5, 6, 3, 3, pads=[0, 0, 1, 1], strides=[2, 2]), "CONV_2D"),
    "symmetric at stride 2": (conv(5, 6, 3, 3, pads=[1] * 4, strides=[2, 2]), "PAD CONV_2D"),
    "relu6": (lambda g, x: g.Clip(conv(5, 6, 1, 1)(g, x), 0.0, 6.0), "CONV_2D"),
    "no bias": (lambda g, x: g.Conv(x, g.weight(5, 6, 2, 3)), "CONV_2D"),
    "multiplier": (conv(12, 1, 3, 2, group=6), "DEPTHWISE_CONV_2D"),
    "groups": (conv(4, 3, 3, 2, group=2), "CONV_2D"),
    "transposed": (deconv(6, 5, 4, 4, strides=[2, 2], pads=[1] * 4), "TRANSPOSE_CONV"),
    "transposed and cropped": (
        deconv(6, 5, 3, 3, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
        "TRANSPOSE_CONV SLICE",
    ),
    "transposed and dilated": (deconv(6, 5, 3, 2, strides=[2, 1], dilations=[2, 3]), None),
    "transposed depthwise": (deconv(6, 1, 4, 4, strides=[2, 2], pads=[1] * 4, group=6), None),
    "maximum after relu": (
        lambda g, x: pool("Max", strides=[2, 2], pads=[1] * 4)(g, g.Relu(x)),
        "RELU PAD MAX_POOL_2D",
    ),
    "maximum": (pool("Max", strides=[2, 2], pads=[1] * 4), "PADV2 MAX_POOL_2D"),
    "ceil mode": (pool("Max", strides=[2, 2], ceil_mode=1), "MAX_POOL_2D"),
    "mean": (pool("Average", pads=[1] * 4), "AVERAGE_POOL_2D"),
    "mean of padding": (pool("Average", pads=[1] * 4, count_include_pad=1), "PAD AVERAGE_POOL_2D"),
    "dilated pool": (pool("Max", dilations=[2, 1]), None),
    "doubling": (resize(2.0, 2.0, mode="nearest"), "RESIZE_NEAREST_NEIGHBOR"),
    "bilinear": (
        resize(1.5, 2.0, mode="linear", coordinate_transformation_mode="pytorch_half_pixel"),
        "RESIZE_BILINEAR",
    ),
    "cubic": (resize(1.5, 2.0, mode="cubic"), None),
    "hard sigmoid": (lambda g, x: g.HardSigmoid(x, alpha=1 / 6), "ADD MUL"),
    "clip": (lambda g, x: g.Clip(x, -0.5, 0.75), "MINIMUM MAXIMUM"),
    "edge": (lambda g, x: g.Pad(x, [0, 0, 1, 0, 0, 0, 1, 1], mode="edge"), "MIRROR_PAD"),
    "wide edge": (lambda g, x: g.Pad(x, [0, 0, 2, 0, 0, 0, 1, 3], mode="edge"), None),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, graph, check):
    layer, wanted = LAYERS[name]
    operators = check(on_pixels(graph, lambda x: layer(graph, x), 2, 8, 10, 6))
    assert wanted is None or operators == wanted.split()


@pytest.mark.parametrize(
    ("layer", "shape", "builtin"),
    [
        (conv(4, 3, 3, pads=[1, 1]), (2, 9, 3), "CONV_2D"),
        (deconv(3, 4, 4, strides=[2], pads=[1, 1]), (2, 9, 3), "TRANSPOSE_CONV"),
        (
            conv(4, 3, 2, 3, 4, strides=[1, 2, 3], pads=[1, 0, 2, 0, 1, 1]),
            (1, 5, 6, 7, 3),
            "CONV_3D",
        ),
        (conv(4, 1, 2, 3, 1, group=2), (1, 5, 6, 7, 2), "CONV_3D"),
        (deconv(3, 4, 2, 3, 2, strides=[1, 2, 3]), (1, 2, 4, 5, 3), "CONV_3D_TRANSPOSE"),
    ],
)
def test_other_ranks(layer, shape, builtin, graph, check):
    assert builtin in check(on_pixels(graph, lambda x: layer(graph, x), *shape))


def test_computed_weights(graph, check):
    check(graph.Conv(graph.input(1, 3, 6, 7), graph.input(4, 3, 2, 5), graph.input(4)))


def test_functions_that_tflite_lacks(graph, check):
    x = graph.input(value=np.linspace(-0.95, 0.95, 24, dtype=np.float32).reshape(4, 6))
    names = "Erf Tan Asin Acos Atan Sinh Cosh Asinh Atanh Softplus Softsign Selu Mish"
    check([graph.add(name, x) for name in names.split()])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_division_truncates(dtype, graph, check):
    a, b = (
        graph.input(value=np.array(numbers, dtype)) for numbers in ([7, -7, 7, -7], [2, 2, -3, -3])
    )
    check(
        [graph.Div(a, b), graph.Mod(a, b), graph.Mod(a, b, fmod=1), graph.Abs(a)],
        flags=["--narrow"],
    )


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scattering_over_data(reduction, graph, check):
    x, places = graph.input(4, 3, 2), graph.input(value=np.int64([[3, -1], [0, 1]]))
    rows = graph.ScatterND(x, places, graph.input(2, 2), reduction=reduction)
    single = graph.ScatterND(
        x, graph.input(value=np.int64([2])), graph.input(3, 2), reduction=reduction
    )
    check([rows, single, graph.ScatterND(x, [[2], [0]], graph.input(2, 3, 2), reduction=reduction)])


def test_the_last_update_of_a_place_wins(graph, check):
    check(
        graph.ScatterElements(
            graph.input(5), graph.input(value=np.int64([3, 1, 3])), graph.input(3)
        )
    )


BINARY = "Add Sub Mul Div Max Min PRelu Less Concat Where"
OF_ANY_RANK = f"""{BINARY} Abs Neg Floor Ceil Round Exp Sin Cos Tanh Sigmoid Relu LeakyRelu Elu Gelu
HardSwish Softmax LogSoftmax Split ReduceMean ReduceMax ReduceSum CumSum MatMul Tile Pad Slice
Gather ArgMax Sqrt Clip QuantizeLinear"""


@pytest.mark.parametrize("name", OF_ANY_RANK.split())
def test_more_axes_than_the_kernels_take(name, graph, check):
    shape = (2, 3, 2, 1, 2, 2, 4)
    x = graph.input(value=np.abs(normal(*shape)) if name == "Sqrt" else normal(*shape))
    further = {
        **dict.fromkeys(["ReduceMean", "ReduceMax", "ReduceSum"], ([1, 4],)),
        "CumSum": (1,),
        "MatMul": (normal(4, 5),),
        "Tile": ([1, 2, 1, 3, 1, 2, 1],),
        "Pad": ([1, 0] * 7,),
        "Slice": ([1, 1], [3, 3], [1, 6]),
        "Gather": ([1, 0, 1],),
        "Clip": (0.0, 6.0),
        "QuantizeLinear": (0.05, np.int8(3)),
    }.get(name, ())
    if name in BINARY.split():
        further = (graph.input(*shape),)
    if name == "Where":
        x, further = graph.Less(x, 0.0), (x, *further)
    options = {"Concat": {"axis": 2}, "Split": {"axis": 2, "num_outputs": 2, "outputs": 2}}
    check(graph.add(name, x, *further, **options.get(name, {})))


def test_empty_products(graph, check):
    check(
        [
            graph.Gemm(graph.input(3, 0), normal(0, 4), normal(4)),
            graph.MatMul(graph.input(2, 0), graph.input(0, 5)),
        ]
    )


def test_choosing_positions(graph, check):
    x = graph.input(3, 5, 4)
    check(
        [
            *graph.TopK(x, [2], axis=1, outputs=2),
            *graph.TopK(x, [3], largest=0, outputs=2),
            graph.ArgMax(x, axis=1),
            graph.ArgMin(graph.Round(x), axis=2, keepdims=0, select_last_index=1),
            graph.Gather(x, graph.input(value=np.int64([-1, 2])), axis=1),
        ]
    )


def test_a_free_batch_costs_no_operators(graph, check):
    x = graph.input("batch", 4, 6, value=normal(2, 4, 6))
    sliced = graph.Slice(graph.Reshape(x, [0, 8, 3]), [1, -7], [2**62, -2], [0, 1])
    assert check(graph.Tanh(sliced), {"x": normal(5, 4, 6)}) == ["RESHAPE", "STRIDED_SLICE", "TANH"]


def test_free_sizes_are_read_from_the_tensors_that_have_them(graph, check, tmp_path):
    x = graph.input("batch", "length", 6, value=normal(2, 5, 6))
    operators = check(graph.Reshape(x, [0, 0, 2, 3]), {"x": normal(3, 1, 6)})
    assert operators == ["SHAPE", "STRIDED_SLICE", "CONCATENATION", "RESHAPE"]
    output = load_tflite(tmp_path / "m.tflite").get_output_details()[0]
    assert list(output["shape_signature"]) == [-1, -1, 2, 3]


def test_free_image_sizes(graph, check):
    x = graph.input("batch", 3, "height", "width", value=normal(1, 3, 8, 10))
    y = pool("Max", strides=[2, 2], ceil_mode=1)(graph, conv(4, 3, 3, 3, pads=[1] * 4)(graph, x))
    y = resize(2.0, 2.0, mode="nearest")(
        graph, deconv(4, 2, 3, 3, strides=[2, 2], pads=[1] * 4)(graph, y)
    )
    check([y, graph.Flatten(y)], {"x": normal(2, 3, 11, 7)})


def subgraph(inner, outputs, inputs=()):
    declared = [helper.make_tensor_value_info(*given) for given in inputs]
    results = [helper.make_empty_tensor_value_info(name) for name in as_list(outputs)]
    return helper.make_graph(inner.nodes, "inner", declared, results, inner.initializers)


def test_branches_see_outer_sizes_and_may_fail(graph, check, tmp_path):
    x, flag = graph.input("n", 3, value=normal(2, 3)), graph.input(value=np.bool_(True))
    size, fixed = graph.Shape(x, name="size"), graph.input(2, 4)
    sound, broken = OnnxGraph(), OnnxGraph()
    filled = sound.Expand(sound.constant(1.5, "filler"), size, name="filled")
    clash = broken.Add(fixed, broken.constant([1.0, 2.0, 3.0], "misfit"), name="clash")
    y = graph.If(flag, then_branch=subgraph(sound, filled), else_branch=subgraph(broken, clash))
    source = graph.model(y)
    source.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    onnx.save(source, tmp_path / "m.onnx")
    result = convert(tmp_path / "m.onnx", tmp_path / "m.tflite")
    feeds = graph.feeds | {"x": normal(5, 3)}
    assert_close(run_tflite(result, feeds), [np.full((5, 3), 1.5, np.float32)])
    with pytest.raises(RuntimeError, match="Division by 0"):
        run_tflite(result, feeds | {flag: np.array(False)})


@pytest.mark.parametrize("layer", ["LSTM", "GRU", "RNN"])
def test_no_state_survives_a_call(layer, graph, check, tmp_path):
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[layer]
    x = graph.input("time", "batch", 4, value=normal(3, 2, 4))
    y = graph.add(
        layer, x, graph.weight(1, gates * 5, 4), graph.weight(1, gates * 5, 5), hidden_size=5
    )
    assert "WHILE" in check(y, {"x": normal(6, 1, 4)})
    tensors = [
        tensor for inner in parsed(tmp_path / "m.tflite").subgraphs for tensor in inner.tensors
    ]
    assert not any(tensor.isVariable for tensor in tensors)


def test_a_float16_interface_stays_and_so_do_its_weights(graph, tmp_path):
    x = graph.input(value=np.float16(normal(1, 3, 6, 7)))
    source = graph.save(tmp_path / "m.onnx", graph.Conv(x, np.float16(normal(4, 3, 2, 5))))
    result = convert(source, tmp_path / "m.tflite")
    assert_close(run_tflite(result, graph.feeds), run_onnx(source, graph.feeds), 1e-2)
    operators = [name for name, _ in versioned_operators(result)]
    assert (operators.count("CAST"), operators.count("DEQUANTIZE")) == (2, 1)


def test_the_file_is_aligned_deduplicated_and_reproducible(graph, tmp_path):
    weights = normal(40, 40)
    y = graph.Tanh(graph.MatMul(graph.input(2, 40, name="z"), weights))
    y = graph.Gemm(graph.Add(y, graph.input(40, name="a")), weights.T.copy(), transB=1)
    source = graph.save(tmp_path / "m.onnx", y)
    content = convert(source, tmp_path / "m.tflite").read_bytes()
    assert content == convert(source, tmp_path / "again.tflite").read_bytes()
    assert content.count(weights.T.tobytes()) == 1
    assert content.index(weights.T.tobytes()) % 64 == 0
    runner = load_tflite(tmp_path / "m.tflite").get_signature_runner("serving_default")
    assert_close(runner(**graph.feeds), run_onnx(source, graph.feeds))


def in_steps(graph, x, scale, zero_point):
    parameters = np.float32(scale), np.int8(zero_point)
    return graph.DequantizeLinear(graph.QuantizeLinear(x, *parameters), *parameters)


def test_scales_that_a_kernel_dictates_are_met_in_integers(graph, tmp_path):
    a, b = in_steps(graph, graph.input(2, 7), 0.03, 4), in_steps(graph, graph.input(2, 3), 0.02, -9)
    y = in_steps(graph, graph.Concat(a, b, axis=1), 0.04, 1)
    y = in_steps(graph, graph.Softmax(in_steps(graph, graph.Tanh(y), 0.01, 3)), 0.005, -100)
    source = graph.save(tmp_path / "m.onnx", y)
    result = convert(source, tmp_path / "m.tflite")
    got, wanted = run_tflite(result, graph.feeds)[y], run_onnx(source, graph.feeds)[y]
    assert np.abs(got - wanted).max() < 2.5 * 0.005  # each requantizing may cost a step
    assert [name for name, _ in versioned_operators(result)].count("DEQUANTIZE") == 1
