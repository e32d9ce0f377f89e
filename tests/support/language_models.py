"""Tiny models of transformers, and the runtimes that generate with what is made of them.

LiteRT and generated C are driven by the example in examples/chat.
"""

import gzip
import importlib.util
import json
import re
from pathlib import Path

import numpy as np

from support.program import ROOT, convert

EXAMPLE = ROOT / "examples" / "chat" / "chat.py"
specification = importlib.util.spec_from_file_location("chat", EXAMPLE)
chat = importlib.util.module_from_spec(specification)
specification.loader.exec_module(chat)

VOCABULARY = 101
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "pad_token_id": 1,
    "bos_token_id": 2,
    "eos_token_id": 3,
}


def save_tiny(class_name: str, folder: Path, dtype: str = "float32", shard="1GB", **settings):
    """Returns the model, in float32. Every weight is random, also of biases and norms."""
    import torch
    import transformers

    kind = getattr(transformers, class_name)
    inner = {"GPT": "n_inner", "Dis": "hidden_dim"}.get(class_name[:3], "intermediate_size")
    torch.manual_seed(0)
    model = kind(kind.config_class(**{**SIZES, inner: 96, **settings})).eval()
    with torch.no_grad():
        for weights in model.parameters():
            weights.add_(torch.randn_like(weights) * (0.15 if weights.dim() > 1 else 0.2))
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    return kind.from_pretrained(folder, dtype=torch.float32).eval()


def save_random_decoder(folder: Path, **sizes) -> Path:
    """A Llama in bfloat16 with a tied table, made without PyTorch."""
    from ml_dtypes import bfloat16
    from safetensors.numpy import save_file

    config = {"model_type": "llama", "tie_word_embeddings": True, **SIZES, "intermediate_size": 96}
    config |= sizes
    width, inner = config["hidden_size"], config["intermediate_size"]
    shared = width // config["num_attention_heads"] * config.setdefault("num_key_value_heads", 2)
    layer = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (shared, width),
        "self_attn.v_proj": (shared, width),
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"embed_tokens": (config["vocab_size"], width), "norm": (width,)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{index}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    tensors = {
        f"model.{name}.weight": (
            random.standard_normal(shape, np.float32) * width**-0.5 + (len(shape) == 1)
        ).astype(bfloat16)
        for name, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def published(name: str) -> Path:
    from huggingface_hub import snapshot_download

    wanted, others = ["*.json", "model.safetensors"], ["onnx/*", "coreml/*", "openvino/*"]
    return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=others))


def logits_of(model, tokens) -> np.ndarray:
    import torch

    with torch.no_grad():
        return model(torch.tensor([list(tokens)])).logits[0].numpy()


class OnnxModel(chat.Model):
    """One graph of a free length, whose cache the caller carries."""

    def __init__(self, path: Path, prefill_length: int) -> None:
        import onnxruntime

        self.session, self.prefill_length = onnxruntime.InferenceSession(str(path)), prefill_length
        self.cache = {x.name: np.zeros(x.shape, np.float32) for x in self.session.get_inputs()[2:]}

    def call(self, signature, tokens, position):
        given = {"tokens": np.array([tokens], np.int32), "position": np.array([position], np.int32)}
        try:
            logits, *cache = self.session.run(None, given | self.cache)
        except Exception as failure:  # its errors have no common class
            raise RuntimeError(str(failure)) from failure
        self.cache = dict(zip(self.cache, cache, strict=True))
        return logits[0, 0]


def converted_decoder(source: Path, path: Path, prefill: int, *flags, compiler="cc -O0"):
    """The model in the runtime for the path's ending."""
    convert(source, path, "--prefill", prefill, *flags, *["--weights-file"] * (path.suffix == ".c"))
    if path.suffix == ".onnx":
        return OnnxModel(path, prefill)
    if path.suffix == ".c":
        return chat.CompiledModel(path, 1, compiler)
    return chat.LiteRtModel(path, 1)


def stepped_logits(model, tokens) -> np.ndarray:
    """After one prefill, and after each further token."""
    count = model.prefill_length
    rows = [model.call("prefill", tokens[:count], 0)]
    return np.array(
        rows + [model.call("decode", [t], count + i) for i, t in enumerate(tokens[count:])]
    )


def jargon() -> str:
    """The Jargon File, which is in the public domain, as one line."""
    with gzip.open("/usr/share/doc/jargon-text/jargon.txt.gz", "rt", encoding="utf-8") as file:
        return re.sub(r"\s+", " ", file.read())
