"""Live Keras models, their runtimes and a plugin's layer, through the Python package."""

import keras
import numpy as np
import pytest
import tf_keras

from support.caffe_models import noise
from support.measure import assert_close
from support.package import nnferry
from support.plugins import PROBE, compile_plugin
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks

X = noise(2, 6, 5, 3)


def randomized(model):
    model.set_weights([0.6 + 0.1 * noise(*weight.shape) for weight in model.get_weights()])
    return model


def sequence(package, *more):
    layers = package.layers
    steps = [layers.Conv2D(4, (3, 2)), layers.BatchNormalization(), layers.Dropout(0.5), *more]
    return randomized(package.Sequential([package.Input(X.shape[1:]), *steps]))


def gain_layer(package):
    class Gain(package.layers.Layer):
        def __init__(self, gain, **settings):
            super().__init__(**settings)
            self.gain = gain

        def build(self, shape):
            self.w = self.add_weight(name="w", shape=(shape[-1],))

        def call(self, x):
            return x * self.w * self.gain

        def get_config(self):
            return super().get_config() | {"gain": self.gain}

    return Gain(2.5)


def assert_same(result, model):
    assert result.verification.status == "passed"
    assert_close(run_file(result.file, {result.inputs[0].name: X}), [np.asarray(model(X))])


@pytest.mark.parametrize("package", [keras, tf_keras])
@pytest.mark.parametrize("has_code", [False, True])
def test_a_live_model(package, has_code, tmp_path):
    model = sequence(package, *([gain_layer(package)] if has_code else []))
    assert_same(nnferry.convert(model, tmp_path / "m.onnx"), model)


def test_a_subclass_needs_an_example(tmp_path):
    class Residual(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(3)

        def call(self, x):
            return x + self.dense(x)

    model = Residual()
    with pytest.raises(nnferry.UsageError, match="example inputs"):
        nnferry.convert(model, tmp_path / "m.tflite")
    assert_same(nnferry.convert(model, X, tmp_path / "m.tflite"), model)


@pytest.mark.parametrize("has_example", [False, True])
def test_inputs_out_of_alphabetical_order(has_example, tmp_path):
    inputs = [keras.Input((4, 3), name=name) for name in ("zeta", "alpha")]
    model = keras.Model(inputs, keras.layers.Lambda(lambda pair: pair[0] - 2 * pair[1])(inputs))
    zeta, alpha = noise(2, 1, 4, 3)
    result = nnferry.convert(model, [zeta, alpha] if has_example else None, tmp_path / "m.onnx")
    assert result.module_verification.status == "passed"
    assert_close(run_file(result.file, {"zeta": zeta, "alpha": alpha}), [zeta - 2 * alpha])


def test_a_model_that_generated_input_does_not_suit(tmp_path):
    model = keras.Sequential([keras.Input((None, 3)), keras.layers.Conv1D(2, 40)])
    result = nnferry.convert(model, tmp_path / "m.onnx", shape=(1, 50, 3))
    assert result.module_verification.status == "passed"
    assert nnferry.convert(model, tmp_path / "m.onnx").module_verification.status == "unchecked"


def test_runtimes(tmp_path):
    model = sequence(keras)
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "saved", verbose=False)
    checks = nnferry.verify(tmp_path / "m.keras", tmp_path / "saved", runtimes=True).runtimes
    found = [(check.runtime, check.status) for check in checks]
    assert found == [("Keras", "passed"), ("TensorFlow", "passed")]


@pytest.mark.parametrize(
    ("package", "ending"), [(keras, "keras"), (keras, "h5"), (tf_keras, "keras"), (tf_keras, "h5")]
)
def test_a_plugin_adds_a_layer(package, ending, tmp_path):
    model, source = sequence(package, gain_layer(package)), tmp_path / f"m.{ending}"
    model.save(str(source))
    with pytest.raises(nnferry.ModelError, match="Gain"):
        nnferry.convert(source, tmp_path / "m.onnx")
    plugin = compile_plugin(PROBE, tmp_path)
    assert_same(nnferry.convert(source, tmp_path / "m.onnx", plugins=[plugin]), model)
