"""The kernels, in the interpreter and in generated code, against ONNX Runtime."""

import numpy as np
import pytest

from support import kernel_graphs as graphs
from support.generated_c import run_c
from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import run_onnx


def assert_agrees(got, wanted, family):
    if family is not graphs.quantized:
        return assert_close(got, wanted)
    assert list(got) == list(wanted)
    for name, integers in wanted.items():
        assert (got[name].shape, got[name].dtype) == (integers.shape, integers.dtype)
        assert np.abs(got[name].astype(int) - integers).max() <= 1, name
    return None


@pytest.fixture(scope="module", params=graphs.FAMILIES, ids=lambda family: family.__name__)
def case(request, tmp_path_factory):
    model = tmp_path_factory.mktemp("c") / "m.onnx"
    inputs = graphs.build(model, request.param)
    return request.param, model, inputs, run_onnx(model, inputs)


def test_run(case):
    family, model, inputs, wanted = case
    assert_agrees(run_nnferry(model, inputs, "--threads", 3), wanted, family)


@pytest.mark.parametrize("platform", ["sanitized", "openmp", "clang", "portable", "aarch64"])
def test_generated_code(case, platform):
    family, model, inputs, wanted = case
    source = model.with_suffix(".c")
    if not source.exists():
        convert(model, source)
    assert_agrees(run_c(source, inputs, platform), wanted, family)
