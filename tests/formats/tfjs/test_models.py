"""Small models of both kinds, against what TensorFlow.js computed (tests/data/tfjs_models.py)."""

import pytest

from support.corpus import scoreboard
from support.measure import assert_close
from support.program import convert, run_nnferry
from support.routes import assert_routes
from support.runtimes import onnx_operators, tflite_operators
from support.tfjs_models import NAMES, read_json, stored


@pytest.mark.parametrize("name", NAMES)
def test_a_model_computes_as_in_tfjs(name, tmp_path):
    assert_routes(*stored(name, tmp_path))


@pytest.mark.parametrize("target", ["run", "tflite", "onnx"])
def test_published_models(target):
    scoreboard(target, "tfjs")


def test_the_stored_graphs_have_what_they_are_there_for(tmp_path):
    def nodes(name):
        return read_json(stored(name, tmp_path)[0])["modelTopology"]["node"]

    fused = {"_FusedConv2D", "_FusedMatMul", "FusedDepthwiseConv2dNative", "Prelu"}
    assert fused <= {node["op"] for node in nodes("graph-fused")}
    assert {"Switch", "Merge", "Enter"} <= {node["op"] for node in nodes("graph-switches")}
    assert "StatelessWhile" in {node["op"] for node in nodes("graph-functions")}


def test_what_was_fused_is_fused_again(tmp_path):
    model, *_ = stored("graph-fused", tmp_path)
    path = convert(model, tmp_path / "m.tflite", "--shape=1,7,6,3", "--output=Identity_2")
    assert [name for name in tflite_operators(path) if name != "DEQUANTIZE"] == [
        "DEPTHWISE_CONV_2D"
    ]


def test_float16_weights_stay_small(tmp_path):
    model, *_ = stored("graph-fused", tmp_path)
    assert "Cast" in onnx_operators(convert(model, tmp_path / "m.onnx", "--output=Identity"))


def test_a_folder_is_a_model(tmp_path):
    model, inputs, wanted = stored("js-nested", tmp_path)
    assert_close(run_nnferry(model.parent, inputs), wanted)
