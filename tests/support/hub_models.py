"""Models with their published weights from Hugging Face. Needs the frameworks environment.

Each is a module from plain tensors to a tuple of them. Exports are kept beside those of
vision_models, with PyTorch's outputs for every sample.
"""

import fcntl
import functools
import inspect
import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import Arrays, run_file
from support.vision_models import FOLDER, example_input

GPT_LAYERS, GPT_HEADS, GPT_HEAD_SIZE = 6, 12, 64
CACHE_NAMES = [f"{kind}_{layer}" for layer in range(GPT_LAYERS) for kind in ("key", "value")]
PROMPT = [464, 1266, 835, 284, 2193, 257, 649, 3303, 318]  # a sentence's start, as GPT-2 spells it
GREEDY_TOKENS = 20
ENDINGS = ("pt2", "onnx")


@dataclass
class HubModel:
    module: Any
    samples: list[Arrays]  # the first is the one that is traced
    outputs: list[str]
    free_sizes: dict[str, dict[int, str]] = field(default_factory=dict)


def as_module(model: Any, call: Callable[..., tuple]) -> Any:
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: Any) -> tuple:
            return call(self.model, *inputs)

    return Wrapper().eval()


def resnet() -> HubModel:
    import timm

    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    module = as_module(model, lambda model, image: (model(image),))
    return HubModel(module, [{"image": example_input()}], ["logits"])


def vit() -> HubModel:
    from transformers import ViTForImageClassification

    model = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    module = as_module(model, lambda model, image: (model(image).logits,))
    return HubModel(module, [{"image": example_input()}], ["logits"])


def minilm() -> HubModel:
    from transformers import AutoModel

    def sample(batch: int, length: int) -> Arrays:
        tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
        mask = np.arange(length) < length - 2 * np.arange(batch)[:, None]
        return {"tokens": tokens, "mask": mask.astype(np.int64)}

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    module = as_module(model, lambda model, tokens, mask: (model(tokens, mask).last_hidden_state,))
    samples = [sample(batch, length) for batch in (3, 1) for length in (9, 33)]
    free = {0: "batch", 1: "length"}
    return HubModel(module, samples, ["hidden"], {"tokens": free, "mask": free})


def gpt_inputs(tokens: list[int], cache: list[np.ndarray]) -> Arrays:
    past = {f"past_{name}": part for name, part in zip(CACHE_NAMES, cache, strict=True)}
    return {"tokens": np.array([tokens]), **past}


def gpt() -> HubModel:
    from transformers import AutoModelForCausalLM, DynamicCache

    def step(model: Any, tokens: Any, *past: Any) -> tuple:
        cache = DynamicCache()
        for layer in range(GPT_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(tokens, past_key_values=cache, use_cache=True).logits
        return (logits, *(part for layer in cache.layers for part in (layer.keys, layer.values)))

    def sample(tokens: list[int], past: int) -> Arrays:
        shape = (len(CACHE_NAMES), 1, GPT_HEADS, past, GPT_HEAD_SIZE)
        return gpt_inputs(tokens, list(np.random.default_rng(0).standard_normal(shape, np.float32)))

    module = as_module(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), step)
    free = {"tokens": {1: "length"}} | {f"past_{name}": {2: "past"} for name in CACHE_NAMES}
    samples = [sample(PROMPT, 4), sample(PROMPT[:1], 7)]
    return HubModel(module, samples, ["logits", *CACHE_NAMES], free)


def greedy_tokens(run: Callable[[Arrays], Arrays]) -> list[int]:
    """Continues the prompt from an empty cache, one token at a time."""
    cache = [np.zeros((1, GPT_HEADS, 0, GPT_HEAD_SIZE), np.float32)] * len(CACHE_NAMES)
    tokens: list[int] = []
    while len(tokens) < GREEDY_TOKENS:
        logits, *cache = run(gpt_inputs(tokens[-1:] or PROMPT, cache)).values()
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def whisper() -> HubModel:
    from transformers import WhisperForConditionalGeneration

    def transcribe(model: Any, spectrum: Any, tokens: Any) -> tuple:
        return (model(spectrum, decoder_input_ids=tokens, use_cache=False).logits,)

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    spectrum = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    tokens = np.array([[50258, 50259, 50359, 50363, 440]])
    samples = [{"spectrum": spectrum, "tokens": tokens[:, :length]} for length in (5, 2)]
    return HubModel(as_module(model, transcribe), samples, ["logits"], {"tokens": {1: "length"}})


def detr() -> HubModel:
    from transformers import DetrForObjectDetection

    def detect(model: Any, image: Any) -> tuple:
        found = model(image)
        return found.logits, found.pred_boxes

    module = as_module(DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"), detect)
    return HubModel(module, [{"image": example_input(size=320)}], ["logits", "boxes"])


MODELS = {make.__name__: make for make in (resnet, vit, minilm, gpt, whisper, detr)}


def run_torch(model: HubModel, inputs: Arrays) -> Arrays:
    import torch

    with torch.no_grad():
        results = model.module(*map(torch.from_numpy, inputs.values()))
    return dict(zip(model.outputs, (result.numpy() for result in results), strict=True))


def traced(model: HubModel) -> Any:
    """The program of torch.export, with the free sizes and with the names of the tensors."""
    import torch

    class Named(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = model.module

        def forward(self, *inputs: Any) -> dict[str, Any]:
            return dict(zip(model.outputs, self.module(*inputs), strict=True))

    example = model.samples[0]
    Named.forward.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("self", *example)]
    )
    free = [model.free_sizes.get(name, {}) for name in example]
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free)
    tensors = tuple(map(torch.from_numpy, example.values()))
    return torch.export.export(Named().eval(), tensors, dynamic_shapes=shapes)


def export(model: HubModel, path: Path) -> None:
    import torch

    if path.suffix == ".pt2":
        torch.export.save(traced(model), path)
    else:
        names = {"input_names": list(model.samples[0]), "output_names": model.outputs}
        torch.onnx.export(traced(model), f=path, verbose=False, **names)


@dataclass
class Export:
    path: Path
    references: list[tuple[Arrays, Arrays]]  # inputs, and PyTorch's outputs
    greedy_tokens: list[int]


def exported(name: str, ending: str = "onnx") -> Export:
    path = FOLDER / f"hub-{name}.{ending}"
    record = path.with_suffix(f".{ending}.pickle")
    FOLDER.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock, warnings.catch_warnings():
        fcntl.flock(lock, fcntl.LOCK_EX)
        warnings.simplefilter("ignore")
        if not record.exists():
            model = MODELS[name]()
            export(model, path)
            references = [(inputs, run_torch(model, inputs)) for inputs in model.samples]
            tokens = greedy_tokens(lambda given: run_torch(model, given)) if name == "gpt" else []
            record.write_bytes(pickle.dumps((references, tokens)))
    return Export(path, *pickle.loads(record.read_bytes()))


def assert_matches_pytorch(export: Export, target: str, folder: Path) -> None:
    """Through `nnferry run`, or as one converted file that serves every size."""
    if target == "run":
        run = functools.partial(run_nnferry, export.path)
    else:
        run = functools.partial(run_file, convert(export.path, folder / f"model.{target}"))
    for inputs, wanted in export.references:
        assert_close(run(inputs), wanted)
    if export.greedy_tokens:
        assert greedy_tokens(run) == export.greedy_tokens
