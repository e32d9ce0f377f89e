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


def test_one_tensor_as_two_examples(tmp_path):
    module, twice = nn.Bilinear(3, 3, 2), torch.randn(4, 3)
    result = nnferry.convert(module, (twice, twice), tmp_path / "m.onnx")
    a, b = torch.randn(2, 4, 3)
    assert_same(result, module(a, b), a, b)


def test_padding_masks_of_an_encoder(tmp_path):
    module = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    example = {"src": torch.randn(1, 5, 8), "src_key_padding_mask": torch.arange(5)[None] > 2}
    result = nnferry.convert(module, example, tmp_path / "m.onnx")
    assert result.module_verification.status == "passed"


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


class Traitor(nn.Module):
    """Its export is not what it computes."""

    def forward(self, x):
        return x + 1 if torch.compiler.is_exporting() else x + 2


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, x):
        self.total.add_(x)
        return self.total * 2


def test_a_module_is_compared_with_its_export(tmp_path):
    with pytest.raises(nnferry.MismatchError, match="differs from the Traitor itself"):
        nnferry.convert(Traitor(), torch.randn(3), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
    module = Counter()
    result = nnferry.convert(module, torch.randn(3), tmp_path / "m.onnx")
    assert result.module_verification.status == "passed"
    assert module.total.tolist() == [1, 1, 1]


def test_a_file_is_verified_against_a_module(tmp_path):
    module, x = nn.Conv2d(3, 4, 2), torch.randn(1, 3, 6, 5)
    file = nnferry.convert(module, x, tmp_path / "m.tflite", io_layout="nhwc").file
    assert nnferry.verify(module, file, x).status == "passed"
    wanted = module(x).permute(0, 2, 3, 1)
    assert nnferry.verify(file, data=x.permute(0, 2, 3, 1), expect=wanted).status == "passed"
    with pytest.raises(nnferry.MismatchError):
        nnferry.verify(file, nn.Conv2d(3, 4, 2), x)


def test_calibration_takes_any_batches(tmp_path):
    images = torch.randn(10, 3, 6, 5)
    source = nnferry.convert(nn.Conv2d(3, 4, 2), images[:1], tmp_path / "m.onnx").file
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(images, torch.arange(10)), 4
    )
    forms = [
        images,
        loader,
        list(images.split(3)),
        iter(images),
        lambda: ([image[None].numpy()] for image in images),
        [{"input": batch, "label": 0} for batch in images.split(5)],
        loader.dataset,
        [(tuple(batch), ({"label": 0},) * 5) for batch in images.split(5)],
    ]
    files = set()
    for form in forms:
        result = nnferry.convert(source, tmp_path / "q.tflite", quantize="int8", calibrate=form)
        assert result.json["quantization"]["samples"] == 10
        files.add(result.file.read_bytes())
    assert len(files) == 1
    with pytest.raises(nnferry.UsageError, match="differ in shape"):
        nnferry.convert(source, tmp_path / "q.tflite", calibrate=iter([images, images[..., 1:]]))
