"""Real models, written as ONNX."""

import json
import subprocess

import numpy as np
import pytest

from support.corpus import cases, description, model_of, reference, scoreboard
from support.environments import python_of
from support.measure import TOLERANCE, assert_close
from support.program import convert
from support.runtimes import tflite_operators

FLOAT_TFLITE = ("tflite/mlperf-resnet8-float", "tflite/pose-hourglass-float")
HALF_TFLITE = ("tflite/blazeface-fp16", "tflite/face-landmark-fp16")

RUN_IN_OPENCV = """
import cv2, json, sys, numpy
for path, outputs in json.loads(sys.argv[1]):
    net = cv2.dnn.readNetFromONNX(path)
    for name, value in numpy.load(path + ".in.npz").items():
        net.setInput(value, name)
    numpy.savez(path + ".out.npz", *net.forward(outputs))
"""


@pytest.mark.parametrize("group", ["traps", "onnx", "tflite"])
def test_scoreboard(group):
    scoreboard("onnx", group)


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_scoreboard_with_free_shapes(target):
    scoreboard(target, "onnx", flags=("--free-shapes",))


@pytest.mark.parametrize("case", FLOAT_TFLITE + HALF_TFLITE)
def test_way_back_to_tflite_adds_no_operator(case, tmp_path):
    there = convert(model_of(case), tmp_path / "m.onnx", "--no-verify")
    back = convert(there, tmp_path / "m.tflite", "--no-verify")
    assert len(tflite_operators(back)) <= len(tflite_operators(model_of(case)))


def test_opencv_runs_the_default_opset(tmp_path):
    names = [*FLOAT_TFLITE, *HALF_TFLITE, *cases("traps", "onnx")]
    jobs = {}
    for index, case in enumerate(names):
        inputs = reference(case)[0]
        shapes = [f"--shape={key}={','.join(map(str, x.shape))}" for key, x in inputs.items()]
        path = convert(model_of(case), tmp_path / f"{index}.onnx", "--no-verify", *shapes)
        np.savez(f"{path}.in.npz", **inputs)
        jobs[case] = (str(path), description(case)["outputs"])
    command = [python_of("opencv5"), "-c", RUN_IN_OPENCV, json.dumps(list(jobs.values()))]
    subprocess.run(command, check=True)
    for case, (path, _) in jobs.items():
        with np.load(f"{path}.out.npz") as got:
            for array, wanted in zip(got.values(), reference(case)[1].values(), strict=True):
                assert_close(array, wanted, description(case).get("tolerance", TOLERANCE), case)
