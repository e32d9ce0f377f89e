"""Variables that change, and several signatures, against TensorFlow."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from support.coreml_packages import assert_type_checks
from support.measure import assert_close
from support.program import convert, refusal, report
from support.runtimes import load_tflite
from support.streams import stream_converted
from support.tensorflow_stateful_cases import (
    CASES,
    branches,
    loops,
    module_of,
    reads_between_changes,
)

pytestmark = pytest.mark.frameworks

X = np.random.default_rng(0).standard_normal((24, 2, 3), np.float32)


def saved(module, folder):
    tf.saved_model.save(module, folder / "source", module.functions)
    return folder / "source"


@pytest.mark.parametrize("case", CASES)
def test_changes(case, tmp_path):
    module = module_of(serving_default=case)
    source = saved(module, tmp_path)
    wanted = np.stack([module.functions["serving_default"](x)["y"] for x in X])
    for ending in (".tflite", ".onnx", ".c"):
        assert_close(stream_converted(source, tmp_path / f"m{ending}", {"x": X}), [wanted])


@pytest.mark.parametrize("case", [branches, loops])
def test_branches_and_loops_by_way_of_tflite(case, tmp_path):
    module = module_of(serving_default=case)
    source = tmp_path / "theirs.tflite"
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved(module, tmp_path)))
    source.write_bytes(converter.convert())
    wanted = np.stack([module.functions["serving_default"](x)["y"] for x in X])
    for ending in (".tflite", ".onnx", ".c"):
        assert_close(stream_converted(source, tmp_path / f"m{ending}", {"x": X}), [wanted])


def test_signatures_share_their_state(tmp_path):
    def clear(v, x):
        v.assign(tf.concat([x, x], 0))
        return -x

    module = module_of(step=reads_between_changes, look=lambda v, x: v[:2] * x, clear=clear)
    source = saved(module, tmp_path)
    model = load_tflite(convert(source, tmp_path / "m.tflite"))
    for key, x in zip(["look", "step", "step", "look", "clear", "look", "step"], X, strict=False):
        wanted = module.functions[key](x)["y"].numpy()
        assert_close(model.get_signature_runner(key)(x=x), {"y": wanted})
    assert_type_checks(convert(source, tmp_path / "m.mlpackage"))
    assert "--signature: clear, look, step" in refusal(source, tmp_path / "m.onnx")
    alone = report("convert", source, "-o", tmp_path / "m.onnx", "--signature", "look")
    assert alone["state"] == []


def test_a_variable_must_keep_its_shape(tmp_path):
    module = module_of(serving_default=lambda v, x: v.assign(tf.concat([v, x], 0)))
    module.v = tf.Variable(np.zeros((4, 3), np.float32), shape=[None, 3], name="history")
    message = refusal(saved(module, tmp_path), tmp_path / "m.tflite")
    assert "'history'" in message and "keep its shape" in message


def test_an_exported_stateful_layer(tmp_path):
    x = keras.Input((2, 3), batch_size=1)
    model = keras.Model(x, keras.layers.LSTM(4, stateful=True)(x))
    model.export(tmp_path / "source", verbose=False, input_signature=[tf.TensorSpec((1, 2, 3))])
    wanted = np.stack([model(x[None]) for x in X])
    got = stream_converted(tmp_path / "source", tmp_path / "m.tflite", {"x": X[:, None]})
    assert_close(got, [wanted])
    assert list(load_tflite(tmp_path / "m.tflite").get_signature_list()) == ["serving_default"]
