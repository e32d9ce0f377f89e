"""Whole image models under a profile, judged by TensorFlow's analyzer and by Vela."""

import numpy as np
import pytest

from support.hardware import check_gpu
from support.measure import assert_close
from support.profile_trials import Trial, judge, quantized
from support.program import convert
from support.runtimes import run_tflite
from support.vision_models import exported

pytestmark = pytest.mark.frameworks


def example_of(source):
    with np.load(source.with_suffix(".npz")) as archive:
        return {"input": archive["input"]}, [archive["output"]]


@pytest.mark.parametrize("name", ["mobilenet_v3_large", "ShuffleNetV2", "ViT-Tiny", "swin_t"])
def test_classifiers_fit_the_gpu(name, tmp_path):
    source = exported(name, "torchscript")
    result = convert(source, tmp_path / "m.tflite", "--profile", "gpu", "--no-verify")
    check_gpu(result)
    inputs, wanted = example_of(source)
    assert_close(run_tflite(result, inputs), wanted)


def test_mobilenet_in_int8_is_wholly_on_the_npu(tmp_path):
    source = exported("MobileNetV2", "torchscript")
    (trial,) = quantized([Trial("", source, *example_of(source))], tmp_path)
    assert judge(trial, "ethos-u", tmp_path) == ("passed", "")
