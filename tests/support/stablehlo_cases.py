"""Small functions and models of JAX, Flax and Keras, for tests/data/stablehlo_files.py to export.

It needs the environment `jax`. A size that is given as a string is free, and has the value in FREE
when the case is run.
"""

import os
from functools import partial

os.environ["KERAS_BACKEND"] = "jax"

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

FREE = {"b": 3, "n": 7, "h": 9, "w": 6, "2*n": 14}
CASES = {}
random = np.random.default_rng(0)


def reals(*shape, low=None, high=None, dtype="float32"):
    sizes = [FREE.get(size, size) for size in shape]
    values = random.normal(size=sizes) if low is None else random.uniform(low, high, sizes)
    return shape, values.astype(dtype)


def integers(low, high, *shape, dtype="int32"):
    return shape, random.integers(low, high, [FREE.get(n, n) for n in shape]).astype(dtype)


def weights(*shape):
    return jnp.asarray(random.normal(0, 0.5, shape), "float32")


def case(*inputs):
    def register(function):
        CASES[function.__name__] = lambda: (function, inputs)

    return register


def seeded(tree):
    """Not a fresh model's zeroes and ones. Vectors are positive, as variances are."""
    return jax.tree.map(
        lambda w: weights(*w.shape) if len(w.shape) > 1 else 0.5 + abs(weights(*w.shape)), tree
    )


def flax_case(*inputs):
    """The function is the body of a compact module."""

    def register(function):
        class Model(nn.Module):
            @nn.compact
            def __call__(self, *arguments):
                return function(*arguments)

        def make():
            values = [value for _, value in inputs]
            parameters = seeded(jax.eval_shape(Model().init, jax.random.key(0), *values))
            return lambda *arguments: Model().apply(parameters, *arguments), inputs

        CASES[function.__name__] = make

    return register


def keras_case(*inputs):
    """The function takes keras.layers and the symbolic inputs."""

    def register(function):
        def make():
            import keras

            given = [keras.Input(x.shape[1:], dtype=x.dtype.name) for _, x in inputs]
            model = keras.Model(given, function(keras.layers, *given))
            model.set_weights(seeded(model.get_weights()))
            return lambda *x: model(list(x) if x[1:] else x[0]), inputs

        CASES[function.__name__] = make

    return register


# Elementwise


@case(reals(3, 4), reals(4, low=0.2, high=0.9))
def unary(x, p):
    plain = [jnp.abs, jnp.sign, jnp.floor, jnp.ceil, jnp.sin, jnp.cos, jnp.exp, jnp.expm1]
    plain += [jnp.tanh, jnp.negative, jnp.cbrt, jnp.square, jnp.isfinite, jnp.exp2]
    on_fractions = [jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt, jnp.tan, jnp.reciprocal]
    halves = jnp.floor(4 * x) / 2
    rounded = [lax.round(halves), jnp.round(halves), (3 * x).astype("int32")]
    return [f(x) for f in plain] + [f(p) for f in on_fractions] + rounded


@case(reals(5, low=-0.9, high=0.9))
def special(x):
    functions = [jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.arctanh]
    others = [lax.erf(3 * x), lax.erfc(3 * x), lax.erf_inv(x), jnp.arccosh(x + 2)]
    return [f(x) for f in functions] + others


@case(((9,), np.float32([0, -0.0, 1, -0.99999994, 8, 3e38, -1.2e-38, np.inf, 123.456])))
def float_bits(x):
    bits = lax.bitcast_convert_type(x, "int32")
    return bits, lax.bitcast_convert_type(bits & -65536, "float32") == x, jnp.signbit(x)


@case(reals(2, 3))
def seeded_noise(x):
    return x + jax.random.normal(jax.random.key(7), x.shape)


@case(reals(3, 1, 4), reals(2, 4, low=0.5, high=2))
def binary(x, y):
    functions = [jnp.add, jnp.subtract, jnp.multiply, jnp.divide, jnp.minimum, jnp.maximum]
    functions += [jnp.arctan2, jnp.fmod, jnp.mod, jnp.less, jnp.greater_equal, jnp.not_equal]
    return [f(x, y) for f in functions] + [y**x, jnp.where(x > 0, y, x), lax.clamp(-1.0, x, 0.5)]


@case(integers(-99, 99, 3, 4), integers(1, 7, 4))
def integer_arithmetic(a, b):
    b = jnp.broadcast_to(b, a.shape)
    return [a // b, a % b, lax.div(a, b), lax.rem(a, b), abs(a), a**2, a <= b, a == b, a.sum(0)]


@case(integers(-9999, 9999, 8), integers(-3, 36, 8))
def bits(a, b):
    shifts = [lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical]
    logic = [a & b, a | b, a ^ b, ~a, (a > 0) ^ (b > 9), ~(a > 0) | (b > 9), (a > 0) > (b > 9)]
    byte = [f(a.astype("uint8"), (b % 9).astype("uint8")) for f in shifts[1:]]
    counts = [lax.population_count(a), lax.clz(a), lax.bitcast_convert_type(a, "uint32"), *byte]
    return [f(a, b) for f in shifts] + logic + counts


@case(reals(2, 5))
def narrow_floats(x):
    half = jnp.asarray(weights(5, 3), "bfloat16")
    wide = jnp.dot(x.astype("bfloat16"), half, preferred_element_type="float32")
    return wide, lax.reduce_precision(x, 5, 10), lax.reduce_precision(x, 8, 7)


@case(reals("b", 9))
def activations(x):
    names = "relu relu6 sigmoid silu leaky_relu elu selu softplus hard_swish mish soft_sign"
    return [getattr(jax.nn, name)(x) for name in names.split()]


@case(reals("b", 9), reals("b", 9))
def gelus(x, y):
    return jax.nn.gelu(3 * x, approximate=False), jax.nn.gelu(y)


@case(reals("b", 4, 5))
def softmaxes(x):
    return jax.nn.softmax(x), jax.nn.softmax(x, 1), jax.nn.log_softmax(x * 9)


@case(reals(3, 4, 5))
def rare_softmaxes(x):
    masked = jax.nn.softmax(x, where=jnp.arange(5) != 1)
    return masked, jax.nn.softmax(x, (0, 2)), jax.nn.logsumexp(x, 1), jax.nn.log_sigmoid(x)


# Movement


@case(reals(2, 3, 4))
def movement(x):
    return [
        x.transpose(2, 0, 1).reshape(4, 6),
        x[::-1, 1:, ::2],
        jnp.concatenate([x, 2 * x[:, :1]], 1),
        lax.broadcast_in_dim(x[0, :, :1], (2, 3, 5, 4), (1, 3)),
        lax.pad(x, 0.5, [(0, 0, 0), (1, -1, 2), (-2, 3, 1)]),
        jnp.pad(x, ((0, 0), (1, 2), (2, 0)), "reflect"),
        jnp.tile(x, (1, 2, 1)),
        jnp.repeat(x, 2, 2),
        jnp.roll(x, 1, 2),
        jnp.tril(x),
        lax.optimization_barrier((x, x + 1))[1],
    ]


@case(reals("b", "2*n", 4))
def free_movement(x):
    b, n, _ = x.shape
    return [
        x.reshape(b, n // 2, 8),
        x[:, 1:-1:2],
        x[:, -1],
        jnp.pad(x, ((0, 0), (b, 1), (0, 0))),
        jnp.concatenate([jnp.ones((b, 1, 4)), x], 1),
        x * jnp.arange(n)[:, None],
        x.mean((0, 1)),
        jnp.flip(x, 1),
        jnp.zeros((b, 2)),
    ]


@case(reals(5, 6), integers(-9, 9, 4))
def dynamic_slices(x, i):
    return [
        lax.dynamic_slice(x, (i[0], i[1]), (2, 3)),
        lax.dynamic_slice(x, (i[2] + 20, 0), (3, 6)),
        lax.dynamic_index_in_dim(x, i[3], 1),
        lax.dynamic_update_slice(x, -x[:2, :3], (i[1], i[2])),
        lax.dynamic_update_slice(x, -x[:1], (i[3], 0)),
        lax.dynamic_update_slice(x, -x[:2, :2], (1, 9)),
    ]


# Indexing


@case(reals(5, 6, 2), integers(-7, 8, 3, 4), integers(0, 5, 5, 3, 2))
def gathers(x, i, j):
    return [
        x[i],
        x[:, i],
        x[i, i[0]],
        x[i[0], :, i[1] % 2],
        x[i, 1:4],
        jnp.take(x, i, 1, mode="fill", fill_value=7),
        jnp.take_along_axis(x, j, 1),
        jax.vmap(lambda row, k: row[k])(x, j),
        jax.vmap(lambda k: lax.dynamic_slice(x, (k[0], k[1], 0), (2, 3, 2)))(i),
        x[:, jnp.array([4, 0, 1])],
        jax.nn.one_hot(i, 4),
    ]


@case(reals("b", "n", 2), integers(-7, 7, "b", 4))
def free_gathers(x, i):
    return x[:, i[0]], jnp.take_along_axis(x, i[..., None], 1), x[jnp.arange(x.shape[0]), i[:, 0]]


@case(reals(5, 6), integers(-7, 8, 6), reals(6, 6))
def scatters(x, i, u):
    distinct = jnp.array([3, 9, 0]) + i[0] % 2
    return [
        x.at[i].add(u),
        x.at[:, i].max(u[:5]),
        x.at[i, i[::-1]].min(u[0]),
        x.at[i].multiply(u),
        x.at[distinct].set(u[:3]),
        x.at[1:3, 2].set(u[0, :2]),
        x.at[i[1], 1:4].set(u[0, :3]),
        x.at[i].subtract(u),
        jax.vmap(lambda row, k: row.at[k].set(9.0))(x, i[:5]),
    ]


@case(reals(6, 2), integers(-2, 6, 6))
def segments(x, i):
    return jax.ops.segment_sum(x, i, 4), jax.ops.segment_max(x, i, 4)


# Reductions


@case(reals(3, 4, 5))
def reductions(x):
    plain = [x.sum((0, 2)), x.prod(1), x.max(), x.min(2, keepdims=True), x.mean(1), x.var(0)]
    logic = [(x > 1).any(1), (x > -1).all((0, 1)), (x > 0).sum(2)]
    return plain + logic + [lax.reduce(x, 0.5, lax.max, (1,)), jnp.linalg.norm(x, axis=1)]


@case(reals(3, 5))
def custom_reductions(x):
    def larger(a, b):
        wins = abs(a[0]) > abs(b[0])
        return jnp.where(wins, a[0], b[0]), jnp.where(wins, a[1], b[1])

    both = lax.reduce((x, x + 1), (0.0, 0.0), larger, (1,))
    return *both, lax.reduce(x, 0.0, lambda a, b: jnp.sqrt(a * a + b * b), (0, 1))


@case(reals("b", 4, 5))
def positions(x):
    return jnp.argmax(x, 1), jnp.argmin(jnp.round(x), 2)


@case(reals("b", 6))
def top_k(x):
    return lax.top_k(x, 3)


@case(reals(3, 6), integers(0, 3, 3, 6))
def sorts(x, i):
    by_two = lax.sort((i, x), num_keys=2)
    descending = jnp.argsort(i, descending=True)
    return jnp.sort(x, 0), jnp.argsort(x), jnp.argsort(i), descending, *by_two, jnp.median(x, 1)


@case(reals(7), reals(4))
def search(x, wanted):
    return jnp.searchsorted(jnp.sort(x), wanted)


@case(reals("b", "n"))
def free_top_k(x):
    return lax.top_k(x, x.shape[1])


@case(reals(3, 6))
def running(x):
    sums = [jnp.cumsum(x, 1), lax.cumsum(x, 0, reverse=True)]
    return [*sums, lax.cummax(x, 1), lax.cumprod(x, 1, reverse=True), lax.cumlogsumexp(x, 1)]


@case(reals("b", "n"))
def free_running(x):
    return jnp.cumsum(x, 1)


# Products and windows


@case(reals(2, 3, 4), reals(4, 2, 5))
def products(x, y):
    return [
        x @ weights(4, 5),
        jnp.einsum("abc,cad->abd", x, y),
        jnp.einsum("abc,cad->db", x, y),
        jnp.einsum("dc,abc->abd", weights(2, 4), x),
        jnp.einsum("abc,cef->abef", x, weights(4, 2, 3)),
        jnp.dot(x[0, 0], y[:, 0, 0]),
        jnp.einsum("ab,ad->abd", x[..., 0], y[0]),
    ]


@case(reals(2, 4, 7, 6))
def convolutions(x):
    conv = lax.conv_general_dilated
    return [
        conv(x, weights(3, 4, 3, 2), (2, 1), "SAME"),
        conv(x, weights(6, 2, 2, 2), (1, 2), [(2, -1), (0, 1)], None, (2, 1), None, 2),
        conv(x, weights(2, 7, 3, 2), (1, 1), "VALID", dimension_numbers=("WNCH", "HIOW", "CHNW")),
        conv(x[:, :, 0], weights(4, 1, 3), (1,), "SAME", feature_group_count=4),
        conv(x[:, :, None], weights(2, 4, 1, 2, 3), (1, 2, 2), "SAME"),
        conv(x, x[:, :, :3, :2], (1, 1), "VALID"),
        conv(x, weights(4, 4, 2, 2), (1, 1), "VALID", batch_group_count=2),
    ]


@case(reals(1, 4, 3, 4))
def transposed_convolutions(x):
    conv = partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return [
        lax.conv_transpose(x, weights(3, 3, 4, 2), (2, 2), "SAME"),
        lax.conv_transpose(x, weights(2, 4, 2, 4), (3, 2), "VALID", transpose_kernel=True),
        conv(x, weights(3, 2, 2, 4), (1, 1), [(0, 4), (3, -1)], (2, 3), feature_group_count=2),
        conv(x, weights(2, 2, 4, 1), (2, 3), [(1, 1), (0, 0)], (3, 2), (2, 1)),
    ]


@case(reals("b", 7, 6, 2))
def pools(x):
    return [
        nn.max_pool(x, (3, 2), (2, 2), "SAME"),
        nn.avg_pool(x, (2, 3), (2, 1)),
        nn.avg_pool(x, (3, 3), (2, 2), "SAME", count_include_pad=False),
    ]


@case(reals(2, 3, 7, 6))
def windows(x):
    window = lax.reduce_window
    pads = [(0, 0), (0, 0), (3, 1), (0, 2)]
    return [
        window(x, -jnp.inf, lax.max, (1, 1, 2, 3), (1, 1, 2, 1), "VALID", None, (1, 1, 2, 1)),
        window(x, jnp.inf, lax.min, (1, 2, 1, 1), (1, 1, 1, 2), "SAME"),
        window(x, 0.0, lax.add, (1, 1, 3, 2), (1, 1, 2, 2), pads),
        window(x, 0.0, lax.add, (2, 2, 2, 2), (1, 1, 3, 2), pads, (1, 1, 2, 1)),
        window(x, 1.0, lax.mul, (1, 1, 1, 3), (1, 1, 1, 2), "SAME"),
        window((9 * x).astype("int32"), 0, lax.add, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
        nn.avg_pool(x, (3, 3), (1, 2), "SAME"),
    ]


@flax_case(reals(1, "h", "w", 2))
def free_image(x):
    x = nn.relu(nn.Conv(3, (3, 3), 2)(x))
    return nn.ConvTranspose(2, (3, 3), (2, 2))(nn.max_pool(x, (3, 3), (2, 2), "SAME"))


@case(reals("b", 4, 3, 2))
def resizes(x):
    larger = (x.shape[0], 8, 9, 2)
    return jax.image.resize(x, larger, "nearest"), jax.image.resize(x, larger, "bilinear")


@case(reals(1, 3, 4, 2), reals(1, 2, 3, 4))
def enlargements(x, y):
    wide = jnp.broadcast_to(y[:, :, :, None, :, None], (1, 2, 3, 2, 4, 3)).reshape(1, 2, 6, 12)
    return x.repeat(3, 1).repeat(2, 2), wide


@case(reals(1, 7, 5, 2))
def rare_resizes(x):
    resize = partial(jax.image.resize, x)
    return [resize((1, 3, 8, 2), method) for method in ("nearest", "bilinear", "cubic")]


@case(reals(2, 8))
def fourier(x):
    spectrum, whole = jnp.fft.rfft(x), jnp.fft.fft2(x + 1j * x[::-1])
    return abs(spectrum), jnp.fft.irfft(spectrum * 2j), whole.imag, jnp.fft.ifft(whole.T).real


# Control


@case(reals(3), integers(2, 5))
def loops(x, count):
    doubled = lax.while_loop(lambda y: abs(y).sum() < 50, lambda y: 2 * y + x, x)
    return doubled, lax.fori_loop(0, count, lambda i, y: y * x + i, x)


@case(reals(20, 3))
def scans(x):
    def step(total, row):
        return jnp.sin(total) + row, total.sum()

    return *lax.scan(step, x[0], x), *lax.scan(step, x[0], x[:5], reverse=True)


@case(reals("n", 3))
def free_scan(x):
    return lax.scan(lambda total, row: (jnp.sin(total) + row, total * row), jnp.ones(3), x)


@case(reals(4))
def scanned_layers(x):
    return lax.scan(lambda y, w: (jnp.tanh(y @ w), None), x, weights(3, 4, 4))[0]


@case(reals(3), integers(0, 3, 2))
def branches(x, i):
    cases = [jnp.sin, lambda y: y * x, jnp.exp]
    chosen = [lax.switch(k, cases, x) for k in (i[0], i[1] + 5, i[1] - 5)]
    return *chosen, *[lax.cond(s * x[0] > 0, jnp.cos, lambda y: y + 1, x) for s in (1, -1)]


@case(reals(2, 3))
def composites(x):
    @partial(lax.composite, name="example.scaled")
    def scaled(y, *, factor):
        return y * factor, y + factor

    return *scaled(x, factor=2.5), jax.checkpoint(jnp.sin)(x), jax.grad(lambda y: (y**3).sum())(x)


# Models


@flax_case(reals("b", 5, 8))
def norms(x):
    return nn.LayerNorm()(x), nn.LayerNorm(use_fast_variance=False)(x + 1), nn.RMSNorm()(x)


@flax_case(reals("b", 3, 5, 8))
def group_norms(x):
    return nn.GroupNorm(2)(x), nn.InstanceNorm()(x)


@flax_case(reals("b", 8, 8, 3))
def convolutional(x):
    x = nn.relu(nn.BatchNorm(True)(nn.Conv(4, (3, 3), use_bias=False)(x)))
    x = x + nn.relu6(nn.Conv(4, (3, 3), feature_group_count=4)(x))
    x = nn.avg_pool(x, (2, 2), (2, 2))
    return nn.softmax(nn.Dense(5)(x.mean((1, 2))))


def transformer_block(x, mask, heads):
    x += nn.MultiHeadDotProductAttention(heads)(nn.LayerNorm()(x), mask=mask)
    hidden = nn.gelu(nn.Dense(2 * x.shape[-1])(nn.LayerNorm()(x)))
    return x + nn.Dense(x.shape[-1])(hidden)


@flax_case(integers(0, 11, "b", "n"))
def transformer(tokens):
    x = transformer_block(nn.Embed(11, 8)(tokens), nn.make_causal_mask(tokens), 2)
    return nn.Dense(11)(x)


@case(reals(2, 5, 4, 3), reals(2, 5, 2, 3), reals(2, 5, 2, 3))
def attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


@case(reals(2, 5, 4, 3), reals(2, 6, 4, 3), reals(2, 6, 4, 3))
def plain_attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v)


@case(reals(1, 1, 4, 3), reals(1, 6, 2, 3), integers(1, 5))
def cached_attention(q, cache, position):
    cache = lax.dynamic_update_slice(cache, 2 * q[:, :, :2], (0, position, 0, 0))
    mask = (jnp.arange(6) <= position)[None, None, None]
    return jax.nn.dot_product_attention(q, cache, -cache, mask=mask), cache


@flax_case(reals("b", 5, 3))
def lstm(x):
    return nn.RNN(nn.OptimizedLSTMCell(4))(x)


@flax_case(reals(2, 5, 3))
def gru(x):
    return nn.Bidirectional(nn.RNN(nn.GRUCell(4)), nn.RNN(nn.LSTMCell(2)))(x)


@keras_case(reals("b", 8, 8, 3))
def keras_convolutional(layers, x):
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(4, 3, 2, "same")(x)))
    x = layers.DepthwiseConv2D(3, padding="same", activation="hard_swish")(x)
    x = layers.AveragePooling2D(3, 1, "same")(layers.UpSampling2D()(x))
    x = layers.Conv2DTranspose(2, 3, 2, "same", activation="silu")(layers.MaxPooling2D()(x))
    return layers.Dense(3, "softmax")(layers.GlobalAveragePooling2D()(x))


@keras_case(integers(0, 11, "b", 5))
def keras_transformer(layers, tokens):
    x = layers.Embedding(11, 8)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return layers.RMSNormalization()(layers.Dense(6, "gelu")(x))


@keras_case(reals("b", 5, 3))
def keras_recurrent(layers, x):
    return layers.GRU(3)(layers.LSTM(4, return_sequences=True)(x))


@keras_case(reals("b", 3, 5, 8))
def keras_group_norm(layers, x):
    return layers.GroupNormalization(2)(x)


# Conversions to integers

EDGES = [np.nan, np.inf, 1e30, 2**32, 3e9, 2**31, 2**31 - 128, 4e4, 32767.5, 304.4, 128, 17.4, 0.9]


@case(((2, len(EDGES)), np.float32([EDGES, np.negative(EDGES)])))
def saturation(x):
    kinds = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
    return [x.astype(kind) for kind in kinds] + [x.astype("float16").astype("int32")]


@case(reals(2, 5), integers(0, 256, 2, 5, dtype="uint8"))
def bounded_conversions(x, pixels):
    return (jnp.tanh(x) * 100).astype("int32"), (pixels * 0.7).astype("uint8")


@case(reals(9), integers(0, 2**32, 9, dtype="uint32"))
def halving(x, a):
    places = jnp.sort(x[:5])
    return jnp.interp(x, places, x[4:]), jnp.searchsorted(places, x, "right"), a // 2, a // 1024


def specifications(inputs):
    scope = export.SymbolicScope()
    return [
        jax.ShapeDtypeStruct(export.symbolic_shape(",".join(map(str, shape)), scope=scope), x.dtype)
        for shape, x in inputs
    ]


def exported(name):
    """The case as jax.export gives it, and its inputs."""
    function, inputs = CASES[name]()
    return export.export(jax.jit(function))(*specifications(inputs)), [x for _, x in inputs]
