"""Published models as .pt2 and as ONNX, against PyTorch."""

import pytest

from support.hub_models import ENDINGS, MODELS, assert_matches_pytorch, exported

pytestmark = pytest.mark.zoo


@pytest.mark.parametrize("target", ["run", "onnx", "tflite"])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch(tmp_path, name, ending, target):
    assert_matches_pytorch(exported(name, ending), target, tmp_path)
