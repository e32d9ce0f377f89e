"""A language model in 4 bits, against llama.cpp and litert-torch."""

import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from bench import llama_cpp
from bench.tables import Table, duration, megabytes
from bench.timing import ROUNDS, time_calls
from support.environments import python_of
from support.language_models import chat, jargon, published, save_random_decoder
from support.program import convert, nnferry, report

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INT4 = ("--quantize", "int4-weights", "--no-verify")
AS_C = ("--weights-file", "--cpu", "native")
# llama.cpp scores the second half of each passage, less its first token.
PASSAGE, PASSAGES, CALIBRATION_TOKENS = 512, 20, 16384
PROMPT, STEPS = 256, 32
THREADS = (1, 2)


def perplexity(model: Any, passages: np.ndarray) -> float:
    losses = []
    for tokens in passages.tolist():
        model.read(tokens[: PASSAGE // 2], 0)
        for position in range(PASSAGE // 2, PASSAGE - 1):
            logits = model.call("decode", [tokens[position]], position)
            logits = logits - logits.max()
            losses.append(np.log(np.exp(logits).sum()) - logits[tokens[position + 1]])
    return float(np.exp(np.mean(losses)))


def quality(source: Path, folder: Path) -> Table:
    text, tokenizer = jargon(), Tokenizer.from_file(str(source / "tokenizer.json"))
    texts = {"known": text[len(text) // 4 :][:150_000], "new": text[len(text) // 2 :][:100_000]}
    for name, part in texts.items():
        (folder / f"{name}.txt").write_text(part)
    np.save(folder / "known.npy", tokenizer.encode(texts["known"]).ids[:CALIBRATION_TOKENS])
    passages = np.reshape(tokenizer.encode(texts["new"]).ids[: PASSAGES * PASSAGE], (-1, PASSAGE))
    table = Table(
        f"{MODEL} on {PASSAGES * (PASSAGE // 2 - 1):,} tokens of the Jargon File, each after at "
        f"least {PASSAGE // 2} others. The data are {CALIBRATION_TOKENS:,} tokens from another "
        "part of it. Each file runs in its own runtime. A GGUF file holds 1.8 MB of vocabulary.",
        ["File", "Size", "Perplexity", "Made in"],
    )
    floats = llama_cpp.write_gguf(source, folder / "float32.gguf")
    known = llama_cpp.measure_importances(
        floats, folder / "known.txt", PASSAGE, CALIBRATION_TOKENS // PASSAGE
    )
    rivals = {
        "float32": floats,
        "Q4_0": llama_cpp.quantize(floats, "Q4_0"),
        "Q4_K_M": llama_cpp.quantize(floats, "Q4_K_M"),
        "Q4_K_M with data": llama_cpp.quantize(floats, "Q4_K_M", known),
    }
    for name, path in rivals.items():
        found = llama_cpp.perplexity(path, folder / "new.txt", PASSAGE, PASSAGES)
        table.add(f"llama.cpp, {name}", f"{path.stat().st_size / 1e6:.1f} MB", f"{found:.2f}", "")
    for name, stem, flags in (
        ("TFLite", "plain.tflite", ()),
        ("C", "plain.c", AS_C),
        ("TFLite with data", "calibrated.tflite", ("--calibrate", folder / "known.npy")),
    ):
        said = report("convert", source, "-o", folder / stem, *INT4, *flags)
        found = perplexity(
            (chat.CompiledModel if name == "C" else chat.LiteRtModel)(folder / stem, 2), passages
        )
        table.add(
            f"nnferry, {name}",
            f"{said['bytes'] / 1e6:.1f} MB",
            f"{found:.2f}",
            duration(said["seconds"]),
        )
    return table


def make_peer(source: Path, folder: Path) -> Path:
    flags = {
        "checkpoint_path": source,
        "output_path": folder,
        "output_name_prefix": "peer",
        "prefill_seq_lens": 64,
        "kv_cache_max_len": 1024,
        "quantize": "dynamic_int4_block32",
    }
    script = "litert_torch.generative.examples.smollm.convert_v2_to_tflite"
    words = [f"--{name}={value}" for name, value in flags.items()]
    subprocess.run(
        [python_of("litert_torch"), "-m", script, *words], check=True, capture_output=True
    )
    return next(folder.glob("peer*.tflite"))


def bare_call(path: Path, signature: str, threads: int) -> Callable[[], object]:
    """One call of a signature in LiteRT, without the copying that its Python binding does."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    name = next(key for key in interpreter.get_signature_list() if key.startswith(signature))
    runner = interpreter.get_signature_runner(name)
    inputs = {}
    for key, detail in runner.get_input_details().items():
        inputs[key] = np.full(detail["shape"], PROMPT * ("pos" in key), detail["dtype"])
    runner(**inputs)
    return lambda: runner._interpreter_wrapper.Invoke(runner._subgraph_index)


def compiled_seconds(model: Any) -> tuple[float, float]:
    prompts, steps = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        model.read(range(PROMPT), 0)
        middle = time.perf_counter()
        for step in range(STEPS):
            model.call("decode", [step], PROMPT + step)
        prompts.append((middle - start) / PROMPT)
        steps.append((time.perf_counter() - middle) / STEPS)
    return statistics.median(prompts), statistics.median(steps)


def speed(source: Path, folder: Path) -> Table:
    start = time.perf_counter()
    files = {"litert-torch's file": make_peer(source, folder)}
    peer_seconds = time.perf_counter() - start
    files["nnferry's file"] = convert(source, folder / "plain.tflite", *INT4)
    compiled = convert(source, folder / "plain.c", *INT4, *AS_C)
    table = Table(
        f"The same model, in 4 bits with blocks of 32: the time for a token in a prompt of "
        f"{PROMPT}, and in the {STEPS} steps after it. LiteRT and C take 64 tokens at once, and "
        f"have a context of 1,024. C is built with `-O2 -march=native`. litert-torch took "
        f"{duration(peer_seconds)} to make its file.",
        [
            "Runtime",
            *(
                f"{what}, {count} thread{'s' * (count > 1)}"
                for count in THREADS
                for what in ("Prompt", "Step")
            ),
        ],
    )
    times: dict[str, list[float]] = {}
    for threads in THREADS:
        gguf = folder / "Q4_0.gguf"
        times.setdefault("llama.cpp, Q4_0", []).extend(
            llama_cpp.seconds_for_a_token(gguf, threads, PROMPT, STEPS)
        )
        for signature, count in (("prefill", 64), ("decode", 1)):
            calls = {name: bare_call(path, signature, threads) for name, path in files.items()}
            for name, seconds in time_calls(calls).items():
                times.setdefault(f"LiteRT, {name}", []).append(seconds / count)
        times.setdefault("nnferry's C", []).extend(
            compiled_seconds(chat.CompiledModel(compiled, threads))
        )
    for name, row in times.items():
        table.add(name, *map(duration, row))
    return table


def large_model(folder: Path) -> Table:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    sizes = {"hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28}
    heads = {"num_attention_heads": 12, "num_key_value_heads": 2}
    source = save_random_decoder(folder / "large", vocab_size=151_936, **sizes, **heads)
    result, start = folder / "large.tflite", time.perf_counter()
    nnferry("convert", source, "-o", result, *INT4, preexec_fn=limit)
    table = Table(
        "A Llama of 1.5 billion random weights to int4 TFLite, unverified, under "
        "`ulimit -d 1048576`.",
        ["Source", "Result", "Time"],
    )
    sizes_on_disk = (path.stat().st_size for path in (source / "model.safetensors", result))
    table.add(*map(megabytes, sizes_on_disk), duration(time.perf_counter() - start))
    return table


def run() -> Iterator[Table]:
    source = published(MODEL)
    with tempfile.TemporaryDirectory() as name:
        yield quality(source, Path(name))
        yield speed(source, Path(name))
        yield large_model(Path(name))
