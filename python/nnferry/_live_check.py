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


def example_for(model: Any, file: Inspection) -> Any:
    if not keras_of(model):
        if not hasattr(model, "example_inputs"):
            raise UsageError("a PyTorch module needs data: the arguments of one call")
        return model.example_inputs
    random = np.random.default_rng(0)
    arrays = {t.name: generated(t, random).astype(t.dtype) for t in file.inputs}
    structure = getattr(model, "_inputs_struct", None)
    if isinstance(structure, Mapping):
        return dict(zip(sorted(structure), arrays.values(), strict=True))
    return list(arrays.values()) if len(arrays) > 1 else next(iter(arrays.values()))


def tensors_in(model: Any, example: Any) -> Any:
    """The arrays of a call, without the settings among its arguments."""
    if isinstance(example, Mapping) and all(hasattr(item, "dtype") for item in example.values()):
        return example
    if keras_of(model):
        return [as_array(leaf) for leaf in flatten(example)]
    leaves = sys.modules["torch"].utils._pytree.tree_leaves(example)
    return [leaf for leaf in leaves if hasattr(leaf, "dtype")]


def verify_live(
    model: object, file: FilePath, example: Any, flags: Mapping[str, Any]
) -> Verification:
    reading = {name: flags[name] for name in (*READING, "signature", "shape") if name in flags}
    interface = inspection_of(call("inspect", file, **reading))
    example = example_for(model, interface) if example is None else example
    data = laid_out(tensors_in(model, example), interface.inputs)
    expect = laid_out(run_live_model(model, example), interface.outputs)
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
    try:
        return verify_live(model, saved, example, own)
    except MismatchError as mismatch:
        raise MismatchError(
            f"the export, as nnferry reads it, differs from the {type(model).__name__} itself: "
            f"{mismatch}. Nothing was written",
            mismatch.verification,
        ) from None
