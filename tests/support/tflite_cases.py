"""A small TFLite model for every builtin that is read, and for each of its forms.

A case takes a TfliteGraph and returns its outputs. No two axes have the same size.
"""

import itertools
import struct
from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from support.tflite_models import RELU, RELU6, RELU_N1_TO_1, SAME, TANH, VALID, Kind

CASES = {}
INT8, UINT8, INT16 = Kind("int8", 0.03, 5), Kind("uint8", 0.03, 121), Kind("int16", 1e-4)
QUANTIZED = {"int8": INT8, "uint8": UINT8, "int16": INT16}
STRIDES = {"stride_h": 2, "stride_w": 3}
UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}


def case(build):
    CASES[build.__name__] = build
    return build


def cases(**variants):
    """One case for each of the variants, which is the function's second argument."""

    def add(build):
        for name, variant in variants.items():
            CASES[f"{build.__name__}-{name}"] = partial(lambda v, g: build(g, v), variant)
        return build

    return add


def named(words):
    return {word: word for word in words.split()}


def wider(kind, factor):
    return Kind(kind.dtype, kind.scale * factor, kind.zero_point - (kind.dtype != "int16") * 7)


PLAIN = named("float32 int32 int64 int8 uint8 int16 bool")
ALL_KINDS = PLAIN | {f"quantized-{name}": kind for name, kind in QUANTIZED.items()}


@case
def unary(g):
    x = g.input(2, 3, 5)
    names = "ABS NEG SIGN FLOOR CEIL ROUND EXP SIN COS TANH LOGISTIC HARD_SWISH SQUARE ELU"
    names += " RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 GELU ZEROS_LIKE"
    large = g.MUL(x, 4.0)
    results = [g.add(name, large) for name in names.split()]
    results += [g.add(name, g.EXP(x)) for name in ("SQRT", "RSQRT", "LOG")]
    return [*results, g.GELU(x, approximate=True), g.LEAKY_RELU(x, alpha=0.3)]


@cases(**named("float32 int32"))
def binary(g, kind):
    a, b = g.input(2, 1, 5, kind=kind), g.input(3, 1, kind=kind)
    results = [g.add(n, a, b) for n in ("MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE")]
    divisor = np.array([3, -2, 7, -5, 1], kind)
    results += [g.add(n, a, divisor) for n in ("DIV", "FLOOR_DIV", "FLOOR_MOD")]
    for name, activation in (("ADD", RELU), ("SUB", RELU6), ("MUL", RELU_N1_TO_1)):
        results += [g.add(name, a, b), g.add(name, b, a, fused_activation_function=activation)]
    powers = g.POW(g.ABS(a), np.array([[1], [2], [3]], kind))
    return [*results, powers, g.ADD_N(a, g.NEG(g.ABS(a)), g.SIGN(a))]


@case
def float_binary(g):
    x = g.input(2, 3, 4, 5)
    slopes = [g.weight(1, 1, 5), g.weight(3, 4, 5), g.weight(3, 1, 1)]
    return [g.ATAN2(x, g.input(2, 3, 4, 5)), *(g.PRELU(x, slope) for slope in slopes)]


@cases(**named("float32 int32 int64"), quantized=INT8)
def comparisons(g, kind):
    a, b = g.input(4, 1, 9, kind=kind), g.input(7, 1, kind=kind)
    names = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
    return [g.add(name, a, other, out="bool") for name in names.split() for other in (a, b)]


@case
def logic(g):
    a, b = g.input(2, 1, 5, kind="bool"), g.input(3, 5, kind="bool")
    x = g.input(3, 5, kind="int32")
    return [
        *(g.LOGICAL_AND(a, b), g.LOGICAL_OR(a, b), g.LOGICAL_NOT(a), g.NOT_EQUAL(a, b)),
        *(g.REDUCE_ANY(b, [0]), g.REDUCE_ALL(a, [0], keep_dims=True)),
        *(g.BITWISE_XOR(x, [1, 2, 3, 4, 5]), g.RIGHT_SHIFT(x, [0, 1, 2, 3, 4])),
        g.BITCAST(x, out="uint32"),
    ]


@cases(**ALL_KINDS)
def selection(g, kind):
    a, b = g.input(3, 4, kind=kind), g.input(3, 4, kind=kind)
    return [
        g.SELECT(g.input(3, 4, kind="bool"), a, b, out=kind),
        g.SELECT(g.input(value=[True, False, True]), a, b, out=kind),
        g.SELECT_V2(g.input(2, 1, 4, kind="bool"), a, g.input(3, 1, kind=kind), out=kind),
    ]


@case
def casts(g):
    x = g.input(value=g.random.uniform(0, 100, (2, 3)).astype(np.float32))
    names = "int8 uint8 int16 uint16 int32 uint32 int64 bool float16 float64"
    results = [g.CAST(x, out=name) for name in names.split()]
    stored = g.input(2, 3, kind=INT8)
    return [*results, g.CAST(stored, out="int32"), g.CAST(stored, out=Kind("int8", 0.5, -3))]


@cases(**QUANTIZED)
def quantization(g, kind):
    x = g.input(3, 5, kind=kind)
    others = [wider(kind, 1.7), INT8 if kind != INT8 else UINT8]
    requantized = [g.QUANTIZE(x, out=other) for other in others]
    return [g.QUANTIZE(g.input(3, 5), out=kind), g.DEQUANTIZE(x, out="float32"), *requantized]


@case
def quantization_by_channel(g):
    kind = Kind("int8", [0.01, 0.02, 0.05], [0, 0, 0], axis=1)
    weights = g.DEQUANTIZE(g.weight(2, 3, 4, kind=kind), out="float32")
    return [g.MUL(g.input(2, 3, 4), weights), g.FAKE_QUANT(g.input(40), min=-1, max=2, num_bits=8)]


@cases(**QUANTIZED)
def quantized_arithmetic(g, kind):
    a, b, out = g.input(2, 3, 5, kind=kind), g.input(3, 1, kind=wider(kind, 0.8)), wider(kind, 2)
    scaling = {"pot_scale_int16": False, "out": out}
    return [
        *(g.ADD(a, b, **scaling), g.SUB(a, b, fused_activation_function=RELU, **scaling)),
        *(
            g.MUL(a, b, out=out),
            g.RELU(a, out=out),
            g.RELU6(a),
            g.LEAKY_RELU(a, alpha=0.2, out=out),
        ),
        *(g.MAXIMUM(a, g.input(5, kind=kind)), g.MINIMUM(a, g.input(5, kind=kind))),
        *(g.MEAN(a, [1], out=out), g.SUM(a, [1], out=wider(kind, 3)), g.REDUCE_MAX(a, [0, 2])),
    ]


@cases(
    int8=(INT8, Kind("int8", 1 / 256, -128), Kind("int8", 1 / 128)),
    uint8=(UINT8, Kind("uint8", 1 / 256), Kind("uint8", 1 / 128, 128)),
)
def quantized_activations(g, kinds):
    kind, unit, signed = kinds
    x, logarithms = g.input(3, 7, kind=kind), Kind(kind.dtype, 1 / 16, unit.zero_point + 255)
    return [
        *(g.LOGISTIC(x, out=unit), g.TANH(x, out=signed), g.L2_NORMALIZATION(x, out=signed)),
        *(g.SOFTMAX(x, beta=1, out=unit), g.SOFTMAX(x, beta=0.4, out=unit)),
        *(g.LOG_SOFTMAX(x, out=logarithms), g.HARD_SWISH(x), g.GELU(x), g.RELU_N1_TO_1(x)),
        *(
            g.PRELU(x, g.weight(7, kind=wider(kind, 0.1))),
            g.ARG_MAX(x, 1, out="int32", output_type=2),
        ),
    ]


@case
def int8_functions(g):
    x = g.input(3, 7, kind=INT8)
    positive = g.input(value=np.arange(-100, 120, 9, np.int8), kind=Kind("int8", 0.02, -128))
    return [
        *(g.ABS(x), g.ELU(x), g.EXP(x, out=Kind("int8", 0.2, -128)), g.LOG(positive, out=INT8)),
        g.RSQRT(positive, out=Kind("int8", 0.01, -128)),
        g.SQUARED_DIFFERENCE(x, g.input(7, kind=INT8), out=Kind("int8", 0.2, -128)),
    ]


@cases(**ALL_KINDS)
def movement(g, kind):
    x = g.input(2, 3, 4, 5, kind=kind)
    return [
        *(g.RESHAPE(x, [4, -1, 3]), g.RESHAPE(x, new_shape=[-1, 8]), g.TRANSPOSE(x, [2, 0, -1, 1])),
        g.SQUEEZE(g.EXPAND_DIMS(g.EXPAND_DIMS(x, -1), 1), squeeze_dims=[1]),
        *(g.SLICE(x, [1, 0, 1, 2], [1, -1, 2, 3]), g.REVERSE_V2(x, [2])),
        g.STRIDED_SLICE(x, [0, -1, 1, 4], [2, 0, 9, 0], [1, -1, 2, -3], end_mask=2),
        g.CONCATENATION(x, g.input(2, 3, 1, 5, kind=kind), x, axis=-2),
        g.BROADCAST_TO(g.input(3, 1, kind=kind), [2, 3, 4]),
        *(g.GATHER(x, [[3, 0], [1, 1]], axis=2), g.GATHER_ND(x, [[1, 2], [0, 1], [1, 0]])),
        g.GATHER(x, g.input(value=np.int64([[4, 0, 1], [2, 2, 3]])), axis=-1, batch_dims=1),
    ]


@cases(**{name: kind for name, kind in ALL_KINDS.items() if name != "bool"})
def parts_and_padding(g, kind):
    x, amounts = g.input(2, 3, 4, 6, kind=kind), [[0, 0], [2, 1], [0, 3], [1, 0]]
    return [
        *g.SPLIT(-1, x, num_splits=3, out=[kind] * 3),
        *g.SPLIT_V(x, [1, -1], 2, num_splits=2, out=[kind] * 2),
        *(g.PAD(x, amounts), g.PADV2(x, amounts, g.weight(kind=x.kind))),
        *(g.MIRROR_PAD(x, amounts, mode=mode) for mode in (0, 1)),
        g.PACK(x, g.input(2, 3, 4, 6, kind=kind), values_count=2, axis=-2),
        *g.TOPK_V2(
            g.input(value=np.array([[3, 9, 1, 7]], x.kind.dtype), kind=kind), 3, out=[kind, "int32"]
        ),
    ]


@cases(**named("float32 int32"), quantized=INT8)
def blocks(g, kind):
    x = g.input(2, 4, 6, 12, kind=kind)
    batched = g.SPACE_TO_BATCH_ND(x, [2, 3], [[1, 1], [0, 3]])
    return [
        *(g.DEPTH_TO_SPACE(x, block_size=2), g.SPACE_TO_DEPTH(x, block_size=2), batched),
        *(g.BATCH_TO_SPACE_ND(batched, [3, 2], [[0, 1], [2, 0]]), g.TILE(x, [1, 2, 1, 3])),
        *g.UNPACK(x, num=4, axis=1, out=[kind] * 4),
    ]


@case
def slice_masks(g):
    x = g.input(3, 4, 5, 6)
    return [
        g.STRIDED_SLICE(x, [-1, 1], [0, 3], [1, 1], shrink_axis_mask=1, begin_mask=2),
        g.STRIDED_SLICE(x, [0, 0, 1], [0, 0, 5], [1, 1, 2], ellipsis_mask=1, new_axis_mask=2),
        g.STRIDED_SLICE(x, [1, 1, 2, 0], [2, 2, 3, 4], [1] * 4, offset=True),
    ]


@case
def indexing(g):
    x, ids = g.input(4, 3), g.input(value=[2, 0, 2, 1])
    return [
        *(g.ONE_HOT(ids, 3, 5.0, -1.0, axis=axis, out="float32") for axis in (0, -1)),
        g.SCATTER_ND(g.RESHAPE(ids, [4, 1]), x, [5, 3], out="float32"),
        g.SPARSE_TO_DENSE(g.input(value=[[0, 1], [2, 0]]), [3, 2], [1.5, 2.5], 7.0, out="float32"),
        *(g.SEGMENT_SUM(x, [0, 0, 1, 1]), g.UNSORTED_SEGMENT_SUM(x, ids, 4)),
        g.EMBEDDING_LOOKUP(ids, g.weight(3, 5), out="float32"),
        g.EMBEDDING_LOOKUP(ids, g.weight(3, 5, kind=Kind("int8", 0.1)), out="float32"),
        g.REVERSE_SEQUENCE(x, g.input(value=[4, 1, 2]), seq_dim=0, batch_dim=1),
        g.REVERSE_SEQUENCE(g.input(3, 2, 4), [4, 1], seq_dim=2, batch_dim=1),
        *(g.MATRIX_DIAG(x), g.MATRIX_SET_DIAG(x, g.input(3))),
        g.DYNAMIC_UPDATE_SLICE(x, g.input(2, 1), g.input(value=[3, 1])),
        g.BUCKETIZE(x, boundaries=[-1.0, 0.0, 0.5], out="int32"),
    ]


@cases(**named("MAX MIN PROD"))
def segments(g, name):
    return g.add(f"UNSORTED_SEGMENT_{name}", g.input(4, 3), g.input(value=[2, 0, 2, 1]), 3)


@cases(**named("float32 int32 int64"))
def reductions(g, kind):
    x = g.input(2, 3, 4, kind=kind)
    names = "SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN"
    results = [g.add(name, x, [-1, 2]) for name in names.split()]
    results += [g.SUM(x, [0, 2], keep_dims=True), g.SUM(x, [0, 1, 2])]
    flags = itertools.product((False, True), repeat=2)
    return results + [g.CUMSUM(x, -2, exclusive=a, reverse=b) for a, b in flags]


@case
def normalizations(g):
    x = g.input(2, 3, 4, 7)
    return [
        *(g.SOFTMAX(x, beta=1), g.SOFTMAX(x, beta=2.5), g.LOG_SOFTMAX(x), g.L2_NORMALIZATION(x)),
        *(
            g.ARG_MAX(x, 1, out="int64", output_type=4),
            g.ARG_MIN(x, -1, out="int32", output_type=2),
        ),
    ]


@case
def local_response(g):
    return g.LOCAL_RESPONSE_NORMALIZATION(
        g.input(2, 3, 4, 7), radius=2, bias=1.5, alpha=0.3, beta=0.7
    )


@case
def free_sizes(g):
    x = g.input(2, 5, 7, 3, free=(0, 1, 2))
    sizes = g.SHAPE(x, out="int32", out_type=2)
    batch, height, width, _ = g.UNPACK(sizes, num=4, out=["int32"] * 4)
    doubled = g.MUL(g.SLICE(sizes, [1], [2]), 2)
    return [
        g.RESHAPE(x, g.PACK(batch, g.MUL(height, width), 3, values_count=3)),
        g.RESHAPE(x, g.PACK(width, -1, height, values_count=3)),
        *(g.RESIZE_BILINEAR(x, doubled), g.RESIZE_NEAREST_NEIGHBOR(x, doubled)),
        *(g.FILL(doubled, 2.5, out="float32"), g.RANGE(1, width, 2), g.RANK(x, out="int32")),
        *(g.BROADCAST_ARGS(sizes, [4, 1, 1, 1, 3]), g.SHAPE(x, out="int64", out_type=4)),
        g.STRIDED_SLICE(x, [0, 1, -3, 0], [0, -1, 0, 2], [1, 2, 1, 1], end_mask=5),
        g.STRIDED_SLICE(x, [0, -2, 0, 0], [0, 0, 4, 0], [1, -1, 1, 1], end_mask=9),
        g.TILE(x, g.PACK(1, batch, 1, 2, values_count=4)),
        g.PAD(x, g.RESHAPE(g.PACK(0, 0, batch, 1, 0, height, 0, 0, values_count=8), [4, 2])),
        g.CONV_2D(x, g.weight(4, 3, 2, 3), g.weight(4), padding=SAME, **STRIDES),
        g.MAX_POOL_2D(x, filter_height=3, filter_width=2, padding=SAME, **STRIDES),
        *g.SPLIT_V(x, [2, -1], 1, num_splits=2, out=["float32"] * 2),
    ]


@case
def sizes_from_data(g):
    x, count = g.input(4, 6), g.input(value=3)
    places = g.WHERE(g.GREATER(x, 0.3, out="bool"), out="int64")
    return [
        *(places, g.GATHER_ND(x, places), *g.TOPK_V2(x, count, out=["float32", "int32"])),
        *(g.RESHAPE(x, g.input(value=[8, 3])), g.RANGE(g.input(value=0.5), 4.0, 0.75)),
    ]


def random_boxes(g, count):
    corners = g.random.uniform(0, 1, (count, 2))
    return np.float32(np.hstack([corners, corners + g.random.uniform(0.3, 0.8, (count, 2))]))


@case
def suppression(g):
    boxes, scores = g.input(value=random_boxes(g, 30)), g.input(30)
    halves = g.input(value=np.float32([[0, 0, 1, 2], [0, 0, 1, 1]]))  # they overlap by exactly 0.5
    return [
        *g.NON_MAX_SUPPRESSION_V4(boxes, scores, 25, 0.3, -0.5, out=["int32"] * 2),
        *g.NON_MAX_SUPPRESSION_V4(halves, g.input(2), 2, 0.5, -9.0, out=["int32"] * 2),
        *g.NON_MAX_SUPPRESSION_V5(
            boxes, scores, 6, g.input(value=0.4), 0.0, 0.0, out=["int32", "float32", "int32"]
        ),
    ]


@case
def spectrum(g):
    spectrum = g.RFFT2D(g.input(2, 3, 6), [4, 8], out="complex64")
    moved = g.RESHAPE(spectrum, [8, 5])
    return [g.add(name, moved, out="float32") for name in ("REAL", "IMAG", "COMPLEX_ABS")]


def layer(g, form, shape, axis=0):
    """The kind of x, the weights, the bias and the kind of the result for a kind of arithmetic."""
    channels = shape[axis]
    scales = g.random.uniform(0.001, 0.003, channels).astype(np.float32)
    if form == "float32":
        return form, g.weight(*shape), g.weight(channels), form
    if form == "float16":
        stored = [g.weight(*sizes, kind=Kind(form)) for sizes in (shape, [channels])]
        return "float32", *(g.DEQUANTIZE(part, out="float32") for part in stored), "float32"
    if form in ("hybrid", "widened"):
        weights = g.weight(*shape, kind=Kind("int8", scales, axis=axis))
        weights = g.DEQUANTIZE(weights, out="float32") if form == "widened" else weights
        return "float32", weights, g.weight(channels), "float32"
    kind = QUANTIZED.get(form, INT8)
    stored = Kind("uint8", 0.002, 140) if form == "uint8" else Kind("int8", scales, axis=axis)
    if form == "int4":
        nibbles = g.random.integers(0, 256, (np.prod(shape) + 1) // 2, np.uint8)
        stored = Kind("int4", scales * 16, axis=axis)
        weights = g.tensor(stored, shape, buffer=g.buffer(nibbles.tobytes()))
    else:
        weights = g.weight(*shape, kind=stored)
    sums = Kind(
        "int64" if form == "int16" else "int32", np.float32(kind.scale) * np.float32(stored.scale)
    )
    bias = g.constant(g.random.integers(-2000, 2000, channels).astype(sums.dtype), sums)
    return kind, weights, bias, wider(kind, 2)


LAYER_FORMS = named("float32 float16 widened hybrid int8 uint8 int16 int4")


@cases(**LAYER_FORMS)
def convolution(g, form):
    kind, weights, bias, out = layer(g, form, (5, 3, 2, 4))
    conv = partial(g.CONV_2D, g.input(2, 8, 10, 4, kind=kind), weights, bias, out=out)
    return [
        conv(padding=SAME, fused_activation_function=RELU6, **STRIDES),
        conv(padding=VALID, **STRIDES),
        conv(padding=SAME, dilation_h_factor=2, dilation_w_factor=3, **UNIT_STRIDES),
    ]


@cases(**named("float32 int8"))
def grouped_convolution(g, form):
    kind, weights, bias, out = layer(g, form, (6, 3, 2, 2))
    return g.CONV_2D(g.input(1, 7, 9, 4, kind=kind), weights, bias, out=out, **STRIDES)


@cases(**LAYER_FORMS)
def depthwise(g, form):
    kind, weights, bias, out = layer(g, form, (1, 3, 2, 12), axis=3)
    inputs = {count: g.input(2, 8, 10, 12 // count, kind=kind) for count in (1, 3)}
    conv = partial(g.DEPTHWISE_CONV_2D, out=out)
    return [
        conv(inputs[1], weights, bias, depth_multiplier=1, dilation_h_factor=2, **UNIT_STRIDES),
        conv(inputs[3], weights, bias, depth_multiplier=3, padding=VALID, **STRIDES),
    ]


@cases(**named("float32 float16 int8 uint8 int16"))
def transposed_convolution(g, form):
    kind, weights, bias, out = layer(g, form, (5, 3, 4, 2))
    x = g.input(1, 4, 6, 2, kind=kind)
    forms = [(SAME, 8, 18), (SAME, 7, 16), (VALID, 9, 19), (VALID, 10, 21)]
    results = [
        g.TRANSPOSE_CONV(
            [1, height, width, 5], weights, x, bias, padding=padding, out=out, **STRIDES
        )
        for padding, height, width in forms
    ]
    sparse = {"stride_h": 4, "stride_w": 5, "fused_activation_function": RELU}
    return [*results, g.TRANSPOSE_CONV([1, 16, 30, 5], weights, x, out=out, **sparse)]


@case
def volumes(g):
    x, strides = g.input(1, 5, 6, 7, 2), {"stride_d": 1, **STRIDES}
    weights, bias = g.weight(2, 3, 4, 2, 3), g.weight(3)
    return [
        g.CONV_3D(x, weights, bias, padding=SAME, fused_activation_function=RELU, **strides),
        g.CONV_3D(x, weights, padding=VALID, dilation_d_factor=2, **strides),
        g.CONV_3D_TRANSPOSE(
            [1, 5, 12, 21, 3], g.weight(2, 3, 4, 3, 2), x, bias, out="float32", **strides
        ),
    ]


@case
def dilation_by_blocks(g):
    blocked = g.SPACE_TO_BATCH_ND(g.input(1, 8, 10, 3), [2, 2], [[2, 2], [2, 2]])
    y = g.CONV_2D(blocked, g.weight(4, 3, 3, 3), g.weight(4), padding=VALID, **UNIT_STRIDES)
    return g.BATCH_TO_SPACE_ND(y, [2, 2], [[0, 0], [0, 0]])


@cases(**LAYER_FORMS)
def dense(g, form):
    kind, weights, bias, out = layer(g, form, (5, 12))
    layer_of = partial(g.FULLY_CONNECTED, out=out, asymmetric_quantize_inputs=form == "hybrid")
    return [
        layer_of(g.input(2, 3, 4, kind=kind), weights, bias, fused_activation_function=RELU),
        layer_of(g.input(2, 3, 12, kind=kind), weights, None, keep_num_dims=True),
    ]


@case
def sparse_dense(g):
    """Blocks of 2 by 4, in compressed rows."""
    values = g.numbers((3, 2, 4), "float32")

    def level(size, **indices):
        vectors = {name: g.make("Uint8Vector", values=list_) for name, list_ in indices.items()}
        types = {f"{name}_type": 3 for name in indices}
        return g.make(
            "DimensionMetadata", format=bool(indices), dense_size=size, **vectors, **types
        )

    levels = [
        level(3),
        level(0, array_segments=[0, 2, 2, 3], array_indices=[0, 2, 1]),
        level(2),
        level(4),
    ]
    sparsity = g.make(
        "SparsityParameters", traversal_order=[0, 1, 2, 3], block_map=[0, 1], dim_metadata=levels
    )
    weights = g.tensor("float32", (6, 12), buffer=g.buffer(values.tobytes()), sparsity=sparsity)
    return g.FULLY_CONNECTED(g.input(2, 12), g.DENSIFY(weights), g.weight(6))


@cases(float32="float32", int8=INT8, int16=INT16)
def matrix_products(g, kind):
    out = kind if kind == "float32" else wider(kind, 12)
    shapes = {False: ((2, 1, 3, 4), (6, 4, 5)), True: ((2, 1, 4, 3), (6, 5, 4))}
    return [
        g.BATCH_MATMUL(
            g.input(*shapes[a][0], kind=kind),
            g.input(*shapes[b][1], kind=kind),
            adj_x=a,
            adj_y=b,
            out=out,
        )
        for a, b in itertools.product((False, True), repeat=2)
    ]


@cases(float32="float32", **QUANTIZED)
def pools(g, kind):
    x, window = g.input(2, 8, 10, 3, kind=kind), {"filter_height": 3, "filter_width": 4, **STRIDES}
    names = ["MAX_POOL_2D", "AVERAGE_POOL_2D"] + ["L2_POOL_2D"] * (kind == "float32")
    results = [
        g.add(name, x, padding=padding, **window) for name in names for padding in (SAME, VALID)
    ]
    return [*results, g.MAX_POOL_2D(x, fused_activation_function=RELU_N1_TO_1, **window)]


@cases(float32="float32", int8=INT8, uint8=UINT8)
def resizing(g, kind):
    x, rules = (
        g.input(2, 4, 7, 3, kind=kind),
        [{}, {"align_corners": True}, {"half_pixel_centers": True}],
    )
    names = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
    return [g.add(name, x, [9, 5], **rule) for name in names for rule in rules]


def lstm_parameters(g, features, hybrid=False):
    """Of a layer with 4 inputs and 5 units."""
    outputs, gates = 3 if "projection" in features else 5, range(4)

    def weight(gate, *shape):
        kind = Kind("int8", 0.004 + 0.001 * gate) if hybrid and len(shape) == 2 else None
        return None if gate == 0 and "coupled" in features else g.weight(*shape, kind=kind)

    return [
        *(weight(gate, 5, width) for width in (4, outputs) for gate in gates),
        *(weight(gate, 5) if "peepholes" in features else None for gate in range(3)),
        *(weight(gate, 5) for gate in gates),
        *((g.weight(3, 5), g.weight(3)) if "projection" in features else (None, None)),
    ], [g.variable(2, outputs), g.variable(2, 5)]


@cases(**named("plain peepholes hybrid time_major step coupled projection norms"))
def lstm(g, feature):
    parameters, states = lstm_parameters(g, feature, hybrid=feature == "hybrid")
    norms = [g.weight(5) if feature == "norms" else None for _ in range(4)]
    options = {"fused_activation_function": TANH, "cell_clip": 0.9, "proj_clip": 0.3}
    if feature == "step":
        return g.LSTM(g.input(2, 4), *parameters, *states, *norms, **options)
    x = g.input(6, 2, 4) if feature == "time_major" else g.input(2, 6, 4)
    return g.UNIDIRECTIONAL_SEQUENCE_LSTM(
        x, *parameters, *states, *norms, time_major=feature == "time_major", **options
    )


@cases(merged=True, apart=False)
def bidirectional_lstm(g, merges):
    (forward, first), (backward, second) = (lstm_parameters(g, "") for _ in range(2))
    return g.BIDIRECTIONAL_SEQUENCE_LSTM(
        *(g.input(6, 2, 4), *forward, *backward, *first, *second, *[None] * 9),
        fused_activation_function=TANH,
        merge_outputs=merges,
        out=["float32"] * (1 if merges else 2),
    )


@case
def rnn(g):
    def operands():
        return g.weight(5, 4), g.weight(5, 5), g.weight(5), g.variable(2, 5)

    x = g.input(2, 6, 4)
    return [
        g.RNN(g.input(2, 4), *operands(), fused_activation_function=RELU),
        g.UNIDIRECTIONAL_SEQUENCE_RNN(x, *operands(), fused_activation_function=TANH),
        g.BIDIRECTIONAL_SEQUENCE_RNN(
            x, *operands(), *operands(), None, None, None, merge_outputs=True
        ),
    ]


@case
def svdf(g):
    weights = g.weight(6, 4), g.weight(6, 5), g.weight(3)
    return g.SVDF(
        g.input(2, 4), *weights, g.variable(2, 30), rank=2, fused_activation_function=RELU
    )


@case
def cache(g):
    resource = g.resource("cache", np.ones((3, 400), np.float32))
    row = g.input(1, 400)
    rows = g.DYNAMIC_UPDATE_SLICE(g.read(resource), row, g.input(value=[1, 0]))
    g.assign(resource, rows)
    return rows


@cases(then=True, otherwise=False)
def condition(g, is_taken):
    x = g.input(2, 3, free=(0,))
    branches = {
        "then_subgraph_index": g.inner(lambda b: b.MUL(b.input(2, 3), b.weight(3))),
        "else_subgraph_index": g.inner(lambda b: b.TILE(b.input(2, 3), [2, 1])),
    }
    return g.IF(g.input(value=is_taken), x, out="float32", **branches)


@cases(never=0, thrice=3)
def loop(g, rounds):
    def inputs(inner):
        return [inner.input(value=0), inner.input(value=0), inner.input(2, 3), inner.input(1, 3)]

    def test(inner):
        counter, limit, *_ = inputs(inner)
        return inner.LESS(counter, limit, out="bool")

    def body(inner):
        counter, limit, x, rows = inputs(inner)
        x = inner.TANH(inner.FULLY_CONNECTED(x, inner.weight(3, 3), None))
        return inner.ADD(counter, 1), limit, x, inner.CONCATENATION(rows, x)

    graphs = {"cond_subgraph_index": g.inner(test), "body_subgraph_index": g.inner(body)}
    operands = [0, g.input(value=rounds), g.input(2, 3), g.input(1, 3)]
    results = g.WHILE(*operands, out=["int32", "int32", "float32", "float32"], **graphs)
    return [results[0], *results[2:]]


@case
def composite(g):
    decomposition = g.inner(lambda inner: inner.SUB(inner.TANH(inner.input(2, 3)), inner.input(3)))
    result = g.STABLEHLO_COMPOSITE(g.input(2, 3), g.input(3))
    operator = g.subgraph.operators[-1]
    operator.builtinOptions2Type = g.code("BuiltinOptions2", "StableHLOCompositeOptions")
    operator.builtinOptions2 = g.make(
        "StableHLOCompositeOptions",
        name="test.shifted",
        decomposition_subgraph_index=decomposition,
        composite_attributes=list(flexbuffers.Dumps({})),
    )
    return result


@cases(together=(False, 1, 6), two_classes=(False, 2, 5), by_class=(True, 1, 9))
def detection(g, settings):
    regular, classes_each, most = settings
    options = {
        "max_detections": most,
        "max_classes_per_detection": classes_each,
        "detections_per_class": 4,
        "use_regular_nms": regular,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.4,
        "num_classes": 3,
    } | {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = np.float32(g.random.uniform(0.2, 0.8, (40, 4)))
    inputs = g.input(1, 40, 4), g.input(1, 40, 4), anchors
    return g.custom(
        "TFLite_Detection_PostProcess", flexbuffers.Dumps(options), *inputs, out=["float32"] * 4
    )


def mediapipe_options(*integers):
    """The C structure of a pool or a transposed convolution, with padding 1 for SAME."""
    return struct.pack("10i", *integers, *[0] * (10 - len(integers)))
