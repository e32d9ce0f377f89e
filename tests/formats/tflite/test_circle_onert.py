"""Circle and nnpackage, judged by Samsung's runtime."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import onert_runner
from support.corpus import model_of, reference
from support.environments import python_of
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert
from support.runtimes import run_onnx

pytestmark = pytest.mark.frameworks


def run_onert(model, inputs):
    np.savez(f"{model}.in.npz", **inputs)
    subprocess.run([python_of("onert"), onert_runner.__file__, model], check=True)
    if (message := Path(f"{model}.error")).exists():
        pytest.fail(message.read_text())
    with np.load(f"{model}.out.npz") as archive:
        return dict(archive)


@pytest.mark.parametrize("target", ["circle", "nnpackage"])
@pytest.mark.parametrize("case", ["tflite/mlperf-resnet8-float", "onnx/ultraface-rfb-320"])
def test_trained_models(case, target, tmp_path):
    inputs, wanted = reference(case)
    result = convert(model_of(case), tmp_path / f"m.{target}", "--to", target)
    assert_close(run_onert(result, inputs), list(wanted.values()))


@pytest.mark.parametrize(
    "case", ["channel-shuffle", "gru-reset-placement", "bidirectional-lstm-states"]
)
def test_forms_that_onert_would_get_wrong_are_avoided(case, tmp_path):
    """Grouped convolutions, FULLY_CONNECTED with more than two axes, and SPLIT_V."""
    inputs, wanted = reference(f"traps/{case}")
    result = convert(model_of(f"traps/{case}"), tmp_path / "m.circle")
    assert_close(run_onert(result, inputs), list(wanted.values()))


def test_rms_norm(tmp_path):
    graph = OnnxGraph(opset=23)
    y = graph.RMSNormalization(graph.input(2, 3, 6), graph.weight(6), epsilon=0.1)
    source = graph.save(tmp_path / "m.onnx", y)
    result = convert(source, tmp_path / "m.circle")
    assert_close(run_onert(result, graph.feeds), list(run_onnx(source, graph.feeds).values()))
