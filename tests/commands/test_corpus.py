"""The corpus's ONNX and TFLite models and its traps, in the targets' own runtimes.

The tests of ONNX and of the text form send them to those two formats.
"""

import pytest

from support.corpus import scoreboard


@pytest.mark.parametrize("target", ["run", "tflite", "circle"])
def test_onnx_models(target):
    scoreboard(target, "traps", "onnx")


@pytest.mark.parametrize("target", ["run", "tflite", "circle", "nnf"])
def test_tflite_models(target):
    scoreboard(target, "tflite")
