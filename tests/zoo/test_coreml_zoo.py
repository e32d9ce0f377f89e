"""The whole corpus, and ONNX's own operator tests, through Core ML and back."""

import pytest

from support.corpus import scoreboard
from support.onnx_node_cases import node_cases, sweep

GROUPS = ["caffe", "darknet", "keras", "mxnet", "nntrainer", "onnx", "tensorflow", "tflite"]


@pytest.mark.parametrize("group", [*GROUPS, "caffe-text", "tensorflow-text"])
def test_corpus(group):
    scoreboard("coreml", group)


def test_no_node_case_is_wrong(tmp_path):
    sweep(node_cases(), "mlpackage", tmp_path).assert_none_wrong(0.85)
