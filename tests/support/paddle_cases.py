"""Small PaddlePaddle models, which between them reach every operator that nnferry reads.

This runs in the environments `paddle` (release 3, which writes JSON) and `paddle_2` (protobuf).
A case is a function of its inputs, whose shapes its decorator gives. A size in a string is free.
"""

import numpy as np
import paddle
from paddle import nn
from paddle.base.layer_helper import LayerHelper
from paddle.nn import functional
from paddle.vision import ops

IS_PROTOBUF = paddle.__version__.startswith("2")
CASES = {}
IMAGE = ("2", 4, "7", "6")


def case(*inputs, only=None):
    """An input is a shape, or a function of a random generator."""

    def register(function):
        if only in (None, "protobuf" if IS_PROTOBUF else "json"):
            CASES[function.__name__] = (function, inputs, False)
        return function

    return register


def scripted(function, *inputs):
    """A case that Paddle translates from its source, where it would also run a decorator."""
    CASES[function.__name__] = (function, inputs, True)


def integers(low, high, *shape, dtype=np.int64):
    return lambda random: random.integers(low, high, shape).astype(dtype)


def given(values, dtype=np.float32):
    return lambda _: np.array(values, dtype)


def boxes(*shape, side=1.0):
    def make(random):
        low = random.uniform(0, 0.5, (*shape, 2))
        high = low + random.uniform(0.2, 0.5, low.shape)
        return (np.concatenate([low, high], -1) * side).astype(np.float32)

    return make


def shares(*shape):
    return lambda random: random.uniform(0, 1, shape).astype(np.float32)


def weights(*shape):
    return paddle.create_parameter(shape, "float32")


def constant(values, dtype="float32"):
    return paddle.assign(np.array(values, dtype))


def old(kind, inputs, results="Out", **attributes):
    """An operator of the protobuf generation that no function of release 2.6 makes."""
    helper = LayerHelper(kind)
    made = {
        slot: helper.create_variable_for_type_inference("int64" if slot == "Indices" else "float32")
        for slot in results.split()
    }
    helper.append_op(type=kind, inputs=inputs, outputs=made, attrs=attributes)
    return next(iter(made.values()))


# Elementwise


@case((3, 5))
def unary(x):
    small, large = paddle.tanh(x) * 0.9, paddle.abs(x) + 1
    anywhere = "abs asinh atan ceil cos cosh erf exp expm1 floor sign sin sinh square round trunc"
    positive = "acosh log log1p log2 log10 reciprocal rsqrt sqrt"
    strange = constant([1, 1, -1, 0, 0]) / constant([1, 0, 0, 0, 1]) * large
    return [
        *(getattr(paddle, name)(x) for name in anywhere.split()),
        *(getattr(paddle, name)(small) for name in ["acos", "asin", "atanh", "tan"]),
        *(getattr(paddle, name)(large) for name in positive.split()),
        *(test(strange) for test in (paddle.isnan, paddle.isinf, paddle.isfinite)),
        paddle.round(paddle.floor(x * 3) + 0.5),
    ]


@case((2, 3, 2, 3))
def activations(x):
    x *= 4
    plain = "relu relu6 sigmoid silu swish softsign hardswish mish log_sigmoid tanhshrink selu"
    return [
        *(getattr(functional, name)(x) for name in plain.split()),
        functional.hardtanh(x, -1.5, 2),
        functional.leaky_relu(x, 0.3),
        functional.elu(x, 0.7),
        functional.celu(x, 1.5),
        functional.gelu(x),
        functional.gelu(x, True),
        functional.hardsigmoid(x),
        functional.hardsigmoid(x, 0.2, 0.4),
        functional.softplus(x),
        functional.softplus(x, 2, 3),
        functional.hardshrink(x, 2.0),
        functional.softshrink(x, 1.5),
        functional.thresholded_relu(x, 0.5),
        paddle.stanh(x, 0.5, 1.5),
        functional.prelu(x, weights(1)),
        functional.prelu(x, weights(3)),
        functional.prelu(x, weights(3), "NHWC"),
        functional.dropout(x, 0.3, training=False),
        functional.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
    ]


@case(("2", 3, 4), (3, 1), integers(-9, 9, 3, 4, dtype=np.int32), integers(1, 5, 4, dtype=np.int32))
def binary(x, y, i, j):
    reals = "add subtract multiply divide minimum maximum remainder less_than greater_equal"
    whole = "remainder floor_divide equal not_equal less_equal greater_than"
    logical = "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"
    return [
        *(getattr(paddle, name)(x, y) for name in reals.split()),
        *(getattr(paddle, name)(i, j) for name in whole.split()),
        *(getattr(paddle, name)(x > 0, y > 0) for name in logical.split()),
        paddle.logical_not(x > 0),
        paddle.bitwise_not(x > 0),
        paddle.atan2(x, x * x - 1),
        paddle.pow(paddle.abs(x), y),
        paddle.pow(x, 3),
        paddle.add_n([x, x * x, x]),
        paddle.where(x > 0, x, x * y),
        paddle.masked_fill(x, y > 0, -2.5),
        paddle.scale(x, 2.0, 3.0, bias_after_scale=False),
        paddle.scale(x, y[0], 1.0),
        i * 3 + 2,
        paddle.clip(x, -0.5, 0.7),
        paddle.clip(x, min=0.1),
        paddle.clip(x, -paddle.abs(y[0]), paddle.abs(y[1])),
        paddle.clip(i, max=3),
        paddle.cast(x * 3, "int32"),
        paddle.lerp(x, x * x, y),
        paddle.logit(x, 0.1),
        paddle.increment(y[0] * 2, 1.5),
    ]


# Products, norms and reductions


@case(("2", 3, 4), (4,), (3, 4))
def products(x, v, m):
    return [
        nn.Linear(4, 5)(x),
        paddle.matmul(x, m, transpose_y=True),
        paddle.matmul(x, x, transpose_x=True),
        paddle.matmul(x, v),
        paddle.bmm(x, x.transpose([0, 2, 1])),
        paddle.dot(v, v),
        paddle.mv(m, v),
        paddle.inverse(x[:, :, :3] + 3 * paddle.eye(3)),
        paddle.addmm(v, m, weights(4, 4), beta=0.5, alpha=2.0),
        paddle.einsum("bij,kj->bki", x, m),
    ]


def evaluated(layer):
    layer.eval()
    return layer


@case(("2", 4, 3, 6))
def norms(x):
    return [
        evaluated(nn.BatchNorm2D(4, epsilon=0.001))(x),
        evaluated(nn.BatchNorm2D(6, data_format="NHWC"))(x),
        evaluated(nn.BatchNorm1D(4))(x[:, :, 0, 0]),
        nn.LayerNorm(6)(x),
        nn.LayerNorm([3, 6], epsilon=0.001, bias_attr=False)(x),
        nn.GroupNorm(2, 4)(x),
        nn.GroupNorm(3, 6, data_format="NHWC")(x),
        nn.InstanceNorm2D(4)(x),
        functional.normalize(x, axis=1),
        functional.softmax(x, 1),
        functional.log_softmax(x),
    ]


@case(("2", 4, 3), only="json")
def batch_statistics(x):
    return [evaluated(nn.BatchNorm1D(4, use_global_stats=False))(x)]


@case(("2", 4, 5), integers(-5, 5, 3, 4, dtype=np.int32))
def reductions(x, i):
    return [
        paddle.sum(x, [0, -1], keepdim=True),
        paddle.sum(x),
        paddle.sum(i, 1),
        paddle.sum(x > 0, 2),
        paddle.mean(x, 1),
        paddle.prod(x, -1),
        paddle.max(x, [1, 2]),
        paddle.min(x, 1, keepdim=True),
        paddle.amax(x, 0),
        paddle.amin(x),
        paddle.any(x > 1, 1),
        paddle.all(x > -1, 2, keepdim=True),
        paddle.logsumexp(x, 1),
        paddle.var(x[0], 1),
        paddle.std(x[0], unbiased=False),
        paddle.linalg.norm(x, "fro", [1, 2]),
        *(paddle.linalg.norm(x, order, 1) for order in (1, 2, 3, np.inf)),
        paddle.argmax(x, 1),
        paddle.argmin(x, -1, keepdim=True, dtype="int32"),
        paddle.argmax(x),
        paddle.cumsum(x, 1),
        paddle.cumsum(x),
        paddle.cumprod(x, 2),
        *paddle.topk(x, 2),
        *paddle.topk(x, 3, axis=1, largest=False),
        paddle.argsort(x, 1, descending=True),
        paddle.sort(x),
        functional.maxout(x.unsqueeze(-1), 2),
    ]


# Movement


@case(("2", 4, "2", 6))
def shapes(x):
    size = paddle.shape(x)
    return [
        paddle.reshape(x, [0, -1, 3]),
        paddle.reshape(x, [size[0] * 2, size[2], -1]),
        paddle.reshape(x, size[1:] * constant([1, 2, 1], size.dtype.name.lower())).mean(),
        paddle.transpose(x, [0, 3, 1, 2]),
        paddle.squeeze(x[:, :1, :, :1], [1, -1]),
        paddle.squeeze(x[:, :1], [1, 3]),
        paddle.unsqueeze(x[0, 0], [0, -1, 2]),
        paddle.flatten(x, 1, 2),
        paddle.concat([x, x[:, :1] * 2], -3),
        paddle.stack([x[0], x[1]], -1),
        *paddle.split(x, [1, -1, 2], 3),
        *paddle.split(x, 2, 1),
        paddle.unstack(x, 1)[2],
        paddle.unbind(x, 3)[4],
        *paddle.meshgrid(x[0, :, 0, 0], x[0, 0, 0]),
        *paddle.broadcast_tensors([x[0, :1, :1], x[0, :, :1, :1]]),
        paddle.expand(x[0, :, :1, :1], [2, -1, size[2], 3]),
        paddle.expand_as(x[0, 0, 0], x[0]),
        paddle.tile(x[0, 0], [2, 1, 2]),
        paddle.repeat_interleave(x[0], 2, 1),
        paddle.flip(x, [1, -1]),
        paddle.roll(x, [1, -2], [1, 3]),
        paddle.roll(x[0, :, 0], 5),
        paddle.tril(x[0, :, 0], 1),
        paddle.triu(x[:, :, 0], -1),
    ]


@case(("1", 4, 4, 8))
def pixels(x):
    return [
        functional.pixel_shuffle(x, 2),
        functional.pixel_shuffle(x, 2, "NHWC"),
        functional.pixel_unshuffle(x, 2),
        functional.pixel_unshuffle(x, 2, "NHWC"),
        functional.channel_shuffle(x, 2),
        functional.channel_shuffle(x, 4, "NHWC"),
        functional.pad(x[:, :1], [0, 0, 1, 0, 0, 2, 1, 1], value=1.5),
        functional.pad(x[:, :1], [1, 2, 3, 0], "reflect"),
        functional.pad(x[:, :1], [1, 2, 0, 1], "circular"),
        functional.pad(x[..., :1], [2, 0, 1, 1], "replicate", data_format="NHWC"),
        functional.pad(x[0], [1, 2], value=-1.0, data_format="NCL"),
        functional.temporal_shift(x.reshape([4, 8, 2, 2]), 2),
        functional.temporal_shift(x.reshape([4, 2, 2, 8]), 4, 0.2, data_format="NHWC"),
        functional.unfold(x[:, :2], [2, 3], [2, 1], [1, 0, 0, 2], [1, 2]),
    ]


@case(("3", "4"), integers(0, 5, 2, 3))
def creation(x, i):
    size = paddle.shape(x)
    return [
        size,
        paddle.numel(x),
        paddle.full([size[1], 2], 1.5),
        paddle.full(size, x[0, 0]),
        paddle.full([2], float("-inf")) + x[0, :2],
        paddle.full([2], 2**24 + 1, "int64") + i[:, 0],
        paddle.full_like(x, 3, "int32"),
        paddle.zeros_like(x),
        paddle.concat([paddle.empty([0, 4]), x]),
        paddle.arange(1, size[1] * 2, 2),
        paddle.arange(0.5, 2, 0.4, dtype="float32") * x[0, 0],
        paddle.linspace(-1, 2, size[1].astype("int32")),
        paddle.eye(3, 4) * x,
        functional.one_hot(i, 5),
        functional.sequence_mask(i, 4, "float32"),
        functional.sequence_mask(i[0]),
        constant([[1, 2, 3]], "int64") + i,
        paddle.logical_and(constant([True, False, True], "bool"), i > 1),
    ]


@case(("3", 5, "6"), integers(-3, 3, 1))
def slices(x, i):
    size = paddle.shape(x)
    return [
        x[1],
        x[:, -1, 2:],
        x[..., 1:-2],
        x[:, ::2, 1::3],
        x[::-1, :, 4:0:-2],
        x[:, None, :, : size[2] // 2],
        x[size[0] - 1],
        x[:, i[0]],
        paddle.slice(x, [2, 1], [-4, 1], [100, 3]),
        paddle.crop(x, [2, -1, 3], [1, 2, 0]),
    ]


def assignments(x, i):
    a, b, c, d = x * 1, x * 2, x * 3, x * 4
    a[:, 1:4:2] = 7.0
    a[0, :, -1] = float("-inf")
    b[1] = x[0]
    b[:, :, 1:3] = x[0, :, :1]
    c[:, i[0]] = x[:, 0]
    c[:, None, 2, ::3] = x[:, :1, :2]
    d[x > 0.5] = -1.0
    d[paddle.to_tensor([0, 2]), paddle.to_tensor([4, 1])] = x[:2, 0]
    return a, b, c, d


scripted(assignments, ("3", 5, 4), integers(0, 4, 1))


@case((5, 4), given([3, 0, 4], np.int64), integers(0, 4, 5, 2), given([1, 3, 1], np.int64))
def indexing(x, rows, columns, repeated):
    pairs = paddle.stack([rows, repeated], 1)
    return [
        paddle.gather(x, rows),
        paddle.gather(x, repeated.unsqueeze(1), axis=1),
        paddle.index_select(x, repeated, 1),
        paddle.gather_nd(x, pairs),
        paddle.take_along_axis(x, columns, 1),
        paddle.index_sample(x, columns),
        nn.Embedding(4, 3)(columns),
        functional.embedding(columns, x, padding_idx=2),
        paddle.scatter(x, rows, x[:3] * 2),
        paddle.scatter(x, repeated, x[:3], overwrite=False),
        paddle.scatter_nd_add(x, pairs, x[0, :3]),
        paddle.put_along_axis(x, columns[:, :1], x[:, :1], 1, "add"),
        paddle.put_along_axis(x, columns[:, :1], x[:1, :1], 1),
        paddle.index_put(x, (rows, repeated), x[0, :3], accumulate=True),
    ]


@case((5, 4))
def selections(x):
    return [paddle.nonzero(x > 0.3), paddle.masked_select(x, x < 0)]


# Windows and sampling


@case(IMAGE)
def convolutions(x):
    last = x.transpose([0, 2, 3, 1])
    return [
        nn.Conv2D(4, 3, 3, padding=1)(x),
        nn.Conv2D(4, 2, (3, 2), (2, 1), [1, 0, 2, 1], (1, 2), groups=2, bias_attr=False)(x),
        nn.Conv2D(4, 4, 3, 2, "SAME", groups=4)(x),
        nn.Conv2D(4, 2, 2, padding="SAME", dilation=2)(x),
        nn.Conv2D(4, 8, 3, padding="VALID", groups=4)(x),
        nn.Conv2D(4, 2, (1, 3), padding=(0, 1), data_format="NHWC")(last),
        nn.Conv1D(4, 2, 3, 2, 1)(x[:, :, 0]),
        nn.Conv3D(1, 2, (2, 3, 3), 2, 1)(x.unsqueeze(1)),
    ]


@case((1, 2, 3, 3), (6, 2))
def computed_filters(x, filters):
    """As SOLOv2 does: a filter for each object that was found."""
    chosen = paddle.gather(filters, paddle.nonzero(filters[:, 0] > 0))
    return [functional.conv2d(x, chosen.reshape([-1, 2, 1, 1]))]


@case((1, 4, 3, 4))
def transposed(x):
    return [
        nn.Conv2DTranspose(4, 2, 2, 2)(x),
        nn.Conv2DTranspose(4, 2, (3, 2), 2, 1, (1, 0), groups=2)(x),
        nn.Conv2DTranspose(4, 4, 3, 2, [1, 0, 0, 1], groups=4)(x),
        nn.Conv2DTranspose(4, 1, 3, 2, "SAME")(x),
        nn.Conv2DTranspose(4, 1, 2, dilation=2, data_format="NHWC")(x),
        nn.Conv2DTranspose(4, 1, 3, 3)(x, output_size=[10, 14]),
        nn.Conv3DTranspose(1, 1, 2, (1, 2, 1))(x.unsqueeze(1)),
    ]


@case((2, 4, 5, 4), (2, 24, 3, 4), shares(2, 12, 3, 4))
def deformable(x, offsets, mask):
    settings = {"stride": (2, 1), "padding": 1, "dilation": (1, 2), "deformable_groups": 2}
    return [
        ops.deform_conv2d(x, offsets, weights(2, 2, 3, 2), mask=mask, groups=2, **settings),
        ops.deform_conv2d(x, offsets, weights(4, 4, 3, 2), weights(4), **settings),
    ]


@case(("1", 2, "7", "6"))
def pools(x):
    return [
        functional.max_pool2d(x, 3, 2, 1),
        functional.max_pool2d(x, (2, 3), 2, ceil_mode=True),
        functional.max_pool2d(x, 2, 1, "SAME"),
        functional.max_pool2d(x, 2, 2, [0, 1, 1, 0]),
        functional.max_pool2d(x.transpose([0, 2, 3, 1]), 2, data_format="NHWC"),
        functional.avg_pool2d(x, 3, 2, 1),
        functional.avg_pool2d(x, 3, 2, 1, exclusive=False),
        functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        functional.avg_pool2d(x, 2, 2, ceil_mode=True),
        functional.avg_pool2d(x, 3, 2, "SAME"),
        functional.avg_pool3d(x.unsqueeze(1), 2),
        functional.adaptive_avg_pool2d(x, 1),
        functional.adaptive_avg_pool2d(x, (3, 4)),
        functional.adaptive_max_pool2d(x, (2, 3)),
    ]


@case((1, 2, 4, 6))
def unpooling(x):
    pooled, places = functional.max_pool2d(x, 2, return_mask=True)
    rows = functional.adaptive_avg_pool2d(x, (1, None))
    return [pooled, places, functional.max_unpool2d(pooled, places, 2), rows]


@case(("1", 2, "5", "4"))
def resizing(x):
    resize, size = functional.interpolate, paddle.shape(x).astype("int32")
    return [
        resize(x, scale_factor=2),
        resize(x, scale_factor=[1.5, 0.5]),
        resize(x, [7, 3]),
        resize(x, size[2:] * 2, mode="bilinear"),
        resize(x, [size[3], 7], mode="bilinear", align_corners=True),
        resize(x, [7, 6], mode="bilinear", align_mode=1),
        resize(x, scale_factor=1.5, mode="bilinear"),
        resize(x, [7, 6], mode="bicubic"),
        resize(x, [3, 6], mode="bicubic", align_corners=True),
        resize(x.transpose([0, 2, 3, 1]), [6, 7], mode="bilinear", data_format="NHWC"),
        resize(x[0], [7], mode="linear", data_format="NCW"),
        resize(x.unsqueeze(1), [3, 4, 5], mode="trilinear", data_format="NCDHW"),
    ]


@case((1, 2, 5, 4))
def resizing_to_one(x):
    return [functional.interpolate(x, [1, 3], mode=mode) for mode in ("nearest", "bilinear")]


@case((2, 2, 4, 5), (2, 3, 2, 2), (2, 2, 3))
def sampling(x, grid, theta):
    return [
        functional.grid_sample(x, grid),
        functional.grid_sample(x, grid, "nearest", "border", False),
        functional.grid_sample(x, grid, "bilinear", "reflection", False),
        functional.affine_grid(theta, [2, 1, 3, 4]),
        functional.affine_grid(theta, [2, 1, 3, 2], False),
    ]


@case((2, "4", 3), (2, 2, 2), given([4, 2], np.int64))
def recurrent(x, first, lengths):
    y, (h, c) = evaluated(nn.LSTM(3, 2, 2, "bidirect", dropout=0.5))(x)
    cut, (last, _) = evaluated(nn.LSTM(3, 2, direction="bidirect"))(x, (first, -first), lengths)
    return [
        *(y, h, c, cut, last),
        *evaluated(nn.GRU(3, 2, direction="bidirect"))(x, first),
        *evaluated(nn.GRU(3, 2, 2, time_major=True))(x),
        *evaluated(nn.SimpleRNN(3, 2, 2))(x, first),
        evaluated(nn.SimpleRNN(3, 2, activation="relu"))(x)[0],
    ]


# Control flow


def branches(x):
    results = []
    for sign in (1, -1):
        y = x * sign
        if y.sum() > 0:
            y, z = y * 2, y[0]
            if z[0] > 0:
                y = y + z
        else:
            z = y[1] - 1
        results += [y, z]
    return results


scripted(branches, ("3", 4))


def decoding(x):
    """As PaddleOCR's table model does: many steps, each of which writes a row."""
    rows, state = paddle.zeros([paddle.shape(x)[0], 20, 4]), x
    for i in range(paddle.to_tensor(20)):
        step = paddle.tanh(state * 1.5 + x[:, ::-1])
        rows[:, i, :] = step
        state = step
    count = paddle.zeros([], "int32")
    while paddle.abs(x).sum() < 100:
        x, count = x * 2, count + 1
    return rows, state, x, count


scripted(decoding, ("2", 4))


def arrays(x):
    """As PaddleDetection's heads do: a list grows in a loop over the batch."""
    parts = []
    for i in range(paddle.shape(x)[0]):
        row = x[i] * 2
        if row.sum() > 0:
            row = row + 1
        parts.append(row)
    first = paddle.tensor.array_read(parts, paddle.zeros([1], "int64"))
    return paddle.concat(parts), paddle.stack(parts, 1), parts[-1], first


scripted(arrays, (3, 4))


# Detection


@case(("2", 14, "3", "4"), (2, 16, 3, 4), given([[60, 90], [50, 40]], np.int32))
def yolo(x, aware, size):
    anchors = [10, 13, 30, 21]
    return [
        *ops.yolo_box(x, size, anchors, 2, 0.4, 8),
        *ops.yolo_box(aware, size, anchors, 2, 0.3, 16, False, None, 1.2, True, 0.4),
    ]


@case((1, 1, "2", "3"), (1, 1, 20, 24), boxes(5), (5, 5, 4))
def priors(features, image, anchors, offsets):
    decode = {"target_box": offsets * 0.3, "code_type": "decode_center_size"}
    return [
        *ops.prior_box(features, image, [4.0, 8.0], [9.0, 12.0], [1.0, 2.0], flip=True, clip=True),
        ops.prior_box(
            features, image, [4.0], [9.0], [3.0], steps=[7.0, 9.0], offset=0.3,
            min_max_aspect_ratios_order=True,
        )[0],
        ops.box_coder(anchors, [0.1, 0.2, 0.3, 0.4], **decode),
        ops.box_coder(anchors * 20, anchors, **decode, box_normalized=False, axis=1),
    ]  # fmt: skip


@case((2, 2, 6, 7), boxes(5, side=12), given([2, 3], np.int32))
def regions(x, rois, counts):
    return [
        ops.roi_align(x, rois, counts, (2, 3), 0.5),
        ops.roi_align(x, rois, counts, 2, 0.5, 2, aligned=False),
        ops.roi_pool(x, rois, counts, 2, 0.5),
    ]


def multiclass_nms(bboxes, scores, counts=None, **settings):
    """PaddleDetection makes this operator by itself, too."""
    settings = {
        "score_threshold": 0.3, "nms_top_k": -1, "keep_top_k": 50, "nms_threshold": 0.4,
        "normalized": True, "nms_eta": 1.0, "background_label": -1,
    } | settings  # fmt: skip
    if not IS_PROTOBUF:
        return paddle._C_ops.multiclass_nms3(bboxes, scores, counts, *settings.values())
    helper = LayerHelper("multiclass_nms3")
    kinds = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    made = {slot: helper.create_variable_for_type_inference(kind) for slot, kind in kinds.items()}
    inputs = {"BBoxes": bboxes, "Scores": scores} | ({} if counts is None else {"RoisNum": counts})
    helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=made, attrs=settings)
    return list(made.values())


@case(boxes(2, 12), shares(2, 3, 12))
def suppression(bboxes, scores):
    return [
        *multiclass_nms(bboxes, scores),
        *multiclass_nms(bboxes, scores, nms_top_k=5, keep_top_k=4, background_label=1),
        *multiclass_nms(bboxes[:1] * 9, scores[:1], keep_top_k=-1, normalized=False),
        *multiclass_nms(bboxes, scores, score_threshold=2.0),
        ops.nms(bboxes[0], 0.3),
    ]


@case(boxes(9, 3), shares(9, 3), given([4, 5], np.int32))
def suppression_of_regions(bboxes, scores, counts):
    return [
        *multiclass_nms(bboxes, scores, counts, background_label=0),
        *multiclass_nms(bboxes, scores, counts.sum(keepdim=True).astype("int32"), keep_top_k=5),
    ]


@case(("2", 1, 1), boxes(1, 12), shares(1, 3, 12))
def suppression_of_any_batch(x, bboxes, scores):
    return multiclass_nms(bboxes + x * 0, scores + x * 0.1, keep_top_k=6)


@case(boxes(2, 12), shares(2, 3, 12), boxes(1, 35), shares(1, 2, 35))
def matrix_suppression(bboxes, scores, few, odds):
    many = paddle.concat([few + 0.01 * i for i in range(30)], 1)
    more = paddle.concat([odds * 0.97**i for i in range(30)], 2)
    return [
        *ops.matrix_nms(bboxes, scores, 0.2, 0.25, 8, 10, return_index=True),
        *ops.matrix_nms(bboxes * 9, scores, 0.1, 0.2, -1, -1, True, 1.5, -1, False, True),
        *ops.matrix_nms(many, more, 0.7, 0.3, -1, 10, background_label=-1, return_index=True),
    ]


@case(shares(2, 2, 3, 4), (2, 8, 3, 4), given([[30, 40], [25, 20]]), boxes(3, 4, 2, side=30))
def proposals(scores, offsets, sizes, anchors):
    given = (scores, offsets, sizes, anchors, paddle.full_like(anchors, 0.3))
    rois, odds, counts = ops.generate_proposals(*given, 16, 8, 0.5, 4.0, return_rois_num=True)
    levels, places, numbers = ops.distribute_fpn_proposals(rois, 2, 4, 3, 10, rois_num=counts)
    return [
        *(rois, odds, counts, *levels, places, *numbers),
        *ops.generate_proposals(*given, 100, 20, 0.3, 6.0, 1.0, True, True),
        *ops.generate_proposals(*given, 10, 5, 0.3, 99.0, return_rois_num=True),
    ]


@case((2, 3), only="json")
def rarely_exported(x):
    return [
        paddle._C_ops.linear_v2(x, weights(4, 3), weights(4), True),
        paddle._C_ops.memcpy(paddle._C_ops.share_data_(x + 1), 0),
        paddle._C_ops.assign_out_(x * 2, paddle.zeros([2, 3])) + 1,
    ]


# What only the protobuf generation has


@case((2, 3, 4, 5), integers(0, 4, 3, 1), only="protobuf")
def first_release(x, i):
    both = {"X": x, "Y": weights(3, 4)}
    resize = {"align_corners": False, "out_h": -1, "out_w": -1, "scale": 1.7}
    return [
        old("elementwise_add", both, axis=1),
        old("elementwise_mul", {"X": x, "Y": weights(2, 3, 1)}, axis=0),
        old("mul", {"X": x, "Y": weights(20, 2)}, x_num_col_dims=2),
        old("fc", {"Input": x, "W": weights(60, 2), "Bias": weights(2)}, activation_type="relu"),
        old("matmul", both, transpose_X=True, transpose_Y=True, alpha=0.5),
        old("flatten2", {"X": x}, "Out XShape", axis=2),
        old("expand", {"X": x[0, 0]}, expand_times=[2, 1]),
        old("top_k", {"X": x}, "Out Indices", k=2),
        old("mean", {"X": x}),
        old("lrn", {"X": x}, "Out MidOut", n=3, k=1.5, alpha=0.2, beta=0.6),
        old("norm", {"X": x}, "Out Norm", axis=1, epsilon=0.1),
        old(
            "affine_channel", {"X": x, "Scale": weights(3), "Bias": weights(3)}, data_layout="NCHW"
        ),
        old("shuffle_channel", {"X": x.reshape([1, 6, 4, 5])}, group=2),
        old("lookup_table", {"Ids": i, "W": weights(4, 2)}),
        old("prelu", {"X": x, "Alpha": weights(1, 3, 4, 5)}, mode="element"),
        old("mish", {"X": x}, threshold=1.0),
        old("reverse", {"X": x}, axis=[1]),
        old("pool2d", {"X": x}, pooling_type="avg", ksize=[1, 1], global_pooling=True),
        old(
            "fill_constant_batch_size_like",
            {"Input": x},
            shape=[3, -1],
            output_dim_idx=1,
            value=2.0,
        ),
        old("bilinear_interp", {"X": x[:1, :1]}, align_mode=0, **resize),
        old("nearest_interp", {"X": x[:1, :1]}, interp_method="nearest", **resize),
        old("nearest_interp", {"X": x[:1, :1]}, interp_method="nearest", out_h=6, out_w=8),
    ]


@case((2, 3, 4), only="protobuf")
def quantized(x):
    scale, zero = constant([2.0]), constant([0.0])
    linear = {"quant_axis": -1, "bit_length": 8}
    levels = old("quantize_linear", {"X": x, "Scale": scale, "ZeroPoint": zero}, "Y", **linear)
    stored = {"X": constant([[1, -127, 40, 3]] * 2), "Scale": constant([1, 2, 3, 4])}
    fake = "fake_quantize_dequantize_"
    return [
        old("dequantize_linear", {"X": levels, "Scale": scale, "ZeroPoint": zero}, "Y", **linear),
        levels,
        old("dequantize_linear", {"X": x, "Scale": scale, "ZeroPoint": zero}, "Y", **linear),
        old("dequantize_linear", stored | {"ZeroPoint": zero}, "Y", quant_axis=1) * x[:, 0],
        old(
            f"{fake}moving_average_abs_max",
            {"X": x, "InScale": scale},
            "Out OutScale",
            is_test=True,
        ),
        old(f"{fake}abs_max", {"X": x}, "Out OutScale", bit_length=4),
        old(
            "fake_channel_wise_quantize_dequantize_abs_max", {"X": x}, "Out OutScale", quant_axis=1
        ),
    ]
