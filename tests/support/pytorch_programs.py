"""Small PyTorch programs, exported and held against PyTorch. Needs the frameworks environment.

A case is a function whose parameters name its inputs. One export holds a whole group of cases,
since an export costs far more than a node.
"""

import inspect
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import Arrays, run_file

Cases = dict[str, Callable[..., Any]]
Tensors = dict[str, torch.Tensor]


def parameters_of(case: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(case).parameters)


def layer(module: torch.nn.Module, *names: str) -> Callable[..., Any]:
    """A module with random weights as a case on the inputs `names`."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.5 if "var" in name else -0.5, 0.7, generator=generator)
    module.__signature__ = signature_of(names)
    return module.eval()


def signature_of(names: Iterable[str]) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_ONLY
    return inspect.Signature([inspect.Parameter(name, kind) for name in names])


def as_module(cases: Cases) -> torch.nn.Module:
    """From all inputs that the cases name to a dictionary of all their results."""
    names = list(dict.fromkeys(name for case in cases.values() for name in parameters_of(case)))

    class Group(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.names = names
            self.layers = torch.nn.ModuleList(
                case for case in cases.values() if isinstance(case, torch.nn.Module)
            )

        def forward(self, *tensors: torch.Tensor) -> Tensors:
            given = dict(zip(names, tensors, strict=True))
            return {
                f"{title}.{index}": result
                for title, case in cases.items()
                for index, result in enumerate(
                    tree_leaves(case(*map(given.get, parameters_of(case))))
                )
                if result is not None
            }

    Group.forward.__signature__ = signature_of(["self", *names])
    return Group()


def export(
    module: torch.nn.Module,
    inputs: Tensors,
    path: Path,
    free: dict[str, dict[int, Any]] | None = None,
    decomposed: bool = False,
) -> Path:
    """`free` has the free axes of some inputs. A decomposed program has only core ATen."""
    shapes = tuple(free.get(name) for name in module.names) if free else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = tuple(inputs[name].clone() for name in module.names)
        program = torch.export.export(module, example, dynamic_shapes=shapes)
        torch.export.save(program.run_decompositions() if decomposed else program, path)
    return path


def reference(module: torch.nn.Module, inputs: Tensors) -> tuple[Arrays, Arrays]:
    """The inputs that the module takes, and PyTorch's results."""
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = module(*(inputs[name].clone() for name in module.names))
    given = {name: inputs[name].numpy() for name in module.names}
    return given, {name: result.detach().numpy() for name, result in results.items()}


def differences(got: Arrays, wanted: Arrays) -> list[str]:
    assert list(got) == list(wanted)
    found = []
    for name in wanted:
        try:
            assert_close(got[name], wanted[name], name=name)
        except AssertionError as error:
            found.append(" ".join(str(error).split())[:200])
    return found


def assert_matches(
    source: Path,
    references: list[tuple[Arrays, Arrays]],
    targets: Iterable[str] = ("onnx", "tflite"),
    flags: Iterable[str] = (),
) -> None:
    """Through `nnferry run`, and through one converted file for each target."""
    for inputs, wanted in references:
        found = differences(run_nnferry(source, inputs), wanted)
        assert not found, found
    for target in targets:
        converted = convert(source, source.with_suffix(f".{target}"), "--no-verify", *flags)
        for inputs, wanted in references:
            assert not differences(run_file(converted, inputs), wanted), target


def random_tensor(*shape: int, seed: int = 0) -> torch.Tensor:
    random = np.random.default_rng([seed, *shape])
    return torch.from_numpy(np.asarray(random.standard_normal(shape), np.float32))
