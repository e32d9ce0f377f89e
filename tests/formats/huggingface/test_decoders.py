"""Decoders against transformers, over a prefill and twenty steps."""

import json

import numpy as np
import pytest

from support.coreml_packages import assert_type_checks, operations_of
from support.language_models import (
    VOCABULARY,
    converted_decoder,
    logits_of,
    save_tiny,
    stepped_logits,
)
from support.measure import assert_close
from support.program import convert, nnferry, report, run_nnferry

pytestmark = pytest.mark.frameworks

PREFILL, STEPS = 9, 20
TOKENS = np.random.default_rng(0).integers(0, VOCABULARY, PREFILL + STEPS).tolist()
ENDINGS = ("tflite", "onnx", "c")
GROUPED = {"num_key_value_heads": 2}
FIRST_LENGTH = {"original_max_position_embeddings": 16}
FACTORS = {"short_factor": [1, 1.5, 2, 3], "long_factor": [2, 4, 6, 8]}


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}, **GROUPED}


MODELS = {
    "llama": ("LlamaForCausalLM", {**GROUPED, "dtype": "bfloat16", "tie_word_embeddings": True}),
    "biased": ("LlamaForCausalLM", {"attention_bias": True, "mlp_bias": True, "head_dim": 8}),
    "linear": ("LlamaForCausalLM", {**rope("linear", factor=2.0), "shard": "60kB"}),
    "dynamic": ("LlamaForCausalLM", {**rope("dynamic", factor=2.0), "dtype": "float16"}),
    "llama3": (
        "LlamaForCausalLM",
        rope("llama3", factor=8.0, low_freq_factor=0.5, high_freq_factor=2.0, **FIRST_LENGTH),
    ),
    "smollm3": ("SmolLM3ForCausalLM", {**GROUPED, "no_rope_layer_interval": 2}),
    "mistral": ("MistralForCausalLM", {**GROUPED, "sliding_window": 5}),
    "qwen2": (
        "Qwen2ForCausalLM",
        {**GROUPED, "use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    ),
    "qwen3": ("Qwen3ForCausalLM", {**rope("yarn", factor=4.0, **FIRST_LENGTH), "head_dim": 32}),
    "gemma3": (
        "Gemma3ForCausalLM",
        {
            "num_key_value_heads": 1,
            "head_dim": 32,
            "sliding_window": 7,
            "query_pre_attn_scalar": 24,
            "final_logit_softcapping": 3.0,
            "layer_types": ["sliding_attention", "full_attention"],
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            "dtype": "bfloat16",
        },
    ),
    "phi3": (
        "Phi3ForCausalLM",
        {
            **rope("longrope", partial_rotary_factor=0.5, **FACTORS),
            "original_max_position_embeddings": 32,
            "sliding_window": 11,
        },
    ),
    "gpt2": ("GPT2LMHeadModel", {"scale_attn_by_inverse_layer_idx": True, "dtype": "bfloat16"}),
}


def tiny(name, folder):
    class_name, settings = MODELS[name]
    return save_tiny(class_name, folder, **settings)


@pytest.mark.parametrize("name", MODELS)
def test_every_architecture_generates_as_in_transformers(name, tmp_path):
    wanted = logits_of(tiny(name, tmp_path), TOKENS)
    for ending in ENDINGS:
        model = converted_decoder(tmp_path, tmp_path / f"m.{ending}", PREFILL, "--context", 32)
        assert_close(stepped_logits(model, TOKENS), wanted[PREFILL - 1 :], name=ending)
        # A second text needs no reset, and a prefill may start anywhere.
        assert_close(model.read(TOKENS[:3], 0), wanted[2], name=ending)
        assert_close(model.read(TOKENS[3:], 3), wanted[-1], name=ending)
    given = {"tokens": np.array([TOKENS], np.int32)}
    scores = run_nnferry(tmp_path, given, "--signature", "score", "--context", 32)
    assert_close(scores["logits"][0], wanted)


@pytest.mark.parametrize("name", ["llama3", "qwen2", "gemma3", "phi3"])
def test_settings_are_read_as_release_4_of_transformers_wrote_them(name, tmp_path):
    wanted = logits_of(tiny(name, tmp_path), TOKENS)
    config = json.loads((tmp_path / "config.json").read_text())
    scaling = config.pop("rope_parameters")
    if name == "gemma3":
        config["rope_local_base_freq"] = scaling["sliding_attention"]["rope_theta"]
        config["sliding_window_pattern"] = 2
        scaling = scaling["full_attention"]
    config |= {
        key: scaling.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in scaling
    }
    scaling["type"] = scaling.pop("rope_type").replace("longrope", "su")
    config |= {"rope_scaling": scaling, "torch_dtype": config.pop("dtype")}
    config.pop("layer_types", None)
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = converted_decoder(tmp_path, tmp_path / "m.tflite", PREFILL, "--context", 32)
    assert_close(stepped_logits(model, TOKENS), wanted[PREFILL - 1 :])


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_position_outside_the_context_is_an_error(ending, tmp_path):
    wanted = logits_of(tiny("llama", tmp_path), TOKENS[:16])
    model = converted_decoder(tmp_path, tmp_path / f"m.{ending}", 4, "--context", 16)
    model.read(TOKENS[:12], 0)
    for count, position in ((1, 16), (4, 13), (1, -1), (4, -2), (4, 2**31 - 2)):
        with pytest.raises(RuntimeError):
            model.read(TOKENS[:count], position)
    assert_close(model.read(TOKENS[12:16], 12), wanted[-1])


@pytest.mark.parametrize("flags", [(), ("--quantize", "int4-weights")], ids=["float", "int4"])
@pytest.mark.parametrize("ending", [*ENDINGS, "mlpackage"])
def test_weights_are_stored_once_for_both_signatures_and_both_uses(ending, flags, tmp_path):
    rows, folder = 8000, tmp_path / "out"
    save_tiny(
        "LlamaForCausalLM",
        tmp_path,
        vocab_size=rows,
        tie_word_embeddings=True,
        intermediate_size=512,
    )
    folder.mkdir()
    convert(tmp_path, folder / f"m.{ending}", *flags, *["--weights-file"] * (ending == "c"))
    largest = max(path.stat().st_size for path in folder.rglob("*.*") if path.suffix != ".npz")
    table, layers = rows * 64, 2 * 64 * (4 * 64 + 3 * 512)
    least = table + layers / 2 + 12 * rows * (ending == "tflite") if flags else 4 * (table + layers)
    assert least < largest < least + 170_000


@pytest.mark.parametrize("flags", [(), ("--quantize", "int4-weights")], ids=["float", "int4"])
def test_core_ml_gets_two_functions_that_coremltools_accepts(flags, tmp_path):
    tiny("gemma3", tmp_path)
    path = tmp_path / "m.mlpackage"
    found = report("convert", tmp_path, "-o", path, "--prefill", 4, *flags)
    assert found["verification"]["status"] == "passed"
    assert_type_checks(path)
    for name in ("prefill", "decode"):
        kinds = {operation.type for operation in operations_of(path, name)}
        assert "write_state" in kinds
        assert ("constexpr_blockwise_shift_scale" in kinds) == bool(flags)


@pytest.mark.parametrize("ending", ["tflite", "onnx"])
def test_a_result_can_be_verified_against_its_folder(ending, tmp_path):
    tiny("mistral", tmp_path)
    path = convert(tmp_path, tmp_path / f"m.{ending}")
    assert "verified" in nnferry("verify", tmp_path, path).stdout
