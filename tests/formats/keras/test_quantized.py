"""Quantization-aware training, and Keras 3's own quantized layers, against Keras."""

import os

import keras
import numpy as np
import pytest
import tf_keras

from support.measure import assert_close
from support.program import convert, refusal, run_nnferry
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks
RANDOM = np.random.default_rng(0)


@pytest.fixture
def toolkit(monkeypatch):
    """It makes tf.keras the old Keras for the whole process, unless that is undone."""
    monkeypatch.setitem(os.environ, "TF_USE_LEGACY_KERAS", "1")
    import tensorflow_model_optimization

    return tensorflow_model_optimization.quantization.keras


def convolutions(x, layers):
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(8, 3, use_bias=False)(x)))
    x = layers.Add()([x, layers.DepthwiseConv2D(3, padding="same", activation="relu")(x)])
    x = layers.Activation("relu")(layers.SeparableConv2D(4, 2)(x))
    return layers.Dense(5, "softmax")(layers.GlobalAveragePooling2D()(x))


def enlarging(x, layers):
    x = layers.Conv2DTranspose(3, 2, 2, activation="swish")(layers.MaxPooling2D()(x))
    return layers.Dense(6, "sigmoid")(layers.Dropout(0.1)(layers.Flatten()(x)))


def trained(model, quantize):
    """A few steps leave the quantizers with ranges of their own."""
    model = quantize(model)
    x = RANDOM.normal(size=(16, *model.input_shape[1:])).astype(np.float32)
    model.compile("sgd", "mse")
    model.fit(x, RANDOM.random((16, *model.output_shape[1:])), epochs=2, verbose=0)
    return model, x


def assert_within_a_step(source, x, wanted, steps=255):
    """A sum that lies on a tie may be rounded either way, which few outputs show."""
    for ending in ("onnx", "tflite"):
        path = convert(source, source.with_suffix(f".{ending}"))
        (got,) = run_file(path, {"x": x}).values()
        assert_close(got, wanted, 2 / steps)
    (got,) = run_nnferry(source, {"x": x}).values()
    assert np.isclose(got, wanted, rtol=1e-4, atol=1e-6).mean() > 0.9


@pytest.mark.parametrize("body", [convolutions, enlarging])
@pytest.mark.parametrize("bits", [8, 6])
def test_quantization_aware_training(toolkit, body, bits, tmp_path):
    tf_keras.utils.set_random_seed(0)
    x = tf_keras.Input((8, 8, 3), name="x")

    def quantize(model):
        if bits == 8:
            return toolkit.quantize_model(model)
        scheme = toolkit.experimental.default_n_bit.DefaultNBitQuantizeScheme(
            num_bits_weight=4, num_bits_activation=bits
        )
        return toolkit.quantize_apply(toolkit.quantize_annotate_model(model), scheme)

    model, data = trained(tf_keras.Model(x, body(x, tf_keras.layers)), quantize)
    model.save(tmp_path / "m.h5")
    assert_within_a_step(tmp_path / "m.h5", data, model(data).numpy(), 2**bits - 1)


def test_trained_weights_keep_their_integers(toolkit, tmp_path):
    x = tf_keras.Input((300,), name="x")
    model, _ = trained(tf_keras.Model(x, tf_keras.layers.Dense(200)(x)), toolkit.quantize_model)
    model.save(tmp_path / "m.h5")
    assert convert(tmp_path / "m.h5", tmp_path / "m.tflite").stat().st_size < 1.1 * 300 * 200


MODES = {
    "int8": lambda: {"mode": "int8"},
    "int8 weights": lambda: {
        "config": keras.quantizers.Int8QuantizationConfig(activation_quantizer=None)
    },
    "int4": lambda: {"config": keras.quantizers.Int4QuantizationConfig(block_size=-1)},
    "int4 blocks": lambda: {"config": keras.quantizers.Int4QuantizationConfig(block_size=32)},
}


@pytest.mark.parametrize("mode", MODES)
def test_layers_that_keras_quantized(mode, tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.Input((6,), dtype="int32", name="x")
    y = keras.layers.Dense(201, "relu", bias_initializer="normal")(
        keras.layers.Embedding(500, 96)(x)
    )
    if "int8" in mode:
        y = keras.layers.EinsumDense("abc,cde->abed", (6, 3, 4), bias_axes="d")(y)
    model = keras.Model(x, keras.layers.Dense(7, use_bias=False)(y))
    weight_count = model.count_params()
    model.quantize(**MODES[mode]())
    model.save(tmp_path / "m.keras")
    tokens = RANDOM.integers(0, 500, (3, 6), np.int32)
    assert_within_a_step(tmp_path / "m.keras", tokens, model(tokens).numpy(), 127)
    for ending in ("onnx", "tflite"):
        assert (tmp_path / f"m.{ending}").stat().st_size < 1.4 * weight_count


def test_another_mode_is_refused_by_name(tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    model.quantize("float8")
    model.save(tmp_path / "m.keras")
    assert "float8" in refusal(tmp_path / "m.keras", tmp_path / "m.onnx")
