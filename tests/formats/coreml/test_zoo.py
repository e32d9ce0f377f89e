"""ONNX's own operator tests through Core ML and back."""

import pytest

from support.onnx_node_cases import node_cases, sweep

pytestmark = pytest.mark.zoo

KNOWN_LIMITS = (
    "test_log1p_near_negative_one_float64",  # needs float64
    "test_mod_float_edge_cases",  # a remainder is built from a division
    "test_edge_pad",  # the check stops it: its computed amounts are too complex to read back
    "test_pow_types_int64_float32",  # the check stops it: float32 rounds the power down
)


def test_no_node_case_is_wrong(tmp_path):
    cases = [case for case in node_cases() if not case.name.startswith(KNOWN_LIMITS)]
    sweep(cases, "mlpackage", tmp_path).assert_none_wrong(0.85)
