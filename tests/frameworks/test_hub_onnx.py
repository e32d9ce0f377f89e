"""Two small published models from PyTorch's ONNX exporter, against PyTorch."""

import pytest

from support.hub_models import assert_matches_pytorch, exported


@pytest.mark.parametrize("target", ["run", "onnx", "tflite"])
@pytest.mark.parametrize("name", ["resnet", "minilm"])
def test_matches_pytorch(tmp_path, name, target):
    assert_matches_pytorch(exported(name), target, tmp_path)
