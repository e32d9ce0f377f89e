"""How a model's files are found, and what is refused."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.language_models import save_random_decoder
from support.program import convert, nnferry, refusal, report
from support.routes import as_typed


@pytest.fixture
def folder(tmp_path):
    return save_random_decoder(tmp_path / "model")


def converted(source, result, *flags):
    return convert(source, result, "--no-verify", *flags).read_bytes()


def change(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def test_the_signatures_are_as_the_flags_say(folder, tmp_path):
    found = report("convert", folder, "-o", tmp_path / "m.tflite", "--context", 48, "--prefill", 5)
    assert found["from"] == "huggingface"
    for signature, (name, count) in zip(
        found["signatures"], [("prefill", 5), ("decode", 1)], strict=True
    ):
        ports = [
            (port["name"], port["dtype"], port["shape"])
            for port in signature["inputs"] + signature["outputs"]
        ]
        assert signature["name"] == name
        assert ports == [
            ("tokens", "int32", [1, count]),
            ("position", "int32", [1]),
            ("logits", "float32", [1, 1, 101]),
        ]
        assert [piece["shape"] for piece in signature["state"]] == [[1, 2, 48, 16]] * 4


def test_a_model_is_found_in_the_cache_of_the_hub(folder, tmp_path):
    wanted, cache = converted(folder, tmp_path / "m.tflite"), tmp_path / "models--some--model"
    snapshot = cache / "snapshots" / "abc123"
    for made in (snapshot, cache / "blobs", cache / "refs"):
        made.mkdir(parents=True)
    (cache / "refs" / "main").write_text("abc123")
    for index, file in enumerate(folder.iterdir()):
        shutil.copy(file, cache / "blobs" / str(index))
        (snapshot / file.name).symlink_to(f"../../blobs/{index}")
    for source in (cache, snapshot, snapshot / "config.json"):
        assert converted(source, tmp_path / "m.tflite") == wanted


def test_settings_as_people_save_them(folder, tmp_path):
    wanted, path = converted(folder, tmp_path / "m.tflite"), folder / "config.json"
    text = json.dumps(json.loads(path.read_text()), indent=2)
    for content in as_typed(text).values():
        path.write_bytes(content)
        done = nnferry("convert", folder, "-o", tmp_path / "m.tflite", "--no-verify", status=None)
        assert (tmp_path / "m.tflite").read_bytes() == wanted
        assert done.returncode == 0 or "config.json" in done.stderr


@pytest.mark.parametrize(
    ("settings", "cause", "advises_export"),
    [
        ({"model_type": "mamba"}, "'mamba'", True),
        ({"auto_map": {"AutoModel": "own.Model"}}, "auto_map", True),
        (
            {"architectures": ["LlamaForSequenceClassification"]},
            "LlamaForSequenceClassification",
            True,
        ),
        ({"architectures": ["MixtralForCausalLM"]}, "MixtralForCausalLM", True),
        ({"logit_scale": 0.5}, "'logit_scale': 0.5", True),
        ({"rope_interleaved": True}, "rope_interleaved", True),
        ({"sliding_window": 8}, "sliding_window", True),
        ({"hidden_act": "xielu"}, "xielu", True),
        ({"rope_scaling": {"type": "mrope"}}, "mrope", True),
        ({"rope_scaling": {"type": "linear", "factor": 2, "skew": 1}}, "skew", True),
        ({"layer_types": ["linear_attention"] * 2}, "linear_attention", True),
        ({"quantization_config": {"bits": 4}}, "quantization_config", False),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor", False),
        ({"hidden_size": 32}, "model.embed_tokens.weight", False),
        ({"hidden_size": "64"}, "hidden_size", False),
        ({"num_attention_heads": 0}, "num_attention_heads", False),
        ({"num_hidden_layers": 1}, "model.layers.1", False),
        ({"num_hidden_layers": 3}, "model.layers.2", False),
        ({"num_hidden_layers": 10**9}, "limit", False),
        ({"head_dim": 2**30}, "limit", False),
        ({"head_dim": 2**16}, "q_proj", False),
        ({"attention_bias": True}, "q_proj.bias", False),
        ({"tie_word_embeddings": False}, "lm_head.weight", False),
    ],
    ids=str,
)
def test_what_is_not_understood_is_refused_by_name(
    settings, cause, advises_export, folder, tmp_path
):
    change(folder, **settings)
    message = refusal(folder, tmp_path / "m.tflite")
    assert cause in message
    assert (".pt2" in message) == advises_export


def test_a_cache_refuses_positions_whose_scale_would_change(folder, tmp_path):
    change(folder, rope_scaling={"type": "dynamic", "factor": 2})
    assert "past 64 tokens" in refusal(folder, tmp_path / "m.onnx", "--context", 65)
    assert "--context" in refusal(folder, tmp_path / "m.onnx", "--prefill", 65, status=2)


def test_the_signatures_keep_their_shapes(folder, tmp_path):
    result = tmp_path / "m.tflite"
    assert "--prefill" in refusal(folder, result, "--shape", "tokens=1,5", status=2)
    np.savez(tmp_path / "x.npz", tokens=np.int32([[4, 5, 6]]), position=np.int32([2]))
    found = report("convert", folder, "-o", result, "--prefill", 3, "--data", tmp_path / "x.npz")
    assert found["verification"]["status"] == "passed"


def test_a_prefill_that_fills_the_context_gets_a_main(folder, tmp_path):
    result = convert(folder, tmp_path / "m.c", "--context", 16, "--with-main")
    assert "stored_in_tokens" in result.read_text()


def test_weights_must_be_safetensors_inside_the_folder(folder, tmp_path):
    outside = shutil.move(folder / "model.safetensors", tmp_path / "other.safetensors")
    assert "save_pretrained" in refusal(folder, tmp_path / "m.onnx")
    index = {"weight_map": {"model.norm.weight": "../other.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "outside its own folder" in refusal(folder, tmp_path / "m.onnx")
    assert converted(folder, tmp_path / "m.onnx", "--weights", outside)


def test_weights_that_are_not_finite_are_not_rounded(folder, tmp_path):
    tensors = {
        name: array.copy() for name, array in load_file(folder / "model.safetensors").items()
    }
    tensors["model.layers.1.mlp.up_proj.weight"][3, 5] = np.nan
    save_file(tensors, folder / "model.safetensors")
    message = refusal(folder, tmp_path / "m.tflite", "--quantize", "int4-weights", "--no-verify")
    assert "layers.1.mlp.up_proj" in message
    assert "not all finite" in message
