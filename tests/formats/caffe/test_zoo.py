"""All of the corpus's Caffe topologies, and the larger networks written as Caffe."""

import pytest

from support.caffe_models import run_in, succeeded
from support.caffe_topologies import assert_topology_matches_opencv
from support.corpus import cases, model_of, reference, scoreboard
from support.environments import python_of
from support.measure import assert_close
from support.program import convert
from support.runtimes import run_onnx
from support.vision_models import example_input, exported

pytestmark = pytest.mark.zoo


@pytest.mark.parametrize("case", cases("caffe-topologies"))
def test_topology_matches_opencv(tmp_path, case):
    assert_topology_matches_opencv(case, tmp_path)


def test_vdsr(tmp_path):
    for target in ("run", "onnx", "tflite"):
        scoreboard(target, "caffe/vdsr")
    scoreboard("caffe", "caffe/vdsr", python=python_of("opencv4"))
    inputs, outputs = reference("caffe/vdsr")
    path = convert(model_of("caffe/vdsr"), tmp_path / "m.onnx", "--no-verify")
    assert_close(succeeded(*run_in("opencv5", [(path, inputs, list(outputs))])), outputs)


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "squeezenet1_1", "efficientnet_b0"])
def test_onnx_classifier_runs_in_caffe_and_opencv(tmp_path, name):
    import onnx

    source = exported(name)
    inputs = {onnx.load(source, load_external_data=False).graph.input[0].name: example_input()}
    wanted = run_onnx(source, inputs)
    path = convert(source, tmp_path / "m.prototxt")
    for peer in ("caffe", "opencv4"):
        assert_close(succeeded(*run_in(peer, [(path, inputs, list(wanted))])), wanted)
