"""Live PyTorch modules, their runtime and a plugin's operator, through the Python package."""

import pytest
import torch
from torch import nn

from support.measure import assert_close
from support.package import nnferry
from support.plugins import PROBE, compile_plugin
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks


def assert_same(result, wanted, *inputs):
    feeds = {t.name: x.detach().numpy() for t, x in zip(result.inputs, inputs, strict=True)}
    assert result.verification.status == "passed"
    assert_close(run_file(result.file, feeds), [wanted.detach().numpy()])


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(5, 3)

    def forward(self, a, b, scale=1.0):
        return self.dense(a) * scale - b


def test_a_module_is_evaluated_and_keeps_its_modes(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, (3, 2)), nn.BatchNorm2d(4), nn.Dropout())
    x = torch.randn(2, 3, 6, 5, requires_grad=True)
    module(x)
    module[0].eval()
    result = nnferry.convert(module, x, tmp_path / "m.tflite")
    assert [part.training for part in module] == [False, True, True]
    assert_same(result, module.eval()(x), x)


def test_keywords_and_free_sizes(tmp_path):
    module, batch = Pair(), {0: torch.export.Dim("batch")}
    example = {"a": torch.randn(2, 5), "b": torch.randn(2, 3), "scale": 3.0}
    shapes = {"a": batch, "b": batch, "scale": None}
    result = nnferry.convert(module, example, tmp_path / "m.onnx", dynamic_shapes=shapes)
    a, b = torch.randn(7, 5), torch.randn(7, 3)
    assert_same(result, module(a, b, 3.0), a, b)


def test_an_exported_program_and_its_runtime(tmp_path):
    module, example = Pair(), (torch.randn(2, 5), torch.randn(2, 3))
    with pytest.raises(nnferry.UsageError, match="example inputs"):
        nnferry.convert(module, tmp_path / "m.onnx")
    program = torch.export.export(module, example)
    result = nnferry.convert(program, tmp_path / "m.onnx")
    assert_same(result, module(*example), *example)
    torch.export.save(program, tmp_path / "m.pt2")
    checks = nnferry.verify(tmp_path / "m.pt2", result.file, runtimes=True).runtimes
    found = [(check.runtime, check.status) for check in checks]
    assert found == [("PyTorch", "passed"), ("ONNX Runtime", "passed")]


@torch.library.custom_op("test::gain", mutates_args=())
def gain(x: torch.Tensor, w: torch.Tensor, gain: float) -> torch.Tensor:
    return x * w * gain


@gain.register_fake
def _(x, w, gain):
    return torch.empty_like(x)


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(4))

    def forward(self, x):
        return gain(x, self.w, 2.5)


def test_a_plugin_adds_an_operator(tmp_path):
    module, x = Gain(), torch.randn(2, 3, 4)
    with pytest.raises(nnferry.ModelError, match="test.gain"):
        nnferry.convert(module, x, tmp_path / "m.onnx")
    plugin = compile_plugin(PROBE, tmp_path)
    assert_same(nnferry.convert(module, x, tmp_path / "m.onnx", plugins=[plugin]), module(x), x)
