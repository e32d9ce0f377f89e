"""The whole corpus as PyTorch, Keras and TensorFlow code."""

import pytest

from support.corpus import cases, corpus, description
from support.written_python import FRAMEWORKS, judge

GROUPS = ["traps", "onnx", "tflite", "tensorflow", "tensorflow-text", "keras"]
GROUPS += ["caffe", "caffe-text", "darknet", "nntrainer"]


@pytest.mark.parametrize("case", cases(*GROUPS))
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
