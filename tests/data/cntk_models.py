"""Writes cntk-models.zip beside this file: small models, each with CNTK's own results.

It runs under Python 3.6, in CNTK's environment:

    PYTHONPATH=tests python -m support.cntk_peer tests/data/cntk_models.py
"""

import itertools
import os
import tempfile
import zipfile

import cntk as C
import numpy as np
from cntk import layers as L
from cntk import sequence as S
from cntk.misc import convert_optimized_rnnstack

BATCH, STEPS, FREE = 2, 5, 7
RANDOM = np.random.RandomState(0)
CASES, FEEDS = [], {}
JUDGES = {"cudnn_stacks": convert_optimized_rnnstack}  # for what CNTK runs only on a GPU


def case(build):
    CASES.append(build)


def numbers(*shape):
    """Eighths, which compress well, and are now and then equal or zero."""
    return (RANDOM.randint(-12, 13, shape) / 8).astype(np.float32)


def weights(*shape):
    return C.parameter(init=numbers(*shape) / 2)


def fed(variable, value=None, steps=STEPS):
    dynamic = (BATCH, steps)[: len(variable.dynamic_axes)]
    shape = dynamic + tuple(FREE if size < 0 else size for size in variable.shape)
    smooth = RANDOM.normal(size=shape).astype(np.float16).astype(variable.dtype)
    FEEDS[variable] = smooth if value is None else np.array(value, variable.dtype).reshape(shape)
    return variable


def batch(*shape, value=None, **more):
    return fed(C.input_variable(shape, name=f"x{len(FEEDS)}", **more), value)


def sequence(*shape, value=None, steps=STEPS, **more):
    return fed(S.input_variable(shape, name=f"x{len(FEEDS)}", **more), value, steps)


def seeded(model):
    """Gives the layers' parameters numbers that would expose a swap."""
    for parameter in model.parameters:
        parameter.value = np.array(numbers(*parameter.shape) / 2)
    for constant in model.constants:
        if constant.name.startswith("aggregate_") and constant.shape:
            constant.value = np.abs(numbers(*constant.shape)) + 0.25
    return model


@case
def unary():
    x, edges = batch(2, 3), batch(4, value=[-2, 0, 0.5, 3, 4, 0, -0.25, 1])
    names = "abs atan asinh cos cosh exp floor ceil round negate sigmoid sin sinh tanh relu elu"
    names += " selu leaky_relu softplus softsign stop_gradient ones_like zeros_like square"
    yield from (getattr(C, name)(x) for name in names.split())
    yield from (f(C.tanh(x) * 0.9) for f in (C.asin, C.acos, C.atanh, C.tan))
    yield from (f(edges) for f in (C.log, C.sqrt, C.reciprocal))
    yield from (C.elu(x, 0.3), C.selu(x, 1.5, 0.6), C.hard_sigmoid(x, 0.7, 0.4), C.dropout(x, 0.3))
    yield from (C.alias(x), C.param_relu(weights(2, 1), x), C.softplus(x, steepness=3))


@case
def broadcasting():
    a, b = sequence(2, 3, value=numbers(BATCH, STEPS, 2, 3)), batch(3, value=numbers(BATCH, 3))
    names = "plus minus element_times element_divide log_add_exp element_max element_min equal"
    names += " not_equal less less_equal greater greater_equal element_and element_xor"
    yield from (getattr(C, name)(a, S.broadcast_as(b, a)) for name in names.split())
    yield from (a + b, b * weights(4, 1), S.last(a) - C.reduce_sum(b), C.pow(C.abs(b), b - 0.5))
    yield from (
        C.pow(a, 3),
        C.pow(C.round(b), -1),
        C.element_select(C.relu(b), b * 2, weights(2, 1)),
    )
    yield from (C.clip(a, -0.5, 0.75), C.clip(b, weights(3), weights(2, 3)))


@case
def movement():
    x, v = batch(4, 2, 6), batch(6)
    yield from (
        C.reshape(x, (3, -1)),
        C.reshape(x, (-1, 2), 0, 1),
        C.flatten(x, 2),
        x[1],
        x[:, -1:],
    )
    yield from (C.expand_dims(x, 1), C.squeeze(x[1:2, :, 3:4]), C.squeeze(x[2, 1], 1))
    yield from (C.transpose(x, (1, 2, 0)), C.swapaxes(x, 0, 2))
    yield from (C.slice(x, [0, 2], [1, -5], [0, -1], [2, -3]), C.slice(v, 0, 0, 0, -1))
    yield from (C.splice(x, -x, axis=1), C.splice(v, -v, axis=-2), C.splice(x, v, weights(2, 1)))
    for mode in (C.ops.CONSTANT_PAD, C.ops.REFLECT_PAD, C.ops.SYMMETRIC_PAD):
        yield C.pad(x[0], [(0, 0), (1, 0), (2, 3)], mode, 0.5)
    yield from (C.crop_manual(x, x[:, :1, :3], 2, 1), C.to_batch(C.unpack_batch(v) * 2))
    yield from (C.depth_to_space(C.splice(x, -x, axis=0), 2), C.space_to_depth(x, 2))


@case
def products():
    x, v, s = batch(4, 2, 3), batch(3), sequence(3)
    yield from (seeded(L.Dense(5, C.relu)(x)), seeded(L.Dense((3, 2), map_rank=1)(x)))
    yield from (C.times(x, weights(3, 5)), C.times(s, weights(3, 2, 4), 2), C.times(v, weights(2)))
    yield from (C.times(weights(5, 2), batch(2, 4)), C.times(x, batch(3, 2)))
    yield from (C.times_transpose(s, weights(4, 3)), C.times_transpose(v, C.tanh(v)))
    yield from (C.cosine_distance(v, batch(3)), C.cosine_distance(v, v * 0))
    yield seeded(L.Embedding(4)(C.one_hot(sequence(value=np.arange(10) % 6), 6)))


@case
def reductions():
    x = batch(3, 2, 4)
    kinds = (C.reduce_sum, C.reduce_mean, C.reduce_prod, C.reduce_max, C.reduce_min)
    for index, reduce in enumerate((*kinds, C.reduce_log_sum_exp, C.reduce_l2)):
        yield from (reduce(x), reduce(x, index % 3), reduce(x, [0, 2], keepdims=bool(index % 2)))
    yield from (C.reduce_mean(x, C.Axis.default_batch_axis()), C.reduce_max(x, C.Axis.all_axes()))
    yield from (C.argmax(x), C.argmax(x, 1), C.argmin(x, 0), C.hardmax(x))
    yield from (*C.top_k(x, 2, 0).outputs, *C.top_k(x, 3).outputs)


@case
def indexing():
    positions = batch(3, value=[0, 3, 1, 2, -1, 3])
    yield from (C.gather(weights(4, 2, 3), positions), C.gather(weights(4), positions * 0 + 2))
    yield from (C.one_hot(positions, 3), C.one_hot(positions, 5, axis=0))


@case
def norms():
    x, s = batch(5, 3, 4), sequence(6)
    yield from (C.softmax(x), C.softmax(x, 0), C.softmax(s), C.log_softmax(x), C.log_softmax(x, 1))
    yield from (
        C.local_response_normalization(x, 1, 1.5, 0.4, 0.7),
        C.mean_variance_normalization(x),
    )
    for given, rank, epsilon in ((x, 1, 0.1), (x, None, 1e-5), (s, None, 1e-7), (s, 1, 0.01)):
        yield seeded(L.BatchNormalization(map_rank=rank, epsilon=epsilon)(given))
    yield seeded(L.LayerNormalization()(s))


@case
def no_dynamic_axes():
    x, y = batch(2, 3, 4, dynamic_axes=[]), batch(2, 3, 4, dynamic_axes=[])
    yield from (C.softmax(x), C.hardmax(x), C.log_softmax(x), C.reduce_sum(x), C.argmax(x))
    yield from (
        C.times(x, weights(4, 2)),
        C.splice(x, batch(1, 1, 1), axis=1),
        *C.top_k(x, 2).outputs,
    )
    yield C.gather(y, C.constant([2, 0]), axis=1)


@case
def convolutions():
    x, padded = batch(2, 9, 8), [False, True, True]
    for size, strides in itertools.product([(3, 3), (2, 4), (1, 5)], [(1, 2), (2, 3), (5, 4)]):
        yield C.convolution(weights(2, 2, *size), x, (2, *strides), auto_padding=padded)
    yield seeded(L.Convolution2D((3, 2), 3, C.relu, strides=(2, 1))(x))
    yield C.convolution(weights(4, 1, 3, 3), x, (1, 2, 2), auto_padding=padded, groups=2)
    yield C.convolution(weights(1, 2, 2, 3), x, auto_padding=[False, False, True])
    yield seeded(L.Convolution1D(4, 2, pad=True, strides=3)(batch(3, 11)))
    yield seeded(L.Convolution3D((2, 3, 2), 2, pad=True, strides=2)(batch(2, 3, 4, 5)))
    yield seeded(L.Convolution((2, 3), 2, reduction_rank=0)(batch(4, 5)))
    yield seeded(L.Convolution((2, 2), 2)(sequence(2, 3, 3)))
    yield C.convolution(weights(2, 3, 2), batch(2, 4, 3), auto_padding=[False])


@case
def transposed_convolutions():
    x = batch(2, 3, 4)
    for size, strides, pad, shape in [
        ((3, 2), (2, 1), False, None),
        ((3, 4), 2, True, None),
        ((3, 4), 2, True, (6, 8)),
        ((2, 3), 3, True, (9, 11)),
        ((3, 3), 2, False, (8, 10)),
    ]:
        layer = L.ConvolutionTranspose(size, 3, strides=strides, pad=pad, output_shape=shape)
        yield seeded(layer(x))
    yield seeded(L.ConvolutionTranspose1D(3, 2, strides=2)(batch(3, 4)))


@case
def pools():
    x = batch(2, 9, 8)
    for (kind, counts), pad, ceil in itertools.product([(0, 0), (1, 0), (1, 1)], (0, 1), (0, 1)):
        for window, strides in (((3, 3), (2, 2)), ((4, 5), (3, 4))):
            padding = [False, bool(pad), bool(pad)]
            yield C.pooling(x, kind, window, strides, padding, bool(ceil), bool(counts))
    yield from (L.GlobalAveragePooling()(x), L.GlobalMaxPooling()(x))
    yield from (L.MaxPooling((2, 1), (5, 4), pad=True)(x), C.pooling(x, 0, (2, 2, 3), (2, 3, 3)))
    yield from (C.pooling(x, 1, (3,), (4,)), L.MaxPooling((2, 2), 2)(sequence(1, 4, 4)))


@case
def unpooling_and_regions():
    x, boxes = batch(2, 6, 8), [0, 0, 9, 7, 3, 1, 15, 11, 2, 4, 6, 9, 5, 0, 13, 5]
    for window, strides, pad in (((2, 2), 2, False), ((3, 2), (2, 3), True), ((1, 2), 4, True)):
        pooled = L.MaxPooling(window, strides, pad)(x)
        yield L.MaxUnpooling(window, strides, pad)(pooled, x)
    yield C.roipooling(x, batch(2, 4, value=boxes), C.MAX_POOLING, (2, 3), 0.5)


@case
def free_sizes():
    x = batch(2, C.FreeDimension, C.FreeDimension)
    y = seeded(L.Convolution2D((3, 4), 3, pad=True, strides=2)(x))
    yield from (y, L.MaxPooling((3, 3), 2, pad=True)(x), C.reshape(y, (3, -1)), C.reduce_mean(y, 2))
    yield C.pooling(x, 1, (2, 2), (2, 2), ceil_out_dim=True)


@case
def sequences():
    s, v = sequence(3), batch(3)
    yield from (S.first(s), S.last(s), S.slice(s, 1, -1), S.slice(s, -2, 0), S.slice(s, 2, 4))
    yield from (S.is_first(s), S.is_last(s), S.reduce_sum(s), S.reduce_max(s), S.softmax(s))
    yield from (S.past_value(s), S.future_value(s, 0.5, 2), S.past_value(s, v, 3))
    yield from (S.past_value(s, weights(3), 7), S.past_value(s, -s), S.future_value(s, -s))
    yield from (S.scatter(S.gather(s, S.is_last(s)), S.is_last(s)), *S.unpack(s, 0).outputs)
    yield from (C.to_sequence(batch(4, 2)), C.to_sequence_like(S.unpack(s, 0, True) * 2, s))
    yield seeded(L.Convolution(3, 2, sequential=True, pad=True)(s))
    yield seeded(L.SequentialConvolution(2, 4, strides=2)(s))
    yield from L.PastValueWindow(3, axis=-2)(s).outputs


@case
def standard_cells():
    s, start = sequence(3), batch(4)
    for backwards in (False, True):
        for cell in (L.LSTM(4), L.GRU(2), L.RNNStep(2, activation=C.relu)):
            yield seeded(L.Recurrence(cell, backwards, initial_state=0.25 * backwards)(s))
    yield seeded(L.Fold(L.LSTM(2, enable_self_stabilization=True))(s))
    yield seeded(L.Recurrence(L.LSTM(3, use_peepholes=True, enable_self_stabilization=True))(s))
    yield seeded(L.RecurrenceFrom(L.GRU(4))(start, s))
    # As people wrote a cell before there were layers.
    h = C.placeholder(2, s.dynamic_axes)
    y = C.tanh(C.times(C.splice(s, S.past_value(h)), weights(5, 2)) + weights(2))
    yield y.replace_placeholders({h: y.output})


@case
def other_recurrences():
    s, other = sequence(3), sequence(2, steps=3, sequence_axis=C.Axis("words"))
    yield seeded(L.Recurrence(L.LSTM(2, 3, use_peepholes=True), go_backwards=True)(s))
    yield from seeded(L.Recurrence(L.LSTM(2), return_full_state=True)(s)).outputs
    yield from (L.Recurrence(C.plus)(sequence(2, 2)), L.Fold(C.element_max, True, -9)(s))
    yield seeded(L.RecurrenceFrom(L.RNNStep(2))(other, s))
    h = C.placeholder(3, s.dynamic_axes)
    inner = S.past_value(h, 1, 3) * 0.5
    y = C.tanh(inner + s - S.past_value(h))
    yield from (inner, y.replace_placeholders({h: y.output}))


@case
def attention():
    words, s = sequence(3, steps=4, sequence_axis=C.Axis("words")), sequence(2)
    encoded, attend, cell = L.Recurrence(L.GRU(3))(words), L.AttentionModel(2), L.GRU(2)
    h = C.placeholder(2, s.dynamic_axes)
    before = S.past_value(h)
    y = cell(before, C.splice(s, attend(encoded, before)))
    yield seeded(y.replace_placeholders({h: y.output}))


@case
def cudnn_stacks():
    s = sequence(3)
    for kind, count, both_ways in (("lstm", 2, True), ("rnnTanh", 1, False), ("rnnReLU", 2, False)):
        packed = C.parameter((C.InferredDimension, 1), init=0)
        yield seeded(C.optimized_rnnstack(s, packed, 2, count, both_ways, kind))


@case
def cudnn_gru():
    """CNTK has no conversion of this one, so the judge is cuDNN's formula in CNTK's operators."""
    s, parts = sequence(3), [numbers(*shape) for shape in ((6, 3), (6, 2), (6,), (6,))]
    packed = C.parameter(init=np.concatenate([part.ravel() for part in parts]).reshape(-1, 1))
    weight, recurrent, bias, recurrent_bias = map(C.constant, parts)

    def step(h, x):
        a = C.times_transpose(x, weight) + bias
        b = C.times_transpose(h, recurrent) + recurrent_bias
        reset, update = C.sigmoid(a[:2] + b[:2]), C.sigmoid(a[2:4] + b[2:4])
        return update * h + (1 - update) * C.tanh(a[4:] + reset * b[4:])

    h = C.placeholder(2, s.dynamic_axes)
    y = step(S.past_value(h), s)
    JUDGES["cudnn_gru"] = lambda _: y.replace_placeholders({h: y.output})
    yield C.optimized_rnnstack(s, packed, 2, 1, recurrent_op="gru")


@case
def doubles():
    x = batch(3, dtype=np.float64)
    with C.default_options(dtype=np.float64):
        y = C.tanh(C.times(x, C.parameter(init=np.float64(numbers(3, 2)))) + 1)
    yield from (y, C.cast(y, np.float32))


@case
def named():
    image, labels = batch(2, 5, 4), batch(3)
    y = L.Convolution2D((2, 2), 3, C.relu, name="features")(image)
    y = L.Sequential([L.Dense(4, C.tanh, name="layer"), L.Dense(3, name="layer")])(y)
    yield from (C.softmax(seeded(y), name="probabilities"), C.squared_error(y, labels, name="loss"))


def results(model):
    feeds = {each: FEEDS[each] for each in model.arguments}
    _, made = model.forward(feeds, model.outputs)
    for output in model.outputs:
        array, dynamic = np.array(made[output]), len(output.dynamic_axes)
        is_known = all(size > 0 for size in output.shape)
        yield array.reshape(array.shape[:dynamic] + output.shape) if is_known else array


def add_file(archive, name, write):
    with tempfile.TemporaryDirectory() as folder:
        write(os.path.join(folder, name))
        archive.write(os.path.join(folder, name), name)


def add_case(archive, build):
    FEEDS.clear()
    model = C.combine(list(build()))
    add_file(archive, f"{build.__name__}.model", model.save)
    arrays = {f"in:{each.name}": FEEDS[each] for each in model.arguments}
    judge = JUDGES[build.__name__](model) if build.__name__ in JUDGES else model
    arrays.update((f"out:{index}", array) for index, array in enumerate(results(judge)))
    add_file(archive, f"{build.__name__}.npz", lambda path: np.savez(path, **arrays))


class Gain(C.ops.functions.UserFunction):
    def infer_outputs(self):
        return [C.output_variable(self.inputs[0].shape, np.float32, self.inputs[0].dynamic_axes)]

    def serialize(self):
        return {"gain": 2.5}


def add_files_without_results(archive):
    x, s = C.input_variable(3, name="x"), S.input_variable(3, name="s")
    dense, h = L.Dense(2)(x), C.placeholder(3, s.dynamic_axes)
    in_loop = C.user_function(Gain([S.past_value(h) + s])) * 1
    models = {
        "user_function": C.alias(
            C.user_function(
                Gain(
                    [
                        C.input_variable((2, 3, 4), name="x"),
                        C.input_variable(4, dynamic_axes=[], name="w"),
                    ]
                )
            )
        ),
        "user_function_in_a_loop": in_loop.replace_placeholders({h: in_loop.output}),
        "picks_by_data": S.gather(s, C.greater(s[0], 0)),
        "unapplied": C.tanh(C.placeholder(3)),
        "shapeless": C.tanh(C.placeholder()),
        "unnamed": C.minus(S.input_variable(3), C.tanh(S.input_variable(3))),
        "half": C.input_variable(2, np.float16, name="x") * C.constant(np.float16([0.5, 3])),
        "dilated": C.convolution(
            C.constant(np.float32([[[[1, 10, 100]]]])),
            C.input_variable((1, 1, 6), name="x"),
            auto_padding=[False, True, True],
            dilation=(1, 1, 2),
        ),
    }
    for name, model in models.items():
        add_file(archive, f"{name}.model", model.save)
    loss = C.squared_error(dense, C.input_variable(2))
    trainer = C.Trainer(dense, (loss, loss), [C.sgd(dense.parameters, 0.1)])
    add_file(archive, "trainer.model.ckp", lambda path: trainer.save_checkpoint(path[:-4]))
    add_file(archive, "release_1.model", lambda path: C.debugging.save_as_legacy_model(dense, path))


if __name__ == "__main__":
    C.try_set_default_device(C.cpu())
    path = os.path.join(os.path.dirname(__file__), "cntk-models.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        for build in CASES:
            print(build.__name__, flush=True)
            add_case(archive, build)
        add_files_without_results(archive)
