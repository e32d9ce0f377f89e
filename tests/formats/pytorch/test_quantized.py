"""torchao's weights, and PyTorch's dynamic and fake quantization, against PyTorch."""

import pytest
import torch
from torch import nn
from torchao import quantization
from torchao.quantization.granularity import PerAxis, PerGroup

from support.measure import assert_close
from support.program import convert
from support.pytorch_programs import (
    as_module,
    assert_matches,
    export,
    layer,
    random_tensor,
    reference,
)
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks
ASYMMETRIC = quantization.MappingType.ASYMMETRIC
WEIGHT_COUNT = 128 * 256 + 256 * 64
CONFIGS = {
    "int8": quantization.Int8WeightOnlyConfig(),
    "int8 by rows": quantization.IntxWeightOnlyConfig(torch.int8, PerAxis(0)),
    "int4 by blocks": quantization.IntxWeightOnlyConfig(torch.int4, PerGroup(32)),
    "int4 by rows": quantization.IntxWeightOnlyConfig(torch.int4, PerAxis(0)),
    "int4 with zero points": quantization.IntxWeightOnlyConfig(
        torch.int4, PerGroup(64), ASYMMETRIC
    ),
    "int2": quantization.IntxWeightOnlyConfig(torch.int2, PerGroup(32)),
    "dynamic int8": quantization.Int8DynamicActivationInt8WeightConfig(),
    "dynamic int4": quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)),
}


@pytest.mark.parametrize("batch", [(3,), (2, 3)])
@pytest.mark.parametrize("name", CONFIGS)
def test_torchao(name, batch, tmp_path):
    network = layer(nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 64, False)), "x")
    quantization.quantize_(network, CONFIGS[name])
    module, inputs = as_module({"y": network}), {"x": random_tensor(*batch, 128)}
    source, (given, wanted) = export(module, inputs, tmp_path / "m.pt2"), reference(module, inputs)
    for ending in ("onnx", "tflite"):
        path = convert(source, tmp_path / f"m.{ending}")
        # Where activations are rounded, one that lies on a tie may go either way.
        assert_close(run_file(path, given), wanted, 2e-3 if "dynamic" in name else 1e-4)
        assert path.stat().st_size < 1.4 * WEIGHT_COUNT


def test_fake_quantization(tmp_path):
    scales, points = torch.tensor([0.1, 0.02, 0.3]), torch.tensor([0, 3, -2], dtype=torch.int32)
    module = as_module(
        {
            "bytes": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.01, 100, 0, 255),
            "few levels": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.3, 1, -4, 3),
            "wide": lambda x: torch.fake_quantize_per_tensor_affine(
                x, scales[1], points[1], -1000, 1000
            ),
            "channels": lambda x: torch.fake_quantize_per_channel_affine(
                x, scales, points, 1, -8, 7
            ),
        }
    )
    inputs = {"x": random_tensor(5, 3, 4)}
    assert_matches(export(module, inputs, tmp_path / "m.pt2"), [reference(module, inputs)])


def test_ties_go_to_even_with_a_scale_for_each_channel(tmp_path):
    scales, points = torch.tensor([0.25, 0.5]), torch.zeros(2, dtype=torch.int32)
    module = as_module(
        {"y": lambda x: torch.fake_quantize_per_channel_affine(x, scales, points, 1, -128, 127)}
    )
    inputs = {"x": torch.arange(-41, 41).reshape(2, 41).T.contiguous() / 8}
    assert_matches(export(module, inputs, tmp_path / "m.pt2"), [reference(module, inputs)])
