"""Traced and scripted modules, held against PyTorch. Needs the frameworks environment."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.pytorch_programs import Tensors, reference
from support.runtimes import Arrays, run_file


def saved(module: Any, path: Path, *example: Any) -> Path:
    """Traces the module on the example, or scripts it if there is none."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if example:
            module = torch.jit.trace(module, example, strict=False, check_trace=False)
        torch.jit.save(torch.jit.script(module), str(path))
    return path


def loaded(path: Path) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.jit.load(path)


def traced_group(module: Any, inputs: Tensors, path: Path) -> Path:
    """For a module of support/pytorch_programs.py, whose inputs keep their names."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in ["self", *module.names]]
    type(module).forward.__signature__ = inspect.Signature(parameters)
    return saved(module, path, *(inputs[name].clone() for name in module.names))


def loaded_reference(source: Path, module: Any, inputs: Tensors) -> tuple[Arrays, Arrays]:
    """A saved trace may differ from its module, as Python's floats have become float64."""
    again = loaded(source)
    again.names = module.names
    with torch.jit.optimized_execution(False):
        return reference(again, inputs)


def shape_flags(inputs: Tensors) -> list[str]:
    return [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]


def results_of(module: Any, *arguments: Any) -> list[np.ndarray]:
    with warnings.catch_warnings(), torch.jit.optimized_execution(False):
        warnings.simplefilter("ignore")
        copies = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, arguments)
        return [y.detach().numpy().copy() for y in tree_leaves(module(*copies)) if y is not None]


def assert_like_pytorch(
    source: Path,
    calls: Sequence[Tensors],
    flags: Iterable[str] | None = None,
    targets: Iterable[str] = ("onnx",),
) -> None:
    """The file in torch.jit.load against `nnferry run` and each target, on each of the calls."""
    flags = shape_flags(calls[0]) if flags is None else list(flags)
    results = [convert(source, source.with_suffix(f".{target}"), *flags) for target in targets]
    for inputs in calls:
        wanted = results_of(loaded(source), *inputs.values())
        given = {name: x.numpy() for name, x in inputs.items()}
        assert_close(list(run_nnferry(source, given, *flags).values()), wanted)
        for result in results:
            assert_close(list(run_file(result, given).values()), wanted)
