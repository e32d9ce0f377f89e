"""Every operator without control flow, with its attributes varied."""

import itertools

import numpy as np
import tensorflow as tf

from support.tensorflow_graphs import family, v1

raw = tf.raw_ops
BOTH = (False, True)


def each(names, **operands):
    return [getattr(raw, name)(**operands) for name in names.split()]


@family
def elementwise(g):
    x, y = g.floats(2, 3, 5), g.floats(3, 1)
    positive, small = g.floats(2, 3, 5, low=1.1, high=4), g.floats(4, 3, low=-0.9, high=0.9)
    halves = g.feed([-2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 7.2], np.float32)
    g.check(each("Abs Neg Sin Cos Tanh Sigmoid Exp Expm1 Square Atan Sinh Cosh Asinh", x=x))
    g.check(raw.Erf(x=x), raw.Erfc(x=x), tf.nn.gelu(x), tf.nn.gelu(x, True), tf.nn.silu(x))
    g.check(each("Sqrt Rsqrt Log Log1p Reciprocal Inv Acosh", x=positive))
    g.check(each("Tan Asin Acos Atanh", x=small))
    g.check(each("Sign Floor Ceil Round Rint", x=halves))
    g.check(each("Relu Relu6 LeakyRelu Elu Selu Softplus Softsign", features=x * 5))
    g.check(tf.nn.leaky_relu(x, 0.03), tf.nn.leaky_relu(x, 1.5))
    special = g.feed([0, np.inf, -np.inf, np.nan, 3], np.float32)
    g.check(raw.IsNan(x=special), raw.IsInf(x=special), raw.IsFinite(x=special))

    arithmetic = "Add AddV2 Sub Mul Div TruncateDiv Mod TruncateMod FloorDiv FloorMod Minimum"
    comparisons = "Maximum SquaredDifference Equal NotEqual Less LessEqual Greater GreaterEqual"
    i, j = g.integers(4, 3), g.feed([3, -2, 5], np.int32)
    for name in f"{arithmetic} {comparisons}".split():
        g.check(getattr(raw, name)(x=x, y=y), getattr(raw, name)(x=i, y=j))
    g.check(raw.RealDiv(x=x, y=y), raw.Pow(x=positive, y=y), raw.Atan2(y=x, x=y))
    g.check(raw.ApproximateEqual(x=x, y=tf.round(x), tolerance=0.2))
    zeros, others = g.feed([0, 0, 2, -3], np.float32), g.feed([0, 4, 0.5, 2], np.float32)
    g.check(raw.DivNoNan(x=others, y=zeros), raw.MulNoNan(x=special[:4], y=zeros * [1, 1, 0, 0]))
    g.check([getattr(raw, name)(x=zeros, y=others) for name in ("Xdivy", "Xlogy", "Xlog1py")])
    g.check(raw.LogicalAnd(x=x > 0, y=y > 0), raw.LogicalOr(x=x > 0, y=y > 0), ~(x > 0))
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        g.check(getattr(raw, name)(x=i, y=j), without="tflite")
    g.check(raw.Invert(x=i), without="tflite")
    g.check(raw.LeftShift(x=i, y=abs(j)), raw.RightShift(x=i, y=abs(j)), without="onnx tflite")

    square = g.floats(3, 3)
    g.check(
        tf.add_n([x, positive, x]), raw.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=0.5)
    )
    g.check(raw.AccumulateNV2(inputs=[x, positive], shape=[2, 3, 5]), like=x + positive)
    g.check(raw.Select(condition=square[0] > 0, x=square, y=-square))
    g.check(raw.Select(condition=x > 0, x=x, y=positive), tf.where(y > 0, x, 1.0))
    g.check([tf.cast(x * 4, to) for to in (tf.int32, tf.int64, tf.bool)], tf.cast(i, tf.float32))
    g.check(tf.cast(tf.cast(x, tf.float16), tf.float32), tf.cast(positive, tf.uint8))
    g.check(raw.Bucketize(input=halves, boundaries=[-1.5, 0, 2]))


@family
def constants_and_sizes(g):
    x, free = g.floats(2, 3, 4), g.floats(3, 5, free=(0,))
    g.check(each("Identity Snapshot GuaranteeConst StopGradient PreventGradient", input=x))
    g.check(raw.DeepCopy(x=x), raw.CheckNumerics(tensor=x, message="no"), tf.identity_n([x, free]))
    g.check(v1.Print(x, ["text"], first_n=0), tf.ensure_shape(x, [None, 3, 4]))
    g.check(x + v1.placeholder_with_default(2.5, []))
    for value in (x, free):
        g.check(raw.Shape(input=value), raw.Size(input=value), raw.Rank(input=value))
        g.check(raw.Shape(input=value, out_type=tf.int64), raw.ZerosLike(x=value))
        g.check(raw.OnesLike(x=value), raw.Fill(dims=raw.Shape(input=value), value=x[0, 0, 1]))
    g.check(raw.ShapeN(input=[x, free]), raw.BroadcastArgs(s0=tf.shape(free), s1=[2, 1, 1]))
    g.check(tf.range(tf.shape(free)[0]), tf.range(5, -4, -2), tf.range(0.5, x[0, 0, 0] + 5, 0.75))
    g.check([raw.LinSpace(start=x[0, 0, 0], stop=3.0, num=count) for count in (1, 6)])
    for dtype in (np.float32, np.float64, np.float16, np.int8, np.uint8, np.int16, np.int64, bool):
        for values in ([3], [1, 0, 5], [1, 0, 2, 0, 4, 7]):
            # A short list is repeated from its last value on.
            listed = tf.make_tensor_proto(np.zeros((), dtype), shape=[2, 3])
            for field, stored in listed.ListFields():
                if field.name.endswith("_val"):
                    numbers = np.array(values, dtype)
                    numbers = numbers.view(np.uint16) if dtype == np.float16 else numbers
                    stored[:] = numbers.tolist()
            attributes = {
                "value": v1.AttrValue(tensor=listed),
                "dtype": v1.AttrValue(type=listed.dtype),
            }
            constant = g.graph.create_op("Const", [], [tf.as_dtype(dtype)], attrs=attributes)
            g.check(tf.cast(constant.outputs[0], tf.float32) + x[:, :, 0])


@family
def mathematics(g):
    x = g.floats(2, 3, 4, 5)
    for a, b in itertools.product(BOTH, BOTH):
        left, right = (4, 3) if a else (3, 4), (5, 4) if b else (4, 5)
        g.check(raw.MatMul(a=g.floats(*left), b=g.weights(*right), transpose_a=a, transpose_b=b))
        flags = {"x": g.floats(2, 3, *left), "adj_x": a, "adj_y": b}
        g.check(raw.BatchMatMul(y=g.floats(2, 3, *right), **flags))
        g.check(raw.BatchMatMulV2(y=g.floats(3, *right), **flags))
        g.check(raw.BatchMatMulV3(y=g.weights(*right), Tout=tf.float32, **flags))
        for scan, axis in itertools.product((tf.cumsum, tf.math.cumprod), (1, -1)):
            g.check(scan(x, axis, exclusive=a, reverse=b))
    g.check(tf.einsum("abcd,de->abce", x, g.weights(5, 6)), tf.einsum("...cd,...ed->...ce", x, x))
    g.check(tf.einsum("abcd,cde->abe", x, g.weights(4, 5, 3)), tf.einsum("abcd->db", x))
    for axes, keep in itertools.product((1, [-1, 0], [1, 2], [], None), BOTH):
        for reduce in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min):
            g.check(reduce(x, axes, keep))
        g.check(tf.reduce_prod(x / 9 + 1, axes, keep), tf.reduce_any(x > 1.5, axes, keep))
        g.check(tf.reduce_all(x > -1.5, axes, keep))
    g.check(tf.math.reduce_euclidean_norm(x, [1, 3]), tf.nn.l2_loss(x))
    g.check(tf.reduce_mean(g.integers(3, 4), 1), tf.math.l2_normalize(x, 1))
    ties = tf.round(x)
    g.check(tf.argmax(ties, 1), tf.argmin(ties, -1), tf.argmax(x, 0, tf.int32))
    g.check(tf.math.top_k(ties, 3), tf.math.top_k(x, 1, index_type=tf.int64))
    g.check(raw.Softmax(logits=x), raw.LogSoftmax(logits=x), tf.nn.softmax(x, 1))
    logits = g.floats(3, 5)
    g.check(raw.SoftmaxCrossEntropyWithLogits(features=logits, labels=tf.nn.softmax(x[0, :, 0])))
    labels = g.integers(3, low=0, high=5)
    g.check(raw.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels))
    edges = tf.constant([[-1.0, 0, 0, 1]] * 3)
    g.check([tf.searchsorted(edges, tf.round(logits), side) for side in ("left", "right")])


def random_index(random, rank):
    """A Python index that sets any of StridedSlice's five masks."""

    def bound():
        return None if random.random() < 0.3 else int(random.integers(-7, 8))

    def entry():
        if random.random() < 0.25:
            return int(random.integers(-3, 3))
        return slice(bound(), bound(), int(random.choice([1, 1, 2, 3, -1, -2])))

    index = [entry() for _ in range(random.integers(1, rank + 1))]
    for extra in (None, Ellipsis):
        if random.random() < 0.4:
            index.insert(random.integers(0, len(index) + 1), extra)
    return tuple(index)


@family
def slices(g):
    x, free = g.floats(3, 4, 5, 6), g.floats(3, 4, 5, 6, free=(0, 2))
    for _ in range(120):
        index = random_index(g.random, 4)
        is_empty = not np.zeros(x.shape)[index].size
        g.check(x[index], without="onnx tflite" if is_empty else "")
        if not is_empty and g.random.random() < 0.3:
            g.check(free[index])
    i = g.feed(-2, np.int32)
    g.check(x[i], x[1:, i, ::2], x[..., i], x[:, i + 3 :], x[:i, 1], x[:, :, i + 3 : i + 6])
    g.check(tf.slice(x, [1, 0, 2, 3], [2, -1, 1, -1]), tf.slice(free, [1, 0, 2, 3], [-1, 2, -1, 1]))
    g.check(
        tf.slice(x, [0, i + 3, 0, 0], [-1, 2, -1, -1]), tf.slice(x, [0] * 4, [-1, i + 4, -1, 2])
    )
    g.check(tf.slice(x, [0, 1, 0, 0], [1, i + 1, 2, 2]))
    g.check(tf.reshape(x, [i + 7, -1]), tf.tile(x[0, 0], [i + 4, 1]), tf.zeros([i + 4, 3]))


@family
def movement(g):
    x, free = g.floats(2, 3, 1, 4), g.floats(2, 3, 1, 4, free=(0,))
    for value in (x, free):
        g.check(tf.reshape(value, [-1, 2, 3]), tf.reshape(value, [tf.shape(value)[0], -1]))
        g.check(tf.squeeze(value, -2), tf.expand_dims(value, -1), tf.expand_dims(value, 1))
        g.check(tf.transpose(value, [3, 0, 2, 1]), tf.tile(value, [2, 1, 3, 2]))
        g.check(tf.concat([value, value * 2], 0), tf.concat([value, value[..., :1]], -1))
        g.check(tf.stack([value, -value], 1), tf.stack([value, -value, value], -1))
        g.check(tf.unstack(value, axis=1), tf.unstack(value, axis=-1), tf.split(value, 2, -1))
        g.check(tf.split(value, [1, -1, 2], 3), tf.reverse(value, [0, -1]))
        g.check(tf.roll(value, [1, -5], [1, 3]), tf.pad(value, [[0, 1], [2, 0], [0, 0], [1, 3]]))
    g.check(tf.squeeze(x), tf.broadcast_to(x, [2, 2, 3, 5, 4]), tf.roll(x, 3, 1))
    g.check(raw.Concat(concat_dim=1, values=[x, -x]))
    g.check(raw.Reverse(tensor=x, dims=[False, True, False, True]))
    g.check(tf.pad(x, [[0, 0], [1, 2], [1, 0], [0, 1]], constant_values=1.5))
    g.check([tf.pad(x, [[0, 0], [2, 1], [0, 0], [1, 3]], m) for m in ("REFLECT", "SYMMETRIC")])

    image = g.floats(2, 4, 6, 8)
    for move in (tf.nn.depth_to_space, tf.nn.space_to_depth):
        g.check(move(image, 2))
        planes = tf.transpose(image, [0, 3, 1, 2])
        g.check(move(planes, 2, "NCHW"), like=tf.transpose(move(image, 2), [0, 3, 1, 2]))
    g.check(tf.space_to_batch(image, [3, 2], [[1, 1], [2, 0]]))
    g.check(tf.space_to_batch(image, [2], [[0, 0]]))
    g.check(tf.batch_to_space(g.floats(12, 2, 3, 2), [3, 2], [[1, 0], [0, 2]]))
    g.check(raw.SpaceToBatch(input=image, paddings=[[1, 1], [0, 2]], block_size=2))
    g.check(raw.BatchToSpace(input=g.floats(8, 2, 3, 2), crops=[[0, 1], [1, 1]], block_size=2))


@family
def indexing(g):
    x, indices = g.floats(3, 4, 5), g.integers(3, 2, low=0, high=3)
    g.check(raw.Gather(params=x, indices=indices), tf.gather(x, 1, axis=2))
    g.check([tf.gather(x, indices, axis=axis) for axis in (0, 1, -1)])
    for axis, batch in ((1, 1), (2, 1), (2, -1)):
        g.check(raw.GatherV2(params=x, indices=indices, axis=axis, batch_dims=batch))
    g.check(tf.gather_nd(x, indices), tf.gather_nd(x, indices[:, :1], batch_dims=1))
    places, updates = g.feed([[0, 1], [2, 3], [1, 1]], np.int32), g.floats(3, 5)
    twice = g.feed([[0, 1], [2, 3], [0, 1]], np.int32)
    g.check(tf.scatter_nd(twice, updates, [3, 4, 5]))
    g.check(tf.tensor_scatter_nd_update(x, places, updates))
    g.check(
        tf.tensor_scatter_nd_add(x, twice, updates), tf.tensor_scatter_nd_sub(x, twice, updates)
    )
    g.check(tf.tensor_scatter_nd_max(x, twice, updates), without="tflite")
    g.check(tf.tensor_scatter_nd_min(x, twice, updates), without="tflite")
    sparse = {"default_value": -1.0, "validate_indices": False}
    for where, shape, values in ((places, [3, 4], updates[:, 0]), (places[:, 0], [5], 2.0)):
        g.check(
            raw.SparseToDense(
                sparse_indices=where, output_shape=shape, sparse_values=values, **sparse
            )
        )
    ids = g.feed([[0, 2, -1, 2], [3, 0, 0, 2], [2, 2, 3, -1]], np.int32)
    g.check(tf.math.unsorted_segment_sum(x, ids, 5))
    for name, count in (("prod", 5), ("max", 4), ("min", 4)):
        segments = getattr(tf.math, f"unsorted_segment_{name}")(x, ids, count)
        g.check(segments[1], segments[2:], without="tflite")
    g.check(tf.one_hot(ids, 3), tf.one_hot(ids, 4, 2.5, -1.0, 1), tf.one_hot(ids, 4, 1, 0, 0))
    g.check(tf.where(x > 1), tf.boolean_mask(x, x[:, :, 0] > 0))
    g.check(
        raw.ListDiff(x=ids[0], y=ids[1, :2]),
        raw.InvertPermutation(x=g.feed([2, 0, 3, 1], np.int32)),
    )
    g.check(tf.transpose(x, tf.concat([raw.ListDiff(x=tf.range(3), y=[1]).out, [1]], 0)))
    g.check(tf.dynamic_partition(x, abs(ids) % 2, 2), tf.dynamic_stitch([[2, 0], 1], [x[:2], x[2]]))
    g.check(tf.nn.embedding_lookup([g.weights(3, 2), g.weights(2, 2)], abs(ids)))
    lengths = g.feed([3, 1, 2], np.int32)
    g.check(tf.reverse_sequence(x, lengths, 1, 0), tf.reverse_sequence(x, lengths, 2, 0))
    g.check(tf.reverse_sequence(x, g.feed([3, 1, 2, 0, 3], np.int64), 0, 2))
    g.check([tf.linalg.band_part(x, *band) for band in ((0, -1), (-1, 0), (1, 2), (-1, -1))])
    g.check(
        raw.MatrixDiag(diagonal=x), tf.linalg.diag(updates, num_rows=5, num_cols=7, padding_value=3)
    )
    tall = tf.transpose(x, [0, 2, 1])
    g.check(raw.MatrixDiagPart(input=x), tf.linalg.diag_part(tall), tf.linalg.diag(updates))
    g.check(raw.MatrixSetDiag(input=x, diagonal=x[..., 0]), tf.linalg.set_diag(tall, x[..., 1]))


def in_both_layouts(g, build, x, **options):
    """`build(x, order, data_format)`, where `order` arranges a list that has an entry an axis."""
    rank = len(x.shape)
    first = [0, rank - 1, *range(1, rank - 1)]
    letters = "N" + "DHW"[5 - rank :] + "C"
    last = build(x, list, letters)
    planar = build(
        tf.transpose(x, first), lambda sizes: [sizes[i] for i in first], "NC" + letters[1:-1]
    )
    g.check(last, **options)
    g.check(planar, like=tf.transpose(last, first), **options)


PADDINGS = ("SAME", "VALID", [[0, 0], [1, 2], [0, 1], [0, 0]])


def padded(padding, order):
    return padding if isinstance(padding, str) else order(padding)


def convolution_cases(g, x, padding, strides, dilations):
    strides, dilations = [1, *strides, 1], [1, *dilations, 1]
    plain, deep = g.weights(3, 2, 4, 6), g.weights(3, 2, 4, 2)

    def convolve(x, order, layout):
        return tf.nn.conv2d(
            x, plain, order(strides), padded(padding, order), layout, order(dilations)
        )

    in_both_layouts(g, convolve, x)
    if strides[1] == strides[2] and dilations == [1] * 4:

        def depthwise(x, order, layout):
            return v1.nn.depthwise_conv2d_native(
                x, deep, order(strides), padded(padding, order), layout
            )

        in_both_layouts(g, depthwise, x)
        back = g.floats(*depthwise(x, list, "NHWC").shape)
        g.check(tf.nn.depthwise_conv2d_backprop_input(x.shape, deep, back, strides, padding))

    def transposed(y, order, layout):
        flags = order(strides), padded(padding, order), True, layout, order(dilations)
        return v1.nn.conv2d_backprop_input(order(x.shape), plain, y, *flags)

    in_both_layouts(g, transposed, g.floats(*convolve(x, list, "NHWC").shape))


def window_cases(g, x, padding, kernel, strides):
    def pool(function):
        return lambda x, order, layout: function(x, order(kernel), order(strides), padding, layout)

    is_flat = len(kernel) == 4
    without = "" if is_flat else "tflite"
    for function in (
        (tf.nn.max_pool2d, tf.nn.avg_pool2d) if is_flat else (tf.nn.max_pool3d, tf.nn.avg_pool3d)
    ):
        in_both_layouts(g, pool(function), x, without=without)
    if is_flat:
        g.check(raw.MaxPoolV2(input=x, ksize=kernel, strides=strides, padding=padding))
        g.check(tf.image.extract_patches(x, kernel, strides, [1, 1, 1, 1], padding))
        for flag in BOTH:
            both = tf.nn.max_pool_with_argmax(
                x, kernel, strides, padding, include_batch_in_index=flag
            )
            g.check(both, without="tflite")
        return
    weights = g.weights(*kernel[1:4], x.shape[-1], 3)
    in_both_layouts(
        g, lambda x, order, layout: tf.nn.conv3d(x, weights, order(strides), padding, layout), x
    )
    y = g.floats(*tf.nn.conv3d(x, weights, strides, padding).shape)
    g.check(tf.nn.conv3d_transpose(y, weights, x.shape, strides, padding))


@family
def windows(g):
    x, volume = g.floats(2, 9, 8, 4), g.floats(2, 5, 6, 7, 2)
    steps = (((1, 1), (1, 1)), ((2, 2), (1, 1)), ((4, 3), (1, 1)))
    for padding, (strides, dilations) in itertools.product(PADDINGS, steps):
        convolution_cases(g, x, padding, strides, dilations)
    for padding in ("SAME", "VALID"):
        g.check(tf.nn.conv2d(x, g.weights(3, 2, 4, 5), 1, padding, dilations=[2, 3]))
        g.check(tf.nn.conv2d(x, g.weights(3, 3, 2, 6), 2, padding))
        g.check(tf.nn.conv1d(x[:, 0], g.weights(3, 4, 5), 2, padding))
        g.check(tf.image.extract_patches(x, [1, 2, 3, 1], [1, 1, 1, 1], [1, 2, 2, 1], padding))
        window_cases(g, x, padding, [1, 3, 2, 1], [1, 2, 3, 1])
        window_cases(g, volume, padding, [1, 2, 3, 2, 1], [1, 2, 1, 3, 1])
    g.check(tf.nn.max_pool2d(x, 3, 2, PADDINGS[2]))
    for mode, aligns in (("REFLECT", False), ("SYMMETRIC", True)):
        # With more than one image, TensorFlow's fused kernel disagrees with its own parts.
        fused = {
            "input": x[:1],
            "paddings": PADDINGS[2],
            "filter": g.weights(3, 2, 4, 5),
            "mode": mode,
        }
        fused |= {"strides": [1, 2, 2, 1], "padding": "SAME" if aligns else "VALID"}
        g.check(raw.FusedPadConv2D(**fused))
        g.check(raw.FusedResizeAndPadConv2D(size=[12, 11], resize_align_corners=aligns, **fused))
    free = g.floats(2, 5, 4, 3, free=(0, 1, 2))
    g.check(
        tf.nn.conv2d(free, g.weights(3, 3, 3, 2), 2, "SAME"), tf.nn.avg_pool2d(free, 3, 2, "SAME")
    )
    doubled = tf.shape(free) * [1, 2, 2, 0] + [0, 0, 0, 5]
    g.check(tf.nn.conv2d_transpose(free, g.weights(3, 4, 5, 3), doubled, 2))


@family
def dilated_convolutions(g):
    """Those that TensorFlow spells with SpaceToBatchND."""
    for free, padding in itertools.product(((), (0, 1, 2)), ("SAME", "VALID")):
        x = g.floats(2, 11, 13, 3, free=free)
        g.check(tf.nn.atrous_conv2d(x, g.weights(3, 2, 3, 4), 3, padding))
        g.check(
            tf.nn.depthwise_conv2d(x, g.weights(3, 3, 3, 2), [1] * 4, padding, dilations=[2, 3])
        )
        line = g.floats(2, 17, 3, free=free[:2])
        g.check(v1.nn.convolution(line, g.weights(3, 3, 4), padding, dilation_rate=[4]))


@family
def normalisations(g):
    x = g.floats(2, 3, 5, 4)
    scale, offset, mean = (g.weights(4) for _ in range(3))
    variance = abs(g.weights(4)) + 0.01
    vectors = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}

    def norm(operator, **attributes):
        return lambda x, _, layout: operator(x=x, data_format=layout, **vectors, **attributes)[0]

    for operator in (raw.FusedBatchNorm, raw.FusedBatchNormV2, raw.FusedBatchNormV3):
        in_both_layouts(g, norm(operator, is_training=False), x)
        in_both_layouts(g, norm(operator, is_training=False, epsilon=0.1), x)
        in_both_layouts(g, norm(operator), x)
        g.check(operator(x=x, **vectors)[1:3], operator(x=x, **vectors, is_training=False)[1:3])
    volume = g.floats(2, 3, 2, 5, 4)
    in_both_layouts(g, norm(raw.FusedBatchNormV3, is_training=False), volume)
    for value in (x, volume):
        in_both_layouts(g, lambda x, _, layout: tf.nn.bias_add(x, offset, layout), value)
    g.check(tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01))
    g.check(raw.BiasAddV1(value=x, bias=offset), raw.LRN(input=g.floats(1, 2, 3, 14)))
    g.check(tf.nn.lrn(x, depth_radius=1, bias=2, alpha=0.3, beta=0.75))


@family
def images(g):
    x = g.floats(2, 6, 8, 3)
    rules = ({}, {"align_corners": True}, {"half_pixel_centers": True})
    for size, rule in itertools.product(([12, 16], [9, 13], [4, 3], [1, 1]), rules):
        for resize in (raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeBicubic):
            g.check(resize(images=x, size=size, **rule))
        if "half_pixel_centers" not in rule:
            g.check(raw.ResizeArea(images=x, size=size, **rule))
    g.check(tf.image.resize(g.feed(g.numbers(1, 4, 5, 3, low=0, high=255), np.uint8), [7, 6]))
    free = g.floats(2, 4, 5, 3, free=(0, 1, 2))
    g.check([tf.image.resize(free, tf.shape(free)[1:3] * 2, m) for m in ("bilinear", "nearest")])
    kernels = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic"
    for kernel, antialias in itertools.product(kernels.split(), BOTH):
        motion = {"scale": [0.6, 1.7], "translation": [0.3, -1.2], "antialias": antialias}
        g.check(raw.ScaleAndTranslate(images=x, size=[4, 13], kernel_type=kernel, **motion))

    crops, owners = g.floats(5, 4, low=-0.2, high=1.2), g.integers(5, low=0, high=2)
    for method, size in itertools.product(("bilinear", "nearest"), ([3, 4], [1, 2])):
        g.check(tf.image.crop_and_resize(x, crops, owners, size, method, 0.5))
    corners = g.numbers(30, 2, low=0, high=1)
    boxes = g.feed(np.hstack([corners, corners + g.numbers(30, 2, low=0.3, high=0.6)]))
    given = {"boxes": boxes, "scores": g.floats(30), "iou_threshold": 0.3}
    for most in (4, 25):
        g.check(raw.NonMaxSuppression(max_output_size=most, **given))
        g.check(raw.NonMaxSuppressionV2(max_output_size=most, **given))
        later = {"max_output_size": most, "score_threshold": -0.5, **given}
        g.check(raw.NonMaxSuppressionV3(**later))
        for pads in BOTH:
            g.check(raw.NonMaxSuppressionV4(pad_to_max_output_size=pads, **later))
            g.check(
                raw.NonMaxSuppressionV5(pad_to_max_output_size=pads, soft_nms_sigma=0.0, **later)
            )
    g.check(raw.NonMaxSuppressionV2(max_output_size=g.feed(3, np.int32), **given))
    for own, total, flag in ((1, 5, False), (3, 20, False), (3, 20, True)):
        candidates = tf.reshape(boxes, [2, -1, own, 4])
        scores = g.floats(*candidates.shape[:2], 3)
        suppress = tf.image.combined_non_max_suppression
        g.check(
            suppress(candidates, scores, 4, total, 0.3, -0.5, pad_per_class=flag, clip_boxes=flag)
        )


@family
def quantization(g):
    x = g.floats(3, 5, 4, low=-4, high=4)
    lows, highs = np.float32([-1, -3, 0, 0.5]), np.float32([2, 0, 3, 2.5])
    for bits, narrow in itertools.product((8, 4, 16), BOTH):
        steps = {"num_bits": bits, "narrow_range": narrow}
        without = "tflite" if bits == 16 else ""
        g.check(raw.FakeQuantWithMinMaxArgs(inputs=x, min=-1.3, max=3, **steps), without=without)
        g.check(raw.FakeQuantWithMinMaxVars(inputs=x, min=0.2, max=3.0, **steps), without=without)
        for value in (x, g.weights(5, 4) * 4):
            faked = raw.FakeQuantWithMinMaxVarsPerChannel(
                inputs=value, min=lows, max=highs, **steps
            )
            g.check(faked + x, without=without)
        for signed in BOTH:
            given = {"input": x, "input_min": -1.5 * signed, "input_max": 3.0, **steps}
            given |= {"signed_input": signed, "range_given": True}
            g.check(raw.QuantizeAndDequantizeV2(**given), without=without)
            g.check(raw.QuantizeAndDequantizeV3(**given), without=without)
    g.check(raw.FakeQuantWithMinMaxArgs(inputs=x * 2))
    g.check(raw.FakeQuantWithMinMaxVars(inputs=x, min=0.0, max=0.0))
    given = {"input_min": lows - 1, "input_max": highs + 1, "axis": 2}
    g.check(raw.QuantizeAndDequantizeV3(input=x, num_bits=8, **given))
    g.check(raw.QuantizeAndDequantizeV2(input=g.weights(3, 5, 4), **given) + x)
    g.check(raw.QuantizeAndDequantizeV4(input=x, input_min=-3.0, input_max=2.0, range_given=True))
    for dtype, mode in itertools.product(
        (tf.quint8, tf.qint8), ("MIN_COMBINED", "MIN_FIRST", "SCALED")
    ):
        stored = tf.constant(g.random.integers(0, 127, (5, 4)), dtype)
        g.check(raw.Dequantize(input=stored, min_range=-1.3, max_range=2.0, mode=mode) + x)


@family
def signals(g):
    numbers = tf.complex(g.floats(3, 12), g.floats(12))
    for result in (tf.signal.fft(numbers), tf.signal.ifft(numbers)):
        g.check(tf.math.real(result), tf.math.imag(result))
    x = g.floats(2, 100)
    g.check(abs(tf.signal.rfft(x, [16])), abs(tf.signal.stft(x, 20, 8, 32)))


FAMILIES = (
    elementwise,
    constants_and_sizes,
    mathematics,
    slices,
    movement,
    indexing,
    windows,
    dilated_convolutions,
    normalisations,
    images,
    quantization,
    signals,
)
