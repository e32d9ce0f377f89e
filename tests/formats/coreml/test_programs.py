"""ML Programs, judged by coremltools and PyTorch. Apple's runtime joins in on macOS."""

import re
import sys
from functools import cache

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from coremltools.optimize import coreml as optimize
from onnx import TensorProto
from torch import nn

from support import coreml_cases as cases
from support.coreml_cases import assert_reads, converted
from support.coreml_packages import assert_type_checks, operation_names, operations_of
from support.corpus import model_of, reference
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.onnx_writer_cases import CASES, subgraph
from support.program import ROOT, convert, run_nnferry
from support.runtimes import assert_converts, run_onnx

pytestmark = pytest.mark.frameworks

IOS17 = {"minimum_deployment_target": ct.target.iOS17}
FREE = {"inputs": [ct.TensorType("x", (1, 4, 6, ct.RangeDim(1, 32)))]}
THEIRS = {
    "operators": lambda *given: converted(cases.Operators(), *given),
    "indexing": lambda *given: converted(cases.Indexing(), *given),
    "free sizes": lambda *given: converted(cases.FreeSizes(), *given, **FREE),
    "lstm": lambda *given: converted(cases.Recurrent(), *given),
    "gru and rnn": lambda *given: converted(cases.Gated(), *given),
    "branches": lambda *given: converted(torch.jit.script(cases.Branches()), *given),
    "detection": lambda *given: converted(cases.Detection(), *given),
    "detection for iOS 17": lambda *given: converted(cases.Detection(), *given, **IOS17),
    "quantized": lambda *given: converted(cases.Quantized(), *given, **IOS17),
    "others": cases.converted_program,
}


@pytest.fixture
def x():
    return cases.sample()


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """Gives a package that coremltools converted, and PyTorch's outputs for the sample."""

    @cache
    def make(name):
        path = tmp_path_factory.mktemp("theirs") / "m.mlpackage"
        return path, THEIRS[name](path, cases.sample())

    return make


@pytest.mark.parametrize("name", THEIRS)
def test_program_from_pytorch_and_back(tmp_path, theirs, x, name):
    path, wanted = theirs(name)
    assert_reads(path, x, wanted)
    ours = convert(path, tmp_path / "ours.mlpackage")
    assert_type_checks(ours)
    assert_reads(ours, x, wanted)


def test_every_written_operation_is_read_from_one_of_their_packages(theirs):
    folder = ROOT / "src/formats/coreml"
    source = "".join(file.read_text() for file in folder.glob("write/*.c"))
    written = set(re.findall(r'"(\w+)"', source)) & set(SSAOpRegistry.core_ops)
    assert {"conv", "while_loop", "constexpr_cast", "reduce_argmin"} <= written
    # By test_image_classifier, in test_state.py, and among the compressed weights below.
    read = {"classify", "read_state", "constexpr_blockwise_shift_scale"}
    read = read.union(*(operation_names(theirs(name)[0]) for name in THEIRS))
    assert sorted(written - read) == []


def test_half_precision_program(tmp_path, x):
    path = tmp_path / "m.mlpackage"
    assert_reads(path, x, converted(cases.Layers().conv, path, x, compute_precision=None), 2e-3)


SMALL = {"weight_threshold": 1}
BLOCKS = {"dtype": "int4", "granularity": "per_block", "block_size": 4}
GROUPS = {"granularity": "per_grouped_channel", "group_size": 3}
QUANTIZE = optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig
PALETTIZE = optimize.palettize_weights, optimize.OpPalettizerConfig
PRUNE = optimize.prune_weights, optimize.OpMagnitudePrunerConfig


@pytest.mark.parametrize(
    ("target", "method", "settings"),
    [
        ("iOS16", QUANTIZE, {"mode": "linear"}),
        ("iOS16", PALETTIZE, {"mode": "uniform", "nbits": 6}),
        ("iOS16", PRUNE, {"target_sparsity": 0.6}),
        ("iOS18", QUANTIZE, {"mode": "linear", **BLOCKS}),
        ("iOS18", QUANTIZE, {"dtype": "int4"}),
        ("iOS18", PALETTIZE, {"mode": "uniform", "nbits": 3, **GROUPS}),
        ("iOS18", PRUNE, {"target_sparsity": 0.6}),
    ],
)
def test_compressed_weights(tmp_path, x, target, method, settings):
    layer, path = nn.Linear(8, 6, bias=False), tmp_path / "m.mlpackage"
    converted(layer, path, x, minimum_deployment_target=ct.target[target])
    compress, config = method
    model = ct.models.MLModel(str(path), skip_model_load=True)
    model = compress(model, optimize.OptimizationConfig(config(**settings, **SMALL)))
    model.save(str(tmp_path / "small.mlpackage"))
    weights = optimize.get_weights_metadata(optimize.decompress_weights(model), 8).values()
    (matrix,) = [each.val for each in weights]
    assert not np.allclose(matrix, layer.weight.detach())
    assert_reads(tmp_path / "small.mlpackage", x, [x.numpy() @ matrix.T])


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


# Core ML has no bitwise operations, and no exact remainder of floats.
@pytest.mark.parametrize("name", [n for n in CASES if n not in ("bits", "float_remainder")])
def test_written_package_type_checks(tmp_path, name):
    feeds = CASES[name].save(tmp_path / "m.onnx")
    wanted = run_onnx(tmp_path / "m.onnx", feeds)
    flags = ["--narrow"] if name in ("binary", "free_sizes") else []  # they compute with int64
    package = convert(tmp_path / "m.onnx", tmp_path / "m.mlpackage", *flags)
    assert_type_checks(package)
    assert_close(run_nnferry(package, feeds), wanted)


def test_count_from_data_and_branches_of_different_sizes(tmp_path):
    graph = OnnxGraph()
    x, branches = graph.input(3, 7), {}
    for side, end in (("then_branch", 2), ("else_branch", 5)):
        start = len(graph.nodes)
        branches[side] = subgraph(graph, start, [], [graph.Slice(x, [0], [end], [1])])
    chosen = [graph.If(graph.input(value=np.array(flag)), **branches) for flag in (True, False)]
    best = graph.TopK(x, graph.input(value=np.array([4])), outputs=2)
    source = graph.save(tmp_path / "m.onnx", *chosen, *best)
    assert_type_checks(assert_converts(source, tmp_path / "m.mlpackage", graph.feeds))


@pytest.mark.parametrize("name", ["unary", "norms", "products", "convolutions", "recurrence"])
def test_half_precision_package(tmp_path, name):
    feeds = CASES[name].save(tmp_path / "m.onnx")
    package = convert(tmp_path / "m.onnx", tmp_path / "m.mlpackage", "--quantize", "fp16")
    assert_type_checks(package)
    assert_close(run_nnferry(package, feeds), run_onnx(tmp_path / "m.onnx", feeds), 1e-2)


@pytest.mark.parametrize(
    ("mode", "share", "version"), [("fp16", 0.55, 7), ("int8-weights", 0.35, 7), ("int8", 0.35, 8)]
)
def test_quantizing_shrinks_the_weights(tmp_path, mode, share, version):
    source = model_of("tflite/mlperf-resnet8-float")
    np.savez(tmp_path / "samples.npz", **reference("tflite/mlperf-resnet8-float")[0])
    flags = "--quantize", mode, "--calibrate", tmp_path / "samples.npz"
    plain = convert(source, tmp_path / "plain.mlpackage")
    small = convert(source, tmp_path / "small.mlpackage", *flags)
    assert_type_checks(small)
    assert ct.utils.load_spec(str(small)).specificationVersion == version
    weights = "Data/com.apple.CoreML/weights/weight.bin"
    assert (small / weights).stat().st_size < share * (plain / weights).stat().st_size
    layers = [each for each in operations_of(small) if each.type == "conv"]
    wanted = ct.proto.MIL_pb2.FLOAT16 if mode == "fp16" else ct.proto.MIL_pb2.FLOAT32
    assert {each.outputs[0].type.tensorType.dataType for each in layers} == {wanted}


@pytest.mark.parametrize(
    ("case", "version", "operations"),
    [
        ("tflite/mlperf-kws-int8", 8, {"quantize", "dequantize", "constexpr_affine_dequantize"}),
        ("tflite/mlperf-kws-hybrid", 7, {"constexpr_affine_dequantize"}),
        ("tflite/blazeface-fp16", 7, {"constexpr_cast"}),
        ("onnx/silero-vad", 7, {"cond", "lstm"}),
    ],
)
def test_real_model_needs_no_newer_system_than_it_must(tmp_path, case, version, operations):
    package = convert(model_of(case), tmp_path / "m.mlpackage")
    assert_type_checks(package)
    assert ct.utils.load_spec(str(package)).specificationVersion == version
    assert operations <= operation_names(package)


if sys.platform == "darwin":  # Core ML predicts nowhere else

    @pytest.mark.parametrize("name", THEIRS)
    def test_in_apples_runtime(tmp_path, theirs, x, name):
        path, wanted = theirs(name)
        ours = convert(path, tmp_path / "ours.mlpackage")
        model = ct.models.MLModel(str(ours), compute_units=ct.ComputeUnit.CPU_ONLY)
        got = model.predict({"x": x.numpy()})
        for feature, y in zip(model.get_spec().description.output, wanted, strict=True):
            assert_close(got[feature.name].astype(y.dtype), y, name=feature.name)


def test_default_sizes_agree_and_a_free_size_may_be_long(tmp_path):
    graph = OnnxGraph()
    a, b = (graph.input(*axes, value=np.ones((2, 2), np.float32)) for axes in ("mk", "kn"))
    package = convert(graph.save(tmp_path / "m.onnx", graph.MatMul(a, b)), tmp_path / "m.mlpackage")
    a, b = (x.type.multiArrayType for x in ct.utils.load_spec(str(package)).description.input)
    assert a.shape[1] == b.shape[0]
    assert a.shapeRange.sizeRanges[1].upperBound >= 480_000


def test_a_cast_to_bfloat16_rounds_as_pytorch_does(tmp_path):
    graph = OnnxGraph()
    ties = 1 + np.arange(64) / 256
    spread = graph.random.standard_normal(400) * 10.0 ** graph.random.integers(-20, 20, 400)
    x = torch.tensor(
        [*ties, *spread, 0, np.inf, torch.finfo(torch.bfloat16).min], dtype=torch.float32
    )
    y = graph.Cast(
        graph.Cast(graph.input(value=x.numpy()), to=TensorProto.BFLOAT16), to=TensorProto.FLOAT
    )
    package = convert(graph.save(tmp_path / "m.onnx", y), tmp_path / "m.mlpackage")
    assert_type_checks(package)
    assert_close(run_nnferry(package, graph.feeds), [x.bfloat16().float().numpy()], 0)


@pytest.mark.parametrize("largest", [0, 1])
def test_the_best_of_as_many_as_the_data_has(largest, tmp_path):
    graph = OnnxGraph()
    x = graph.input(30)
    kept = graph.Compress(x, graph.Greater(x, 0.0))
    values, places = graph.TopK(kept, graph.Min(graph.Shape(kept), [9]), largest=largest, outputs=2)
    source = graph.save(tmp_path / "m.onnx", values, graph.Cast(places, to=TensorProto.INT32))
    package = convert(source, tmp_path / "m.mlpackage")
    assert_type_checks(package)
    for shift in (0, -1):
        feeds = {"x": graph.feeds["x"] + np.float32(shift)}
        assert_close(run_nnferry(package, feeds), run_onnx(source, feeds))


def test_a_shared_weight_is_stored_once(tmp_path):
    graph = OnnxGraph()
    x, weights = graph.input(1, 64), graph.weight(64, 64)
    for _ in range(6):
        x = graph.Tanh(graph.MatMul(x, weights))
    package = assert_converts(
        graph.save(tmp_path / "m.onnx", x), tmp_path / "m.mlpackage", graph.feeds
    )
    assert_type_checks(package)
    assert (package / "Data/com.apple.CoreML/weights/weight.bin").stat().st_size < 1.2 * 64 * 64 * 4
