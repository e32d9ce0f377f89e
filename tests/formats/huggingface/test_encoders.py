"""Encoders and their heads against transformers."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from support.generated_c import run_c
from support.language_models import VOCABULARY, published, save_tiny
from support.measure import assert_close
from support.program import convert, refusal
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks

HEADS = (
    "Model",
    "ForSequenceClassification",
    "ForTokenClassification",
    "ForQuestionAnswering",
    "ForMaskedLM",
)


def texts(has_types, batch=3, length=11, vocabulary=VOCABULARY):
    random = np.random.default_rng(0)
    mask = np.arange(length) < length - 2 * np.arange(batch)[:, None]
    inputs = {
        "input_ids": np.where(mask, random.integers(2, vocabulary, mask.shape), 1),
        "attention_mask": mask,
        **({"token_type_ids": random.integers(0, 2, mask.shape)} if has_types else {}),
    }
    return {name: array.astype(np.int32) for name, array in inputs.items()}


def outputs_of(model, inputs):
    with torch.no_grad():
        found = model(**{name: torch.from_numpy(array).long() for name, array in inputs.items()})
    return {name: tensor.numpy() for name, tensor in found.items()}


def assert_gives(folder, work, inputs, wanted, with_c=True):
    for ending in ("tflite", "onnx"):
        assert_close(run_file(convert(folder, work / f"m.{ending}"), inputs), wanted)
    if with_c:
        shape = ",".join(map(str, inputs["input_ids"].shape))
        source = convert(folder, work / "m.c", "--shape", f"input_ids={shape}")
        assert_close(run_c(source, inputs, "quick"), wanted)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("stem", ["Bert", "Roberta", "DistilBert"])
def test_every_head_gives_what_transformers_does(stem, head, tmp_path):
    model, inputs = save_tiny(stem + head, tmp_path), texts(stem == "Bert")
    assert_gives(tmp_path, tmp_path, inputs, outputs_of(model, inputs))


def test_old_names_and_an_untied_head_are_read(tmp_path):
    model = save_tiny("BertForMaskedLM", tmp_path, tie_word_embeddings=False, hidden_act="relu")
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in load_file(tmp_path / "model.safetensors").items()
    }
    save_file(renamed, tmp_path / "model.safetensors")
    assert_gives(tmp_path, tmp_path, texts(True), outputs_of(model, texts(True)), with_c=False)


def test_roberta_counts_its_positions_from_the_padding(tmp_path):
    settings = save_tiny("RobertaModel", tmp_path).config
    most = settings.max_position_embeddings - settings.pad_token_id - 1
    too_long = f"--shape=input_ids=1,{most + 1}"
    assert f"at most {most} tokens" in refusal(tmp_path, tmp_path / "m.onnx", too_long)


def add_modules(folder, pooling, *further):
    kinds = {"": "Transformer", "1_Pooling": "Pooling", **{f"2_{kind}": kind for kind in further}}
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{kind}"}
        for path, kind in kinds.items()
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))


def test_every_pooling_of_sentence_transformers(tmp_path):
    model, inputs = save_tiny("XLMRobertaModel", tmp_path), texts(False)
    modes = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens")
    add_modules(tmp_path, {f"pooling_mode_{mode}": True for mode in modes})
    x, mask = outputs_of(model, inputs)["last_hidden_state"], inputs["attention_mask"][..., None]
    total, count = (x * mask).sum(1), mask.sum(1)
    parts = x[:, 0], np.where(mask, x, -np.inf).max(1), total / count, total / np.sqrt(count)
    assert_gives(
        tmp_path, tmp_path, inputs, {"sentence_embedding": np.hstack(parts, dtype=np.float32)}
    )


@pytest.mark.parametrize(
    ("pooling", "further", "cause"),
    [
        ({"pooling_mode_lasttoken": True}, (), "pooling_mode_lasttoken"),
        ({"pooling_mode": "weightedmean"}, (), "weightedmean"),
        ({}, ("Dense",), "models.Dense"),
    ],
)
def test_other_modules_are_refused(pooling, further, cause, tmp_path):
    save_tiny("BertModel", tmp_path)
    add_modules(tmp_path, pooling, *further)
    assert cause in refusal(tmp_path, tmp_path / "m.onnx")


def test_a_published_model_embeds_sentences(tmp_path):
    from transformers import AutoModel

    folder, inputs = (
        published("sentence-transformers/all-MiniLM-L6-v2"),
        texts(True, vocabulary=30000),
    )
    x = outputs_of(AutoModel.from_pretrained(folder), inputs)["last_hidden_state"]
    total = (x * inputs["attention_mask"][..., None]).sum(1, dtype=np.float32)
    wanted = {"sentence_embedding": total / np.linalg.norm(total, axis=1, keepdims=True)}
    assert_gives(folder, tmp_path, inputs, wanted)
