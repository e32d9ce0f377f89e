"""Narrow weights for models that predict tokens."""

import resource

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.language_models import (
    VOCABULARY,
    converted_decoder,
    save_random_decoder,
    stepped_logits,
)
from support.program import convert, nnferry, refusal, report
from support.quantizing import snr
from support.runtimes import onnx_operators

PREFILL = 11
TOKENS = np.random.default_rng(0).integers(0, VOCABULARY, 30).tolist()
INT4 = ("--quantize", "int4-weights")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """As in trained models, a few features are far larger than the others."""
    folder = save_random_decoder(tmp_path_factory.mktemp("model"), intermediate_size=160)
    tensors = {
        name: array.copy() for name, array in load_file(folder / "model.safetensors").items()
    }
    for name, array in tensors.items():
        if name.endswith("layernorm.weight"):
            array[:] = np.where(np.arange(len(array)) % 16, 0.25, 3)
    save_file(tensors, folder / "model.safetensors")
    np.save(folder / "tokens.npy", np.random.default_rng(1).integers(0, VOCABULARY, (200, 32)))
    return folder


@pytest.fixture(scope="module")
def wanted(folder):
    return stepped_logits(converted_decoder(folder, folder / "float.tflite", PREFILL), TOKENS)


def cost_of(folder, result, *flags):
    return report("convert", folder, "-o", result, *flags)["quantization"]


@pytest.mark.parametrize("ending", ["tflite", "onnx", "c"])
def test_more_bits_and_data_both_pay_in_the_runtime(ending, folder, wanted, tmp_path):
    ways = [INT4, (*INT4, "--calibrate", folder / "tokens.npy"), ("--quantize", "int8-weights")]
    plain, calibrated, wide = (
        snr(
            stepped_logits(
                converted_decoder(folder, tmp_path / f"m{i}.{ending}", PREFILL, *flags), TOKENS
            ),
            wanted,
        )
        for i, flags in enumerate(ways)
    )
    assert 12 < plain < calibrated - 3 < wide - 6


def test_the_report_gives_the_divergence_that_the_runtime_shows(folder, tmp_path):
    np.save(tmp_path / "one.npy", TOKENS)
    flags = (*INT4, "--calibrate", tmp_path / "one.npy")
    (said,) = cost_of(folder, tmp_path / "m.onnx", *flags)["outputs"]
    exact, rounded = (
        stepped_logits(converted_decoder(folder, tmp_path / f"m{len(own)}.c", 1, *own), TOKENS)
        for own in ((), flags)
    )
    agreement = np.mean(exact.argmax(1) == rounded.argmax(1))
    exact, rounded = (
        rows - np.log(np.exp(rows).sum(1, keepdims=True)) for rows in (exact, rounded)
    )
    assert said["divergence"] == pytest.approx(
        (np.exp(exact) * (exact - rounded)).sum(1).mean(), rel=0.15
    )
    assert said["top1_agreement"] == pytest.approx(agreement, abs=0.11)


def test_the_table_and_the_most_sensitive_matrices_keep_8_bits(folder, tmp_path):
    said = cost_of(folder, tmp_path / "m.tflite", *INT4)
    assert (said["matrices"], said["matrices_in_8_bits"]) == (15, 2)
    kept = cost_of(
        folder, tmp_path / "m.tflite", *INT4, "--keep-float", "model.layers.0.mlp.up_proj"
    )
    assert kept["matrices"] == 14


def test_onnx_runtime_gets_its_packed_operator(folder, tmp_path):
    names = onnx_operators(convert(folder, tmp_path / "m.onnx", *INT4))
    assert names.count("MatMulNBits") == 15
    assert "DequantizeLinear" not in names


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (np.zeros(40, np.float32), "must be integers"),
        ([3, -1, 4], "-1 is no token"),
        ([3, 500, 4], "500"),
    ],
)
def test_bad_tokens_are_refused(tokens, cause, folder, tmp_path):
    np.save(tmp_path / "t.npy", tokens)
    assert cause in refusal(folder, tmp_path / "m.tflite", *INT4, "--calibrate", tmp_path / "t.npy")


@pytest.mark.parametrize("flags", [(), INT4], ids=["float", "int4"])
def test_weights_are_never_held_in_memory(flags, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (48 << 20, 48 << 20))

    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 4}
    source = save_random_decoder(tmp_path / "model", vocab_size=16000, **sizes)
    result = tmp_path / "m.tflite"
    nnferry(
        "convert", source, "-o", result, "--no-verify", "--threads", 2, *flags, preexec_fn=limit
    )
    assert result.stat().st_size > 48 << 20
