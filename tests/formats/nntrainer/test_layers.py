"""Each layer against the same operation in NumPy, with a batch of 2 and unequal sizes."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.routes import assert_routes, operators_of

IMAGE, SEQUENCE = "4:7:10", "1:5:6"


class Weights:
    """Makes up tensors as a rule asks for them, which is their order in the file."""

    def __init__(self):
        self.random, self.stored = np.random.default_rng(1), b""

    def __call__(self, *shape, low=-0.6):
        tensor = self.random.uniform(low, 0.6, shape).astype(np.float32)
        self.stored += tensor.tobytes()
        return tensor


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def dense(w, x, units):
    return x @ w(x.shape[-1], units) + w(units)


def windows(x, kernel, stride=(1, 1), pads=((0, 0), (0, 0)), dilation=(1, 1), fill=0.0):
    x = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill)
    reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    view = sliding_window_view(x, reach, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolve(w, x, kernel, *window, has_bias=True):
    y = np.einsum("nchwyx,fcyx->nfhw", windows(x, kernel, *window), w(3, x.shape[1], *kernel))
    return y + w(3, 1, 1) if has_bias else y


def deconvolve(w, x):
    kernel, y = w(3, 4, 2, 3), np.zeros((2, 3, 14, 32))
    for i, j in np.ndindex(2, 3):
        part = np.einsum("nchw,fc->nfhw", x, kernel[..., i, j])
        y[:, :, i : i + 13 : 2, 2 * j : 2 * j + 28 : 3] += part
    return y[:, :, 1:-1, 2:-2] + w(3, 1, 1)


def batch_norm(w, x, *shape):
    mean, variance = w(*shape), w(*shape, low=0.1)
    return (x - mean) / np.sqrt(variance + 0.001) * w(*shape) + w(*shape)


def layer_norm(w, x):
    centred = x - x.mean((1, 3), keepdims=True)
    return centred / np.sqrt(x.var((1, 3), keepdims=True) + 0.1) * w(4, 1, 10) + w(4, 1, 10)


def standardized(_, x):
    x = x - x.mean((1, 2, 3), keepdims=True)
    return x / (np.sqrt((x * x).sum((1, 2, 3), keepdims=True)) / x[0].size)


def bilinear(_, x):
    for axis, factor in ((2, 2), (3, 3)):
        size = x.shape[axis]
        places = (np.arange(size * factor) + 0.5) / factor - 0.5
        matrix = np.array([np.interp(places, np.arange(size), row) for row in np.eye(size)])
        x = np.moveaxis(np.moveaxis(x, axis, 3) @ matrix, 3, axis)
    return x


def recur(w, x, gates, *states, biases=2, reset_after=True, act=np.tanh):
    """The sequence of h for 4 units, and the last c."""
    ih, hh = w(x.shape[-1], gates * 4), w(4, gates * 4)
    b_ih, b_hh = (w(gates * 4) if i < biases else np.zeros(gates * 4) for i in range(2))
    h, c = [*states, *[np.zeros((2, 1, 1, 4))] * 2][:2]
    steps = []
    for step in np.split(x, x.shape[2], 2):
        a, b = step @ ih + b_ih, h @ hh + b_hh
        if gates == 1:
            h = act(a + b)
        elif gates == 3:
            z, r = np.split(sigmoid(a + b)[..., :8], 2, 3)
            past = r * b[..., 8:] if reset_after else (r * h) @ hh[:, 8:] + b_hh[8:]
            h = z * h + (1 - z) * act(a[..., 8:] + past)
        else:
            i, f, g, o = np.split(a + b, 4, 3)
            c = sigmoid(f) * c + sigmoid(i) * act(g)
            h = sigmoid(o) * act(c)
        steps.append(h)
    return np.concatenate(steps, 2), c


def both_ways(w, x):
    forward = recur(w, x, 4)[0]
    return np.concatenate([forward, recur(w, x[:, :, ::-1], 4)[0][:, :, ::-1]], 3)


def attend(w, query, key, value, mask):
    def heads(x, size):
        return dense(w, x, 2 * size).reshape(2, -1, 2, size).transpose(0, 2, 1, 3)

    q, k, v = heads(query, 4), heads(key, 4), heads(value, 5)
    y = softmax(q @ k.swapaxes(2, 3) / 2 + mask) @ v
    return dense(w, y.transpose(0, 2, 1, 3).reshape(2, 1, 5, 10), 7)


def causal(_, q, v, k):
    return softmax(q @ k.swapaxes(2, 3) / math.sqrt(6) - 99 * np.triu(np.ones(5), 1)) @ v


def positions(_, x):
    angles = np.arange(5)[:, None] / 10000 ** (np.arange(3) / 3)
    return x + np.stack([np.sin(angles), np.cos(angles)], 2).reshape(5, 6)


def shared_outputs(w, x):
    """The consumers of the shared output are visited first, so they are stored last."""
    low, high = np.split(x, 2, 3)
    return sum(dense(w, part, 2) for part in (low, high, high))


ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: x.clip(0),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "softmax": softmax,
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "elu": elu,
    "selu": lambda x: 1.05070098 * elu(x, 1.67326324),
    "softplus": lambda x: np.logaddexp(0, x),
    "swish": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "tanh_gelu": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "sigmoid_gelu": lambda x: x * sigmoid(1.702 * x),
}
PASSING = "identity|multiout|dropout dropout_rate=.3|preprocess_flip flip_direction=vertical|"
PASSING += "preprocess_translate random_translate=.1|mse|constant_derivative"
STATE = "1:1:4"

# Layers, which bars separate; the shapes of the inputs; and the rule.
CASES = [
    *(
        (f"activation activation={name}", IMAGE, lambda _, x, rule=rule: rule(x))
        for name, rule in ACTIVATIONS.items()
    ),
    (PASSING, IMAGE, lambda _, x: x),
    ("cross_softmax|cross_sigmoid", IMAGE, lambda _, x: sigmoid(softmax(x))),
    (
        "sin|cos|sqrt|tan|negative|pow exponent=3",
        IMAGE,
        lambda _, x: -(np.tan(np.cos(np.sin(x)) ** 0.5) ** 3),
    ),
    ("add", f"{IMAGE} 4:1:10", lambda _, x, y: x + y),
    ("subtract", f"{IMAGE} {IMAGE}", lambda _, x, y: x - y),
    ("multiply", f"{IMAGE} 1:1:10", lambda _, x, y: x * y),
    ("divide", f"{IMAGE} {IMAGE}", lambda _, x, y: x / y),
    ("addition", f"{IMAGE} {IMAGE} {IMAGE}", lambda _, *parts: sum(parts)),
    ("matmul", f"{IMAGE} 4:10:3", lambda _, x, y: x @ y),
    ("input normalization=true", IMAGE, lambda _, x: (x - x.min()) / np.ptp(x)),
    ("input standardization=true", IMAGE, standardized),
    (
        "preprocess_l2norm",
        "9",
        lambda _, x: x / (np.linalg.norm(x, axis=3, keepdims=True) + 0.001),
    ),
    ("fully_connected unit=3 distribute=true", SEQUENCE, lambda w, x: dense(w, x, 3)),
    (
        "fully_connected unit=3 lora_rank=2 lora_alpha=5",
        IMAGE,
        lambda w, x: dense(w, x, 3) + x @ w(10, 2) @ w(2, 3) * 2.5,
    ),
    (
        "conv2d filters=3 kernel_size=2,3 stride=3,2 dilation=3,2 padding=same flatten=true"
        "|fully_connected unit=5",
        IMAGE,
        lambda w, x: dense(
            w, convolve(w, x, (2, 3), (3, 2), ((1, 2), (1, 2)), (3, 2)).reshape(2, 1, 1, -1), 5
        ),
    ),
    (
        "conv2d filters=3 kernel_size=3,2 padding=1,0,2,3 disable_bias=true|batch_normalization",
        IMAGE,
        lambda w, x: batch_norm(
            w, convolve(w, x, (3, 2), (1, 1), ((1, 0), (2, 3)), has_bias=False), 3, 1, 1
        ),
    ),
    (
        "conv1d filters=3 kernel_size=3 dilation=2 stride=2 padding=causal disable_bias=true",
        "4:1:10",
        lambda w, x: convolve(w, x, (1, 3), (1, 2), ((0, 0), (3, 0)), (1, 2)),
    ),
    (
        "conv1d filters=3 kernel_size=4 padding=1,2",
        "4:1:10",
        lambda w, x: convolve(w, x, (1, 4), (1, 1), ((0, 0), (1, 2))),
    ),
    (
        "conv2dtranspose filters=3 kernel_size=2,3 stride=2,3 dilation=1,2 padding=1,2",
        IMAGE,
        deconvolve,
    ),
    (
        "pooling2d pooling=max pool_size=3,2 stride=2,3 padding=1",
        IMAGE,
        lambda _, x: windows(x, (3, 2), (2, 3), ((1, 1), (1, 1)), fill=-99).max((4, 5)),
    ),
    (
        "pooling2d pooling=average pool_size=2,3 padding=same",
        IMAGE,
        lambda _, x: np.nanmean(windows(x, (2, 3), pads=((0, 1), (1, 1)), fill=np.nan), (4, 5)),
    ),
    ("pooling2d pooling=global_max", IMAGE, lambda _, x: x.max((2, 3), keepdims=True)),
    ("pooling2d pooling=global_average", IMAGE, lambda _, x: x.mean((2, 3), keepdims=True)),
    (
        "upsample2d upsample=nearest kernel_size=2,3",
        IMAGE,
        lambda _, x: x.repeat(2, 2).repeat(3, 3),
    ),
    ("upsample2d upsample=bilinear kernel_size=2,3", IMAGE, bilinear),
    ("batch_normalization", SEQUENCE, lambda w, x: batch_norm(w, x, 6)),
    ("batch_normalization axis=2", IMAGE, lambda w, x: batch_norm(w, x, 7, 1)),
    ("layer_normalization axis=3,1 epsilon=0.1", IMAGE, layer_norm),
    (
        "pow exponent=2|embedding in_dim=20 out_dim=3",
        "9",
        lambda w, x: w(20, 3)[(x[:, 0] ** 2).astype(int)],
    ),
    ("weight dim=4:1:10 input_layers=|add input_layers=x0,l0", IMAGE, lambda w, x: x + w(4, 1, 10)),
    ("flatten start_dimension=1 end_dimension=2", IMAGE, lambda _, x: x.reshape(2, 1, 28, 10)),
    ("reshape target_shape=14:20", IMAGE, lambda _, x: x.reshape(2, 1, 14, 20)),
    ("reshape target_shape=-1", IMAGE, lambda _, x: x.reshape(2, 1, 1, -1)),
    ("permute direction=3,1,2", IMAGE, lambda _, x: x.transpose(0, 3, 1, 2)),
    ("slice axis=2 start_index=2 end_index=6", IMAGE, lambda _, x: x[:, :, 1:5]),
    ("concat", f"{IMAGE} 4:7:2", lambda _, *parts: np.concatenate(parts, 3)),
    ("concat", f"{SEQUENCE} {SEQUENCE}", lambda _, *parts: np.concatenate(parts, 1)),
    ("split axis=3 split_number=2", IMAGE, lambda _, x: np.split(x, 2, 3)),
    ("split axis=1|subtract input_layers=l0(3),l0", IMAGE, lambda _, x: x[:, 3:] - x[:, :1]),
    (
        "split axis=3 split_number=2|fully_connected unit=2 input_layers=l0(0)"
        "|fully_connected unit=2 input_layers=l0(1)|fully_connected unit=2 input_layers=l0(1)"
        "|addition input_layers=l1,l2,l3",
        IMAGE,
        shared_outputs,
    ),
    ("channel_shuffle", "6:2:3", lambda _, x: x[:, [0, 3, 1, 4, 2, 5]]),
    ("channel_shuffle split_number=3", "6:2:3", lambda _, x: x[:, [0, 2, 4, 1, 3, 5]]),
    (
        "reduce_mean axis=2|reduce_sum axis=1",
        IMAGE,
        lambda _, x: x.mean(2, keepdims=True).sum(1, keepdims=True),
    ),
    (
        "rnn unit=4 hidden_state_activation=relu return_sequences=true",
        SEQUENCE,
        lambda w, x: recur(w, x, 1, act=ACTIVATIONS["relu"])[0],
    ),
    (
        "gru unit=4 integrate_bias=true",
        SEQUENCE,
        lambda w, x: recur(w, x, 3, biases=1)[0][:, :, -1:],
    ),
    (
        "gru unit=4 reset_after=false return_sequences=true",
        SEQUENCE,
        lambda w, x: recur(w, x, 3, reset_after=False)[0],
    ),
    (
        "lstm unit=4 disable_bias=true",
        SEQUENCE,
        lambda w, x: recur(w, x, 4, biases=0)[0][:, :, -1:],
    ),
    ("lstm unit=4 bidirectional=true return_sequences=true", SEQUENCE, both_ways),
    ("lstm unit=4 bidirectional=true", SEQUENCE, lambda w, x: both_ways(w, x)[:, :, -1:]),
    ("rnncell unit=4", f"6 {STATE}", lambda w, x, h: recur(w, x, 1, h)[0]),
    ("grucell unit=4", f"6 {STATE}", lambda w, x, h: recur(w, x, 3, h)[0]),
    ("lstmcell unit=4", f"6 {STATE} {STATE}", lambda w, x, *states: [*recur(w, x, 4, *states)]),
    (
        "multi_head_attention num_heads=2 projected_key_dim=4 projected_value_dim=5 output_shape=7",
        f"{SEQUENCE} 1:3:8 1:3:9 2:5:3",
        attend,
    ),
    ("attention", f"{SEQUENCE} 1:3:6", lambda _, q, v: softmax(q @ v.swapaxes(2, 3)) @ v),
    ("attention scaled_dot_product=true causal_mask=true", " ".join([SEQUENCE] * 3), causal),
    ("positional_encoding max_timestep=9", SEQUENCE, positions),
]


@pytest.mark.parametrize(("layers", "shapes", "rule"), CASES, ids=[case[0][:40] for case in CASES])
def test_matches_numpy(tmp_path, layers, shapes, rule):
    random, weights, inputs = np.random.default_rng(0), Weights(), {}
    names = ",".join(f"x{index}" for index in range(len(shapes.split())))
    lines = ["[model]", "batch_size=2", f"input_layers={names}"]
    for name, shape in zip(names.split(","), shapes.split(), strict=True):
        lines += [f"[{name}]", "type=input", f"input_shape={shape}"]
        sizes = [1, 1, *map(int, shape.split(":"))][-3:]
        inputs[name] = random.normal(size=(2, *sizes)).astype(np.float32)
    for index, layer in enumerate(layers.split("|")):
        kind, *keys = layer.split()
        if not index and "input_layers=" not in keys:
            keys.append(f"input_layers={names}")
        lines += [f"[l{index}]", f"type={kind}", *(key for key in keys if key[-1] != "=")]
    results = rule(weights, *inputs.values())
    wanted = {
        f"l{index}({position})" if position else f"l{index}": result.astype(np.float32)
        for position, result in enumerate(results if isinstance(results, list) else [results])
    }
    (tmp_path / "m.ini").write_text("\n".join(lines))
    (tmp_path / "m.bin").write_bytes(weights.stored)
    assert_routes(tmp_path / "m.ini", inputs, wanted)


def test_every_layer_is_reached():
    reached = {layer.split()[0] for layers, _, _ in CASES for layer in layers.split("|")}
    assert reached == operators_of("nntrainer")
