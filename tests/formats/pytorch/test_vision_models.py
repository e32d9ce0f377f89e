"""Five image classifiers, straight from both of PyTorch's exporters, in LiteRT."""

import numpy as np
import pytest

from support.measure import assert_close
from support.program import convert
from support.runtimes import run_tflite, tflite_operators
from support.vision_models import EXPORTERS, MODELS, exported

pytestmark = pytest.mark.frameworks

MOST_TRANSPOSES = {
    "ResNet-50": 0,
    "MobileNetV2": 0,
    "EfficientNet-B0": 0,
    "ShuffleNetV2": 0,
    "ViT-Tiny": 24,
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch_with_few_transposes(tmp_path, name, exporter):
    source = exported(name, exporter)
    stored = np.load(source.with_suffix(".npz"))
    wanted = {"output": stored["output"]}
    kept = convert(source, tmp_path / "kept.tflite", "--no-verify")
    assert_close(run_tflite(kept, {"input": stored["input"]}), wanted)

    moved = convert(source, tmp_path / "moved.tflite", "--io-layout", "nhwc")
    assert_close(run_tflite(moved, {"input": stored["input"].transpose(0, 2, 3, 1)}), wanted)
    operators = tflite_operators(moved)
    assert operators.count("TRANSPOSE") <= MOST_TRANSPOSES[name]
    assert "SHAPE" not in operators
