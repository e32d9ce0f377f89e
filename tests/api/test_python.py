"""The Python package over files. Results are judged in ONNX Runtime and LiteRT."""

import importlib.util
import inspect
import os
import pickle
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from support.caffe_models import noise
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.package import nnferry
from support.program import ROOT
from support.program import nnferry as command
from support.runtimes import run_onnx, run_tflite

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
IMAGE = noise(1, 1, 8, 8)


def difference(path, scale=1.0):
    """Its first input has the name of a parameter of numpy.savez."""
    graph = OnnxGraph()
    a, b = (graph.input(name=name, value=np.zeros((2, 3), "f")) for name in ("file", "b"))
    return graph.save(path, graph.Sub(a, graph.Mul(b, np.float32(scale))))


def test_convert(tmp_path):
    result = nnferry.convert(DIGITS, tmp_path / "m.tflite")
    assert_close(run_tflite(result.file, {"image": IMAGE}), run_onnx(DIGITS, {"image": IMAGE}))
    assert (result.source_format, result.target_format) == ("onnx", "tflite")
    assert result.bytes == result.file.stat().st_size
    assert result.inputs == (nnferry.TensorType("image", "float32", (1, 1, 8, 8)),)
    assert result.verification.status == "passed"
    assert "verified" in str(result)
    assert f"nnferry {nnferry.__version__}\n" == command("--version").stdout


def test_keywords_are_flags(tmp_path):
    result = nnferry.convert(
        str(DIGITS), output=tmp_path / "model", from_="onnx", to="tflite", io_layout="nhwc",
        shape={"image": (1, 1, 8, 8)}, outputs=["probabilities"], no_verify=True, dequantize=False,
    )  # fmt: skip
    assert result.inputs[0].shape == (1, 8, 8, 1)
    assert result.verification.status == "skipped"


@pytest.mark.parametrize(
    "shape", [{"file": ("n", 3), "b": ["n", 3]}, ["file=n,3", "b=n,3"], {"file": "n,3", "b": "n,3"}]
)
def test_shapes(shape, tmp_path):
    assert nnferry.inspect(difference(tmp_path / "m.onnx"), shape=shape).outputs[0].shape == (
        "n",
        3,
    )


def test_set(tmp_path):
    graph = OnnxGraph()
    x, wanted = graph.input(value=np.float32([1, 2])), graph.input(name="c", value=np.array(True))
    model = graph.save(tmp_path / "m.onnx", graph.Where(wanted, x, graph.Neg(x)))
    assert_close(nnferry.run(model, np.float32([3, 4]), set={"c": False}), [np.float32([-3, -4])])


def test_run_takes_arrays_in_every_form(tmp_path):
    model, (a, b) = difference(tmp_path / "m.onnx"), noise(2, 2, 3)
    np.savez(tmp_path / "in.npz", a, b)
    strided = np.asfortranarray(a)
    for data in ({"b": b, "file": a}, (a, b), [strided, b.astype("f8")], tmp_path / "in.npz"):
        assert_close(nnferry.run(model, data), [a - b])
    assert_close(nnferry.run(DIGITS, IMAGE), run_onnx(DIGITS, {"image": IMAGE}))


def test_calibration_takes_arrays(tmp_path):
    images = np.random.default_rng(0).random((16, 1, 8, 8), np.float32)
    flags = {"quantize": "int8", "calibrate": images, "io_type": "int8"}
    result = nnferry.convert(DIGITS, tmp_path / "m.tflite", **flags)
    assert result.inputs[0].scale == pytest.approx(1 / 255, 0.05)
    checks = nnferry.verify(result.file, result.file, runtimes=True).runtimes
    assert checks[0].status in ("passed", "unchecked")
    assert checks[0].error < 0.1


def test_inspect():
    model = nnferry.inspect(DIGITS)
    assert (model.format, model.operators["Conv"]) == ("onnx", 2)
    assert model.outputs == (nnferry.TensorType("probabilities", "float32", (1, 10)),)
    assert "tflite" in model.targets


def test_view(tmp_path):
    other = nnferry.convert(DIGITS, tmp_path / "m.tflite").file
    assert "verification" not in nnferry.view(DIGITS, tmp_path / "one.dot").json
    assert "verification" in nnferry.view(DIGITS, tmp_path / "two.dot", other=other).json
    assert "Conv" in (tmp_path / "one.dot").read_text()


def test_a_mismatch_carries_its_details(tmp_path):
    first, second = difference(tmp_path / "a.onnx"), difference(tmp_path / "b.onnx", 1.5)
    with pytest.raises(nnferry.MismatchError) as caught:
        nnferry.verify(first, second, (np.full((2, 3), 3, "f"), np.ones((2, 3), "f")))
    assert pickle.loads(pickle.dumps(caught.value)).verification.error == pytest.approx(0.25)


def test_runtimes(tmp_path):
    other = nnferry.convert(DIGITS, tmp_path / "m.tflite", io_layout="nhwc").file
    for data in (None, IMAGE):
        checks = nnferry.verify(DIGITS, other, data, runtimes=True).runtimes
        found = [(check.runtime, check.status) for check in checks]
        assert found == [("ONNX Runtime", "passed"), ("LiteRT", "passed")]


def test_a_runtime_that_is_absent_is_skipped(tmp_path, monkeypatch):
    other = nnferry.convert(DIGITS, tmp_path / "m.nnf").file
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    checks = nnferry.verify(DIGITS, other, runtimes=True).runtimes
    assert [check.status for check in checks] == ["skipped", "skipped"]


def test_a_runtime_that_disagrees_is_a_mismatch(monkeypatch):
    honest = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *x: [honest(*x)[0] * 1.01])
    with pytest.raises(
        nnferry.MismatchError, match="in ONNX Runtime: mismatch, largest error 0.01"
    ):
        nnferry.verify(DIGITS, DIGITS, runtimes=True)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: nnferry.convert("none.onnx", "m.c"), nnferry.ModelError, "none.onnx"),
        (lambda: nnferry.convert(DIGITS), nnferry.UsageError, "the file to write"),
        (lambda: nnferry.convert(3, "m.c"), nnferry.UsageError, "this is int"),
        (lambda: nnferry.convert(DIGITS, "m.c", shap=1), nnferry.UsageError, "shap"),
        (lambda: nnferry.convert(DIGITS, "m\0.c"), nnferry.UsageError, "zero byte"),
        (lambda: nnferry.inspect(DIGITS, shape=(None, 1, 8, 8)), nnferry.UsageError, "None"),
        (lambda: nnferry.inspect(object()), nnferry.UsageError, "this is object"),
        (lambda: nnferry.run(DIGITS, np.array(["a"])), nnferry.UsageError, "real numbers"),
        (lambda: nnferry.run(DIGITS, IMAGE[0, 0, 0]), nnferry.Error, "image"),
        (lambda: nnferry.verify(DIGITS, DIGITS, "a.png", runtimes=True), nnferry.UsageError, "arr"),
    ],
)
def test_failures(call, kind, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kind, match=message):
        call()
    assert not list(tmp_path.iterdir())


def test_an_exception_in_progress_cancels(tmp_path):
    with pytest.raises(ZeroDivisionError):
        nnferry.convert(DIGITS, tmp_path / "m.tflite", progress=lambda stage, fraction: 1 / 0)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_cancels(tmp_path):
    def interrupt(stage, fraction):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(1)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            nnferry.convert(DIGITS, tmp_path / "m.tflite", progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not list(tmp_path.iterdir())


def test_threads(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: nnferry.convert(DIGITS, tmp_path / f"{i}.tflite"), range(8))
        assert len({result.file.read_bytes() for result in results}) == 1


def test_the_manuals_example(tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.S)[1]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "digits.onnx").symlink_to(DIGITS)
    exec(code, {})
    assert (tmp_path / "digits.tflite").exists()


@pytest.mark.parametrize("name", ["convert", "run", "verify", "inspect", "view"])
def test_the_keywords_are_exactly_the_flags(name):
    flags = set(re.findall(r"^  --([\w-]+)", command(name, "--help").stdout, re.M))
    parameters = inspect.signature(getattr(nnferry, name)).parameters
    spelled = {"from_": "from", "inputs": "input", "outputs": "output", "plugins": "plugin"}
    own = {"model", "example_inputs", "output", "dynamic_shapes", "other", "runtimes", "progress"}
    keywords = {spelled.get(key, key).replace("_", "-") for key in parameters.keys() - own}
    assert keywords == flags - {"json", "quiet"}


def test_mypy_checks_the_keywords(tmp_path):
    calls = ["quantize='int8', shape={'x': (1, 'n')}", "quantize='int7'", "quantise='int8'"]
    lines = ["import nnferry", *(f"nnferry.convert('a', 'b', {call})" for call in calls)]
    (tmp_path / "use.py").write_text("\n".join(lines))
    mypy = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, tmp_path / "use.py"]
    printed = subprocess.run(mypy, capture_output=True, text=True, cwd=ROOT).stdout
    assert re.findall(r"use\.py:(\d): error", printed) == ["3", "4"], printed
