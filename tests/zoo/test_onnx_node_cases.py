"""All of ONNX's own operator tests through each writer, judged by the target's runtime."""

import pytest

from support.onnx_node_cases import node_cases, sweep


@pytest.mark.parametrize(("target", "share"), [("onnx", 0.9), ("tflite", 0.88), ("c", 0.7)])
def test_none_is_wrong(tmp_path, target, share):
    sweep(node_cases(), target, tmp_path).assert_none_wrong(share)
