"""Families of cases for TensorFlow's audio, algebra, segments, tables and cuDNN layers."""

import itertools

import numpy as np
import tensorflow as tf
import torch

from support.tensorflow_graphs import family, v1

raw = tf.raw_ops


def parts(*numbers):
    return [(tf.math.real(z), tf.math.imag(z)) for z in numbers]


@family
def complex_numbers(g):
    a, b = (tf.complex(g.floats(3, 4), g.floats(3, 4)) for _ in range(2))
    turn = tf.constant(np.exp(1j * np.arange(4)), tf.complex64)
    g.check(parts(a * b, a / b, a - turn, tf.exp(a), tf.math.conj(a), tf.square(b), -a))
    g.check(tf.math.angle(a), abs(b * tf.cast(g.floats(4), tf.complex64)))
    g.check(parts(tf.transpose(a)[1:], tf.concat([a, b], 1), tf.reduce_sum(a, 0)))
    g.check(parts(a @ tf.transpose(b), tf.pad(a, [[1, 0], [0, 2]]), tf.gather(a, [2, 0])))


@family
def transforms(g):
    signal = tf.signal
    z, x = tf.complex(g.floats(2, 4, 3, 6), g.floats(2, 4, 3, 6)), g.floats(2, 4, 3, 6)
    g.check(parts(signal.fft2d(z), signal.fft3d(z), signal.ifft2d(z), signal.ifft3d(z)))
    g.check(parts(signal.rfft2d(x), signal.rfft2d(x, [4, 5]), signal.rfft3d(x)))
    g.check(signal.irfft(z), signal.irfft(z, [7]), signal.irfft(z, [16]))
    g.check(signal.irfft2d(signal.rfft2d(x)), signal.irfft3d(signal.rfft3d(x) * 2))
    spectrum = signal.stft(g.floats(2, 120), 16, 4)
    g.check(signal.inverse_stft(spectrum * tf.cast(abs(spectrum), tf.complex64), 16, 4))


@family
def audio(g):
    samples = g.floats(900, 2, low=-1, high=1)
    for size, stride, squared in ((64, 32, False), (100, 37, True), (480, 160, True)):
        power = raw.AudioSpectrogram(
            input=samples, window_size=size, stride=stride, magnitude_squared=squared
        )
        g.check(power)
    g.check(raw.Mfcc(spectrogram=power, sample_rate=16000))
    g.check(
        raw.Mfcc(
            spectrogram=power,
            sample_rate=22050,
            upper_frequency_limit=7500,
            lower_frequency_limit=125,
            filterbank_channel_count=23,
            dct_coefficient_count=9,
        )
    )


@family
def algebra(g):
    linalg = tf.linalg
    a = g.floats(2, 4, 4) + 3 * np.eye(4, dtype=np.float32)[[1, 0, 3, 2]]
    g.check(linalg.inv(a), linalg.inv(a, adjoint=True), linalg.det(a), list(linalg.slogdet(a)))
    g.check(linalg.solve(a, g.floats(2, 4, 3)), linalg.solve(a, g.floats(2, 4, 1), adjoint=True))
    g.check(linalg.cholesky(linalg.matmul(a, a, transpose_b=True)))
    x = g.floats(3, 7, low=0.1, high=9)
    g.check(tf.math.lgamma(x), tf.math.digamma(x), tf.math.erfinv(x / 5 - 0.9))
    for exclusive, reverse in itertools.product((False, True), repeat=2):
        g.check(tf.math.cumulative_logsumexp(x * 20, 1, exclusive, reverse)[:, 1:-1])


@family
def segments(g):
    x, ids, picks = (
        g.floats(6, 3),
        g.feed([0, 0, 1, 3, 3, 3], np.int32),
        g.feed([5, 0, 0, 2, 4, 1], np.int32),
    )
    for kind in ("Max", "Mean", "Min", "Prod", "Sum"):
        g.check(getattr(raw, f"Segment{kind}")(data=x, segment_ids=ids))
    for kind in ("Mean", "SqrtN", "Sum"):
        given = {"data": x, "indices": picks, "segment_ids": ids}
        g.check(getattr(raw, f"SparseSegment{kind}")(**given))
        g.check(getattr(raw, f"SparseSegment{kind}WithNumSegments")(**given, num_segments=6))
    g.check(tf.unravel_index(g.integers(5, low=0, high=60), [3, 4, 5]))
    g.check(tf.unravel_index(g.integers(low=0, high=12), g.feed([4, 3], np.int32)))
    rows = g.integers(9, 2, low=0, high=2)
    g.check(list(tf.unique(picks)), list(tf.unique_with_counts(tf.round(x[:, 0]))))
    g.check(list(raw.UniqueV2(x=rows, axis=[0])), list(raw.UniqueWithCountsV2(x=rows, axis=[0])))


@family
def tables(g):
    for keys, values in (
        ([7, -3, 40, 2, 5], [1.5, 2, 3, 4, 5]),
        ([1], [9]),
        (range(-20, 20, 3), range(14)),
    ):
        keys, values = tf.constant(list(keys)), tf.constant(list(values))
        handle = raw.HashTableV2(
            key_dtype=keys.dtype, value_dtype=values.dtype, shared_name=f"table{len(g.outputs)}"
        )
        with tf.control_dependencies(
            [raw.LookupTableImportV2(table_handle=handle, keys=keys, values=values)]
        ):
            asked = g.feed([[7, 1, -3, 41], [40, -21, 19, 4]], np.int32)
            g.check(
                raw.LookupTableFindV2(
                    table_handle=handle, keys=asked, default_value=-tf.ones_like(values[0])
                )
            )
            g.check(raw.LookupTableSizeV2(table_handle=handle))


def cudnn_case(g, operator, mode, layers, directions, time_major=True, lengths=None):
    """These run only on a GPU. PyTorch's layers are cuDNN's, gate for gate."""
    kinds = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}
    more = {} if mode in kinds else {"nonlinearity": mode.removeprefix("rnn_")}
    torch.manual_seed(layers)
    module = kinds.get(mode, torch.nn.RNN)(3, 4, layers, bidirectional=directions == 2, **more)
    named = [(name, tensor.detach().numpy().ravel()) for name, tensor in module.named_parameters()]
    vector = np.concatenate(
        [numbers for kind in ("weight", "bias") for name, numbers in named if kind in name]
    )
    x, h, c = g.numbers(5, 2, 3), *(g.numbers(layers * directions, 2, 4) for _ in range(2))
    packed = torch.nn.utils.rnn.pack_padded_sequence(
        torch.tensor(x), lengths or [5, 5], enforce_sorted=False
    )
    y, last = module(
        packed, (torch.tensor(h), torch.tensor(c)) if mode == "lstm" else torch.tensor(h)
    )
    wanted = [
        torch.nn.utils.rnn.pad_packed_sequence(y, total_length=5)[0],
        *(last if mode == "lstm" else [last]),
    ]

    def ordered(array):
        return array if time_major else array.swapaxes(0, 1).copy()

    given = {name: g.feed(ordered(array)) for name, array in (("input", x), ("input_h", h))}
    given["input_c"] = g.feed(ordered(c)) if mode == "lstm" else 0.0
    if operator == "CudnnRNNV3":
        given |= {"sequence_lengths": lengths or [5, 5], "time_major": time_major}
    direction = "bidirectional" if directions == 2 else "unidirectional"
    results = getattr(raw, operator)(**given, params=vector, rnn_mode=mode, direction=direction)
    for result, tensor in zip(results, wanted, strict=False):
        g.check(result, like=tf.constant(ordered(tensor.detach().numpy())))


@family
def cudnn_layers(g):
    cudnn_case(g, "CudnnRNN", "lstm", 2, 2)
    cudnn_case(g, "CudnnRNN", "rnn_relu", 1, 1)
    cudnn_case(g, "CudnnRNNV2", "rnn_tanh", 3, 1)
    cudnn_case(g, "CudnnRNNV3", "gru", 2, 2, time_major=False)
    cudnn_case(g, "CudnnRNNV3", "lstm", 1, 2, time_major=False, lengths=[3, 5])


def noise_graph():
    """Each output has 20,000 numbers or more."""
    with tf.Graph().as_default() as graph:
        logits = v1.placeholder(tf.float32, [2, 3], "logits")
        shape = [200, 100]
        tf.identity(tf.random.normal(shape, 3, 2), "normal")
        tf.identity(tf.random.uniform(shape, -1, 4), "uniform")
        tf.identity(tf.random.uniform(shape, 2, 9, tf.int32), "integers")
        tf.identity(tf.random.truncated_normal(shape), "truncated")
        tf.identity(tf.random.categorical(logits, 10000), "classes")
    return graph


FAMILIES = (complex_numbers, transforms, audio, algebra, segments, tables, cudnn_layers)
