"""Layers are called after their modules, and flags take those names and the export's."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from support.measure import assert_close
from support.program import convert, report, run_nnferry

pytestmark = pytest.mark.frameworks


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(40, 40), nn.Tanh()

    def forward(self, x):
        return self.act(x + self.act(self.fc(x)))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.Sequential(Block(), Block()), nn.Linear(40, 30)

    def forward(self, x):
        return self.head(self.blocks(x)).exp()


torch.manual_seed(0)
MODEL, X = Model().eval().requires_grad_(False), torch.randn(2, 40)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "m.pt2"
    torch.export.save(torch.export.export(MODEL, (X,)), path)
    return path


def test_tensors_have_the_paths_of_their_modules(source, tmp_path):
    nodes = onnx.load(convert(source, tmp_path / "m.onnx")).graph.node
    block = ["fc", "act", "add", "act_1"]
    paths = [f"blocks.{i}.{name}" for i in range(2) for name in block]
    assert [node.output[0] for node in nodes] == [*paths, "head", "output"]


@pytest.mark.parametrize("name", ["blocks.0", "blocks.0.act_1", "tanh_1"])
def test_cuts(source, name):
    middle = MODEL.blocks[0](X).numpy()
    assert_close(run_nnferry(source, {"x": X.numpy()}, "--output", name), {name: middle})
    for flags in ([], ["--shape", "2,40"]):
        got = run_nnferry(source, {name: middle}, "--input", name, *flags)
        assert_close(got, {"output": MODEL(X).numpy()})


@pytest.mark.parametrize(
    ("name", "narrowed"), [("head", 2), ("blocks.1.fc", 2), ("linear_1", 2), ("blocks", 1)]
)
def test_layers_that_stay_float(source, tmp_path, name, narrowed):
    result = tmp_path / "m.onnx"
    report("convert", source, "-o", result, "--quantize", "fp16", "--keep-float", name)
    weights = map(onnx.numpy_helper.to_array, onnx.load(result).graph.initializer)
    assert sum(each.ndim == 2 and each.dtype == np.float16 for each in weights) == narrowed
