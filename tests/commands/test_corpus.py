"""The corpus's ONNX and TFLite models and its traps, in the targets' own runtimes.

The tests of ONNX and of the text form send them to those two formats.
"""

import pytest

from support.corpus import cases, model_of, reference, scoreboard
from support.measure import assert_close
from support.program import convert
from support.runtimes import run_tflite

# Its reference is from TensorFlow 2.19. Today's LiteRT is a step away from that on the source file.
ROUNDS_DIFFERENTLY = "tflite/mlperf-resnet8-int8"


@pytest.mark.parametrize("target", ["run", "tflite", "circle"])
def test_onnx_models(target):
    scoreboard(target, "traps", "onnx")


@pytest.mark.parametrize("target", ["run", "circle", "nnf"])
def test_tflite_models(target):
    scoreboard(target, "tflite")


def test_tflite_to_tflite(tmp_path):
    scoreboard("tflite", *cases("tflite", without=(ROUNDS_DIFFERENTLY,)))
    source, (inputs, _) = model_of(ROUNDS_DIFFERENTLY), reference(ROUNDS_DIFFERENTLY)
    got = run_tflite(convert(source, tmp_path / "m.tflite"), inputs, reference_kernels=True)
    assert_close(got, run_tflite(source, inputs, reference_kernels=True))
