"""Saving a model in memory for the library, and running it. The caller imported its framework."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from nnferry._flags import as_array
from nnferry._results import UsageError

Saved = tuple[Path, object]  # the file, and the example's arrays as `data` takes them


def is_instance(model: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def call_of(example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and keywords of a module's call."""
    if isinstance(example, Mapping):
        return (), dict(example)
    return tuple(example) if isinstance(example, tuple | list) else (example,), {}


@contextlib.contextmanager
def evaluating(torch: Any, module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad():
            with contextlib.suppress(NotImplementedError):  # as an exported program's module says
                module.eval()
            yield
    finally:
        for part, is_training in modes.items():
            part.training = is_training


def export_module(torch: Any, module: Any, example: Any, dynamic_shapes: object) -> Any:
    if example is None:
        raise UsageError("a PyTorch module needs example inputs: convert(module, inputs, output)")
    # The export would take a tensor that is given twice for one input.
    call = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, call_of(example))
    with evaluating(torch, module):
        return torch.export.export(module, *call, dynamic_shapes=dynamic_shapes)


def save_pytorch(model: Any, example: Any, dynamic_shapes: object, stem: Path) -> Saved:
    torch: Any = sys.modules["torch"]
    if isinstance(model, torch.nn.Module):
        model = export_module(torch, model, example, dynamic_shapes)
        example = model.example_inputs
    path = stem.with_suffix(".pt2")
    torch.export.save(model, path)
    leaves = torch.utils._pytree.tree_leaves(example)
    return path, tuple(leaf for leaf in leaves if isinstance(leaf, torch.Tensor)) or None


def has_own_code(layer: Any) -> bool:
    """Whether a .keras file would lack some of what the layer computes."""
    return any(
        not type(part).__module__.startswith(("keras.", "tf_keras."))
        or type(part).__name__ == "Lambda"
        for part in layer._flatten_layers()
    )


def save_keras(keras: Any, model: Any, example: Any, stem: Path) -> Saved:
    if not model.built and example is None:
        raise UsageError("this Keras model is not built yet, so it needs example inputs")
    # Only tracing shows what Python code computes, and only TensorFlow's backend traces.
    is_traced = has_own_code(model) and keras.backend.backend() == "tensorflow"
    if example is not None and (is_traced or not model.built):
        model(example)
    if is_traced:
        model.export(str(stem), **({"verbose": False} if keras.__name__ == "keras" else {}))
        return stem, example
    model.save(str(stem.with_suffix(".keras")))
    return stem.with_suffix(".keras"), example


def keras_of(model: object) -> Any:
    """The Keras that a model belongs to, or None for PyTorch's. Ask this first: under its PyTorch
    backend a Keras model is a module too."""
    for keras in ("keras", "tf_keras"):
        if is_instance(model, keras, "Model"):
            return sys.modules[keras]
    if is_instance(model, "torch.nn", "Module") or is_instance(
        model, "torch.export", "ExportedProgram"
    ):
        return None
    raise UsageError(
        f"a model is a path, a PyTorch module or a Keras model, but this is {type(model).__name__}"
    )


def save_live_model(model: object, example: object, dynamic_shapes: object, folder: Path) -> Saved:
    stem = folder / type(model).__name__
    if not (keras := keras_of(model)):
        return save_pytorch(model, example, dynamic_shapes, stem)
    if dynamic_shapes is not None:
        raise UsageError("dynamic_shapes is for a PyTorch module; for Keras, give shape")
    return save_keras(keras, model, example, stem)


def run_pytorch(torch: Any, model: Any, example: Any) -> list[NDArray[Any]]:
    trees = torch.utils._pytree
    module = model if isinstance(model, torch.nn.Module) else model.module()
    device = next(iter(module.parameters()), torch.empty(0)).device
    arguments, keywords = trees.tree_map(
        lambda leaf: (
            torch.as_tensor(leaf).to(device, copy=True) if hasattr(leaf, "dtype") else leaf
        ),
        example if module is not model and example is model.example_inputs else call_of(example),
    )
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
    ]
    was_fast = torch.backends.mha.get_fastpath_enabled()
    with evaluating(torch, module):
        try:
            torch.backends.mha.set_fastpath_enabled(False)  # it zeroes padding, as no export does
            leaves = trees.tree_leaves(module(*arguments, **keywords))
            return [as_array(leaf).copy() for leaf in leaves if isinstance(leaf, torch.Tensor)]
        finally:
            torch.backends.mha.set_fastpath_enabled(was_fast)
            for part, name, buffer, before in buffers:
                setattr(part, name, buffer.copy_(before))


def run_keras(model: Any, example: Any) -> Any:
    layers = [layer for layer in model._flatten_layers() if getattr(layer, "stateful", False)]
    states = [(state, as_array(state)) for layer in layers for state in flatten(layer.states)]
    for state, before in states:  # a file starts from zeroes
        state.assign(0 * before)
    try:
        results = model(example, training=False)
    finally:
        for state, before in states:
            state.assign(before)
    if isinstance(results, Mapping) and all(hasattr(item, "shape") for item in results.values()):
        return {name: as_array(results[name]) for name in sorted(results)}
    return [as_array(result) for result in flatten(results)]


def flatten(nest: Any) -> list[Any]:
    if isinstance(nest, Mapping):
        nest = [nest[key] for key in sorted(nest)]
    is_nested = isinstance(nest, Sequence)
    return [leaf for item in nest for leaf in flatten(item)] if is_nested else [nest]


def run_live_model(model: object, example: object) -> Any:
    """Its outputs, as `expect` takes them. The model and the example are left as they were."""
    keras = keras_of(model)
    return run_keras(model, example) if keras else run_pytorch(sys.modules["torch"], model, example)


def declared_scaling(model: Any) -> dict[str, list[float]]:
    """The keywords for the normalization that a model of timm states."""
    stated = getattr(model, "pretrained_cfg", None)
    if not isinstance(stated, Mapping) or not {"mean", "std"} <= stated.keys():
        return {}
    filters = next((weight for weight in model.parameters() if weight.ndim == 4), None)
    if filters is not None and filters.shape[1] != len(stated["mean"]):
        return {}  # it was built for other images than those that it states
    return {name: [255 * number for number in stated[name]] for name in ("mean", "std")}
