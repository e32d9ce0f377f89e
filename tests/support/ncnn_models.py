"""Small ncnn models with seeded weights, from one line for each layer:

    Net("Convolution 0=4 1=3 5=1 6=108 | T108 F4", (3, 8, 9))

A layer reads the results of the one before it, and the first reads all inputs. `2>3` after the type
gives it the first two of those and three outputs. After the bar come its arrays of weights, each
as a letter and a length: tagged float32 (T), float16 (H), int8 (I) or table indices (Q), and bare
floats (F), which may be positive (P) or the scales of int8 (S).
"""

import re
import struct
from pathlib import Path

import numpy as np

from support.ncnn_runtime import run_ncnn
from support.runtimes import Arrays

TAGS = {"T": 0, "H": 0x01306B47, "I": 0x000D4B38, "Q": 1}


def array_bytes(random: np.random.Generator, word: str) -> bytes:
    kind, count = word[0], int(word[1:])
    normal = (0.4 * random.standard_normal(count)).astype(np.float32)
    positive = random.uniform(0.5, 1.5, count).astype(np.float32)
    levels = random.integers(-127, 128, count, np.int8)
    table = np.linspace(-1, 1, 256, dtype=np.float32)
    forms = {"H": normal.astype(np.float16), "I": levels, "P": positive, "S": 50 * positive}
    content = forms.get(kind, normal).tobytes()
    content = table.tobytes() + levels.tobytes() if kind == "Q" else content
    tag = struct.pack("<I", TAGS[kind]) if kind in TAGS else b""
    return tag + content + bytes(-len(content) % 4)


class Net:
    def __init__(self, layers: str, *inputs: tuple[int, ...] | np.ndarray) -> None:
        """An input is an array, or a shape for normal numbers."""
        random = np.random.default_rng(0)
        self.inputs: Arrays = {
            f"x{index}": random.standard_normal(x, np.float32) if isinstance(x, tuple) else x
            for index, x in enumerate(inputs)
        }
        self.lines = [f"Input {name} 0 1 {name}" for name in self.inputs]
        self.weights = b""
        open_blobs = list(self.inputs)
        self.blob_count = len(open_blobs)
        for index, layer in enumerate(layers.split(";")):
            line, _, arrays = layer.partition("|")
            kind, *settings = line.split()
            counts = re.fullmatch(r"(\d)>(\d)", settings[0]) if settings else None
            taken, made = map(int, counts.groups()) if counts else (len(open_blobs), 1)
            results = [f"y{index}_{number}" for number in range(made)]
            words = [kind, f"layer{index}", taken, made, *open_blobs[:taken], *results]
            self.lines.append(" ".join(map(str, words + settings[bool(counts) :])))
            self.weights += b"".join(array_bytes(random, word) for word in arrays.split())
            open_blobs = open_blobs[taken:] + results
            self.blob_count += made

    def text(self) -> str:
        return "\n".join(["7767517", f"{len(self.lines)} {self.blob_count}", *self.lines, ""])

    def save(self, path: Path) -> Path:
        path.write_text(self.text())
        path.with_suffix(".bin").write_bytes(self.weights)
        return path

    def feeds(self) -> Arrays:
        """As nnferry takes them."""
        return {name: x[None] for name, x in self.inputs.items()}

    def flags(self) -> list[str]:
        shapes = {name: ",".join(map(str, x.shape)) for name, x in self.feeds().items()}
        return [f"--shape={name}={shape}" for name, shape in shapes.items()]

    def wanted(self, path: Path) -> Arrays:
        """What ncnn gives for the saved file, as nnferry gives it."""
        return {name: y[None] for name, y in run_ncnn(path, self.inputs).items()}
