"""Image classifiers quantized by ONNX Runtime become integer TFLite files."""

import numpy as np
import pytest

from support.measure import error
from support.onnx_quantizer import assert_integer_only, quantize
from support.program import convert
from support.runtimes import run_onnx, run_tflite
from support.vision_models import example_input, exported

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("model", ["MobileNetV2", "resnet18"])
@pytest.mark.parametrize(
    ("form", "activations", "per_channel"), [("QDQ", "QInt8", True), ("QOperator", "QUInt8", False)]
)
def test_no_float_operator_is_left(model, form, activations, per_channel, tmp_path):
    exact, inputs = exported(model, "torchscript"), {"input": example_input()}
    source = quantize(
        exact, tmp_path / "q.onnx", [inputs], form, activations, per_channel=per_channel
    )
    result = convert(source, tmp_path / "m.tflite")
    assert_integer_only(result)
    # Runtimes round differently, so the yardstick is what quantizing itself has cost.
    with np.load(exact.with_suffix(".npz")) as stored:
        wanted = run_onnx(source, inputs)["output"]
        assert error(run_tflite(result, inputs)["output"], wanted) < error(wanted, stored["output"])
