"""Chat with a decoder that nnferry has converted, through LiteRT or through generated C.

    chat.py chat.tflite SmolLM2-135M-Instruct/tokenizer.json
    chat.py chat.c SmolLM2-135M-Instruct/tokenizer.json

The C must have been written with --weights-file. Turns are marked as SmolLM and Qwen expect.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

START, END = "<|im_start|>", "<|im_end|>"


class Model:
    """A decoder's two signatures, which share its cache."""

    prefill_length: int

    def call(self, signature: str, tokens: Sequence[int], position: int) -> np.ndarray:
        """The logits after the last token. Raises RuntimeError past the context."""
        raise NotImplementedError

    def read(self, tokens: Sequence[int], position: int) -> np.ndarray:
        """The same for any number of tokens: whole chunks at once, and the rest one by one."""
        while True:
            count = self.prefill_length if len(tokens) >= self.prefill_length else 1
            logits = self.call("prefill" if count > 1 else "decode", tokens[:count], position)
            tokens, position = tokens[count:], position + count
            if not len(tokens):
                return logits


class LiteRtModel(Model):
    def __init__(self, path: Path, threads: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(str(path), num_threads=threads)
        self.runners = {
            name: interpreter.get_signature_runner(name) for name in ("prefill", "decode")
        }
        self.prefill_length = self.runners["prefill"].get_input_details()["tokens"]["shape"][1]

    def call(self, signature: str, tokens: Sequence[int], position: int) -> np.ndarray:
        given = {"tokens": np.array([tokens], np.int32), "position": np.array([position], np.int32)}
        return self.runners[signature](**given)["logits"][0, 0]


def aligned_bytes(size: int) -> np.ndarray:
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class CompiledModel(Model):
    def __init__(self, source: Path, threads: int, compiler: str = "cc -O2 -march=native") -> None:
        library = source.with_suffix(f".{threads}.so").resolve()
        flags = ["-fopenmp"] * (threads > 1) + ["-shared", "-fPIC"]
        subprocess.run([*compiler.split(), *flags, source, "-lm", "-o", library], check=True)
        self.library = ctypes.CDLL(str(library))
        if threads > 1:
            self.library.omp_set_num_threads(threads)

        header = source.with_suffix(".h").read_text()
        self.prefix = re.findall(r"void (\w+)_reset", header)[0]
        macros = re.findall(rf"#define {self.prefix.upper()}_(\w+) (\d+)\n", header)
        sizes = {name: int(size) for name, size in macros}
        self.prefill_length = sizes["PREFILL_INPUT_0_ELEMENTS"]
        self.vocabulary = sizes["DECODE_OUTPUT_0_ELEMENTS"]
        self.state, self.weights, self.workspace = (
            aligned_bytes(sizes[f"{name}_BYTES"]) for name in ("STATE", "WEIGHTS", "WORKSPACE")
        )
        self.weights[:] = np.fromfile(source.with_suffix(".bin"), np.uint8)
        self.invoke("reset", self.state)

    def invoke(self, name: str, *arrays: np.ndarray) -> int:
        function = getattr(self.library, f"{self.prefix}_{name}")
        return int(function(*(ctypes.c_void_p(array.ctypes.data) for array in arrays)))

    def call(self, signature: str, tokens: Sequence[int], position: int) -> np.ndarray:
        given = np.array(tokens, np.int32), np.array([position], np.int32)
        logits = np.empty(self.vocabulary, np.float32)
        if self.invoke(signature, *given, logits, self.state, self.weights, self.workspace):
            raise RuntimeError("a token or a position is out of range")
        return logits


class Conversation:
    def __init__(self, model: Model, tokenizer: Any, longest_answer: int) -> None:
        self.model, self.tokenizer, self.longest_answer = model, tokenizer, longest_answer
        self.position = 0  # the cache holds everything before it
        self.unread = f"{START}system\nYou are a helpful assistant."

    def read(self, tokens: list[int]) -> int:
        """The likeliest token after these."""
        logits = self.model.read(tokens, self.position)
        self.position += len(tokens)
        return int(logits.argmax())

    def answer(self, question: str) -> Iterator[str]:
        from tokenizers.decoders import DecodeStream

        prompt = f"{self.unread}{END}\n{START}user\n{question}{END}\n{START}assistant\n"
        self.unread = ""
        stream = DecodeStream(skip_special_tokens=True)
        token = self.read(self.tokenizer.encode(prompt).ids)
        for _ in range(self.longest_answer):
            if token == self.tokenizer.token_to_id(END):
                return
            yield stream.step(self.tokenizer, token) or ""
            token = self.read([token])


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("tokenizer")
    parser.add_argument("--threads", type=int, default=min(os.cpu_count() or 1, 4))
    parser.add_argument("--longest-answer", type=int, default=200, help="in tokens")
    options = parser.parse_args()
    kind = CompiledModel if options.model.suffix == ".c" else LiteRtModel
    conversation = Conversation(
        kind(options.model, options.threads),
        Tokenizer.from_file(options.tokenizer),
        options.longest_answer,
    )
    print("Ask something, or end with Ctrl-D.", file=sys.stderr)
    try:
        for question in sys.stdin:
            for piece in conversation.answer(question.strip()):
                print(piece, end="", flush=True)
            print()
    except RuntimeError as failure:
        sys.exit(f"\nThe context is full; convert with a larger --context. ({failure})")


if __name__ == "__main__":
    main()
