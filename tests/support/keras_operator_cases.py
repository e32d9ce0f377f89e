"""keras.ops under Keras 3, and TensorFlow's functions under tf-keras."""

import numpy as np

UNARY = "abs negative sign floor ceil round square reciprocal exp sin cos tan tanh erf sinh cosh"
OF_POSITIVES = "sqrt rsqrt log log1p"
BINARY = "add subtract multiply divide minimum maximum divide_no_nan"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
ACTIVATIONS = "relu relu6 sigmoid softplus softsign silu leaky_relu elu selu gelu"


def applied(module, names, *operands, **keywords):
    return [getattr(module, name)(*operands, **keywords) for name in names.split()]


def operands(g):
    positive = g.random.uniform(0.5, 2, (3, 4, 6)).astype(np.float32)
    return g.input(data=2 * g.constant(3, 4, 6)), g.input(1, 6), g.input(data=positive)


def python_operators(x, y, positive):
    yield x + 1, 2 - x, x * y, x / 3, 1 / positive, -x, positive**1.5, x // 0.7, x % 0.7, x > y
    yield x[:, 1], x[:, ::-2, 1:-1], x[:, None, -1, :4]


def keras_arithmetic(g):
    from keras.src.ops.numpy import Amax, Amin  # what older releases record for amax and amin

    ops, (x, y, positive) = g.keras.ops, operands(g)
    yield list(python_operators(x, y, positive))
    yield applied(ops, UNARY + " absolute arctan stop_gradient convert_to_tensor", x)
    yield applied(ops, OF_POSITIVES + " log2 log10", positive)
    yield applied(ops, "arcsin arccos", positive / 3)
    yield applied(ops, f"{BINARY} {COMPARISONS} true_divide arctan2", x, y)
    yield applied(ops, "logical_and logical_or logical_xor", x > 0, y > 0), ops.logical_not(x > 0)
    yield applied(ops, ACTIVATIONS + " sparse_sigmoid soft_shrink sparse_plus squareplus", x)
    yield applied(ops, "log_sigmoid hard_sigmoid hard_silu celu glu tanh_shrink hard_tanh", x)
    yield ops.hard_shrink(x, 0.8), ops.threshold(x, 0.3, -2), ops.leaky_relu(x, 0.4)
    yield ops.celu(x, 2.0), ops.gelu(x, approximate=False), ops.normalize(x, axis=1)
    yield applied(ops, "softmax log_softmax cumsum argmax argmin", x, axis=1)
    yield applied(ops, "sum mean prod max amax min amin logsumexp var std", x, axis=(1, 2))
    yield applied(ops, "sum var argmax", x, axis=-1, keepdims=True), ops.mean(x)
    yield applied(ops, "any all", x > -1, axis=1), ops.sum(x > 0, axis=1), ops.norm(x, axis=1)
    whole = ops.cast(x * 3, "int32")
    yield whole + 2, whole / 4, whole * 0.5, whole + x, x * g.constant(6)
    yield Amax(axis=1)(x), Amin(axis=-1, keepdims=True)(x)
    yield ops.where(x > y, x, 0.5), ops.clip(x, -1, 0.5), ops.top_k(x, 2)
    yield ops.matmul(x, g.constant(6, 2)), ops.einsum("abc,adc->abd", x, positive)


def keras_arrays(g):
    ops, x, image = g.keras.ops, g.input(4, 6), g.input(8, 6, 12)
    indices = g.tokens([0, 3], [2, -1], [1, 1])
    yield x[..., 2], ops.reshape(x, (-1, 3, 8)), ops.squeeze(ops.expand_dims(x, -2) * 2, 2)
    yield ops.transpose(x, (0, 2, 1)), ops.swapaxes(image, 1, -1), ops.moveaxis(image, 1, 3)
    yield ops.concatenate([x, x * 2], 1), ops.stack([x, x * 2], -1), ops.unstack(x, axis=1)[1:3]
    yield ops.split(x, 2, 1), ops.split(x, [1, 4], -1), ops.slice(x, (0, 1, 2), (2, 2, 3))
    yield ops.roll(x, 5)
    yield ops.flip(x, 1), ops.roll(x, (1, -2), (1, 2)), ops.tile(x, (1, 2, 3))
    yield ops.pad(x, ((0, 0), (1, 2), (3, 0)), constant_values=2.0)
    yield ops.pad(x, ((0, 0), (1, 2), (3, 0)), "reflect"), ops.repeat(x, 2, 1)
    yield ops.broadcast_to(x[:, :1], (3, 2, 6)), ops.take(x, np.array([3, 0]), 1)
    yield ops.take_along_axis(x[..., 0], indices, 1), ops.one_hot(ops.abs(indices), 4, axis=1)
    yield ops.zeros_like(x) + x, ops.ones_like(x, "int32")
    yield ops.max_pool(image, 2), ops.average_pool(image, 3, 2, "same")
    yield ops.image.resize(image, (7, 5)), ops.image.resize(image, (7, 5), "nearest")
    for data_format in ("channels_last", "channels_first"):
        yield applied(ops, "depth_to_space space_to_depth", image, 2, data_format=data_format)


def tensorflow_arithmetic(g):
    import tensorflow as tf

    x, y, positive = operands(g)
    yield list(python_operators(x, y, positive))
    yield applied(tf.math, UNARY + " atan log_sigmoid", x), applied(tf.math, OF_POSITIVES, positive)
    yield applied(tf.math, f"{BINARY} {COMPARISONS} atan2 squared_difference floordiv", x, y)
    yield applied(tf.math, "logical_and logical_or logical_xor", x > 0, y > 0), ~(x > 0)
    yield applied(tf.math, "asin acos", positive / 3)
    yield applied(tf.nn, ACTIVATIONS, x), tf.nn.gelu(x, True), tf.nn.leaky_relu(x, 0.4)
    yield applied(tf.math, "softmax log_softmax cumsum argmax argmin l2_normalize", x, axis=1)
    for name in "sum mean prod max min logsumexp variance std".split():  # noqa: SIM905
        yield getattr(tf.math, f"reduce_{name}")(x, axis=[1, 2], keepdims=name < "n")
    yield applied(tf, "reduce_any reduce_all", x > -1, axis=1), tf.norm(x, axis=1)
    yield tf.cumsum(x, 2, exclusive=True, reverse=True), tf.argmax(x, -1, tf.int32)
    yield applied(tf, "identity stop_gradient convert_to_tensor", x), tf.cast(x * 3, tf.int32) // 2
    yield tf.where(x > y, x, 0.5), tf.clip_by_value(x, -1, 0.5), tf.clip_by_value(x, y, 9)
    yield list(tf.math.top_k(x, 2)), tf.add_n([x, positive, x]), tf.nn.bias_add(x, g.constant(6))
    yield tf.matmul(x, g.constant(6, 2)), tf.matmul(x, positive, transpose_b=True)


def tensorflow_arrays(g):
    import tensorflow as tf

    x, image, indices = g.input(4, 6), g.input(4, 6, 8), g.tokens([0, 3], [2, 1], [1, 1])
    batch = tf.shape(x)[0]
    yield tf.reshape(x, [batch, -1]), tf.squeeze(tf.expand_dims(x, -2) * 2, 2), tf.range(batch)
    yield tf.transpose(x, (0, 2, 1)), tf.concat([x, x * 2], 1), tf.stack([x, x * 2], -1)
    yield tf.split(x, 2, 1), tf.split(x, [1, -1, 2], -1), tf.unstack(x, axis=1)[1:3]
    yield tf.slice(x, [0, 1, 2], [-1, 2, 3]), tf.reverse(x, [1]), tf.roll(x, -2, 2)
    yield tf.strided_slice(x, [0, 3, 1], [0, 0, 2], [1, -2, 1], 1, 1, shrink_axis_mask=4)
    yield tf.pad(x, [[0, 0], [1, 2], [3, 0]], constant_values=2.0)
    yield tf.pad(x, [[0, 0], [1, 2], [3, 0]], "SYMMETRIC"), tf.tile(x, [1, 2, 3])
    yield tf.repeat(x, 2, 1), tf.broadcast_to(x[:, :1], [batch, 2, 6])
    yield tf.gather(x, [3, 0], axis=2), tf.gather(x, indices, batch_dims=1)
    yield tf.one_hot(indices, 4, 2.0, -1.0, axis=1), tf.zeros_like(x) + x, tf.ones_like(x, tf.int32)
    yield (
        tf.image.resize(image, (7, 5)),
        tf.image.resize(image, tf.shape(image)[1:3] * 2, "nearest"),
    )
    for keywords in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        resizes = "resize_bilinear resize_nearest_neighbor"
        yield applied(tf.compat.v1.image, resizes, image, (9, 5), **keywords)
    yield applied(tf.nn, "depth_to_space space_to_depth", image, 2)
