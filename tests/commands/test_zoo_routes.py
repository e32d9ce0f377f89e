"""Every corpus case to every target: right or refused, and as docs/formats.md says."""

import sys
from collections import Counter

import pytest

from support.corpus import description, run_scoreboard
from support.environments import python_of
from support.program import PROGRAM, ROOT

pytestmark = pytest.mark.zoo

TARGETS = ["run", "tflite", "circle", "onnx", "coreml", "caffe", "c"]
TARGETS += ["pytorch", "keras", "tensorflow", "nnf"]
SOURCES = ["onnx", "tflite", "tensorflow", "keras", "caffe", "darknet", "nntrainer"]
# Where the scoreboard fails a right result. docs/formats.md gives the reason.
MISJUDGED = {"tflite": {"tflite/mlperf-resnet8-int8": "is off by 7.8e-03"}}


def verdicts(target):
    """For each case "passed", "refused" or "failed", and the scoreboard's words."""
    python = python_of("opencv4") if target == "caffe" else sys.executable
    done = run_scoreboard(target, "", python=python)
    assert " cases pass" in done.stdout, done.stderr[-2000:]
    for line in done.stdout.splitlines():
        if line.startswith(("ok ", "FAIL ")):
            mark, case, words = line.split(maxsplit=2)
            failure = "refused" if words.startswith(f"{PROGRAM.name} exited 1:") else "failed"
            yield case, "passed" if mark == "ok" else failure, words


@pytest.mark.parametrize("target", TARGETS)
def test_route(target):
    counts, wrong = Counter(), {}
    for case, outcome, words in verdicts(target):
        counts[outcome] += 1
        if outcome == "passed":
            counts[description(case)["format"]] += 1
            continue
        print(outcome, case, words)
        if outcome == "failed":
            wrong[case] = words
    misjudged = MISJUDGED.get(target, {})
    assert list(wrong) == list(misjudged), wrong
    assert all(misjudged[case] in words for case, words in wrong.items()), wrong
    cells = [f"`{target}`", *(str(counts[key]) for key in [*SOURCES, "passed", "refused"])]
    assert f"| {' | '.join(cells)} |" in (ROOT / "docs" / "formats.md").read_text().splitlines()
