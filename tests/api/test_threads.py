"""Conversions on separate threads, under ThreadSanitizer."""

import platform
import subprocess

import numpy as np
import pytest

from support.corpus import description, model_of
from support.example_models import filter_response_norm
from support.plugins import compile_plugin, output_of
from support.program import ROOT, convert, nnferry
from support.tools import built

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
SMALL_CASES = [
    "caffe/mtcnn-pnet",
    "darknet/yoloface-50k",
    "keras/mnist-keras1-theano",
    "mxnet/mtcnn-pnet",
    "nntrainer/conv1d-gru",
    "tensorflow/fsrcnn-x2",
    "tflite/mnist-lstm-int8",
]


@pytest.fixture(scope="module")
def at_once():
    folder = ROOT / "build" / "tsan"
    output_of("cmake", "-S", ROOT, "-B", folder, "-GNinja", "-DNNFERRY_SANITIZE_THREADS=ON")
    # Older sanitizers can't cope with the address randomization of newer kernels.
    return ["setarch", platform.machine(), "-R", built("tool_convert_at_once", folder)]


def corpus_job(case):
    inputs = description(case)["inputs"]
    shapes = [f"shape={x['name']}={','.join(map(str, x['shape']))}" for x in inputs]
    return model_of(case), "m.onnx", *shapes


def all_jobs(folder):
    """Each is a model, the name of its output, and flags."""
    np.save(folder / "images.npy", np.random.default_rng(0).random((8, 1, 8, 8), np.float32))
    plugin = compile_plugin(ROOT / "examples" / "plugin" / "layers.c", folder)
    (folder / "cut.onnx").write_bytes(DIGITS.read_bytes()[:900])
    endings = ["tflite", "circle", "onnx", "mlpackage", "prototxt", "c", "nnf", "svg"]
    return [
        *map(corpus_job, SMALL_CASES),
        *((convert(DIGITS, folder / name), "m.tflite") for name in ("d.mlpackage", "d.nnf")),
        *((DIGITS, f"m.{ending}") for ending in endings),
        (DIGITS, "m.py", "to=pytorch"),
        (DIGITS, "m.tflite", "quantize=int8", f"calibrate={folder / 'images.npy'}"),
        (filter_response_norm(folder)[0], "m.tflite", f"plugin={plugin}"),
        (folder / "cut.onnx", "m.tflite"),
    ]


def contents(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_each_gives_what_it_gives_alone(at_once, tmp_path):
    words, endings, twins = [], [], []
    for number, (model, name, *flags) in enumerate(all_jobs(tmp_path)):
        alone, *together = folders = [tmp_path / f"{number}{letter}" for letter in "abc"]
        for folder in folders:
            folder.mkdir()
        command = "view" if name.endswith(".svg") else "convert"
        status = int(model.name == "cut.onnx")
        nnferry(command, model, "-o", alone / name, *(f"--{f}" for f in flags), status=status)
        for folder in together:  # twice, so that any state of its own is shared
            words += [model, folder / name, *flags, "threads=2", ","]
            endings.append(status)
            twins.append((alone, folder))

    done = subprocess.run([*at_once, *words], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    assert [int(line[0]) for line in lines] == endings, done.stdout
    assert ["cut.onnx" in line for line in lines] == list(map(bool, endings))
    for alone, folder in twins:
        assert contents(folder) == contents(alone), folder
