"""One member of each of torchvision's families, as .pt2 and as ONNX, against PyTorch."""

import numpy as np
import pytest

from support.measure import assert_close
from support.program import report
from support.runtimes import run_file
from support.vision_models import FAMILIES, exported

pytestmark = pytest.mark.zoo


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("exporter", ["pt2", "dynamo"])
@pytest.mark.parametrize("name", FAMILIES)
def test_matches_pytorch(tmp_path, name, exporter, target):
    source, result = exported(name, exporter), tmp_path / f"model.{target}"
    stored = np.load(source.with_suffix(".npz"))
    (described,) = report("convert", source, "-o", result)["inputs"]
    got = run_file(result, {described["name"]: stored["input"]})
    assert_close(got, [stored["output"]])


def test_every_family_has_a_member():
    from torchvision import models

    def files(names):
        return {models.get_model_builder(name).__module__ for name in names}

    assert files(FAMILIES) == files(
        models.list_models(models) + models.list_models(models.segmentation)
    )
