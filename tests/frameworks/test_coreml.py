"""Core ML, judged by coremltools and PyTorch. Apple's runtime joins in on macOS."""

import sys

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil.frontend.milproto.load import load as load_program
from coremltools.models.neural_network.quantization_utils import _quantize_spec_weights
from coremltools.optimize import coreml as optimize
from torch import nn
from torch.nn import functional

from support.measure import assert_close
from support.onnx_writer_cases import CASES
from support.program import convert, run_nnferry
from support.runtimes import run_onnx

LINEAR, TABLE = "_linear_quantization", "_lookup_table_quantization_linear"
WRITTEN = ["unary", "movement", "reductions", "norms", "products", "convolutions"]
WRITTEN += ["pools", "resizes", "attention"]


class Layers(nn.Module):
    """What the older format holds too."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2)
        self.up = nn.ConvTranspose2d(4, 6, (3, 2), (2, 1), (1, 0), groups=2)
        self.norm = nn.BatchNorm2d(4)
        self.instance = nn.InstanceNorm2d(4, affine=True)
        self.prelu = nn.PReLU(4)
        self.linear = nn.Linear(8, 5)
        for tensor in [*self.parameters(), self.norm.running_mean]:
            nn.init.normal_(tensor)
        nn.init.uniform_(self.norm.running_var, 0.5, 2)

    def forward(self, x):
        layers = [self.conv, self.up, self.norm, self.instance, self.prelu, self.linear]
        layers += [torch.tanh, torch.sigmoid, torch.relu, torch.exp, torch.abs]
        layers += [functional.elu, functional.leaky_relu, functional.softsign]
        return (
            *[layer(x) for layer in layers],
            functional.max_pool2d(x, (3, 2), 2, (1, 0)),
            functional.max_pool2d(x, 3, 2, ceil_mode=True),
            functional.avg_pool2d(x, 3, (1, 2), 1),
            functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            functional.pad(x, (1, 2, 3, 0), "reflect"),
            functional.pad(x, (1, 2, 0, 1), "replicate"),
            functional.pad(x, (1, 0, 2, 1), value=0.5),
            functional.interpolate(x, scale_factor=(2, 3)),
            functional.interpolate(x, scale_factor=(2, 3), mode="bilinear"),
            functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
            x @ x.tanh().transpose(2, 3),
            torch.cat([x, x * x + x], 1).permute(0, 2, 3, 1).reshape(6, -1).softmax(1),
        )


class Operators(Layers):
    def __init__(self):
        super().__init__()
        self.layer_norm = nn.LayerNorm([6, 8])
        for tensor in self.layer_norm.parameters():
            nn.init.normal_(tensor)

    def forward(self, x):
        y, small, positive = x.flip(3), x.tanh() * 0.9, x.abs() + 0.5
        values, positions = x.topk(3, 2)
        unary = [torch.sign, torch.floor, torch.ceil, torch.round, torch.sin, torch.cos]
        unary += [torch.atan, torch.sinh, torch.cosh, torch.erf, functional.relu6]
        unary += [functional.silu, functional.softplus, functional.gelu, functional.hardsigmoid]
        binary = [torch.sub, torch.minimum, torch.maximum]
        tests = [torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge]
        logic = [torch.logical_and, torch.logical_or, torch.logical_xor]
        reductions = [torch.sum, torch.mean, torch.amax, torch.amin, torch.logsumexp]
        return (
            *super().forward(x),
            *[function(x) for function in unary],
            *[function(small) for function in (torch.tan, torch.asin, torch.acos)],
            *[function(positive) for function in (torch.sqrt, torch.rsqrt, torch.log)],
            *[function(x, y) for function in binary],
            *[function(x.round(), y.round()).float() for function in tests],
            *[function(x > 0, torch.logical_not(y > 0)).float() for function in logic],
            *[function(x, (1, 3)) for function in reductions],
            x / positive,
            positive**y,
            torch.div(x, positive, rounding_mode="floor"),
            functional.gelu(x, approximate="tanh"),
            torch.where(x > y, x, positive).clamp(-0.3, 0.8),
            self.layer_norm(x),
            x[0, 1:, ::2, -5:-1].unsqueeze(1).repeat(2, 3, 1, 1),
            functional.pixel_shuffle(x, 2),
            values,
            x.gather(2, positions),
            x.index_select(3, torch.tensor([5, 0, 2])),
            x.argmax(2),
            x.argmin(3, keepdim=True),
            x.cumsum(2),
            torch.linalg.vector_norm(x, dim=2),
        )


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.LSTM(8, 5, bidirectional=True, batch_first=True)
        self.second = nn.LSTM(10, 3)

    def forward(self, x):
        y, (h, c) = self.first(x[0])
        return self.second(y)[0], h, c


def converted(module, path, x, **options):
    """Has coremltools convert a module, and returns PyTorch's outputs."""
    with torch.no_grad():
        wanted = module.eval()(x)
        traced = torch.jit.trace(module, x, check_trace=False)
    options.setdefault("inputs", [ct.TensorType("x", x.shape)])
    if path.suffix == ".mlmodel":
        options["convert_to"] = "neuralnetwork"
    else:
        options.setdefault("compute_precision", ct.precision.FLOAT32)
        options["minimum_deployment_target"] = ct.target.iOS16
    ct.convert(traced, skip_model_load=True, **options).save(str(path))
    return [y.numpy() for y in (wanted if isinstance(wanted, tuple) else [wanted])]


def assert_reads(path, x, wanted, tolerance=1e-4):
    got = run_nnferry(path, {"x": x.numpy()})
    for (name, ours), theirs in zip(got.items(), wanted, strict=True):
        assert_close(ours.astype(theirs.dtype), theirs, tolerance, name)


def assert_type_checks(path):
    """coremltools infers every type anew, and must find those that the package declares."""
    model = ct.models.MLModel(str(path), skip_model_load=True)
    spec = model.get_spec()
    program = load_program(spec, spec.specificationVersion, model.weights_dir)
    program.validate()
    operations = program.functions["main"].operations
    inferred = {result.name: result for each in operations for result in each.outputs}
    for operation in spec.mlProgram.functions["main"].block_specializations["CoreML6"].operations:
        for result in operation.outputs:
            declared = result.type.tensorType.dimensions
            for ours, theirs in zip(declared, inferred[result.name].shape, strict=True):
                if ours.HasField("constant") and isinstance(theirs, int | np.integer):
                    assert ours.constant.size == theirs, result.name


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(1, 4, 6, 8)


@pytest.mark.parametrize("module", [Operators, Recurrent])
def test_program_from_pytorch_and_back(tmp_path, x, module):
    wanted = converted(module(), tmp_path / "theirs.mlpackage", x)
    assert_reads(tmp_path / "theirs.mlpackage", x, wanted)
    ours = convert(tmp_path / "theirs.mlpackage", tmp_path / "ours.mlpackage")
    assert_type_checks(ours)
    assert_reads(ours, x, wanted)


def test_network_from_pytorch(tmp_path, x):
    assert_reads(tmp_path / "m.mlmodel", x, converted(Layers(), tmp_path / "m.mlmodel", x))


def test_program_with_int8_weights(tmp_path, x):
    wanted = converted(Layers().conv, tmp_path / "m.mlpackage", x)
    model = ct.models.MLModel(str(tmp_path / "m.mlpackage"), skip_model_load=True)
    settings = optimize.OpLinearQuantizerConfig(mode="linear", weight_threshold=1)
    model = optimize.linear_quantize_weights(model, optimize.OptimizationConfig(settings))
    model.save(str(tmp_path / "int8.mlpackage"))
    assert_reads(tmp_path / "int8.mlpackage", x, wanted, 3e-2)


def test_half_precision_program(tmp_path, x):
    path = tmp_path / "m.mlpackage"
    assert_reads(path, x, converted(Layers().conv, path, x, compute_precision=None), 2e-3)


@pytest.mark.parametrize(("bits", "mode"), [(8, LINEAR), (7, TABLE), (16, LINEAR)])
def test_quantized_network(tmp_path, x, bits, mode):
    path = tmp_path / "m.mlmodel"
    wanted = converted(Layers().conv, path, x)
    spec = _quantize_spec_weights(ct.utils.load_spec(str(path)), bits, mode)
    path.write_bytes(spec.SerializeToString())
    assert_reads(path, x, wanted, 3e-2)


@pytest.mark.parametrize("ending", ["mlmodel", "mlpackage"])
def test_image_classifier(tmp_path, ending):
    torch.manual_seed(0)
    pixels, bias = torch.randint(0, 256, (3, 5, 7), dtype=torch.uint8), [-1.0, 0.5, 0.25]
    x = (pixels / 128 + torch.tensor(bias).reshape(3, 1, 1))[None]
    path = tmp_path / f"m.{ending}"
    (wanted,) = converted(
        nn.Sequential(nn.Flatten(), nn.Linear(105, 4), nn.Softmax(1)),
        path,
        x,
        inputs=[ct.ImageType("x", x.shape, scale=1 / 128, bias=bias)],
        classifier_config=ct.ClassifierConfig(["ant", "bee", "cat", "dog"]),
    )
    got = run_nnferry(path, {"x": pixels.numpy()})
    assert got.pop("classLabel").tolist() == [wanted.argmax()]
    assert_close(got.popitem()[1].ravel(), wanted.ravel())
    assert b'["ant", "bee", "cat", "dog"]' in convert(path, tmp_path / "m.onnx").read_bytes()


def test_written_classifier_is_as_coremltools_writes_it(tmp_path, x):
    x, labels, bias = x[:, :3], ["ant", "bee"], [-1.0, 0.5, 0.25]
    module = nn.Sequential(nn.Flatten(), nn.Linear(144, 2))
    image = ct.ImageType("x", x.shape, scale=0.5, bias=bias, color_layout="BGR")
    theirs, plain, ours = (tmp_path / f"{name}.mlpackage" for name in ("theirs", "plain", "ours"))
    converted(module, theirs, x, inputs=[image], classifier_config=ct.ClassifierConfig(labels))
    wanted = converted(module, plain, x)
    (tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfant\r\nbee\r\n")
    flags = ["--image", "x", "--image-scale", 0.5, "--image-bias=-1,0.5,0.25", "--image-bgr"]
    assert_type_checks(convert(plain, tmp_path / "image.mlpackage", *flags))
    assert_reads(convert(plain, ours, *flags, "--labels", tmp_path / "labels.txt"), x, wanted)

    def essentials(path):
        spec = ct.utils.load_spec(str(path))
        block = spec.mlProgram.functions["main"].block_specializations["CoreML6"]
        (classify,) = [each for each in block.operations if each.type == "classify"]
        features = [*spec.description.input, *spec.description.output[-2:]]
        return features, list(classify.outputs), classify.inputs["classes"]

    assert essentials(ours) == essentials(theirs)


@pytest.mark.parametrize("name", WRITTEN)
def test_written_package_type_checks(tmp_path, name):
    feeds = CASES[name].save(tmp_path / "m.onnx")
    package = convert(tmp_path / "m.onnx", tmp_path / "m.mlpackage")
    assert_type_checks(package)
    assert_close(run_nnferry(package, feeds), run_onnx(tmp_path / "m.onnx", feeds))


@pytest.mark.skipif(sys.platform != "darwin", reason="Core ML predicts only on macOS")
def test_in_apples_runtime(tmp_path, x):
    wanted = converted(Operators(), tmp_path / "theirs.mlpackage", x)
    ours = convert(tmp_path / "theirs.mlpackage", tmp_path / "ours.mlpackage")
    model = ct.models.MLModel(str(ours), compute_units=ct.ComputeUnit.CPU_ONLY)
    got = model.predict({"x": x.numpy()})
    for feature, theirs in zip(model.get_spec().description.output, wanted, strict=True):
        assert_close(got[feature.name].astype(theirs.dtype), theirs, name=feature.name)
