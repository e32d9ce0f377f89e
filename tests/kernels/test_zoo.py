"""The kernels of generated C on many more random shapes."""

import pytest

from support import kernel_graphs as graphs
from support.generated_c import run_c
from support.measure import assert_close
from support.program import convert
from support.runtimes import run_onnx

pytestmark = pytest.mark.zoo


@pytest.mark.parametrize("seed", range(1, 11))
def test_random_windows(seed, tmp_path):
    model = tmp_path / "m.onnx"
    inputs = graphs.build(model, graphs.convolutions, graphs.pools, seed=seed)
    assert_close(run_c(convert(model, tmp_path / "m.c"), inputs), run_onnx(model, inputs))
