"""ONNX Runtime's own operators, judged by it."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.onnx_models import OnnxGraph

MICROSOFT = {"domain": "com.microsoft"}


def normal(graph, *shape):
    return graph.random.standard_normal(shape, np.float32)


@pytest.mark.parametrize("bits", [4, 8])
def test_block_quantized_weights(check, bits):
    graph = OnnxGraph()
    outputs, inputs, block, blocks = 5, 40, 16, 3

    def packed(*shape):
        return graph.random.integers(0, 256, shape, np.uint8)

    x, weights = graph.input(2, 3, inputs), packed(outputs, blocks, block * bits // 8)
    scales, zero_points = normal(graph, outputs * blocks), packed(outputs * -(-blocks * bits // 8))
    scales[4] = 0
    settings = {"K": inputs, "N": outputs, "bits": bits, "block_size": block, **MICROSOFT}
    check(
        graph,
        graph.MatMulNBits(x, weights, scales, **settings),
        graph.MatMulNBits(x, weights, abs(scales), zero_points, None, graph.weight(5), **settings),
    )


def test_fused_integer_products(check):
    graph = OnnxGraph(opset=21)
    stored = graph.random.integers(0, 256, (9, 5), np.uint8)
    scales, zero_points = abs(normal(graph, 5)), stored[0]
    a, bias = graph.input(value=stored.T.copy()), graph.weight(5)
    table = helper.make_tensor("table", TensorProto.INT4, [3, 32], graph.random.integers(-8, 8, 96))
    graph.initializers.append(table)
    rows, mixed = graph.input(value=[[2, 0], [1, 2]]), np.float32([[1, -2], [-0.5, 0], [3, 4]])
    check(
        graph,
        graph.DynamicQuantizeMatMul(graph.input(4, 9), stored, scales, zero_points, **MICROSOFT),
        graph.MatMulIntegerToFloat(
            a, stored, 0.1, scales, np.uint8(9), zero_points, bias, **MICROSOFT
        ),
        graph.GatherBlockQuantized("table", rows, mixed, block_size=16, **MICROSOFT),
    )


def test_fused_norms_and_activations(check):
    graph = OnnxGraph()
    x, skip = graph.input(2, 3, 8), graph.input(2, 3, 8)
    scale, shift, bias = (graph.weight(8) for _ in range(3))
    words = graph.input(value=np.int32([[1, 4, 2], [0, 3, 3]]))
    mask = graph.input(value=np.int32([[1, 1, 1], [1, 1, 0]]))
    tables = [graph.weight(rows, 8) for rows in (5, 6, 2)]
    check(
        graph,
        graph.SkipLayerNormalization(x, skip, scale, shift, bias, epsilon=0.1, **MICROSOFT),
        graph.SkipSimplifiedLayerNormalization(x, skip, scale, epsilon=0.1, **MICROSOFT),
        *graph.EmbedLayerNormalization(
            words, mask, *tables, scale, shift, mask, outputs=2, **MICROSOFT
        ),
        graph.BiasGelu(x, bias, **MICROSOFT),
        graph.FastGelu(x, bias, **MICROSOFT),
        graph.QuickGelu(x, **MICROSOFT),
        graph.Gelu(x, **MICROSOFT),
    )


def test_fused_attention(check):
    graph = OnnxGraph()
    x, other = graph.input(2, 3, 8), graph.input(2, 5, 8)
    weights, bias = graph.weight(8, 24), graph.weight(24)
    lengths, mask = np.int32([3, 2]), np.int32([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]])
    heads = {"num_heads": 2, **MICROSOFT}
    cached = {"unidirectional": 1, **heads}
    past = [graph.input(2, 2, 2, 4) for _ in range(2)]
    angles = [graph.weight(9, 2) for _ in range(2)]
    check(
        graph,
        graph.Attention(x, weights, bias, lengths, **heads),
        *graph.Attention(x, weights, bias, mask, graph.input(2, 2, 2, 2, 4), outputs=2, **heads),
        graph.Attention(x, weights, bias, scale=0.2, **cached),
        graph.MultiHeadAttention(x, other, other, bias, mask, graph.input(1, 2, 3, 5), **heads),
        *graph.MultiHeadAttention(x, x, x, None, None, None, *past, outputs=3, **cached),
        graph.RotaryEmbedding(x, [4], *angles, **MICROSOFT),
        graph.RotaryEmbedding(x, [[0, 3, 1], [8, 2, 2]], *angles, interleaved=1, **MICROSOFT),
    )


@pytest.mark.parametrize(
    ("past", "steps", "last"), [(0, 4, [3, 3]), (5, 1, [5, 3]), (8, 1, [4, 2])]
)
@pytest.mark.parametrize("more", [{}, {"do_rotary": 1}, {"local_window_size": 2, "softcap": 2.0}])
def test_grouped_query_attention(check, past, steps, last, more):
    graph = OnnxGraph()
    operands = [graph.input(2, steps, heads * 16) for heads in (4, 2, 2)]
    operands += [graph.input(2, 2, past, 16) for _ in range(2)]
    operands += [graph.input(value=np.int32(last)), np.int32(max(last) + 1)]
    operands += [graph.weight(9, 8) for _ in range(2) if "do_rotary" in more]
    settings = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **more, **MICROSOFT}
    check(graph, *graph.GroupQueryAttention(*operands, **settings))


@pytest.mark.parametrize("more", [{}, {"smooth_softmax": 1}])
def test_attention_sinks(check, more):
    graph = OnnxGraph()
    operands = [graph.input(1, 3, heads * 16) for heads in (4, 2, 2)]
    operands += [graph.input(1, 2, 2, 16) for _ in range(2)]
    operands += [np.int32([4]), np.int32(5), *[None] * 4, None if more else graph.weight(4)]
    settings = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **more, **MICROSOFT}
    check(graph, *graph.GroupQueryAttention(*operands, **settings))


def test_quantized_attention(check):
    graph = OnnxGraph()
    x = graph.input(value=graph.random.integers(0, 256, (2, 3, 8), np.uint8))
    weights = graph.random.integers(-60, 60, (8, 24), np.int8)
    operands = [x, weights, graph.weight(24), 0.01, abs(normal(graph, 24)) / 100, np.int32([3, 2])]
    operands += [np.uint8(120), np.zeros(24, np.int8)]
    check(graph, graph.QAttention(*operands, num_heads=2, **MICROSOFT))


@pytest.mark.parametrize("rule", ["linear", "gated_delta"])
def test_linear_attention_of_free_length(check, rule):
    graph = OnnxGraph()

    def tokens(width, spread=1.0):
        return graph.input(2, "tokens", width, value=normal(graph, 2, 5, width) * spread)

    operands = [tokens(4 * 3), tokens(2 * 3, 0.3), tokens(2 * 5), graph.input(2, 2, 3, 5)]
    operands += [tokens(2 * 3, 0.1), tokens(2)] if rule != "linear" else []
    settings = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule, **MICROSOFT}
    check(graph, *graph.LinearAttention(*operands, outputs=2, **settings))


@pytest.mark.parametrize("bits", [4, 8])
def test_packed_tables(check, bits):
    graph = OnnxGraph()
    table = graph.random.integers(0, 256, (5, 48 * bits // 8), np.uint8)
    zero_points = graph.random.integers(0, 256, (5, -(-3 * bits // 8)), np.uint8)
    operands = [table, graph.input(value=[[4, 0], [1, -2]]), normal(graph, 5, 3)]
    settings = {"bits": bits, "block_size": 16, **MICROSOFT}
    check(
        graph,
        graph.GatherBlockQuantized(*operands, **settings),
        graph.GatherBlockQuantized(*operands, zero_points, **settings),
    )


def test_bitsandbytes_weights(check):
    graph = OnnxGraph()
    operands = [graph.input(2, 3, 21), graph.random.integers(0, 256, 74, np.uint8)]
    settings = {"K": 21, "N": 7, "block_size": 16, **MICROSOFT}
    scales = abs(normal(graph, 10))
    check(graph, *[graph.MatMulBnb4(*operands, scales, quant_type=k, **settings) for k in (0, 1)])


def test_layers_with_activations(check):
    graph = OnnxGraph()
    convolved = [graph.input(1, 3, 6, 7), graph.weight(4, 3, 3, 2), graph.weight(4)]
    multiplied = [graph.input(2, 5), graph.weight(5, 3), graph.weight(3)]
    results = [graph.FusedConv(*convolved, graph.input(1, 4, 4, 6), activation="Relu", **MICROSOFT)]
    with_parameters = {"Clip": [-0.5, 1.0], "LeakyRelu": [0.3], "HardSigmoid": [0.3, 0.4]}
    for name, parameters in with_parameters.items():
        settings = {"activation": name, "activation_params": parameters, **MICROSOFT}
        results.append(graph.FusedConv(*convolved, **settings))
    for name in ["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"]:
        results.append(graph.FusedGemm(*multiplied, activation=name, **MICROSOFT))
    for name in ["Elu", "LeakyRelu"]:
        settings = {"activation": name, "activation_alpha": 0.7, **MICROSOFT}
        results.append(graph.FusedGemm(*multiplied, **settings))
    check(graph, *results)


@pytest.mark.parametrize(
    ("direction", "steps", "scales"), [("reverse", 4, (1,)), ("bidirectional", "steps", (2, 12))]
)
def test_dynamically_quantized_lstm(check, direction, steps, scales):
    graph, count = OnnxGraph(), scales[0]
    operands = [graph.input(steps, 2, 5, value=normal(graph, 4, 2, 5))]
    operands += [graph.random.integers(-60, 60, (count, size, 12), np.int8) for size in (5, 3)]
    operands += [graph.weight(count, 24), None, graph.input(count, 2, 3), None, None]
    for _ in range(2):
        operands += [abs(normal(graph, *scales)) / 50, np.zeros(scales, np.int8)]
    settings = {"direction": direction, "hidden_size": 3, **MICROSOFT}
    check(graph, *graph.DynamicQuantizeLSTM(*operands, outputs=3, **settings))
