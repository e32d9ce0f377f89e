"""Calling models many times in their real runtimes. The first axis of each array counts calls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from support.generated_c import CompiledModel
from support.program import report, run_nnferry
from support.runtimes import Arrays, load_tflite
from support.written_python import as_list, import_file

Step = Callable[[list[np.ndarray]], list[np.ndarray]]
MODES = ("keep", "explicit", "reset")


def rows_of(calls: Arrays) -> list[list[np.ndarray]]:
    return [list(map(np.asarray, row)) for row in zip(*calls.values(), strict=True)]


def stacked(rows: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.stack(column) for column in zip(*rows, strict=True)]


def tflite_step(path: Path, reference_kernels: bool = False) -> Step:
    model = load_tflite(path, reference_kernels)
    model.allocate_tensors()

    def step(inputs):
        for detail, array in zip(model.get_input_details(), inputs, strict=True):
            model.set_tensor(detail["index"], array)
        model.invoke()
        return [model.get_tensor(detail["index"]) for detail in model.get_output_details()]

    return step


def onnx_step(path: Path) -> Step:
    import onnxruntime

    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def python_step(model: Any, framework: str) -> Step:
    if framework == "pytorch":
        import torch

        model.requires_grad_(False)
        convert = torch.tensor
    else:
        import tensorflow as tf

        convert = tf.constant

    def step(inputs):
        tensors = list(map(convert, inputs))
        results = model(tensors) if framework == "keras" and len(inputs) > 1 else model(*tensors)
        return [np.array(each.numpy()) for each in as_list(results)]

    return step


def carried(step: Step, calls: Arrays, state: list[np.ndarray], resets: bool = False):
    """For a model whose last inputs and outputs are `state`, which may be empty."""
    rows = []
    for inputs in rows_of(calls):
        outputs = step(inputs + state)
        own = len(outputs) - len(state)
        rows.append(outputs[:own])
        state = state if resets else list(map(np.asarray, outputs[own:]))
    return stacked(rows)


def stream_source(chain: Any, path: Path, mode: str) -> list[np.ndarray]:
    if path.suffix == ".onnx":
        zeroes = [chain.graph.feeds[name] for name in chain.pairs]
        return carried(onnx_step(path), chain.calls, zeroes, resets=mode == "reset")
    if mode == "reset":
        return stacked([tflite_step(path, True)(inputs) for inputs in rows_of(chain.calls)])
    return carried(tflite_step(path, True), chain.calls, [])


def stream_converted(source: Path, path: Path, calls: Arrays, *flags: object) -> list[np.ndarray]:
    """Converts, and calls the result. Formats without a runtime here are run by nnferry."""
    found = report("convert", source, "-o", path, *flags)
    assert found["verification"]["status"] in ("passed", "rounding"), found["verification"]
    state = [piece["input"] for piece in found["state"] if "input" in piece]
    names = [tensor["name"] for tensor in found["inputs"]]
    assert names[len(calls) :] == state
    if state:
        with np.load(found["state_file"]) as archive:
            state = [archive[name] for name in state]
    own = dict(zip(names, calls.values(), strict=False))

    def named(inputs):
        return dict(zip(names, inputs, strict=True))

    if path.suffix == ".c":
        model = CompiledModel(path, "sanitized")
        if state:
            return carried(lambda inputs: list(model(named(inputs)).values()), calls, state)
        rows = list(map(named, rows_of(calls)))
        outputs = model.stream([*rows[:3], None, *rows])[len(rows[:3]) :]
        return stacked([list(row.values()) for row in outputs])
    if path.suffix == ".py":
        model = import_file(path).load()
        step = python_step(model, found["to"])
        if found["state"] and not state:
            step(rows_of(calls)[0])
            model.reset()
        return carried(step, calls, state)
    if path.suffix in (".onnx", ".tflite"):
        return carried((onnx_step if path.suffix == ".onnx" else tflite_step)(path), calls, state)
    if state:
        return carried(lambda row: list(run_nnferry(path, named(row)).values()), calls, state)
    return list(run_nnferry(path, own, "--stream").values())
