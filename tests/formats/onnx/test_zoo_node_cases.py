"""All of ONNX's own operator tests through each writer, judged by the target's runtime."""

import pytest

from support.onnx_node_cases import node_cases, sweep
from support.operators_page import assert_published

pytestmark = pytest.mark.zoo


@pytest.mark.parametrize("target", ["onnx", "tflite", "c"])
def test_none_is_wrong(tmp_path, target):
    tally = sweep(node_cases(), target, tmp_path)
    tally.assert_as_expected(f"nodes-{target}")
    assert_published(target, tally.counts())


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_none_is_wrong_at_free_sizes(tmp_path, target):
    tally = sweep([case.freed() for case in node_cases()], target, tmp_path)
    tally.assert_as_expected(f"nodes-{target}-free")
