"""Real Keras files of every age, judged in the targets' own runtimes."""

import pytest

from support.corpus import scoreboard


@pytest.mark.parametrize("target", ["run", "tflite", "onnx"])
def test_corpus(target):
    assert "FAIL" not in scoreboard(target, "keras")
