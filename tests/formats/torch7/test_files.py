"""Checkpoints, names, and files that are refused."""

import struct

import numpy as np
import pytest

from support.caffe_models import noise
from support.measure import assert_close
from support.program import refusal, report, run_nnferry
from support.torch7_models import Module, counted, serialized, write_model

X, W, B = noise(2, 3), noise(4, 3), noise(4)
Y = X @ W.T + B
SHAPE = "--shape=2,3"


def linear(**fields):
    return Module("nn.Linear", **{"weight": W, "bias": B} | fields)


def chain(*modules, **fields):
    return Module("nn.Sequential", *modules, **fields)


def refused(folder, value, *flags):
    return refusal(write_model(folder, value), folder / "result.onnx", *flags or [SHAPE])


def results(folder, value, *flags):
    return run_nnferry(write_model(folder, value), {"input_0": X}, SHAPE, *flags)


def instance(number, version, name):
    return struct.pack("<ii", 4, number) + counted(version) + (counted(name) if name else b"")


def test_it_is_known_by_its_content(tmp_path):
    model = write_model(tmp_path, linear()).rename(tmp_path / "download")
    assert report("inspect", model, SHAPE)["outputs"][0]["name"] == "output"


def test_the_shape_is_asked_for(tmp_path):
    assert "--shape input_0=" in refused(tmp_path, linear(), "--no-verify")


def test_modules_go_by_their_names_or_places(tmp_path):
    model = chain(chain(linear(name="fc"), Module("nn.Abs")), Module("nn.Sqrt"), Module("nn.Odd"))
    assert "nn.Odd" in refused(tmp_path, model)
    got = results(tmp_path, model, "--output=fc", "--output=1.2", "--output=1", "--output=2")
    assert_close(got, {"fc": Y, "1.2": abs(Y), "1": abs(Y), "2": abs(Y) ** 0.5})
    for flags in (["--shape=fc=2,4"], ["--shape=input_0=2,3"]):
        got = run_nnferry(tmp_path / "m.t7", {"fc": Y}, "--input=fc", "--output=1", *flags)
        assert_close(got, {"1": abs(Y)})


def test_one_of_several_outputs(tmp_path):
    model = Module("nn.ConcatTable", Module("nn.Abs"), linear())
    assert list(results(tmp_path, model)) == ["output_0", "output_1"]
    assert_close(results(tmp_path, model, "--output=output_1"), {"output_1": Y})


def test_a_table_of_inputs_that_only_the_shapes_show(tmp_path):
    model = write_model(tmp_path, chain(Module("nn.CSubTable")))
    assert "give --shape for input_0, input_1" in refusal(model, tmp_path / "m.onnx", SHAPE)
    inputs = {"input_0": X, "input_1": X * 3}
    got = run_nnferry(model, inputs, "--shape=input_0=2,3", "--shape=input_1=2,3")
    assert_close(got, [X * -2])


def test_a_checkpoint_with_several_modules(tmp_path):
    checkpoint = {"nets": [Module("nn.Abs"), linear()], "best": Module("nn.Exp")}
    assert "--module: best, nets.1, nets.2" in refused(tmp_path, checkpoint)
    assert_close(results(tmp_path, checkpoint, "--module=nets.2"), [Y])


@pytest.mark.parametrize(
    ("version", "name", "header"),
    [
        ("V 3", "nn.DataParallelTable", [[1, 2]]),
        ("V 1", "nn.DataParallelTable", []),
        ("V 1", "nn.GPU", [["torch.CudaTensor", 1]]),
        ("nn.Sequential", "", []),
    ],
)
def test_other_headings_of_an_object(version, name, header, tmp_path):
    ids = {0: None}
    parts = [serialized(part, ids) for part in (*header, {"modules": [linear()]})]
    assert_close(results(tmp_path, instance(1, version, name) + b"".join(parts)), [Y])


def test_a_class_is_defined(tmp_path):
    pair = Module("nn.ConcatTable", Module("nn.Identity"), Module("nn.Abs"))
    own = Module("own.Mix", share=0.25, gain=X[0], gradGain=X[1], train=False)
    (tmp_path / "mix.nnf").write_text(
        "nnf 1 input a: float32 input b: float32 input share: float32 input gain: float32 "
        "p = Multiply(a, share) q = Multiply(b, gain) output p output q"
    )
    model = chain(pair, own, Module("nn.CAddTable"))
    got = results(tmp_path, model, f"--define=own.Mix={tmp_path / 'mix.nnf'}")
    assert_close(got, [X / 4 + abs(X) * X[0]])


def test_a_broken_tensor_matters_only_if_it_is_needed(tmp_path):
    def broken(*layout):
        view = struct.pack("<i5q", 2, *layout)
        return (
            instance(99, "V 1", "torch.FloatTensor")
            + view
            + serialized(W.data, dict.fromkeys(range(99)))
        )

    assert_close(results(tmp_path, linear(weight=broken(4, 3, 3, 1, 1))), [Y])
    for layout in [(4, 3, 3, 1, 2), (4, 3, 3, 1, 0), (4, 3, -3, 1, 10), (4000, 3, 0, 1, 1)]:
        assert_close(results(tmp_path, linear(output=broken(*layout))), [Y])
        assert "larger than its storage" in refused(tmp_path, linear(weight=broken(*layout)))


def containing_itself():
    model = chain(Module("nn.Abs"))
    model["modules"].append(model)
    return model


def doubling(container, inner):
    for _ in range(60):
        inner = container(inner)
    return inner


def twice(*modules):
    return Module("nn.ConcatTable", *modules, *modules)


FUNCTION = struct.pack("<ii", 8, 99) + counted("code") + struct.pack("<i", 0)
RELU = Module("nn.ReLU", inplace=True)
FLAT = Module("nn.Collapse", nInputDim=2)
REFUSED = {
    "holds data, but no module": {"weight": W},
    "contains itself": containing_itself(),
    "unfolds to too many": doubling(lambda inner: chain(inner, inner), Module("nn.Identity")),
    "too many modules": chain(*[twice(Module("nn.Identity"))] * 60),
    "should be a module": chain(3),
    "Lua code of its own": linear(updateOutput=FUNCTION),
    "no tensor 'weight'": linear(weight=False),
    "at random even at inference": Module("nn.Dropout", stochastic_inference=True),
    "maskzero": Module("nn.SeqLSTM", maskzero=True),
    "has been overwritten": Module("nn.ConcatTable", FLAT, RELU),
    "is used twice": twice(linear()),
    "its dimension, 3, doesn't fit": Module("nn.Sum", dimension=3),
    "its pool doesn't come before it": chain(
        Module("nn.Unsqueeze", pos=1), Module("nn.SpatialMaxUnpooling", pooling=RELU)
    ),
    "its last window holds nothing": chain(
        Module("nn.Unsqueeze", pos=1),
        Module("nn.SpatialMaxPooling", kW=1, kH=1, dW=3, dH=1, ceil_mode=True),
    ),
    "holds a tds.Hash": {"vocabulary": Module("tds.Hash")},
    "saves itself in a way of its own": instance(1, "V 1", "own.Class") + serialized(2),
    "cut short": serialized(linear())[:-5],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause, tmp_path):
    assert cause in refused(tmp_path, REFUSED[cause])


def test_deep_nesting_needs_no_deep_stack(tmp_path):
    levels = [struct.pack("<iii", 3, 100 + i, 1) + serialized(1) for i in range(200_000)]
    model = linear(history=b"".join(levels) + serialized(np.pi))
    assert_close(results(tmp_path, model), [Y])
