"""Converts one model with litert-torch, in that environment: MODEL FOLDER.

It leaves peer.tflite, the same model as source.pt2, and record.pickle: the inputs, PyTorch's output
and the seconds that making each file took.
"""

import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from support import hub_models, vision_models

TOKENS = 128


def mobilenet() -> tuple[Any, list[np.ndarray]]:
    return vision_models.build("MobileNetV2"), [vision_models.example_input()]


def vit() -> tuple[Any, list[np.ndarray]]:
    return hub_models.vit().module, [vision_models.example_input()]


def minilm() -> tuple[Any, list[np.ndarray]]:
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, TOKENS))
    mask = np.arange(TOKENS)[None] < TOKENS - 9
    return hub_models.minilm().module, [tokens, mask.astype(np.int64)]


MODELS = {"MobileNetV2": mobilenet, "ViT-Base": vit, "MiniLM-L6": minilm}


def main(name: str, folder: Path) -> None:
    import litert_torch
    import torch

    module, inputs = MODELS[name]()
    tensors = tuple(map(torch.from_numpy, inputs))
    with torch.no_grad():
        output = module(*tensors)
    wanted = (output[0] if isinstance(output, tuple) else output).numpy()
    # The export comes first, so that what both need of PyTorch is loaded at its cost.
    start = time.perf_counter()
    torch.export.save(torch.export.export(module, tensors), folder / "source.pt2")
    exported = time.perf_counter()
    litert_torch.convert(module, tensors).export(str(folder / "peer.tflite"))
    record = inputs, wanted, exported - start, time.perf_counter() - exported
    (folder / "record.pickle").write_bytes(pickle.dumps(record))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
