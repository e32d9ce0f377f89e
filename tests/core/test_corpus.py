"""The corpus's ONNX models and traps, in the targets' own runtimes."""

import pytest

from support.corpus import scoreboard


@pytest.mark.parametrize("target", ["run", "tflite", "onnx", "circle"])
def test_the_scoreboard_passes(target):
    assert "33 of 33" in scoreboard(target, "traps", "onnx")
