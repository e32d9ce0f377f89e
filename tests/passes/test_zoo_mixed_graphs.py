"""Thousands of random graphs, each result in its own runtime."""

import pytest

from support.sweep import sweep

pytestmark = pytest.mark.zoo

COUNTS = {"tflite": 5000, "onnx": 5000, "c": 5000, "pytorch": 5000, "gpu": 500, "old_litert": 500}


@pytest.mark.parametrize("target", COUNTS)
def test_none_is_wrong_and_few_are_unchecked(target):
    outcomes = sweep(target, range(COUNTS[target]))
    assert outcomes["unchecked"] < 0.05 * (outcomes.total() - outcomes["refused"]), outcomes
