"""Small models that Torch7 saved, against what it computed (tests/data/torch7_models.lua)."""

import re

import numpy as np
import pytest

from support.measure import assert_close
from support.program import convert, report, run_nnferry
from support.routes import assert_routes, operators_of
from support.runtimes import onnx_operators, run_onnx, tflite_operators
from support.torch7_models import counted, stored_calls, stored_files, stored_model, stored_names

STATEFUL = [name for name in stored_names() if len(stored_calls(name)) > 1]


def prepared(name, folder, call=0):
    """The model, a call's inputs by name, its outputs, and the flags for those shapes."""
    model, (given, wanted) = stored_model(name, folder), stored_calls(name)[call]
    names = ["x", "h"] if name == "graph" else [f"input_{i}" for i in range(len(given))]
    inputs = dict(zip(names, given, strict=True))
    flags = [f"--shape={key}={','.join(map(str, x.shape))}" for key, x in inputs.items()]
    types = {spec["name"]: spec["dtype"] for spec in report("inspect", model, *flags)["inputs"]}
    return model, {key: x.astype(types[key]) for key, x in inputs.items()}, wanted, flags


@pytest.mark.parametrize("name", [name for name in stored_names() if name not in STATEFUL])
def test_a_model_computes_as_in_torch(name, tmp_path):
    model, inputs, wanted, flags = prepared(name, tmp_path)
    assert_routes(model, inputs, wanted, *flags)


@pytest.mark.parametrize("name", STATEFUL)
def test_what_a_model_remembers_is_state(name, tmp_path):
    model, first, wanted, flags = prepared(name, tmp_path)
    assert_routes(model, first, wanted, *flags, "--state=reset")
    calls = stored_calls(name)
    stream = np.stack([x for (x,), _ in calls]).astype(first["input_0"].dtype)
    got = run_nnferry(model, {"input_0": stream}, *flags, "--stream")
    assert_close(got, [np.stack([y for _, (y,) in calls])])


def on_a_gpu(content):
    """As cudnn.convert and :cuda() leave a model, which differs only in the names of classes."""
    for name in operators_of("torch7"):
        if name.startswith("cudnn.") and not re.search(r"\.(Log)?SoftMax|Temporal|LSTM|GRU", name):
            content = content.replace(counted(name.removeprefix("cud")), counted(name))
    for kind in ("Tensor", "Storage"):
        content = content.replace(counted(f"torch.Float{kind}"), counted(f"torch.Cuda{kind}"))
    return content


@pytest.mark.parametrize("name", ["spatial", "volumetric", "elementwise", "enet"])
def test_a_model_from_a_gpu(name, tmp_path):
    model, inputs, wanted, flags = prepared(name, tmp_path)
    model.write_bytes(on_a_gpu(model.read_bytes()))
    assert b"cudnn." in model.read_bytes()
    assert_close(run_nnferry(model, inputs, *flags), wanted)


def test_every_class_of_the_cpu_has_a_case():
    """Those that are left out are in test_files.py."""
    stored = b"".join(stored_files().values())
    lacking = {name for name in operators_of("torch7") if name.encode() not in stored}
    lacking = {name for name in lacking if not name.startswith("cudnn.")}
    assert lacking == {"nn.GPU", "nn.DataParallelTable"}


def test_free_sizes(tmp_path):
    model, inputs, wanted, _ = prepared("style", tmp_path)
    path = convert(model, tmp_path / "m.onnx", "--shape=batch,3,height,width")
    assert_close(run_onnx(path, inputs), wanted)
    assert "InstanceNormalization" in onnx_operators(path)


def test_results_have_native_operators(tmp_path):
    model, _, _, flags = prepared("torch-rnn-lstm", tmp_path)
    assert onnx_operators(convert(model, tmp_path / "m.onnx", *flags)).count("LSTM") == 2
    model, _, _, flags = prepared("early-releases", tmp_path)
    path = convert(model, tmp_path / "m.tflite", *flags, "--io-layout=nhwc")
    assert tflite_operators(path) == ["CONV_2D"]


def test_a_graph_keeps_its_names(tmp_path):
    model, inputs, _, flags = prepared("graph", tmp_path)
    assert list(run_nnferry(model, inputs, *flags)) == ["next_h", "scores"]


def test_text_with_the_line_ends_of_windows(tmp_path):
    model, inputs, wanted, flags = prepared("waifu2x-text", tmp_path)
    text = model.read_bytes().replace(b"two\nlines", b"two lines").replace(b"\n\n \0", b"\nabc")
    model.write_bytes(text.replace(b"\n", b"\r\n"))
    assert_close(run_nnferry(model, inputs, *flags), wanted)
