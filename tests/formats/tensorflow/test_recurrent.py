"""Loops that are an RNN, a GRU or an LSTM become one, and others stay loops."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras.src.layers.rnn import legacy_cells

from support.runtimes import onnx_operators
from support.tensorflow_graphs import Cases, assert_computes, dataflow_control, session, v1

pytestmark = pytest.mark.frameworks

RECURRENT = ("RNN", "GRU", "LSTM", "Loop")


def recurrent_operators(path):
    return sorted(name for name in onnx_operators(path) if name in RECURRENT)


def keras_outputs(layers, x, state):
    """Each output with the operators that it should take."""
    sequences = {"return_sequences": True}
    return [
        (layers.LSTM(4)(x), ["LSTM"]),
        (
            layers.LSTM(6, return_state=True, **sequences)(x, initial_state=[state, state * 2]),
            ["LSTM"],
        ),
        (
            layers.LSTM(4, activation="relu", recurrent_activation="hard_sigmoid", use_bias=False)(
                x
            ),
            ["LSTM"],
        ),
        (layers.LSTM(4, implementation=1, **sequences)(x), ["LSTM"]),
        (layers.GRU(6, go_backwards=True, **sequences)(x, initial_state=state), ["GRU"]),
        (layers.GRU(4, reset_after=False)(x), ["GRU"]),
        (layers.Bidirectional(layers.GRU(2, **sequences))(x), ["GRU", "GRU"]),
        (layers.SimpleRNN(4, **sequences)(x), ["RNN"]),
        (layers.RNN([layers.GRUCell(4), layers.LSTMCell(2)])(x), ["GRU", "LSTM"]),
        (layers.LSTM(4, activation="softplus")(x), ["Loop"]),
        (layers.GRU(4, **sequences)(layers.Masking()(x)), ["Loop"]),
    ]


@pytest.mark.parametrize(("library", "steps"), [(keras, None), (tf_keras, 5)])
def test_recurrent_layers_of_a_saved_model(library, steps, tmp_path):
    random = np.random.default_rng(5)
    x = library.Input((steps, 3), name="x")
    # The state comes from the sequence, so that the two are known to have one batch size.
    state = library.layers.Dense(6)(x[:, 0])
    cases = keras_outputs(library.layers, x, state)
    outputs = tf.nest.flatten([output for output, _ in cases])
    model = library.Model(x, {f"y{i:02}": output for i, output in enumerate(outputs)})
    model.set_weights([random.uniform(-0.6, 0.6, w.shape) for w in model.get_weights()])
    inputs = {"x": random.uniform(-1, 1, (2, 5, 3)).astype(np.float32)}
    inputs["x"][1, 3:] = 0
    model.export(str(tmp_path / "model"))
    wanted = {name: value.numpy() for name, value in sorted(model(inputs["x"]).items())}

    converted = assert_computes(tmp_path / "model", inputs, wanted, "onnx")
    assert recurrent_operators(converted) == sorted(name for _, names in cases for name in names)
    assert_computes(tmp_path / "model", inputs, wanted)
    assert_computes(tmp_path / "model", inputs, wanted, "tflite", "--shape", "2,5,3")


def first_generation_cases(g):
    x, lengths = g.floats(3, 5, 4, free=(0,)), g.feed([2, 4, 1], np.int32)
    cells = legacy_cells
    stacked = cells.MultiRNNCell([cells.BasicLSTMCell(3), cells.GRUCell(2)])
    cases = [
        (cells.BasicLSTMCell(3, forget_bias=0.7), {}, ["LSTM"]),
        (cells.GRUCell(6), {}, ["GRU"]),
        (cells.BasicRNNCell(3), {}, ["RNN"]),
        (stacked, {}, ["LSTM", "GRU"]),
        (cells.LSTMCell(3), {"sequence_length": lengths}, ["LSTM"]),
        (cells.LSTMCell(3, use_peepholes=True), {}, ["LSTM"]),
        (cells.LSTMCell(3, num_proj=2, use_peepholes=True), {}, ["Loop"]),
    ]
    for index, (cell, options, _) in enumerate(cases):
        data = g.floats(3, 5, 4) if options else x
        g.check(v1.nn.dynamic_rnn(cell, data, dtype=tf.float32, scope=f"rnn{index}", **options))
    return sorted(name for *_, names in cases for name in names)


def near_misses(g):
    """Each differs from an RNN over the whole sequence in one way."""
    x, weights, recurrent = g.floats(5, 2, 3), g.weights(3, 4), g.weights(4, 4)

    def run(start=0, end=5, step=1, item=lambda i: x[i], after=lambda h, i: h):
        def body(i, h):
            return i + step, after(tf.tanh(item(i) @ weights + h @ recurrent), i)

        g.check(tf.while_loop(lambda i, _: i < end, body, (start, tf.ones([2, 4])))[1])

    run()
    run(start=1)
    run(end=4)
    run(step=2)
    run(end=g.feed(3, np.int32))
    run(item=lambda i: x[i // 2])
    run(after=lambda h, i: h * tf.cast(i + 1, tf.float32))
    return ["Loop"] * 6 + ["RNN"]


@pytest.mark.parametrize("build", [first_generation_cases, near_misses])
def test_loops_of_tensorflow_1(build, tmp_path):
    g = Cases()
    with g.graph.as_default(), dataflow_control(), session() as running:
        operators = build(g)
        for variable in v1.global_variables():
            variable.load(g.numbers(*variable.shape, low=-0.6, high=0.6), running)
        wanted = running.run(g.references, {f"{name}:0": x for name, x in g.feeds.items()})
        frozen = v1.graph_util.convert_variables_to_constants(
            running, g.graph.as_graph_def(), list(wanted)
        )
    path = tmp_path / "model.pb"
    path.write_bytes(frozen.SerializeToString())
    assert recurrent_operators(assert_computes(path, g.feeds, wanted, "onnx")) == operators
    assert_computes(path, g.feeds, wanted)
    assert_computes(path, g.feeds, wanted, "tflite")
