"""Whole models, and the stored cases once more, as the installed JAX exports them."""

import os
import subprocess

import pytest

from support.environments import python_of
from support.measure import assert_close
from support.program import ROOT, convert
from support.routes import assert_routes
from support.runtimes import onnx_operators, run_tflite, tflite_operators
from support.stablehlo_files import assert_case, models_in, trial, unpack

pytestmark = pytest.mark.zoo

TRANSFORMERS = ["transformer_encoder", "transformer_decoder", "transformer_for_images"]
OTHERS = ["scanned_decoder", "denoiser", "MobileNetV3Small", "EfficientNetV2B0", "ConvNeXtTiny"]


def in_jax(*words):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([python_of("jax"), *words], check=True, env=environment)


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    in_jax("-m", "support.stablehlo_zoo", folder, *TRANSFORMERS, *OTHERS)
    return folder


@pytest.mark.parametrize("name", TRANSFORMERS + OTHERS)
def test_a_model_matches_and_is_raised(name, zoo):
    model = zoo / f"{name}.jax"
    assert_routes(model, *trial(model))
    assert not {"Expand", "Exp", "ReduceSum"} & set(onnx_operators(model.with_suffix(".onnx")))


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_transformer_has_no_more_operators_than_from_tensorflow(name, zoo, tmp_path):
    most = len(tflite_operators(zoo / f"{name}.peer.tflite"))
    for source in (zoo / f"{name}.jax", zoo / name):
        inputs, wanted = trial(source)
        made = convert(source, tmp_path / "m.tflite")
        assert_close(run_tflite(made, inputs), wanted)
        assert len(tflite_operators(made)) <= most


def test_the_cases_as_they_are_exported_now(tmp_path):
    in_jax(ROOT / "tests" / "data" / "stablehlo_files.py", tmp_path / "files.tar.xz")
    unpack(tmp_path / "files.tar.xz", tmp_path)
    for name in models_in("cases"):
        assert_case(tmp_path / name)
