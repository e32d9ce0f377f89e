"""Layers that hold Python, given a meaning by --define or known by name, against Keras."""

import keras
import numpy as np
import pytest
import tf_keras

from support.measure import assert_close
from support.program import convert, refusal
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks
X = np.random.default_rng(0).standard_normal((3, 4), np.float32)
GATE = """nnf 1
input x: float32
input power: float32
input gain: float32
input shift: float32
scaled = Multiply(x, gain)
moved = Add(scaled, shift)
size = Abs(moved)
y = Power(size, power)
output y
"""


def gate_class(package):
    class Gate(package.layers.Layer):
        def __init__(self, power, **settings):
            super().__init__(**settings)
            self.power = power

        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[-1:], initializer="normal")
            self.shift = self.add_weight(name="shift", shape=(), initializer="ones")

        def call(self, x):
            return abs(x * self.gain + self.shift) ** self.power

        def get_config(self):
            return super().get_config() | {"power": self.power}

    return Gate


def gated_model(package):
    gate = gate_class(package)
    x = package.Input((4,), name="x")
    y = package.layers.Lambda(lambda t: -t, name="flip")(gate(2.0)(x))
    return package.Model(x, gate(0.5)(package.layers.Dense(5)(y)))


@pytest.mark.parametrize(("package", "ending"), [(keras, "keras"), (keras, "h5"), (tf_keras, "h5")])
def test_a_custom_layer_and_a_lambda(package, ending, tmp_path):
    model, source = gated_model(package), tmp_path / f"m.{ending}"
    model.save(source)
    assert "--define" in refusal(source, tmp_path / "m.tflite")
    (tmp_path / "gate.nnf").write_text(GATE)
    (tmp_path / "flip.nnf").write_text("nnf 1 input x: float32 y = Negate(x) output y")
    flags = [
        "--define",
        f"Gate={tmp_path / 'gate.nnf'}",
        "--define",
        f"flip={tmp_path / 'flip.nnf'}",
    ]
    assert_close(
        run_file(convert(source, tmp_path / "m.tflite", *flags), {"x": X}), [model(X).numpy()]
    )

    (tmp_path / "gate.nnf").write_text(
        GATE.replace("input shift: float32", "constant shift: float32 = 1")
    )
    assert "2 weights" in refusal(source, tmp_path / "m.onnx", *flags)


@pytest.mark.parametrize("package", [keras, tf_keras])
def test_inner_layers_find_their_weights_by_name(package, tmp_path):
    gate, layers = gate_class(package), package.layers
    inner = package.Sequential([package.Input((4, 1)), gate(2.0), layers.Dense(2), gate(0.5)])
    outer = [layers.Reshape((4, 1)), inner, layers.TimeDistributed(gate(3.0))]
    model = package.Sequential([package.Input((4,), name="x"), *outer])
    model.save(tmp_path / "m.h5")
    gain, shift = "input gain: float32\n", "input shift: float32\n"
    (tmp_path / "gate.nnf").write_text(GATE.replace(gain + shift, shift + gain))
    path = convert(tmp_path / "m.h5", tmp_path / "m.onnx", "--define", f"Gate={tmp_path}/gate.nnf")
    assert_close(run_file(path, {"x": X}), [model(X).numpy()])


def test_well_known_subclasses(tmp_path):
    class FixedDropout(tf_keras.layers.Dropout):
        pass

    class TpuBatchNormalization(tf_keras.layers.BatchNormalization):
        pass

    layers = [
        FixedDropout(0.3, (None, 1)),
        TpuBatchNormalization(beta_initializer="normal"),
        tf_keras.layers.experimental.SyncBatchNormalization(moving_mean_initializer="normal"),
    ]
    model = tf_keras.Sequential([tf_keras.Input((4,), name="x"), *layers])
    model.save(tmp_path / "m.h5")
    assert_close(
        run_file(convert(tmp_path / "m.h5", tmp_path / "m.onnx"), {"x": X}), [model(X).numpy()]
    )
