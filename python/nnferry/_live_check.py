"""Comparing a file with a model in memory, which checks the export and nnferry's reader too."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnferry._flags import Arrays, FilePath, arrays_of, as_array, call
from nnferry._live import flatten, keras_of, run_live_model
from nnferry._results import (
    Inspection,
    MismatchError,
    TensorType,
    UsageError,
    Verification,
    inspection_of,
    verification_of,
)
from nnferry._runtimes import fitted, generated

# The flags that only help to read a model, and leave its interface as it is.
READING = (
    "from_",
    "weights",
    "define",
    "plugins",
    "threads",
    "custom_ops",
    "dtype",
    "keras_backend",
)


class NoExampleError(UsageError):
    """Only the caller knows what input the model takes."""


def laid_out(given: Any, tensors: Sequence[TensorType]) -> Arrays:
    """Arrays by the file's names, with channels where the file has them, in their own types."""
    arrays = arrays_of(given)
    if not all(tensor.name in arrays for tensor in tensors):
        if len(arrays) > len(tensors):
            raise UsageError(
                f"the model has {len(arrays)} tensors where the file has {len(tensors)}"
            )
        arrays = {
            tensor.name: array for tensor, array in zip(tensors, arrays.values(), strict=False)
        }
    return {
        tensor.name: fitted(array, dataclasses.replace(tensor, dtype=array.dtype.name))
        for tensor in tensors
        if (array := arrays.get(tensor.name)) is not None
    }


def keras_input_names(model: Any, inputs: Sequence[TensorType]) -> list[str]:
    """The file's names in the order of a flattened call. A traced file has them sorted."""
    names = [tensor.name for tensor in inputs]
    declared = [tensor.name for tensor in getattr(model, "inputs", None) or ()]
    if sorted(declared) == sorted(names):
        return declared
    if all(name.startswith("args_") for name in names):
        return sorted(names, key=lambda name: (len(name), name))
    return names


def example_for(model: Any, file: Inspection) -> Any:
    if not keras_of(model):
        if not hasattr(model, "example_inputs"):
            raise UsageError("a PyTorch module needs data: the arguments of one call")
        return model.example_inputs
    random = np.random.default_rng(0)
    named = {t.name: t for t in file.inputs}
    # Below 1, so that a float is valid as an index too.
    arrays = [
        (np.abs(array) % 1 if array.dtype.kind == "f" else array).astype(tensor.dtype)
        for tensor in map(named.__getitem__, keras_input_names(model, file.inputs))
        for array in [generated(tensor, random)]
    ]
    structure = getattr(model, "_inputs_struct", None)
    if isinstance(structure, Mapping):
        return dict(zip(sorted(structure), arrays, strict=True))
    return arrays if len(arrays) > 1 else arrays[0]


def tensors_in(model: Any, example: Any, inputs: Sequence[TensorType]) -> Any:
    """The arrays of a call, without the settings among its arguments."""
    if keras_of(model):
        arrays, names = list(map(as_array, flatten(example))), keras_input_names(model, inputs)
        if isinstance(example, Mapping) and example.keys() == set(names):
            return example
        return dict(zip(names, arrays, strict=True)) if len(arrays) == len(names) else arrays
    if isinstance(example, Mapping) and all(hasattr(item, "dtype") for item in example.values()):
        return example
    leaves = sys.modules["torch"].utils._pytree.tree_leaves(example)
    return [leaf for leaf in leaves if hasattr(leaf, "dtype")]


def limited(outputs: Any, file: Sequence[TensorType]) -> Any:
    """Cut off or filled with zeroes, as max_detections does."""
    arrays = arrays_of(outputs)
    for (name, array), tensor in zip(list(arrays.items()), file, strict=False):
        if array.ndim == len(tensor.shape):
            pairs = zip(array.shape, tensor.shape, strict=True)
            sizes = [size if isinstance(wanted, str) else wanted for size, wanted in pairs]
            arrays[name] = np.zeros(sizes, array.dtype)
            shared = tuple(map(slice, np.minimum(array.shape, sizes)))
            arrays[name][shared] = array[shared]
    return arrays


def verify_live(
    model: object, file: FilePath, example: Any, flags: Mapping[str, Any]
) -> Verification:
    reading = {name: flags[name] for name in (*READING, "signature", "shape") if name in flags}
    interface = inspection_of(call("inspect", file, **reading))
    is_generated = example is None and keras_of(model)
    example = example_for(model, interface) if example is None else example
    data = laid_out(tensors_in(model, example, interface.inputs), interface.inputs)
    for tensor in interface.inputs:
        takes_pixels = f"image:{tensor.name}" in interface.json.get("metadata", ())
        if takes_pixels and tensor.dtype == "uint8" and tensor.scale in (None, 1):
            raise UsageError(
                f"'{tensor.name}' takes pixels in this file. Compare it with an export of the "
                "model: verify(export, file, image=..., mean=..., std=...)"
            )
    try:
        outputs = run_live_model(model, example)
    except Exception as failure:
        if is_generated:
            raise NoExampleError(
                f"the {type(model).__name__} fails on generated input; give example inputs"
            ) from failure
        raise
    if flags.get("max_detections"):
        outputs = limited(outputs, interface.outputs)
    expect = laid_out(outputs, interface.outputs)
    for tensor in interface.inputs:
        if tensor.scale and tensor.name in data and data[tensor.name].dtype.kind == "f":
            limits = np.iinfo(tensor.dtype)
            steps = np.rint(data[tensor.name] / tensor.scale) + (tensor.zero_point or 0)
            data[tensor.name] = steps.clip(limits.min, limits.max).astype(tensor.dtype)
    return verification_of(call("verify", file, None, data=data, expect=expect, **flags))


def check_reading(
    model: object, saved: FilePath, example: Any, flags: Mapping[str, Any]
) -> Verification | None:
    """None if the flags cut the model, which then may not be readable as a whole."""
    if flags.get("no_verify") or any(flags.get(cut) for cut in ("inputs", "outputs", "set")):
        return None
    own = {name: flags[name] for name in (*READING, "tolerance") if name in flags}
    if example is None and flags.get("shape") is not None:
        own["shape"] = flags["shape"]
    try:
        return verify_live(model, saved, example, own)
    except NoExampleError as failure:
        return Verification(
            "", {"notices": []}, "unchecked", None, None, str(failure), None, {}, {}
        )
    except MismatchError as mismatch:
        raise MismatchError(
            f"the export, as nnferry reads it, differs from the {type(model).__name__} itself: "
            f"{mismatch}. Nothing was written",
            mismatch.verification,
        ) from None


def data_for_check(model: object, saved: FilePath, arrays: Any, flags: Mapping[str, Any]) -> Any:
    """The example by the file's names, or None if the flags make the file take other input."""
    if arrays is None or any(flags.get(name) for name in ("shape", "set", "retype", "inputs")):
        return None
    if not keras_of(model) or flags.get("outputs") or len(flatten(arrays)) == 1:
        return arrays
    reading = {name: flags[name] for name in READING if name in flags}
    return tensors_in(model, arrays, inspection_of(call("inspect", saved, **reading)).inputs)
