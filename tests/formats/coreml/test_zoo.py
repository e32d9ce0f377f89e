"""ONNX's own operator tests through Core ML and back."""

import pytest

from support.onnx_node_cases import node_cases, sweep

pytestmark = pytest.mark.zoo


def test_no_node_case_is_wrong(tmp_path):
    sweep(node_cases(), "mlpackage", tmp_path).assert_as_expected("nodes-coreml")
