"""The cases of support/stablehlo_cases.py, against what JAX gave for them."""

import re
from collections import Counter
from math import erf

import numpy as np
import pytest

from support.measure import assert_close
from support.program import convert, refusal, run_nnferry
from support.routes import assert_routes, operators_of
from support.stablehlo_files import assert_case, models_in, trial

LOOK_UP = "Less Add Select*2 Clip Equal Gather Reshape"  # wraps, and gives NaN out of range
# All that is left of a case once it is simplified.
RAISED = {
    "gelus": "Multiply Gelu*2",
    "softmaxes": "Softmax*2 Multiply LogSoftmax",
    "norms": "LayerNorm*2 Add RmsNorm",
    "group_norms": "GroupNorm LayerNorm Multiply Add",
    "keras_group_norm": "GroupNorm",
    "pools": "Pool*3",
    "resizes": "Resize*2",
    "enlargements": "Resize*2",
    "positions": "ArgReduce*2 Round",
    "top_k": "TopK",
    "bounded_conversions": "Tanh Multiply*2 Equal Select Cast*3",
    "free_running": "CumulativeSum",
    "free_image": "Conv Clip Pool ConvTranspose",
    "attention": "Transpose*4 Attention",
    "plain_attention": "Transpose*4 Attention",
    "lstm": "Lstm",
    "gru": "Gru Slice*2 Lstm Concat",
    "keras_recurrent": "Lstm Gru Reshape",
    "scanned_layers": "Reshape*2 Dense*3 Tanh*3",
    "seeded_noise": "Add",
    "convolutional": "Conv*2 Multiply Add*2 Clip*2 Pool Reduce Dense Softmax",
    "keras_convolutional": "Conv*2 Multiply Add Clip HardSwish Resize Pool*2 ConvTranspose Silu "
    "Reduce Dense Softmax",
    "keras_transformer": f"{LOOK_UP} Dense*5 Reshape*4 Transpose*4 Attention Add LayerNorm Gelu "
    "RmsNorm",
    "transformer": f"{LOOK_UP} Range Reshape*5 GreaterEqual Select LayerNorm*2 Dense*7 Divide "
    "Transpose*4 Attention Add*2 Gelu",
}


def operators_left(model, folder):
    text = convert(model, folder / "m.nnf").read_text()
    return Counter(re.findall(r" = ([A-Z]\w+)\(", text))


@pytest.mark.parametrize("name", models_in("cases"))
def test_case(name, files):
    assert_case(files / name)


@pytest.mark.parametrize("name", models_in("releases"))
def test_older_releases(name, files):
    arrays = files / "cases" / f"{name.removeprefix('releases/').partition('-')[0]}.npz"
    inputs, wanted = trial(files / name, arrays)
    assert_close(run_nnferry(files / name, inputs), wanted)


@pytest.mark.parametrize("name", RAISED)
def test_what_is_raised(name, files, tmp_path):
    wanted = Counter()
    for operator, count in re.findall(r"(\w+)\*?(\d*)", RAISED[name]):
        wanted[operator] += int(count or 1)
    assert operators_left(files / "cases" / f"{name}.jax", tmp_path) == wanted


def test_activations_are_raised(files, tmp_path):
    left = operators_left(files / "cases" / "activations.jax", tmp_path)
    assert {"Sigmoid", "LeakyRelu", "Elu", "Softplus", "HardSwish", "Mish"} <= set(left)
    assert not {"Exp", "Expm1", "Log1p", "Expand"} & set(left)


def test_attention_over_a_cache_is_raised(files, tmp_path):
    left = operators_left(files / "cases" / "cached_attention.jax", tmp_path)
    assert (left["Attention"], left["Scatter"], left["Expand"]) == (1, 1, 0)


@pytest.mark.parametrize(("name", "neutral"), [("sum", 0), ("window", 1)])
def test_a_start_that_counts_an_open_number_of_times_is_refused(name, neutral, files, tmp_path):
    message = refusal(files / f"started_{name}.jax", tmp_path / "m.onnx")
    assert f"its starting value is not the constant {neutral}," in message


def test_custom_calls_of_older_releases(files):
    x = np.linspace(2, -3, 24, dtype="float32").reshape(2, 3, 4)
    assert_routes(files / "older_erf.mlirbc", {"input_0": x}, [np.float32(np.vectorize(erf)(x))])
    positions = np.broadcast_to(np.int32([3, 2]), (2, 3, 2))
    assert_routes(files / "older_top_k.mlirbc", {"input_0": x}, [x[..., :1:-1], positions])


def test_every_operator_has_a_case(files):
    stored = b"".join(path.read_bytes() for path in files.rglob("*") if path.is_file())
    names = {name.decode() for name in re.findall(rb"([\w.]+?)(?:_v\d)?\0", stored)}
    # Only other releases of JAX write these. Each shares its function with a row that has a case.
    rare = {"@LayoutConstraint", "@Sharding", "@chlo.asin", "@mhlo.tan"}
    short = {row: re.sub(r"^@|^(builtin|sdy)\.", "", row) for row in operators_of("stablehlo")}
    assert {row for row, name in short.items() if name not in names} <= rare
