"""Random graphs of every element and rank, on hard values. `make zoo` runs many more."""

import pytest

from support.sweep import sweep


@pytest.mark.parametrize(
    ("target", "count"),
    [("tflite", 150), ("onnx", 100), ("c", 25), ("gpu", 40), ("ncnn", 60), ("old_litert", 20)],
)
def test_none_is_wrong_and_most_are_checked(target, count):
    outcomes = sweep(target, range(count))
    assert outcomes["unchecked"] <= max(0.1 * count, 3), outcomes
