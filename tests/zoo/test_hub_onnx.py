"""Published models from PyTorch's ONNX exporter, against PyTorch."""

import pytest

from support.hub_models import MODELS, assert_matches_pytorch, exported


@pytest.mark.parametrize("target", ["run", "onnx", "tflite"])
@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch(tmp_path, name, target):
    assert_matches_pytorch(exported(name), target, tmp_path)
