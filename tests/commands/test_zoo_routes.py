"""Every corpus case to every target: right or refused, and as docs/formats.md says."""

import subprocess
import sys
from collections import Counter

import pytest

from support.corpus import SHARED, corpus, description
from support.environments import python_of
from support.program import PROGRAM, ROOT

pytestmark = pytest.mark.zoo

TARGETS = ["run", "tflite", "circle", "onnx", "coreml", "caffe", "c"]
TARGETS += ["pytorch", "keras", "tensorflow", "nnf"]
SOURCES = ["onnx", "tflite", "tensorflow", "keras", "caffe", "darknet", "nntrainer"]
# The scoreboard forks for each case. What is imported before it starts is imported only once.
PRELOADED = {"pytorch": "torch", "keras": "keras", "tensorflow": "tensorflow", "caffe": "cv2"}
# Where the scoreboard fails a right result. docs/formats.md gives the reason.
MISJUDGED = {("tflite", "tflite/mlperf-resnet8-int8"): "is off by 7.8e-03"}


def verdicts(target):
    """For each case "passed", "refused" or "failed", and the scoreboard's words."""
    python = python_of("opencv4") if target == "caffe" else sys.executable
    start = f"import {PRELOADED.get(target, 'numpy')}, runpy, sys; del sys.argv[0]"
    command = [python, "-c", f"{start}; runpy.run_path(sys.argv[0], run_name='__main__')"]
    command += [SHARED / "tools" / "scoreboard.py", "--to", target, "--nnferry", PROGRAM, corpus()]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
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
        excuse = MISJUDGED.get((target, case))
        if outcome == "failed" and not (excuse and excuse in words):
            wrong[case] = words
    assert not wrong
    cells = [f"`{target}`", *(str(counts[key]) for key in [*SOURCES, "passed", "refused"])]
    assert f"| {' | '.join(cells)} |" in (ROOT / "docs" / "formats.md").read_text().splitlines()
