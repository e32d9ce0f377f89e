"""The quantized modules of torch.ao, against PyTorch's integer kernels."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn.quantized import FloatFunctional

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.pytorch_programs import layer, random_tensor
from support.runtimes import run_file
from support.torchscript_modules import loaded, results_of, saved

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

X = random_tensor(2, 4, 7, 10)


class Static(nn.Module):
    """Each result is one operator away from the input, so that no rounding is passed on."""

    def __init__(self):
        super().__init__()
        self.quantize, self.dequantize = quantization.QuantStub(), quantization.DeQuantStub()
        self.fused = nn.Sequential(nn.Conv2d(4, 6, 3, 2, 1), nn.BatchNorm2d(6), nn.ReLU())
        self.layers = nn.ModuleList(
            [
                *(nn.Conv2d(4, 4, (1, 3), dilation=2, groups=4), nn.Linear(10, 3)),
                *(nn.BatchNorm2d(4), nn.LayerNorm(10), nn.GroupNorm(2, 4), nn.LeakyReLU(0.2)),
                *(nn.Hardswish(), nn.Hardsigmoid(), nn.Sigmoid(), nn.Tanh(), nn.ReLU6(), nn.ELU()),
                *(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Upsample(scale_factor=2.0)),
            ]
        )
        self.line, self.transposed = nn.Conv1d(7, 3, 3, 2, 1), nn.ConvTranspose2d(4, 3, 3, 2, 1, 1)
        self.sum, self.product, self.joined = (FloatFunctional() for _ in range(3))

    def forward(self, x):
        x = self.quantize(x)
        y = x.flip(3)
        results = [self.fused(x), self.line(x[0]), self.transposed(x), self.sum.add_relu(x, y)]
        results += [self.product.mul(x, y), self.joined.cat([x, y], 1)]
        return results + [each(x) for each in self.layers]


class Dequantized(nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, x):
        return [y.dequantize() for y in self.module(x)]


@pytest.mark.parametrize("form", ["traced", "scripted", "frozen"])
def test_static_quantization_is_within_one_level(tmp_path, form):
    module = layer(Static())
    module.qconfig = quantization.get_default_qconfig("x86")
    module.transposed.qconfig = quantization.default_qconfig
    quantization.fuse_modules(module, ["fused.0", "fused.1", "fused.2"], inplace=True)
    quantization.prepare(module, inplace=True)(X)
    quantization.convert(module, inplace=True)
    norm = module.layers[2]  # whose scripted code takes only scalars
    norm.scale, norm.zero_point = norm.scale[0], norm.zero_point[0]
    levels = [y.q_scale() for y in module(X)]
    module = Dequantized(module).eval()
    module = torch.jit.freeze(torch.jit.script(module)) if form == "frozen" else module
    source, flags = saved(module, tmp_path / "m.pt", *[X][: form == "traced"]), ["--shape=2,4,7,10"]
    wanted, given = results_of(loaded(source), X), {"x": X.numpy()}
    result = convert(source, tmp_path / "m.tflite", *flags)
    for got in (run_nnferry(source, given, *flags), run_file(result, given)):
        for ours, theirs, level in zip(got.values(), wanted, levels, strict=True):
            gaps = np.abs(ours - theirs) / level
            assert gaps.max() < 1.001
            assert gaps.mean() < 0.15


class Dynamic(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.gru = nn.Linear(10, 3), nn.GRU(10, 4)
        self.lstm = nn.LSTM(10, 4, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.fc(x), self.lstm(x), self.gru(x)


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamic_quantization(tmp_path, dtype):
    x = random_tensor(2, 3, 10)
    source = saved(
        quantization.quantize_dynamic(layer(Dynamic()), dtype=dtype), tmp_path / "m.pt", x
    )
    got = run_nnferry(source, {"x": x.numpy()})
    assert_close(list(got.values()), results_of(loaded(source), x))
