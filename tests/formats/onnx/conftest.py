import pytest

from support.measure import assert_close
from support.program import run_nnferry
from support.runtimes import assert_converts, run_onnx


@pytest.fixture(params=["run", "onnx", "tflite"])
def check(request, tmp_path):
    """Holds a graph against ONNX Runtime: run by nnferry, and converted to two formats."""

    def check(graph, *outputs):
        path = graph.save(tmp_path / "m.onnx", *outputs)
        if request.param == "run":
            assert_close(run_nnferry(path, graph.feeds), run_onnx(path, graph.feeds))
        else:
            assert_converts(path, tmp_path / f"result.{request.param}", graph.feeds)

    return check
