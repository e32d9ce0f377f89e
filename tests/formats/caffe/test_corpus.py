"""Published Caffe models."""

import numpy as np
import pytest

from support.caffe_models import run_in, succeeded
from support.caffe_topologies import assert_topology_matches_opencv
from support.corpus import cases, description, model_of, reference, scoreboard
from support.measure import assert_close
from support.program import convert, refusal, run_nnferry
from support.runtimes import run_file
from support.vision_models import example_input

# VDSR takes 90 GFLOP a run, and is in `make zoo`.
NAMES = cases("caffe", "caffe-text", without=("caffe/vdsr",))


@pytest.mark.parametrize("target", ["run", "onnx", "tflite"])
def test_scoreboard(target):
    scoreboard(target, *NAMES)


def test_onnx_files_match_in_opencv_5(tmp_path):
    jobs, wanted = [], []
    for index, case in enumerate(NAMES):
        inputs, outputs = reference(case)
        if set(inputs) & set(outputs):  # OpenCV runs no network without layers
            continue
        flags = [word for name in outputs for word in ("--output", name)]
        for name, value in inputs.items():
            flags += ["--shape", f"{name}={','.join(map(str, value.shape))}"]
        path = convert(model_of(case), tmp_path / f"{index}.onnx", "--no-verify", *flags)
        jobs.append((path, inputs, list(outputs)))
        wanted.append(outputs)
    for result, outputs in zip(run_in("opencv5", jobs), wanted, strict=True):
        assert_close(succeeded(result), outputs)


@pytest.mark.parametrize(
    "name", ["squeezenet-1.0", "squeezenet-1.1", "mobilenet-v1", "mobilenet-v2", "mobilenet-ssd"]
)
def test_topology_matches_opencv(tmp_path, name):
    assert_topology_matches_opencv(f"caffe-topologies/{name}", tmp_path)


@pytest.mark.parametrize("case", ["caffe/landmark106", "caffe/ultraface-rfb-320"])
def test_default_interface(case):
    inputs, outputs = reference(case)
    got = run_nnferry(model_of(case), inputs)
    assert sorted(got) == sorted(description(case)["outputs"])
    assert_close({name: got[name] for name in outputs}, outputs)


def test_free_sizes_survive(tmp_path):
    inputs, outputs = reference("caffe/mtcnn-pnet")
    for ending in ("onnx", "tflite"):
        path = convert(model_of("caffe/mtcnn-pnet"), tmp_path / f"m.{ending}", "--shape", "n,3,h,w")
        assert_close(run_file(path, inputs), outputs)


def test_random_weights(tmp_path):
    source = model_of("caffe-topologies/squeezenet-1.1")
    message = refusal(source, tmp_path / "m.onnx")
    assert "'conv1'" in message and "--random-weights" in message
    flags = ("--random-weights", "--shape", "1,3,99,99")
    first, second = (convert(source, tmp_path / f"{n}.onnx", *flags) for n in "ab")
    assert first.read_bytes() == second.read_bytes()
    a, b = (run_file(first, {"data": example_input(seed, size=99)})["prob"] for seed in (1, 2))
    assert np.isfinite(a).all() and a.max() < 0.99 and np.abs(a - b).max() > 1e-3 * a.max()
    assert "not both" in refusal(source, tmp_path / "m.onnx", *flags, "--weights", source, status=2)
