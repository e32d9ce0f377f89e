"""Other people's runtimes, which judge our files. Inputs and outputs are dictionaries in order."""

import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from support.environments import python_of
from support.measure import TOLERANCE, assert_close
from support.program import convert, run_nnferry

Arrays = dict[str, np.ndarray]
OLD_LITERT = ("tflite_2_7", "tflite_2_9", "tflite_2_11", "tflite_2_14")
SOFTWARE_VULKAN = "/usr/lib/chromium/vk_swiftshader_icd.json"


def run_onnx(path: Path, inputs: Arrays, optimized: bool = False) -> Arrays:
    """ONNX Runtime, by default with its rewrites off, so that it is the file that is judged."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def onnx_operators(path: Path) -> list[str]:
    import onnx

    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def load_tflite(
    path: Path, reference_kernels: bool = False, threads: int = 1, xnnpack: bool = True
) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    kernels = OpResolverType.BUILTIN_REF if reference_kernels else kernels
    return Interpreter(str(path), num_threads=threads, experimental_op_resolver_type=kernels)


def run_tflite(
    path: Path, inputs: Arrays, reference_kernels: bool = False, xnnpack: bool = True
) -> Arrays:
    """LiteRT. Only an input whose size is free may differ from the size in the file."""
    model = load_tflite(path, reference_kernels, xnnpack=xnnpack)
    details = {detail["name"]: detail for detail in model.get_input_details()}
    assert list(details) == list(inputs), f"inputs are {list(details)}, not {list(inputs)}"
    for name, value in inputs.items():
        if tuple(details[name]["shape"]) != value.shape:
            model.resize_tensor_input(details[name]["index"], value.shape, strict=True)
    model.allocate_tensors()
    for name, value in inputs.items():
        model.set_tensor(details[name]["index"], value)
    model.invoke()
    outputs = model.get_output_details()
    return {
        # The binding can't fetch a tensor without elements.
        detail["name"]: model.get_tensor(detail["index"])
        if detail["shape"].all()
        else np.empty(detail["shape"], detail["dtype"])
        for detail in outputs
    }


def run_in_old_litert(release: str, path: Path, inputs: Arrays) -> list[np.ndarray] | None:
    """The outputs in one of OLD_LITERT, or None if it refuses the file. It must not crash."""
    given, made = path.with_name("old_in.npz"), path.with_name("old_out.npz")
    np.savez(given, *inputs.values())
    made.unlink(missing_ok=True)
    runner = Path(__file__).with_name("old_litert_runner.py")
    done = subprocess.run([python_of(release), runner, path, given, made], capture_output=True)
    assert done.returncode == 0, f"{release} exits {done.returncode}: {done.stderr[-200:]}"
    return list(np.load(made).values()) if made.exists() else None


def run_on_gpu(path: Path, inputs: Arrays, allows_cpu: bool = False) -> Arrays:
    """LiteRT's GPU accelerator in float32, over a software Vulkan.

    It takes all or fails, unless it `allows_cpu`.
    """
    os.environ.setdefault("VK_ICD_FILENAMES", SOFTWARE_VULKAN)
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import GpuOptions, Options

    precise = GpuOptions(enforce_f32=True)
    hardware = HardwareAccelerator.GPU | (HardwareAccelerator.CPU if allows_cpu else 0)
    options = Options(hardware_accelerators=hardware, gpu_options=precise)
    model = CompiledModel.from_file(str(path), options=options)
    names = model.get_signature_by_index(0)
    given, made = model.create_input_buffers(0), model.create_output_buffers(0)
    for name, buffer in zip(names["inputs"], given, strict=True):
        buffer.write(np.ascontiguousarray(inputs[name]))
    model.run_by_index(0, given, made)
    buffers = dict(zip(names["outputs"], made, strict=True))
    return {
        detail["name"]: buffers[detail["name"]]
        .read(int(np.prod(detail["shape"])), detail["dtype"])
        .reshape(detail["shape"])
        for detail in load_tflite(path, reference_kernels=True).get_output_details()
    }


def tflite_operators(path: Path) -> list[str]:
    model = load_tflite(path, reference_kernels=True)
    return [operator["op_name"] for operator in model._get_ops_details()]


def run_file(path: Path, inputs: Arrays) -> Arrays:
    """The format's own runtime, or `nnferry run` for a format that has none here."""
    return {".onnx": run_onnx, ".tflite": run_tflite}.get(path.suffix, run_nnferry)(path, inputs)


def assert_converts(
    source: Path, target: Path, inputs: Arrays, *flags: object, tolerance: float = TOLERANCE
) -> Path:
    """Convert, and compare the two files, each in its own runtime."""
    got = run_file(convert(source, target, *flags), inputs)
    assert_close(got, run_file(source, inputs), tolerance)
    return target
