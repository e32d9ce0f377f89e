"""Generated C against ONNX Runtime and LiteRT."""

import ctypes
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.models import float_models, int8_models
from bench.tables import Table, duration, ratio
from bench.timing import ROUNDS, SLOW_ROUNDS, Command, time_commands
from support.generated_c import call, interface, macros
from support.program import PROGRAM, convert
from support.runtimes import load_tflite

COMPILE = ("gcc", "-O2", "-march=native")
THREADS = (1, 2)
# A regular expression, for a quick look at some rows, as in "int8 Mobile".
CHOSEN = os.environ.get("BENCH_MODELS", "")
# A runtime's call costs more than this whole model, which would flatter the means.
LEFT_OUT = "mnist-lstm-float"
Call = Callable[[], object]


def noise(shape: Any, element: Any) -> Any:
    return (np.random.default_rng(0).random(shape) * (1 if element == np.float32 else 100)).astype(
        element
    )


def library_of(source: Path, threads: int) -> Path:
    library = source.with_name(f"m{threads}.so")
    call(*COMPILE, *["-fopenmp"] * (threads > 1), "-shared", "-fPIC", source, "-lm", "-o", library)
    return library


def aligned(contents: np.ndarray) -> np.ndarray:
    memory = np.zeros(contents.nbytes + 64, np.uint8)
    memory = memory[-memory.ctypes.data % 64 :][: contents.nbytes]
    memory[:] = np.frombuffer(contents.data, np.uint8)
    return memory


def generated_call(source: Path, library: Path, threads: int) -> Call:
    model = ctypes.CDLL(str(library))
    if threads > 1:
        model.omp_set_num_threads(threads)
    arrays = [noise(array.shape, array.dtype) for array in interface(source, "INPUT").values()]
    arrays += interface(source, "OUTPUT").values()
    arrays.append(np.fromfile(source.with_suffix(".bin"), np.uint8))
    arrays.append(np.zeros(int(macros(source)["WORKSPACE_BYTES"]), np.uint8))
    pointers = [aligned(array).ctypes.data_as(ctypes.c_void_p) for array in arrays]
    return lambda: model.m_run(*pointers)


def onnx_call(path: Path, threads: int) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for given in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in given.shape]
        element = given.type.removeprefix("tensor(")[:-1].replace("float", "float32")
        binding.bind_cpu_input(given.name, noise(shape, np.dtype(element)))
    for made in session.get_outputs():
        binding.bind_output(made.name)
    return lambda: session.run_with_iobinding(binding)


def tflite_call(path: Path, threads: int) -> Call:
    model = load_tflite(path, threads=threads)
    model.allocate_tensors()
    for given in model.get_input_details():
        model.set_tensor(given["index"], noise(given["shape"], given["dtype"]))
    return model.invoke


def time_in_bursts(calls: dict[str, Call], pause: float) -> dict[str, float]:
    """Medians. A pause lets the last rival's threads fall asleep; as long again wakes the next."""
    medians: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(2 * ROUNDS + 1):
        for name, timed in calls.items():
            time.sleep(pause)
            warm = time.perf_counter() + pause
            timed()
            while time.perf_counter() < warm:
                timed()
            seconds = []
            end = time.perf_counter() + 0.04
            while (start := time.perf_counter()) < end:
                timed()
                seconds.append(time.perf_counter() - start)
            medians[name].append(statistics.median(seconds))
    return {name: statistics.median(found) for name, found in medians.items()}


def time_model(source: Path, folder: Path) -> Iterator[dict[str, float]]:
    """For each number of threads. What the source isn't, nnferry converts it to."""
    c = convert(source, folder / "m.c", "--cpu", "native", "--weights-file", "--state", "reset")
    if source.suffix == ".onnx":
        onnx, tflite = source, convert(source, folder / "m.tflite", "--io-layout", "nhwc")
    else:
        shape = ",".join(map(str, load_tflite(source).get_input_details()[0]["shape"]))
        onnx, tflite = convert(source, folder / "m.onnx", "--shape", shape), source
    with ThreadPoolExecutor() as pool:
        libraries = list(pool.map(lambda threads: library_of(c, threads), THREADS))
    for threads, library in zip(THREADS, libraries, strict=True):
        calls = {
            "c": generated_call(c, library, threads),
            "onnx": onnx_call(onnx, threads),
            "tflite": tflite_call(tflite, threads),
        }
        yield time_in_bursts(calls, 0.06 * (threads > 1))


def instruction_set() -> str:
    defined = call(*COMPILE, "-dM", "-E", "-x", "c", os.devnull)
    known = {
        "AVX512VNNI": "AVX-512 with VNNI",
        "AVX512BW": "AVX-512",
        "AVXVNNI": "AVX2 with VNNI",
        "AVX2": "AVX2",
        "ARM_FEATURE_DOTPROD": "NEON with dot products",
        "ARM_NEON": "NEON",
    }
    return next((name for macro, name in known.items() if f"__{macro}" in defined), "no vectors")


def speed_table(title: str, models: dict[str, Path]) -> Table:
    rivals = ["C", "ONNX Runtime", "LiteRT", "against the faster"]
    table = Table(
        f"{title}, on {instruction_set()}: the median time of a call, on one thread and then on "
        f"two. The code is made with `--cpu native --weights-file`, and built with "
        f"`{' '.join(COMPILE)}`, and `-fopenmp` for two. A runtime that doesn't read the model's "
        "format gets nnferry's conversion, and LiteRT gets its images channels-last.",
        ["Model", *rivals, "C, two threads", *rivals[1:]],
    )
    ratios = []
    for name, source in models.items():
        with tempfile.TemporaryDirectory() as folder:
            found = list(time_model(source, Path(folder)))
        own = [each["c"] / min(each["onnx"], each["tflite"]) for each in found]
        cells = ([*map(duration, each.values()), ratio(own[i], 1)] for i, each in enumerate(found))
        table.add(name + ", not in the means" * (name == LEFT_OUT), *chain(*cells))
        ratios += [own] * (name != LEFT_OUT)
    for name, summary in (("Geometric mean", statistics.geometric_mean), ("Worst", max)):
        columns = (["", "", "", ratio(summary(each), 1)] for each in zip(*ratios, strict=True))
        table.add(name, *chain(*columns))
    return table


def build_table(source: Path, folder: Path) -> Table:
    c = folder / "m.c"
    generate = Command([PROGRAM, "convert", source, "-o", c, "--cpu", "native"], c)
    build = Command([*COMPILE, "-c", c, "-o", c.with_suffix(".o")], rounds=SLOW_ROUNDS)
    costs = time_commands({"generate": generate, "compile": build})
    table = Table(
        f"ResNet-18 with its weights in the source, for {instruction_set()}.",
        ["Generating and verifying", "Compiling"],
    )
    table.add(*(duration(cost.seconds) for cost in costs.values()))
    return table


def run() -> Iterator[Table]:
    for title, models in {"float32": float_models(), "int8": int8_models()}.items():
        chosen = {
            name: path for name, path in models.items() if re.search(CHOSEN, f"{title} {name}")
        }
        if chosen:
            yield speed_table(title, chosen)
    if not CHOSEN:
        with tempfile.TemporaryDirectory() as folder:
            yield build_table(float_models()["ResNet-18"], Path(folder))
