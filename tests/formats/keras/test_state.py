"""Stateful layers, against Keras."""

import keras
import numpy as np
import pytest
from keras import layers

from support.measure import assert_close
from support.program import refusal
from support.streams import stream_converted

pytestmark = pytest.mark.frameworks

LAYERS = {
    "simple": lambda x: layers.SimpleRNN(4, stateful=True, return_sequences=True)(x),
    "backwards": lambda x: layers.GRU(4, stateful=True, go_backwards=True)(x),
    "both ways": lambda x: layers.Bidirectional(layers.LSTM(4, stateful=True))(x),
    "stack": lambda x: layers.RNN([layers.LSTMCell(4), layers.GRUCell(2)], stateful=True)(x),
    "masked": lambda x: layers.LSTM(4, stateful=True)(layers.Masking()(x)),
    "unrolled": lambda x: layers.LSTM(4, activation="softsign", stateful=True)(x),
    "convolution": lambda x: layers.ConvLSTM1D(2, 2, stateful=True)(layers.Reshape((3, 3, 2))(x)),
}


def saved(build, folder):
    x = keras.Input((3, 6), batch_size=2)
    model = keras.Model(x, build(x))
    model.save(folder / "source.keras")
    return model, folder / "source.keras"


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, tmp_path):
    model, source = saved(LAYERS[name], tmp_path)
    random = np.random.default_rng(0)
    calls = random.standard_normal((10, 2, 3, 6), np.float32) * (random.random((10, 2, 3, 1)) < 0.6)
    wanted = np.stack([model(x) for x in calls])
    for ending in (".tflite", ".onnx"):
        assert_close(stream_converted(source, tmp_path / f"m{ending}", {"x": calls}), [wanted])


def test_a_layer_that_runs_twice_is_refused(tmp_path):
    layer = layers.GRU(6, stateful=True, return_sequences=True)
    _, source = saved(lambda x: layer(layer(x)), tmp_path)
    assert "more than once" in refusal(source, tmp_path / "m.tflite")
