"""Every corpus case to every target: right or refused, and as docs/formats.md says."""

import sys
from collections import Counter

import pytest

from support.corpus import description, run_scoreboard
from support.environments import python_of
from support.expected import assert_listed
from support.program import PROGRAM, ROOT

pytestmark = pytest.mark.zoo

TARGETS = ["run", "tflite", "circle", "onnx", "coreml", "caffe", "ncnn", "c"]
TARGETS += ["pytorch", "keras", "tensorflow", "nnf"]
SOURCES = ["onnx", "tflite", "tensorflow", "keras", "caffe", "darknet", "nntrainer"]
SOURCES += ["torchscript", "paddle", "stablehlo", "ncnn", "tfjs", "cntk"]
GROUPS = [*SOURCES, "traps", "tensorflow-text", "caffe-text"]
JUDGES = {"caffe": "opencv4", "ncnn": "ncnn"}  # the targets whose runtimes have environments
# The scoreboard can't run these results: it feeds ncnn no explicit state, and it gives a batch of
# several to targets that have fixed it at 1.
UNJUDGED = {
    "ncnn": {"tflite/mnist-lstm-float", "torchscript/silero-vad", "torchscript/unitree-g1-policy"}
    | {"stablehlo/cnn-savedmodel"},
    "c": {"stablehlo/cnn-savedmodel", "stablehlo/transformer-free-batch"},
}


def verdicts(target):
    """For each case "passed", "refused" or "failed", and the scoreboard's words."""
    python = python_of(JUDGES[target]) if target in JUDGES else sys.executable
    done = run_scoreboard(target, *GROUPS, python=python)
    assert " cases pass" in done.stdout, done.stderr[-2000:]
    for line in done.stdout.splitlines():
        if line.startswith(("ok ", "FAIL ")):
            mark, case, words = line.split(maxsplit=2)
            failure = "refused" if words.startswith(f"{PROGRAM.name} exited 1:") else "failed"
            yield case, "passed" if mark == "ok" else failure, words


@pytest.mark.parametrize("target", TARGETS)
def test_route(target):
    found = [verdict for verdict in verdicts(target) if verdict[0] not in UNJUDGED.get(target, ())]
    assert not [verdict for verdict in found if verdict[1] == "failed"]
    refused = [case for case, outcome, _ in found if outcome == "refused"]
    assert_listed(f"routes-{target}", [case for case, *_ in found], refused)
    counts = Counter(outcome for _, outcome, _ in found)
    counts.update(description(case)["format"] for case, *_ in found if case not in refused)
    cells = [f"`{target}`", *(str(counts[key]) for key in [*SOURCES, "passed", "refused"])]
    assert f"| {' | '.join(cells)} |" in (ROOT / "docs" / "formats.md").read_text().splitlines()
