"""Checking files in their formats' own runtimes.

nnferry's check shows that two files agree as it reads them. Here each runtime shows that it reads
its file as nnferry does, which also tells which of the two is at fault.
"""

import importlib
import importlib.util
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnferry._flags import Arrays, Data, arrays_of, as_array, call, run_model
from nnferry._results import Inspection, ModelError, RuntimeCheck, TensorType, inspection_of


@dataclass(frozen=True)
class Trial:
    file: Path
    inputs: Arrays
    outputs: list[str]
    weights: Path | None


def run_onnx(onnxruntime: Any, trial: Trial) -> list[Any]:
    session = onnxruntime.InferenceSession(str(trial.file), providers=["CPUExecutionProvider"])
    return list(session.run(trial.outputs, trial.inputs))


def run_tflite(module: Any, trial: Trial) -> list[Any]:
    model = getattr(module, "lite", module).Interpreter(str(trial.file))
    places = [detail["index"] for detail in model.get_input_details()]
    for place, array in zip(places, trial.inputs.values(), strict=True):
        model.resize_tensor_input(place, array.shape)
    model.allocate_tensors()
    for place, array in zip(places, trial.inputs.values(), strict=True):
        model.set_tensor(place, array)
    model.invoke()
    return [model.get_tensor(detail["index"]) for detail in model.get_output_details()]


def run_keras(keras: Any, trial: Trial) -> list[Any]:
    model = keras.saving.load_model(trial.file, compile=False)
    if trial.weights:
        model.load_weights(trial.weights)
    arrays = [keras.ops.convert_to_tensor(array) for array in trial.inputs.values()]
    arguments = keras.tree.pack_sequence_as(getattr(model, "_inputs_struct", arrays[0]), arrays)
    return list(keras.tree.flatten(model(arguments, training=False)))


def run_pytorch(torch: Any, trial: Trial) -> list[Any]:
    program, trees = torch.export.load(trial.file), torch.utils._pytree
    tensors = map(torch.tensor, trial.inputs.values())
    arguments, keywords = trees.tree_map_only(
        torch.Tensor, lambda _: next(tensors), program.example_inputs
    )
    leaves = trees.tree_leaves(program.module()(*arguments, **keywords))
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def run_saved_model(tensorflow: Any, trial: Trial) -> list[Any]:
    model = tensorflow.saved_model.load(str(trial.file))
    tensors = {name: tensorflow.constant(array) for name, array in trial.inputs.items()}
    results = model.signatures["serving_default"](**tensors)
    return [results[name] for name in trial.outputs]


@dataclass(frozen=True)
class Runtime:
    name: str
    format: str
    modules: tuple[str, ...]  # the first that is installed serves
    run: Callable[[Any, Trial], list[Any]]
    takes: Callable[[Path], bool] = Path.exists


LITERT = ("ai_edge_litert.interpreter", "tflite_runtime.interpreter", "tensorflow")
RUNTIMES = [
    Runtime("ONNX Runtime", "onnx", ("onnxruntime",), run_onnx),
    Runtime("LiteRT", "tflite", LITERT, run_tflite),
    Runtime("Keras", "keras", ("keras",), run_keras, lambda file: file.suffix == ".keras"),
    Runtime("PyTorch", "pytorch", ("torch",), run_pytorch),
    Runtime("TensorFlow", "tensorflow", ("tensorflow",), run_saved_model, Path.is_dir),
]
# After these flags, the graph is no longer the one that a runtime would run.
CUTS = ("input", "inputs", "output", "outputs", "set", "signature", "carry", "define")
# The flags of `verify` that don't say how to read a model.
CHECKING = ("tolerance", "layers")


def generated(tensor: TensorType, random: np.random.Generator) -> NDArray[Any]:
    sizes = [
        size if isinstance(size, int) else 32 if axis else 2
        for axis, size in enumerate(tensor.shape)
    ]
    if "float" in tensor.dtype:
        return np.asarray(random.standard_normal(sizes))
    if tensor.scale is None:  # valid as an index and as a mask
        return np.asarray(random.integers(0, 1, sizes, endpoint=True))
    limits = np.iinfo(tensor.dtype)
    return np.asarray(random.integers(limits.min, limits.max, sizes, endpoint=True))


def fitted(array: NDArray[Any], tensor: TensorType) -> NDArray[Any]:
    """In the tensor's element, and with an image's channels where --io-layout has put them."""
    orders = [(0, 1, 2, 3), (0, 2, 3, 1), (0, 3, 1, 2)] if array.ndim == 4 else []
    for order in orders:
        pairs = zip(array.transpose(order).shape, tensor.shape, strict=True)
        if all(isinstance(wanted, str) or size == wanted for size, wanted in pairs):
            array = array.transpose(order)
            break
    return array.astype(tensor.dtype, order="C")


def error_of(got: NDArray[Any], wanted: NDArray[Any]) -> float:
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    finite = np.isfinite(wanted)
    if got.shape != wanted.shape or not np.array_equal(got[~finite], wanted[~finite], True):
        return math.inf
    difference = float(np.abs(got[finite] - wanted[finite]).max(initial=0))
    scale = float(np.abs(wanted[finite]).max(initial=0)) or 1
    return math.inf if math.isnan(difference) else difference / scale


def is_quantized(model: Inspection) -> bool:
    has_scale = any(tensor.scale for tensor in model.inputs + model.outputs)
    return has_scale or "Quantize" in model.operators


def check_file(
    file: Path,
    model: Inspection,
    arrays: list[NDArray[Any]],
    tolerance: float | None,
    flags: Mapping[str, Any],
) -> RuntimeCheck:
    """Without a tolerance the error is only measured."""
    runtime = next((r for r in RUNTIMES if r.format == model.format and r.takes(file)), None)
    if not runtime:
        return RuntimeCheck(file, None, "skipped", reason="no runtime is known for such a file")
    modules = [name for name in runtime.modules if importlib.util.find_spec(name.split(".")[0])]
    if not modules or any(flags.get(flag) for flag in CUTS) or flags.get("state") == "explicit":
        reason = "the flags cut the graph" if modules else "it is not installed"
        return RuntimeCheck(file, runtime.name, "skipped", reason=reason)
    inputs = {t.name: fitted(array, t) for t, array in zip(model.inputs, arrays, strict=True)}
    try:
        wanted = run_model(file, inputs, **flags)
    except ModelError as failure:
        return RuntimeCheck(file, runtime.name, "unchecked", reason=f"{failure}; give data")
    try:
        trial = Trial(file, inputs, list(wanted), flags.get("weights"))
        got = runtime.run(importlib.import_module(modules[0]), trial)
        pairs = zip(map(as_array, got), wanted.values(), strict=True)
        error = max(error_of(*pair) for pair in pairs)
    except Exception as failure:  # each runtime has kinds of its own
        return RuntimeCheck(file, runtime.name, "mismatch", reason=f"it fails there: {failure}")
    if error <= (tolerance or 0):
        return RuntimeCheck(file, runtime.name, "passed", error)
    if tolerance is None and math.isfinite(error):
        reason = "runtimes round quantized models differently, so give a tolerance to judge it"
        return RuntimeCheck(file, runtime.name, "unchecked", error, reason)
    return RuntimeCheck(file, runtime.name, "mismatch", error)


def check_in_runtimes(
    first: Path, second: Path, data: Data | None, tolerance: float, flags: Mapping[str, Any]
) -> tuple[RuntimeCheck, ...]:
    reading = {name: value for name, value in flags.items() if name not in CHECKING}
    checks, given = [], None
    for file, own_flags in ((first, reading), (second, {})):
        model = inspection_of(call("inspect", file, **own_flags))
        if data is not None and given is None:
            arrays = arrays_of(data)
            is_named = all(tensor.name in arrays for tensor in model.inputs)
            given = [arrays[t.name] for t in model.inputs] if is_named else list(arrays.values())
        random = np.random.default_rng(0)
        inputs = list(given or [])  # explicit state may follow them
        inputs += [generated(tensor, random) for tensor in model.inputs[len(inputs) :]]
        is_judged = flags.get("tolerance") is not None or not is_quantized(model)
        checks.append(check_file(file, model, inputs, tolerance if is_judged else None, own_flags))
    return tuple(checks)
