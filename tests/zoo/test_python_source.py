"""The whole corpus as PyTorch, Keras and TensorFlow code."""

import pytest

from support.corpus import cases, corpus, description
from support.written_python import FRAMEWORKS, judge

GROUPS = ["traps", "onnx", "tflite", "tensorflow", "tensorflow-text", "keras"]
GROUPS += ["caffe", "caffe-text", "darknet", "nntrainer"]
# Their references round every layer to int8, and the float model lies further off than is allowed.
ROUNDED = ("tflite/mlperf-kws-int8", "tflite/mlperf-vww-int8")


@pytest.mark.parametrize("case", cases(*GROUPS, without=ROUNDED))
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_corpus(framework, case, tmp_path):
    if not (corpus(case) / "reference.npz").exists():
        pytest.skip("the case has no reference")
    if framework == "keras" and not description(case)["inputs"]:
        pytest.skip("the scoreboard can't call a Keras model that has no inputs")
    if (framework, case) == ("keras", "onnx/silero-vad"):
        with pytest.raises(Exception, match="Fail"):
            judge(framework, case, tmp_path)
    else:
        judge(framework, case, tmp_path)
