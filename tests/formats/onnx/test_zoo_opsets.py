"""Every case of the ONNX writer at every opset that can express it."""

import pytest

from support.onnx_writer_cases import CASES

pytestmark = pytest.mark.zoo


@pytest.mark.parametrize(
    ("name", "opset"), [(name, opset) for name, case in CASES.items() for opset in case.opsets]
)
def test_case(name, opset, tmp_path):
    CASES[name].check(tmp_path, opset)
