"""llama.cpp as a peer: its files, its perplexity and its speed.

conda-forge's package has no converter, so a Llama is written with the `gguf` package.
"""

import json
import re
import subprocess
from pathlib import Path

import gguf
import numpy as np
from safetensors.torch import load_file

from support.environments import python_of


def call(program: str, *words: object) -> subprocess.CompletedProcess[str]:
    command = [str(word) for word in (python_of("llama_cpp").with_name(program), *words)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    numbers, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(numbers, key=numbers.get)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[token in special] for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)


def write_gguf(folder: Path, path: Path) -> Path:
    """SmolLM2's folder as a float32 file."""
    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        array = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(names.get_name(name, (".weight",)), np.ascontiguousarray(array))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantize(source: Path, kind: str, importances: Path | None = None) -> Path:
    path = source.with_stem(kind + "-with-data" * bool(importances))
    call("llama-quantize", *(["--imatrix", importances] if importances else []), source, path, kind)
    return path


def measure_importances(model: Path, text: Path, length: int, count: int) -> Path:
    path = model.with_stem("importances")
    call("llama-imatrix", "-m", model, "-f", text, "-o", path, "-c", length, "--chunks", count,
         "--no-ppl", "-t", 2)  # fmt: skip
    return path


def perplexity(model: Path, text: Path, length: int, count: int) -> float:
    """Over the second halves of the text's first `count` passages of `length` tokens."""
    done = call("llama-perplexity", "-m", model, "-f", text, "-c", length, "--chunks", count,
                "-t", 2)  # fmt: skip
    return float(re.findall(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)[0])


def seconds_for_a_token(model: Path, threads: int, prompt: int, steps: int) -> tuple[float, float]:
    """In a prompt, and in the steps after it: the medians, with flash attention or without."""
    common = ["-m", model, "-t", threads, "-r", 3, "-fa", "0,1", "-o", "json"]
    found = []
    for test in (["-p", prompt, "-n", 0], ["-p", 0, "-n", steps, "-d", prompt]):
        results = json.loads(call("llama-bench", *common, *test).stdout)
        found.append(min(1 / float(np.median(result["samples_ts"])) for result in results))
    return found[0], found[1]
