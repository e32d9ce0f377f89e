"""Files that TensorFlow's converter wrote with Flex and custom operators, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from support.measure import assert_close
from support.noise import assert_distributed_alike
from support.program import convert
from support.runtimes import run_file, tflite_operators

pytestmark = pytest.mark.frameworks
raw = tf.raw_ops


def running_rows(x):
    rows = tf.TensorArray(tf.float32, 4, element_shape=[6])
    for i in tf.range(4):
        rows = rows.write(i, x[i] * tf.cast(i, tf.float32))
    return rows.stack()


def coefficients(x):
    samples = tf.reshape(tf.tile(x, [20, 1]) * np.linspace(0, 1, 80)[:, None], [-1, 1])
    power = raw.AudioSpectrogram(input=samples, window_size=200, stride=70, magnitude_squared=True)
    return raw.Mfcc(
        spectrogram=power, sample_rate=16000, dct_coefficient_count=10, filterbank_channel_count=20
    )


def soft_choice(x):
    corners = tf.reshape(tf.abs(x), [6, 4])[:, :2] / 4
    boxes = tf.concat([corners, corners + 1], 1)
    return tf.image.non_max_suppression_with_scores(boxes, tf.sigmoid(x[0]), 5, 1.0, 0.05, 0.4)[1]


CASES = {
    "elementwise": lambda x: tf.math.erf(x) + tf.math.atan(x) * tf.math.sinh(x) + tf.nn.softsign(x),
    "attributes": lambda x: tf.math.cumprod(tf.roll(x, 2, 1), 1, exclusive=True, reverse=True),
    "windows": lambda x: tf.nn.max_pool3d(tf.reshape(x, [1, 2, 3, 4, 1]), 2, [1, 1, 2], "SAME"),
    "matrices": lambda x: tf.linalg.inv(x[:, :4] + 3 * tf.eye(4)),
    "transforms": lambda x: tf.signal.irfft(tf.signal.rfft(x, [8]) * tf.complex(x[:, :5], 1.0)),
    "lists": running_rows,
    "audio": coefficients,
    "soft suppression": soft_choice,
    "unique": lambda x: tf.unique(tf.round(x[0]))[0],
}


def test_random_builtins(tmp_path):
    def draws(x):
        return (
            tf.random.categorical(x, 5000),
            tf.random.normal([20000]) + x[0, 0],
            tf.random.uniform([20000]) * x[0, 1],
        )

    function = tf.function(draws).get_concrete_function(tf.TensorSpec([4, 6], name="x"))
    source = tmp_path / "drawing.tflite"
    source.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    assert {"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"} <= {
        *tflite_operators(source)
    }
    x = {"x": np.random.default_rng(1).standard_normal((4, 6), np.float32)}
    got = run_file(convert(source, tmp_path / "m.onnx"), x)
    for name, wanted in run_file(source, x).items():
        assert_distributed_alike(got[name], wanted)


@pytest.mark.parametrize("name", CASES)
def test_become_builtins(name, tmp_path):
    function = tf.function(CASES[name]).get_concrete_function(tf.TensorSpec([4, 6], name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    converter._experimental_lower_tensor_list_ops = False
    (tmp_path / "flex.tflite").write_bytes(converter.convert())
    x = np.random.default_rng(1).standard_normal((4, 6), np.float32)
    for ending in ("onnx", "tflite"):
        path = convert(tmp_path / "flex.tflite", tmp_path / f"m.{ending}")
        assert_close(run_file(path, {"x": x}), [function(x).numpy()])
    assert not [operator for operator in tflite_operators(path) if operator.startswith("Flex")]
