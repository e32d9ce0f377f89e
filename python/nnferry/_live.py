"""From a model in memory to a file that the library reads. The caller imported its framework."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nnferry._results import UsageError

Saved = tuple[Path, object]  # the file, and the example's arrays as `data` takes them


def is_instance(model: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def export_module(torch: Any, module: Any, example: Any, dynamic_shapes: object) -> Any:
    if example is None:
        raise UsageError("a PyTorch module needs example inputs: convert(module, inputs, output)")
    if isinstance(example, Mapping):
        arguments, keywords = (), dict(example)
    else:
        arguments, keywords = (
            tuple(example) if isinstance(example, tuple | list) else (example,),
            {},
        )
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad():
            return torch.export.export(
                module.eval(), arguments, keywords, dynamic_shapes=dynamic_shapes
            )
    finally:
        for part, is_training in modes.items():
            part.training = is_training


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


def save_live_model(model: object, example: object, dynamic_shapes: object, folder: Path) -> Saved:
    stem = folder / type(model).__name__
    # Under its PyTorch backend a Keras model is a module too.
    for keras in ("keras", "tf_keras"):
        if is_instance(model, keras, "Model"):
            if dynamic_shapes is not None:
                raise UsageError("dynamic_shapes is for a PyTorch module; for Keras, give shape")
            return save_keras(sys.modules[keras], model, example, stem)
    if is_instance(model, "torch.nn", "Module") or is_instance(
        model, "torch.export", "ExportedProgram"
    ):
        return save_pytorch(model, example, dynamic_shapes, stem)
    raise UsageError(
        f"a model is a path, a PyTorch module or a Keras model, but this is {type(model).__name__}"
    )
